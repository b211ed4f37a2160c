"""Recording what a live application answered."""

import dataclasses
import fcntl
import inspect
import json
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TextIO

from hardwon.config import Settings
from hardwon.core.data import Json, digest
from hardwon.core.masking import Redact, mask_data, redacted
from hardwon.store.database import now

if TYPE_CHECKING:
    import asyncio

FILE = "traffic.jsonl"
FORMAT = 1

Destination = str | os.PathLike[str] | TextIO | Callable[[dict[str, Json]], object] | None

_log = logging.getLogger("hardwon")

_lock = threading.RLock()
"""Guards every stream, since recorders may share one. A fork waits for it, and so copies no half line."""
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Recalled(Protocol):
    """What a recorder reads from a `Guidance`, whose package it may not import."""

    @property
    def ids(self) -> list[str]: ...

    @property
    def origin(self) -> Json: ...


class Recorder:
    """Records a live application's answers. Threads and processes may record at once, and no method raises.

    `to` is a state folder (by default the project's), a file, an open text stream, or a function that takes
    each record, which may be `async`. A path that does not exist yet is a file if it has an extension.
    `redact` runs on every text first.
    """

    def __init__(self, to: Destination = None, *, redact: Redact | None = None) -> None:
        self._to, self._redact = to, redact
        self._deliveries: set[asyncio.Future[object]] = set()
        self.lost = 0
        """How many records could not be written. The first failure is logged."""

    def record(
        self,
        input: Json,
        output: Json,
        guidance: Recalled | None = None,
        *,
        id: str | int | None = None,
        score: float | None = None,
        feedback: str | None = None,
        expected: Json = None,
        steps: Sequence[Json] = (),
    ) -> str:
        """Record one answer, and return its id for `feedback`: by default the `request_id` of `recall`."""
        origin = getattr(guidance, "origin", None)
        name = str(
            next(
                known
                for known in (id, origin and origin.request_id, os.urandom(12).hex())
                if known is not None
            )
        )

        def facts() -> dict[str, Json]:
            known = dataclasses.asdict(origin) if origin else {}
            if (request := known.pop("request_id", None)) not in (None, name):
                known["request"] = digest(request)  # The holdout was drawn by it, so it is the unit.
            return known | {"lessons": guidance.ids if guidance is not None else []}

        texts = {"input": input, "output": output, "steps": steps, "feedback": feedback, "expected": expected}
        self._add_record("episode", name, facts, texts, score)
        return name

    def feedback(
        self, id: str | int, *, score: float | None = None, feedback: str | None = None, expected: Json = None
    ) -> None:
        """Record what came of the latest episode with this id: a score from 0 to 1, words, or the answer."""
        self._add_record("feedback", str(id), dict, {"feedback": feedback, "expected": expected}, score)

    async def drain(self) -> None:
        """Wait until an `async` destination has taken the records that this event loop gave it."""
        import asyncio

        loop = asyncio.get_running_loop()
        if waiting := [delivery for delivery in self._deliveries.copy() if delivery.get_loop() is loop]:
            await asyncio.wait(waiting)

    def _add_record(
        self,
        kind: str,
        id: str,
        facts: Callable[[], dict[str, Json]],
        texts: dict[str, Json],
        score: float | None,
    ) -> None:
        try:
            if score is not None and not 0 <= float(score) <= 1:
                raise ValueError(f"a score is from 0 to 1, not {score!r}")
            safe = mask_data(redacted(json.loads(json.dumps(texts, default=_as_data)), self._redact))
            given = {
                name: value for name, value in safe.items() if value not in (None, []) or name == "output"
            }
            scored = {} if score is None else {"score": float(score)}
            self._send({"type": kind, "format": FORMAT, "id": id, "at": now(), **facts(), **given, **scored})
        except Exception as error:  # noqa: BLE001 - recording must never break a request
            self._count_loss(error)

    def _count_loss(self, error: BaseException | None) -> None:
        with _lock:
            self.lost += 1
            first = self.lost == 1
        if first:
            _log.warning("A record was lost. Further losses are only counted.", exc_info=error)

    def _send(self, record: dict[str, Json]) -> None:
        to, result = self._to, None
        if callable(to):
            result = to(record)
        elif to is None or isinstance(to, str | os.PathLike):
            self._to = path = _file_for(to)
            _append(path, f"{json.dumps(record)}\n".encode())
        else:
            result = _write(to, f"{json.dumps(record)}\n")
        if inspect.isawaitable(result):
            self._deliver(result)
        elif inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the destination is a generator, so calling it runs none of its code")

    def _deliver(self, sending: Awaitable[object]) -> None:
        """Run an `async` destination: as a task of this thread's event loop, or at once if there is none."""
        import asyncio

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                runner.get_loop().run_until_complete(sending)
        else:
            self._deliveries.add(delivery := asyncio.ensure_future(sending, loop=loop))
            delivery.add_done_callback(self._delivered)

    def _delivered(self, delivery: "asyncio.Future[object]") -> None:
        self._deliveries.discard(delivery)
        if delivery.cancelled() or delivery.exception():
            self._count_loss(None if delivery.cancelled() else delivery.exception())


def _write(stream: TextIO, line: str) -> Awaitable[None] | None:
    """Write a whole line. If the stream is `async`, return what remains to be awaited."""
    with _lock, _locked_against_processes(stream):
        written: object = stream.write(line)
        if inspect.isawaitable(written):
            return _flush_after(written, stream)
        stream.flush()
    return None


async def _flush_after(written: Awaitable[object], stream: TextIO) -> None:
    await written
    flush: Callable[[], object] = stream.flush
    if inspect.isawaitable(flushed := flush()):
        await flushed


@contextmanager
def _locked_against_processes(stream: TextIO) -> Iterator[None]:
    """Lock a stream where the system can. A pipe keeps only writes of up to 4 KB whole by itself.

    It takes `lockf`, because forked workers would all hold one `flock` together.
    """
    locked = None
    with suppress(OSError, AttributeError, TypeError):
        fcntl.lockf(descriptor := stream.fileno(), fcntl.LOCK_EX)
        locked = descriptor
    try:
        yield
    finally:
        if locked is not None:
            fcntl.lockf(locked, fcntl.LOCK_UN)


def _file_for(given: str | os.PathLike[str] | None) -> Path:
    if given is None:
        return Settings().state_folder() / FILE
    path = Path(given).expanduser().absolute()
    named_as_file = path.suffix and not os.fspath(given).endswith(os.sep)
    return path if not path.is_dir() and (named_as_file or path.exists()) else path / FILE


def _append(path: Path, line: bytes) -> None:
    """Add a line to a file. It opens the file each time, so that the file can be rotated."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not os.path.samestat(known := os.fstat(descriptor), path.stat()):
                continue  # `forget` has replaced it meanwhile.
            unfinished = known.st_size and os.pread(descriptor, 1, known.st_size - 1) != b"\n"
            rest = b"\n" + line if unfinished else line
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            return
        finally:
            with suppress(OSError):  # Closing is not enough: a fork made meanwhile has the file open too.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _as_data(value: object) -> Json:
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json")
    return (
        dataclasses.asdict(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type)
        else str(value)
    )
