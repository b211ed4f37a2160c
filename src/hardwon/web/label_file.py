"""The file in which the labelling screen saves labels, which `learn` and `calibrate` read as it is."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from hardwon.cases.columns import Columns, names_expected, names_input
from hardwon.cases.labels import label_value
from hardwon.cases.read import read_labels
from hardwon.cases.record import is_blank
from hardwon.core.data import Input, Json, as_text, digest
from hardwon.core.errors import InputError, cannot
from hardwon.core.masking import mask_data
from hardwon.core.text import well_formed
from hardwon.core.user_files import MAX_BYTES, UserFile
from hardwon.store.cases import StoredCase

_VERDICT_COLUMNS = ("label", "note", "correction")
_EMPTY: Json = (None, "", (), [])


@dataclass(frozen=True)
class Output:
    """One answer that a person can label, with what it takes to judge it."""

    input: Input
    output: Json
    steps: Json = ()
    expected: Json = None
    instructions: str = ""
    group: str | None = None
    split: str | None = None
    id: str = ""
    """Where it came from, such as a trace's id."""
    error: str | None = None
    """Why the agent gave no answer."""
    feedback: Json = ()
    """What scorers and people have said of it before, one text for each. It is shown, and not saved."""
    correction: Json = None
    """A right answer that somebody has given before, with which the form starts."""
    columns: Mapping[str, Json] = field(default_factory=dict)
    """The case's other columns, which instructions may name."""
    saved_as: str = ""
    """Its key, if it was read from the file of labels."""
    case: StoredCase | None = None
    """The case that it answers, if it is from a run."""

    @cached_property
    def row(self) -> dict[str, Json]:
        """Its part of a row of the file."""
        names = ("expected", "steps", "instructions", "group", "split", "id")
        known = {name: value for name in names if (value := getattr(self, name)) not in _EMPTY}
        others = {
            name: value
            for name, value in self.columns.items()
            if value not in _EMPTY and not _has_a_role(name)
        }
        output = "" if self.output is None else self.output
        return _storable({"input": self.input, "output": output, **others, **known})

    @cached_property
    def key(self) -> str:
        """A hash by which its label is found, whichever file or run it is shown from."""
        return self.saved_as or _key_of(self.row)


@dataclass(frozen=True)
class Verdict:
    """What a person has said of an output."""

    label: bool | float | None = None
    """True for good and False for bad, or a score that was written into the file. None is no label."""
    note: str = ""
    correction: Json = None

    @property
    def word(self) -> str:
        """The label as the page shows it."""
        if self.label is None:
            return ""
        return "good" if self.label == 1 else "bad" if self.label == 0 else f"{self.label:g}"

    @property
    def state(self) -> str:
        """A hash that a form sends back, to show that it did not come from an older page."""
        return digest(self.label, self.note, self.correction)


_NO_VERDICT = Verdict()


class Saved(NamedTuple):
    """One row of the file."""

    line: str
    """As the file has it, without its line end. It is written back unchanged."""
    key: str
    verdict: Verdict

    @property
    def output(self) -> Output:
        """What was labelled."""
        row = json.loads(self.line)
        names = ("steps", "expected", "instructions", "group", "id")
        known = {name: row[name] for name in names if row.get(name) is not None}
        return Output(row["input"], row["output"], saved_as=self.key, **known)


class StaleLabel(InputError):
    """An output's label is no longer the one that the person saw."""


class SavedLabels:
    """The labels of one file at one moment."""

    def __init__(self, rows: list[Saved]) -> None:
        self.rows = rows
        self._by_key = {row.key: row.verdict for row in rows}
        self._labelled = {key for key, verdict in self._by_key.items() if verdict.label is not None}
        self.numbers: dict[str, list[int]] = {"all": [], "good": [], "bad": []}
        """The numbers of the rows that each filter shows, from 1, the latest first."""
        for number, row in zip(range(len(rows), 0, -1), reversed(rows), strict=True):
            self.numbers["all"].append(number)
            self.numbers.setdefault(row.verdict.word, []).append(number)
        self.good, self.bad = len(self.numbers["good"]), len(self.numbers["bad"])

    def of(self, key: str) -> Verdict:
        """Return what the file says of the output with this key."""
        return self._by_key.get(key, _NO_VERDICT)

    def count_among(self, keys: Iterable[str]) -> int:
        """Return how many of the outputs with these keys have a label."""
        return sum(map(self._labelled.__contains__, keys))


