"""What `--agent` can name."""

from hardwon.agents.agent import Agent
from hardwon.agents.command import CommandAgent
from hardwon.agents.imports import import_object
from hardwon.agents.python import PythonAgent
from hardwon.core.errors import InputError


def outside_agent(spec: object, timeout: float) -> Agent:
    """An agent that is the user's own program."""
    if not isinstance(spec, str):
        return PythonAgent(spec, timeout)
    kind, _, rest = spec.partition(":")
    if kind == "py":
        return PythonAgent(import_object(spec), timeout)
    if kind == "cmd" and rest.strip():
        return CommandAgent(rest, timeout)
    raise InputError(
        f"Unknown agent {spec!r}. Give py:MODULE:NAME or cmd:COMMAND, or leave --agent out to use the model "
        "with --instructions."
    )


def names_an_agent(given: object) -> bool:
    """Where a role takes either instructions or an agent, whether `given` is the agent."""
    return not isinstance(given, str) or given.startswith(("py:", "cmd:"))
