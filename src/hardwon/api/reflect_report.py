"""What `reflect` returns."""

from dataclasses import asdict, dataclass

from hardwon.core.data import Json
from hardwon.core.insight import Insight
from hardwon.core.usage import Usage
from hardwon.loops.learn.report import LearnReport
from hardwon.loops.reflect.moment import Citation, Finding
from hardwon.loops.reflect.returns import Return
from hardwon.loops.reflect.statements import statement


@dataclass(frozen=True)
class Problem:
    """One thing that went wrong, and how often."""

    finding: str
    kind: str
    entity: str
    what: str
    occurrences: int
    transcripts: int
    wasted_steps: int
    citations: list[Citation]

    @classmethod
    def of(cls, finding: Finding) -> "Problem":
        moment = finding.moment
        counts = finding.times, finding.transcripts, finding.wasted
        return cls(
            finding.key, moment.kind, moment.entity, statement(moment), *counts, finding.citations[:10]
        )


@dataclass(frozen=True)
class ReflectReport:
    run: str
    added: int
    """Lines appended, gaps included."""
    duplicates: int
    """Insights that were there already."""
    missing: int
    """Stages that gave nothing usable."""
    path: str
    insights: list[Insight]
    """Those appended."""
    problems: list[Problem]
    """In all the transcripts, old ones too, most wasteful first."""
    transcripts: int
    steps: int
    new_steps: int
    bad_lines: int
    left_out: int
    """Findings that no round has taken up, because of `top`."""
    dropped: int
    """The model's insights that cited or quoted something that was not there."""
    looked_in: list[str]
    usage: Usage
    stopped: str | None
    """Why the budget ended the run early, if it did."""
    returns: list[Return]
    """For each live lesson from a transcript, how often its failure has come back."""
    learned: LearnReport | None = None
    """With `learn`, what that step proposed."""

    def to_json(self) -> dict[str, Json]:
        return asdict(self) | {"insights": [insight.to_json() for insight in self.insights]}
