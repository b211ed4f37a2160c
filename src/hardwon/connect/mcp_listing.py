"""What the MCP server says about itself and its tools. It is plain data, so it can be sent at once."""

from hardwon.core.data import Json

NAME = "hardwon"
INSTRUCTIONS = "Call recall before you start on a task in this project."

_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}


def _optional(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}], "default": None}


def _tool(name: str, description: str, arguments: dict[str, Json], *hints: str) -> dict[str, Json]:
    """Describe a tool. All four hints are stated, because a client assumes the worst of a missing one."""
    required = [argument for argument, schema in arguments.items() if "default" not in schema]
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": arguments, "required": required},
        "outputSchema": {"type": "object", "additionalProperties": True},
        "annotations": {
            f"{hint}Hint": hint in hints for hint in ("readOnly", "destructive", "idempotent", "openWorld")
        },
    }


TOOLS = [
    _tool(
        "recall",
        "The project's lessons that bear on a task or a question.",
        {"text": _TEXT, "tokens": _optional(_INTEGER)},
        "readOnly",
        "idempotent",
    ),
    _tool(
        "propose_lesson",
        "Propose a sentence or two that would have saved you a mistake. A person has to accept it.",
        {"tactic": _TEXT, "section": _TEXT | {"default": "general"}},
        "idempotent",
    ),
    _tool(
        "report_lesson",
        "Say that a recalled lesson helped or harmed. It only adds to a count that people see.",
        {"id": _TEXT, "outcome": {**_TEXT, "enum": ["helped", "harmed"]}},
    ),
    _tool(
        "refine",
        "Draft a text and revise it until a critic approves. `critic` says what to judge.",
        {"task": _TEXT, "critic": _optional(_TEXT), "max_iterations": _optional(_INTEGER)},
        "openWorld",
    ),
    _tool(
        "solve",
        "Have fresh workers solve a hard coding task in copies, until the shell command `check` passes. "
        "It returns the path of a patch. It costs many times one attempt, so tell the user first.",
        {
            "task": _TEXT,
            "check": _TEXT,
            "difficulty": _optional({**_TEXT, "enum": ["easy", "medium", "hard"]}),
        },
        "destructive",  # It runs the agent's command, and the user may have chosen no sandbox.
        "openWorld",
    ),
]
"""The tools, as `tools/list` gives them."""
