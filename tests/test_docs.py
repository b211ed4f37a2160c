import re
from pathlib import Path

import pytest
from support.world import tickets

from hardwon.models.specs import Catalogue
from hardwon.state.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_the_python_examples_run(code, world, monkeypatch, capsys):
    rows = [",".join(case.values()) for case in tickets()]
    Path("cases.csv").write_text("\n".join(["input,expected,split", *rows]))
    route = world.agent
    world.agent = lambda seen: {"headline": "Sleep."} if "headline" in seen.system else route(seen)
    monkeypatch.setenv("HARDWON_BASE_URL", world.server.url)
    exec(code.replace('model="local"', 'model="openai:fake"'), {"__name__": "example"})
    assert bool(capsys.readouterr().out) == ("print(" in code)


@pytest.mark.parametrize("text", blocks("toml"))
def test_the_settings_examples_are_valid(text):
    Path("hardwon.toml").write_text(text)
    settings = Settings().in_file
    assert Catalogue(settings["models"]).spec(settings["model"]).price


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text("utf-8", "replace"), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
