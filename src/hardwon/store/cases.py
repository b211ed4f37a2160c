"""An index of the cases that runs have scored, so that one page of them is read without reading the rest.

The answers themselves are in `scores`. The index says which belong together, what became of each case, and
which words it holds.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from hardwon.core.data import Json, as_text, digest, input_key, words_of
from hardwon.core.episode import Episode, most_typical
from hardwon.store.database import Database
from hardwon.store.terms import terms

Change: TypeAlias = Literal["fixed", "broken", "failing", "passing"]
"""A score rose, fell, stayed below 1, or stayed at 1. A case with one answer is `failing` or `passing`."""
CHANGES: tuple[Change, ...] = get_args(Change)

_SEARCHED = 20_000
"""How many characters of each input, answer and feedback a search sees."""
_MOST_TERMS = 20
_ON_THE_WAY = ("validation", "window")
"""The comparisons by which `learn` comes to a candidate. They would count a case for a lesson many times."""


class Side(NamedTuple):
    """How one candidate did on a case."""

    phase: str
    """The phase under which `scores` has its answers."""
    keys: Sequence[str]
    """The key of each answer. There are several with `--repeats`."""
    score: float
    """Their mean score."""


@dataclass(frozen=True)
class Phase:
    """One part of a run, such as `test`."""

    id: int
    name: str
    paired: bool
    """Whether each of its cases was answered before and after a change."""
    counts: Mapping[Change, int]

    @property
    def total(self) -> int:
        """The number of its cases."""
        return sum(self.counts.values())


@dataclass(frozen=True)
class Answer(Episode):
    """A stored episode."""

    given: Mapping[str, Json] | None = None
    """What the agent got beside the input, as `CaseLog` stores it. Format 8 stored neither that nor steps."""


@dataclass(frozen=True)
class StoredCase:
    """A case in one phase of a run."""

    run: str
    phase: str
    number: int
    """Its place in the phase, from 1."""
    change: Change
    answers_before: Sequence[Answer]
    """The answers without the change. There are none if nothing was compared."""
    answers: Sequence[Answer]
    """The answers with the change, or the only ones."""
    score_before: float | None
    score: float

    @property
    def before(self) -> Answer | None:
        """The answer that stands for those without the change."""
        return None if self.score_before is None else most_typical(self.answers_before, self.score_before)

    @property
    def after(self) -> Answer:
        """The answer that stands for those with the change."""
        return most_typical(self.answers, self.score)


@dataclass(frozen=True)
class Filter:
    """Which cases of a phase to show."""

    change: Change | None = None
    text: str = ""
    """Words that a case has to hold, in its input, its answers or its feedback."""
    lesson: str = ""
    """The id of a lesson that the agent has to have been given."""


class CaseStore:
    """The cases of all runs of one state folder."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def phases(self, run: str) -> list[Phase]:
        """Return a run's phases, in the order in which they began."""
        query = f"SELECT id, name, paired, {', '.join(CHANGES)} FROM phases WHERE run = ? ORDER BY id"
        return [
            Phase(id, name, bool(paired), dict(zip(CHANGES, counts, strict=True)))
            for id, name, paired, *counts in self._database.rows(query, run)
        ]

    def count(self, phase: Phase, only: Filter) -> int:
        """Return how many of a phase's cases pass a filter."""
        if only.text or only.lesson:
            return self._count(_match(phase, only))
        return phase.counts[only.change] if only.change else phase.total

    def select(self, phase: Phase, only: Filter, offset: int = 0, limit: int = 50) -> list[StoredCase]:
        """Return some of the cases that pass a filter, in order."""
        if only == Filter():
            return self._cases("phase = ? AND number BETWEEN ? AND ?", phase.id, offset + 1, offset + limit)
        return self._matching(_match(phase, only), offset, limit)

    def get(self, phase: Phase, number: int) -> StoredCase | None:
        """Return the case at a place in a phase."""
        return next(iter(self.select(phase, Filter(), number - 1, 1)), None)

    def neighbours(self, phase: Phase, only: Filter, number: int) -> tuple[int | None, int | None]:
        """Return the numbers of the cases before and after one, among those that pass a filter."""
        if only == Filter():
            return number - 1 or None, number + 1 if number < phase.total else None
        own = self._database.value("SELECT id FROM cases WHERE phase = ? AND number = ?", phase.id, number)
        query = """SELECT number FROM cases WHERE id = (SELECT rowid FROM search_cases
                   WHERE search_cases MATCH ? AND rowid {} ? ORDER BY rowid {} LIMIT 1)"""
        earlier, later = (
            self._database.value(query.format(*way), _match(phase, only), own)
            for way in (("<", "DESC"), (">", "ASC"))
        )
        return earlier, later

    def place(self, phase: Phase, only: Filter, number: int) -> int:
        """Return how many of the cases that pass a filter come before one."""
        if only == Filter():
            return number - 1
        own = "SELECT id FROM cases WHERE phase = ? AND number = ?"
        query = f"SELECT count(*) FROM search_cases(?) WHERE rowid < ({own})"
        return int(self._database.value(query, _match(phase, only), phase.id, number))

    def changed_with(self, lesson: str, change: Change, offset: int = 0, limit: int = 50) -> list[StoredCase]:
        """Return the cases that got better, or worse, when the agent was also given a lesson.

        They are from the tests of runs, and from audits.
        """
        return self._matching(_all_of("tags", [_tag("new", lesson), change]), offset, limit)

    def count_changed_with(self, lesson: str) -> dict[Change, int]:
        """Return how many cases `changed_with` has as `fixed`, and how many as `broken`."""
        changes = CHANGES[:2]
        return {change: self._count(_all_of("tags", [_tag("new", lesson), change])) for change in changes}

    def first_with_input(self, run: str, key: str) -> StoredCase | None:
        """Return the first case of a run whose input has this `Case.key`."""
        first = """SELECT id FROM search_cases(?) AS found CROSS JOIN cases ON id = found.rowid
                   WHERE phase IN (SELECT id FROM phases WHERE run = ?) ORDER BY found.rowid LIMIT 1"""
        id = self._database.value(first, _all_of("tags", [_tag("input", key)]), run)
        return next(iter(self._cases("cases.id = ?", id)), None)

    def add(self, run: str, name: str, cases: Iterable[tuple[Side | None, Side]]) -> None:
        """Add cases whose answers are in `scores` to a phase. Those that it has already are left out."""
        with self._database.writing():
            phase, added = None, Counter[Change]()
            for before, after in cases:
                phase = phase or self._phase(run, name, paired=before is not None)
                key = digest(before and before[:2], after[:2])
                if self._database.value("SELECT 1 FROM cases WHERE phase = ? AND key = ?", phase.id, key):
                    continue
                if case := self._case(run, name, phase.total + added.total() + 1, before, after):
                    row = phase.id, case.number, key, json.dumps([before, after])
                    self._database.write("INSERT INTO cases VALUES (NULL, ?, ?, ?, ?)", *row)
                    self._index("last_insert_rowid()", phase.id, case)
                    added[case.change] += 1
            for change, more in added.items() if phase else ():
                statement = f"UPDATE phases SET {change} = {change} + ? WHERE id = ?"
                self._database.write(statement, more, phase and phase.id)

    def delete(self, run: str) -> None:
        """Take a run's cases out of the index."""
        phases = "SELECT id FROM phases WHERE run = ?"
        cases = f"SELECT id FROM cases WHERE phase IN ({phases})"
        self._database.write(f"DELETE FROM search_cases WHERE rowid IN ({cases})", run)
        self._database.write(f"DELETE FROM cases WHERE phase IN ({phases})", run)
        self._database.write("DELETE FROM phases WHERE run = ?", run)

    def drop_deleted_words(self) -> None:
        """Take the words of deleted cases off the disk. FTS5 has only marked them."""
        self._database.write("INSERT INTO search_cases (search_cases) VALUES ('optimize')")

    def index_words_again(self) -> None:
        """Make the searches forget all words that the answers no longer hold."""
        self._database.write("DELETE FROM search_cases")
        self.drop_deleted_words()
        for id, phase in self._database.rows("SELECT id, phase FROM cases ORDER BY id"):
            for case in self._cases("cases.id = ?", id):
                self._index(str(id), phase, case)

    def unindexed_runs(self) -> list[str]:
        """Return the runs that have scores but no index, because an earlier format stored them."""
        rows = self._database.rows(
            """SELECT id FROM runs WHERE EXISTS (SELECT 1 FROM scores WHERE run = runs.id)
               AND NOT EXISTS (SELECT 1 FROM phases WHERE run = runs.id) ORDER BY rowid"""
        )
        return [run for (run,) in rows]

    def index_old_run(self, run: str) -> None:
        """Index such a run, which stored only the name of each answer's phase.

        Its two sides are paired by their inputs and expected answers, and the parts of its training joined.
        """
        rows = self._database.rows(
            """SELECT phase, key, json_extract(body, '$.score'), json_extract(body, '$.input', '$.expected')
               FROM scores WHERE run = ? ORDER BY rowid""",
            run,
        )
        befores: dict[tuple[str, str], list[Side]] = defaultdict(list)
        for phase, key, score, case in rows:
            if phase.endswith(", before"):
                befores[_comparison(phase), case].append(Side(phase, [key], score))
        compared = {name for name, _ in befores}
        by_phase: dict[str, list[tuple[Side | None, Side]]] = defaultdict(list)
        for phase, key, score, case in rows:
            after = Side(phase, [key], score)
            if phase.endswith(", after") and (name := _comparison(phase)) in compared:
                waiting = befores[name, case] or [Side(phase, [""], score)]
                by_phase[name].append((waiting.pop(0) if len(waiting) > 1 else waiting[0], after))
            elif not phase.endswith(", before"):
                by_phase[re.sub(r"^training \d+/\d+$", "training", phase)].append((None, after))
        with self._database.writing():
            for name, cases in by_phase.items():
                self.add(run, name, cases)

    def _phase(self, run: str, name: str, *, paired: bool) -> Phase:
        statement = "INSERT OR IGNORE INTO phases (run, name, paired) VALUES (?, ?, ?)"
        self._database.write(statement, run, name, paired)
        return next(phase for phase in self.phases(run) if phase.name == name)

    def _index(self, id: str, phase: int, case: StoredCase) -> None:
        answers = [*case.answers_before, *case.answers]
        texts = {words_of(case.after.input), _searchable(case.after.expected)}
        texts |= {_searchable(value) for answer in answers for value in (answer.output, answer.feedback)}
        words = dict.fromkeys(term for text in sorted(texts) for term in terms(text[:_SEARCHED]))
        given = case.after.lessons
        tags = [f"phase{phase}", case.change, *(_tag("given", lesson) for lesson in given)]
        tags.append(_tag("input", input_key(case.after.input)))
        if case.before and not case.phase.startswith(_ON_THE_WAY):
            tags += (_tag("new", lesson) for lesson in set(given).difference(case.before.lessons))
        statement = f"INSERT INTO search_cases (rowid, terms, tags) VALUES ({id}, ?, ?)"
        self._database.write(statement, " ".join(words), " ".join(tags))

    def _count(self, match: str) -> int:
        return int(self._database.value("SELECT count(*) FROM search_cases(?)", match))

    def _matching(self, match: str, offset: int, limit: int) -> list[StoredCase]:
        found = "SELECT rowid FROM search_cases(?) ORDER BY rowid LIMIT ? OFFSET ?"
        return self._cases(f"cases.id IN ({found})", match, limit, offset)

    def _cases(self, condition: str, *values: object) -> list[StoredCase]:
        query = (
            f"SELECT run, name, number, sides FROM cases JOIN phases ON phases.id = phase WHERE {condition}"
        )
        cases = []
        with self._database.reading():
            for run, name, number, sides in self._database.rows(f"{query} ORDER BY cases.id", *values):
                before, after = json.loads(sides)
                cases.append(self._case(run, name, number, before and Side(*before), Side(*after)))
        return list(filter(None, cases))

    def _case(self, run: str, phase: str, number: int, before: Side | None, after: Side) -> StoredCase | None:
        """Read a case's answers. One that a provider refused was not stored, so a blank stands in for it."""
        sides = [
            [self._answer(run, side.phase, key) for key in side.keys] if side else []
            for side in (before, after)
        ]
        if (known := next(filter(None, [*sides[1], *sides[0]]), None)) is None:
            return None
        refused = Answer(known.input, None, 0.0, expected=known.expected, refused=True)
        old, new = ([answer or refused for answer in side] for side in sides)
        scores = before.score if before else None, after.score
        return StoredCase(run, phase, number, change_of(*scores), old, new, *scores)

    def _answer(self, run: str, phase: str, key: str) -> Answer | None:
        query = "SELECT body FROM scores WHERE run = ? AND phase = ? AND key = ?"
        if (body := self._database.value(query, run, phase, key)) is None:
            return None
        fields = json.loads(body)
        return Answer(**fields | {name: tuple(fields.get(name, ())) for name in ("steps", "lessons")})


