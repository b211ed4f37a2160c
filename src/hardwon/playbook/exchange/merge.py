"""A three-way merge of a file into a playbook, against what the file held at its last import or export."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.lesson import (
    MAX_SECTION,
    MAX_TACTIC,
    Example,
    Lesson,
    Recall,
    checked_instructions,
    checked_text,
    lesson_id,
)
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import one_line
from hardwon.playbook.exchange.entry import Entry
from hardwon.store.history import History
from hardwon.store.lessons import LessonStore

Base = dict[str, tuple[str, dict[str, str]]]
"""For each entry's name, the id of its lesson in the playbook and the hashes of its fields."""

_OUR_ID = re.compile(r"L[0-9a-f]{12}")
_HASH = re.compile(r"[0-9a-f]{32}")
_MAX_SUPERSEDED = 200
_FIELD_TYPES = {"always": bool, "helpful": int, "harmful": int, "provenance": dict}


@dataclass(frozen=True)
class FileRecord:
    """What the playbook remembers about one file."""

    base: Base
    superseded: list[str]
    """Hashes of what it held before an export replaced that. A branch or a stash may bring one back."""

    @classmethod
    def load(cls, store: LessonStore, path: str) -> "FileRecord":
        """Return the record of a file, which is empty if the file is unknown."""
        record = History(store.database, store.name).exchanged_file(path)
        return cls(**record) if record else cls({}, [])

    def save(self, store: LessonStore, path: str) -> None:
        """Store the record of a file."""
        History(store.database, store.name).save_exchanged_file(path, vars(self))

    def is_stale(self, entries: Sequence[Entry]) -> bool:
        """Whether the file holds an old state that an export has since replaced."""
        return digest({entry.name: entry.hashes for entry in entries}) in self.superseded

    def after_export(self, entries: Sequence[Entry]) -> "FileRecord":
        """Return the record as it is once these entries have been written."""
        was = digest({name: hashes for name, (_, hashes) in self.base.items()})
        superseded = list(dict.fromkeys([*self.superseded, was] if self.base else self.superseded))
        return FileRecord(
            {entry.name: (entry.name, entry.hashes) for entry in entries}, superseded[-_MAX_SUPERSEDED:]
        )


