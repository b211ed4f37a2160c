"""`hardwon cases`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.cases_from_traces import from_traces
from hardwon.cli.options import flag, ignored_flag, json_option
from hardwon.cli.output import brief, say_answer, say_json, tell
from hardwon.config import Config
from hardwon.core.errors import InputError
from hardwon.core.text import count
from hardwon.core.user_files import UserFile

if TYPE_CHECKING:
    from hardwon.evaluation.coding.mining import Mining
    from hardwon.sandbox.history import Commit


@click.group("cases")
def command() -> None:
    """Make cases."""


command.add_command(from_traces)


@command.command("from-git")
@click.option(
    "--check", required=True, metavar="CMD", help="Runs the tests; {tests} is a commit's test files."
)
@click.option("--setup", metavar="CMD", help="Installs a commit's dependencies. [default: use today's]")
@click.option("--path", "paths", multiple=True, metavar="PATH", help="Only commits that touch it.")
@click.option("--since", metavar="WHEN", help="A date or a revision.")
@click.option(
    "--limit", type=click.IntRange(1), default=50, metavar="N", help="Stop at N cases. [default: 50]"
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="[default: stdout]")
@flag("timeout", help="The longest that one check or setup may take. [default: 10m]")
@flag("sandbox")
@flag("mount")
@flag("env")
@flag("state")
@ignored_flag("playbook")
@json_option
def from_git(
    check: str, setup: str | None, limit: int, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Write a case, as JSON Lines, for each commit whose tests fail before it and pass after."""
    import asyncio

    from hardwon.evaluation.coding.mining import Mining
    from hardwon.sandbox.history import Repository
    from hardwon.sandbox.sandbox import Sandbox

    config = Config("cases", options)
    settings = config.settings
    repository, state = Repository(settings.project.root), settings.state_folder(options["state"])
    if not settings.project.in_git or not repository.resolve("HEAD"):
        raise InputError(f"{repository.root} is no git repository with commits.")
    if out and any(line and '"start": ' not in line for line in UserFile.read(out).text.split("\n")):
        raise InputError(
            f"{out} holds more than cases from history, and would be overwritten. Name another file."
        )
    sandbox = Sandbox.choose(config.sandbox, config.mount, [state], config.env)
    paths = [Path(path).resolve() for path in options["paths"]]
    mining = Mining(repository, check, setup, state, sandbox, config.timeout, paths)
    commits = repository.commits(list(map(str, paths)), options["since"])
    cases, passed_over = asyncio.run(_collect(mining, commits, limit, out, printing=not as_json))
    if out and not cases:
        tell(f"Nothing was written to {out}.")
    if as_json:
        say_json({"n": len(cases), "path": out and str(out), "cases": cases, "skipped": passed_over})
    tell(f"Found {count(len(cases), 'case')} in {count(len(cases) + passed_over.total(), 'commit')}.")
    for reason, number in passed_over.most_common():
        tell(f"  {number:,} passed over: {reason}")
    if cases:
        tell(f"Next: hardwon audit {out or 'FILE'} --score check --agent claude-code --dry-run")


async def _collect(
    mining: "Mining", commits: "list[Commit]", limit: int, out: Path | None, *, printing: bool
) -> tuple[list[Any], Counter[str]]:
    """Each case is written as it is found, so that a stop loses none."""
    cases, passed_over = [], Counter[str]()
    async for examined in mining.through(commits):
        first_line = examined.commit.message.partition("\n")[0]
        subject = f"{examined.commit.id[:8]} {brief(first_line, 70)}"
        if examined.case is None:
            passed_over[examined.why_not] += 1
            if examined.output:
                tell(f"{subject}: {examined.why_not}: {brief(examined.output[-300:], 200)}")
            continue
        cases.append(examined.case)
        tell(f"{subject}: case {len(cases)}")
        if out:
            UserFile(out, "").write("".join(f"{json.dumps(case)}\n" for case in cases))
        elif printing:
            say_answer(json.dumps(examined.case))
        if len(cases) == limit:
            break
    return cases, passed_over
