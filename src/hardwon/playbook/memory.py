"""What a playbook remembers besides its lessons: its setup, rejections, reviews and the cases it has met."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Literal

from hardwon.core.data import Json
from hardwon.playbook.shelf import Shelf

Purpose = Literal["learning", "test", "study"]
"""`study` is for what `learn --from` has read, which are not cases."""

LASTING = ("recall", "redact")
"""The parts of a playbook's setup that stay, unless a new setup says otherwise."""


def parts_to_trust(setup: Mapping[str, Json]) -> list[Json]:
    """The lasting parts may come from other runs than the rest. Of those, only `redact` runs anything."""
    rest = {name: value for name, value in setup.items() if name not in LASTING}
    redact = {"redact": setup["redact"]} if setup.get("redact") else {}
    return [part for part in (rest, redact) if part]


@dataclass(frozen=True)
class Rejection:
    """A delta that was turned down, and why."""

    op: str
    tactic: str
    reason: str
    key: str | None = None
    """The delta's key, if the same delta is never to be tried again."""
    setup: str | None = None
    """A hash of the setup under which it was rejected, and beyond which that says nothing."""


@dataclass(frozen=True)
class Review:
    lesson: str
    rating: str
    reason: str


class Memory:
    """Readers leave out the run that asks, so that a resumed run sees what it saw at first."""

    def __init__(self, shelf: Shelf, run: str = "") -> None:
        self._database = shelf.database
        self._playbook = shelf.number
        self._run = run

    def setup(self) -> dict[str, Json]:
        """The instructions, agent, model and scorer that the playbook was learned with."""
        stored = self._database.value("SELECT setup FROM playbooks WHERE id = ?", self._playbook)
        return dict(json.loads(stored or "{}"))

    def keep_setup(self, setup: dict[str, Json]) -> None:
        """A draft from insights has none, and leaves the playbook's as it is."""
        if setup:
            lasting = {name: value for name, value in self.setup().items() if name in LASTING and value}
            setup = setup | {name: setup.get(name) or value for name, value in lasting.items()}
            statement = "UPDATE playbooks SET setup = ? WHERE id = ?"
            self._database.write(statement, json.dumps(setup), self._playbook)

    def rejections(self) -> list[Rejection]:
        """Oldest first."""
        return [
            Rejection(**json.loads(body)) for (body,) in self._earlier("body", "rejections", "ORDER BY rowid")
        ]

    def keep_rejections(self, rejections: Iterable[Rejection]) -> None:
        for rejection in rejections:
            body = json.dumps(asdict(rejection))
            self._insert(
                "rejections", f"{rejection.key}/{rejection.setup}" if rejection.key else body, self._run, body
            )

    def reviews(self) -> list[Review]:
        """Oldest first."""
        return [Review(*row) for row in self._earlier("lesson, rating, reason", "reviews", "ORDER BY rowid")]

    def keep_reviews(self, reviews: Iterable[Review]) -> None:
        self._database.write("DELETE FROM reviews WHERE playbook = ? AND run = ?", self._playbook, self._run)
        for review in reviews:
            self._insert("reviews", review.lesson, self._run, review.rating, review.reason)

    def case_uses(self, purpose: Purpose) -> dict[str, int]:
        """By a case's key, how many earlier runs used it so."""
        return dict(self._earlier("key, count(*)", "case_uses", "AND purpose = ? GROUP BY key", purpose))

    def keep_case_uses(self, purpose: Purpose, keys: Iterable[str]) -> None:
        with self._database.writing():
            for key in keys:
                self._insert("case_uses", purpose, key, self._run)

    def _earlier(self, columns: str, table: str, rest: str, *values: object) -> list[Json]:
        query = f"SELECT {columns} FROM {table} WHERE playbook = ? AND run != ? {rest}"
        return self._database.rows(query, self._playbook, self._run, *values)

    def _insert(self, table: str, *values: object) -> None:
        marks = ", ?" * len(values)
        self._database.write(f"INSERT OR IGNORE INTO {table} VALUES (?{marks})", self._playbook, *values)
