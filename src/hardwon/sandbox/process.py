"""Running a user's command: text in, text out, and nothing left behind."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hardwon.core.errors import Fault, InputError
from hardwon.core.masking import mask
from hardwon.core.text import one_line, well_formed

MAX_OUTPUT = 16 * 2**20
"""Bytes that a command may write to stdout and stderr together."""

_NOT_RUNNABLE = (126, 127)
_MISSING = re.compile(
    r"([^\s:]+): (?:(?:command )?not found|Permission denied|No such file|[Ii]s a directory)"
)
_PIPE_GRACE = 1.0


@dataclass(frozen=True)
class Finished:
    """How a command ended."""

    status: int
    stdout: str
    stderr: str
    limit: Literal["time", "output"] | None = None
    """The limit that ended it, if one did."""

    @property
    def problem(self) -> str | None:
        """Why the command failed, with secrets masked. None if it succeeded."""
        if self.limit:
            return "ran out of time" if self.limit == "time" else "wrote too much output"
        if self.status == 0:
            return None
        how = (
            f"exited with status {self.status}" if self.status > 0 else f"was ended by signal {-self.status}"
        )
        said = one_line(mask(self.stderr or self.stdout), 600)
        return f"{how}: {said}" if said else how


class Family:
    """A process's descendants, known by a variable that they inherit, even if they leave its group."""

    def __init__(self, environment: Mapping[str, str] | None) -> None:
        self._name = f"HARDWON_CHILD_{secrets.token_hex(8)}"
        self.environment = {**(os.environ if environment is None else environment), self._name: "1"}

    def end(self) -> None:
        """It finds them only where there is a /proc."""
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self._name.encode() in (entry / "environ").read_bytes():
                    os.kill(int(entry.name), signal.SIGKILL)


async def run_command(
    command: str,
    stdin: str = "",
    *,
    timeout: float,
    max_output: int = MAX_OUTPUT,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Run a shell command. Outside text belongs in `stdin`, never in `command`.

    The command's whole process group ends with it: on exit, at a limit and on cancellation. In the last
    two cases, so do children that have left the group.
    """
    family = Family(env)
    starting = asyncio.create_task(
        asyncio.get_running_loop().subprocess_shell(
            lambda: _Output(max_output), command, cwd=cwd, env=family.environment, start_new_session=True
        )
    )
    try:
        # Cancelled while starting, asyncio would kill only the shell and then wait for its children.
        transport, output = await asyncio.shield(starting)
    except asyncio.CancelledError:
        with contextlib.suppress(OSError):
            await _end(*await starting)
        raise
    except OSError as error:
        raise Fault(f"Cannot start `{mask(command)}`: {error.strerror}.") from error
    try:
        pipe = transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        pipe.write(well_formed(stdin).encode())
        pipe.close()
        await asyncio.wait([output.over], timeout=timeout)
        timed_out = not output.over.done()
    finally:
        if not output.over.done() or output.room < 0:
            family.end()
        await _end(transport, output)
    limit: Literal["time", "output"] | None = "time" if timed_out else "output" if output.room < 0 else None
    stdout, stderr = (output.streams[number].decode(errors="replace") for number in (1, 2))
    status = transport.get_returncode()
    return Finished(-signal.SIGKILL if status is None else status, stdout, stderr, limit)


async def _end(transport: asyncio.SubprocessTransport, output: "_Output") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(transport.get_pid(), signal.SIGKILL)
    try:
        # A daemon that left the group may hold the pipes open for ever.
        await asyncio.wait([output.closed], timeout=_PIPE_GRACE)
    finally:
        transport.close()


def require_runnable(command: str, finished: Finished) -> None:
    """A command that the shell could not find is the user's slip, not a result."""
    missing = _MISSING.findall(finished.stderr) if finished.status in _NOT_RUNNABLE else []
    # A command that runs its input, such as `sh`, passes on that status for the input's own slips.
    if any(name in command for name in missing):
        raise InputError(f"Cannot run `{mask(command)}`: it {finished.problem}. Check the command and PATH.")


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, room: int) -> None:
        self.room = room
        self.streams = {1: bytearray(), 2: bytearray()}
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.streams[fd] += data[: max(self.room, 0)]
        self.room -= len(data)
        if self.room < 0:
            self.process_exited()

    def process_exited(self) -> None:
        if not self.over.done():
            self.over.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
