"""The project's `workflows.md`, which says how earlier solves went. No gate tests it, so it is only data."""

import fcntl
import os
import re
from pathlib import Path

from hardwon.core.masking import mask
from hardwon.core.redaction import NO_REDACTION, Redactor
from hardwon.core.text import one_line, printable
from hardwon.loops.solve.ledger import slug
from hardwon.loops.solve.state import WHOLE_TASK, State, first_characters
from hardwon.store.terms import terms

FILE = "workflows.md"

_MAX_BYTES_READ = 2**20
_MAX_MATCHES, _MAX_ENTRY_LENGTH = 3, 2000
_MIN_SHARED_WORDS = 2


def matching(root: Path, task: str) -> list[str]:
    """Return the entries that share the most words with the task. Among equals, the newer comes first."""
    path = root / FILE
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MAX_BYTES_READ))
        text = file.read().decode("utf-8-sig", "replace")
    wanted = set(terms(" ".join(re.findall(r"\w{4,}|[^\x00-\u2fff]+", task))))
    entries = [entry.strip() for entry in reversed(re.split(r"(?m)^(?=#{1,3} )", text))]
    shared = {entry: len(wanted & set(terms(entry))) for entry in entries}
    best = sorted(shared, key=lambda entry: -shared[entry])[:_MAX_MATCHES]
    return [
        one_line(mask(entry), _MAX_ENTRY_LENGTH)
        for entry in best
        if shared[entry] >= min(_MIN_SHARED_WORDS, len(wanted) or 1)
    ]


def append(root: Path, state: State, failure: str | None, redact: Redactor = NO_REDACTION) -> str | None:
    """Add an entry for this solve. `failure` says why it did not succeed, and is None if it did.

    Returns the reason if the file cannot be written.
    """
    lines = [f"## {_escaped(redact(state.task), 120)} ({slug(state.task)})"]
    lines += [f"- {name}: {_escaped(redact(text), 300)}" for name, text in _fields(state, failure) if text]
    try:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(root / FILE, flags, 0o666), "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if (status := os.fstat(file.fileno())).st_nlink > 1:
                return "it is a hard link"
            last_byte = os.pread(file.fileno(), 1, status.st_size - 1) if status.st_size else b""
            gap = {b"": b"", b"\n": b"\n"}.get(last_byte, b"\n\n")
            file.write(gap + "\n".join([*lines, ""]).encode())
    except OSError as error:
        return "it is a link" if (root / FILE).is_symlink() else str(error.strerror)
    return None


def _fields(state: State, failure: str | None) -> list[tuple[str, str]]:
    """Return an entry's lines. They advise only what the checks verified, and warn only of what failed."""
    facts = [
        ("Outcome", f"not solved. {failure}" if failure else "solved"),
        ("Files", ", ".join(state.best.change.files)),
        ("Check", state.check),
    ]
    if not failure and (workflow := state.workflow):
        steps = [(f"Step {number}", step) for number, step in enumerate(workflow.steps, 1)]
        return [
            *facts,
            ("Use when", workflow.use_when),
            *steps,
            *(("Avoid", text) for text in workflow.avoid),
        ]
    done = [] if failure else sorted(state.tasks, key=lambda task: task.revision)
    worked = [("Worked", task.result if task.desc == WHOLE_TASK else task.desc) for task in done]
    return [*facts, *worked, *(("Failed", reflection.root_cause) for reflection in state.reflections[-1:])]


def _escaped(text: str, limit: int) -> str:
    """Return text as one masked line in which Markdown finds no HTML and no link."""
    return printable(first_characters(mask(text), limit)).replace("<", "&lt;").replace("](", "] (")
