"""The folder in which a search stores every design that it has tried, with its scores.

An iteration exists once its entry is in `archive.jsonl`. That file is always replaced whole.
"""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from hardwon.agents.graph.design import Design, design_name
from hardwon.core.data import Json
from hardwon.core.decoding import decode
from hardwon.core.episode import Episode
from hardwon.core.errors import Fault, InputError
from hardwon.core.files import replacing, try_lock
from hardwon.core.text import well_formed
from hardwon.loops.evolve.metrics import Metrics, episode_log, training_log
from hardwon.sandbox.change import Change, File, remove

Record = TypeVar("Record", bound=BaseModel)
Generation = int | Literal["initial", "reference"]
ParentChoice = Literal["best", "last"]
Step = Literal["proposal", "implementation", "evaluation"]

FOLDER = "design_runs"
"""The folder, inside the state folder, that holds the searches of all agents."""
START = "iter_0"
"""The id of the design that a search starts from."""
FORMAT = 1


class Entry(BaseModel, extra="allow"):
    """One design's line in `archive.jsonl`."""

    generation: Generation
    iter_id: str
    name: str
    thought: str
    graph_summary: dict[str, Json]
    """A graph's nodes and wires, or the `files` that a program has changed and any it has `deleted`."""
    diff_narrative: str
    """How the design differs from its parent."""
    fitness: str | None
    """The stored form of a `Fitness`. It is None for a reference design that has not been scored."""
    tokens_per_case: float | None = None
    parent: str | None = None
    probe: bool = False
    """Whether the iteration only scored its parent again, to show the noise."""


class Skip(BaseModel):
    """A line of `skipped.jsonl`: an iteration that failed before its design had a score."""

    generation: int
    stage: Step
    name: str
    intent: str
    error: str
    parent: str


class _TrainingRow(BaseModel):
    case: str
    input: Json
    expected: Json
    output: Json
    score: float
    feedback: str
    error: str | None
    steps: tuple[Json, ...]


class Manifest(BaseModel):
    """The content of `search.json`: what the scores depend on, and what a proposer is told of the task."""

    format: int = FORMAT
    fingerprint: dict[str, str]
    """A hash of each thing that has to be the same for two scores to be compared."""
    run: str
    instructions: str
    example: dict[str, Json]
    metric: str
    program: str | None = None
    """The spec of the user's own agent, or None in a search on a graph."""
    edit: list[str] = []
    """The globs of that agent's files that may change."""
    model: str = ""
    """A few words on the model that the designs call."""


