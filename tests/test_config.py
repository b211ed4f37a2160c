import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.shell import run
from support.world import tickets

import hardwon
from hardwon import InputError, Playbook
from hardwon.config import Config, Settings
from hardwon.core.long_text import long_text


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_subfolders_and_worktrees_share_the_repositorys_state(project, monkeypatch):
    git("init", "repo")
    git("-C", "repo", "commit", "--allow-empty", "-m", "first")
    git("-C", "repo", "worktree", "add", "../tree")
    (project / "repo/deep/er").mkdir(parents=True)
    monkeypatch.setenv("PATH", "")
    for folder in ("repo", "repo/deep/er", "tree"):
        monkeypatch.chdir(project / folder)
        assert Playbook.open().state.resolve() == (project / "repo/.git/hardwon").resolve()


def test_a_lesson_stays_in_its_project(project, monkeypatch):
    Playbook.open().add("Only here.")
    assert Playbook.open(name="other").lessons() == []
    (project / "inner").mkdir()
    monkeypatch.chdir("inner")
    assert Playbook.open().lessons() == []


def test_a_flag_beats_a_variable_which_beats_the_file(monkeypatch):
    Path("hardwon.toml").write_text("jobs = 2\nmax-time = '15m'")
    assert (Settings().get("jobs"), Settings().get("max_time")) == (2, 900)
    monkeypatch.setenv("HARDWON_JOBS", "3")
    assert (Settings().get("jobs"), Settings().get("jobs", "4")) == (3, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("jobs = 0", "`jobs` in .* at least 1"),
        ("job = 1", "unknown setting `job`"),
        ("jobs = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_explained(content, message):
    Path("hardwon.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        Settings().get("jobs")


@pytest.mark.parametrize(
    "setting",
    [
        'model = "cmd:touch ran; echo x"',
        'agent = "cmd:touch ran; echo x"',
        'role.agent = "cmd:touch ran; echo x"',
        'score = "cmd:touch ran; echo 1"\nmodel = "cmd:cat"',
        'model = "m"\n[models.m]\nprovider = "cmd"\nmodel = "touch ran; echo x"',
    ],
)
def test_a_cloned_file_runs_nothing_until_it_is_trusted(setting):
    cases = [{"input": "a", "expected": "x"}]
    Path("hardwon.toml").write_text(setting)
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.evaluate(cases)
    assert not Path("ran").exists()
    assert "touch ran" in run("trust").stdout
    assert hardwon.evaluate(cases).score == 1
    Path("hardwon.toml").write_text(setting + "\n# changed")
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.evaluate(cases)


@pytest.mark.parametrize("setting", ['state = "/x"', 'instructions = "@~/.ssh/id"', "max_calls = 999999"])
def test_paths_and_higher_caps_need_trust_too(setting):
    Path("hardwon.toml").write_text(setting)
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.ask("x", model="cmd:cat")


@pytest.mark.parametrize(("written", "meant"), [("@~/prompt.txt", "Be brief."), ("@@team: hi", "@team: hi")])
def test_instructions_in_the_file_are_read_as_the_flag_reads_them(written, meant):
    (Path.home() / "prompt.txt").write_text("Be brief.")
    Path("hardwon.toml").write_text(f'instructions = "{written}"')
    run("trust")
    assert Config("ask", {}).instructions == meant


def test_an_untrusted_setting_that_is_overridden_stops_nothing():
    Path("hardwon.toml").write_text('model = "cmd:touch ran"\ninstructions = "Be brief."')
    assert hardwon.ask("x", model="cmd:cat").output == "Be brief.\n\nx"


def test_a_state_folder_that_came_with_a_download_runs_nothing(world, project, monkeypatch):
    world.learn(agent="cmd:touch ran; echo blue")
    shutil.copytree(project / ".hardwon", project / "download/.hardwon")
    monkeypatch.chdir("download")
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.ask("x")
    assert not Path("ran").exists()
    run("trust")
    assert hardwon.ask("x").output == "blue"
    run("trust", "--revoke")
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.ask("x")


def test_trust_covers_only_the_playbook_or_run_that_its_error_names(world, project, monkeypatch):
    few = tickets(train=4, validation=4, test=4)
    for name in ("default", "other"):
        world.learn(few, agent=f"cmd:echo {name} # {'long ' * 100} the end", playbook=name)
    tested = hardwon.evaluate(few, agent="cmd:echo blue")
    shutil.copytree(project / ".hardwon", project / "download/.hardwon")
    monkeypatch.chdir("download")
    for command, shown in (
        (lambda: hardwon.ask("x", playbook="other"), "the end"),
        (lambda: hardwon.ask("x"), "the end"),
        (lambda: hardwon.evaluate(few, resume=tested.run), "echo blue"),
    ):
        with pytest.raises(InputError) as refusal:
            command()
        read, allow = re.findall(r"`hardwon (.*?)`", str(refusal.value))
        assert shown in run(*read.split()).stdout
        run(*allow.split())
        assert command().run


def test_a_setup_joined_from_two_runs_is_trusted_only_where_both_ran(world, playbook, project, monkeypatch):
    few = tickets(train=4, validation=4, test=4)
    waiting = world.learn(few, commit=False, instructions="Pick a desk.")
    world.learn(few, commit=False)
    world.learn(few, commit=False, redact="py:html:escape")
    playbook.accept_draft(waiting.run)
    cases = [{"input": "a", "expected": "A"}]
    assert hardwon.evaluate(cases).cases[0].output

    shutil.copytree(project / ".hardwon", project / "download/.hardwon")
    monkeypatch.chdir("download")
    world.learn(few, instructions="Pick a desk.", playbook="other")  # Trusts all but `redact`.
    with pytest.raises(InputError, match="hardwon trust"):
        hardwon.evaluate(cases, agent=str.upper, score="exact")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_reads_the_same_however_it_was_saved(encoding):
    Path("text").write_bytes("Café\r\nmenu\r\n".encode(encoding))
    assert long_text("@text") == "Café\nmenu"
    assert long_text("@@text") == "@text"
