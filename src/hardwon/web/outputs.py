"""What there is to label: the outputs of files, of trace exports, of live traffic and of runs."""

import json
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from hardwon.cases.columns import Columns
from hardwon.cases.limits import MAX_CASES
from hardwon.cases.read import read_outputs
from hardwon.core.errors import InputError, cannot
from hardwon.core.templates import filled
from hardwon.core.text import count
from hardwon.evaluation.case_log import Given
from hardwon.runs.traffic import holds_records, read_traffic
from hardwon.store.cases import CaseStore, Filter, Phase, StoredCase
from hardwon.store.runs import RunStore
from hardwon.transcripts.exports import Exports, holds_traces
from hardwon.transcripts.trace import Trace
from hardwon.web import label_file
from hardwon.web.label_file import Output, Verdict

_reading = threading.Lock()
"""A second request waits for a large file, and does not read it too."""


@dataclass(frozen=True)
class Outputs:
    """Outputs in a fixed order, which are read as they are needed."""

    name: str
    size: int
    get: Callable[[int], Output]
    """Returns the output with a number, from 1."""
    keys: Callable[[int, int], Sequence[str]]
    """Returns the `Output.key` of each output in a slice, from its offset and its length."""
    notes: Sequence[str] = field(default_factory=list)
    """Sentences on what was left out."""


def sources_in(files: Sequence[Path], encoding: str | None) -> list[tuple[Path, ...]]:
    """Group the files that were named. All exports are one source, since one may hold another's scores."""
    exports = tuple(file for file in files if _is_export(file, encoding, _stamps([file])))
    return [*([exports] if exports else []), *((file,) for file in files if file not in exports)]


def name_of(files: Sequence[Path]) -> str:
    """Return a short name for the files of one source."""
    return files[0].absolute().name + (f" and {count(len(files) - 1, 'other file')}" if files[1:] else "")


def of_files(files: tuple[Path, ...], columns: Columns) -> Outputs:
    """Return the outputs of one of `sources_in`. They are read again only after a file has changed."""
    with _reading:
        outputs = _of_files(files, columns, _stamps(files))
    if isinstance(outputs, InputError):
        raise InputError(str(outputs))
    return outputs


def of_labels(path: Path) -> Outputs:
    """Return the outputs that have been labelled."""
    rows = label_file.read(path).rows
    return Outputs(
        str(path),
        len(rows),
        lambda number: rows[number - 1].output,
        lambda offset, length: [row.key for row in rows[offset : offset + length]],
    )


def of_phase(runs: RunStore, cases: CaseStore, run: str, phase: Phase) -> Outputs:
    """Return the answers of one phase of a run. Of a comparison, they are those with the change."""

    def select(offset: int, length: int) -> list[StoredCase]:
        return cases.select(phase, Filter(), offset, length)

    return Outputs(
        f"Run {run}, {phase.name}",
        phase.total,
        lambda number: _of_case(runs, select(number - 1, 1)[0]),
        lambda offset, length: [
            Output(case.after.input, case.after.output, case.after.steps).key
            for case in select(offset, length)
        ],
    )


def _of_case(runs: RunStore, case: StoredCase) -> Output:
    answer = case.after
    given = Given.read(runs, case.run, answer)
    return Output(
        answer.input,
        answer.output,
        answer.steps,
        answer.expected,
        filled(given.guidance.instructions or "", given.columns) if given else "",
        id=f"{case.run}/{case.phase}/{case.number}",
        error=answer.error,
        feedback=_said(f"Score: {answer.score:g}", answer.feedback),
        columns=given.columns if given else {},
        case=case,
    )


def _stamps(files: Iterable[Path]) -> tuple[tuple[int, ...], ...]:
    inside = (inner for file in files for inner in (sorted(file.rglob("*")) if file.is_dir() else [file]))
    return tuple(map(label_file.stamp_of, inside))


