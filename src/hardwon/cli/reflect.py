"""`hardwon reflect`."""

from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import say_refused
from hardwon.cli.observations import say_recurrences
from hardwon.cli.options import run_flags
from hardwon.cli.output import (
    brief,
    exit_if_stopped,
    for_this_playbook,
    say,
    say_json,
    say_roles,
    say_table,
)
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.core.insight import Insight
    from hardwon.loops.reflect.result import ReflectReport

_PROBLEMS_SHOWN = 10
_LABELS = {"assumption": "false assumption", "summary": "idiom"}


@click.command("reflect")
@click.argument("transcripts", nargs=-1, metavar="[PATH or STAGE=PATH]...")
@run_flags("reflect")
def command(as_json: bool, **arguments: Any) -> None:
    """Find what went wrong in agents' transcripts and how often, and append it to learnings.jsonl.

    Each PATH is a file, a folder or a glob. With none, it reads this project's transcripts from where each
    coding agent keeps them.
    """
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.loops.reflect.api import run_reflect

    report = carry_out(run_reflect, arguments, ProgressLog())
    if as_json:
        say_json(report.to_json())
    else:
        _say_report(report)
    exit_if_stopped(report.stopped, "Run the command again to go on.")


def _say_report(report: "ReflectReport") -> None:
    if report.problems:
        say("\nWhat went wrong, with repeated corrections first and then by the steps that it wasted:")
        shown = report.problems[:_PROBLEMS_SHOWN]
        rows = [
            (problem.wasted_steps, problem.occurrences, problem.transcripts, brief(problem.headline, 200))
            for problem in shown
        ]
        say_table(("WASTED", "TIMES", "TRANSCRIPTS", "WHAT"), rows)
        if len(report.problems) > len(shown):
            say(f"--json lists all {len(report.problems):,}.")
    elif report.blind_spots:
        say(f"\nIt is not certain that all went well. {' '.join(report.blind_spots)}")
        say("What it did read shows no failed call, correction or giving up.")
    elif report.transcripts:
        say("\nNothing went wrong that Hardwon can see: no failed call, correction or giving up.")
    say_recurrences(report.returns)
    insights = dict.fromkeys(map(_listed, report.insights))
    if insights:
        say("\nNew insights:")
    for line in insights:
        say(line)
    say_refused([*report.refused, *(report.learned.refused if report.learned else ())])
    lines = f" as {report.added:,} lines, one for each stage" if report.added > len(insights) else ""
    say(f"\nAdded:   {count(len(insights), 'insight')}{lines}, in {report.path}.")
    if report.duplicates:
        say(f"Known:   {count(report.duplicates, 'line')} that the file already had.")
    if report.dropped:
        say(f"Dropped: {report.dropped:,} of the model's insights, which the transcripts did not support.")
    if report.left_out:
        say(f"Left:    {count(report.left_out, 'smaller finding')}. Add --more to go on with them.")
    if report.unread:
        say(f"Unread:  {count(report.unread, 'passage')} of the transcripts. Add --more to have them read.")
    if learned := report.learned:
        changes = len(learned.edited) + len(learned.removed)
        also = f", and {count(changes, 'change')} to live ones" if changes else ""
        say(f"Lessons: {len(learned.added):,} waiting{also}. {learned.rejected:,} rejected.")
    say(f"Spent:   {report.usage}.")
    say_roles(report.usage)
    if advice := _advice(report):
        say(f"Next:    {for_this_playbook(advice)}")


def _listed(insight: "Insight") -> str:
    """Return an insight as an item of a list, with what was found and what it is about."""
    moment = str(insight.details.get("moment", "gap"))
    return f"- [{_LABELS.get(moment, moment)}: {brief(insight.target_entity, 40)}] {insight.insight}"


def _advice(report: "ReflectReport") -> str:
    if report.learned:
        return report.learned.next
    if any(not insight.is_gap for insight in report.insights):
        return "Turn them into lessons by repeating this command with --learn."
    if report.duplicates:
        return "Turn the earlier insights into lessons, if you have not yet, by adding --learn."
    return ""
