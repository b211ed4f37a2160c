"""`hardwon evolve`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.held_out import say_judge, say_refused, say_verdict
from hardwon.cli.options import run_flags
from hardwon.cli.output import brief, exit_if_stopped, say, say_json, say_roles, say_table
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.loops.evolve.result import Evolved, ScoredDesign, Status

_ENDINGS: "dict[Status, str]" = {
    "CAPPED": "The search made all its iterations.",
    "PERFECT": "The best design passes every validation case, and no cheaper one was found.",
    "STUCK": "Three iterations in a row failed.",
    "USER_STOP": "You stopped the search.",
    "BUDGET": "The budget ran out.",
}


@click.command("evolve")
@click.argument("graph", metavar="AGENT")
@click.argument("cases")
@click.argument("more_files", nargs=-1, metavar="")
@run_flags("evolve")
def command(as_json: bool, more_files: tuple[str, ...], **arguments: Any) -> None:
    """Propose, implement and score changes to AGENT, then test the best design on cases held out.

    AGENT is your own py:MODULE:NAME or cmd:COMMAND, with --edit naming the files that may change. The result
    is a patch, and your files stay as they are. AGENT can also be a graph: a JSON file, or one of
    chain-of-thought, self-consistency, self-refine, debate, step-back, quality-diversity and role-routing.
    The same command again goes on with the same archive.
    """
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out
    from hardwon.loops.evolve.api import run_evolve

    if more_files and not arguments["edit"]:
        raise click.UsageError(f"Got an unexpected extra argument ({more_files[0]}).")
    arguments["edit"] += more_files  # A shell turns `--edit *.py` into one flag and more arguments.
    result = carry_out(run_evolve, arguments, ProgressLog())
    if as_json:
        say_json(asdict(result))
    else:
        _say_result(result)
    exit_if_stopped(result.stopped, result.next)


def _say_result(result: "Evolved") -> None:
    from hardwon.loops.evolve.metrics import Fitness

    say_refused(result.refused)
    cases = count(result.splits["validation"], "validation case")
    say(f"\nOn {cases} (* is not beaten on both score and cost):")
    rows = [
        [
            design.iter_id,
            brief(design.name, 40),
            f"{design.score:.1%}",
            f"{fitness.low:.1%} to {fitness.high:.1%}" if (fitness := Fitness.load(design.fitness)) else "",
            "" if design.tokens_per_case is None else f"{design.tokens_per_case:,.0f}",
            "" if design.calls_per_case is None else f"{design.calls_per_case:g}",
            "*" * design.frontier,
        ]
        for design in sorted(result.designs, key=lambda design: design.tokens_per_case or 0)
    ]
    say_table(["Design", "Name", "Score", "95% interval", "Tokens a case", "Calls", ""], rows)
    say()
    say_verdict(result.verdict, result.test)
    say_judge(result.judge)
    if result.best:
        say(f"Best:    {result.best.iter_id}, {brief(result.best.name)}")
    if result.patch:
        say(f"Patch:   {result.patch}")
    for design in _cheaper_choices(result):
        say(f"Cheaper: {design.iter_id}, which was not tested: {design.patch or design.graph}")
    skipped = f" Hardwon skipped {count(result.skipped, 'iteration')}." if result.skipped else ""
    say(f"Ended:   {_ENDINGS[result.status]}{skipped}")
    say(f"Archive: {result.archive}")
    say(f"Spent:   {result.usage}.")
    say_roles(result.usage)
    say(f"Next:    {result.next}")


def _cheaper_choices(result: "Evolved") -> list["ScoredDesign"]:
    """Return the other designs on the frontier, best first. The first design is the user's own."""
    best = (result.best.tokens_per_case or 0) if result.best else 0
    cheaper = (
        design for design in result.designs[1:] if design.frontier and (design.tokens_per_case or 0) < best
    )
    return sorted(cheaper, key=lambda design: -design.score)
