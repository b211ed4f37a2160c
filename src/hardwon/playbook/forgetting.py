"""`hardwon forget`: erasing a text from the state folder, and from the files that runs wrote outside it."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from hardwon.core.errors import Fault, InputError
from hardwon.playbook import embedding
from hardwon.store.cases import CaseStore
from hardwon.store.database import Database
from hardwon.store.erasure import COLUMNS, Eraser, erase_in_table
from hardwon.store.learnings import FILE_NAME as LEARNINGS
from hardwon.store.lessons import LessonStore
from hardwon.store.runs import RunStore

_IN_THE_STATE_FOLDER = ("*.jsonl*", "design_runs/**/*")
_LEDGERS, _WORKFLOWS = ".smart", "workflows.md"
_COMPRESSED = (".gz", ".zst", ".bz2", ".xz")


@dataclass(frozen=True)
class Match:
    """One table or file that holds the text."""

    where: str
    times: int
    examples: list[str]


def forget(database: Database, text: str, *, erase: bool, project: Path | None = None) -> list[Match]:
    """Return where a text is stored, and with `erase` replace it there. Looking takes no lock.

    The ledgers of `project` are searched even if their runs have been deleted.
    """
    Eraser(text)  # One that is too short is refused even where there is no store.
    folder, found = database.folder, {}
    files = {str(file): file for file in _written_elsewhere(database, project)}
    if folder and folder.is_dir():
        found = _in_database(database, text, erase)
        inside = (file for pattern in _IN_THE_STATE_FOLDER for file in sorted(folder.glob(pattern)))
        files = {str(file.relative_to(folder)): file for file in inside if file.is_file()} | files
    for name, file in files.items():
        if file.suffix in _COMPRESSED:
            raise InputError(f"{file} is compressed. Unpack or delete it, and run this again.")
        try:
            found[name] = _erase_in_file(file, text) if erase else _look_in_file(file, text)
        except OSError as error:
            raise Fault(f"Cannot go through {file}: {error.strerror}.") from error
    # Even with no match, since an earlier try may have ended here.
    if erase and folder and folder.is_dir() and not database.compact():
        raise Fault("Another process is reading the store, so its log still holds old pages. Run this again.")
    return [Match(where, len(seen), list(dict.fromkeys(seen))[:3]) for where, seen in found.items() if seen]


def _in_database(database: Database, text: str, erase: bool) -> dict[str, list[str]]:
    with database.writing() if erase else database.reading():
        if erase and (running := RunStore(database).running()):
            raise InputError(
                f"Run {running[0].id} is running, and could store the text again. Wait for it, or stop it."
            )
        found = {table: erase_in_table(database, table, Eraser(text), erase=erase) for table in COLUMNS}
        for store in LessonStore.all_in(database) if erase else ():
            store.rebuild_index()
            embedding.save_missing_vectors(store)
        if erase and found["scores"]:
            CaseStore(database).index_words_again()
    return found


def _written_elsewhere(database: Database, project: Path | None) -> Iterator[Path]:
    """Yield the files of `solve` and of `reflect --state-root`.

    The store names their places, and it may have come from elsewhere. So only files with our own names count,
    and no link is followed.
    """
    named = list(map(Path, RunStore(database).paths_written()))
    roots = {path.parent.parent for path in named if path.parent.name == _LEDGERS}
    files = {path for path in named if path.name == LEARNINGS and path.parent != database.folder}
    for root in roots | ({project} if project else set()):
        if (ledgers := root / _LEDGERS).is_dir() and not ledgers.is_symlink():
            files.add(root / _WORKFLOWS)
            files |= {Path(inner, name) for inner, _, names in os.walk(ledgers) for name in names}
    for file in sorted(files):
        if file.is_file() and not file.is_symlink() and file.suffix not in _COMPRESSED:
            yield file


def _look_in_file(path: Path, text: str) -> list[str]:
    eraser = Eraser(text)
    with path.open("rb") as file:
        _copy(path, file, eraser, len, to_the_end=True)
    return eraser.seen


def _erase_in_file(path: Path, text: str) -> list[str]:
    """The lock of the file's writers is held only for the lines that they have added meanwhile."""
    while True:
        eraser, partial = Eraser(text), path.with_name(f".hardwon-{os.urandom(4).hex()}")
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with path.open("rb") as file, os.fdopen(os.open(partial, flags, 0o600), "wb") as out:
                _copy(path, file, eraser, out.write, to_the_end=False)
                fcntl.flock(file, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue  # It was replaced meanwhile.
                _copy(path, file, eraser, out.write, to_the_end=True)
                if eraser.seen:
                    out.flush()
                    shutil.copymode(path, partial)
                    partial.replace(path)
                return eraser.seen
        finally:
            partial.unlink(missing_ok=True)


def _copy(
    path: Path, file: BinaryIO, eraser: Eraser, write: Callable[[bytes], int], *, to_the_end: bool
) -> None:
    """Pass the rest of a file through the eraser. Unless `to_the_end`, stop after the last whole record."""
    is_code = _LEDGERS in path.parts[:-3]  # A ledger's folders hold copies of the project's own files.
    erased = eraser.in_json if ".json" in path.name and not is_code else eraser.in_text
    for piece in file if ".jsonl" in path.name else [file.read()] if to_the_end else []:
        body = piece.removesuffix(b"\n")
        if body == piece and not to_the_end:
            file.seek(-len(piece), os.SEEK_CUR)
            return
        text = erased(body.decode(errors="surrogateescape"))
        write(text.encode(errors="surrogateescape") + piece[len(body) :])
