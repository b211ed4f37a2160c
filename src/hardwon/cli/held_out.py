"""The gate's comparison, as the commands print it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hardwon.cli.output import brief, points, say, table_lines
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.core.agreement import JudgeCheck
    from hardwon.evaluation.comparison import ChangedCase, HeldOut
    from hardwon.runs.refusals import RefusedCase

_CASES_SHOWN = 10
_LABELS_SHOWN = 12
_MEANING = {
    "better": "the whole interval is above zero",
    "worse": "the whole interval is below zero",
    "undecided": "no gain was shown",
}


def say_verdict(verdict: str, test: "HeldOut | None") -> None:
    paragraphs = [changed_lines(test.regressions, "worse"), _scores(test), label_lines(test)] if test else []
    for lines in filter(None, paragraphs):
        say("\n".join(lines) + "\n")
    say(verdict_line(verdict, test))


def say_judge(judge: "JudgeCheck | None") -> None:
    """Print what is known of the judge on which a verdict or a score rests, if it rests on one."""
    if judge:
        say(f"Judge:   {judge.summary}")


def say_refused(cases: Sequence["RefusedCase"]) -> None:
    if cases:
        say("\n" + "\n".join(refused_lines(cases)))


def refused_lines(cases: Sequence["RefusedCase"]) -> list[str]:
    """Return the first of the cases that a provider refused, each with the reason."""
    lines = [f"The provider refused {count(len(cases), 'case')}:"] if cases else []
    for case in cases[:_CASES_SHOWN]:
        lines += [f"  {brief(case.input)}", f"    {brief(case.reason, 200)}"]
    return lines + ["  --json lists them all."] * (len(cases) > _CASES_SHOWN)


def refusal_notes(test: "HeldOut") -> list[str]:
    """Return how the cases that a provider refused have counted."""
    notes = {
        "refused before the change counted as a tie": test.refused_before,
        "refused only after the change scored 0": test.refused_after,
    }
    return [f"{count(number, 'case')} that the provider {note}." for note, number in notes.items() if number]


def verdict_line(verdict: str, test: "HeldOut | None") -> str:
    return f"Verdict: {verdict} ({_MEANING[verdict] if test else 'nothing was tested'})."


def interval_of(test: "HeldOut") -> str:
    return f"{round(test.confidence * 100, 1):g}% interval {points(test.low)} to {points(test.high)}"


def caveat(test: "HeldOut") -> list[str]:
    """Return a warning if only the less cautious test shows the gain."""
    typical = test.low > 0 and test.cautious_low is not None and test.cautious_low <= 0
    return ["That is the gain on typical cases. These are too few to rule out a rare large loss."] * typical


def changed_lines(cases: Sequence["ChangedCase"], how: str) -> list[str]:
    """Return the first of the cases that got `better` or `worse`, each with both answers."""
    lines = [f"{count(len(cases), 'case')} got {how}:"] if cases else []
    for case in cases[:_CASES_SHOWN]:
        was, now = brief(case.output_before, 60), brief(case.output_after, 60)
        lines += [
            f"  {brief(case.input)}",
            f"    was {was} ({case.before:.2g}), now {now} ({case.after:.2g})",
        ]
    return lines + ["  --json lists them all."] * (len(cases) > _CASES_SHOWN)


def label_lines(test: "HeldOut") -> list[str]:
    """Return the table of scores by label, if the expected answers are labels."""
    rows = [
        [
            brief(label.label, 40),
            label.n,
            f"{label.before:.0%}",
            f"{label.after:.0%}",
            "collapsed" * label.collapsed,
        ]
        for label in test.labels[:_LABELS_SHOWN]
    ]
    more = [f"--json lists {len(test.labels) - len(rows)} more."] * (len(test.labels) > len(rows))
    return [*table_lines(["label", "cases", "before", "after", ""], rows), *more] if rows else []


def _scores(test: "HeldOut") -> list[str]:
    reused = f", in their use number {test.uses}" if test.uses > 1 else ", used for the first time"
    related = f" ({test.independent} independent)" if test.independent != test.n else ""
    lines = [
        f"On {count(test.n, 'test case')}{related} that it never learned from{reused}:",
        f"  before  {test.before:6.1%}",
        f"  after   {test.after:6.1%}   {test.improved} better, {len(test.regressions)} worse",
        f"  gain    {points(test.after - test.before):>5} points ({interval_of(test)})",
        *(f"  {line}" for line in [*caveat(test), *refusal_notes(test)]),
    ]
    if test.errors_before or test.errors_after:
        lines.append(
            f"  The agent gave no answer to {test.errors_before} before and {test.errors_after} after."
        )
    return lines
