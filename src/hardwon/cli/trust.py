"""`hardwon trust`."""

import click

from hardwon.cli.options import store_options
from hardwon.cli.output import brief, say, say_json
from hardwon.core.data import Json
from hardwon.playbook.memory import Memory, parts_to_trust
from hardwon.playbook.shelf import Shelf
from hardwon.state.database import Database
from hardwon.state.settings import Settings
from hardwon.state.trust import distrust, is_trusted, trust


@click.command("trust", short_help="Let this project's hardwon.toml run commands and spend.")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@store_options
def command(revoke: bool, state: str | None, playbook: str | None, as_json: bool) -> None:
    """Let the settings of this project's hardwon.toml that name a command, module, model, host or path
    take effect. Read the file first. Any change to it needs trust again.
    """
    settings = Settings()
    project = settings.project
    change = distrust if revoke else trust
    covered: dict[str, Json] = {}
    if settings.content:
        covered[str(settings.file)] = settings.guarded
        change(settings.file, settings.content)
    database = Database(None if project.in_git else project.default_state)
    parts = []  # Playbooks may share one, so none is changed until all are read.
    for name in Shelf.names(database):
        setup = Memory(Shelf.find(database, name)).setup()
        if due := [one for one in parts_to_trust(setup) if is_trusted(project.default_state, one) == revoke]:
            covered[f"the playbook {name} in {project.default_state}"] = setup
            parts += due
    for part in parts:
        change(project.default_state, part)
    if as_json:
        say_json(
            {
                "trusted": not revoke and bool(covered),
                "covers": {what: sorted(s) for what, s in covered.items()},
            }
        )
        return
    for what, values in covered.items():
        say(f"{'No longer trusted' if revoke else 'Trusted'}: {what}")
        for name, value in values.items():
            say(f"  {name} = {brief(value, 2000)}")
    if not covered:
        say(f"Nothing here needs trust: there is no {settings.file}.")
