"""What has been made of each finding so far, so that no insight is paid for or written twice."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from hardwon.config import Config
from hardwon.core.insight import Insight
from hardwon.core.redaction import Redactor
from hardwon.loops.reflect.findings import Finding, Moment
from hardwon.playbook import Playbook
from hardwon.store.learnings import Learnings
from hardwon.store.transcripts import BY_CODE, Note, State, TranscriptStore
from hardwon.user_code import redact_function

_MAX_CITATIONS = 10


class InsightLog:
    """The insights in `learnings.jsonl`, together with the store's note on each finding.

    Runs with different state folders may share the file, so an insight in it counts as a note too.
    """

    def __init__(self, config: Config, playbook: Playbook) -> None:
        root = config.state_root
        folder = playbook.state if root is None else Path(root).expanduser() / "workspace"
        self.file = Learnings(Path(folder or ".").absolute(), mantis=root is not None)
        """`learnings.jsonl`, in the state folder or in a Mantis workspace."""
        self.added: list[Insight] = []
        """The insights that this run has appended."""
        self.duplicates = 0
        """The number of this run's lines that the file already had."""
        self.passed_over: set[str] = set()
        """The signatures of the findings in which this run's model saw nothing to learn."""
        self._config, self._store = config, TranscriptStore(playbook.database)
        self._redact = Redactor(redact_function(config))
        self._in_file = {
            insight.finding: _as_note(insight) for insight in self.file.known() if insight.finding
        }

    def note(self, finding: Finding) -> Note | None:
        """Return the most advanced note on a finding, if a run has seen it before."""
        notes = filter(None, [self._store.note(finding.key), self._in_file.get(finding.key)])
        return max(notes, key=lambda note: get_args(State).index(note.state), default=None)

    def pending(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings that still need an insight, those with a remedy first."""
        return sorted(filter(self._is_pending, findings), key=_has_no_remedy)

    def worded(self, findings: Sequence[Finding]) -> list[tuple[Finding, str]]:
        """Return the findings whose insight is settled, each with its text. Corrections come first."""
        settled = (finding for finding in findings if not self._is_pending(finding))
        worded = [(finding, note.text) for finding in settled if (note := self.note(finding)) and note.text]
        return sorted(worded, key=lambda pair: not pair[0].moment.is_correction)

    def select(
        self, findings: Sequence[Finding], order: Callable[[Sequence[Finding]], list[Finding]] = list
    ) -> list[Finding]:
        """Return the top findings that still need an insight, as `order` sorts them.

        Those that a run with another state folder has written count towards the top, as if it were this run.
        """
        pending = {finding.key for finding in findings if self._is_pending(finding)}
        contenders = [
            finding
            for finding in findings
            if finding.key in pending or (self._is_only_in_file(finding) and not self._config.more)
        ]
        contenders = order(sorted(contenders, key=_has_no_remedy))
        return [finding for finding in contenders[: self._config.top] if finding.key in pending]

    def save_notes(self, notes: Mapping[str, Note]) -> None:
        """Store notes, by the keys of their findings."""
        self._store.save_notes(notes)

    def leave_out_the_rest(self, findings: Iterable[Finding]) -> None:
        """Store a note on each finding that has none, so that later runs skip it until it recurs."""
        notes = {}
        for finding in findings:
            note = self.note(finding)
            if (note is None or note.state == "left out") and self._is_pending(finding):
                notes[finding.key] = Note("left out", finding.times)
            elif self._is_only_in_file(finding):
                notes[finding.key] = self._in_file[finding.key]
        self.save_notes(notes)

    def insights(self, findings: Iterable[Finding]) -> list[Insight]:
        """Return the insights that the notes on these findings hold."""
        return [insight for finding in findings for insight in _as_insights(finding, self.note(finding))]

    def append(self, insights: Sequence[Insight]) -> None:
        """Append to the file those of the insights that it does not have."""
        insights = list(map(self._redact.insight, insights))  # A note may be from a run without redaction.
        if insights:
            added = self.file.append(lambda known: self._new_among(insights, known))
            self.added += added
            self.duplicates += len({insight.identity for insight in insights}) - len(added)

    def _is_pending(self, finding: Finding) -> bool:
        config, note = self._config, self.note(finding)
        if finding.moment.red_test or finding.signature in self.passed_over:
            return False
        if _needs_a_model(finding.moment) and not config.use_model:
            return False
        if note is None or (config.again and config.use_model):
            return True
        if note.state == "left out":
            return config.more or finding.times > note.times
        # What a model took for a one-off deserves another look once it has kept coming back.
        recurs = note.text is None and finding.times > 2 * note.times
        return (note.state == "stated" or recurs) and config.use_model

    def _is_only_in_file(self, finding: Finding) -> bool:
        return finding.key in self._in_file and self._store.note(finding.key) is None

    def _new_among(self, insights: Iterable[Insight], known: Sequence[Insight]) -> Iterator[Insight]:
        """Yield the insights that the file lacks.

        A known finding is written again only as an `update`: by a model after code, or with `again`.
        """
        identities = {insight.identity for insight in known}
        authors = {(insight.finding, insight.source_stage): insight.details.get("by") for insight in known}
        for insight in insights:
            author = insight.finding and authors.get((insight.finding, insight.source_stage))
            improves = insight.details.get("by") != BY_CODE and (self._config.again or author == BY_CODE)
            if insight.identity not in identities and (not author or improves):
                identities.add(insight.identity)
                yield replace(insight, action="update") if author else insight


def note_by_code(finding: Finding, state: State) -> Note:
    """Return a note that words a finding without a model, if code can."""
    moment = finding.moment
    return Note(
        state, finding.times, None if _needs_a_model(moment) else moment.describe(), moment.insight_kind
    )


def _needs_a_model(moment: Moment) -> bool:
    """Whether only a model can word a moment, as with a summary or with what a model has noticed."""
    return moment.kind == "summary" or bool(moment.noticed)


def _has_no_remedy(finding: Finding) -> bool:
    """Whether a finding has no fix, no words of the user's and no model's account, and so can only warn."""
    moment = finding.moment
    return not moment.fix and not moment.is_correction and not moment.noticed


def _as_note(insight: Insight) -> Note:
    by = str(insight.details.get("by", BY_CODE))
    state: State = "stated" if by == BY_CODE else "distilled"
    return Note(state, 0, insight.insight, str(insight.details.get("kind", "")), by)


def _as_insights(finding: Finding, note: Note | None) -> Iterator[Insight]:
    """Yield the note's insight once for each stage in which the finding occurred."""
    if note is None or note.text is None:
        return
    for stage in dict.fromkeys(citation.stage for citation in finding.citations):
        citations = [
            {
                "transcript": citation.transcript,
                "steps": sorted({*citation.steps, *note.steps.get(citation.transcript, ())}),
            }
            for citation in finding.citations
            if citation.stage == stage
        ]
        details = {
            "kind": note.kind,
            "moment": finding.moment.kind,
            "citations": citations[:_MAX_CITATIONS],
            "occurrences": finding.times,
            "wasted_steps": finding.wasted,
            "by": note.by,
            "finding": finding.key,
        }
        moment = finding.moment
        evidence = "" if note.by == BY_CODE else moment.describe()
        further = {"evidence": evidence, "command": moment.command, "error": moment.error}
        details |= {name: text for name, text in further.items() if text}
        yield Insight(moment.entity, note.text, stage, details=details)
