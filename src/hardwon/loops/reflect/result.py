"""What `reflect` returns."""

from dataclasses import asdict, dataclass, field

from hardwon.core.data import Json
from hardwon.core.insight import Insight
from hardwon.core.usage import Usage
from hardwon.loops.learn.result import LearnReport
from hardwon.loops.reflect.findings import Citation, Finding
from hardwon.playbook.observations import Recurrence
from hardwon.runs.refusals import RefusedCase


@dataclass(frozen=True)
class Problem:
    """One thing that went wrong, and how often."""

    finding: str
    """The finding's id, which its insights and lessons also carry."""
    kind: str
    """`failure`, `repetition`, `correction`, `refusal`, `assumption`, `giving up` or `feedback`."""
    entity: str
    """The program or tool that it concerns."""
    what: str
    """What happened, in a sentence or two. A model wrote them only if it found the problem."""
    occurrences: int
    """How often it happened."""
    transcripts: int
    """In how many transcripts it happened, not counting copies."""
    wasted_steps: int
    """How many steps it wasted in all."""
    citations: list[Citation]
    """Up to 10 transcripts that show it, with the steps."""
    headline: str = ""
    """`what` for one line of a table, with long calls and errors shortened."""

    @classmethod
    def of(cls, finding: Finding) -> "Problem":
        """Summarise a finding."""
        moment = finding.moment
        counts = finding.times, finding.transcripts, finding.wasted
        about = finding.key, moment.kind, moment.entity, moment.describe()
        return cls(*about, *counts, finding.citations[:10], moment.headline())


@dataclass(frozen=True)
class ReflectReport:
    """What `reflect` found in the transcripts, and what it wrote."""

    run: str
    """The run's id."""
    added: int
    """The number of lines that were appended to the file. An insight has one for each stage in which it
    occurred, and so has each missing stage.
    """
    duplicates: int
    """The number of lines that were not appended, because the file already had them."""
    missing: int
    """The number of stages or paths that gave no usable transcript."""
    path: str
    """The path of `learnings.jsonl`."""
    insights: list[Insight]
    """The insights that were appended."""
    problems: list[Problem]
    """What went wrong in all the transcripts, including those read before. Repeated corrections come
    first, and then what wasted most.
    """
    transcripts: int
    """The number of transcripts."""
    steps: int
    """The number of steps in them."""
    new_steps: int
    """The number of steps that no earlier run had read."""
    bad_lines: int
    """The number of lines that could not be read."""
    left_out: int
    """The number of findings that have no insight yet, because they were not among the `top`."""
    dropped: int
    """The number of the model's insights that cited or quoted something that was not in the finding."""
    looked_in: list[str]
    """The paths that were searched for transcripts."""
    usage: Usage
    """The model calls, tokens and cost, including those of `learned`."""
    stopped: str | None
    """Why the budget ended the run early, if it did."""
    returns: list[Recurrence]
    """For each live lesson whose failure is known, how often it occurred before and since."""
    learned: LearnReport | None = None
    """With `learn=True`, the lessons that were proposed."""
    refused: list[RefusedCase] = field(default_factory=list)
    """The findings that a provider refused to read. They have no insight, and count as left out."""
    unknown_records: int = 0
    """The number of records that no reader understood."""
    blind_spots: list[str] = field(default_factory=list)
    """A sentence for each reason why `problems` may be incomplete, such as records that were not read."""
    unread: int = 0
    """The number of passages that a strong model has not read, because of `top` or the budget."""

    def to_json(self) -> dict[str, Json]:
        """Return the report as `--json` prints it."""
        return asdict(self) | {"insights": [insight.to_json() for insight in self.insights]}
