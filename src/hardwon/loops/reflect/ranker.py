"""The ranker: a strong model merges findings that say the same, and orders them by their worth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from hardwon.loops.reflect.findings import Finding
from hardwon.models.model import Model
from hardwon.models.prompts import load_prompt

_CHARS_PER_ENTRY = 500
_MAX_CANDIDATES = 200
_MAX_KNOWN = 60
_UNRATED = 1


# The reply's schema. A docstring on either class would become part of the request, and of its journal key.
class Group(BaseModel):
    numbers: list[int]
    worth: int


class Groups(BaseModel):
    groups: list[Group]


@dataclass(frozen=True)
class Ranking:
    """What the model made of the candidates. Findings are named by their signatures."""

    merges: dict[str, str] = field(default_factory=dict)
    """For each finding that repeats another, that other."""
    places: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The worth of each finding that stays, and its place in the model's list."""

    def is_worthless(self, finding: Finding) -> bool:
        """Return whether the model saw nothing to learn in a finding."""
        return self.places.get(finding.signature, (_UNRATED, 0))[0] <= 0

    def order(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return findings best first. Those that the model did not rate keep their order."""

        def place(finding: Finding) -> tuple[bool, int, int]:
            worth, position = self.places.get(finding.signature, (_UNRATED, len(self.places)))
            return not finding.is_repeated_correction, -worth, position

        return sorted(findings, key=place)


@dataclass(frozen=True)
class _Entry:
    finding: Finding
    text: str
    folder: str
    about: str = ""
    known: bool = False


async def rank(
    model: Model,
    candidates: Sequence[Finding],
    known: Sequence[tuple[Finding, str]],
    folders: Mapping[str, str],
) -> Ranking:
    """Have the model group and order candidates. Raises `UnusableReply`.

    `known` are the findings that have an insight already, each with its text. `folders` has the names by
    which to tell the projects of transcripts apart.
    """

    def folder(finding: Finding) -> str:
        return folders.get(finding.citations[0].transcript, "")

    fitting = model.profile.characters(0.5, 10**6) // _CHARS_PER_ENTRY
    known = known[: min(_MAX_KNOWN, fitting // 4)]
    entries = [_Entry(finding, text, folder(finding), known=True) for finding, text in known]
    # What a reader noticed has been paid for, and corrections can only be merged here, so both get a place.
    first = sorted(
        candidates, key=lambda finding: not (finding.moment.noticed or finding.moment.is_correction)
    )
    transcripts: dict[str, int] = {}
    for finding in first[: min(_MAX_CANDIDATES, fitting - len(entries))]:
        entries.append(
            _Entry(finding, finding.moment.describe(), folder(finding), _about(finding, transcripts))
        )
    reply = await model.typed(load_prompt(__package__, "ranker").render(entries=entries), Groups)
    return _as_ranking(reply, dict(enumerate(entries, 1)))


def _about(finding: Finding, transcripts: dict[str, int]) -> str:
    citation = finding.citations[0]
    number = transcripts.setdefault(citation.transcript, len(transcripts) + 1)
    by = "a reader" if finding.moment.noticed else "code"
    steps = f"steps {min(citation.steps)}-{max(citation.steps)}"
    return f"{finding.moment.kind}, by {by}, {finding.times}x, transcript {number}, {steps}"


def _as_ranking(reply: Groups, entries: Mapping[int, _Entry]) -> Ranking:
    ranking, left = Ranking(), dict(entries)
    for group in reply.groups:
        members = [left.pop(number) for number in group.numbers if number in left]
        if not members:
            continue
        head = min(members, key=_claim_to_lead)
        ranking.places[head.finding.signature] = group.worth, len(ranking.places)
        # Findings with nothing to learn stay apart, so that the report does not add up unrelated ones.
        for member in members:
            if member.known or member is head:
                continue
            if group.worth > 0 or head.known:
                ranking.merges[member.finding.signature] = head.finding.signature
            else:
                ranking.places[member.finding.signature] = group.worth, len(ranking.places)
    return ranking


def _claim_to_lead(entry: _Entry) -> tuple[bool, bool, bool, bool]:
    """Return a key that is lowest for the entry into which its group is merged.

    A known finding keeps its insight. One that code found is found again later without a model.
    """
    moment = entry.finding.moment
    return not entry.known, not moment.is_correction, moment.kind == "summary", bool(moment.noticed)
