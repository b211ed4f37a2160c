"""A worker's report. It is free text, read for its headings; no claim in it counts as evidence."""

import re
from dataclasses import dataclass

from hardwon.core.masking import mask
from hardwon.core.text import clip

_HEADING = re.compile(
    r"(?m)^[ \t#*_>-]{0,8}((?i:changes|files|confidence|risks|blocke[rd]))[*_ ]{0,4}(?::[*_]{0,2}|$)"
)
_ITEM = re.compile(r"(?m)^\s*(?:\d[.)]|[-*])\s+")
_ANSWERED = re.compile(r"(?is)\w.*?(?:->|→|=>|\banswer\b\W|[?:—]\s|\.\s)\W*\w")
_NO_BLOCKER = re.compile(
    r"(?i)\W*(?:there (?:is|are) |i (?:have|found) )?"
    r"(?:(?:none|n/?a|nothing|null|not applicable|no (?:\w+ )?(?:block|obstacle|issue)\w*)\b"
    r"|no\s*(?:[.,]|$)|<|$)"
)


@dataclass(frozen=True)
class Report:
    text: str
    changes: str
    complete: bool
    """Whether it gives changes, files, confidence, and three risks that are each answered."""
    blocker: str | None
    """What only the user can lift."""

    @classmethod
    def read(cls, reply: str) -> "Report":
        text = clip(mask(reply), 6000)
        before, *parts = _HEADING.split(text)
        sections = {
            name.lower()[:6]: body.strip() for name, body in zip(parts[::2], parts[1::2], strict=True)
        }
        risks = [risk for risk in _ITEM.split(sections.get("risks", ""))[1:] if _ANSWERED.match(risk)]
        complete = all(sections.get(name) for name in ("change", "files", "confid")) and len(risks) >= 3
        blocker = sections.get("blocke", "").partition("\n\n")[0]
        changes = sections.get("change") or before.strip()
        return cls(text, changes, complete, None if _NO_BLOCKER.match(blocker) else blocker)