def change_of(before: float | None, after: float) -> Change:
    """Return what became of a case that had these scores."""
    if before is None or before == after:
        return "passing" if after >= 1 else "failing"
    return "fixed" if after > before else "broken"


def _comparison(phase: str) -> str:
    """Return the name of a comparison from that of one side, as `test` from `design 1a2b, test, after`."""
    name = phase.rpartition(", ")[0]
    return name.partition(", ")[2] if name.startswith("design ") and ", " in name else name


def _searchable(value: Json) -> str:
    return "" if value is None else as_text(value).replace("\\n", " ")


def _tag(kind: str, lesson: str) -> str:
    """An audited file's lines have ids such as `AGENTS.md:12`, which would be several words to the index."""
    return kind + lesson.encode(errors="replace").hex()


def _all_of(column: str, words: Iterable[str]) -> str:
    return " AND ".join(f'{column}: "{word}"' for word in words)


def _match(phase: Phase, only: Filter) -> str:
    """Return a filter as a query of FTS5. Terms hold only letters and digits, so they cannot change it."""
    tags = [f"phase{phase.id}", only.change, only.lesson and _tag("given", only.lesson)]
    match = _all_of("tags", filter(None, tags))
    if words := terms(only.text)[:_MOST_TERMS]:
        # The last word may not have been typed to its end. A number has been, or 7 would find 70.
        match += f" AND {_all_of('terms', words)}{'' if words[-1].isdigit() else '*'}"
    return match
