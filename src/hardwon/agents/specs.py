"""What `--agent` and `--worker` can name."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from hardwon.agents.agent import Agent, Worker
from hardwon.agents.command import CommandAgent
from hardwon.agents.imports import import_object
from hardwon.agents.preset import PresetAgent
from hardwon.agents.python import PythonAgent, PythonWorker
from hardwon.core.coding_agents import is_preset
from hardwon.core.errors import InputError

if TYPE_CHECKING:
    from hardwon.agents.acp import AcpAgent


def outside_agent(spec: object, timeout: float) -> Agent:
    """An agent that is the user's own program."""
    if not isinstance(spec, str):
        return PythonAgent(spec, timeout)
    if is_preset(spec):
        return PresetAgent(spec, timeout)
    kind, _, rest = spec.partition(":")
    if kind == "py":
        return PythonAgent(import_object(spec), timeout)
    if kind == "cmd" and rest.strip():
        return CommandAgent(rest, timeout)
    if kind == "acp" and rest.strip():
        return _acp(rest, timeout)
    raise InputError(
        f"Unknown agent {spec!r}. Give py:MODULE:NAME, cmd:COMMAND, acp:COMMAND, graph:FILE, claude-code, "
        "codex or gemini-cli, or leave --agent out to use the model with --instructions."
    )


def outside_worker(spec: object, timeout: float) -> Worker:
    """A worker that is the user's own program."""
    if is_preset(spec):
        return PresetAgent(str(spec), timeout)
    kind, _, rest = spec.partition(":") if isinstance(spec, str) else ("py", "", "")
    if kind == "py":
        return PythonWorker(PythonAgent(import_object(spec) if isinstance(spec, str) else spec, timeout))
    if kind in ("cmd", "acp") and rest.strip():
        return CommandAgent(rest, timeout) if kind == "cmd" else _acp(rest, timeout)
    raise InputError(
        f"Unknown worker {spec!r}. Give cmd:COMMAND, acp:COMMAND, py:MODULE:NAME, claude-code, codex or "
        "gemini-cli, or leave --worker out to use the built-in editor."
    )


def _acp(command: str, timeout: float) -> "AcpAgent":
    if not find_spec("acp"):
        raise InputError("An ACP agent needs the extra `acp`: install Hardwon again as `.[acp]`.")
    from hardwon.agents.acp import AcpAgent

    return AcpAgent(command, timeout)


def names_an_agent(given: object) -> bool:
    """Where a role takes either instructions or an agent, whether `given` is the agent."""
    return not isinstance(given, str) or given.startswith(("py:", "cmd:", "acp:")) or is_preset(given)
