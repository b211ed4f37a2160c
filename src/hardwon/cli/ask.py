"""`hardwon ask`."""

from dataclasses import asdict
from typing import Any

import click

from hardwon.cli.options import agent_options, read_long_text, run_options
from hardwon.cli.output import say_answer, say_json
from hardwon.core.data import as_text


@click.command("ask", short_help="Answer one input, with the lessons learned.")
@click.argument("text", callback=read_long_text)
@agent_options
@click.option("--no-playbook", is_flag=True, help="Give the agent no lessons.")
@run_options("agent")
def command(text: str, no_playbook: bool, **options: Any) -> None:
    """Answer TEXT (or @FILE, or - for stdin) with the playbook's lessons. Stdout holds only the answer.

    The instructions, agent and model default to those that the playbook was learned with.
    """
    from hardwon.api.asking import PreparedAsk
    from hardwon.cli.progress import Log
    from hardwon.cli.running import carry_out

    as_json = options["as_json"]
    answer = carry_out(lambda given: PreparedAsk(text, given, lessons=not no_playbook), options, Log())
    if as_json:
        say_json(asdict(answer))
    else:
        say_answer(as_text(answer.output))
