"""The Distiller words findings as advice. It sees a bounded digest, and can cite only what is in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from hardwon.core.masking import mask
from hardwon.core.text import printable
from hardwon.loops.reflect.moment import Finding, Moment
from hardwon.loops.reflect.statements import InsightKind
from hardwon.models.client import ModelClient
from hardwon.models.exchange import Prompt
from hardwon.models.prompts import load_prompt

ROLE = "distiller"

_LONGEST = 600
_CODE = re.compile(r"`([^`]+)`")
_NAME = re.compile(r"[A-Za-z_][\w-]+")


class Distilled(BaseModel):
    finding: Annotated[int, Field(json_schema_extra={"minimum": 1})]
    kind: InsightKind
    insight: str | None


class Insights(BaseModel):
    insights: list[Distilled]


@dataclass(frozen=True)
class Wording:
    kind: InsightKind
    text: str | None
    """None if the finding teaches nothing."""


def digest_of(findings: Sequence[Finding]) -> Prompt:
    return load_prompt(__package__, ROLE).render(findings=findings)


async def distil(model: ModelClient, findings: Sequence[Finding]) -> tuple[dict[str, Wording], int]:
    """The wordings by finding key, and how many were dropped. Raises `UnusableReply`."""
    reply = await model.typed(digest_of(findings), Insights, items=len(findings))
    wordings: dict[str, Wording] = {}
    small = model.spec.provider == "local"
    numbered = dict(enumerate(findings, 1))
    for one in reply.insights:
        text = printable(" ".join(mask(one.insight or "").split()))
        if (
            (finding := numbered.get(one.finding))
            and _grounded(text, finding)
            and (not text or not small or _faithful(text, finding.moment))
        ):
            wordings.setdefault(finding.key, Wording(one.kind, text or None))
    return wordings, len(reply.insights) - len(wordings)


def _grounded(text: str, finding: Finding) -> bool:
    """Whatever it gives as code has to stand in the finding: an invented command is worse than none."""
    known = set(_NAME.findall(" ".join(map(str, vars(finding.moment).values())).casefold()))
    quoted = {name for code in _CODE.findall(text.casefold()) for name in _NAME.findall(code)}
    echo = text and text in load_prompt(__package__, ROLE).block("sample_reply")
    return len(text) <= _LONGEST and quoted <= known and not echo and text.count("`") % 2 == 0


def _faithful(text: str, moment: Moment) -> bool:
    """The embedded model invents causes. Its wording has to keep to the error, or name the remedy."""

    def names(words: str) -> set[str]:
        return set(re.findall(r"[^\W\d_]\w+", words.casefold()))

    said, quoted = names(text), names(" ".join(_CODE.findall(text)))
    remedy = names(f"{moment.between} {moment.fix}") - names(moment.attempt)
    evidence = names(moment.error or moment.said)
    return bool(remedy & quoted) if remedy else bool(evidence) and 2 * len(evidence & said) >= len(evidence)
