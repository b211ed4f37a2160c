"""Agents and workers that are the user's own programs: what `--agent` and `--worker` can name."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, Protocol

from hardwon.agents.agent import NO_COLUMNS, AgentFailed, Columns, Reply, edited_instructions
from hardwon.agents.command import CommandAgent, PresetAgent
from hardwon.agents.parameters import Parameters
from hardwon.agents.python import PythonAgent
from hardwon.core.coding_agents import is_preset
from hardwon.core.data import Input, Json, as_text
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.usage import Usage
from hardwon.playbook.guidance import Guidance
from hardwon.run import Run
from hardwon.sandbox.copies import Copy
from hardwon.store.transcripts import note_prompt
from hardwon.user_code import code_identity, import_object, stored_name

_UNKNOWN = {
    "agent": "Give py:MODULE:NAME, cmd:COMMAND, acp:COMMAND, graph:FILE, claude-code, codex or gemini-cli, "
    "or leave --agent out to use the model with --instructions.",
    "worker": "Give cmd:COMMAND, acp:COMMAND, py:MODULE:NAME, claude-code, codex or gemini-cli, or leave "
    "--worker out to use the built-in editor.",
}


class Worker(Protocol):
    """An agent whose work is what it does to files. Its reply is only its report."""

    async def work(self, brief: str, copy: Copy) -> Reply:
        """Work in a copy. Raise as `Agent.answer` does; what it changed before it failed still counts."""


class Program(Worker, Protocol):
    """One way of calling a user's program."""

    async def answer(self, input: Input, guidance: Guidance, edit: str = "") -> Reply:
        """Answer one input. `edit` holds the instructions if they were edited, and is empty otherwise."""


class OutsideAgent:
    """An `Agent` that is the user's own program. What it spends is known only if it reports it."""

    roles: Sequence[str] = ()
    calls = 0

    def __init__(self, spec: object, timeout: float, instructions: str = "", role: str = "agent") -> None:
        self.spec = spec
        self.instructions = instructions
        self.program = _program(spec, timeout, "agent", instructions)
        self._timeout = timeout
        self.role = role

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker imports the program for itself."""
        return OutsideAgent, (self.spec, self._timeout, self.instructions, self.role)

    @property
    def version(self) -> Json:
        return code_identity(self.spec)

    @property
    def parameters(self) -> Parameters | None:
        """Its parameters, if it is a function."""
        return self.program.parameters if isinstance(self.program, PythonAgent) else None

    @property
    def takes_guidance(self) -> bool:
        """Whether lessons can reach it."""
        return self.parameters is None or self.parameters.takes_guidance

    def describe(self) -> list[str]:
        return [f"Agent: {mask(stored_name(self.spec))} (what it spends is counted only if it reports it)."]

    def with_role_prefix(self, prefix: str) -> "OutsideAgent":
        return OutsideAgent(self.spec, self._timeout, self.instructions, prefix + self.role)

    def identity(self, run: Run) -> None:
        return None

    async def answer(
        self, run: Run, input: Input, guidance: Guidance, columns: Columns = NO_COLUMNS
    ) -> Reply:
        run.budget.check()
        note_prompt(run.database, as_text(input))  # So that `reflect` knows a transcript of it for ours.
        edit = edited_instructions(guidance, self.instructions, columns)
        return await _charged(run, self.role, partial(self.program.answer, input, guidance, edit))


def outside_worker(spec: object, timeout: float) -> Worker:
    """Return the worker that `--worker` names."""
    return _program(spec, timeout, "worker")


async def metered_work(run: Run, role: str, worker: Worker, brief: str, copy: Copy) -> Reply:
    """Have a worker work within the run's budget, which is checked before and charged afterwards."""
    run.budget.check()
    note_prompt(run.database, brief)
    return await _charged(run, role, partial(worker.work, brief, copy))


def names_an_agent(given: object) -> bool:
    """Return whether `given` is an agent, where a role takes either an agent or instructions."""
    return not isinstance(given, str) or given.startswith(("py:", "cmd:", "acp:")) or is_preset(given)


def _program(spec: object, timeout: float, purpose: str, instructions: str = "") -> Program:
    if not isinstance(spec, str):
        return PythonAgent(spec, timeout, instructions)
    if is_preset(spec):
        return PresetAgent(spec, timeout)
    kind, _, command = spec.partition(":")
    if kind == "py":
        return PythonAgent(import_object(spec), timeout, instructions)
    if kind not in ("cmd", "acp") or not command.strip():
        raise InputError(f"Unknown {purpose} {spec!r}. {_UNKNOWN[purpose]}")
    if kind == "cmd":
        return CommandAgent(command, timeout)
    if not find_spec("acp"):
        raise InputError("An ACP agent needs the extra `acp`: install Hardwon again as `.[acp]`.")
    from hardwon.agents.acp import AcpAgent

    return AcpAgent(command, timeout)


async def _charged(run: Run, role: str, call: Callable[[], Awaitable[Reply]]) -> Reply:
    try:
        reply = await run.user_calls.patiently(role, call)
    except AgentFailed as failure:
        if failure.usage:
            run.budget.spend(role, failure.usage)
        raise
    if isinstance(reply.usage, Usage):
        run.budget.spend(role, reply.usage)
        run.budget.expect_reports()
        if reply.usage.cost is None and run.budget.limits.cost is not None:
            raise InputError(
                f"--max-cost needs a price, and the {role} reports tokens but no cost. Add `cost` to its "
                "usage, or limit the run with --max-calls or --max-tokens instead."
            )
    return reply
