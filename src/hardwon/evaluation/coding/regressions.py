"""`regressions.jsonl`: each solved task as a case for the scorer `check`."""

import json
from pathlib import Path

from hardwon.core.redaction import Redactor
from hardwon.core.user_files import UserFile
from hardwon.evaluation.coding.task import CodingTask
from hardwon.sandbox.change import Change
from hardwon.sandbox.git import git, names_in
from hardwon.sandbox.history import Repository
from hardwon.sandbox.original import Original
from hardwon.store.project import Project

FILE = "regressions.jsonl"


def save_regression_case(
    state: Path, task: str, check: str, original: Original, within: str, solution: Change, redact: Redactor
) -> None:
    """Add a solved task to the file, in place of any case with the same task and check.

    The case starts from the commit and the uncommitted files that the task started from. Outside git, it
    starts from the files that the patch changes, as they were before it.

    A case whose check or files hold text to redact is left out, since it would not work without that text.
    Call it inside `database.writing()`, which keeps two solves apart.
    """
    project = Project.find(original.root)
    inside, repository = original.root.relative_to(project.root), Repository(project.root)
    start, names = repository.resolve("HEAD") if project.in_git else None, list(solution.files)
    if start:
        listings = (
            ("diff-index", "--name-only", "--relative", "-z", "HEAD"),
            ("ls-files", "-oz", "--exclude-standard"),
        )
        changed, new = (names_in(git(original.root, *listing, user_config=True)) for listing in listings)
        names += [*changed, *(name for name in new if name in original.files and name != "workflows.md")]
    files = Change({str(inside / name): original.file(name) for name in names}).to_json()
    if redact.changes([check, files]):
        return
    task = redact(task)
    columns = CodingTask(check=check, start=start, files=files, dir=str(inside / within))
    row = {"input": task, **columns.model_dump(exclude_defaults=True)}
    file, same = UserFile.read(state / FILE), json.dumps({"input": task, "check": check})[:-1]
    others = [line for line in file.text.split("\n") if line and not line.startswith(same)]
    file.write("\n".join([*others, json.dumps(row), ""]))
