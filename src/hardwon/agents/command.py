"""`cmd:COMMAND`: recalled lessons and the input on stdin, the output on stdout."""

import os

from hardwon.agents.agent import AgentFailed, Reply, with_lessons
from hardwon.core.data import Input
from hardwon.core.errors import Fault
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.process import Finished, require_runnable, run_command


class CommandAgent:
    identity = None

    def __init__(self, command: str, timeout: float) -> None:
        self._command = command
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance) -> Reply:
        return self._reply(
            await run_command(self._command, with_lessons(input, guidance), timeout=self._timeout)
        )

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
