"""The distiller: a model that words findings from a few lines, and the checks that it invented nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field

from hardwon.core.masking import mask
from hardwon.core.text import printable
from hardwon.loops.reflect.findings import Finding, InsightKind, Moment
from hardwon.models.messages import Prompt
from hardwon.models.model import Model
from hardwon.models.prompts import load_prompt
from hardwon.models.specs import ModelSpec
from hardwon.store.transcripts import Note

ROLE = "distiller"

Item = TypeVar("Item")

_BATCH_SIZE = 5
_MAX_INSIGHT_CHARS = 600
_CODE = re.compile(r"`([^`]+)`")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w-]+")
_WORD = re.compile(r"[^\W\d_]\w+")


# The reply's schema. A docstring on either class would become part of the request, and of its journal key.
class Distilled(BaseModel):
    finding: Annotated[int, Field(json_schema_extra={"minimum": 1})]
    kind: InsightKind
    insight: str | None


class Insights(BaseModel):
    insights: list[Distilled]


def in_batches(findings: Sequence[Item], model: ModelSpec) -> list[Sequence[Item]]:
    """Return the findings for each call. A weak model mixes up the findings of one prompt."""
    size = _BATCH_SIZE if model.profile.strong else 1
    return [findings[start : start + size] for start in range(0, len(findings), size)]


def distiller_prompt(findings: Sequence[Finding]) -> Prompt:
    """Return all that the model is sent about these findings."""
    return load_prompt(__package__, ROLE).render(findings=findings)


async def distil(model: Model, findings: Sequence[Finding]) -> tuple[dict[str, Note], int]:
    """Have the model word the findings. Raises `UnusableReply`.

    Returns the notes by finding key, and the number of the model's insights that failed the checks.
    A note has no text if the model found nothing to learn from the finding.
    """
    reply = await model.typed(distiller_prompt(findings), Insights, items=len(findings))
    numbered = dict(enumerate(findings, 1))
    notes: dict[str, Note] = {}
    for item in reply.insights:
        finding, text = numbered.get(item.finding), insight_text(item)
        if finding is None or (text and not is_grounded(text, finding.moment)):
            continue
        if not text or model.profile.strong or _stays_close(text, finding.moment):
            note = Note("distilled", finding.times, text or None, item.kind, mask(str(model.spec)))
            notes.setdefault(finding.key, note)
    return notes, len(reply.insights) - len(notes)


def insight_text(item: Distilled) -> str:
    """Return a model's insight as one line that is safe to store and print."""
    return printable(" ".join(mask(item.insight or "").split()))


def is_grounded(text: str, moment: Moment, steps: Sequence[str] = ()) -> bool:
    """Return whether all that an insight gives as code is in the evidence, so that none of it is invented."""
    evidence = [*map(str, vars(replace(moment, noticed="")).values()), *steps]
    known = set(_IDENTIFIER.findall(" ".join(evidence).casefold()))
    quoted = {name for code in _CODE.findall(text.casefold()) for name in _IDENTIFIER.findall(code)}
    copies_sample = text in load_prompt(__package__, ROLE).block("sample_reply")
    return (
        len(text) <= _MAX_INSIGHT_CHARS and quoted <= known and not copies_sample and text.count("`") % 2 == 0
    )


def _stays_close(text: str, moment: Moment) -> bool:
    """Whether an insight names the fix, or else keeps to the error's words. A weak model invents causes."""
    if fix := _words(f"{moment.between} {moment.fix}") - _words(moment.attempt):
        return bool(fix & _words(" ".join(_CODE.findall(text))))
    evidence = _words(moment.error or moment.said)
    return bool(evidence) and 2 * len(evidence & _words(text)) >= len(evidence)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
