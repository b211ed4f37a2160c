"""One transcript: its format, its numbered steps and their counts."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from hardwon.core.data import digest
from hardwon.transcripts.formats import detect
from hardwon.transcripts.shapes import Record, record
from hardwon.transcripts.source import Source, Unreadable
from hardwon.transcripts.step import Step

_RECORDS_SNIFFED = 200
_MOST_WAITING = 500
"""Calls that are kept for a result that has not come."""


class Transcript:
    """It is read once, as a stream. The counts are final when the iteration has ended."""

    def __init__(self, path: Path) -> None:
        """Raises `Unreadable`, as iterating may."""
        self.path = path
        self._source = Source(path)
        rest = iter(self._source)
        self._format, head = detect(islice(rest, _RECORDS_SNIFFED))
        if not head:
            raise Unreadable(path, "it holds no JSON object")
        self._records = chain(head, rest)
        self.format = self._format.name
        self.cwd = _cwd(head)
        """Where the agent ran, if the transcript says."""
        self.origin = digest(head[0], head[-1])
        """The same for a copy of this transcript."""
        self.steps = self.tool_calls = self._errors = 0

    @property
    def tool_errors(self) -> int | None:
        """Calls that the format marks as failed. None where it has no marker."""
        return self._errors if self._format.marks_failures else None

    @property
    def bad_lines(self) -> int:
        return self._source.bad_lines

    def __iter__(self) -> Iterator[Step]:
        called, failed = _Ids(), _Ids()
        waiting: dict[str, Step] = {}
        for step in self._format.read(self._records):
            if step.kind == "call":
                step.id = step.id or f"#{self.steps}"
                if called.add(step.id):
                    self.tool_calls += 1
                elif not self._format.reuses_ids:
                    continue
                waiting[step.id] = step
                if len(waiting) > _MOST_WAITING:
                    del waiting[next(iter(waiting))]
            elif step.kind == "result":
                step.call = waiting.pop(step.id, None)
                if step.mark == "failed" and step.id not in called and self._format.needs_the_call:
                    step.mark = "hinted"
                if step.mark == "failed" and failed.add(step.id or f"#{self.steps}"):
                    self._errors += 1
                elif step.call is None and step.id in called:
                    continue  # A second copy of a result.
            elif not step.text or step.text.isspace():
                continue
            step.number = self.steps = self.steps + 1
            yield step
        if not self.steps:
            raise Unreadable(self.path, "it holds no message or tool call")


class _Ids:
    """A set of strings at 8 bytes each, since a long transcript has millions of them."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, id: str) -> bool:
        """Whether it is new."""
        number = hash(id)
        bucket, key = self._buckets[number & 0x3FFF], number.to_bytes(8, signed=True)
        if key in bucket:
            return False
        bucket += key
        return True

    def __contains__(self, id: str) -> bool:
        number = hash(id)
        return number.to_bytes(8, signed=True) in self._buckets[number & 0x3FFF]


def _cwd(head: list[Record]) -> str | None:
    named = (one.get("cwd") or record(one.get("payload")).get("cwd") for one in head)
    return next((cwd for cwd in named if isinstance(cwd, str)), None)
