"""Build the race's tasks from their public sources.

    python benchmarks/tasks.py SOURCES OUT

SOURCES holds a copy of each repository, in a folder of its name; git fetches one that is absent. OUT gets a
folder for each task, with its cases and its starting prompt. `tasks.toml` says which rows are the cases.
"""

import argparse
import csv
import hashlib
import io
import json
import os
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

MANIFEST = Path(__file__).with_suffix(".toml")
COLUMNS = ("input", "expected", "split")
SPLITS = {"t": "train", "v": "validation", "x": "test"}
DEFAULT_REFERENCE_DATE = "2016-11-07T00:00:00"
# Git sets these for the commands that it runs, and they would turn ours on the caller's repository.
CALLERS_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


@dataclass(frozen=True)
class Task:
    """One table of the manifest, which describes the fields."""

    name: str
    credit: str
    repository: str
    commit: str
    files: list[str]
    files_sha256: str
    output: str
    output_sha256: str
    instructions: str
    cases: str


def banking_rows(text: str) -> list[tuple[str, str]]:
    """Return each customer's message in a file of Banking77, with its intent."""
    return [(row["text"], row["category"]) for row in csv.DictReader(io.StringIO(text))]


def timex_rows(text: str) -> list[tuple[str, str]]:
    """Return each phrase in a file of parser specs, with its TIMEX value."""
    rows = []
    for spec in json.loads(text):
        said = spec.get("Context", {}).get("ReferenceDateTime", DEFAULT_REFERENCE_DATE)
        date = f"{datetime.fromisoformat(said):%A %Y-%m-%d %H:%M}"
        for result in spec["Results"]:
            phrase = " ".join(result["Text"].split())
            rows.append((f"Phrase: {phrase}\nReference date: {date}", result["Value"]["Timex"]))
    return rows


READERS = {"banking": banking_rows, "timex": timex_rows}


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def clone(task: Task, folder: Path) -> None:
    """Fetch only the task's files, at its commit. The folder appears whole or not at all."""
    print(f"Fetching {task.repository} at {task.commit[:7]}", flush=True)
    environment = {name: value for name, value in os.environ.items() if name not in CALLERS_REPOSITORY}
    environment["GIT_TERMINAL_PROMPT"] = "0"
    steps = [
        ["init", "--quiet"],
        ["remote", "add", "origin", task.repository],
        ["sparse-checkout", "set", "--no-cone", *(f"/{file}" for file in task.files)],
        ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", task.commit],
        ["checkout", "--quiet", "--detach", task.commit],
    ]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial = Path(scratch, folder.name)
        partial.mkdir()
        try:
            for step in steps:
                subprocess.run(["git", *step], cwd=partial, env=environment, check=True)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            cause = "git is not installed" if isinstance(error, OSError) else f"git {error.cmd[1]} failed"
            raise SystemExit(
                f"Could not fetch {task.repository}, because {cause}. "
                f"Try again, or put a copy of its commit {task.commit} in {folder}."
            ) from None
        partial.rename(folder)


def read_source(task: Task, sources: Path) -> list[str]:
    """Return the text of the task's files, if they are those of its commit.

    Their content decides, so an unpacked archive serves as well as a checkout, with either line ending.
    """
    folder = sources / task.repository.rpartition("/")[2]
    if not folder.exists():
        clone(task, folder)
    remedy = f"Put commit {task.commit} of {task.repository} there, or move the folder away to fetch it."
    if missing := [file for file in task.files if not (folder / file).is_file()]:
        raise SystemExit(f"{folder} lacks {missing[0]}. {remedy}")
    texts = [(folder / file).read_text("utf-8-sig", errors="replace") for file in task.files]
    if sha256("".join(texts)) != task.files_sha256:
        raise SystemExit(f"{folder} holds another version of the data for {task.name}. {remedy}")
    return texts


def render(cases: list[dict[str, str]], output: str) -> str:
    """Return the cases as CSV or as JSON Lines, whichever the file's name asks for."""
    if output.endswith(".jsonl"):
        return "".join(json.dumps(case) + "\n" for case in cases)
    table = io.StringIO()
    writer = csv.DictWriter(table, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(cases)
    return table.getvalue()


def save(path: Path, text: str) -> None:
    """Write a file, but never over a different one."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    elif path.read_bytes() != text.encode():
        raise SystemExit(f"{path} differs from the published task. Move it away, or choose another folder.")


def build(task: Task, sources: Path, out: Path) -> None:
    """Choose the task's cases from its source, check them against the digest, and save them."""
    rows = [row for text in read_source(task, sources) for row in READERS[task.name](text)]
    cases = [
        dict(zip(COLUMNS, (*rows[int(entry[1:])], SPLITS[entry[0]]), strict=True))
        for entry in task.cases.split()
    ]
    text = render(cases, task.output)
    if sha256(text) != task.output_sha256:
        raise SystemExit(
            f"The cases of {task.name} are not the published ones, though their source is right. "
            f"Undo any change to this script or to {MANIFEST.name}."
        )
    save(out / task.name / task.output, text)
    save(out / task.name / "instructions.txt", task.instructions)
    print(f"{out / task.name}: {len(cases)} cases from {task.credit}")


def read_manifest() -> list[Task]:
    return [Task(name, **fields) for name, fields in tomllib.loads(MANIFEST.read_text("utf-8")).items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", type=Path, metavar="SOURCES")
    parser.add_argument("out", type=Path, metavar="OUT")
    given = parser.parse_args()
    try:
        for task in read_manifest():
            build(task, given.sources, given.out)
    except OSError as error:
        raise SystemExit(f"Could not build the tasks: {error}") from None


if __name__ == "__main__":
    main()
