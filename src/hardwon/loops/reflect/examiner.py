"""How a strong model words findings: it sees the steps around each, and may ask to read more."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from hardwon.core.masking import mask
from hardwon.core.tasks import in_thread
from hardwon.loops.reflect.distiller import Distilled, insight_text, is_grounded
from hardwon.loops.reflect.findings import Citation, Finding
from hardwon.loops.reflect.reading import Transcripts
from hardwon.loops.reflect.views import Line, View, fitted, with_requests
from hardwon.models.messages import Prompt
from hardwon.models.model import Model
from hardwon.models.profile import Profile
from hardwon.models.prompts import load_prompt
from hardwon.store.transcripts import Note

MAX_READS = 2
"""How often the model may ask for more steps about one finding."""

_BEFORE, _AFTER = 2, 3
"""How many steps are shown before and after each cited one."""
_MAX_CITED = 10
_MAX_TRANSCRIPTS = 2
_MAX_RANGES = 3
_MAX_RANGE = 20


# The reply's schema. A docstring on these classes would become part of the request, and of its journal key.
class Steps(BaseModel):
    transcript: int
    first: int
    last: int


class Examined(Distilled):
    evidence: list[Steps] = Field(default_factory=list)
    read: list[Steps] = Field(default_factory=list)


class Insights(BaseModel):
    insights: list[Examined]


@dataclass(frozen=True)
class Subject:
    """A finding, with the steps that the model is shown about it."""

    finding: Finding
    views: Sequence[View]

    def numbers(self, ranges: Iterable[Steps]) -> dict[str, set[int]]:
        """Return, by transcript, the numbers of those steps in `ranges` that exist."""
        views, numbers = dict(enumerate(self.views, 1)), dict[str, set[int]]()
        for steps in ranges:
            if view := views.get(steps.transcript):
                first = max(1, steps.first)
                if found := range(first, min(steps.last, view.steps, first + _MAX_RANGE - 1) + 1):
                    numbers.setdefault(view.transcript, set()).update(found)
        return numbers


def chars_per_finding(profile: Profile) -> int:
    """Return how many characters of steps a finding gets, at first and with each further reading."""
    return max(profile.characters(0.01, 24_000), profile.characters(0.04, 3000))


def gather_steps(
    transcripts: Transcripts, findings: Sequence[Finding], profile: Profile
) -> dict[str, Subject]:
    """Gather the steps around each finding, by its key. Each transcript is opened once."""
    wanted: dict[str, set[int]] = {}
    for finding in findings:
        for citation in _shown(finding):
            wanted.setdefault(citation.transcript, set()).update(_around(citation))
    lines = {path: transcripts.lines(path, numbers) for path, numbers in wanted.items()}
    subjects = {}
    for finding in findings:
        citations, views = _shown(finding), []
        for citation in citations:
            path, budget = citation.transcript, chars_per_finding(profile) // len(citations)
            if shown := with_requests(lines[path], _around(citation)):
                views.append(transcripts.view(path, fitted(shown, citation.steps, budget)))
        subjects[finding.key] = Subject(finding, views)
    return subjects


def examiner_prompt(subjects: Sequence[Subject], *, may_read: bool = True) -> Prompt:
    """Return all that the model is sent about these findings."""
    return load_prompt(__package__, "examiner").render(subjects=subjects, may_read=may_read)


async def examine(
    model: Model, transcripts: Transcripts, subjects: Sequence[Subject]
) -> tuple[dict[str, Note], int]:
    """Have the model word the findings, with the further steps that it asks for. Raises `UnusableReply`.

    Returns the notes by finding key, and the number of the model's insights that failed the checks.
    """
    notes: dict[str, Note] = {}
    dropped = 0
    for reads in range(MAX_READS + 1):
        may_read = reads < MAX_READS
        reply = await model.typed(examiner_prompt(subjects, may_read=may_read), Insights, items=len(subjects))
        numbered, undecided = dict(enumerate(subjects, 1)), []
        for item in reply.insights:
            if (subject := numbered.pop(item.finding, None)) is None:
                dropped += 1
            elif may_read and (asked := subject.numbers(item.read[:_MAX_RANGES])):
                undecided.append(await in_thread(_read_on, subject, asked, transcripts, model.profile))
            elif note := _as_note(item, subject, model):
                notes[subject.finding.key] = note
            else:
                dropped += 1
        if not (subjects := undecided):
            break
    return notes, dropped


def _shown(finding: Finding) -> list[Citation]:
    """Return the citations whose steps the model sees: one for each transcript, and none for a copy."""
    distinct = {citation.transcript: citation for citation in finding.citations}
    return list(distinct.values())[: min(_MAX_TRANSCRIPTS, finding.transcripts)]


def _around(citation: Citation) -> set[int]:
    """Return the numbers of the steps around a citation.

    Of many cited steps, the first show the mistake and the last its remedy.
    """
    steps, half = citation.steps, _MAX_CITED // 2
    return {
        near for step in {*steps[:half], *steps[-half:]} for near in range(step - _BEFORE, step + _AFTER + 1)
    }


def _read_on(
    subject: Subject, asked: Mapping[str, set[int]], transcripts: Transcripts, profile: Profile
) -> Subject:
    views = []
    for view in subject.views:
        lines: dict[int, Line] = {line.number: line for line in view.lines}
        if numbers := asked.get(view.transcript):
            with_context = transcripts.lines(view.transcript, numbers).values()
            found = [line for line in with_context if line.number in numbers]
            for line in fitted(found, (), chars_per_finding(profile) // len(asked)):
                if line.number not in lines or len(line.text) >= len(lines[line.number].text):
                    lines[line.number] = line
        views.append(replace(view, lines=[lines[number] for number in sorted(lines)]))
    return replace(subject, views=views)


def _as_note(item: Examined, subject: Subject, model: Model) -> Note | None:
    """Return None if the insight gives as code what the model was not shown."""
    text, finding = insight_text(item), subject.finding
    shown = [f"{line.label} {line.text}" for view in subject.views for line in view.lines]
    if text and not is_grounded(text, finding.moment, shown):
        return None
    evidence = subject.numbers(item.evidence)
    steps = {
        view.transcript: [line.number for line in view.lines if line.number in evidence[view.transcript]]
        for view in subject.views
        if view.transcript in evidence
    }
    return Note("distilled", finding.times, text or None, item.kind, mask(str(model.spec)), steps)
