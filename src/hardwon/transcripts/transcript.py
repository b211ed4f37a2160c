"""One transcript: its format, its numbered steps and their counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from zlib import crc32

from hardwon.core.data import Json, digest
from hardwon.core.text import count
from hardwon.store.transcripts import without_hook_text
from hardwon.transcripts.assembly import Assembly, Narrator, assembling
from hardwon.transcripts.databases import locate
from hardwon.transcripts.formats import detect
from hardwon.transcripts.shapes import Record, as_dict
from hardwon.transcripts.source import Source, Unreadable
from hardwon.transcripts.step import Step, Unknown

NO_STEPS = "it holds no message or tool call"

_BYTES_SAMPLED = 4 * 2**20
_MAX_UNKNOWN_KINDS = 20
_KINDS_SHOWN = 3
_MAX_WAITING_CALLS = 500
_MAX_WAITING_BYTES = 32 * 2**20
"""A call stops waiting for its result once this much more of the file has been read."""


class Transcript:
    """The steps of a transcript, which can be iterated once. The counts are final after that."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        """Open the file and detect its format. This raises `Unreadable`, and so may iterating."""
        self.path = path
        self._source = Source(path, encoding)
        rest = iter(self._source)
        self._format, head = detect(rest, lambda: self._source.position > _BYTES_SAMPLED)
        if not head:
            in_database = locate(path)[1] is not None
            raise Unreadable(path, "there is no such session" if in_database else "it holds no JSON object")
        self._records = chain(head, rest)
        self.format = self._format.name
        self.has_traces = self._format.has_traces
        """Whether the file holds any number of traces, and not one session."""
        self.episodes = 0 if self.has_traces else 1
        self.episodes_with_feedback = 0
        self.orphans = 0
        """How much of its feedback is about traces that are not in it."""
        self.cwd = _cwd(head)
        """Where the agent ran, if the transcript says."""
        self._first = head[0]
        self._checksum = 0
        self.steps = self.tool_calls = self._errors = 0
        self.unknown: Counter[str] = Counter()
        """How many records of each type the reader did not understand."""

    @property
    def tool_errors(self) -> int | None:
        """The number of calls that the format marks as failed, or None if it has no such marker."""
        return self._errors if self._format.marks_failures else None

    @cached_property
    def _origin(self) -> str:
        return digest(self._first)

    @property
    def so_far(self) -> Json:
        """A fingerprint of what has been read. It is the same in a copy, and differs in another run."""
        return [self._origin, self._checksum]

    @property
    def bad_lines(self) -> int:
        """The number of lines that were skipped."""
        return self._source.bad_lines

    def __iter__(self) -> Iterator[Step]:
        called, failed = _IdSet(), _IdSet()
        errors = ("failed", "refused") if self._format.refusals_are_errors else ("failed",)
        waiting: dict[str, tuple[Step, int]] = {}
        for step in self._steps_of_traces() if self.has_traces else self._steps_of_session():
            step.text = without_hook_text(step.text)
            if step.kind == "call":
                step.id = step.id or f"#{self.steps}"
                if step.mark is None and called.add(step.id):
                    self.tool_calls += 1
                elif not self._format.reuses_ids:
                    continue
                waiting[step.id] = step, self._source.position
                if len(waiting) > 1:
                    self._drop_oldest(waiting)
            elif step.kind == "result":
                step.call = waiting.pop(step.id, (None, 0))[0]
                if step.mark == "failed" and step.id not in called and self._format.needs_the_call:
                    step.mark = "hinted"
                if step.mark in errors and failed.add(step.id or f"#{self.steps}"):
                    self._errors += 1
                elif step.call is None and step.id in called:
                    continue  # A second copy of a result.
            elif not step.text or step.text.isspace():
                continue
            else:
                self._checksum = crc32(step.text[:200].encode(errors="replace"), self._checksum)
            step.number = self.steps = self.steps + 1
            yield step
        if not self.steps and self.format == "unknown":
            raise Unreadable(self.path, NO_STEPS)

    def add_to(self, assembly: Assembly) -> None:
        """Add the parts of the file's traces to an assembly, in place of iterating."""
        for part in self._format.read(map(_without_nan, self._records)):
            if isinstance(part, Unknown):
                self._count_unknown(part)
            elif not isinstance(part, Step):
                assembly.add(part, self.format)

    def _steps_of_session(self) -> Iterator[Step]:
        for step in self._format.read(self._records):
            if isinstance(step, Step):
                if step.kind == "feedback":
                    self.episodes_with_feedback = 1
                yield step
            elif isinstance(step, Unknown):
                self._count_unknown(step)

    def _steps_of_traces(self) -> Iterator[Step]:
        narrator = Narrator()
        with assembling() as assembly:
            self.add_to(assembly)
            for trace in assembly.traces():
                self.episodes += not trace.is_continuation
                self.episodes_with_feedback += bool(trace.feedback)
                yield from narrator.steps(trace)
            self.orphans = assembly.orphans()

    def _count_unknown(self, record: Unknown) -> None:
        listed = record.kind in self.unknown or len(self.unknown) < _MAX_UNKNOWN_KINDS
        self.unknown[record.kind if listed else "other"] += 1

    def _drop_oldest(self, waiting: dict[str, tuple[Step, int]]) -> None:
        id, (_, position) = next(iter(waiting.items()))
        if len(waiting) > _MAX_WAITING_CALLS or self._source.position - position > _MAX_WAITING_BYTES:
            del waiting[id]


def bad_lines_skipped(path: Path | str, bad_lines: int) -> str:
    """Return the sentence that tells the user about the lines that could not be parsed."""
    return f"Skipped {count(bad_lines, 'bad line')} of {path}."


def not_understood(path: Path | str, unknown: Mapping[str, int]) -> str:
    """Return the sentence that tells the user about the records that a reader did not understand."""
    kinds = [kind for kind, _ in Counter(unknown).most_common()]
    listed = ", ".join(kinds[:_KINDS_SHOWN]) + (" and more" if len(kinds) > _KINDS_SHOWN else "")
    return f"Did not understand {count(sum(unknown.values()), 'record')} of {path} ({listed})."


class _IdSet:
    """A set of strings at 8 bytes each, since a long transcript has millions of them."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, bytearray] = defaultdict(bytearray)

    def add(self, id: str) -> bool:
        """Add an id, and return whether it is new."""
        number = hash(id)
        bucket, key = self._buckets[number & 0x3FFF], number.to_bytes(8, signed=True)
        if key in bucket:
            return False
        bucket += key
        return True

    def __contains__(self, id: str) -> bool:
        number = hash(id)
        return number.to_bytes(8, signed=True) in self._buckets[number & 0x3FFF]


def _without_nan(record: Record) -> Record:
    """Replace NaN, which the row of a data frame has in each empty cell, with None."""
    return {name: value if value == value else None for name, value in record.items()}


def _cwd(head: list[Record]) -> str | None:
    named = (
        record.get("cwd")
        or as_dict(record.get("payload")).get("cwd")
        or as_dict(as_dict(record.get("data")).get("context")).get("cwd")
        or as_dict(record.get("info")).get("directory")
        for record in head
    )
    return next((cwd for cwd in named if isinstance(cwd, str)), None)
