"""Running async work from a sync call, in a way that suits the user's own async code and signal handlers."""

import asyncio
import atexit
import contextlib
import contextvars
import os
import queue
import signal
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hardwon.core.errors import InputError

Result = TypeVar("Result")

USE_THE_ASYNC_FORM = "Call Hardwon's async form on that loop, such as `await hardwon.aevaluate(...)`."

_LOOK_EVERY = 1.0
_LOOKS_BEFORE_A_WARNING = 20
_POOL_THREADS = ("asyncio_", "ThreadPoolExecutor", "AnyIO", "hardwon-busy")

_idle_runners: defaultdict[int, list[asyncio.Runner]] = defaultdict(list)
"""By process, since a forked child must neither run nor close its parent's loops."""


@dataclass(frozen=True)
class _Caller:
    """A thread whose event loop stands still while it waits for a sync call."""

    loop: asyncio.AbstractEventLoop
    modules: frozenset[str]
    """The modules of the other tasks on that loop."""
    callbacks: int
    """How many callbacks were ready to run on it."""
    calls: queue.SimpleQueue[Callable[[], None] | None] = field(default_factory=queue.SimpleQueue)
    """The functions that have to run on this thread. None says that the work is over."""


_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)


def run_to_end(work: Coroutine[Any, Any, Result]) -> Result:
    """Block until `work` is done, even inside a running event loop such as a notebook's.

    One call after another runs on the same loop, because an async client keeps its connections there.
    """
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_beside(work, loop)
    with _shared_runner() as runner:
        return runner.run(work, context=contextvars.copy_context())


@contextlib.contextmanager
def _shared_runner() -> Iterator[asyncio.Runner]:
    idle = _idle_runners[os.getpid()]
    try:
        runner = idle.pop()
    except IndexError:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    try:
        yield runner
    except (KeyboardInterrupt, SystemExit):
        if asyncio.all_tasks(runner.get_loop()):  # The work itself may be among them.
            runner.close()
            idle = []
        raise
    finally:
        idle.append(runner)


@atexit.register
def _close_runners() -> None:
    for runner in _idle_runners.pop(os.getpid(), []):
        with contextlib.suppress(RuntimeError):  # From Python 3.12, no thread can be started this late.
            runner.close()


def _run_beside(work: Coroutine[Any, Any, Result], loop: asyncio.AbstractEventLoop) -> Result:
    others = asyncio.all_tasks(loop) - {asyncio.current_task()}
    frames = (frame for task in others for frame in task.get_stack(limit=1))
    modules = frozenset(str(frame.f_globals.get("__name__")) for frame in frames)
    caller = _Caller(loop, modules, _ready_callbacks(loop))
    started: Future[asyncio.Task[Any]] = Future()
    outcome: Future[Result] = Future()
    outcome.add_done_callback(lambda _: caller.calls.put(None))

    async def announced() -> Result:
        task = asyncio.current_task()
        assert task is not None
        _caller.set(caller)
        started.set_result(task)
        return await work

    def run() -> None:
        try:
            with _shared_runner() as runner:
                result = runner.run(announced(), context=contextvars.copy_context())
            outcome.set_result(result)
        except BaseException as error:  # noqa: BLE001 - raised again in the calling thread
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    thread.start()
    try:
        while call := caller.calls.get():
            with _no_running_loop():
                call()
        return outcome.result()
    except KeyboardInterrupt:
        task = started.result()
        with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
            task.get_loop().call_soon_threadsafe(task.cancel)
        thread.join()
        raise


async def on_calling_thread(function: Callable[[], Result]) -> Result:
    """Run a sync function on the thread that called Hardwon. Until it returns, only Ctrl-C is heard."""
    future: Future[Result] = Future()
    context = contextvars.copy_context()

    def call() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(context.run(function))
        except (Exception, SystemExit) as error:  # noqa: BLE001 - raised again in the task that waits
            future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

    def call_between_tasks() -> None:
        with _no_running_loop(), _interruptible():
            call()

    if caller := _caller.get():
        caller.calls.put(call)
    else:
        asyncio.get_running_loop().call_soon(call_between_tasks)
    return await asyncio.wrap_future(future)


@contextlib.contextmanager
def _no_running_loop() -> Iterator[None]:
    """Let a function call `asyncio.run`, as it could on a thread of its own."""
    loop = asyncio.get_running_loop()
    asyncio.events._set_running_loop(None)
    try:
        yield
    finally:
        asyncio.events._set_running_loop(loop)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """asyncio answers Ctrl-C by cancelling a task, which a sync function would never notice."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        handler(signal.SIGINT, None)
    finally:
        signal.signal(signal.SIGINT, handler)


@contextlib.asynccontextmanager
async def guarding_against_deadlock(function: object) -> AsyncIterator[None]:
    """Raise `InputError` if a user's async function waits for the loop that a sync call holds up."""
    if (caller := _caller.get()) is None:
        yield
        return

    async def watch() -> None:
        suspicious = 0
        for _ in range(_LOOKS_BEFORE_A_WARNING):
            await asyncio.sleep(_LOOK_EVERY)
            was_handed_work = _ready_callbacks(caller.loop) > caller.callbacks
            is_needed = was_handed_work or getattr(function, "__module__", None) in caller.modules
            suspicious = suspicious + 1 if is_needed and _waits_for_nothing() else 0
            if suspicious == 2:
                deadline.reschedule(0)
                return
        warnings.warn(
            "An async function is slow to return, and your event loop stands still during this sync call. If "
            f"the function needs that loop, it will never return. {USE_THE_ASYNC_FORM}",
            RuntimeWarning,
            stacklevel=1,
        )

    try:
        async with asyncio.timeout(None) as deadline:
            watcher = asyncio.create_task(watch(), name="hardwon-watch")
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not deadline.expired():
            raise
        raise CalledInTheWrongPlace(
            f"Your async function waits for your event loop, which this sync call holds up. "
            f"{USE_THE_ASYNC_FORM}"
        ) from None


class CalledInTheWrongPlace(InputError):
    """A user's function cannot work on the event loop, or the thread, on which it was called."""


def _ready_callbacks(loop: asyncio.AbstractEventLoop) -> int:
    return len(getattr(loop, "_ready", ()))


def _waits_for_nothing() -> bool:
    """Whether no socket, pipe, sleep or pooled thread could wake a task of the running loop."""
    selector = getattr(asyncio.get_running_loop(), "_selector", None)
    if selector is None or len(selector.get_map()) > 1:  # A loop always watches one socket of its own.
        return False
    frames = sys._current_frames()
    for thread in threading.enumerate():
        frame = frames.get(thread.ident or 0) if thread.name.startswith(_POOL_THREADS) else None
        if frame and frame.f_code.co_name != "_worker":  # That is where an executor's idle thread waits.
            return False
    return not any(_may_wake(task) for task in asyncio.all_tasks() if task.get_name() != "hardwon-watch")


def _may_wake(task: asyncio.Task[Any]) -> bool:
    """Whether a task sleeps, or is inside an async generator, which hides what it waits for."""
    awaited: Any = task.get_coro()
    while hasattr(awaited, "cr_code") and awaited.cr_code is not asyncio.sleep.__code__:
        awaited = awaited.cr_await
    return hasattr(awaited, "cr_code") or type(awaited).__name__.startswith("async_generator")
