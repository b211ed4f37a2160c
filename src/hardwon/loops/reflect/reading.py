"""Reading the user's transcripts into findings, together with what a model has noticed in them."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath

from hardwon.config import Config
from hardwon.core.data import Json, digest, normalise
from hardwon.core.errors import InputError
from hardwon.core.insight import Insight
from hardwon.core.masking import mask
from hardwon.core.redaction import Redactor
from hardwon.core.text import count, one_line, well_formed
from hardwon.loops.reflect.findings import Finding, Moment, Occurrence, Sighting, rank_findings
from hardwon.loops.reflect.passages import Passage, cut_into_passages
from hardwon.loops.reflect.scanner import Scanner
from hardwon.loops.reflect.views import Line, View, read_lines
from hardwon.playbook import Playbook
from hardwon.store.inbox import queued_transcripts
from hardwon.store.project import Project
from hardwon.store.reflections import Reflections
from hardwon.store.transcripts import TranscriptStore, is_role_prompt, prompt_key
from hardwon.transcripts.formats import WITHOUT_RESULTS
from hardwon.transcripts.homes import find_transcripts, none_found
from hardwon.transcripts.paths import Candidate, Stray, candidates
from hardwon.transcripts.source import Unreadable
from hardwon.transcripts.transcript import bad_lines_skipped, not_understood
from hardwon.user_code import code_identity, redact_function, redact_spec

_STAGE_AND_PATH = re.compile(r"([^=/]+)=(.*)", re.DOTALL)
_MAX_WARNINGS = 8
_MAX_FOLDER_CHARS = 60
_SCANNER_VERSION = 5
"""Raise it when the same transcript would give other moments, so that stored readings are made again."""


@dataclass(frozen=True)
class Reading:
    """What was found in one transcript. It is stored, so its field names must not change."""

    format: str
    steps: int
    bad_lines: int
    overflow: int
    """The number of moments that were left out because there were too many different ones."""
    prompts: list[str]
    """Hashes of what the agent was first told, to recognise the transcript of a call that Hardwon made."""
    role_prompt: bool
    """Whether the agent was first told the prompt of one of Hardwon's roles."""
    sightings: list[Sighting]
    unknown: dict[str, int] = field(default_factory=dict)
    """How many records of each type the reader did not understand."""
    passages: list[Passage] | None = None
    """What a strong model can read of it. It is None until a run has such a model."""
    period: Sequence[str] = ()
    """A hash that its copies share, and the times of its first and last step, if it records them."""
    folder: str = ""
    """The name of the folder in which the agent ran, if the transcript says."""

    @classmethod
    def of(cls, file: Candidate, encoding: str | None, redact: Redactor) -> "Reading":
        """Scan a transcript. Raises `Unreadable`."""
        transcript = file.open(encoding)
        scanner = Scanner(transcript, redact)
        scanner.scan()
        if not transcript.steps:
            raise file.without_steps(transcript)
        return cls(
            format=transcript.format,
            steps=transcript.steps,
            bad_lines=transcript.bad_lines,
            overflow=scanner.overflow,
            prompts=[prompt_key(step.text) for step in scanner.opening],
            role_prompt=any(is_role_prompt(step.text) for step in scanner.opening),
            sightings=list(scanner.sightings.values()),
            unknown=dict(transcript.unknown),
            period=scanner.period,
            folder=one_line(_safe(redact(PureWindowsPath(transcript.cwd or "").name)), _MAX_FOLDER_CHARS),
        )

    @classmethod
    def from_json(cls, fields: Json) -> "Reading":
        """Restore a stored reading."""
        passages = fields.get("passages") and [Passage(**passage) for passage in fields["passages"]]
        return cls(**fields | {"sightings": _sightings(fields["sightings"]), "passages": passages})


