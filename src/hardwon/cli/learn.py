"""`hardwon learn`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.options import agent_options, case_options, run_options
from hardwon.cli.output import brief, for_this_playbook, points, say, say_json, tell
from hardwon.core.errors import BudgetExhausted
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.loops.learn.report import HeldOut, LearnReport

_WORSE_SHOWN = 10
_MEANING = {
    "better": "the whole interval is above zero",
    "worse": "the whole interval is below zero",
    "undecided": "no gain was shown",
}


@click.command("learn", short_help="Learn from an agent's failures, and test the gain.")
@click.argument("cases", required=False)
@click.option("--from", "material", metavar="FILE", help="Learn from insights (learnings.jsonl), not CASES.")
@click.option("--validate", metavar="CASES", help="With --from: put its lessons through the gate on these.")
@agent_options
@case_options
@click.option("--online", is_flag=True, help="No splits: score each case both ways before it teaches.")
@click.option(
    "--examples",
    type=click.Choice(["attach", "none"]),
    default="attach",
    help="Worked examples hold case text; `none` keeps it out of the playbook.",
)
@click.option(
    "--epochs", type=int, default=1, metavar="N", help="Passes over the training cases. [default: 1]"
)
@click.option("--batch-size", type=int, default=8, metavar="N", help="Failures per batch. [default: 8]")
@click.option("--no-commit", is_flag=True, help="Leave even a better draft waiting.")
@run_options("agent, generator, reflector, curator, judge")
def command(
    cases: str | None, material: str | None, validate: str | None, no_commit: bool, **options: Any
) -> None:
    """Run an agent on CASES, learn lessons from its failures, and test them on cases held out.

    CASES is a CSV, TSV, JSON, JSON Lines, YAML or xlsx file. Lessons go live only if the gain is shown.
    """
    from hardwon.api.learning import prepare_learning
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out

    as_json = options["as_json"]
    method = {name: options.pop(name) for name in ("online", "examples", "epochs", "batch_size")}
    report = carry_out(
        lambda given: prepare_learning(cases, material, validate, given, commit=not no_commit, **method),
        options,
        ProgressLog(),
    )
    if as_json:
        say_json(asdict(report))
    else:
        _say_report(report)
    if report.stopped:
        tell(f"{report.stopped} {report.next}")
        click.get_current_context().exit(BudgetExhausted.exit_code)


def _say_report(report: "LearnReport") -> None:
    say()
    if report.test:
        _say_test(report.test)
    say(f"Verdict: {report.verdict} ({_MEANING[report.verdict] if report.test else 'nothing was tested'}).")
    changes = f"{len(report.added)} added, {len(report.edited)} edited, {len(report.removed)} removed"
    live = "live" if report.committed else "none live"
    say(f"Lessons: {changes}; {live}. {report.rejected} rejected on the way.")
    if report.skipped:
        say(f"Skipped: {count(report.skipped, 'step')}, because a model's reply could not be used.")
    if report.reused:
        say(f"Reused:  {count(report.reused, 'result')} of earlier runs; --no-reuse asks the model again.")
    if report.stopped:
        say(f"Stopped: {report.stopped}")
    say(f"Spent:   {report.usage}.")
    say(f"Next:    {for_this_playbook(report.next)}")


def _say_test(test: "HeldOut") -> None:
    if test.regressions:
        say(f"{count(len(test.regressions), 'case')} got worse:")
        for case in test.regressions[:_WORSE_SHOWN]:
            say(f"  {brief(case.input)}")
            was, now = brief(case.output_before, 60), brief(case.output_after, 60)
            say(f"    was {was} ({case.before:.2g}), now {now} ({case.after:.2g})")
        if len(test.regressions) > _WORSE_SHOWN:
            say("  --json lists them all.")
        say()
    reused = f", in their use number {test.uses}" if test.uses > 1 else ", used for the first time"
    related = f" ({test.independent} independent)" if test.independent != test.n else ""
    say(f"On {count(test.n, 'test case')}{related} that it never learned from{reused}:")
    say(f"  before  {test.before:6.1%}")
    say(f"  after   {test.after:6.1%}   {test.improved} better, {len(test.regressions)} worse")
    interval = f"95% interval {points(test.low)} to {points(test.high)}"
    say(f"  gain    {points(test.after - test.before):>5} points ({interval})")
    if test.errors_before or test.errors_after:
        say(f"  The agent gave no answer to {test.errors_before} before and {test.errors_after} after.")
    say()
