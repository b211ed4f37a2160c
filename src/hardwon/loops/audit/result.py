"""What `audit` returns."""

from dataclasses import dataclass, field

from hardwon.core.agreement import JudgeCheck
from hardwon.core.gate import Verdict, fewest_cases
from hardwon.core.usage import Usage
from hardwon.runs.refusals import RefusedCase


@dataclass(frozen=True)
class Effect:
    """The score with some lessons minus the score without them, on the cases whose prompt holds them."""

    id: str
    """A lesson's id, a file's name and line, a section's name, or `all`."""
    text: str
    """The lesson's text, or the same as `id` for a section and for the whole."""
    n: int
    """The number of cases whose prompt holds at least one of the lessons."""
    effect: float | None
    """The difference in the mean score, from -1 to 1. None if nothing was measured."""
    low: float | None
    """The lower end of the effect's interval. The intervals of all sections and lessons share one 5% risk."""
    high: float | None
    """The upper end of that interval."""
    verdict: Verdict
    """`better` if the lessons are shown to help, and `worse` if they are shown to harm."""
    tokens: int
    """About how many tokens the lessons add to a prompt."""
    skipped: str | None = None
    """Why nothing was measured, if nothing was."""


@dataclass(frozen=True)
class AuditReport:
    """What some guidance does for an agent, as a whole and part by part."""

    run: str
    """The run's id, which `resume` takes."""
    verdict: Verdict
    """The verdict on all the live guidance, against none."""
    whole: Effect
    """The effect of all the live guidance."""
    sections: list[Effect]
    """The effect of each section that has several lessons, but not all of them."""
    lessons: list[Effect]
    """The effect of each lesson."""
    model: str
    """The model or agent that answered. The results say nothing about any other."""
    cases: int
    """The number of cases, without those that the playbook has learned from."""
    promoted: list[str]
    """The ids of the lessons that `apply` marked as proven."""
    retired: list[str]
    """The ids of the lessons that `apply` retired."""
    usage: Usage
    """What the run's model calls consumed."""
    stopped: str | None
    """The limit that ended the run early, if one did."""
    next: str
    """What to do next, in a sentence or two."""
    refused: list[RefusedCase] = field(default_factory=list)
    """The cases that a provider refused. Each is a tie, or scores 0 if only the lessons got it refused."""
    judge: JudgeCheck | None = None
    """If a judge gave the scores, whether it has been checked against people's labels."""


def next_step(report: AuditReport, *, of_file: bool, applied: bool) -> str:
    """Tell the user what to do with the result of an audit."""
    if report.stopped:
        return f"Raise the limit and run the same command with --resume {report.run}."
    parts = [*report.sections, *report.lessons]
    if all(part.skipped for part in parts):
        return too_few_cases(len(parts), whole_is_measured=not report.whole.skipped)
    if all(effect.verdict == "undecided" for effect in report.lessons):
        return "No single lesson was shown to help or harm. Smaller effects need more cases."
    if of_file:
        harmful = [effect.id for effect in report.lessons if effect.verdict == "worse"]
        return f"Take out: {', '.join(harmful)}." if harmful else "No line was shown to harm."
    if applied:
        return "If you keep the lessons in a guidance file, export them again."
    return f"Keep what helps and retire what harms, at no further cost: add --apply --resume {report.run}."


def too_few_cases(parts: int, *, whole_is_measured: bool = False) -> str:
    """Say that none of the sections and lessons, of which there are `parts`, can be measured."""
    what = "what a single lesson does" if whole_is_measured else "anything"
    return (
        f"Too few cases get the lessons to show {what}. Add cases until each lesson reaches at least "
        f"{fewest_cases(parts)} that are no near-copies of each other and share no group."
    )
