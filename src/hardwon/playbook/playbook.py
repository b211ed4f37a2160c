"""The playbook: a versioned store of lessons."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.core.data import Input, digest
from hardwon.core.errors import InputError
from hardwon.core.lesson import (
    MAX_SECTION,
    Delta,
    Example,
    Lesson,
    Version,
    checked_instructions,
    checked_text,
    lesson_id,
)
from hardwon.core.masking import mask, mask_data
from hardwon.core.redaction import Redactor
from hardwon.core.text import well_formed
from hardwon.playbook import embedding
from hardwon.playbook.draft import Draft, InMemoryIndex
from hardwon.playbook.guidance import Guidance, Origin
from hardwon.playbook.instructions import diff_of, tested_instructions
from hardwon.playbook.recall import general_over_budget, over_budget, recall
from hardwon.playbook.snapshot import Snapshot, load_snapshot
from hardwon.store.catalogue import Catalogue
from hardwon.store.database import Database
from hardwon.store.history import History, Rejection
from hardwon.store.lessons import LessonStore, RecallSettings

if TYPE_CHECKING:
    from hardwon.playbook.exchange.files import Exported

_NAME = re.compile(r"\w[\w .-]{0,63}")


class Playbook:
    """An ordered list of lessons, in which every change is a version that can be undone.

    Get one with `Playbook.open` or `Playbook.load`. Any number of threads and processes may use a playbook
    at once.
    """

    def __init__(self, database: Database, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise InputError(f"A playbook's name is up to 64 letters, digits, dots and dashes, not {name!r}.")
        self.name = name
        """The playbook's name within its state folder."""
        self.snapshot: Snapshot | None = None
        """The snapshot that it was loaded from, if it came from `Playbook.load`."""
        self.database = database
        """The state folder's database. Not part of the public API."""
        self.state_is_named = False
        """Whether an argument or a setting named the state folder. Not part of the public API."""

    @classmethod
    def open(cls, state: str | os.PathLike[str] | None = None, name: str | None = None) -> "Playbook":
        """Open the playbook `name` in the state folder `state`. Both default to this project's.

        Nothing is created on disk until the first change.
        """
        from hardwon.config import Settings  # A service that only loads a snapshot starts without it.

        settings = Settings()
        playbook = cls(Database(settings.state_folder(state)), settings.get("playbook", name) or "default")
        playbook.state_is_named = bool(settings.get("state", state))
        playbook._store()  # An unreadable store is refused now, and not in the middle of a request.
        return playbook

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Playbook":
        """Read a snapshot file into memory. It recalls as its original did, and cannot be changed."""
        snapshot = load_snapshot(Path(path).expanduser())
        playbook = cls(snapshot.database, snapshot.name)
        playbook.snapshot = snapshot
        return playbook

    def __repr__(self) -> str:
        if self.snapshot:
            return f"<Playbook {self.name!r}, snapshot {self.snapshot.hash}>"
        return f"Playbook.open({str(self.state)!r}, {self.name!r})"

    @property
    def state(self) -> Path | None:
        """The state folder, or None for a snapshot."""
        return self.database.folder

    @property
    def version(self) -> int:
        """The number of the latest version. It is 0 until the first change."""
        return self._store().latest_version()

    def recall(
        self,
        text: Input,
        tokens: int | None = None,
        *,
        request_id: str | int | None = None,
        holdout: float = 0.0,
    ) -> Guidance:
        """Return the live lessons that are most relevant to an input.

        By default those are what `learn` tests: the lessons that it wrote, within 4,000 tokens, and beside
        them the general lessons and up to 8 more (4 if they have worked examples), within 1,000 tokens.
        With `tokens`, they are as many as fit in that one budget.

        `holdout` is the share of requests that get no lessons and unedited instructions. They are chosen
        by a hash of `request_id`.
        """
        if not 0 <= holdout < 1 or (holdout and request_id is None):
            raise InputError("A holdout is a share from 0 to below 1, and needs a request_id.")
        request = None if request_id is None else str(request_id)
        held_out = bool(holdout) and int(digest("holdout", request)[:12], 16) < holdout * 16**12
        with self.database.reading():
            store = self._store()
            origin = Origin(self.name, store.latest_version(live=True), request, holdout, held_out)
            if held_out:
                return Guidance(origin=origin, instructions=store.instructions())
            guidance = recall(store, text, tokens)
            return replace(guidance, origin=origin, instructions=tested_instructions(store))

    def lessons(self, *, retired: bool = False) -> list[Lesson]:
        """Return the live and the proposed lessons in order. With `retired`, return the removed ones too."""
        lessons = (lesson for lesson in self._store().all() if lesson.replaces is None)
        return [lesson for lesson in lessons if retired or lesson.status != "retired"]

    def get(self, id: str) -> Lesson:
        """Return the lesson whose id is or starts with `id`. Raise `InputError` unless exactly one does."""
        found = self._store().starting_with(well_formed(id)) if len(id) > 3 else []
        if len(found) > 1:
            raise InputError(f"Several lessons start with {id!r}. Give more of the id.")
        if not found:
            raise InputError(f"The playbook {self.name!r} has no lesson {id!r}. See `hardwon playbook list`.")
        return found[0]

    def add(
        self,
        tactic: str,
        *,
        section: str = "general",
        always: bool = False,
        example: Example | None = None,
        stage: str | None = None,
    ) -> Lesson:
        """Add a lesson that is live at once. If a lesson has the same text and stage, accept that one.

        With `stage`, `guidance.for_stage` gives the lesson only to the stage of that name.
        """
        lesson = Lesson(
            lesson_id(os.urandom(16).hex()),
            checked_text(tactic, "tactic"),
            checked_text(section, "section", MAX_SECTION),
            "accepted",
            always,
            example and Example(mask_data(example.input), mask_data(example.output)),
            {"source": "person"},
            stage=_checked_stage(stage),
        )
        with self._changing() as store:
            if same := next(
                (other for other in store.with_key(lesson.key) if other.status != "retired"), None
            ):
                lesson = replace(same, always=always or same.always, example=lesson.example or same.example)
                lesson = same if lesson == same and same.live else replace(lesson, status="accepted")
            store.commit([lesson], "add")
        return lesson

    def propose(self, tactic: str, *, section: str = "general", source: str = "person") -> Lesson:
        """Add a lesson that waits for a person or the gate. If one has the same text, return that one."""
        texts = checked_text(tactic, "tactic"), checked_text(section, "section", MAX_SECTION)
        lesson = Lesson(lesson_id(os.urandom(16).hex()), *texts, provenance={"source": source})
        with self._changing() as store:
            lesson = next(iter(store.with_key(lesson.key)), lesson)
            store.commit([lesson], "propose")
        return lesson

    def report(self, id: str, *, helped: bool) -> Lesson:
        """Count one report that a lesson helped or harmed. The lesson's status does not change."""
        with self._changing() as store:
            old = self.get(id)
            lesson = replace(old, helpful=old.helpful + helped, harmful=old.harmful + (not helped))
            store.commit([lesson], "report")
        return lesson

    def edit(
        self,
        id: str,
        tactic: str | None = None,
        *,
        section: str | None = None,
        always: bool | None = None,
        stage: str | None = None,
    ) -> Lesson:
        """Change the given fields of a lesson. It keeps its id and its position, and becomes accepted.

        An empty `stage` makes it a lesson for every stage.
        """
        with self._changing() as store:
            [old] = self._redacted([self.get(id)])
            if old.status == "retired":
                raise InputError(f"Lesson {old.id} was removed. Bring it back with `playbook accept` first.")
            if old.replaces is not None and (always or stage or section):
                raise InputError(f"{old.id} holds edited instructions, of which only the text can change.")
            self._refuse_an_edit_of_other_instructions(old)
            if tactic is not None:
                tactic = checked_instructions(tactic) if old.replaces else checked_text(tactic, "tactic")
            lesson = replace(
                old,
                tactic=tactic or old.tactic,
                stage=old.stage if stage is None else _checked_stage(stage),
                section=old.section if section is None else checked_text(section, "section", MAX_SECTION),
                always=old.always if always is None else always,
                status="accepted",
            )
            store.commit([lesson], "edit")
        return lesson

    def remove(self, id: str) -> Lesson:
        """Retire a lesson. It stays in the log, and `learn` does not propose it again."""
        with self._changing() as store:
            lesson = replace(self.get(id), status="retired")
            store.commit([lesson], "remove")
            rejection = Rejection("add", lesson.tactic, "a person removed it", lesson.key)
            self.history("person").save_rejections([rejection])
        return lesson

    def accept(self, *ids: str) -> list[Lesson]:
        """Make lessons live without testing them, as one version."""
        with self._changing() as store:
            found = self._redacted({lesson.id: lesson for lesson in map(self.get, ids)}.values())
            for lesson in found:
                self._refuse_an_edit_of_other_instructions(lesson)
            lessons = [lesson if lesson.live else replace(lesson, status="accepted") for lesson in found]
            store.commit(lessons, "accept")
        return lessons

    def accept_draft(self, run: str) -> list[Lesson]:
        """Make a run's waiting draft live without testing it, including its edits and removals."""
        with self._changing() as store:
            history = self.history()
            draft = next((draft for draft in history.waiting_drafts() if draft.run == run), None)
            if draft is None:
                raise InputError(f"Run {run} has no draft waiting in {self.name!r}. See `hardwon status`.")
            live = {lesson.key for lesson in store.live()}
            afters = self._redacted((delta.after for delta in draft.deltas), run)
            deltas = [replace(delta, after=after) for delta, after in zip(draft.deltas, afters, strict=True)]
            deltas = [delta for delta in deltas if delta.op != "add" or delta.after.key not in live]
            lessons = [delta.with_status("accepted").after for delta in deltas]
            setup = draft.setup.get("tested_with", draft.setup)
            edit, instructions = store.live_edit(), setup.get("instructions") or ""
            if (
                edit
                and setup
                and instructions != (store.instructions() or "")
                and not edit.stands_in_for(instructions)
                and all(lesson.id != edit.id for lesson in lessons)
            ):  # The draft was learned with other instructions, which replace the edit.
                lessons.append(replace(edit, status="retired"))
            if setup and history.setup().get("redact"):  # An older draft must not switch redaction off.
                setup = setup | {"redact": None}
            # Lessons that are live already were tested with the playbook's recall settings, so those stay.
            history.save_setup(setup | {"recall": None} if setup and live else setup)
            store.commit(lessons, "accept a draft", run)
            history.delete_waiting_draft(run)
        return lessons

    def log(self) -> list[Version]:
        """Return every version, oldest first."""
        return self._store().versions()

    def diff(self, old: int, new: int) -> list[Delta]:
        """Return the net deltas that lead from one version to another. Version 0 is the empty playbook."""
        return self._store().diff(old, new)

    def revert(self, version: int, *, since: bool = False) -> list[Delta]:
        """Undo one version's deltas, as a new version. With `since`, undo all later versions too."""
        with self._changing() as store:
            if not 1 <= version <= store.latest_version():
                raise InputError(f"There is no version {version} to revert. See `hardwon playbook log`.")
            inverses = store.diff(store.latest_version() if since else version, version - 1)
            undone = store.apply(inverses, f"revert version {version}{' and later' if since else ''}")
        return list(undone.deltas) if undone else []

    # The rest is for Hardwon's own loops and commands.

    @classmethod
    def all_in(cls, database: Database) -> list["Playbook"]:
        """Return every playbook in a database, sorted by name. Not part of the public API."""
        return [cls(database, store.name) for store in LessonStore.all_in(database)]

    @property
    def live_version(self) -> int:
        """The number of the last version that changed what agents see. Not part of the public API."""
        return self._store().latest_version(live=True)

    @property
    def recall_settings(self) -> RecallSettings:
        """The recall settings with which the lessons were tested. Not part of the public API."""
        return self._store().recall_settings()

    def current(self, recall_settings: RecallSettings | None = None) -> Draft:
        """Return the live lessons as a draft with no deltas. Not part of the public API.

        The draft recalls as the playbook does, unless `recall_settings` are given.
        """
        if recall_settings and recall_settings.meaning:
            embedding.load()
        with self.database.reading():
            store = self._store()
            settings = recall_settings or store.recall_settings()
            vectors = embedding.vectors_of(store) if settings.meaning else {}
            return Draft(InMemoryIndex(store.latest_version(live=True), store.live(), settings, vectors))

    def history(self, run_id: str = "") -> History:
        """Return the setup and what earlier runs found, as one run sees it. Not part of the public API."""
        return History(self.database, self.name, run_id)

    def catalogue(self) -> Catalogue:
        """Return the lessons and the versions, to be read a page at a time. Not part of the public API."""
        return Catalogue(self.database, self.name)

    def commit(self, lessons: Iterable[Lesson], note: str, run: str | None = None) -> Version | None:
        """Store new states of lessons as one version, if any differ. Not part of the public API."""
        with self._changing() as store:
            return store.commit(lessons, note, run)

    def prepare(self) -> None:
        """Create the playbook on disk, and store any vectors that it lacks. Not part of the public API."""
        self.commit([], "")

    def find(self, id: str) -> Lesson | None:
        """Return the lesson with exactly this id, whatever its status. Not part of the public API."""
        return self._store().get(id)

    def current_answerer(self) -> str | None:
        """Return the agent or model in the settings, or else the last used. Not part of the public API."""
        from hardwon.config import Settings

        settings = Settings()
        if (settings.trusted or not settings.guarded) and (
            named := settings.get("agent") or settings.get("model")
        ):
            return mask(named)
        return self.history().last_answerer()

    def instruction_edits(self, *, retired: bool = False) -> list[Lesson]:
        """Return the edits of the instructions, which `lessons` leaves out. Not part of the public API."""
        return [edit for edit in self._store().edits() if retired or edit.status != "retired"]

    def live_edit(self) -> Lesson | None:
        """Return the record of the edited instructions that agents get. Not part of the public API."""
        return self._store().live_edit()

    def instructions_diff(self, change: Lesson | Delta) -> str:
        """Return an edit of the instructions, or a change to one, as a diff. Not part of the public API."""
        if isinstance(change, Lesson):
            change = Delta(None, replace(change, status="proposed"))
        return diff_of(change, self.history())

    def over_budget(self) -> int:
        """Return how many lessons with `recall="all"` do not fit their budget. Not part of the public API."""
        return over_budget(self._store())

    def general_over_budget(self) -> int:
        """Return how many general lessons do not fit their budget. Not part of the public API."""
        return general_over_budget(self._store())

    def recall_relevant(self, text: str, tokens: int | None = None) -> Guidance:
        """Recall for a coding agent, whose tasks are not all one job. Not part of the public API."""
        return recall(self._store(), text, tokens, only_relevant=True)

    def recall_by_words(self, text: str, *, skip: Callable[[Lesson], bool], max_skipped: int) -> Guidance:
        """Like `recall_relevant`, but load no model, and skip some lessons. Not part of the public API."""
        store = self._store()
        return recall(store, text, skip=skip, max_skipped=max_skipped, by_words=True, only_relevant=True)

    def export_file(
        self,
        path: Path | None,
        format: str | None = None,
        *,
        max_bytes: int | None = None,
        examples: bool = False,
        force: bool = False,
    ) -> "Exported":
        """Do the work of `hardwon playbook export`. Not part of the public API."""
        from hardwon.playbook.exchange.files import export_lessons

        return export_lessons(
            self._store(), path, format, max_bytes=max_bytes, examples=examples, force=force
        )

    def import_file(
        self,
        path: Path,
        *,
        dry_run: bool = False,
        encoding: str | None = None,
        on_note: Callable[[str], None] = lambda _: None,
    ) -> list[Delta]:
        """Do the work of `hardwon playbook import`. Not part of the public API."""
        from hardwon.playbook.exchange.files import import_lessons

        imported = import_lessons(self._store(), path, dry_run=dry_run, encoding=encoding)
        for note in imported.notes:
            on_note(note)
        return imported.deltas

    def _refuse_an_edit_of_other_instructions(self, lesson: Lesson) -> None:
        if lesson.replaces is None or lesson.live:
            return
        if (own := self._store().instructions()) and not lesson.stands_in_for(own):
            raise InputError(
                f"{lesson.id} is an edit of other instructions than this playbook's. If a run proposed it, "
                "`hardwon playbook accept --run RUN` takes it together with those instructions."
            )

    def _redacted(self, lessons: Iterable[Lesson], run: str | None = None) -> list[Lesson]:
        """Return lessons that are about to go live, with the playbook's redaction if their run lacked it."""
        setup = self.history().setup()
        if setup.get("redact") in (None, "none"):
            return list(lessons)
        from hardwon.config import Settings, usable
        from hardwon.playbook.remembered import guarded
        from hardwon.store.runs import RunStore
        from hardwon.user_code import load_redact

        def cleared(lesson: Lesson) -> Lesson:
            source = run or lesson.provenance.get("run")
            stays = lesson.status == "retired" if run else lesson.live
            if stays or not isinstance(source, str):
                return lesson
            if RunStore(self.database).setup_of(source).get("redact") == setup["redact"]:
                return lesson
            spec = usable(guarded(setup, self, Settings().project).get("redact"), "redact")
            return Redactor(load_redact(spec)).lesson(lesson)

        return list(map(cleared, lessons))

    def _store(self) -> LessonStore:
        return LessonStore(self.database, self.name)

    @contextmanager
    def _changing(self) -> Iterator[LessonStore]:
        if self.snapshot:
            raise InputError("A snapshot cannot be changed. Change its playbook, and export that again.")
        with (store := self._store()).writing():
            yield store
            embedding.save_missing_vectors(store)


def _checked_stage(stage: str | None) -> str | None:
    return None if stage in (None, "") else checked_text(stage, "stage", MAX_SECTION)
