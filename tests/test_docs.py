import json
import re
import shlex
from pathlib import Path

import click
import pytest
from manual.reader import commands_in
from support.projects import write
from support.world import tickets

import hardwon
from hardwon.cli.commands import main
from hardwon.config import Settings
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.doctor.coding_agents import TESTED_OPENCODE
from hardwon.models.specs import Catalogue

ROOT = Path(__file__).parent.parent
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("examples/*/README.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks_in(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def prose_of(page):
    """The page without its code blocks, whose comments look like headings."""
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def blocks(language):
    return [pytest.param(code, id=name_of(page)) for page in PAGES for code in blocks_in(page, language)]


@pytest.mark.parametrize("code", blocks("python"))
def test_the_python_examples_run(code, world, monkeypatch, capsys):
    rows = [",".join(case.values()) for case in tickets()]
    Path("cases.csv").write_text("\n".join(["input,expected,split", *rows]))
    route = world.agent
    replies = {"headline": {"headline": "Sleep."}, "You grade one": {"feedback": "It helps.", "score": 1}}
    world.agent = lambda seen: next((replies[cue] for cue in replies if cue in seen.system), route(seen))
    monkeypatch.setenv("HARDWON_BASE_URL", world.server.url)
    exec(code.replace('model="local"', 'model="openai:fake"'), {"__name__": "example"})
    assert bool(capsys.readouterr().out) == ("print(" in code)


@pytest.mark.parametrize("text", blocks("toml"))
def test_the_settings_examples_are_valid(text):
    Path("hardwon.toml").write_text(text)
    settings = Settings().in_file
    assert Catalogue(settings["models"]).spec(settings["model"]).price


def arguments_in(page):
    """The arguments of each `hardwon` command, also of those that `tests/manual` has to leave out."""
    return [
        shlex.split(arguments, comments=True)
        for command in commands_in(page.read_text("utf-8"))
        for arguments in re.findall(r"(?:^|&& )hardwon (.*?)(?= [|>] | && |$)", command.text)
    ]


@pytest.mark.parametrize("page", list(filter(arguments_in, PAGES)), ids=name_of)
def test_the_commands_and_their_options_exist(page):
    for words in arguments_in(page):
        write({found[1]: "A text." for word in words if (found := re.match(r"(?:\w+[=:])?@(.*)", word))})
        write({word: "" for word in words if re.fullmatch(r"[\w-]+\.(csv|jsonl?)", word)})
        command, context = main, click.Context(main, **main.context_settings)
        while isinstance(command, click.Group):
            _, command, words = command.resolve_command(context, words)
        command.make_context("example", words, context)  # It takes `-h` from there, and keeps it.


def test_the_compatibility_section_lists_every_public_name():
    """`test_api.py` checks that the members which it lists exist."""
    page = prose_of(ROOT / "docs/reference/formats.md").partition("\n## Compatibility\n")[2]
    assert set(hardwon.__all__) <= set(re.findall(r"`(\w+)`", page))


def links_in(page):
    """The file and the anchor of each link inside the repository."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in targets]


def anchors_in(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in links_in(page):
        assert file.exists()
        assert not anchor or anchor in anchors_in(file)


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {file for file, _ in links_in(ROOT / "README.md")}
    assert {page.resolve() for page in MANUAL} <= linked


def test_the_manual_and_doctor_name_the_versions_of_the_coding_agents_that_are_tested():
    pinned = json.loads((ROOT / "tests/programs/package.json").read_text())["dependencies"]
    section = (ROOT / "docs/guides/coding-agents.md").read_text("utf-8").partition("## Tested versions")[2]
    named = re.findall(r"(?m)^\| [\w ]+ \| (\d[\d.]+) \|", section)
    known = [*(agent.tested_version for agent in CODING_AGENTS.values()), TESTED_OPENCODE]
    assert sorted(named) == sorted(known) == sorted(pinned.values())
