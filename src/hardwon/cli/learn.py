"""`hardwon learn`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import say_judge, say_refused, say_verdict
from hardwon.cli.options import run_flags
from hardwon.cli.output import exit_if_stopped, for_this_playbook, points, say, say_json, say_roles, say_table
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.loops.learn.result import CandidateScore, LearnReport


@click.command("learn")
@click.argument("cases", required=False)
@run_flags("learn")
def command(as_json: bool, **arguments: Any) -> None:
    """Run an agent on CASES, learn lessons from its failures, and test them on cases held out.

    CASES is a CSV, TSV, JSON, JSON Lines, YAML, Parquet or xlsx file. Lessons go live only if the gain is
    shown.
    """
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.loops.learn.api import run_learn

    report = carry_out(run_learn, arguments, ProgressLog())
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    exit_if_stopped(report.stopped, report.next)


def say_candidates(candidates: "list[CandidateScore]") -> None:
    if len(candidates) < 2:
        return
    rows = [
        [
            f"{'*' if candidate.chosen else ' '} {candidate.name}",
            "" if candidate.validation is None else f"{candidate.validation:.1%} of {candidate.cases}",
            f"{candidate.prompt_tokens:,}",
            ", ".join(f"{part} {points(gain)}" for part, gain in candidate.added.items()),
        ]
        for candidate in candidates
    ]
    say_table(["  candidate", "validation", "prompt tokens", "points that each part adds"], rows)
    say()


def _say_report(report: "LearnReport") -> None:
    say_refused(report.refused)
    say()
    say_candidates(report.candidates)
    say_verdict(report.verdict, report.test)
    say_judge(report.judge)
    changes = f"{len(report.added)} added, {len(report.edited)} edited, {len(report.removed)} removed"
    live = "live" if report.committed else "none live"
    say(f"Lessons: {changes}; {live}. {report.rejected} rejected on the way.")
    if report.instructions_diff:
        say(f"Instructions: edited, and {'live' if report.committed else 'not live'}.")
        say(f"\n{report.instructions_diff}\n")
    if report.skipped:
        say(f"Skipped: {count(report.skipped, 'step')}, because a model's reply could not be used.")
    if report.reused:
        say(f"Reused:  {count(report.reused, 'result')} of earlier runs; --no-reuse asks the model again.")
    if report.stopped:
        say(f"Stopped: {report.stopped}")
    say(f"Spent:   {report.usage}.")
    say_roles(report.usage)
    say(f"Next:    {for_this_playbook(report.next)}")
