"""Drafts that did not go live: they wait for a person, or for more cases."""

import json
from dataclasses import dataclass, replace

from hardwon.core.data import Json
from hardwon.playbook.lesson import Delta, without_counts
from hardwon.playbook.shelf import Shelf


@dataclass(frozen=True)
class WaitingDraft:
    run: str
    base: int
    """The version that it was made from and tested on."""
    passed: bool
    """Whether the gate found it better, and only --no-commit or a moved playbook kept it back."""
    setup: dict[str, Json]
    deltas: tuple[Delta, ...]


class WaitingDrafts:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._database = shelf.database

    def all(self) -> list[WaitingDraft]:
        """Oldest first, each without the deltas that a person has since settled or overtaken."""
        rows = self._database.rows(
            "SELECT run, base, passed, setup, deltas FROM drafts WHERE playbook = ? ORDER BY rowid",
            self._shelf.number,
        )
        drafts = [
            WaitingDraft(
                run, base, bool(passed), json.loads(setup), tuple(map(Delta.from_json, json.loads(deltas)))
            )
            for run, base, passed, setup, deltas in rows
        ]
        pending = [replace(draft, deltas=tuple(filter(self._still_open, draft.deltas))) for draft in drafts]
        return [draft for draft in pending if draft.deltas]

    def keep(self, draft: WaitingDraft) -> None:
        self._database.write(
            "INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?, ?)",
            *(self._shelf.number, draft.run, draft.base, draft.passed, json.dumps(draft.setup)),
            json.dumps([delta.to_json() for delta in draft.deltas]),
        )

    def close(self, run: str) -> None:
        self._database.write("DELETE FROM drafts WHERE playbook = ? AND run = ?", self._shelf.number, run)

    def _still_open(self, delta: Delta) -> bool:
        stored = self._shelf.get(delta.id)
        if delta.op == "add":
            return stored is not None and stored.status == "proposed"
        return without_counts(stored) == without_counts(delta.before)
