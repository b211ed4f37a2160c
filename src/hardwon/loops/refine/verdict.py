"""Reading a critic's verdict. In doubt it is no approval: that costs a round, and a false one ships."""

import re
from dataclasses import dataclass

from hardwon.core.errors import InputError

_MARKUP = r"[\s*_#`]"
_LABEL = rf"(?:(?:my|final|overall)\s+)*(?:verdict|decision|status|result|conclusion){_MARKUP}*:"
_FENCED = re.compile(r"^\s*(```|~~~).*?(?:^\s*\1|\Z)|<(draft|task)>.*?(?:</\2>|\Z)", re.DOTALL | re.MULTILINE)
_QUOTED = re.compile(r'^[ \t]*>.*|"[^"]*"|“[^”]*”|«[^»]*»|(?<!\w)[\'‘][^\'’\n]*[\'’](?!\w)', re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!。])[*_]*\s+|\n")
_NEGATION = (
    r"(?:\bnot|n['’]t|\bcannot|\bnever|\bno|\b(?:un|dis|non)-?)(?:[\s*_]+(?:yet|be|been|being|\w+ly))*[\s*_]*"
)
_HEDGE = re.compile(
    r"\b(?:but|however|though|although|if|once|unless|until|after|provided|pending|except|assuming|subject|"
    r"conditional\w*|only|must|should|needs?|fix|wait|actually|wrong|not)\b|n['’]t\b|\?|\bno\W*$",
    re.IGNORECASE,
)
_LEADS_ON = re.compile(
    r"(?::|\b(?:be|been|is|was|get|as|say|says|reply|write|with|or))[\s*_]*$", re.IGNORECASE
)


@dataclass(frozen=True)
class Keywords:
    approve: str = "APPROVED"
    revise: str = "REVISION NEEDED"

    def __post_init__(self) -> None:
        words = [word.strip(" :").casefold() for word in (self.approve, self.revise)]
        if not all(words) or words[0] == words[1] or "\n" in self.approve + self.revise:
            raise InputError("The two keywords have to differ, and each needs one line of text.")


@dataclass(frozen=True)
class Review:
    approved: bool
    feedback: str


def read_verdict(review: str, draft: str = "", keywords: Keywords = Keywords()) -> Review:
    """Approval is the keyword standing alone, first or last, in the critic's own words and unopposed."""
    approve, revise = _pattern(keywords.approve), _pattern(keywords.revise)
    review = review.replace("\r\n", "\n").strip()
    if re.fullmatch(rf"(?:```\w*\n)?{_alone(approve)}", review, re.IGNORECASE):
        return Review(True, "")
    own = _own_words(review, draft, approve)
    approved = _states(own, approve) and not _opposes(own, approve, revise)
    return Review(approved, _without_marker(review, approve if approved else revise))


def _pattern(keyword: str) -> str:
    words = r"[\s_]+".join(map(re.escape, keyword.strip(" :").split()))
    return rf"(?<![A-Za-z0-9]){words}(?![A-Za-z0-9])"


def _alone(keyword: str) -> str:
    """The keyword with nothing but markup, a label or a tick around it."""
    around = r"[\s*_#`\[\]✅✔✓👍\ufe0f]*"
    return rf"{around}(?:{_LABEL}{around})?{keyword}{around}(?:[.!。]+{around})?"


def _own_words(review: str, draft: str, approve: str) -> str:
    """The review with whatever it quotes blanked out."""
    own = _QUOTED.sub("…", _FENCED.sub("…", review))
    if not re.search(approve, draft, re.IGNORECASE):
        return own
    # An echo has no quotation marks. Any sentence that the draft has too may be one.
    echoes = {_bare(sentence) for sentence in _SENTENCE_END.split(draft.replace("\\n", "\n"))}
    return "\n".join("…" if _bare(one) in echoes else one for one in _sentences(own))


def _states(own: str, approve: str) -> bool:
    *earlier, last = _sentences(own) or [""]
    if re.fullmatch(_alone(approve), last, re.IGNORECASE):
        lead = earlier[-1] if earlier else ""
        return not _LEADS_ON.search(lead) or bool(re.search(rf"{_LABEL}{_MARKUP}*$", lead, re.IGNORECASE))
    opening = re.match(rf"{_alone(approve)}(?:(?<=[.!。\n])|(?<=[.!][\s*])|[:–—]|- )", own, re.IGNORECASE)
    return opening is not None and not _HEDGE.search(own[opening.end() :])


def _opposes(own: str, approve: str, revise: str) -> bool:
    negated = _NEGATION + approve.removeprefix("(?<![A-Za-z0-9])")
    # One keyword may hold the other, as NO CHANGES does CHANGES; the longer match wins.
    longest_first = sorted([f"(?P<revise>{revise})", approve], key=len, reverse=True)
    mentions = re.finditer(
        "|".join([rf"\bno\s+(?:further\s+)?{revise}(?!\s*:)", *longest_first]), own, re.IGNORECASE
    )
    return bool(re.search(negated, own, re.IGNORECASE)) or any(mention["revise"] for mention in mentions)


def _without_marker(review: str, keyword: str) -> str:
    markup = r"[ \t*_#`]*"
    marker = (
        rf"{markup}(?:{_LABEL}{markup})?{keyword}[*_`]*(?:[ \t]*[:：.!–—-][*_`]*(?=\s|$)|[:：]|[ \t]*$)[ \t]*"
    )
    stripped = re.sub(rf"(?:^|(?<=[.!?] )){marker}", "", review, flags=re.IGNORECASE | re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", stripped).strip()


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip(" \t*_-")]


def _bare(sentence: str) -> str:
    return re.sub(r"[\W_]+", " ", sentence).strip().casefold()