@lru_cache(maxsize=256)
def _is_export(file: Path, encoding: str | None, stamps: object) -> bool:
    return file.is_dir() or holds_traces(file, encoding)


@lru_cache(maxsize=32)
def _of_files(files: tuple[Path, ...], columns: Columns, stamps: object) -> Outputs | InputError:
    """An error is returned, so that it is remembered too."""
    name, notes = name_of(files), list[str]()
    try:
        if _is_export(files[0], columns.encoding, _stamps(files[:1])):
            return _spooled(name, _of_exports(files, columns.encoding, notes), notes)
        if holds_records(files[0], columns.encoding):
            return _spooled(name, _of_traffic(files, columns.encoding, notes), notes)
        return _spooled(name, _of_table(files[0], columns), notes)
    except InputError as error:
        return error


def _of_exports(files: Sequence[Path], encoding: str | None, notes: list[str]) -> Iterator[Output]:
    exports, without_input = Exports(list(map(str, files)), encoding), 0
    for trace in exports:
        if trace.input:
            yield _of_trace(trace)
        else:
            without_input += 1
    notes += exports.notes
    if without_input:
        notes.append(f"Left out: {count(without_input, 'trace')} whose input was not recorded.")


def _of_trace(trace: Trace) -> Output:
    """A correction must not become the row's `expected`, from which a judge could tell the label."""
    is_corrected = any(feedback.correction is not None for feedback in trace.feedback)
    return Output(
        trace.input or "",
        trace.output,
        trace.actions,
        None if is_corrected else trace.expected,
        trace.instructions,
        trace.group,
        id=trace.id,
        error=trace.error,
        feedback=list(map(str, trace.feedback)),
        correction=trace.expected if is_corrected else None,
    )


def _of_traffic(files: Sequence[Path], encoding: str | None, notes: list[str]) -> Iterator[Output]:
    traffic = read_traffic(files, encoding=encoding)
    notes += traffic.notes
    for episode in traffic.episodes.values():
        if episode.get("input"):
            score = f"Score: {episode['score']:g}" if "score" in episode else ""
            yield Output(
                episode["input"],
                episode.get("output"),
                episode.get("steps", ()),
                id=episode["id"],
                feedback=_said(score, episode.get("feedback")),
                correction=episode.get("expected"),
            )


def _of_table(file: Path, columns: Columns) -> Iterator[Output]:
    labels = read_outputs(file, columns)
    unused = labels.columns.get("unused", ())
    for label in labels:
        case, word = label.case, Verdict(label.value).word
        yield Output(
            case.input,
            label.output,
            label.steps,
            case.expected,
            label.instructions,
            case.group,
            case.split,
            feedback=_said(word and f"Label in the file: {word}", label.note),
            correction=label.correction,
            columns={name: value for name, value in case.extra.items() if name in unused},
        )


def _said(*texts: object) -> list[object]:
    return [text for text in texts if text]


def _spooled(name: str, outputs: Iterable[Output], notes: list[str]) -> Outputs:
    """Put outputs into a temporary file that has no name, since an export may be larger than the memory."""
    keys, ends = list[str](), [0]
    try:
        spool = tempfile.TemporaryFile()  # noqa: SIM115 - it is closed when `get` is dropped
        for output in outputs:
            if len(keys) == MAX_CASES:
                notes.append(f"Left out: all after the first {MAX_CASES:,}.")
                break
            keys.append(output.key)
            ends.append(ends[-1] + spool.write(json.dumps(asdict(output), default=str).encode()))
        spool.flush()
    except OSError as error:
        raise cannot(f"make a temporary copy of {name}", error) from error

    def get(number: int) -> Output:
        start, end = ends[number - 1 : number + 1]
        return Output(**json.loads(os.pread(spool.fileno(), end - start, start)))

    weakref.finalize(get, spool.close)
    return Outputs(name, len(keys), get, lambda offset, length: keys[offset : offset + length], notes)
