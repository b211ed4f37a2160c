"""The training cases. They are all that the proposer and the implementer ever see of the user's cases."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from hardwon.cases.case import Case
from hardwon.core.data import digest
from hardwon.core.episode import Episode
from hardwon.loops.evolve.archive import Archive
from hardwon.loops.evolve.designs import Built
from hardwon.loops.evolve.metrics import NotScored
from hardwon.loops.evolve.proposer import describe_episode

SMOKE_CASES = 5
BATCH = 20
"""How many training cases a parent answers at a time."""
MOST_STUDIED = 100

_ENOUGH_FAILURES = 12
_FAILED_SMOKE_CASES = 3


@dataclass(frozen=True)
class Training:
    """Runs designs on the training cases, and keeps each design's episodes in the archive."""

    cases: Sequence[Case]
    archive: Archive
    run_cases: Callable[[Built, Sequence[Case], str], Awaitable[list[Episode]]]
    """Runs a design on cases, under a label for the progress. Raises `NotScored`."""

    @cached_property
    def _by_hash(self) -> dict[str, Case]:
        """The hashes shuffle the cases, so that a sorted file does not give a batch of one kind."""
        return dict(sorted({case_hash(case): case for case in self.cases}.items()))

    async def study(self, iter_id: str, design: Built, most: int) -> None:
        """Run a parent on batches of cases until it has enough failures to show, or has had `most` cases."""
        log, hashes = self._log(iter_id), list(self._by_hash)[:most]
        for start in range(0, len(hashes), BATCH):
            if new := [self._by_hash[key] for key in hashes[start : start + BATCH] if key not in log]:
                with suppress(NotScored):
                    log |= by_case(new, await self.run_cases(design, new, f"{iter_id}, training"))
            self.archive.save_training(iter_id, log)
            if sum(not episode.passed for episode in log.values()) >= _ENOUGH_FAILURES:
                return

    def smoke_cases(self, parent: str) -> list[Case]:
        """Return a few cases on which the parent did not crash: some that it failed, some that it passed."""
        log = {key: episode for key, episode in self._log(parent).items() if not episode.error}
        failed = [key for key, episode in log.items() if not episode.passed]
        passed = [key for key, episode in log.items() if episode.passed]
        chosen = [*failed[:_FAILED_SMOKE_CASES], *passed, *failed[_FAILED_SMOKE_CASES:]]
        return [self._by_hash[key] for key in chosen[:SMOKE_CASES]]

    def describe_trial(self, parent: str, cases: Sequence[Case], episodes: Sequence[Episode]) -> str:
        """Tell an implementer what its design answered, beside the parent's score on each case."""
        before = self._log(parent)
        lines = [
            f"{describe_episode(episode, 1000)}. The parent scored {before[case_hash(case)].score:.2g}."
            for case, episode in zip(cases, episodes, strict=True)
        ]
        return "\n".join(["These few cases show mistakes, and cannot show a gain.", *lines])

    def _log(self, iter_id: str) -> dict[str, Episode]:
        """Return a design's stored episodes, without those whose cases have left the training split."""
        stored = self.archive.training(iter_id)
        return {key: stored[key] for key in self._by_hash if key in stored}


def by_case(cases: Sequence[Case], episodes: Sequence[Episode]) -> Mapping[str, Episode]:
    """Return episodes by a hash of their cases, without those that a provider refused."""
    return {
        case_hash(case): episode for case, episode in zip(cases, episodes, strict=True) if not episode.refused
    }


def case_hash(case: Case) -> str:
    """Return a hash of a whole case. Unlike `Case.key`, it changes with the expected answer."""
    return digest(case.input, case.expected, dict(case.extra))
