"""A moment that matters in a transcript, and the findings that equal moments add up to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from hardwon.core.data import digest

MomentKind = Literal["failure", "repetition", "correction", "refusal", "assumption", "giving up", "summary"]


@dataclass(frozen=True)
class Moment:
    """Its texts are masked and clipped, so it may be stored and sent."""

    kind: MomentKind
    entity: str
    attempt: str = ""
    error: str = ""
    tries: int = 1
    between: str = ""
    """What was done after the failure and before `fix`."""
    fix: str = ""
    """The attempt that worked."""
    unchanged: bool = False
    """Whether `fix` is the very attempt that failed."""
    said: str = ""
    """The user's or the agent's words."""
    task: str = ""


@dataclass(frozen=True)
class Occurrence:
    id: str
    """The same in a copy or a fork of the transcript."""
    steps: tuple[int, ...]
    wasted: int
    at: str | None = None
    times: int = 1
    """The failed tries. In a very long transcript, the last occurrence also stands for all further ones."""


@dataclass
class Sighting:
    """One kind of moment in one transcript. `moment` is the first occurrence, or the first with a fix."""

    signature: str
    moment: Moment
    occurrences: list[Occurrence]


@dataclass(frozen=True)
class Citation:
    transcript: str
    stage: str
    steps: tuple[int, ...]


@dataclass
class Finding:
    """The same moment across transcripts."""

    signature: str
    moment: Moment
    occurrences: dict[str, Occurrence] = field(default_factory=dict)
    citations: list[Citation] = field(default_factory=list)
    """The first is where `moment` stands."""
    transcripts: int = 0
    """Not counting copies."""

    @property
    def key(self) -> str:
        """A failure is news once more when a way past it is first seen."""
        return self.key_if(bool(self.moment.fix))

    def key_if(self, fixed: bool) -> str:
        return digest(self.signature, fixed)[:20]

    @property
    def times(self) -> int:
        return sum(occurrence.times for occurrence in self.occurrences.values())

    @property
    def wasted(self) -> int:
        return sum(occurrence.wasted for occurrence in self.occurrences.values())


def ranked_findings(sightings: Iterable[tuple[str, str, Sighting]]) -> list[Finding]:
    """From each sighting's transcript, stage and itself. The most wasteful comes first."""
    findings: dict[str, Finding] = {}
    for transcript, stage, sighting in sightings:
        finding = findings.setdefault(sighting.signature, Finding(sighting.signature, sighting.moment))
        finding.transcripts += any(one.id not in finding.occurrences for one in sighting.occurrences)
        for one in sighting.occurrences:  # A fork may have got further than its original.
            finding.occurrences[one.id] = max(
                finding.occurrences.get(one.id, one), one, key=lambda o: o.wasted
            )
        steps = sorted({step for one in sighting.occurrences[:5] for step in one.steps})
        citation = Citation(transcript, stage, tuple(steps))
        if sighting.moment.fix and not finding.moment.fix:
            finding.moment = sighting.moment
            finding.citations.insert(0, citation)
        else:
            finding.citations.append(citation)
    return sorted(findings.values(), key=_rank)


def _rank(finding: Finding) -> tuple[int, int, bool, int]:
    """Among equals, a way out comes first, then a short attempt, which is less often a one-off."""
    return -finding.wasted, -finding.times, not finding.moment.fix, len(finding.moment.attempt)
