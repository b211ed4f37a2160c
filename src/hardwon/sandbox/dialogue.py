"""A child process that is talked to while it runs, and that ends with all its children."""

import asyncio
import contextlib
import os
import signal
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from hardwon.core.errors import Fault
from hardwon.core.masking import mask
from hardwon.sandbox.process import MAX_OUTPUT, Family, Finished

_LOG_KEPT = 20_000
_GRACE = 1.0


class Dialogue:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.stdin, self.stdout = process.stdin, process.stdout
        self._process = process
        self._log = b""
        self.listening = asyncio.create_task(self._keep_log())

    async def exchange(self, line: str) -> bytes:
        """Its next line, which is empty if it has ended."""
        self.stdin.write(f"{line}\n".encode())
        await self.stdin.drain()
        return await self.stdout.readline()

    async def ending(self) -> Finished:
        """For a process that has broken off: its status, and the end of its stderr."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE):
                await self._process.wait()
                await asyncio.shield(self.listening)
        return Finished(self._process.returncode or 0, "", self._log.decode(errors="replace"))

    async def _keep_log(self) -> None:
        assert self._process.stderr is not None
        while piece := await self._process.stderr.read(2**16):
            self._log = (self._log + piece)[-_LOG_KEPT:]


@contextlib.asynccontextmanager
async def dialogue(command: str, cwd: Path | None, env: Mapping[str, str] | None) -> AsyncIterator[Dialogue]:
    family, pipe = Family(env), asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_shell(
            command, pipe, pipe, pipe, MAX_OUTPUT, cwd=cwd, env=family.environment, start_new_session=True
        )
    except OSError as error:
        raise Fault(f"Cannot start `{mask(command)}`: {error.strerror}.") from error
    talk = Dialogue(process)
    try:
        yield talk
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        family.end()
        talk.stdin.close()
        await talk.ending()
        talk.listening.cancel()
