"""How lessons and deltas are shown."""

from collections.abc import Sequence
from dataclasses import asdict

from hardwon.cli.output import brief, points, say, say_json, say_table
from hardwon.core.data import Json, as_text
from hardwon.core.lesson import is_synthetic
from hardwon.core.text import count
from hardwon.playbook import WRITTEN_TOKENS, Delta, Evidence, Lesson, Playbook

_NOT_FOR_PEOPLE = ("case", "cases", "counts", "insight", "finding", "citations", "when")
_RECALLED = {
    "relevant": "for similar inputs",
    "all": "for every input, while the budget of written lessons holds them all",
    "each label": "when it is the nearest example of a likely answer",
    "pairs": "for similar inputs, beside a similar example with another answer",
}


def summary(lesson: Lesson) -> str:
    """Return a lesson on one line, for a list."""
    if lesson.replaces is not None:
        return "Edited instructions"
    stage = f" [stage {brief(lesson.stage)}]" if lesson.stage else ""
    if lesson.example and lesson.example_only:
        kind = "Synthetic example" if is_synthetic(lesson) else "Example"
        return f"{kind}: {brief(lesson.example.input, 70)} -> {brief(lesson.example.output, 60)}{stage}"
    return (
        brief(lesson.tactic, 200)
        + (" [always]" if lesson.always else "")
        + (" [example]" if lesson.example else "")
        + stage
    )


def budget_warnings(playbook: Playbook) -> list[str]:
    """Return a sentence for each kind of lesson that every input should get, and that does not fit."""
    warnings = []
    if general := playbook.general_over_budget():
        warnings.append(
            f"Warning: the budget of general lessons ({playbook.recall_settings.tokens // 2:,} tokens) has "
            f"no room for {count(general, 'lesson')}, which an input may not get. Shorten or remove some."
        )
    if written := playbook.over_budget():
        warnings.append(
            f"Warning: the budget of written lessons ({WRITTEN_TOKENS:,} tokens) has no room for "
            f"{count(written, 'lesson')}, so each input gets the most relevant ones. Shorten or remove some."
        )
    return warnings


def say_lessons(lessons: Sequence[Lesson], as_json: bool, *, if_none: str) -> None:
    if as_json:
        say_json([lesson.to_json() for lesson in lessons])
    elif not lessons:
        say(if_none)
    else:
        rows = [(lesson.id, lesson.status, _counts(lesson), summary(lesson)) for lesson in lessons]
        say_table(("ID", "STATUS", "HELPED", "LESSON"), rows)


def _counts(lesson: Lesson) -> str:
    shared = lesson.shared_counts and (lesson.helpful or lesson.harmful)
    return f"+{lesson.helpful}/-{lesson.harmful}{' shared' if shared else ''}"


def say_lesson(
    playbook: Playbook, lesson: Lesson, as_json: bool, evidence: Sequence[Evidence] | None = None
) -> None:
    if as_json:
        found = [asdict(entry) for entry in evidence or ()]
        shown = {} if evidence is None else {"evidence": found}
        shared = {"shared_counts": True} if lesson.shared_counts else {}
        say_json(lesson.to_json() | shown | shared | diff_field(playbook, lesson))
        return
    fields = {"tactic": lesson.tactic, "section": lesson.section}
    fields["recalled"] = (
        "never" if not lesson.live else "always" if lesson.always else _RECALLED[lesson.recall]
    )
    if lesson.replaces is not None:
        fields = {"diff": playbook.instructions_diff(lesson)}
    if lesson.stage:
        fields["stage"] = lesson.stage
    if lesson.example:
        fields |= {"example": as_text(lesson.example.input), "answer": as_text(lesson.example.output)}
    if lesson.helpful or lesson.harmful:
        fields["counts"] = f"helped {lesson.helpful}, harmed {lesson.harmful}"
        fields["counts"] += " (shared with the other lessons of its draft)" if lesson.shared_counts else ""
    fields["from"] = ", ".join(
        f"{name} {value}" for name, value in lesson.provenance.items() if name not in _NOT_FOR_PEOPLE
    )
    if when := lesson.provenance.get("when"):
        fields["found by"] = "\n".join(map(as_text, when if isinstance(when, list) else [when]))
    if isinstance(cited := lesson.provenance.get("citations"), list):
        fields["seen in"] = "\n".join(_citation(citation) for citation in cited[:3])
    if evidence:
        fields["evidence"] = "\n".join(map(_evidence, evidence))
    say(f"{lesson.id} ({lesson.status}){': edited instructions' if lesson.replaces else ''}")
    for name, value in fields.items():
        say(f"  {name:9}" + value.replace("\n", "\n" + " " * 11))


def _evidence(evidence: Evidence) -> str:
    stale = f" STALE: {evidence.stale}." if evidence.stale else ""
    interval = f"{points(evidence.low)} to {points(evidence.high)}"
    effect = f"{points(evidence.effect)} points ({interval}) on {evidence.n} cases"
    judge = ", by an unchecked judge" if evidence.unchecked_judge else ""
    return f"{evidence.verdict} for the {evidence.about}: {effect}, with {evidence.model}{judge}.{stale}"


def _citation(cited: Json) -> str:
    match cited:
        case {"transcript": path, "steps": [*steps]}:
            return f"{path}, steps {', '.join(map(str, steps))}"
    return brief(cited)


def diff_field(playbook: Playbook, change: Lesson | Delta) -> dict[str, str]:
    """Return the `diff` that JSON output adds for edited instructions. A lesson has none."""
    lesson = change.after if isinstance(change, Delta) else change
    return {} if lesson.replaces is None else {"diff": playbook.instructions_diff(change)}


def say_diff(diff: str) -> None:
    """Print a diff of the instructions, indented under the line that introduces it."""
    for line in diff.splitlines():
        say(f"    {line}")


def say_deltas(playbook: Playbook, deltas: Sequence[Delta], as_json: bool = False) -> None:
    if as_json:
        say_json([{"id": delta.id, **delta.to_json(), **diff_field(playbook, delta)} for delta in deltas])
        return
    for delta in deltas:
        before, after = delta.before, delta.after
        if delta.op == "edit" and before:
            status = f"  ({before.status} -> {after.status})" if before.status != after.status else ""
            say(f"~ {delta.id}  {summary(after)}{status}")
            if summary(before) != summary(after):
                say(f"  {'was':>{len(delta.id)}}  {summary(before)}")
        else:
            say(f"{'+' if delta.op == 'add' else '-'} {delta.id}  {summary(after)}")
        if after.replaces is not None:
            say_diff(playbook.instructions_diff(delta))
    if not deltas:
        say("No difference.")
