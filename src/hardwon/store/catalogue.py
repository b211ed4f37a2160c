"""One page of a playbook's lessons or of its history, read without reading the rest."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar, get_args
from weakref import WeakKeyDictionary

from hardwon.core.lesson import Delta, Lesson, Version, searchable_text
from hardwon.store.database import Database
from hardwon.store.lessons import LessonStore, changes_anything
from hardwon.store.terms import terms

Standing: TypeAlias = Literal["live", "proposed", "removed"]
STANDINGS: tuple[Standing, ...] = get_args(Standing)

# These conditions are spelled as in the partial indexes, which SQLite would otherwise not use.
_POSITIONS = "SELECT position FROM lessons WHERE playbook = ?1"
_EDITS = f"{_POSITIONS} AND json_extract(body, '$.replaces') IS NOT NULL"
_PROPOSED = f"{_POSITIONS} AND json_extract(body, '$.status') = 'proposed'"
_BY_STANDING = {
    "live": f"{_POSITIONS} AND live = 1",
    "proposed": _PROPOSED,
    "removed": f"{_POSITIONS} AND live = 0 AND position NOT IN ({_PROPOSED})",
}
_MOST_TERMS = 20
_BATCH = 64

_T = TypeVar("_T")
_remembered: WeakKeyDictionary[Database, tuple[object, dict[tuple[int, str], Any]]] = WeakKeyDictionary()
"""For each database, its state when it was last asked, and what has been read in that state."""


@dataclass(frozen=True)
class VersionSummary:
    """A version without its deltas."""

    number: int
    at: str
    note: str
    run: str | None
    counts: Counter[str]
    """How many lessons it adds, edits and removes, by `Delta.op`."""
    instruction_edits: int
    """How many of its deltas are about edited instructions. `counts` leaves them out."""

    @property
    def size(self) -> int:
        """The number of its deltas."""
        return self.counts.total() + self.instruction_edits


class Catalogue:
    """A playbook, for reading. Get it from `Playbook.catalogue`. Edited instructions are not lessons."""

    def __init__(self, database: Database, playbook: str) -> None:
        self._database = database
        self._store = LessonStore(database, playbook)
        self._id = self._store.id

    def remembered(self, name: str, read: Callable[[], _T]) -> _T:
        """Return what `read` does, for what has no index. It is called again after any process's write."""
        with self._database.reading():
            state = self._database.rows("SELECT data_version, total_changes() FROM pragma_data_version")
            earlier_state, values = _remembered.get(self._database, (None, {}))
            if earlier_state != state:
                _remembered[self._database] = state, (values := {})
            if (self._id, name) not in values:
                values[self._id, name] = read()
            value: _T = values[self._id, name]
            return value

    def counts(self) -> Mapping[Standing, int]:
        """Return the number of lessons of each standing."""
        live, proposed, others = (
            self._database.value(f"SELECT count(*) FROM ({query})", self._id)
            for query in (_BY_STANDING["live"], _PROPOSED, f"{_POSITIONS} AND live = 0")
        )
        counts = Counter[Standing]({"live": live, "proposed": proposed, "removed": others - proposed})
        counts.subtract(map(standing_of, self._store.edits()))
        return counts

    def lessons(self, standing: Standing, offset: int, limit: int) -> list[Lesson]:
        """Return some of the lessons of one standing, in the playbook's order."""
        positions = f"{_BY_STANDING[standing]} AND position NOT IN ({_EDITS}) ORDER BY position"
        return self._at(f"{positions} LIMIT ?2 OFFSET ?3", limit, offset)

    def search(self, standing: Standing, text: str, offset: int, limit: int) -> tuple[list[Lesson], int]:
        """Return some of the lessons that hold all the words of `text`, and how many there are in all.

        The start of an id finds its lesson. Only live lessons are indexed, so the others get one in memory.
        """
        by_id = self._store.starting_with(text.strip()) if len(text.strip()) > 4 else []
        if found := [lesson for lesson in by_id if standing_of(lesson) == standing and not lesson.replaces]:
            return found[offset : offset + limit], len(found)
        if not self._id or not (words := terms(text)[:_MOST_TERMS]):
            return [], 0
        if standing != "live":
            lessons, places = self.remembered(standing, lambda: self._indexed(standing))
            fitting = sorted(set.intersection(*(places.get(word, set()) for word in words)))
            return [lessons[place] for place in fitting[offset : offset + limit]], len(fitting)
        index, match = f"search_{self._id:d}", " AND ".join(f'"{word}"' for word in words)
        page = self._at(
            f"SELECT rowid FROM {index}(?2) ORDER BY rowid LIMIT ?3 OFFSET ?4", match, limit, offset
        )
        return page, int(self._database.value(f"SELECT count(*) FROM {index}(?)", match))

    def next_proposed(self, after: str) -> Lesson | None:
        """Return the proposed lesson that follows the lesson with this id, or else the first one."""
        proposed = f"{_PROPOSED} AND position NOT IN ({_EDITS})"
        later = f"{proposed} AND position > ({_POSITIONS} AND id = ?2) ORDER BY position LIMIT 1"
        found = self._at(later, after) or self.lessons("proposed", 0, 1)
        return next((lesson for lesson in found if lesson.id != after), None)

    def draft_passed(self, run: str) -> bool | None:
        """Return whether a run's draft passed its test, or None if the run has left no draft."""
        query = "SELECT passed FROM drafts WHERE playbook = ? AND run = ?"
        passed = self._database.value(query, self._id, run)
        return None if passed is None else bool(passed)

    def versions(self, newest: int, limit: int) -> list[VersionSummary]:
        """Return up to `limit` versions, from the one numbered `newest` backwards."""
        span = self._id, newest - limit + 1, newest
        among = "WHERE playbook = ?1 AND version BETWEEN ?2 AND ?3"
        counted = f"SELECT version, op, count(*) FROM deltas {among}"
        counts: dict[int, Counter[str]] = {number: Counter() for number in range(span[1], newest + 1)}
        edits = Counter[int]()
        for number, op, deltas in self._database.rows(f"{counted} GROUP BY version, op", *span):
            counts[number][op] = deltas
        for edit in self._store.edits():
            query = "SELECT version, op FROM deltas WHERE playbook = ? AND lesson = ?"
            for number, op in self._database.rows(query, self._id, edit.id):
                if number in counts:
                    counts[number][op] -= 1
                    edits[number] += 1
        rows = self._database.rows(
            "SELECT number, at, note, run FROM versions "
            "WHERE playbook = ? AND number BETWEEN ? AND ? ORDER BY number DESC",
            *span,
        )
        return [
            VersionSummary(number, at, note, run, +counts[number], edits[number])
            for number, at, note, run in rows
        ]

    def deltas(self, version: int, offset: int, limit: int) -> list[Delta]:
        """Return some of a version's deltas."""
        rows = self._database.rows(
            "SELECT body FROM deltas WHERE playbook = ? AND version = ? AND place >= ? "
            "ORDER BY place LIMIT ?",
            *(self._id, version, offset, limit),
        )
        return [_delta(body) for (body,) in rows]

    def changes_to(self, lesson: str, limit: int) -> list[Version]:
        """Return the latest versions that changed a lesson, newest first, each with only that delta."""
        rows = self._database.rows(
            """SELECT number, at, note, run, body FROM deltas
               JOIN versions ON versions.playbook = deltas.playbook AND number = version
               WHERE deltas.playbook = ? AND lesson = ? ORDER BY version DESC LIMIT ?""",
            *(self._id, lesson, limit),
        )
        return [Version(number, at, note, run, (_delta(body),)) for number, at, note, run, body in rows]

    def diff(self, old: int, new: int) -> Iterator[Delta]:
        """Yield the deltas of `Playbook.diff`. They are read only as they are needed."""
        first, last = sorted((old, new))
        later = """SELECT version, place, lesson, body FROM deltas
                    WHERE playbook = ? AND (version, place) > (?, ?) AND version <= ?
                    ORDER BY version, place LIMIT ?"""
        final = """SELECT body FROM deltas WHERE playbook = ? AND lesson = ? AND version BETWEEN ? AND ?
                    ORDER BY version DESC LIMIT 1"""
        reached, seen = (first + 1, -1), set()
        while rows := self._database.rows(later, self._id, *reached, last, _BATCH):
            for version, place, lesson, body in rows:
                reached = version, place
                if lesson in seen:
                    continue
                seen.add(lesson)
                end = self._database.value(final, self._id, lesson, version, last)
                if changes_anything(net := Delta(_delta(body).before, _delta(end).after)):
                    yield net if old <= new else net.inverse()

    def _indexed(self, standing: Standing) -> tuple[list[Lesson], dict[str, set[int]]]:
        """Return all the lessons of a standing, and for each term the places of those that hold it."""
        lessons, places = self.lessons(standing, 0, -1), dict[str, set[int]]()
        for place, lesson in enumerate(lessons):
            for term in terms(searchable_text(lesson)):
                places.setdefault(term, set()).add(place)
        return lessons, places

    def _at(self, positions: str, *values: object) -> list[Lesson]:
        query = (
            f"SELECT body FROM lessons WHERE playbook = ?1 AND position IN ({positions}) ORDER BY position"
        )
        return [
            Lesson.from_json(json.loads(body)) for (body,) in self._database.rows(query, self._id, *values)
        ]


def standing_of(lesson: Lesson) -> Standing:
    """Return whether a lesson is live, proposed or removed."""
    return "live" if lesson.live else "proposed" if lesson.status == "proposed" else "removed"


def _delta(body: str) -> Delta:
    return Delta.from_json(json.loads(body))
