"""`hardwon uninstall`."""

import click

from hardwon.cli.install import apply_edits
from hardwon.cli.options import ignored_store_options, installation_options


@click.command("uninstall")
@installation_options
@ignored_store_options
def command(agent: str, shared: bool, dry_run: bool, as_json: bool) -> None:
    """Take Hardwon's hooks, skill and MCP server out of the settings of AGENT. The lessons stay."""
    from hardwon.connect.install import Installation
    from hardwon.store.project import Project

    apply_edits(Installation(agent, Project.find(), shared).plan_uninstall(), dry_run, as_json)