@dataclass
class Merge:
    """The changes that a file makes to a playbook. Nothing is stored here."""

    store: LessonStore
    before: Base
    name: str
    """The file's name, for messages and provenance."""
    lessons: dict[str, Lesson] = field(default_factory=dict)
    """The lessons that change, in their new state."""
    base: Base = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """A sentence for each thing that the merge leaves out."""
    too_long: list[Entry] = field(default_factory=list)
    """The entries that were left out, because no lesson can hold them."""
    _by_key: dict[str, Lesson] = field(default_factory=dict)

    def add(self, entries: Sequence[Entry], *, absent_is_removed: bool) -> None:
        """Merge the entries in. With `absent_is_removed`, a lesson that has left the file is retired."""
        by_name: dict[str, list[Entry]] = {}
        for entry in entries:
            by_name.setdefault(entry.name, []).append(entry)
        for duplicates in by_name.values():
            entry = max(reversed(duplicates), key=self._recency) if len(duplicates) > 1 else duplicates[0]
            try:
                self._merge_entry(entry)
            except InputError as error:
                raise InputError(f"{self._place(entry)}: {error} Nothing was changed.") from None
        present = {id for id, _ in self.base.values()}
        for id, _ in self.before.values() if absent_is_removed else ():
            if id not in present and (gone := self.store.get(id)) and gone.status != "retired":
                self._put(replace(gone, status="retired"))

    def rewrite(self, lesson: Lesson, entry: Entry) -> None:
        """Give a lesson the text, section and line of an entry. What was proven of its old text lapses."""
        fields = _checked(entry.fields | {"provenance": {**lesson.provenance, "line": entry.line}})
        self._put(replace(lesson, status="accepted" if lesson.live else lesson.status, **fields))

    def note(self, entry: Entry, sentence: str) -> None:
        """Add a note about an entry."""
        self.notes.append(f"{self._place(entry)}: {sentence}")

    def _place(self, entry: Entry) -> str:
        return f"{self.name}, line {entry.line}" if entry.line else f"{self.name}, the entry {entry.id}"

    def _leave_out(self, entry: Entry) -> None:
        """Leave out an entry that is too long. Any lesson that it stands for stays as it was."""
        text = entry.fields["tactic"]
        self.too_long.append(entry)
        self.note(
            entry,
            f'Left out "{one_line(mask(text), 60)}". It has {len(text):,} characters, and a lesson holds '
            f"at most {MAX_TACTIC:,}. Split it, and import again.",
        )
        if entry.name in self.before:
            self.base[entry.name] = self.before[entry.name]

    def _recency(self, entry: Entry) -> float:
        """A merge in git can leave two lines for one lesson. One that we have never seen is the newer."""
        states = self._history.get(entry.name, ())
        return max(
            (index for index, old in enumerate(states) if _is_state(old, entry)),
            default=math.inf,
        )

    def _merge_entry(self, entry: Entry) -> None:
        text = entry.fields["tactic"]
        if isinstance(text, str) and len(text) > MAX_TACTIC and entry.fields.get("replaces") is None:
            self._leave_out(entry)
            return
        known_as, was = self.before.get(entry.name, (entry.id or "", None))
        fields = _checked(entry.implied | entry.fields | entry.rest)
        ours = self.lessons.get(known_as) or self.store.get(known_as)
        if ours is None:
            ours = self._new(entry, fields)
            if fields.get("status") == "retired" and ours.live and ours.id == _id_for(entry, ours):
                self._put(replace(ours, status="retired"))  # It came from this entry, by another path.
        elif was is not None or self._recency(entry) == math.inf:
            # An edit is what differs from last time. Without a last time, an old state is no edit.
            theirs = [name for name, hashes in entry.hashes.items() if hashes != (was or {}).get(name)]
            theirs += [name for name in entry.implied if was is None or name in was]
            edits = {name: fields[name] for name in theirs if _differs(ours, name, fields[name])}
            if edits:
                self._put(replace(replace(ours, status="accepted") if ours.live else ours, **edits))
        if self.before and was is None and "status" not in entry.fields and not ours.live:
            self._put(replace(self.lessons.get(ours.id, ours), status="accepted"))  # A person wrote it in.
        self.base[entry.name] = ours.id, entry.hashes

    def _new(self, entry: Entry, fields: dict[str, Json]) -> Lesson:
        lesson = replace(Lesson("", "", status="accepted"), **fields)
        ours = bool(entry.id and _OUR_ID.fullmatch(entry.id))
        if not ours and (
            equal := self._by_key.get(lesson.key) or next(iter(self.store.with_key(lesson.key)), None)
        ):
            return equal
        lesson = replace(
            lesson,
            id=entry.id if entry.id and ours else _id_for(entry, lesson),
            provenance=lesson.provenance
            if "source" in lesson.provenance
            else {"source": "import", "file": self.name, **lesson.provenance},
        )
        if existing := self.store.get(lesson.id):  # It came in by another path, and was edited here since.
            return existing
        self._by_key[lesson.key] = lesson
        return self._put(lesson)

    def _put(self, lesson: Lesson) -> Lesson:
        self.lessons[lesson.id] = lesson
        return lesson

    @cached_property
    def _history(self) -> dict[str, list[Lesson]]:
        states: dict[str, list[Lesson]] = {}
        for version in self.store.versions():
            for delta in version.deltas:
                states.setdefault(delta.id, []).append(delta.after)
        return states


def _id_for(entry: Entry, lesson: Lesson) -> str:
    return lesson_id(f"{entry.name}/{lesson.key}")


def _differs(lesson: Lesson, name: str, value: Json) -> bool:
    return bool(getattr(lesson, name) != value) and not (
        value == "accepted" and name == "status" and lesson.live
    )


def _is_state(lesson: Lesson, entry: Entry) -> bool:
    fields = lesson.to_json() | ({"status": "accepted"} if lesson.live else {})
    same = Entry(None, {name: fields[name] for name in entry.fields}).hashes == entry.hashes
    return same and all(fields[name] == value for name, value in entry.implied.items())


def _checked(given: Mapping[str, Json]) -> dict[str, Json]:
    fields = dict(given)
    if given.get("replaces") is None:
        fields["tactic"] = checked_text(given["tactic"], "tactic")
    elif isinstance(given["replaces"], str) and _HASH.fullmatch(given["replaces"]):
        fields["tactic"] = checked_instructions(given["tactic"])
    else:
        raise InputError("`replaces` should be null, or the hash of the instructions that were edited.")
    if given.get("stage") is not None:
        fields["stage"] = checked_text(given["stage"], "stage", MAX_SECTION)
    if given.get("recall", "relevant") not in get_args(Recall):
        raise InputError(f"`recall` should be one of: {', '.join(get_args(Recall))}.")
    if "section" in given:
        fields["section"] = checked_text(given["section"], "section", MAX_SECTION)
    if given.get("status", "accepted") not in ("accepted", "proposed", "retired"):
        raise InputError("A status is proposed, proven, accepted or retired.")
    for name, kind in _FIELD_TYPES.items():
        if name in given and not isinstance(given[name], kind):
            raise InputError(f"`{name}` should be of the type {kind.__name__}.")
    match given.get("example"):
        case {"input": asked, "output": answer}:
            fields["example"] = Example(mask_data(asked), mask_data(answer))
        case other if other is not None:
            raise InputError("An example is an object with `input` and `output`.")
    return fields | ({"provenance": mask_data(given["provenance"])} if "provenance" in given else {})
