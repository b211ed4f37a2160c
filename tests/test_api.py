"""The Python API explains itself, and agrees with the table of options."""

import importlib.util
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from support.shell import run

import hardwon
from hardwon.config import COMMANDS, OPTIONS

ROOT = Path(__file__).parent.parent
FUNCTIONS = {name: name for name in COMMANDS if name != "propose"} | {
    "eval": "evaluate",
    "compare": "compare_agents",
}

_spec = importlib.util.spec_from_file_location("generate", ROOT / "docs/generate.py")
generate = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(generate)


@pytest.mark.parametrize(("command", "name"), FUNCTIONS.items())
def test_a_function_takes_its_commands_options_with_their_defaults(command, name):
    parameters = dict(inspect.signature(getattr(hardwon, name)).parameters)
    [options] = typing.get_args(parameters.pop("options").annotation)
    keywords = {key: each for key, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
    refused = {"agent"} if name == "evolve" else set()  # 0.1.0 took it, as long as it was None.
    assert {*keywords, *options.__annotations__, "dry_run"} == {*COMMANDS[command], *refused}
    assert "model" in keywords
    for key, parameter in keywords.items():
        assert parameter.default in (None, parameter.empty, OPTIONS[key].default), key
    assert inspect.signature(getattr(hardwon, f"a{name}")) == inspect.signature(getattr(hardwon, name))


@pytest.mark.parametrize("name", FUNCTIONS.values())
def test_every_argument_is_described(name):
    function = getattr(hardwon, name)
    parameters = inspect.signature(function).parameters
    [options] = typing.get_args(parameters["options"].annotation)
    assert {*generate.argument_docs(function)} == {*parameters, *options.__annotations__} - {"options"}


@pytest.mark.parametrize("kind", generate.result_classes(), ids=lambda kind: kind.__name__)
def test_every_public_class_and_member_has_a_docstring(kind):
    assert not vars(kind)["__doc__"].startswith(f"{kind.__name__}(")  # A dataclass makes that one up.
    assert not [member for member, doc in generate.member_docs(kind).items() if not doc]


@pytest.mark.parametrize("page", generate.PAGES, ids=lambda page: page.name)
def test_the_reference_is_up_to_date(page):
    assert page.read_text("utf-8") == generate.PAGES[page](), "Run `make docs`."


@pytest.mark.slow
def test_a_type_checker_refuses_wrong_arguments():
    calls = [
        'hardwon.learn("cases.csv", model="openai:x", agent=str, max_calls=5).verdict',
        'hardwon.learn("cases.csv", model=123)',
        'hardwon.evaluate("cases.csv", agent=123)',
        'hardwon.evaluate("cases.csv", max_cals=5)',
        'hardwon.alearn("cases.csv", model=123).close()',
        'hardwon.ask("Hello.").verdict',
    ]
    Path("program.py").write_text("\n".join(["import hardwon", *calls]))
    # With the settings and the cache of `make lint`, which has read all the libraries already.
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    command = [sys.executable, "-m", "mypy", *options, "program.py"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert refused == {3, 4, 5, 6, 7}, said


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="max_cals"):
        hardwon.ask("Hello.", max_cals=1)


def test_an_option_that_a_command_ignores_says_so(server):
    events = []
    hardwon.ask("Hello.", jobs=4, on_event=events.append, **server.options)
    assert "--jobs has no effect on `ask`." in map(str, events)
    assert (
        "--jobs has no effect" in run("refine", "Hi.", "--check", "true", "--jobs", 2, *server.flags).stderr
    )
    assert "--playbook has no effect" in run("uninstall", "codex", "--playbook", "other").stderr
    assert "no effect" not in run("refine", "Hi.", "--check", "true", *server.flags).stderr
