"""`hardwon refine`."""

from typing import Any

import click

from hardwon.cli.options import read_long_text, run_options
from hardwon.cli.output import say_answer, say_json
from hardwon.core.data import as_text
from hardwon.core.errors import BudgetExhausted


@click.command("refine", short_help="Draft, review and revise one answer.")
@click.argument("task", callback=read_long_text)
@click.option("--actor", metavar="TEXT", callback=read_long_text, help="Instructions, py:… or cmd:….")
@click.option("--critic", metavar="TEXT", callback=read_long_text, help="What to look for, py:… or cmd:….")
@click.option("--check", metavar="CMD", help="Gets the draft on stdin; its failure is the feedback.")
@click.option("--max-iterations", type=int, metavar="N", help="Rounds. [default: 3]")
@click.option("--name", metavar="TEXT", help="A name for the run, in the log and in `runs list`.")
@click.option(
    "--trailer", metavar="TEXT", callback=read_long_text, help="Replaces the request for a verdict."
)
@click.option("--no-trailer", is_flag=True, help="Add nothing to the critic's prompt.")
@click.option("--approve-keyword", metavar="TEXT", help="[default: APPROVED]")
@click.option("--revise-keyword", metavar="TEXT", help="[default: REVISION NEEDED]")
@click.option("--temperature", type=float, metavar="X", help="For both models. [default: 0]")
@click.option("--no-playbook", is_flag=True, help="Give the actor no lessons.")
@run_options("actor, critic")
def command(
    task: str, no_trailer: bool, no_playbook: bool, temperature: float | None, **options: Any
) -> None:
    """Draft an answer to TASK, have it reviewed, and revise it until it is approved.

    Stdout holds only the answer. The exit code is 1 if it was not approved.
    """
    from hardwon.api.refining import PreparedRefine
    from hardwon.cli.progress import TimedLog
    from hardwon.cli.running import carry_out

    if no_trailer and options["trailer"] is not None:
        raise click.UsageError("Give --trailer or --no-trailer, not both.")
    as_json = options["as_json"]
    loop = [options.pop(name) for name in ("actor", "critic", "check", "max_iterations")]
    options |= {"lessons": not no_playbook, "trailer": "" if no_trailer else options["trailer"]}
    options["model_settings"] = None if temperature is None else {"temperature": temperature}
    result = carry_out(lambda given: PreparedRefine(task, given, *loop), options, TimedLog(options["name"]))
    if as_json:
        say_json(result.to_json())
    elif result.output is not None:
        say_answer(as_text(result.output))
    click.get_current_context().exit(
        BudgetExhausted.exit_code if result.stopped else int(not result.approved)
    )
