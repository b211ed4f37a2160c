"""`hardwon calibrate`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import interval_of, say_refused, verdict_line
from hardwon.cli.learn import say_candidates
from hardwon.cli.options import run_flags
from hardwon.cli.output import brief, exit_if_stopped, for_this_playbook, points, say, say_json, say_roles
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.core.agreement import Agreement
    from hardwon.loops.calibrate.result import CalibrateReport, Disagreement

_DISAGREEMENTS_SHOWN = 10
_LEAD = {"better": "beats that", "worse": "does worse than that", "undecided": "is not shown to beat that"}


@click.command("calibrate")
@click.argument("labels")
@run_flags("calibrate")
def command(as_json: bool, **arguments: Any) -> None:
    """Measure how well a judge agrees with people's LABELS, and teach it where it does not.

    LABELS is a case file with the columns input, output and label (good, bad or a score), and perhaps note.
    A taught judge goes live only if its gain is shown. The same --score judge:RUBRIC then uses it.
    """
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.loops.calibrate.api import run_calibrate

    report = carry_out(run_calibrate, arguments, ProgressLog())
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    exit_if_stopped(report.stopped, report.next)


def _say_report(report: "CalibrateReport") -> None:
    say_refused(report.refused)
    _say_disagreements(report.disagreements)
    say()
    if report.agreement:
        unseen = f" (it has learned from {report.left_out:,} more)" if report.left_out else ""
        _say_agreement(f"The judge, on {count(report.agreement.n, 'label')}{unseen}", report.agreement)
        say()
    if report.verdict:
        _say_teaching(report, report.verdict)
    if report.reused:
        say(f"Reused:  {count(report.reused, 'grade')} of earlier runs; --no-reuse asks the model again.")
    if report.stopped:
        say(f"Stopped: {report.stopped}")
    say(f"Spent:   {report.usage}.")
    say_roles(report.usage)
    say(f"Next:    {for_this_playbook(report.next)}")


def _say_disagreements(found: "list[Disagreement]") -> None:
    if found:
        say(f"\n{count(len(found), 'disagreement')}{'; the first' * (len(found) > _DISAGREEMENTS_SHOWN)}:")
    for case in found[:_DISAGREEMENTS_SHOWN]:
        say(f"  {case.place}{', a test case' * (case.split == 'test')}: {brief(case.input)}")
        say(f"    output  {brief(case.output)}")
        person = f"{case.label} ({case.label_score:.2g})"
        judge = f"{'bad' if case.label == 'good' else 'good'} ({case.judge_score:.2g})"
        say(f"    person  {': '.join(filter(None, [person, brief(case.note, 200)]))}")
        say(f"    judge   {': '.join(filter(None, [judge, brief(case.feedback, 200)]))}")
    if len(found) > _DISAGREEMENTS_SHOWN:
        say("  --json lists them all.")


def _say_agreement(heading: str, agreement: "Agreement") -> None:
    related = f", {agreement.independent:,} independent" * (agreement.independent < agreement.n)
    interval = f"95% interval {agreement.low:.1%} to {agreement.high:.1%}{related}"
    say(f"{heading}:")
    say(f"  agrees with people  {agreement.score:6.1%}   {interval}")
    say(
        f"  always saying {agreement.commonest_label:4}  {agreement.baseline:6.1%}   "
        f"the judge {_LEAD[agreement.against_baseline]}"
    )
    say(
        f"  It passes {agreement.bad_passed:,} of {count(agreement.bad, 'bad output')}, and fails "
        f"{agreement.good_failed:,} of {count(agreement.good, 'good output')}."
    )


def _say_teaching(report: "CalibrateReport", verdict: str) -> None:
    say_candidates(report.candidates)
    if (test := report.test) and report.agreement_after:
        use = f", in their use number {test.uses}" if test.uses > 1 else ""
        _say_agreement(f"The taught judge, on {count(test.n, 'test label')}{use}", report.agreement_after)
        gain = f"{points(test.after - test.before)} points ({interval_of(test)})"
        say(f"  Before teaching it agreed on {test.before:.1%} of them: {gain}.\n")
    say(verdict_line(verdict, test))
    changes = f"{len(report.added)} added, {len(report.edited)} edited, {len(report.removed)} removed"
    say(f"Lessons: {changes}; {'live' if report.committed else 'none live'}.")
    if report.instructions_diff:
        say(f"Rubric:  edited, and {'live' if report.committed else 'not live'}.")
        say(f"\n{report.instructions_diff}\n")
