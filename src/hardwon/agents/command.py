"""Agents that are commands: `cmd:COMMAND`, and the coding agents that have a preset."""

import os
import tempfile

from hardwon.agents.agent import AgentFailed, Reply, with_lessons
from hardwon.core.data import Input
from hardwon.core.errors import Fault
from hardwon.core.text import well_formed
from hardwon.models.messages import FailedRequest
from hardwon.models.presets import Outcome, require_installed, run_preset
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.process import Finished, require_runnable, run_command


class CommandAgent:
    """A command that reads the lessons and the input on stdin, and writes its output on stdout."""

    def __init__(self, command: str, timeout: float) -> None:
        self._command = command
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance, edit: str = "") -> Reply:
        """Run the command once. Its instructions are in a file, since a variable cannot hold long ones."""
        with tempfile.NamedTemporaryFile(prefix="hardwon-", suffix=".txt") as file:
            file.write(well_formed(guidance.instructions or "").encode())
            file.flush()
            env = {**os.environ, "HARDWON_INSTRUCTIONS_FILE": file.name}
            stdin = with_lessons(input, guidance)
            return self._reply(await run_command(self._command, stdin, timeout=self._timeout, env=env))

    async def work(self, brief: str, copy: Copy) -> Reply:
        return self._reply(
            await run_command(
                self._command, brief, timeout=self._timeout, cwd=copy.cwd, env=copy.environment()
            )
        )

    def _reply(self, finished: Finished) -> Reply:
        require_runnable(self._command, finished)
        if finished.status == os.EX_TEMPFAIL:
            raise Fault(f"The agent reported a passing fault: it {finished.problem}.")
        if finished.problem:
            raise AgentFailed(f"The agent {finished.problem}.")
        return Reply(finished.stdout.strip())


class PresetAgent:
    """`claude-code`, `codex` or `gemini-cli`."""

    def __init__(self, spec: str, timeout: float) -> None:
        require_installed(spec.partition(":")[0])
        self._spec = spec
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance, edit: str = "") -> Reply:
        return self._reply(
            await run_preset(self._spec, "agent", with_lessons(input, guidance, edit), self._timeout)
        )

    async def work(self, brief: str, copy: Copy) -> Reply:
        return self._reply(
            await run_preset(self._spec, "worker", brief, self._timeout, copy.cwd, copy.environment())
        )

    def _reply(self, outcome: Outcome) -> Reply:
        if outcome.fault:
            cause = FailedRequest(outcome.fault.rstrip("."), "stop" if outcome.needs_the_user else "retry")
            raise Fault(f"The agent {self._spec} failed: {cause}.") from cause
        if outcome.gave_up:
            raise AgentFailed(
                f"The agent {outcome.gave_up}.", usage=outcome.usage if outcome.usage.tokens else None
            )
        return Reply(outcome.text.strip(), usage=outcome.usage)
