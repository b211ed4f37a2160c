"""What a playbook stores besides its lessons: its setup, and what earlier runs have found."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from hardwon.core.data import Json
from hardwon.core.lesson import Delta, Lesson, without_counts
from hardwon.core.masking import mask
from hardwon.store.database import Database
from hardwon.store.lessons import LessonStore

Purpose = Literal["learning", "test", "study", "comparison"]
"""What a run used a case for. `study` is for the insights and episodes that `learn --from` has read."""

LASTING = ("recall", "redact")
"""The parts of a playbook's setup that a new setup inherits, unless it sets them itself."""

KNOWS_NEAR_COPIES = "near_copies"
"""A run's stored option. The runs of release 0.1.0 lack it, and split cases regardless of near-copies."""

AGREEMENT = "agreement"
"""The scorer in the setup of a judge's playbook, whose agent is the judge, instructed by its rubric."""

_JUDGE_CHECKS = "judge checks"
"""They are kept beside the records of files, whose keys are whole paths."""

_LOOK = "look at "
"""With a run's id after it, it stands in for a run in `case_uses`: a person has read that run's test."""


@dataclass(frozen=True)
class Rejection:
    """A delta that was turned down."""

    op: str
    """`add`, `edit` or `remove`."""
    tactic: str
    """The text of the lesson that it was about."""
    reason: str
    """Why it was turned down."""
    key: str | None = None
    """The delta's key, if the same delta must never be tried again."""
    setup: str | None = None
    """A hash of the setup under which it was rejected, if the rejection holds only for that setup."""


@dataclass(frozen=True)
class Review:
    """The reflector's opinion of a lesson that was in an agent's prompt."""

    lesson: str
    """The lesson's id."""
    rating: str
    """Whether the lesson helped or harmed."""
    reason: str
    """Why the reflector thinks so."""


@dataclass(frozen=True)
class Evidence:
    """What the gate measured about a lesson. It holds only for the model that it was measured with."""

    run: str
    """The id of the run that measured it."""
    model: str
    """The model or agent that answered the cases."""
    about: str
    """`lesson` if the lesson was tested alone, and `draft` if it was tested together with others."""
    n: int
    """The number of cases."""
    effect: float
    """The change in the mean score."""
    low: float
    """The lower end of the effect's interval."""
    high: float
    """The upper end of the effect's interval."""
    verdict: str
    """`better`, `worse` or `undecided`."""
    stale: str | None = None
    """Why it may no longer hold. This is worked out when it is read, and is not stored."""
    unchecked_judge: bool = False
    """Whether the scores came from a judge that had not been checked against people's labels."""


@dataclass(frozen=True)
class WaitingDraft:
    """A run's draft that did not go live. It waits for a person, or for more cases."""

    run: str
    """The id of the run that made it."""
    base: int
    """The version that it was made from and tested on."""
    passed: bool
    """Whether the gate found it better, so that only --no-commit or a changed playbook held it back."""
    setup: dict[str, Json]
    """The instructions, agent, model and scorer that it was learned with."""
    deltas: tuple[Delta, ...]
    """The changes that it would make."""


