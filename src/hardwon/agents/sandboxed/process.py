"""Our side of the program that runs an agent in the sandbox. Nothing that it sends is trusted."""

import asyncio
import base64
import contextlib
import json
import math
import pickle
import shlex
import sys
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from pydantic import BaseModel, JsonValue, ValidationError

from hardwon.agents.agent import AgentFailed
from hardwon.agents.gateway.gateway import Gateway, HttpResponse
from hardwon.core.data import Input, Json
from hardwon.core.errors import Fault
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.process import MAX_OUTPUT, Dialogue, dialogue
from hardwon.sandbox.sandbox import Sandbox

_SECONDS_TO_START = 120
_SECONDS_OF_REUSE_UNDER_A_PREFIX = 120
"""A container may have a time limit of its own, which must not fall into a later case."""


class Outcome(BaseModel):
    """What the agent made of one case."""

    output: JsonValue = None
    error: str | None = None
    steps: list[JsonValue] = []
    stages: list[str] = []
    forms: tuple[JsonValue, ...] = ()
    pieces: tuple[str, ...] | None = None


class _Request(BaseModel):
    id: int
    method: str
    path: str
    body: str


class _Message(BaseModel):
    request: _Request | None = None
    outcome: Outcome | None = None


class AgentProcess:
    """One design in one sandbox. It answers one case at a time, so every request belongs to that case."""

    def __init__(self, child: Dialogue, seconds_of_reuse: float) -> None:
        self._child = child
        self._retires = time.monotonic() + seconds_of_reuse
        self._is_idle = True

    @property
    def is_reusable(self) -> bool:
        """Whether it has finished all that it was doing, and is fit for another case."""
        return self._is_idle and time.monotonic() < self._retires and not self._child.stdout.at_eof()

    async def answer(
        self, case: tuple[str, Input, Guidance, str], gateway: Gateway, seconds: float
    ) -> Outcome:
        """Serve the agent's requests until it has an outcome for its instructions, input, guidance and edit.

        `seconds` limits only the agent's own work, because waiting for a provider is no failure of a design.
        """
        self._is_idle, left = False, seconds
        self._send(case=base64.b64encode(pickle.dumps(case)).decode())
        reading = asyncio.create_task(self._receive())
        calls: set[asyncio.Task[None]] = set()
        try:
            while True:
                started = time.monotonic()
                done, _ = await asyncio.wait(
                    [reading, *calls], timeout=None if calls else left, return_when=asyncio.FIRST_COMPLETED
                )
                left -= 0 if calls else time.monotonic() - started
                for call in calls & done:
                    call.result()
                    calls.remove(call)
                if not done:
                    raise AgentFailed(f"The agent gave no answer within {seconds:g} s.")
                if reading in done:
                    if isinstance(message := reading.result(), Outcome):
                        # The provider bills a call that the agent did not wait for, so it has to be counted.
                        await asyncio.gather(*calls)
                        self._is_idle = not calls
                        return message
                    response = gateway.handle(message.method, message.path, message.body)
                    calls.add(asyncio.create_task(self._respond(message.id, response)))
                    reading = asyncio.create_task(self._receive())
        finally:
            for task in (reading, *calls):
                task.cancel()
            await asyncio.gather(reading, *calls, return_exceptions=True)

    async def _respond(self, id: int, response: HttpResponse) -> None:
        self._send(id=id, status=response.status, content_type=response.content_type)
        self._send(id=id, body=response.body if isinstance(response.body, str) else await response.body())

    def _send(self, **message: Json) -> None:
        if not self._child.stdin.is_closing():
            self._child.stdin.write(f"{json.dumps(message)}\n".encode())

    async def _receive(self) -> _Request | Outcome:
        try:
            line = await self._child.stdout.readline()
        except ValueError:
            raise AgentFailed(f"The agent sent more than {MAX_OUTPUT >> 20} MiB at once.") from None
        # Unlike pydantic's parser, this one takes the half characters that an agent's output may hold.
        with contextlib.suppress(ValidationError, ValueError, RecursionError):
            message = _Message.model_validate(json.loads(line))
            if said := message.request or message.outcome:
                return said
        raise AgentFailed(f"The agent {(await self._child.ending()).problem or 'gave no answer'}.")


@contextlib.asynccontextmanager
async def start_process(
    sandbox: Sandbox, copy: Copy, spec: str, port: int, keys: Sequence[str]
) -> AsyncIterator[AgentProcess]:
    """Start the agent `spec` in a copy. None of its code has run yet, so a failure is a fault.

    The gateway listens on `port` if the sandbox has a network of its own. `keys` name variables that the
    agent may expect to find set.
    """
    settings = {"spec": spec, "port": port if sandbox.mounts_the_original else None, "keys": list(keys)}
    arguments = shlex.join(["-P", "-m", "hardwon.agents.sandboxed.host", json.dumps(settings)])
    # A prefix may lead into a container, which has its own Python.
    command = f'exec "$(command -v {shlex.quote(sys.executable)} || echo python3)" {arguments}'
    line, environment = sandbox.command_line(command, copy)
    async with dialogue(line, copy.cwd, environment) as child:
        if not await _is_ready(child):
            problem = (await child.ending()).problem or "did not answer"
            raise Fault(
                f"The sandbox could not start the agent: it {problem.rstrip('.')}. It needs a Python with "
                "Hardwon installed, and a loopback address."
            )
        yield AgentProcess(child, _SECONDS_OF_REUSE_UNDER_A_PREFIX if sandbox.is_prefix else math.inf)


async def _is_ready(child: Dialogue) -> bool:
    with contextlib.suppress(TimeoutError, ValueError):
        async with asyncio.timeout(_SECONDS_TO_START):
            while line := await child.stdout.readline():
                if b'"ready"' in line:
                    return True
    return False


class Processes:
    """Keeps processes between cases, because importing an SDK takes longer than many a model call."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._places = asyncio.Semaphore(most)
        self._idle: list[tuple[Hashable, AgentProcess, AsyncExitStack]] = []

    @contextlib.asynccontextmanager
    async def lend(
        self, design: Hashable, start: Callable[[], AbstractAsyncContextManager[AgentProcess]]
    ) -> AsyncIterator[AgentProcess]:
        """Yield an idle process of this design, or else a new one from `start`."""
        async with self._places, AsyncExitStack() as stack:
            reusable = (idle for idle in reversed(self._idle) if idle[0] == design and idle[1].is_reusable)
            if idle := next(reusable, None):
                self._idle.remove(idle)
                _, process, ending = idle
            else:
                ending = AsyncExitStack()
                process = await ending.enter_async_context(start())
            stack.push_async_callback(self._take_back, design, process, ending)
            yield process

    async def close(self) -> None:
        """End all the idle processes."""
        async with AsyncExitStack() as stack:
            while self._idle:
                stack.push_async_exit(self._idle.pop()[2])

    async def _take_back(self, design: Hashable, process: AgentProcess, ending: AsyncExitStack) -> None:
        if not process.is_reusable:
            await ending.aclose()
            return
        self._idle.append((design, process, ending))
        if len(self._idle) > max(self._most, 2):  # Two designs take turns in a test.
            await self._idle.pop(0)[2].aclose()
