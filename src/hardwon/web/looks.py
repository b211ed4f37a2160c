"""Which test cases a person has looked at. A change to the playbook after that is a use of them."""

import threading
from collections.abc import Iterable

from hardwon.core.data import input_key
from hardwon.playbook import Playbook
from hardwon.store.cases import StoredCase
from hardwon.store.runs import RunStore


def is_held_out(command: str, phase: str) -> bool:
    """Return whether a run's phase measures the playbook, and neither teaches it nor chooses a candidate."""
    return command in ("eval", "compare", "audit") or phase.startswith(("test", "agreement"))


class Looks:
    """The test cases that one server has shown, by the run that they judged. Looking stores nothing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: dict[str, dict[str, set[str]]] = {}
        """By playbook and run, the keys of the cases."""

    def note(self, runs: RunStore, cases: Iterable[StoredCase]) -> bool:
        """Note that a page shows these cases, and return whether any of them is a test case."""
        shown, any_held_out = list(cases), False
        for run in filter(None, map(runs.summary, {case.run for case in shown})):
            own = (case for case in shown if case.run == run.id and is_held_out(run.command, case.phase))
            if keys := {input_key(case.after.input) for case in own}:
                any_held_out = True
                with self._lock:
                    self._seen.setdefault(run.playbook, {}).setdefault(run.id, set()).update(keys)
        return any_held_out

    def uncounted(self, playbook: Playbook) -> list[str]:
        """Return the runs of whose test cases a change to the playbook would now be one more use."""
        with self._lock:
            runs = list(self._seen.get(playbook.name, ()))
        return [run for run in runs if not playbook.history(run).has_look()]

    def count(self, playbook: Playbook) -> None:
        """Store the looks as uses, because the playbook has changed."""
        with self._lock:
            seen = {run: set(keys) for run, keys in self._seen.get(playbook.name, {}).items()}
        for run, keys in seen.items():
            playbook.history(run).save_look(keys)
