"""`cmd:COMMAND`: recalled lessons and the input on stdin, the output on stdout."""

import os

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.core.data import Input, as_text
from hardwon.core.errors import Fault
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.process import require_runnable, run_command


class CommandAgent:
    identity = None

    def __init__(self, command: str, timeout: float) -> None:
        self._command = command
        self._timeout = timeout

    async def answer(self, input: Input, guidance: Guidance) -> Reply:
        stdin = f"{guidance}\n\n{as_text(input)}" if guidance else as_text(input)
        finished = await run_command(self._command, stdin, timeout=self._timeout)
        require_runnable(self._command, finished)
        if finished.status == os.EX_TEMPFAIL:
            raise Fault(f"The agent reported a passing fault: it {finished.problem}.")
        if finished.problem:
            raise AgentFailed(f"The agent {finished.problem}.")
        return Reply(finished.stdout.strip())
