"""`hardwon eval`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import say_refused
from hardwon.cli.options import run_flags
from hardwon.cli.output import brief, exit_if_stopped, resume_command, say, say_json, say_roles, tell
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.evaluation.result import EvalReport

_FAILURES_SHOWN = 10


@click.command("eval")
@click.argument("cases")
@click.option("--fail-under", type=float, metavar="X", help="Exit with 1 if the score (0 to 1) is lower.")
@run_flags("eval")
def command(fail_under: float | None, as_json: bool, **arguments: Any) -> None:
    """Score an agent on CASES, with the playbook's lessons.

    The instructions, agent, model and scorer default to those that the playbook was learned with.
    """
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.evaluation.api import run_eval

    if fail_under is not None and not 0 <= fail_under <= 1:
        raise click.BadParameter("scores run from 0 to 1, so write 80% as 0.8.", param_hint="--fail-under")
    report = carry_out(run_eval, arguments, ProgressLog())
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    exit_if_stopped(report.stopped, f"Raise the limit in: {resume_command(report.run)}")
    # A refused case might have failed, so it must not help a score over the bar.
    lowest = (report.score or 0) * report.n / max(report.n + report.left_out, 1)
    if fail_under is not None and round(lowest, 12) < fail_under:
        counted = f" if the refused cases count as 0, which makes it {lowest:.1%}" if report.left_out else ""
        tell(f"The score is under {fail_under:g}{counted}.")
        click.get_current_context().exit(1)


def _say_report(report: "EvalReport") -> None:
    failures = sorted((case for case in report.cases if not case.passed), key=lambda case: case.score)
    if failures:
        which = "; the worst" if len(failures) > _FAILURES_SHOWN else ""
        say(f"\n{count(len(failures), 'case')} fell short{which}:")
    for case in failures[:_FAILURES_SHOWN]:
        say(f"  {case.score:.2f}  {brief(case.input)}")
        parts = {"got": case.output, "expected": case.expected, "feedback": case.feedback or None}
        shown = (f"{name}: {brief(part)}" for name, part in parts.items() if part is not None)
        say(f"        {'; '.join(shown)}")
    say_refused(report.refused)
    if report.score is not None:
        interval = f"95% interval {report.low:.1%} to {report.high:.1%}"
        say(f"\nScore: {report.score:.1%} on {count(report.n, 'case')} ({interval}).")
    if report.left_out:
        say(f"That leaves out {count(report.left_out, 'case')} that the provider refused.")
    if report.judge:
        say(f"Judge: {report.judge.summary}")
    reused = f" Reused {count(report.reused, 'result')} of earlier runs." if report.reused else ""
    say(f"Spent: {report.usage}.{reused}")
    say_roles(report.usage)