@dataclass(frozen=True)
class Archive:
    """One version of the search on one agent."""

    folder: Path
    """`design_runs/AGENT/vN`."""
    before: int | None = None
    """If given, `entries` leaves out this iteration and all later ones."""

    @property
    def path(self) -> Path:
        """The file that lists the designs."""
        return self.folder / "archive.jsonl"

    @property
    def version(self) -> int:
        """The N of the folder's name."""
        return int(self.folder.name[1:])

    @property
    def stop_file(self) -> Path:
        """The file that a user creates to end the search after the current iteration."""
        return self.folder / ".loop_state/STOP"

    def manifest(self) -> Manifest:
        """Read `search.json`, and refuse one from a newer release."""
        [manifest] = _read_records(self.folder / "search.json", Manifest)
        if manifest.format > FORMAT:
            raise InputError(f"{self.folder} was written by a newer version of Hardwon. Upgrade to go on.")
        return manifest

    def entries(self) -> list[Entry]:
        """Return the designs in the order in which they were added."""
        return [
            entry
            for entry in _read_records(self.path, Entry)
            if not (self.before and isinstance(entry.generation, int) and entry.generation >= self.before)
        ]

    def skips(self) -> list[Skip]:
        """Return the iterations that failed."""
        return _read_records(self.folder / "skipped.jsonl", Skip)

    def iterations(self) -> set[int]:
        """Return the numbers of the iterations that were committed or skipped."""
        committed = {entry.generation for entry in self.entries() if isinstance(entry.generation, int)}
        return committed | {skip.generation for skip in self.skips()}

    def next_iteration(self) -> int:
        """Return the number that follows all that are used."""
        return max(self.iterations(), default=0) + 1

    def metrics(self, iter_id: str) -> Metrics:
        """Return a design's scores on the validation cases."""
        return _read_records(self._folder_of(iter_id) / "metrics.json", Metrics, needed=True)[0]

    def episodes(self, iter_id: str) -> list[Episode]:
        """Return what a design did on each validation case."""
        log = self._folder_of(iter_id) / "episodes.jsonl"
        lines = log.read_text("utf-8").split("\n") if log.exists() else []
        return [Episode(**json.loads(line)) for line in lines if line]

    def training(self, iter_id: str) -> dict[str, Episode]:
        """Return what a design did on the training cases that it has had, by the hashes of those cases."""
        log = self._folder_of(iter_id) / "training.jsonl"
        rows = _read_records(log, _TrainingRow)
        return {row.case: Episode(**row.model_dump(exclude={"case"})) for row in rows}

    def save_training(self, iter_id: str, episodes: Mapping[str, Episode]) -> None:
        """Replace what `training` returns."""
        write_files(self._folder_of(iter_id), {"training.jsonl": training_log(episodes)})

    def stored_files(self, iter_id: str) -> Change:
        """Return the files of a program's design, as `commit` was given them."""
        folder = self._folder_of(iter_id) / "active_workspace"
        files = {str(path.relative_to(folder)): File.read(path) for path in sorted(folder.rglob("*"))}
        [entry] = (entry for entry in self.entries() if entry.iter_id == iter_id)
        deleted = dict.fromkeys(entry.graph_summary.get("deleted", ()))
        return Change(deleted | {name: file for name, file in files.items() if file})

    def patch(self, iter_id: str) -> Path:
        """Return the path of a design's patch, which exists only for a changed program."""
        return self._folder_of(iter_id) / "change.patch"

    def copy_for_proposer(self, folder: Path) -> None:
        """Copy all that holds nothing of a validation case, apart from each design's mean score."""
        entries = self.entries()
        with _writing_in(folder):
            folder.mkdir()
            (folder / self.path.name).write_text(_as_lines(entries))
            for source in (self._folder_of(entry.iter_id) for entry in entries if entry.fitness):
                target = folder / source.relative_to(self.folder)
                shutil.copytree(source, target, ignore=partial(_not_for_proposer, source))

    def design(self, iter_id: str) -> Design:
        """Return a whole graph. Its own folder holds only the files that differ from the starting design."""
        files: dict[str, str] = {}
        for name in (START, iter_id):
            files |= read_workspace(self._folder_of(name) / "active_workspace")
        return Design(self.folder.parent.name, files)

    def best(self) -> Entry:
        """Return the design with the best validation score. Ties go to the cheaper, then to the earlier."""

        def rank(entry: Entry) -> tuple[float, float]:
            return round(self.metrics(entry.iter_id).score, 9), -(entry.tokens_per_case or 0)

        return max((entry for entry in self.entries() if entry.fitness and not entry.probe), key=rank)

    def is_perfect(self) -> bool:
        """Whether the best design passes every validation case, so that only a cheaper one can beat it."""
        scores, tied = self.metrics(self.best().iter_id).acc_list, self.tied_cases()
        return all(score >= 1 or place in tied for place, score in enumerate(scores))

    def tied_cases(self) -> list[int]:
        """Return the places of the validation cases that were refused at the start, which none can win."""
        return self.metrics(START).refused if self.entries() else []

    def choose_parent(self, choice: ParentChoice) -> Entry:
        """Return the design that the next proposal changes."""
        if choice == "best" or self.is_perfect():
            return self.best()
        return [entry for entry in self.entries() if entry.generation != "reference" and not entry.probe][-1]

    def stage(self, iter_id: str, files: Mapping[str, str]) -> None:
        """Write files that become part of the archive only when their iteration is committed."""
        write_files(self.folder / ".staging" / iter_id, files)

    def commit(
        self, entry: Entry, files: Change, patch: bytes, metrics: Metrics, episodes: Sequence[Episode]
    ) -> None:
        """Add a scored design. A kill half-way leaves a folder without an entry, which `clean_up` deletes."""
        results = {
            "metrics.json": json.dumps(metrics.model_dump(), indent=2),
            "episodes.jsonl": episode_log(episodes),
        }
        self.stage(entry.iter_id, results)
        staged = {f"active_workspace/{name}": file for name, file in files.files.items() if file}
        if deleted := [name for name, file in files.files.items() if not file]:
            entry = entry.model_copy(update={"graph_summary": entry.graph_summary | {"deleted": deleted}})
        entries = {old.iter_id: old for old in self.entries()} | {entry.iter_id: entry}
        with _writing_in(self.folder):
            Change(staged | ({"change.patch": File(patch)} if patch else {})).write_into(
                self.folder / ".staging" / entry.iter_id
            )
            self._folder_of(entry.iter_id).parent.mkdir(exist_ok=True)
            (self.folder / ".staging" / entry.iter_id).rename(self._folder_of(entry.iter_id))
            _write_records(self.path, *entries.values())

    def add_unscored(self, *entries: Entry) -> None:
        """List designs that have no folder yet, unless they are listed already."""
        known = {entry.iter_id: entry for entry in self.entries()}
        _write_records(self.path, *known.values(), *(new for new in entries if new.iter_id not in known))

    def add_skip(self, skip: Skip) -> None:
        """Record an iteration that failed, and delete what it had staged."""
        _write_records(self.folder / "skipped.jsonl", *self.skips(), skip)
        self.clean_up()

    def clean_up(self) -> None:
        """Delete the files of every iteration that was not committed."""
        committed = {entry.iter_id for entry in self.entries() if entry.fitness}
        with _writing_in(self.folder):
            self.stop_file.parent.mkdir(exist_ok=True)
            for folder in [*self.folder.glob(".staging/*"), *self.folder.glob("iteration/*")]:
                if folder.parent.name == ".staging" or folder.name not in committed:
                    remove(folder)

    def export(self, iter_id: str, instructions: str) -> Path:
        """Write a design as a whole workspace, and return the path of its graph."""
        design, workspace = self.design(iter_id), self.folder / "exports" / iter_id / "workspace"
        write_files(
            workspace, {**design.files, **({"instructions.txt": instructions} if instructions else {})}
        )
        return workspace / design.graph_file

    def _folder_of(self, iter_id: str) -> Path:
        return self.folder / "iteration" / iter_id


