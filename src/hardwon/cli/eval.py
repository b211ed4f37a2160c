"""`hardwon eval`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.options import agent_options, case_options, run_options
from hardwon.cli.output import brief, resume_command, say, say_json, tell
from hardwon.core.errors import BudgetExhausted
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.evaluation.report import EvalReport

_FAILURES_SHOWN = 10


@click.command("eval", short_help="Score an agent on cases.")
@click.argument("cases")
@agent_options
@case_options
@click.option("--split", type=click.Choice(["train", "validation", "test"]), help="[default: all cases]")
@click.option("--no-playbook", is_flag=True, help="Give the agent no lessons.")
@click.option("--snapshot", metavar="FILE", help="Take the lessons from this snapshot.")
@click.option("--fail-under", type=float, metavar="X", help="Exit with 1 if the score (0 to 1) is lower.")
@run_options("agent, judge")
def command(
    cases: str, split: Any, no_playbook: bool, snapshot: str | None, fail_under: float | None, **options: Any
) -> None:
    """Score an agent on CASES, with the playbook's lessons.

    The instructions, agent, model and scorer default to those that the playbook was learned with.
    """
    from hardwon.api.evaluating import PreparedEval
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out

    if fail_under is not None and not 0 <= fail_under <= 1:
        raise click.BadParameter("scores run from 0 to 1, so write 80% as 0.8.", param_hint="--fail-under")
    as_json = options["as_json"]
    report = carry_out(
        lambda given: PreparedEval(cases, given, split=split, lessons=not no_playbook, snapshot=snapshot),
        options,
        ProgressLog(),
    )
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    context = click.get_current_context()
    if report.stopped:
        tell(f"{report.stopped} Raise the limit in: {resume_command(report.run)}")
        context.exit(BudgetExhausted.exit_code)
    if fail_under is not None and round(report.score or 0, 12) < fail_under:
        tell(f"The score is under {fail_under:g}.")
        context.exit(1)


def _say_report(report: "EvalReport") -> None:
    failures = sorted((case for case in report.cases if not case.passed), key=lambda case: case.score)
    if failures:
        say(
            f"\n{count(len(failures), 'case')} fell short{'; the worst' * (len(failures) > _FAILURES_SHOWN)}:"
        )
    for case in failures[:_FAILURES_SHOWN]:
        say(f"  {case.score:.2f}  {brief(case.input)}")
        parts = {"got": case.output, "expected": case.expected, "feedback": case.feedback or None}
        say(
            "        "
            + "; ".join(f"{name}: {brief(part)}" for name, part in parts.items() if part is not None)
        )
    if report.score is not None:
        interval = f"95% interval {report.low:.1%} to {report.high:.1%}"
        say(f"\nScore: {report.score:.1%} on {count(report.n, 'case')} ({interval}).")
    reused = f" Reused {count(report.reused, 'result')} of earlier runs." if report.reused else ""
    say(f"Spent: {report.usage}.{reused}")