def read(path: Path) -> SavedLabels:
    """Return the labels in a file, which need not exist. It is read again only if it has changed."""
    return _read(path, stamp_of(path))


def stamp_of(path: Path) -> tuple[int, ...]:
    """Return numbers that change whenever a file does."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def save(path: Path, output: Output, verdict: Verdict, seen: str) -> None:
    """Save a label in place of the one whose `state` is `seen`. A verdict with no label deletes the row.

    All other rows stay as they are, and so do this row's other keys.
    """
    said = {"label": verdict.word, "note": verdict.note, "correction": verdict.correction}
    said = _storable({name: value for name, value in said.items() if not is_blank(value)})
    with _locked(path):
        file = UserFile.read(path)
        rows = list(_rows(file))
        old = next((row for row in reversed(rows) if row.key == output.key), None)
        stored = old.verdict if old else Verdict()
        if stored.state != seen and stored != _verdict_in(said):
            raise StaleLabel("This output was labelled elsewhere after the page was loaded.")
        own = json.loads(old.line) if old else output.row
        row = {name: value for name, value in own.items() if name not in _VERDICT_COLUMNS} | said
        new = [] if verdict.label is None else [json.dumps(row, ensure_ascii=False)]
        if new:
            read_labels([row])  # One row that `learn` cannot read would make it refuse the whole file.
        lines = [
            line
            for other in rows
            for line in ([other.line] if other.key != output.key else new if other is old else [])
        ]
        text = "".join(line + file.line_end for line in (lines if old else [*lines, *new]))
        if len(text.encode()) > MAX_BYTES:
            raise InputError(f"{path} would outgrow {MAX_BYTES >> 20} MB. Go on in another with --labels.")
        file.write(text)


@lru_cache(maxsize=2)
def _read(path: Path, stamp: tuple[int, ...]) -> SavedLabels:
    return SavedLabels(list(_rows(UserFile.read(path))))


def _rows(file: UserFile) -> Iterator[Saved]:
    for number, line in enumerate(file.text.split("\n"), 1):
        try:
            if line.strip():
                yield _parsed(line.removesuffix("\r"))
        except InputError as error:
            raise InputError(
                f"Labels cannot be saved in {file.path}. In line {number}, {error} "
                "Mend the line, or name another file with `hardwon view --labels FILE`."
            ) from None


@lru_cache(maxsize=50_000)
def _parsed(line: str) -> Saved:
    """Each label changes one line of the file, so the others are not parsed again."""
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        raise InputError("there is no JSON object.") from None
    if not isinstance(row, dict) or not row.keys() >= {"input", "output"}:
        raise InputError("there is no object with an `input` and an `output`.")
    return Saved(line, _key_of(row), _verdict_in(row))


def _verdict_in(row: dict[str, Json]) -> Verdict:
    label, note, correction = (None if is_blank(row.get(name)) else row[name] for name in _VERDICT_COLUMNS)
    return Verdict(label_value(label), as_text(note or ""), correction)


def _key_of(row: dict[str, Json]) -> str:
    return digest(row["input"], "" if row["output"] is None else row["output"], row.get("steps") or [])


def _has_a_role(column: str) -> bool:
    """Whether a column of this name would be taken for the input, the answer or a part of the label."""
    return (
        column in _VERDICT_COLUMNS or names_input([column], Columns()) or names_expected([column], Columns())
    )


def _storable(row: dict[str, Json]) -> dict[str, Json]:
    """Mask secrets, and mend what JSON in UTF-8 cannot hold. Line ends become those that a reader gives."""
    text = well_formed(json.dumps(row, ensure_ascii=False, default=str))
    return dict(mask_data(_with_plain_line_ends(json.loads(text, parse_constant=str))))


def _with_plain_line_ends(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _with_plain_line_ends(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_plain_line_ends, value))
    return value.replace("\r\n", "\n").replace("\r", "\n") if isinstance(value, str) else value


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keep out other threads and servers. The lock is on the folder, because the file is replaced."""
    folder = Path(os.path.realpath(path)).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise cannot(
            f"write {path}", error, "Name another file with `hardwon view --labels FILE`."
        ) from error
    try:
        with contextlib.suppress(OSError):  # Some network drives have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