def _not_for_proposer(top: Path, folder: str, names: list[str]) -> set[str]:
    readable = {"active_workspace", "change.patch", "proposal.md", "training.jsonl"}
    return set(names) - readable if Path(folder) == top else set()


def versions(agent_folder: Path) -> list[Archive]:
    """Return the archives in `design_runs/AGENT`, oldest first."""
    folders = (file.parent for file in agent_folder.glob("v*/search.json"))
    archives = (Archive(folder) for folder in folders if re.fullmatch(r"v\d+", folder.name))
    return sorted(archives, key=lambda archive: archive.version)


def find_archive(searches: Path, graph: str | None, version: int | None) -> Archive:
    """Return a graph's latest archive, or without a graph the archive that was written last."""
    folders = [searches / design_name(graph)] if graph else searches.glob("*")
    archives = (archive for folder in folders for archive in versions(folder))
    found = [archive for archive in archives if archive.path.exists() and version in (None, archive.version)]
    if not found:
        which = (f" of {graph}" if graph else "") + (f" with the version {version}" if version else "")
        raise InputError(f"There is no search{which} in {searches}. Start one with `hardwon evolve`.")
    return found[-1] if graph else max(found, key=lambda archive: archive.path.stat().st_mtime_ns)


def new_version(agent_folder: Path, manifest: Manifest) -> Archive:
    """Start an empty archive after the latest one."""
    latest = max((archive.version for archive in versions(agent_folder)), default=0)
    archive = Archive(agent_folder / f"v{latest + 1}")
    _write_records(archive.folder / "search.json", manifest)
    return archive


@contextlib.contextmanager
def locked(agent_folder: Path) -> Iterator[None]:
    """Allow one search at a time on an agent. The system releases the lock however the process ends."""
    with _writing_in(agent_folder):
        agent_folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(agent_folder, os.O_RDONLY)
    try:
        if not try_lock(descriptor):
            raise InputError(f"Another search is working in {agent_folder}. Wait for it, or stop it.")
        yield
    finally:
        os.close(descriptor)


def read_workspace(folder: Path) -> dict[str, str]:
    """Return the graphs and nodesets that Hardwon or its editor wrote into a workspace, by relative path."""
    files = sorted([*folder.glob("graphs/*.json"), *folder.glob("nodesets/*.py")])
    return {
        str(file.relative_to(folder)): file.read_text("utf-8", "replace") for file in files if file.is_file()
    }


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Write each text to its relative path, whole or not at all."""
    with _writing_in(folder):
        for name, text in files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as unfinished:
                unfinished.write_text(well_formed(text), "utf-8")


def _write_records(path: Path, *records: BaseModel) -> None:
    write_files(path.parent, {path.name: _as_lines(records)})


def _as_lines(records: Sequence[BaseModel]) -> str:
    return "".join(f"{json.dumps(record.model_dump())}\n" for record in records)


def _read_records(path: Path, model: type[Record], *, needed: bool = False) -> list[Record]:
    if not needed and not path.exists():
        return []
    try:
        text = decode(path.read_bytes(), path)  # A person may have repaired the file in any editor.
        documents = filter(str.strip, re.split(r"[\r\n]", text)) if path.suffix == ".jsonl" else [text]
        return [model.model_validate(json.loads(document)) for document in documents]
    except (OSError, ValueError) as error:
        cause = "a field is missing or wrong" if isinstance(error, ValidationError) else error
        raise InputError(
            f"Cannot read {path}: {cause}. Fix it, or move this version's folder away."
        ) from error


@contextlib.contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fault(f"Cannot write in {folder}: {error.strerror}.") from error
