"""`hardwon trust`."""

import os

import click

from hardwon.cli.options import flag, ignored_flag, json_option
from hardwon.cli.output import brief, say, say_json
from hardwon.config import Settings
from hardwon.core.data import Json
from hardwon.playbook import Playbook, parts_to_trust
from hardwon.playbook.remembered import needs_trust
from hardwon.store.database import Database
from hardwon.store.runs import RunStore
from hardwon.store.trust import distrust, is_trusted, trust


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Take the trust back.")
@click.option("--run", metavar="RUN", help="That run's remembered setup, in place of the playbook's.")
@ignored_flag("state")
@flag("playbook")
@json_option
def command(revoke: bool, run: str | None, playbook: str | None, as_json: bool) -> None:
    """Let the settings of this project's hardwon.toml that name a command, module, model, host or path
    take effect. Read the file first. Any change to it needs trust again.

    It also covers the setup that a playbook remembers in a state folder that was made elsewhere.
    """
    settings = Settings()
    project = settings.project
    change = distrust if revoke else trust
    covered: dict[str, Json] = {}
    if settings.content:
        covered[str(settings.file)] = settings.guarded
        change(settings.file, settings.content)
    folder = project.default_state
    opened = Playbook(Database(folder), settings.get("playbook", playbook) or "default")
    if os.access(folder, os.R_OK) and needs_trust(opened, project):
        what, setup = _remembered(opened, run)
        for part in parts_to_trust(setup):
            if is_trusted(folder, part) == revoke:
                covered[f"{what} in {folder}"] = setup
                change(folder, part)
    if as_json:
        covers = {what: sorted(values) for what, values in covered.items()}
        say_json({"trusted": not revoke and bool(covered), "covers": covers})
        return
    for what, values in covered.items():
        say(f"{'No longer trusted' if revoke else 'Trusted'}: {what}")
        for name, value in values.items():
            say(f"  {name} = {brief(value, 2000)}")
    if not covered:
        say(f"Nothing here needs trust: there is no {settings.file}.")


def _remembered(playbook: Playbook, run: str | None) -> tuple[str, dict[str, Json]]:
    if run:
        found = RunStore(playbook.database).find(run, playbook=playbook.name)
        return f"the run {found.id}", found.setup
    return f"the playbook {playbook.name}", playbook.history().setup()
