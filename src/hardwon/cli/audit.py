"""`hardwon audit`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import say_judge, say_refused
from hardwon.cli.options import run_flags
from hardwon.cli.output import brief, exit_if_stopped, points, say, say_json, say_roles, say_table
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.loops.audit.result import AuditReport, Effect

_WORDS = {"better": "helps", "worse": "harms", "undecided": "undecided"}


@click.command("audit")
@click.argument("cases")
@run_flags("audit")
def command(as_json: bool, **arguments: Any) -> None:
    """Run CASES with all the guidance and with none, then without each section and each lesson."""
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.loops.audit.api import run_audit

    report = carry_out(run_audit, arguments, ProgressLog())
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    exit_if_stopped(report.stopped, report.next)


def _say_report(report: "AuditReport") -> None:
    say_refused(report.refused)
    say(f"\nWith {brief(report.model)}, on {count(report.cases, 'case')}. Effects are in points.")
    measured = [part for part in report.lessons if not part.skipped]
    rows = [_row(report.whole, "everything"), *(_row(part, "the section") for part in report.sections)]
    rows += [
        _row(part, brief(part.text, 70)) for part in sorted(measured, key=lambda part: -abs(part.effect or 0))
    ]
    say_table(("PART", "CASES", "EFFECT", "INTERVAL", "VERDICT", "TOKENS", "WHAT"), rows)
    if skipped := len(report.lessons) - len(measured):
        say(f"Not measured: {count(skipped, 'lesson')}; --json says why.")
    why = f" It was not measured: {report.whole.skipped}." if report.whole.skipped else ""
    say(f"\nVerdict: {report.verdict}, for all of it against none.{why}")
    say_judge(report.judge)
    if report.promoted or report.retired:
        say(f"Applied: {len(report.promoted)} proven, {len(report.retired)} retired.")
    say(f"Spent:   {report.usage}.")
    say_roles(report.usage)
    say(f"Next:    {report.next}")


def _row(part: "Effect", what: str) -> tuple[object, ...]:
    if part.effect is None or part.low is None or part.high is None:
        return brief(part.id, 30), part.n, "", "", "skipped", part.tokens, what
    interval = f"{points(part.low)} to {points(part.high)}"
    return brief(part.id, 30), part.n, points(part.effect), interval, _WORDS[part.verdict], part.tokens, what
