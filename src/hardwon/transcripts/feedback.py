"""Feedback on a trace, and what it means: how good the answer was, and whether a person said so.

No platform records a score's range or direction with it. Both are read from its name, its label and the
values that it has in the whole export, unless the user states them.
"""

import math
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from hardwon.core.data import Json, as_text
from hardwon.core.text import plain_emoji

Author = Literal["person", "model", "code", "unknown"]
Scope = Literal["trace", "span", "conversation"]

BAD = 0.5
"""A score of this or less is a failure."""

_MAX_NAMES = 1000


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_GOOD_LABELS = _set(
    "good correct pass passed positive up thumbsup upvote like liked helpful approved accepted 👍 "
    "excellent great accurate satisfied"
)
_BAD_LABELS = _set(
    "bad incorrect wrong fail failed negative down thumbsdown dislike disliked unhelpful nothelpful "
    "notcorrect rejected 👎 hallucinated unfaithful irrelevant toxic unsafe downvote poor verypoor verybad "
    "terrible awful unacceptable inaccurate dissatisfied unsatisfied"
)
_HARMLESS_LABELS = _set("factual faithful grounded relevant nontoxic safe")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_HARM = re.compile(
    r"\b(?:hallucinat|toxic|harmful|bias|unsafe|error|fail|incorrect|wrong|bad\b|dislike|down\b|downvote|refus"
    r"|violat|frustrat|jailbreak|injection|pii\b|leak|flagged|escalat|unhelpful|malicious|reject|distance)"
)
_DECIMAL_COMMA = re.compile(r"-?(?:0,\d+|\d+,(?!\d{3}$)\d+)")
"""As a spreadsheet may save a number. `1,250` could also be over a thousand."""
_NEGATIONS = _set("no non not without")
_MEASURES = _set("cost latency duration time seconds ms tokens token length count words turns steps")
_VOTES = _set("thumb thumbs vote upvote downvote like liked dislike disliked stars star csat")
_PEOPLE = _set("user users human customer")
_OPINIONS = _set("feedback rating score approved approval accepted verdict review label annotation grade")
"""What a user gives. `user_satisfaction`, by contrast, is as often a model's estimate."""
_VERDICTS = (_VOTES | _OPINIONS) | _set(
    "quality correct correctness accuracy accurate helpful helpfulness satisfaction good pass passed "
    "success up"
)
_FROM_ONE = _set("rating csat satisfaction")
"""Scores of which 1 may be the worst, as one star, or the best, as a thumb up."""
_FILLERS = _PEOPLE | _set("is was overall answer response output final explicit expert manual end qa q a")


@dataclass(frozen=True)
class Feedback:
    """One score, vote, comment or correction."""

    name: str
    """What was judged, such as `correctness`."""
    value: Json = None
    """The number, truth value or word, as the platform has it."""
    comment: str = ""
    """Why, in the words of whoever gave it."""
    source: Author = "unknown"
    """Who gave it."""
    label: str = ""
    """A word that the platform has beside a number, such as `hallucinated`."""
    correction: Json = None
    """The answer that should have been given."""
    scope: Scope = "trace"
    """Whether it is about the trace's answer, a span on the way, or the whole conversation."""
    is_summary: bool = False
    """Whether it is only the average of the feedback with this name, which an export may also hold."""
    score: float | None = None
    """From 0 for the worst to 1 for the best, or None if that cannot be told. `Scales` fills it in."""
    is_verdict: bool = False
    """Whether it judges the answer as a whole, and not one side of it. `Scales` fills it in."""

    @property
    def number(self) -> float | None:
        """Its value as a number, if it is one. True and `yes` are 1."""
        value = self.value
        if isinstance(value, str):
            text = value.strip().lower()
            value = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else _TRUTH.get(text, text)
        with suppress(TypeError, ValueError, OverflowError):
            return number if math.isfinite(number := float(value)) else None
        return None

    @property
    def is_bad(self) -> bool:
        """Whether it says that something went wrong."""
        return self.correction is not None if self.score is None else self.score <= BAD

    def __str__(self) -> str:
        value = f"{self.value:g}" if isinstance(self.value, float) else self.value
        shown = ", ".join(
            dict.fromkeys(as_text(part) for part in (value, self.label) if part not in (None, ""))
        )
        about = {"span": " (of one step)", "conversation": " (of the conversation)"}.get(self.scope, "")
        head = f"{self.name}{about}: {shown}" if shown else f"{self.name}{about}"
        return f"{head}. {self.comment}" if self.comment else head


class Scale(NamedTuple):
    """The ends of a score's range."""

    worst: float
    best: float

    def __str__(self) -> str:
        return f"{self.worst:g} is worst and {self.best:g} is best"