class History:
    """A playbook's history as one run sees it. Get it from `Playbook.history`.

    Rejections, reviews and case uses are saved under that run's id, and are read without that run's own,
    so that a resumed run sees what it saw when it started.
    """

    def __init__(self, database: Database, playbook: str, run: str = "") -> None:
        self._database = database
        self._playbook = playbook
        self._run = run

    def setup(self) -> dict[str, Json]:
        """Return the instructions, agent, model and scorer that the playbook was learned with."""
        stored = self._database.value("SELECT setup FROM playbooks WHERE name = ?", self._playbook)
        return dict(json.loads(stored or "{}"))

    def save_setup(self, setup: dict[str, Json]) -> None:
        """Replace the setup, except for its lasting parts. An empty setup changes nothing."""
        if setup:
            with self._lessons().writing():
                lasting = {name: value for name, value in self.setup().items() if name in LASTING and value}
                setup = setup | {name: setup.get(name) or value for name, value in lasting.items()}
                statement = "UPDATE playbooks SET setup = ? WHERE name = ?"
                self._database.write(statement, json.dumps(setup), self._playbook)

    def instructions_seen(self) -> Iterator[str]:
        """Yield the instructions of the playbook, of its waiting drafts and of the runs that taught it."""
        for query, key in (
            ("SELECT setup FROM playbooks WHERE name = ?", self._playbook),
            ("SELECT setup FROM drafts WHERE playbook = ?", self._lessons().id),
            (
                "SELECT DISTINCT setup FROM runs WHERE playbook = ? AND command IN ('learn', 'calibrate')",
                self._playbook,
            ),
        ):
            for (stored,) in self._database.rows(query, key):
                setup = json.loads(stored or "{}")
                if text := setup.get("tested_with", setup).get("instructions"):
                    yield text

    def rejections(self) -> list[Rejection]:
        """Return the rejections of other runs, oldest first."""
        return [Rejection(**json.loads(body)) for (body,) in self._of_other_runs("body", "rejections")]

    def save_rejections(self, rejections: Iterable[Rejection]) -> None:
        """Add rejections. One that is stored already is not added again."""
        rows = []
        for rejection in rejections:
            body = json.dumps(asdict(rejection))
            rows.append((f"{rejection.key}/{rejection.setup}" if rejection.key else body, self._run, body))
        self._insert("IGNORE", "rejections", rows)

    def reviews(self) -> list[Review]:
        """Return the reviews of other runs, oldest first."""
        return [Review(*row) for row in self._of_other_runs("lesson, rating, reason", "reviews")]

    def save_reviews(self, reviews: Iterable[Review]) -> None:
        """Replace this run's reviews."""
        with self._database.writing():
            self._delete("reviews", self._run)
            rows = [(review.lesson, self._run, review.rating, review.reason) for review in reviews]
            self._insert("IGNORE", "reviews", rows)

    def case_uses(self, purpose: Purpose) -> dict[str, int]:
        """Return how many other runs have used each case for this purpose, by the case's key."""
        return dict(
            self._of_other_runs("key, count(*)", "case_uses", "AND purpose = ? GROUP BY key", purpose)
        )

    def used_before_near_copies(self) -> set[str]:
        """Return the keys of the cases that other runs have used, if those runs knew no near-copies."""
        newer = f"SELECT id FROM runs WHERE json_extract(options, '$.{KNOWS_NEAR_COPIES}')"
        older = f"AND run NOT IN ({newer}) AND run NOT GLOB '{_LOOK}*'"
        return {key for (key,) in self._of_other_runs("key", "case_uses", older)}

    def scored_in_training(self) -> list[tuple[Json, Json]]:
        """Return the input and expected answer of what other `learn` runs have scored outside their tests."""
        rows = self._database.rows(
            "SELECT DISTINCT json_extract(body, '$.input', '$.expected') FROM scores "
            "WHERE phase NOT LIKE 'test%' AND run IN "
            "(SELECT id FROM runs WHERE playbook = ? AND command = 'learn' AND id != ?)",
            self._playbook,
            self._run,
        )
        return [tuple(json.loads(pair)) for (pair,) in rows]

    def save_case_uses(self, purpose: Purpose, keys: Iterable[str]) -> None:
        """Record that this run has used the cases with these keys."""
        self._insert("IGNORE", "case_uses", [(purpose, key, self._run) for key in keys])

    def save_look(self, seen: Iterable[str]) -> None:
        """Count a person's look at the cases that judged this run as one more use of all its test cases.

        It counts once, however often it is saved. `seen` has the keys of the cases that were shown, which
        are all that is known of a run that records no uses.
        """
        query = "SELECT key FROM case_uses WHERE playbook = ? AND purpose = 'test' AND run = ?"
        tested = [key for (key,) in self._database.rows(query, self._lessons().id, self._run)]
        uses = [("look", self._run), *(("test", key) for key in tested or seen)]
        self._insert("IGNORE", "case_uses", [(*use, _LOOK + self._run) for use in uses])

    def has_look(self) -> bool:
        """Return whether a look at this run's test cases has been counted."""
        query = "SELECT 1 FROM case_uses WHERE playbook = ? AND purpose = 'look' AND key = ?"
        return bool(self._database.value(query, self._lessons().id, self._run))

    def evidence(self, lesson: Lesson, model: str | None) -> list[Evidence]:
        """Return the evidence on a lesson, newest first. `model` is the one that answers now, if known."""
        query = "SELECT key, body FROM evidence WHERE playbook = ? AND lesson = ? ORDER BY rowid DESC"
        found = []
        for key, body in self._database.rows(query, self._lessons().id, lesson.id):
            evidence = Evidence(**json.loads(body))
            if key != lesson.key:
                evidence = replace(evidence, stale="the lesson was edited since")
            elif model not in (None, evidence.model):
                evidence = replace(evidence, stale=f"the model is now {model}")
            found.append(evidence)
        return found

    def save_evidence(self, lesson: Lesson, evidence: Evidence) -> None:
        """Store evidence on a lesson, in place of any that the same run stored before."""
        body = json.dumps({name: value for name, value in asdict(evidence).items() if name != "stale"})
        self._insert("REPLACE", "evidence", [(lesson.id, evidence.run, lesson.key, body)])

    def last_answerer(self) -> str | None:
        """Return the name of the model or agent that last answered with this playbook."""
        setup = self._database.value(
            "SELECT setup FROM runs WHERE playbook = ? AND command IN ('learn', 'eval', 'audit', 'ask') "
            "AND (command = 'ask' OR json_extract(setup, '$.score') IS NOT NULL) ORDER BY rowid DESC LIMIT 1",
            self._playbook,
        )
        return answerer(json.loads(setup)) if setup else None

    def waiting_drafts(self) -> list[WaitingDraft]:
        """Return the waiting drafts, oldest first, without the deltas that have been decided since."""
        lessons, drafts = self._lessons(), []
        query = "SELECT run, base, passed, setup, deltas FROM drafts WHERE playbook = ? ORDER BY rowid"
        for run, base, passed, setup, stored in self._database.rows(query, lessons.id):
            deltas = map(Delta.from_json, json.loads(stored))
            if pending := tuple(delta for delta in deltas if _is_pending(delta, lessons.get(delta.id))):
                drafts.append(WaitingDraft(run, base, bool(passed), json.loads(setup), pending))
        return drafts

    def save_waiting_draft(self, draft: WaitingDraft) -> None:
        """Store a draft, in place of any that the same run stored before."""
        deltas = json.dumps([delta.to_json() for delta in draft.deltas])
        self._insert(
            "REPLACE", "drafts", [(draft.run, draft.base, draft.passed, json.dumps(draft.setup), deltas)]
        )

    def delete_waiting_draft(self, run: str) -> None:
        """Delete the draft of that run. The lessons that it proposed stay."""
        self._delete("drafts", run)

    def exchanged_file(self, path: str) -> Json:
        """Return what was recorded about a file at its last export or import, or None."""
        query = "SELECT body FROM exchanged WHERE playbook = ? AND source = ?"
        return json.loads(self._database.value(query, self._lessons().id, path) or "null")

    def save_exchanged_file(self, path: str, record: Json) -> None:
        """Record what a file holds after an export or import."""
        self._insert("REPLACE", "exchanged", [(path, json.dumps(record))])

    def judge_checks(self) -> dict[str, dict[str, Json]]:
        """Return what `calibrate` has measured of a judge's playbook, by model and then by version."""
        return dict(self.exchanged_file(_JUDGE_CHECKS) or {})

    def save_judge_check(self, model: str, version: str, check: Json) -> None:
        """Store one such check. Like evidence, it outlives its run."""
        with self._database.writing():
            checks = self.judge_checks()
            checks.setdefault(model, {})[version] = check
            self.save_exchanged_file(_JUDGE_CHECKS, checks)

    def _lessons(self) -> LessonStore:
        return LessonStore(self._database, self._playbook)

    def _of_other_runs(
        self, columns: str, table: str, rest: str = "ORDER BY rowid", *values: str
    ) -> list[Json]:
        query = f"SELECT {columns} FROM {table} WHERE playbook = ? AND run != ? {rest}"
        return self._database.rows(query, self._lessons().id, self._run, *values)

    def _insert(self, on_conflict: str, table: str, rows: Iterable[Sequence[object]]) -> None:
        with (lessons := self._lessons()).writing():
            for row in rows:
                statement = f"INSERT OR {on_conflict} INTO {table} VALUES (?{', ?' * len(row)})"
                self._database.write(statement, lessons.id, *row)

    def _delete(self, table: str, run: str) -> None:
        self._database.write(f"DELETE FROM {table} WHERE playbook = ? AND run = ?", self._lessons().id, run)


def answerer(setup: Mapping[str, Json]) -> str:
    """Return the name of the agent or model that answers cases under a setup."""
    agent = setup.get("agent")
    if agent and agent != "none" and not agent.startswith("graph:"):
        return mask(agent)
    role = "judge" if setup.get("score") == AGREEMENT else "agent"
    return mask(setup.get("roles", {}).get(role) or setup.get("model") or "local")


def parts_to_trust(setup: Mapping[str, Json]) -> list[Json]:
    """Split a setup into the parts that are trusted separately.

    Its lasting parts may come from other runs than the rest. Of those, only `redact` runs any code.
    """
    rest = {name: value for name, value in setup.items() if name not in LASTING}
    redact = {"redact": setup["redact"]} if setup.get("redact") else {}
    return [part for part in (rest, redact) if part]


def _is_pending(delta: Delta, stored: Lesson | None) -> bool:
    if delta.op == "add":
        return stored is not None and stored.status == "proposed"
    return without_counts(stored) == without_counts(delta.before)
