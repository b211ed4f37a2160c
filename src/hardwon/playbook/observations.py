"""How often each live lesson's failure occurred before and after it went live, as far as `reflect` saw."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hardwon.core.lesson import Lesson
from hardwon.playbook.playbook import Playbook
from hardwon.store.reflections import Reflections

CAVEAT = (
    "This is an observation and no proof, because the tasks and the agent change too. "
    "`hardwon audit` tests whether a lesson helps."
)


@dataclass(frozen=True)
class Recurrence:
    """How often a lesson's failure occurred before and after the lesson went live.

    It counts all the transcripts that `reflect` has read with this state folder.
    """

    lesson: str
    """The lesson's id."""
    tactic: str
    """The lesson's text."""
    accepted: str
    """When the lesson went live."""
    before: int
    """How often the failure occurred until then."""
    since: int
    """How often it has occurred since."""
    transcripts_before: int = 0
    """How many transcripts had started by then, with or without the failure."""
    transcripts_since: int = 0
    """How many transcripts have steps from after then. With none, `since` says nothing."""
    undated: int = 0
    """How often it occurred in transcripts that record no time."""


def finding_of(lesson: Lesson) -> str:
    """Return the key of the finding that a lesson came from, or nothing."""
    finding = lesson.provenance.get("finding")
    return finding if isinstance(finding, str) else ""


def went_live(playbook: Playbook) -> dict[str, str]:
    """Return when each lesson last went live, by its id."""
    return {
        delta.id: version.at
        for version in playbook.log()
        for delta in version.deltas
        if delta.after.live and not (delta.before and delta.before.live)
    }


def recurrences(playbook: Playbook, lessons: Sequence[Lesson]) -> list[Recurrence]:
    """Count the failure of each live lesson for which one is known, those that come back most first."""
    store = Reflections(playbook.database)
    if not (occurrences := store.occurrences.load()):
        return []
    counted: list[tuple[Lesson, Mapping[str, int]]] = []
    for lesson in lessons:
        if not lesson.live:
            continue
        if times := occurrences.get(lesson.key, {}) | occurrences.get(finding_of(lesson), {}):
            counted.append((lesson, times))
    dates, periods = went_live(playbook) if counted else {}, store.periods.load().values()
    starts, ends = sorted(start for start, _ in periods), sorted(end for _, end in periods)
    found = [
        Recurrence(
            lesson.id,
            lesson.tactic,
            accepted,
            before=sum(number for at, number in times.items() if at and at <= accepted),
            since=sum(number for at, number in times.items() if at > accepted),
            transcripts_before=bisect_right(starts, accepted),
            transcripts_since=len(ends) - bisect_right(ends, accepted),
            undated=times.get("", 0),
        )
        for lesson, times in counted
        if (accepted := dates.get(lesson.id))
    ]
    return sorted(found, key=lambda recurrence: (-recurrence.since, -recurrence.before))