class Transcripts:
    """The transcripts of one run. One that has not changed since an earlier run is not opened again."""

    def __init__(self, playbook: Playbook, sources: Sequence[str], config: Config) -> None:
        """Read each `PATH` or `STAGE=PATH` of `sources`, or with none, this project's transcripts."""
        self.sources = sources
        self.readings: dict[str, Reading] = {}
        """What was found, by path."""
        self.gaps: list[Insight] = []
        """An insight for each source that gave nothing usable."""
        self.new_steps = 0
        """The number of steps that no earlier run had read."""
        self.looked_in = list(sources)
        """The paths that were searched."""
        self._playbook, self._encoding = playbook, config.encoding
        self._redact = Redactor(redact_function(config))
        self._read_with = [config.encoding, code_identity(redact_spec(config)) if self._redact else None]
        self._store = TranscriptStore(playbook.database)
        self._stages: dict[tuple[str, str], None] = {}  # One file may be given for several stages.
        self._unsaved: dict[str, tuple[str, Reading]] = {}
        self._skipped: list[str] = []
        self._files: dict[str, tuple[Candidate, str]] = {}  # Each with its stamp.
        self._more = config.more
        self._reflections = Reflections(playbook.database)
        self._merges = self._reflections.merges.load()
        self._noticed: dict[str, list[Sighting] | None] = {
            key: found and _sightings(found) for key, found in self._reflections.passages.load().items()
        }
        self._own_calls = 0
        for source in sources:
            self._add_source(source)
        if not sources:
            self._add_project()

    def findings(self) -> list[Finding]:
        """Return what code and models have found, in the order of `rank_findings`."""
        sightings = (
            (path, stage, sighting)
            for path, stage in self._stages
            for sighting in [*self.readings[path].sightings, *self._noticed_in(self.readings[path])]
        )
        findings = rank_findings(sightings, self._merges)
        # A lesson that reached the agent as a message reads like a user's correction, but is none.
        lessons = {normalise(lesson.tactic)[:150] for lesson in self._playbook.lessons() if lesson.live}
        return [
            finding
            for finding in findings
            if normalise(finding.moment.said).lstrip("-* ")[:150] not in lessons
        ]

    def cut_into_passages(self) -> None:
        """Find the passages of each transcript that has none yet."""
        for path, reading in self.readings.items():
            if reading.passages is None:
                file, stamp = self._files[path]
                with contextlib.suppress(Unreadable):  # The agent has deleted it since.
                    self.readings[path] = self._with_passages(file, reading)
                    self._unsaved[path] = stamp, self.readings[path]

    def unread(self) -> list[tuple[str, Passage]]:
        """Return the passages that wait for a model, each after its transcript's path.

        The most promising come first, and among equals those of the newest transcripts.
        """
        waiting = {
            passage.key: (path, passage)
            for path in sorted(self.readings, key=_modified, reverse=True)
            for passage in self.readings[path].passages or ()
            if passage.key not in self._noticed or (self._more and self._noticed[passage.key] is None)
        }
        return sorted(waiting.values(), key=lambda pair: -pair[1].promise)

    @property
    def left_unread(self) -> int:
        """The number of passages that no model has read."""
        keys = {passage.key for reading in self.readings.values() for passage in reading.passages or ()}
        return sum(self._noticed.get(key) is None for key in keys)

    def lines(self, path: str, wanted: Collection[int]) -> dict[int, Line]:
        """Return steps of a transcript as `read_lines` does, or none if its file has gone since."""
        try:
            return read_lines(self._files[path][0].open(self._encoding), wanted, self._redact)
        except Unreadable:
            return {}

    def view(self, path: str, lines: Sequence[Line]) -> View:
        """Return steps of a transcript as a model is shown them."""
        return View(path, self.readings[path].steps, lines, self.folders.get(path, ""))

    @cached_property
    def folders(self) -> dict[str, str]:
        """The name of each transcript's working folder, by its path, if they may be of several projects."""
        names = {path: reading.folder for path, reading in self.readings.items() if reading.folder}
        return names if self.sources and len(set(names.values())) > 1 else {}

    def save_noticed(self, noticed: Mapping[str, list[Sighting] | None]) -> None:
        """Store what a model has noticed in passages, by their keys."""
        self._noticed |= noticed
        rows = {key: None if found is None else list(map(asdict, found)) for key, found in noticed.items()}
        self._reflections.passages.save(rows)

    def leave_out_the_unread(self) -> None:
        """Have later runs skip the passages that still wait, unless they are given `more`."""
        self.save_noticed({passage.key: None for _, passage in self.unread()})

    def save_merges(self, merges: Mapping[str, str]) -> None:
        """Store which findings say the same as which."""
        self._merges |= merges
        self._reflections.merges.save(merges)

    @property
    def steps(self) -> int:
        """The number of steps in all the transcripts."""
        return sum(reading.steps for reading in self.readings.values())

    def summary(self) -> list[str]:
        """Return lines for the user on how much was read."""
        files, steps = count(len(self.readings), "transcript"), count(self.steps, "step")
        lines = [f"Read: {files}, {steps}, {self.new_steps:,} of them new."]
        if self._own_calls:
            lines.append(f"Left out: {count(self._own_calls, 'transcript')} of Hardwon's own calls.")
        return lines

    def blind_spots(self) -> list[str]:
        """Return a sentence for each reason why something may have gone wrong unseen."""
        readings = self.readings.values()
        formats = [reading.format for reading in readings]
        reasons = [
            (sum(sum(reading.unknown.values()) for reading in readings), "record", "did not understand {}"),
            (sum(reading.bad_lines for reading in readings), "bad line", "skipped {}"),
            (len(self.gaps) + len(self._skipped), "path", "could not read {}"),
            (formats.count("unknown"), "transcript", "does not know the format of {}"),
            (sum(map(formats.count, WITHOUT_RESULTS)), "transcript", "sees no tool's result in {}"),
        ]
        return [f"Hardwon {text.format(count(number, noun))}." for number, noun, text in reasons if number]

    def warnings(self) -> list[str]:
        """Return lines for the user on what could not be read."""
        lines = list(self._skipped)
        for path, reading in self.readings.items():
            if reading.format == "unknown":
                lines.append(f"{path} is in no known format, and was read by its field names alone.")
            if reading.bad_lines:
                lines.append(bad_lines_skipped(path, reading.bad_lines))
            if reading.unknown:
                lines.append(not_understood(path, reading.unknown))
            if reading.overflow:
                lines.append(f"{path} has too many different problems: {reading.overflow:,} were left out.")
        if len(lines) > _MAX_WARNINGS:
            lines[_MAX_WARNINGS:] = [f"And {len(lines) - _MAX_WARNINGS:,} more; see `hardwon transcripts`."]
        return [*(f"{gap.insight.removesuffix('.')} ({gap.details['path']})." for gap in self.gaps), *lines]

    def save(self) -> None:
        """Store the new readings for later runs."""
        with self._playbook.database.writing():
            for path, (stamp, reading) in self._unsaved.items():
                self._store.save_reading(path, stamp, asdict(reading))

    def _with_passages(self, file: Candidate, reading: Reading) -> Reading:
        failures = (sighting for sighting in reading.sightings if sighting.moment.kind == "failure")
        occurrences = (occurrence for failure in failures for occurrence in failure.occurrences)
        cited = {step for occurrence in occurrences for step in occurrence.steps}
        passages = cut_into_passages(file.open(self._encoding), cited, self._noticed, self._read_with)
        return replace(reading, passages=passages)

    def _noticed_in(self, reading: Reading) -> list[Sighting]:
        return [found for passage in reading.passages or () for found in self._noticed.get(passage.key) or ()]

    def _add_source(self, source: str) -> None:
        if not source.strip():
            raise InputError("A transcript's path is empty.")
        staged = None if os.path.lexists(source) else _STAGE_AND_PATH.fullmatch(source)
        stage, path = (_safe(staged[1].strip()), staged[2]) if staged else ("", source)
        try:
            errors = self._add_files(files := candidates(path), stage)
            if len(errors) == len(files):
                raise errors[0] if len(files) == 1 else Unreadable(path, "none of its files is readable")
        except Unreadable as error:
            self.gaps.append(Insight.gap(stage or _safe(Path(path).name or path), error.cause, _safe(path)))

    def _add_project(self) -> None:
        found = find_transcripts(Project.find())
        queued = queued_transcripts(state) if (state := self._playbook.state) else []
        self._add_files([*found.candidates, *map(Candidate, queued)])
        self.looked_in = found.looked_in
        if not self.readings:
            self._skipped.insert(0, none_found(found.looked_in))

    def _add_files(self, files: Iterable[Candidate], stage: str = "") -> list[Unreadable]:
        errors = []
        for file in files:
            path = well_formed(os.path.realpath(file.path))
            try:
                reading = self._read(file, path)
            except Unreadable as error:
                errors.append(error)
                if not file.named and not isinstance(error, Stray):
                    self._skipped.append(str(error))
                continue
            if reading.role_prompt or any(map(self._store.is_own_prompt, reading.prompts)):
                self._own_calls += 1
            else:
                self.readings[path], self._stages[path, stage or reading.format] = reading, None
        return errors

    def _read(self, file: Candidate, path: str) -> Reading:
        if path in self._unsaved:
            return self._unsaved[path][1]
        # The stamp is taken first, so that what is written during the reading is read next time.
        stamp = _stamp(file, self._read_with)
        self._files[path] = file, stamp
        stored_stamp, stored = self._store.reading(path) or (None, {"steps": 0})
        if stored_stamp == stamp:
            return Reading.from_json(stored)
        reading = Reading.of(file, self._encoding, self._redact)
        if stored.get("passages"):  # What a model has noticed in it stays among the findings.
            reading = self._with_passages(file, reading)
        self._unsaved[path] = stamp, reading
        self.new_steps += max(0, reading.steps - stored["steps"])
        return reading


def _sightings(rows: Json) -> list[Sighting]:
    return [
        Sighting(
            sighting["signature"],
            Moment(**sighting["moment"]),
            [Occurrence(**row | {"steps": tuple(row["steps"])}) for row in sighting["occurrences"]],
        )
        for sighting in rows
    ]


def _modified(path: str) -> float:
    return Candidate(Path(path)).modified()


def _stamp(file: Candidate, read_with: Sequence[Json]) -> str:
    """Return a hash that changes with the transcript, or with how it is read."""
    return digest([_SCANNER_VERSION, file.named, *filter(None, read_with), *file.version()])


def _safe(text: str) -> str:
    return well_formed(mask(text))
