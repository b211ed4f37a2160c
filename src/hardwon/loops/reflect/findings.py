"""Moments that matter in a transcript, and the findings that equal moments add up to.

`Moment`, `Occurrence` and `Sighting` are stored, so their field names must not change.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from hardwon.core.data import digest
from hardwon.core.text import clip
from hardwon.loops.reflect.phrases import key_words, say_the_same

MomentKind = Literal[
    "failure",
    "repetition",
    "correction",
    "refusal",
    "assumption",
    "giving up",
    "summary",
    "idiom",
    "feedback",
]
InsightKind = Literal["false_assumption", "tool_failure", "successful_strategy"]

_SOMETHING_MISSING = re.compile(
    r"(?i)not found|no such|no module named|does not exist|cannot find|has no attribute|not defined"
)


@dataclass(frozen=True)
class Moment:
    """Something that an agent could learn from, such as a failed call. Its texts are masked and clipped."""

    kind: MomentKind
    entity: str
    """The program or tool that it concerns."""
    attempt: str = ""
    """The call that failed, or was repeated, refused or corrected."""
    error: str = ""
    """The most informative line of the failed call's output."""
    tries: int = 1
    """How often the call was made."""
    between: str = ""
    """What the agent did after the failure and before `fix`."""
    fix: str = ""
    """The call that worked."""
    unchanged: bool = False
    """Whether `fix` is the very call that failed."""
    said: str = ""
    """The user's or the agent's words, or the feedback."""
    task: str = ""
    """What the user had asked for."""
    command: str = ""
    """The shell command that failed, or was refused or corrected."""
    red_test: bool = False
    """Whether it is only a test that failed because the code was not right yet."""
    noticed: str = ""
    """If a model found the moment, its account of it."""

    @property
    def is_correction(self) -> bool:
        """Whether the user said what they want done otherwise."""
        return self.kind == "correction" or (self.kind == "refusal" and bool(self.said))

    @property
    def went_wrong(self) -> bool:
        """Whether it is a problem, and not something that worked."""
        return self.kind not in ("summary", "idiom")

    @property
    def insight_kind(self) -> InsightKind:
        """The kind of insight that this is, unless a model says otherwise."""
        if self.fix or not self.went_wrong:
            return "successful_strategy"
        if self.kind in ("failure", "giving up") and not _SOMETHING_MISSING.search(self.error):
            return "tool_failure"
        return "false_assumption"

    def describe(self) -> str:
        """Say what happened. There is no count, so a recurrence reads the same."""
        if self.noticed:
            return self.noticed
        call = f"`{self.attempt}`" if self.attempt else "a tool call"
        match self.kind:
            case "failure":
                return self._describe_failure(call if self.attempt else "A tool call")
            case "repetition":
                return f"{call} was run again and again, with the same result each time."
            case "refusal":
                return f"The user refused {call}" + (f' and said: "{self.said}"' if self.said else ".")
            case "correction":
                after = f" after {call}" if self.attempt else ""
                return f'The user corrected the agent{after}: "{self.said}"'
            case "feedback":
                return f'An answer got bad feedback: "{self.said}"'
            case "assumption":
                return f'An assumption proved false: "{self.said}"'
            case "giving up":
                return f'The agent gave up: "{self.said}"'
            case "summary" | "idiom":
                return f'The agent summed up: "{self.said}"'

    def headline(self) -> str:
        """Say what happened in a line. Long calls are shortened, so that the error has room."""
        attempt, between, fix = (clip(call, 40) for call in (self.attempt, self.between, self.fix))
        error = clip(self.error, 70)
        return replace(self, attempt=attempt, between=between, fix=fix, error=error, tries=1).describe()

    def _describe_failure(self, call: str) -> str:
        failed = f'{call} failed with "{self.error}"' if self.error else f"{call} failed with no output"
        after = f" after `{self.between}`" if self.between else ""
        if not self.fix:
            return f"{failed}.{' Further tries failed in the same way.' if self.tries > 1 else ''}"
        if self.unchanged:
            return f"{failed}, and worked{after or ' when it was tried again unchanged'}."
        if self.fix == self.attempt:
            return f"{failed}, and worked with a small change{after}."
        return f"{failed}. `{self.fix}` worked{after or ' instead'}."


@dataclass(frozen=True)
class Occurrence:
    """One time that a moment occurred."""

    id: str
    """A hash that is the same in a copy or a fork of the transcript."""
    steps: tuple[int, ...]
    """The numbers of the steps that show it."""
    wasted: int
    """How many steps it wasted."""
    at: str | None = None
    """When it occurred, in UTC, if the transcript records the time."""
    times: int = 1
    """The failed tries. In a very long transcript, the last occurrence also counts all further ones."""


@dataclass
class Sighting:
    """All the occurrences of one moment in one transcript."""

    signature: str
    """A hash that is equal for equal moments."""
    moment: Moment
    """The first occurrence, or the first that has a fix."""
    occurrences: list[Occurrence]


@dataclass(frozen=True)
class Citation:
    """The steps of one transcript that show a finding."""

    transcript: str
    """The transcript's path."""
    stage: str
    """The stage that the user named for the transcript, or else its format."""
    steps: tuple[int, ...]
    """The numbers of the steps, as `hardwon transcripts --out` writes them."""


