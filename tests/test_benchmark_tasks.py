"""The script that builds the race's tasks, on small made-up sources."""

import hashlib
import json
import runpy
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared/data"
SOURCES, OUT = Path("sources"), Path("out")
script = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks/tasks.py")))

MESSAGES = {
    "data/train.csv": 'text,category\n"Left out,\non two lines",other\n"A ""gold"" card, please",order\n',
    "data/test.csv": "text,category\nWho took  5 €?,fee\nShut it all down,close\n",
}
CASES = (
    "input,expected,split\n"
    "Shut it all down,close,test\n"
    '"A ""gold"" card, please",order,train\n'
    "Who took  5 €?,fee,validation\n"
)


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def write(folder, files, **options):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, **{"encoding": "utf-8", **options})


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def task(project, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    return script.Task(
        name="banking",
        credit="a test",
        repository=(project / "origin").as_uri(),
        commit="1" * 40,
        files=list(MESSAGES),
        files_sha256=digest("".join(MESSAGES.values())),
        output="cases.csv",
        output_sha256=digest(CASES),
        instructions="Name the intent.\n",
        cases="x3 t1\nv2\n",
    )


@pytest.fixture
def published(task, project):
    """The task, with a repository that has moved on since the task's commit."""
    origin = project / "origin"
    write(origin, {**MESSAGES, "README.md": "Not needed."})
    git(origin, "init")
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(origin, "commit", "--allow-empty", "-m", "Start")
    git(origin, "add", ".")
    git(origin, "commit", "-m", "Add the data")
    commit = git(origin, "rev-parse", "HEAD")
    write(origin, {"data/test.csv": "text,category\n"})
    git(origin, "commit", "-am", "Change the data")
    return replace(task, commit=commit)


@pytest.mark.parametrize("saved", [{}, {"newline": "\r\n"}, {"encoding": "utf-8-sig"}], ids=str)
def test_a_copy_of_the_source_gives_the_chosen_cases_in_order(task, saved):
    write(SOURCES / "origin", MESSAGES, **saved)
    script.build(task, SOURCES, OUT)
    assert (OUT / "banking/cases.csv").read_bytes() == CASES.encode()
    assert (OUT / "banking/instructions.txt").read_bytes() == b"Name the intent.\n"


def test_a_phrase_comes_with_its_reference_date_or_the_default(task):
    dated = {
        "Context": {"ReferenceDateTime": "2031-03-04T05:06:07.89+08:00"},
        "Results": [{"Text": "a  day on", "Value": {"Timex": "2031-03-05"}}],
    }
    undated = {"Results": [{"Text": "nine weeks", "Value": {"Timex": "P9W"}}]}
    specs = json.dumps([{"Results": []}, dated, undated])
    cases = (
        '{"input": "Phrase: nine weeks\\nReference date: Monday 2016-11-07 00:00", '
        '"expected": "P9W", "split": "train"}\n'
        '{"input": "Phrase: a day on\\nReference date: Tuesday 2031-03-04 05:06", '
        '"expected": "2031-03-05", "split": "test"}\n'
    )
    write(SOURCES / "origin", {"specs.json": specs})
    task = replace(task, name="timex", files=["specs.json"], files_sha256=digest(specs), cases="t1 x0")
    script.build(replace(task, output="cases.jsonl", output_sha256=digest(cases)), SOURCES, OUT)
    assert (OUT / "timex/cases.jsonl").read_bytes() == cases.encode()


def test_an_absent_source_is_fetched_at_its_commit_without_history_or_other_files(published):
    script.build(published, SOURCES, OUT)
    assert (OUT / "banking/cases.csv").read_bytes() == CASES.encode()
    assert git(SOURCES / "origin", "rev-list", "HEAD") == published.commit
    assert not (SOURCES / "origin/README.md").exists()


def test_fetching_leaves_the_callers_repository_alone(published, project, monkeypatch):
    git(project, "init", "own")
    settings = (project / "own/.git/config").read_text()
    monkeypatch.setenv("GIT_DIR", str(project / "own/.git"))
    script.build(published, SOURCES, OUT)
    assert (project / "own/.git/config").read_text() == settings


def test_a_failed_fetch_says_what_to_do_and_leaves_nothing(task):
    with pytest.raises(SystemExit, match=f"git fetch failed.*copy of its commit {task.commit}"):
        script.build(task, SOURCES, OUT)
    assert not list(SOURCES.iterdir())


def test_a_missing_git_is_named(task, project, monkeypatch):
    monkeypatch.setenv("PATH", str(project))
    with pytest.raises(SystemExit, match="git is not installed"):
        script.build(task, SOURCES, OUT)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({**MESSAGES, "data/test.csv": "text,category\n"}, "another version"),
        ({"data/train.csv": MESSAGES["data/train.csv"]}, "lacks data/test.csv"),
    ],
)
def test_a_wrong_source_is_refused(task, files, cause):
    write(SOURCES / "origin", files)
    with pytest.raises(SystemExit, match=f"{cause}.*Put commit {task.commit}"):
        script.build(task, SOURCES, OUT)
    assert not OUT.exists()


def test_cases_that_miss_the_digest_are_not_saved(task):
    write(SOURCES / "origin", MESSAGES)
    with pytest.raises(SystemExit, match="not the published ones"):
        script.build(replace(task, cases="t3 x1 v2"), SOURCES, OUT)
    assert not OUT.exists()


def test_building_again_accepts_the_same_files_and_keeps_an_edited_one(task):
    write(SOURCES / "origin", MESSAGES)
    script.build(task, SOURCES, OUT)
    write(OUT, {"banking/instructions.txt": "My own prompt."})
    with pytest.raises(SystemExit, match=r"instructions\.txt differs"):
        script.build(task, SOURCES, OUT)
    assert (OUT / "banking/instructions.txt").read_text() == "My own prompt."


def test_the_manifest_has_the_published_splits_and_uses_no_row_twice():
    sizes = {}
    for task in script.read_manifest():
        entries = task.cases.split()
        assert len({entry[1:] for entry in entries}) == len(entries)
        sizes[task.name] = Counter(entry[0] for entry in entries)
    assert sizes == {"banking": {"t": 72, "v": 48, "x": 96}, "timex": {"t": 60, "v": 40, "x": 100}}


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public evaluation data is not beside the project")
def test_the_manifest_describes_the_files_that_were_measured():
    for task in script.read_manifest():
        assert digest((SHARED / task.name / task.output).read_text("utf-8")) == task.output_sha256
        assert (SHARED / task.name / "instructions.txt").read_text("utf-8") == task.instructions
