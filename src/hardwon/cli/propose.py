"""`hardwon propose`."""

from dataclasses import asdict
from typing import Any

import click

from hardwon.cli.options import parent_option, run_options
from hardwon.cli.output import say, say_json


@click.command("propose", short_help="Ask for the next design of a search, and only show it.")
@click.argument("graph", required=False)
@click.option("--version", type=click.IntRange(1), metavar="N", help="Of the search. [default: the latest]")
@click.option("--iter", "number", type=click.IntRange(1), metavar="M", help="[default: the next iteration]")
@parent_option
@run_options("proposer")
def command(graph: str | None, version: int | None, number: int | None, parent: Any, **options: Any) -> None:
    """Run the first step of an iteration of `evolve` alone, by default for the latest search."""
    from hardwon.api.proposing import PreparedPropose
    from hardwon.cli.progress import ProgressLog
    from hardwon.cli.running import carry_out

    as_json = options["as_json"]
    result = carry_out(
        lambda given: PreparedPropose(graph, version, number, parent, given), options, ProgressLog()
    )
    if as_json:
        return say_json(asdict(result))
    say(f"\n{result.iter_id}, from {result.parent}: {result.name}\n\n{result.thought}\n")
    say(f"Change:   {result.patch['intent'] if result.patch else 'None. It is a probe.'}")
    say(f"Proposal: {result.proposal}")
    return say(f"Spent:    {result.usage}.")
