"""`hardwon mcp`."""

from importlib.util import find_spec
from typing import Any

import click

from hardwon.cli.options import run_options, sandbox_options, worker_option
from hardwon.core.errors import InputError


@click.command("mcp", short_help="Serve lessons, refine and solve to an agent, on stdio.")
@worker_option
@sandbox_options
@run_options("those of refine and solve")
def command(state: str | None, playbook: str | None, **options: Any) -> None:
    """Run an MCP server on stdio. The model and the limits are for each call of refine or solve."""
    if not find_spec("mcp"):
        raise InputError("The server needs the extra `mcp`: install Hardwon again as `.[mcp]`.")
    from hardwon.connect.mcp import server_for
    from hardwon.playbook.playbook import Playbook

    if any([options.pop(name) for name in ("resume", "dry_run", "as_json")]):  # noqa: C419 - each is taken out
        raise click.UsageError("A server takes no --resume, --dry-run or --json.")
    solving = {name: options.pop(name) for name in ("worker", "sandbox", "mount")}
    server_for(Playbook.open(state, playbook), options, solving).run()
