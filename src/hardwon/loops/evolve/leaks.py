"""Noticing that a change quotes the held-out cases. A `--worker` has no sandbox, so it could find them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hardwon.cases.splits import Splits
from hardwon.core.data import Json, texts_in

_PLAIN_TEXT = re.compile(r"[^\W_](?:[^\W_]| (?! )){6,}[^\W_]")
"""Eight or more letters, digits and single spaces, which need no escape in any programming language."""
_FEWEST_QUOTES, _SHARE_QUOTED = 3, 0.1
"""A model may hit on the words of a few short cases by itself."""
_MOST_CASES = 1000


@dataclass(frozen=True)
class HeldOutText:
    """A passage of each validation and test case that no training case holds."""

    passages: frozenset[str]

    @classmethod
    def of(cls, splits: Splits) -> "HeldOutText":
        """Choose the longest passage of each held-out input."""
        known = "\n".join(
            passage for case in splits.train for passage in _passages([case.input, case.expected])
        )
        held_out = [*splits.validation[:_MOST_CASES], *splits.test[:_MOST_CASES]]
        longest = (max(_passages(case.input), key=len, default="") for case in held_out)
        return cls(frozenset(passage for passage in longest if passage and passage not in known))

    def is_quoted(self, text: str, beyond: str) -> bool:
        """Whether `text` holds more passages than chance explains, apart from those that `beyond` holds."""
        text, beyond = text.casefold(), beyond.casefold()
        quoted = sum(passage in text and passage not in beyond for passage in self.passages)
        return quoted >= max(_FEWEST_QUOTES, _SHARE_QUOTED * len(self.passages))


def _passages(value: Json) -> Iterator[str]:
    for text in texts_in(value):
        yield from _PLAIN_TEXT.findall(text[:10_000].casefold())
