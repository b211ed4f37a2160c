"""Recording when the failures behind lessons occurred, so that the counts outlast the transcripts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hardwon.core.commands import invocations, only_reads
from hardwon.core.cues import Cues, Errors
from hardwon.loops.reflect.findings import Finding
from hardwon.loops.reflect.insights import InsightLog
from hardwon.loops.reflect.reading import Reading
from hardwon.playbook import Playbook
from hardwon.playbook.observations import finding_of
from hardwon.store.mentions import Mention, Mentions
from hardwon.store.reflections import Reflections


def record_occurrences(
    playbook: Playbook, log: InsightLog, findings: Sequence[Finding], readings: Iterable[Reading]
) -> None:
    """Add what this run saw to what earlier runs did. An agent may have deleted their transcripts since."""
    store = Reflections(playbook.database)
    with playbook.database.writing():
        stored = store.occurrences.load()
        seen = _times_by_key(playbook, log, findings, stored)
        # The higher count of each time stays, since this run may have read fewer transcripts.
        merged = {key: Counter(stored.get(key)) | Counter(times) for key, times in seen.items()}
        changes = {key: dict(times) for key, times in merged.items() if times != stored.get(key)}
        store.occurrences.save(changes)
        periods, changed = store.periods.load(), {}
        for reading in readings:
            if reading.period:
                origin, start, end = reading.period
                first, last = known = periods.get(origin, [start, ""])
                if (period := [min(first, start), max(last, end)]) != known:
                    periods[origin] = changed[origin] = period
        store.periods.save(changed)


def _times_by_key(
    playbook: Playbook, log: InsightLog, findings: Sequence[Finding], stored: Mapping[str, object]
) -> dict[str, dict[str, int]]:
    """Return when each failure occurred, by the key of its finding or its lesson.

    An insight may become a lesson after this run, so each finding that has one is recorded.
    """
    lessons = playbook.lessons()
    wanted = {*stored, *map(finding_of, lessons)}
    by_key: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.moment.went_wrong:
            has_insight = (note := log.note(finding)) is not None and note.text is not None
            keys = wanted.intersection(finding.keys) | ({finding.key} if has_insight else set())
            by_key |= {key: [finding] for key in keys}
    # Any other lesson is matched as the hook matches it, by the errors and the commands that it names.
    # That leaves out an idiom, and a lesson whose own failure is only in transcripts that are gone.
    known = {*stored, *(key for finding in findings for key in finding.keys)}
    others = {lesson.id for lesson in lessons if lesson.live and finding_of(lesson) not in known}
    mentions = Mentions(playbook.database, playbook.name)
    for finding in findings if others else ():
        for key in {mention.key for mention in _naming(finding, mentions) if mention.id in others}:
            by_key.setdefault(key, []).append(finding)
    return {key: _times(matched) for key, matched in by_key.items()}


def _naming(finding: Finding, mentions: Mentions) -> Iterator[Mention]:
    moment = finding.moment
    if moment.red_test or not moment.went_wrong:
        return
    if moment.error:
        errors = Errors([moment.error])
        found = mentions.of_error([moment.error], errors.names)
        yield from (mention for mention in found if Cues(mention.tactic, mention.when).names(errors))
    names = [name for command in invocations(moment.command) if not only_reads(command) for name in command]
    for name in names:
        found = mentions.of_command(name)
        yield from (mention for mention in found if Cues(mention.tactic, mention.when).command_among(names))


def _times(findings: Iterable[Finding]) -> dict[str, int]:
    times = Counter[str]()
    for finding in findings:
        for occurrence in finding.occurrences.values():
            times[occurrence.at or ""] += occurrence.times
    return dict(times)
