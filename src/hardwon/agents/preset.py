"""`claude-code`, `codex` and `gemini-cli` as agents and as workers."""

from hardwon.agents.agent import AgentFailed, Reply, with_lessons
from hardwon.core.data import Input
from hardwon.core.errors import Fault
from hardwon.models.presets import Outcome, require_installed, run_preset
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy


class PresetAgent:
    identity = None

    def __init__(self, spec: str, timeout: float) -> None:
        require_installed(spec.partition(":")[0])
        self._spec = spec
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance) -> Reply:
        return self._reply(
            await run_preset(self._spec, "agent", with_lessons(input, guidance), self._timeout)
        )

    async def work(self, brief: str, copy: Copy) -> Reply:
        return self._reply(
            await run_preset(self._spec, "worker", brief, self._timeout, copy.cwd, copy.environment())
        )

    def _reply(self, outcome: Outcome) -> Reply:
        if outcome.fault:
            raise Fault(f"The agent {self._spec} failed: {outcome.fault.rstrip('.')}.")
        if outcome.gave_up:
            failure = AgentFailed(f"The agent {outcome.gave_up}.")
            failure.usage = outcome.usage if outcome.usage.tokens else None
            raise failure
        return Reply(outcome.text.strip(), usage=outcome.usage)
