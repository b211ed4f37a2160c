"""The strategy that edits the agent's instructions, with small edits that a person can read as a diff."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from hardwon.core.lesson import instructions_hash, lesson_id
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.evidence import most_similar
from hardwon.loops.learn.roles import ask_about, briefing
from hardwon.loops.learn.strategy import Batch, Strategy, Training
from hardwon.models.prompts import load_prompt
from hardwon.playbook import Delta, Lesson
from hardwon.runs.events import Notice

MOST_EDITS = 6
_MOST_ADDED = 4000
"""The characters by which a run may lengthen the instructions, unless they were longer than that."""
_LEAST_KEPT = 0.5
_SHORT = 400
"""Instructions of fewer characters may be rewritten whole."""
_FAILURES_TRIED, _PASSES_TRIED = 8, 4


# These have no docstrings, because a docstring would be sent to the model as part of the schema.
class Edit(BaseModel):
    reason: str = ""
    old: str
    new: str


class Edits(BaseModel):
    edits: list[Edit]


class EditedInstructions(Strategy):
    """The Editor replaces passages of the instructions. An edit stays unless its trial makes cases worse."""

    name = "instructions"
    roles = ("editor",)

    def continues(self, delta: Delta, training: Training) -> bool:
        return delta.after.replaces is not None

    async def improve(self, candidate: Candidate, batch: Batch, training: Training) -> Candidate:
        earlier = candidate.draft.edited_instructions(training.instructions)
        text = earlier.tactic if earlier else mask(training.instructions)
        if len(text) > training.prompt_limits("editor").instructions:
            training.note_once(
                "The instructions are too long for the Editor's context, so they are not edited."
            )
            return candidate
        prompt = load_prompt(__package__, "editor").render(
            **briefing(training, "editor", batch, training.in_use.draft) | {"instructions": text},
            rejected=training.guards.rejected_edits,
            placeholders=training.placeholders,
            most_edits=MOST_EDITS,
            most_characters=_longest(training.instructions),
        )
        reply = await ask_about(training, "editor", prompt, batch, Edits, None)
        edited, applied = _apply(training, text, reply.edits)
        if edited == text:
            return candidate
        changed = candidate.apply([Delta(earlier, _record(training, earlier, edited))])
        if await _does_harm(training, candidate, changed, batch):
            for edit in applied:
                training.guards.reject_edit(
                    _describe(edit), "its trial made training cases worse", for_good=True
                )
            return candidate
        reasons = " ".join(one_line(mask(edit.reason), 150) for edit in applied)
        training.run.emit(Notice(f"The instructions were edited. {reasons}".strip()))
        return changed


def _apply(training: Training, text: str, edits: Sequence[Edit]) -> tuple[str, list[Edit]]:
    """Return the text with the edits that stay within the bounds, and those edits."""
    applied: list[Edit] = []
    for edit in edits:
        new = mask(training.run.redact(edit.new))
        edited = (text.replace(edit.old, new) if edit.old else f"{text}\n\n{new.strip()}").strip()
        if objection := _objection(training, edit, text, edited, len(applied)):
            training.guards.reject_edit(_describe(edit), objection)
        else:
            text, applied = edited, [*applied, edit]
    return text, applied


def _objection(training: Training, edit: Edit, text: str, edited: str, so_far: int) -> str | None:
    original = training.instructions
    objections = {
        f"one batch makes at most {MOST_EDITS} edits": so_far >= MOST_EDITS,
        "its old text is not in the instructions exactly once": edit.old and text.count(edit.old) != 1,
        "it was rejected before": _describe(edit) in training.guards.rejected_edits,
        "it would lose a placeholder": any(name not in edited for name in training.placeholders),
        "it would remove too much": not edited or _SHORT < len(original) > len(edited) / _LEAST_KEPT,
        "it would make the instructions too long": len(edited) > _longest(original),
        "it quotes a case": training.guards.quotes(edit.new),
    }
    return next((objection for objection, holds in objections.items() if holds), None)


async def _does_harm(training: Training, before: Candidate, after: Candidate, batch: Batch) -> bool:
    failures = batch.failures[:_FAILURES_TRIED]
    episodes = [*failures, *most_similar(batch.passes, failures, _PASSES_TRIED)]
    attempts = [(side, episode) for episode in episodes for side in (before, after)]
    answers = await training.answer(attempts, "trial of edited instructions")
    pairs = zip(answers[::2], answers[1::2], strict=True)
    known = [(old.score, new.score) for old, new in pairs if not old.refused]
    return sum(new for _, new in known) < sum(old for old, _ in known)


def _record(training: Training, earlier: Lesson | None, text: str) -> Lesson:
    provenance = {"source": "learn", "run": training.run.id, "model": str(training.run.models["editor"].spec)}
    if earlier:
        return replace(earlier, tactic=text, provenance=provenance)
    id, replaces = lesson_id(f"{training.run.id}/instructions"), instructions_hash(training.instructions)
    return Lesson(id, text, "instructions", provenance=provenance, replaces=replaces)


def _longest(original: str) -> int:
    return len(original) + max(_MOST_ADDED, len(original))


def _describe(edit: Edit) -> str:
    old, new = one_line(mask(edit.old), 120), one_line(mask(edit.new), 160)
    return f'replace "{old}" with "{new}"' if edit.old else f'add "{new}"'
