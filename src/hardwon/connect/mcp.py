"""The MCP server. An agent may read lessons and propose them, but nothing that it says makes one live."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import asdict
from itertools import count
from typing import Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from hardwon import __version__
from hardwon.config import COMMANDS, IGNORED, Config
from hardwon.connect.mcp_listing import INSTRUCTIONS, NAME, TOOLS
from hardwon.core.errors import HardwonError
from hardwon.core.masking import mask
from hardwon.core.redaction import Redactor
from hardwon.loops.refine.api import ROLES as REFINE_ROLES
from hardwon.loops.refine.api import run_refine
from hardwon.loops.solve.api import run_solve
from hardwon.loops.solve.roles import ROLES as SOLVE_ROLES
from hardwon.loops.solve.workspace import RACERS
from hardwon.playbook.playbook import Playbook
from hardwon.run import open_playbook
from hardwon.runs.events import Event
from hardwon.store.given import note_given
from hardwon.user_code import redact_function


def server_for(playbook: Playbook, options: Mapping[str, Any]) -> MCPServer:
    """Return the server. The user's `options` hold for its runs, and an agent cannot change them."""
    server = MCPServer(NAME, instructions=INSTRUCTIONS, version=__version__)

    def tool(function: Callable[..., Any]) -> None:
        [listed] = (listed for listed in TOOLS if listed["name"] == function.__name__)
        annotations = ToolAnnotations.model_validate(listed["annotations"])
        server.add_tool(function, description=listed["description"], annotations=annotations)

    def config_for(command: str, context: Context, **arguments: Any) -> Config:
        used = {*COMMANDS[command]} - {*IGNORED.get(command, ())}
        given = {name: value for name, value in options.items() if name in used}
        # Only the other tool's roles are left out, so that the run refuses a mistyped one.
        others = REFINE_ROLES if command == "solve" else (*SOLVE_ROLES, *RACERS)
        given["roles"] = [role for role in options.get("roles", ()) if role.partition("=")[0] not in others]
        return Config(command, given | arguments | {"playbook": playbook, "on_event": _progress(context)})

    @tool
    def recall(text: str, tokens: int | None = None) -> dict[str, Any]:
        with _as_tool_error():
            guidance = playbook.recall_relevant(text, tokens)
        if playbook.state:
            note_given(playbook.state, guidance.ids)
        return {
            "guidance": str(guidance),
            "lessons": [{"id": lesson.id, "tactic": lesson.tactic} for lesson in guidance.lessons],
        }

    @tool
    def propose_lesson(tactic: str, section: str = "general") -> dict[str, Any]:
        with _as_tool_error():
            config, _ = open_playbook(Config("mcp", {"playbook": playbook, "redact": options.get("redact")}))
            return playbook.propose(
                Redactor(redact_function(config))(tactic), section=section, source="mcp"
            ).to_json()

    @tool
    def report_lesson(id: str, outcome: Literal["helped", "harmed"]) -> dict[str, Any]:
        with _as_tool_error():
            return playbook.report(id, helped=outcome == "helped").to_json()

    @tool
    async def refine(
        task: str, context: Context, critic: str | None = None, max_iterations: int | None = None
    ) -> dict[str, Any]:
        with _as_tool_error():
            # Prefixed, so that it is always instructions and never the spec of a program to run.
            brief = critic and f"What to judge: {critic}"
            arguments = {"task": task, "critic": brief, "max_iterations": max_iterations}
            return (await run_refine(config_for("refine", context, **arguments))).to_json()

    @tool
    async def solve(
        task: str, check: str, context: Context, difficulty: Literal["easy", "medium", "hard"] | None = None
    ) -> dict[str, Any]:
        with _as_tool_error():
            arguments = {"task": task, "check": check, "difficulty": difficulty}
            return asdict(await run_solve(config_for("solve", context, **arguments)))

    return server


def _progress(context: Context) -> Callable[[Event], Awaitable[None]]:
    numbers = count(1)
    return lambda event: context.report_progress(next(numbers), None, mask(str(event)))


@contextlib.contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except HardwonError as error:
        raise ToolError(mask(str(error))) from error
