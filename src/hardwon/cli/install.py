"""`hardwon install`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from hardwon.cli.options import installation_options, store_options
from hardwon.cli.output import say, say_json
from hardwon.core.coding_agents import CODING_AGENTS

if TYPE_CHECKING:
    from hardwon.connect.install import Edit


@click.command("install")
@installation_options
@click.option("--mcp", is_flag=True, help="Also register the MCP server.")
@store_options
def command(
    agent: str, shared: bool, dry_run: bool, mcp: bool, state: str | None, playbook: str | None, as_json: bool
) -> None:
    """Add hooks and a skill to your own settings of AGENT for this project."""
    from hardwon.connect.install import Installation
    from hardwon.connect.mcp_start import require_library
    from hardwon.playbook import Playbook
    from hardwon.store.project import Project

    if mcp:
        require_library()
    opened = Playbook.open(state, playbook)
    flags = [
        *(["--state", str(opened.state)] if state else []),
        *(["--playbook", playbook] if playbook else []),
    ]
    edits = Installation(agent, Project.find(), shared).plan_install(flags, mcp=mcp)
    if not dry_run:
        opened.prepare()  # A hook does nothing where there is no state.
    apply_edits(edits, dry_run, as_json)
    if not as_json and not dry_run:
        if agent != "claude-code":
            say(f"{agent} runs a new hook only once you have trusted it there. `hardwon doctor` checks.")
        say(f"Next: hardwon reflect --learn --model {agent}")
        say("      hardwon playbook review")
        say(f"      hardwon playbook export {CODING_AGENTS[agent].guidance[0]}")


def apply_edits(edits: Sequence["Edit"], dry_run: bool, as_json: bool) -> None:
    """Make the edits, unless it is a dry run, and print them."""
    for edit in () if dry_run else edits:
        edit.apply()
    if as_json:
        changes = [{"path": str(edit.file.path), "diff": edit.diff} for edit in edits]
        return say_json({"changes": changes, "dry_run": dry_run})
    for edit in edits:
        say(f"{edit.diff}\n")
    return say("Nothing to change." if not edits else "Dry run: nothing was changed." if dry_run else "Done.")
