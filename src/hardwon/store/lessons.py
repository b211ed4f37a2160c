"""The tables that hold a playbook's lessons: their states, their versions, and the indexes for search."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from hardwon.core.data import Input, Json, input_key
from hardwon.core.errors import InputError
from hardwon.core.lesson import Delta, Lesson, Recall, Version, searchable_text, without_counts
from hardwon.store.database import Database, now
from hardwon.store.terms import terms

_MAX_QUERY_TERMS = 4000
_MIN_SEARCHED_TERMS, _MAX_SEARCHED_TERMS = 6, 64
_MAX_MATCHES = 1000
"""Ranking takes time for each lesson that holds a term, so the most common terms are not searched."""

_PAGE = 64
_EDIT = "instructions"
"""The tag of edited instructions. Other tags are a way to be recalled, or the key of a case that taught."""
_TAGGED = "SELECT position FROM tags WHERE playbook = ? AND tag = ?"

_LIVE_WITH_VECTORS = "FROM lessons LEFT JOIN vectors USING (playbook, position) WHERE playbook = ? AND live"


@dataclass(frozen=True)
class RecallSettings:
    """How a playbook chooses the lessons for an input."""

    tokens: int = 1000
    """The token budget, unless the caller gives one."""
    places: int = 8
    """How many lessons to give besides the general ones. A lesson with a worked example counts twice."""
    everything: bool = False
    """Whether every input gets every live lesson."""
    meaning: bool = False
    """Whether lessons are found by their embeddings as well as by their words."""


class LessonStore:
    """One playbook's lessons. Use it for one operation, since it looks the playbook up only once."""

    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name
        self.id = self._find_id()
        """The playbook's row. It is 0 until the first write, and such a playbook reads as empty."""

    @classmethod
    def in_memory(cls, name: str, settings: RecallSettings, instructions: str = "") -> "LessonStore":
        """Make an empty store that never touches the disk."""
        store = cls(Database(None), name)
        setup = {"recall": asdict(settings)} | ({"instructions": instructions} if instructions else {})
        with store.writing():
            store.database.write("UPDATE playbooks SET setup = ?", json.dumps(setup))
        return store

    @classmethod
    def all_in(cls, database: Database) -> list["LessonStore"]:
        """Return a store for each playbook in the database, sorted by name."""
        return [cls(database, name) for (name,) in database.rows("SELECT name FROM playbooks ORDER BY name")]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Open a transaction, and create the playbook's rows if it has none yet."""
        with self.database.writing():
            self.id = self.id or self._find_id()
            if not self.id:
                self.database.write("INSERT INTO playbooks (name) VALUES (?)", self.name)
                self.id = self._find_id()
                index = self._index
                self.database.write(f"CREATE VIRTUAL TABLE {index} USING fts5 (terms, tokenize = ascii)")
                self.database.write(f"CREATE VIRTUAL TABLE {index}_terms USING fts5vocab ({index}, row)")
            yield

    def recall_settings(self) -> RecallSettings:
        """Return the settings with which the playbook's lessons were tested."""
        query = "SELECT json_extract(setup, '$.recall') FROM playbooks WHERE id = ?"
        return RecallSettings(**json.loads(self.database.value(query, self.id) or "{}"))

    def instructions(self) -> str | None:
        """Return the user's own text of the instructions that the playbook was learned with."""
        setup = self.database.value("SELECT setup FROM playbooks WHERE id = ?", self.id)
        return json.loads(setup or "{}").get("instructions") or None

    # Lessons

    def get(self, lesson_id: str) -> Lesson | None:
        """Return the lesson with exactly this id."""
        return next(iter(self._select("id = ?", lesson_id)), None)

    def starting_with(self, prefix: str) -> list[Lesson]:
        """Return up to two lessons whose ids start with `prefix`, which shows whether it is ambiguous."""
        return self._select("id >= ? AND id < ? LIMIT 2", prefix, prefix + "\U0010ffff")

    def with_key(self, key: str) -> list[Lesson]:
        """Return the lessons whose `Lesson.key` is `key`."""
        return self._select("key = ?", key)

    def all(self) -> list[Lesson]:
        """Return every lesson in order, whatever its status."""
        return self._select("1 ORDER BY position")

    def live(self) -> list[Lesson]:
        """Return the lessons that agents get, in order."""
        return self._select("live ORDER BY position")

    def general(self, limit: int) -> list[Lesson]:
        """Return the first live lessons that are recalled for every input."""
        return self._select("live AND always ORDER BY position LIMIT ?", limit, index="lessons_always")

    def fillers(self, limit: int) -> list[Lesson]:
        """Return the first live lessons that may be recalled for an input that they do not match."""
        return self._select("live AND filler ORDER BY position LIMIT ?", limit, index="lessons_fillers")

    def recalled_as(self, way: Recall) -> Iterator[Lesson]:
        """Yield the live lessons whose `recall` is `way`, in order. They are read only as they are needed."""
        return self._tagged(way)

    def count_recalled_as(self, way: Recall) -> int:
        """Return how many live lessons have `way` as their `recall`."""
        return int(self.database.value(f"SELECT count(*) FROM ({_TAGGED})", self.id, way))

    def has_contrasting_examples(self) -> bool:
        """Return whether any live worked example is chosen by its answer as well as by its input."""
        query = "SELECT 1 FROM tags WHERE playbook = ? AND tag IN ('each label', 'pairs') LIMIT 1"
        return bool(self.database.value(query, self.id))

    def taught_by(self, input: Input) -> Iterator[Lesson]:
        """Yield the live lessons that were learned from this very input, in order."""
        # Every tag of a case sorts in this range. Most playbooks have none, and a long input is slow to hash.
        query = "SELECT 1 FROM tags WHERE playbook = ? AND tag > 'case ' AND tag < 'case!' LIMIT 1"
        if self.database.value(query, self.id):
            yield from self._tagged(f"case {input_key(input)}")

    def live_edit(self) -> Lesson | None:
        """Return the record of the edited instructions that agents get. There is at most one."""
        return next(self._tagged(_EDIT), None)

    def edits(self) -> list[Lesson]:
        """Return every record of edited instructions in order, whatever its status."""
        return self._select("json_extract(body, '$.replaces') IS NOT NULL ORDER BY position")

    def with_one_live_edit(self, lessons: Iterable[Lesson]) -> list[Lesson]:
        """Return new states of lessons, in which the last live edit of the instructions retires any other."""
        states = list(lessons)
        if not (edits := [lesson for lesson in states if lesson.live and lesson.replaces is not None]):
            return states
        if (old := self.live_edit()) and all(lesson.id != old.id for lesson in states):
            states, edits = [old, *states], [old, *edits]
        return [replace(lesson, status="retired") if lesson in edits[:-1] else lesson for lesson in states]

    def save(self, lesson: Lesson, position: int | None = None) -> None:
        """Store a lesson without making a version. A new or proposed one goes to the end by default."""
        with self.writing():
            if position is None and (old := self.get(lesson.id)) and old.status != "proposed":
                position = self._position(lesson.id)
            if position is None:
                last = self.database.value("SELECT max(position) FROM lessons WHERE playbook = ?", self.id)
                position = (last or 0) + 1
            self.delete(lesson.id)
            self.database.write(
                "INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                *(self.id, lesson.id, position, lesson.live, lesson.always, _is_filler(lesson)),
                *(lesson.key, json.dumps(lesson.to_json())),
            )
            if lesson.live:
                self._add_to_index(position, lesson)
                self._save_tags((tag, position) for tag in _tags_of(lesson))

    def delete(self, lesson_id: str) -> None:
        """Delete a lesson with its search terms and its vector, without making a version."""
        with self.database.writing():
            if (position := self._position(lesson_id)) is not None:
                self.database.write(f"DELETE FROM {self._index} WHERE rowid = ?", position)
                for table in ("vectors", "tags", "lessons"):
                    statement = f"DELETE FROM {table} WHERE playbook = ? AND position = ?"
                    self.database.write(statement, self.id, position)

    def load_snapshot(self, rows: Sequence[Json], version: int) -> None:
        """Fill an empty store with rows that `snapshot_row` made. The store is then only fit for reading."""
        with self.writing():
            self.database.write_each(
                "INSERT INTO lessons VALUES (?, ?, ?, 1, ?, ?, '', ?)",
                (
                    (self.id, lesson["id"], position, lesson["always"], row["filler"], json.dumps(lesson))
                    for position, row in enumerate(rows, 1)
                    if (lesson := row["lesson"])
                ),
            )
            entries = enumerate((row["terms"] for row in rows), 1)
            self.database.write_each(f"INSERT INTO {self._index} (rowid, terms) VALUES (?, ?)", entries)
            self._save_tags(
                (tag, position) for position, row in enumerate(rows, 1) for tag in row.get("tags", ())
            )
            self._save_version(Version(version, "", "snapshot", None, ()), live=True)

    # Versions

    def latest_version(self, *, live: bool = False) -> int:
        """Return the last version's number. With `live`, only changes to what agents see count."""
        query = "SELECT number FROM versions WHERE playbook = ? AND live >= ? ORDER BY number DESC LIMIT 1"
        return int(self.database.value(query, self.id, live) or 0)

    def versions(self, after: int = 0, up_to: int | None = None) -> list[Version]:
        """Return the versions in a range of numbers, oldest first. By default that is all of them."""
        rows = self.database.rows(
            "SELECT number, at, note, run, changes FROM versions "
            "WHERE playbook = ? AND number > ? AND number <= coalesce(?, number) ORDER BY number",
            *(self.id, after, up_to),
        )
        return [
            Version(number, at, note, run, tuple(map(Delta.from_json, json.loads(changes))))
            for number, at, note, run, changes in rows
        ]

    def commit(self, lessons: Iterable[Lesson], note: str, run: str | None = None) -> Version | None:
        """Store new states of lessons as one version. Return None if nothing differs from what is stored."""
        with self.writing():
            changes = (Delta(self.get(lesson.id), lesson) for lesson in self.with_one_live_edit(lessons))
            deltas = tuple(delta for delta in changes if delta.before != delta.after)
            if not deltas:
                return None
            for delta in deltas:
                self.save(delta.after)
            version = Version(self.latest_version() + 1, now(), note, run, deltas)
            live = any(_as_agents_see(delta.before) != _as_agents_see(delta.after) for delta in deltas)
            self._save_version(version, live=live)
        return version

    def diff(self, old: int, new: int) -> list[Delta]:
        """Return the net deltas that lead from one version to another, in either direction."""
        latest = self.latest_version()
        for number in (old, new):
            if not 0 <= number <= latest:
                raise InputError(f"There is no version {number}: they run from 0 (empty) to {latest}.")
        net: dict[str, Delta] = {}
        for version in self.versions(min(old, new), max(old, new)):
            for delta in version.deltas:
                net[delta.id] = Delta(net.get(delta.id, delta).before, delta.after)
        deltas = list(filter(changes_anything, net.values()))
        return deltas if old <= new else [delta.inverse() for delta in deltas]

    def apply(self, deltas: Sequence[Delta], note: str) -> Version | None:
        """Commit deltas that were made earlier. Refuse if that would undo a change made since."""
        with self.writing():
            for delta in deltas:
                if _comparable(self.get(delta.id)) not in map(_comparable, (delta.before, delta.after)):
                    raise InputError(
                        f"Cannot {note}: lesson {delta.id} has changed since (see `hardwon playbook log`). "
                        "Nothing was changed. Undo that change first, or edit the lessons one by one."
                    )
            return self.commit((delta.after for delta in deltas), note)

    # Search

    def search(self, text: str, limit: int, way: Recall | None = None) -> list[Lesson]:
        """Return the live lessons that share words with `text`, best first by BM25.

        With `way`, only lessons with that `recall` are searched.
        """
        if not self.id or not (wanted := self._rarest(terms(text))):
            return []
        among = "AND EXISTS (SELECT 1 FROM tags WHERE playbook = ? AND tag = ? AND position = place)"
        rows = self.database.rows(
            f"""SELECT body FROM (
                    SELECT rowid AS place, bm25({self._index}) AS score FROM {self._index}
                    WHERE {self._index} MATCH ? {among if way else ""} ORDER BY score, place LIMIT ?
                ) CROSS JOIN lessons ON playbook = ? AND position = place ORDER BY score, place""",
            *(" OR ".join(f'"{term}"' for term in wanted), *((self.id, way) if way else ()), limit, self.id),
        )
        return [_parse(body) for (body,) in rows]

    def rebuild_index(self) -> None:
        """Index the live lessons again. Until then, the index still holds the words of deleted entries."""
        self.database.write(f"DELETE FROM {self._index}")
        query = "SELECT position, body FROM lessons WHERE playbook = ? AND live"
        for position, body in self.database.rows(query, self.id):
            self._add_to_index(position, _parse(body))
        self.database.write(f"INSERT INTO {self._index} ({self._index}) VALUES ('rebuild')")

    def vectors(self, way: Recall | None = None) -> dict[str, bytes | None]:
        """Return each live lesson's vector by its id, in order. A lesson loses its vector when it changes.

        With `way`, return only those of lessons with that `recall`.
        """
        among = f"AND position IN ({_TAGGED})" if way else ""
        query = f"SELECT id, vector {_LIVE_WITH_VECTORS} {among} ORDER BY position"
        return dict(self.database.rows(query, self.id, *((self.id, way) if way else ())))

    def lessons_without_vectors(self) -> list[Lesson]:
        """Return the live lessons that have no stored vector."""
        rows = self.database.rows(f"SELECT body {_LIVE_WITH_VECTORS} AND vector IS NULL", self.id)
        return [_parse(body) for (body,) in rows]

    def save_vectors(self, vectors: Mapping[str, bytes]) -> None:
        """Store vectors, by their lessons' ids."""
        self.database.write_each(
            "INSERT INTO vectors SELECT playbook, position, ? FROM lessons WHERE playbook = ? AND id = ?",
            ((vector, self.id, lesson_id) for lesson_id, vector in vectors.items()),
        )

    @property
    def _index(self) -> str:
        """Each playbook has its own index, so that no other playbook's words change what counts as rare."""
        return f"search_{self.id:d}"

    def _find_id(self) -> int:
        return int(self.database.value("SELECT id FROM playbooks WHERE name = ?", self.name) or 0)

    def _position(self, lesson_id: str) -> int | None:
        query = "SELECT position FROM lessons WHERE playbook = ? AND id = ?"
        position: int | None = self.database.value(query, self.id, lesson_id)
        return position

    def _select(self, condition: str, *values: object, index: str | None = None) -> list[Lesson]:
        table = f"lessons INDEXED BY {index}" if index else "lessons"
        query = f"SELECT body FROM {table} WHERE playbook = ? AND {condition}"
        return [_parse(body) for (body,) in self.database.rows(query, self.id, *values)]

    def _tagged(self, tag: str) -> Iterator[Lesson]:
        query = (
            "SELECT position, body FROM tags CROSS JOIN lessons USING (playbook, position) "
            "WHERE playbook = ? AND tag = ? AND position > ? ORDER BY position LIMIT ?"
        )
        last = -1
        while rows := self.database.rows(query, self.id, tag, last, _PAGE):
            yield from (_parse(body) for _, body in rows)
            last = rows[-1][0]

    def _save_tags(self, tags: Iterable[tuple[str, int]]) -> None:
        self.database.write_each("INSERT INTO tags VALUES (?, ?, ?)", ((self.id, *tag) for tag in tags))

    def _save_version(self, version: Version, *, live: bool) -> None:
        bodies = [json.dumps(delta.to_json()) for delta in version.deltas]
        self.database.write(
            "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(self.id, version.number, version.at, version.note, version.run, live),
            f"[{', '.join(bodies)}]",
        )
        self.database.write_each(
            "INSERT INTO deltas VALUES (?, ?, ?, ?, ?, ?)",
            (
                (self.id, version.number, place, delta.id, delta.op, body)
                for place, (delta, body) in enumerate(zip(version.deltas, bodies, strict=True))
            ),
        )

    def _add_to_index(self, position: int, lesson: Lesson) -> None:
        statement = f"INSERT INTO {self._index} (rowid, terms) VALUES (?, ?)"
        self.database.write(statement, position, _terms_of(lesson))

    def _rarest(self, query: list[str]) -> list[str]:
        """Choose the terms of a query that the fewest lessons hold."""
        distinct = list(dict.fromkeys(query))
        if len(distinct) > _MAX_QUERY_TERMS:
            distinct = distinct[: _MAX_QUERY_TERMS // 2] + distinct[-_MAX_QUERY_TERMS // 2 :]
        counted = self.database.rows(
            f"SELECT doc, term FROM json_each(?) CROSS JOIN {self._index}_terms ON term = value",
            json.dumps(distinct),
        )
        chosen: list[str] = []
        matches = 0
        for lessons, term in sorted(counted)[:_MAX_SEARCHED_TERMS]:
            matches += lessons
            if matches > _MAX_MATCHES and len(chosen) >= _MIN_SEARCHED_TERMS:
                break
            chosen.append(term)
        return chosen


def snapshot_row(lesson: Lesson) -> dict[str, Json]:
    """Return a lesson with its search terms, so that loading a snapshot need not compute them."""
    row = {"lesson": lesson.to_file_json(), "terms": _terms_of(lesson), "filler": _is_filler(lesson)}
    return row | ({"tags": tags} if (tags := _tags_of(lesson)) else {})


def changes_anything(delta: Delta) -> bool:
    """Return whether a delta changes more than a lesson's counts, or a lesson that stays retired."""
    return _comparable(delta.before) != _comparable(delta.after)


def _parse(body: str) -> Lesson:
    return Lesson.from_json(json.loads(body))


def _terms_of(lesson: Lesson) -> str:
    return " ".join(terms(searchable_text(lesson)))


def _tags_of(lesson: Lesson) -> list[str]:
    if lesson.replaces is not None:
        return [_EDIT]
    cases = lesson.provenance.get("cases")
    taught = sorted({f"case {key}" for key in cases}) if isinstance(cases, list) else []
    return taught if lesson.recall == "relevant" else [lesson.recall, *taught]


def _is_filler(lesson: Lesson) -> bool:
    if lesson.replaces is not None or lesson.recall == "all":
        return False
    return lesson.example is not None or lesson.provenance.get("source") == "learn"


def _as_agents_see(lesson: Lesson | None) -> Lesson | None:
    return _comparable(replace(lesson, status="accepted")) if lesson and lesson.live else None


def _comparable(lesson: Lesson | None) -> Lesson | None:
    """When two states of a lesson are compared, its counts do not matter, and a retired one is absent."""
    return None if lesson is None or lesson.status == "retired" else without_counts(lesson)