@dataclass
class Finding:
    """All the occurrences of one moment across transcripts."""

    signature: str
    moment: Moment
    occurrences: dict[str, Occurrence] = field(default_factory=dict)
    """The occurrences by their ids."""
    citations: list[Citation] = field(default_factory=list)
    """Where it occurred. `moment` comes from the first of these."""
    transcripts: int = 0
    """The number of transcripts that have it, not counting copies."""
    merged: dict[str, Moment] = field(default_factory=dict)
    """The other moments that say the same, by their signatures."""

    @property
    def accounts(self) -> list[str]:
        """Up to three descriptions of it, from its own moment and the merged ones."""
        moments = [self.moment, *sorted(self.merged.values(), key=lambda moment: not moment.noticed)]
        return list(dict.fromkeys(moment.describe() for moment in moments))[:3]

    @property
    def is_repeated_correction(self) -> bool:
        """Whether the user has had to say it more than once."""
        return self.moment.is_correction and self.times > 1

    @property
    def keys(self) -> list[str]:
        """Every key under which it, or a finding that was merged into it, may have been written."""
        signatures = [self.signature, *self.merged]
        return [digest(signature, fixed)[:20] for signature in signatures for fixed in (True, False)]

    @property
    def key(self) -> str:
        """The finding's id. It changes when a fix is first seen, so that the finding is new again."""
        return digest(self.signature, bool(self.moment.fix))[:20]

    @property
    def times(self) -> int:
        """How often it occurred."""
        return sum(occurrence.times for occurrence in self.occurrences.values())

    @property
    def wasted(self) -> int:
        """How many steps it wasted in all."""
        return sum(occurrence.wasted for occurrence in self.occurrences.values())

    def add(self, transcript: str, stage: str, sightings: Sequence[Sighting]) -> None:
        """Add one transcript's occurrences. Those that a copy or a fork repeats count once."""
        occurrences = _without_second_accounts(sightings)
        self.transcripts += any(occurrence.id not in self.occurrences for occurrence in occurrences)
        for occurrence in occurrences:
            known = self.occurrences.get(occurrence.id)
            if known is None or occurrence.wasted > known.wasted:  # A fork may have got further.
                self.occurrences[occurrence.id] = occurrence
            if known and known.at and occurrence.at:  # A fork may give its own time to what it replays.
                first = min(known.at, occurrence.at)
                self.occurrences[occurrence.id] = replace(self.occurrences[occurrence.id], at=first)
        steps: set[int] = set()
        for sighting in sightings:
            if sighting.signature != self.signature:
                self.merged[sighting.signature] = sighting.moment
            steps.update(step for occurrence in sighting.occurrences[:5] for step in occurrence.steps)
        citation = Citation(transcript, stage, tuple(sorted(steps)))
        own = sightings[0].moment
        if sightings[0].signature == self.signature and own.fix and not self.moment.fix:
            self.moment = own
            self.citations.insert(0, citation)
        else:
            self.citations.append(citation)


def _without_second_accounts(sightings: Sequence[Sighting]) -> list[Occurrence]:
    """Return the occurrences. One that code and a model have both seen counts once, as code counted it."""
    occurrences: list[Occurrence] = []
    for sighting in sorted(sightings, key=lambda sighting: bool(sighting.moment.noticed)):
        counted = {step for occurrence in occurrences for step in occurrence.steps}
        occurrences += [new for new in sighting.occurrences if counted.isdisjoint(new.steps)]
    return occurrences


def rank_findings(sightings: Iterable[tuple[str, str, Sighting]], merges: Mapping[str, str]) -> list[Finding]:
    """Group sightings, each given after its transcript and stage, into findings.

    `merges` has the signatures that a model took for the same as another. Corrections that the user had to
    repeat come first, then the most wasteful findings, and red tests last.
    """
    sightings = list(sightings)
    moments = {sighting.signature: sighting.moment for _, _, sighting in reversed(sightings)}
    heads = _heads([sighting for _, _, sighting in sightings], merges)
    groups: dict[tuple[str, str, str], list[Sighting]] = {}
    for transcript, stage, sighting in sorted(sightings, key=lambda row: row[2].signature in heads):
        head = heads.get(sighting.signature, sighting.signature)
        groups.setdefault((head, transcript, stage), []).append(sighting)
    findings: dict[str, Finding] = {}
    for (head, transcript, stage), group in groups.items():
        finding = findings.setdefault(head, Finding(head, moments[head]))
        finding.add(transcript, stage, group)
    return sorted(findings.values(), key=_rank)


def _heads(sightings: Sequence[Sighting], merges: Mapping[str, str]) -> dict[str, str]:
    """Return, for each signature that is merged, the signature of the finding that it ends up in."""
    present = {sighting.signature for sighting in sightings}
    into = {merged: head for merged, head in merges.items() if merged in present and head in present}
    # The earliest correction leads, so that a finding keeps its key when the user says it again.
    by_code = (sighting for sighting in sightings if not sighting.moment.noticed)
    corrections = [sighting for sighting in by_code if sighting.moment.is_correction]
    leaders: dict[str, frozenset[str]] = {}
    for sighting in sorted(corrections, key=lambda sighting: sighting.occurrences[0].at or "~"):
        if sighting.signature not in leaders and sighting.signature not in into:
            words = key_words(sighting.moment.said)
            if same := next((head for head, other in leaders.items() if say_the_same(words, other)), None):
                into[sighting.signature] = same
            else:
                leaders[sighting.signature] = words
    heads = {}
    for signature in into:
        chain = [signature]
        while chain[-1] in into and into[chain[-1]] not in chain:
            chain.append(into[chain[-1]])
        # Runs that saw different transcripts may have merged two findings into each other.
        head = min(chain[chain.index(into[chain[-1]]) :]) if chain[-1] in into else chain[-1]
        if head != signature:
            heads[signature] = head
    return heads


def _rank(finding: Finding) -> tuple[bool, bool, int, int, bool, int]:
    """Return the key by which findings are sorted.

    Among equals, a finding with a fix comes first, then a short call, which is less often a one-off.
    """
    moment = finding.moment
    first = not finding.is_repeated_correction, moment.red_test
    return *first, -finding.wasted, -finding.times, not moment.fix, len(moment.attempt)