@dataclass
class Scales:
    """Gives feedback its meaning. Show it all of an export's feedback with `observe`, then call `read`."""

    stated: Mapping[str, Scale] = field(default_factory=dict)
    """The ranges that the user stated, by the score's name."""
    human: Collection[str] = ()
    """The names of the scores that the user says are people's verdicts."""
    names: dict[str, tuple[float, float] | None] = field(default_factory=dict)
    """Each name that was seen, with its lowest and highest number if it has any."""

    def observe(self, feedback: Feedback) -> None:
        """Take note of a value."""
        if feedback.name in self.names or len(self.names) < _MAX_NAMES:
            seen = self.names.setdefault(feedback.name, None)
            if (number := feedback.number) is not None and not _is_truth(feedback.value):
                low, high = seen or (number, number)
                self.names[feedback.name] = min(low, number), max(high, number)

    def read(self, feedback: Feedback) -> Feedback:
        """Return the feedback with its score, and with its source if its name tells that."""
        words, stated = _words(feedback.name), feedback.name in self.human
        is_general = bool(words & _VERDICTS) and words <= _VERDICTS | _FILLERS | {"down", "fail", "bad"}
        is_vote = is_general and bool(words & (_VOTES | {"human"}) or (words & _PEOPLE and words & _OPINIONS))
        by_a_person = (stated and feedback.source != "model") or (is_vote and feedback.source == "unknown")
        # Nobody has approved an answer just by not giving it a thumb down.
        is_verdict = stated or (is_general and not _is_harm(feedback.name)) or _label(feedback) == "approved"
        source = "person" if by_a_person else feedback.source
        return replace(feedback, score=self._score(feedback), source=source, is_verdict=is_verdict)

    def scale(self, name: str) -> Scale | None:
        """Return the range of the numbers with this name, or None if it cannot be told."""
        if name in self.stated:
            return self.stated[name]
        words, (low, high) = _words(name), self.names.get(name) or (0, 1)
        if is_measure(name) or (low == high == 1 and words & _FROM_ONE):
            return None
        ranges = [] if words & {"star", "stars"} else [(0, 1)]
        if words & _VERDICTS:
            ranges += [(-1, 1)] if low < 0 else [(1, 5), (0, 5), (0, 10), (0, 100)]
        ends = next((ends for ends in ranges if ends[0] <= low and high <= ends[1]), None)
        return ends and Scale(*(reversed(ends) if _is_harm(name) else ends))

    def notes(self) -> list[str]:
        """Return sentences on the scores that were not read as 0 for the worst and 1 for the best."""
        scales = {
            name: self.scale(name) for name, seen in self.names.items() if seen and name not in self.stated
        }
        guessed = [f"{name} as if {scale}" for name, scale in scales.items() if scale and scale != (0, 1)]
        unknown = [name for name, scale in scales.items() if not scale]
        notes = [f"Read the score {guess}." for guess in guessed[:8]]
        if unknown:
            notes.append(f"Not used as scores, since their range is not known: {', '.join(unknown[:8])}.")
        return notes

    def _score(self, feedback: Feedback) -> float | None:
        number, label, name = feedback.number, _label(feedback), feedback.name
        if number is None or name not in self.stated:
            # `positive` means that a detector found something, and says nothing of quality for a sentiment.
            is_finding = label in ("positive", "negative") and not _words(name) & _VERDICTS
            if not is_finding and label in _GOOD_LABELS | _HARMLESS_LABELS | _BAD_LABELS:
                return float(label not in _BAD_LABELS)
        if number is None:
            return None if label not in _TRUTH else self._score(replace(feedback, value=label, label=""))
        if _is_truth(feedback.value):
            stated = self.stated.get(name)
            return 1 - number if (stated.worst > stated.best if stated else _is_harm(name)) else number
        scale = self.scale(name)
        return scale and round(min(1.0, max(0.0, (number - scale.worst) / (scale.best - scale.worst))), 6)


def _is_truth(value: Json) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and value.strip().lower() in _TRUTH)


def _label(feedback: Feedback) -> str:
    text = feedback.label or (feedback.value if isinstance(feedback.value, str) else "")
    return re.sub(r"[\s_-]+", "", plain_emoji(text[:40].lower()))


def is_measure(name: str) -> bool:
    """Whether a name is that of a cost, a time or a count, which says nothing of quality."""
    return bool(_words(name) & _MEASURES)


@lru_cache(maxsize=_MAX_NAMES)
def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=_MAX_NAMES)
def _is_harm(name: str) -> bool:
    """Whether more of it is worse, as with `toxicity`. Not so `no_toxicity` and `pass_fail`."""
    words = _words(name)
    if _HARM.search(" ".join(words)):
        return words.isdisjoint({*_NEGATIONS, "free", "up", "like", "pass", "good"})
    return not words.isdisjoint(_NEGATIONS)
