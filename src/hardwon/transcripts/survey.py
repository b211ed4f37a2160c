"""What `hardwon transcripts` does: count each transcript, and perhaps write it out normalised."""

import json
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hardwon.core.data import digest
from hardwon.core.errors import InputError, cannot
from hardwon.core.files import replacing
from hardwon.core.text import count
from hardwon.store.project import Project
from hardwon.transcripts.databases import locate
from hardwon.transcripts.entries import entry
from hardwon.transcripts.homes import find_transcripts, none_found
from hardwon.transcripts.paths import Candidate, Stray, candidates
from hardwon.transcripts.source import Unreadable
from hardwon.transcripts.transcript import Transcript, bad_lines_skipped, not_understood


@dataclass(frozen=True)
class Row:
    """The counts of one transcript, as `--json` shows them."""

    path: str
    """Where the transcript is."""
    format: str
    """The name of its format."""
    steps: int
    """The number of messages, calls and results."""
    tool_calls: int
    """The number of tool calls."""
    tool_errors: int | None
    """The number of failed calls, or None if the format does not mark them."""
    bad_lines: int
    """The number of lines that were skipped."""
    entries: str | None
    """Where its normalised entries were written, if they were."""
    unknown_records: int
    """The number of records that the format's reader did not understand."""
    episodes: int
    """The number of traces or evaluation samples. A coding session is one."""
    episodes_with_feedback: int
    """How many of those have a score, a vote, a comment or a correction."""


@dataclass
class Survey:
    """What was found in a set of transcripts."""

    rows: list[Row] = field(default_factory=list)
    """One row for each transcript that could be read."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user about what was skipped."""


def survey(paths: Sequence[str], out: str | None = None, encoding: str | None = None) -> Survey:
    """Count the transcripts at `paths`, or else this project's. With `out`, write their entries there."""
    found = Survey()
    files = _candidates(paths, found.notes)
    for candidate in files:
        try:
            transcript = candidate.open(encoding)
            target = _target(Path(out).expanduser(), candidate.path, files) if out else None
            if target:
                _write(transcript, target)
            else:
                deque(transcript, maxlen=0)
        except Stray:
            continue
        except Unreadable as error:
            found.notes.append(str(error))
            continue
        counts = transcript.steps, transcript.tool_calls, transcript.tool_errors, transcript.bad_lines
        entries, unknown = str(target) if target else None, transcript.unknown
        episodes = transcript.episodes, transcript.episodes_with_feedback
        found.rows.append(
            Row(str(candidate.path), transcript.format, *counts, entries, unknown.total(), *episodes)
        )
        if unknown:
            found.notes.append(not_understood(candidate.path, unknown))
        if transcript.orphans:
            found.notes.append(
                f"Not counted: {count(transcript.orphans, 'score')} of {candidate.path} whose trace is not "
                "in that file. `cases from-traces` and `learn --from` join the files."
            )
        if transcript.bad_lines:
            found.notes.append(bad_lines_skipped(candidate.path, transcript.bad_lines))
    return found


def _candidates(paths: Sequence[str], notes: list[str]) -> list[Candidate]:
    if not paths:
        found = find_transcripts(Project.find())
        if not found.candidates:
            notes.append(none_found(found.looked_in))
        return found.candidates
    files: dict[Path, Candidate] = {}
    for given in paths:
        try:
            files |= {candidate.path: candidate for candidate in candidates(given)}
        except Unreadable as error:
            notes.append(str(error))
    return list(files.values())


def _target(out: Path, source: Path, files: Sequence[Candidate]) -> Path:
    if out.suffix.lower() not in (".jsonl", ".json", ".ndjson"):
        return out / f"{source.name.partition('.')[0]}-{digest(os.path.realpath(source))[:8]}.jsonl"
    if len(files) > 1:
        raise InputError(f"{out} can hold one transcript, and there are {len(files)}. Give --out a folder.")
    if out.exists() and out.samefile(locate(source)[0]):
        raise InputError(f"{out} is the transcript itself. Give --out another name.")
    return out


def _write(transcript: Transcript, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial, partial.open("w", encoding="ascii") as file:
            partial.chmod(0o600)
            file.writelines(f"{json.dumps(entry(step))}\n" for step in transcript)
    except OSError as error:
        raise cannot(f"write {target}", error) from error
