"""Work copies of a project. Each has its own repository, and no link that leads back."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hardwon.core.errors import Fault
from hardwon.sandbox.change import Change, leads_nowhere_else, remove
from hardwon.sandbox.git import without_git_variables
from hardwon.sandbox.original import Original, Past

_NAMES_ITS_FOLDER = (
    "bin/*",
    "lib/*/site-packages/*.pth",
    "lib/*/site-packages/*.egg-link",
    "lib/*/site-packages/__editable__*.py",
)
_LARGEST_SCRIPT = 2**20


@dataclass(frozen=True)
class Copy:
    path: Path
    original: Original
    within: str = "."
    """The folder of the project in which commands run."""

    @property
    def cwd(self) -> Path:
        return self.path / self.within

    def change(self) -> Change:
        return self.original.change_in(self.path)

    def here(self, text: str) -> str:
        """With the project's folder replaced by this copy's."""
        root = re.escape(str(self.original.root))
        return re.sub(rf"(?<![\w./-]){root}(?![\w.-])", lambda _: str(self.path), text)

    def environment(self) -> dict[str, str]:
        """The user's, turned towards this copy, for a program that runs outside the sandbox."""
        variables = {name: self.here(value) for name, value in without_git_variables(os.environ).items()}
        # An editable install in an interpreter outside the project would import the original.
        sources = [str(folder) for folder in (self.path / "src", self.path) if _holds_packages(folder)]
        search = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *sources]))
        return variables | {"PWD": str(self.cwd)} | ({"PYTHONPATH": search} if search else {})


class Copies:
    def __init__(self, original: Original, scratch: Path, within: str = ".") -> None:
        self.original = original
        self._scratch = scratch
        self.within = within
        self._numbers = count(1)
        self._free: dict[str, list[Path]] = {}

    @contextlib.contextmanager
    def fresh(self, change: Change, *, purpose: str, self_contained: bool) -> Iterator[Copy]:
        """A copy with `change` and nothing else.

        A `self_contained` one has its own copy of the borrowed folders. That is slow, so it is handed on to
        the next copy for the same `purpose`.
        """
        free = self._free.setdefault(purpose, [])
        slot = free.pop() if free else self._scratch / f"{purpose}-{next(self._numbers)}"
        copy = Copy(slot / (self.original.root.name or "project"), self.original, self.within)
        try:
            shutil.copytree(self.original.frozen, copy.path, symlinks=True)
            change.write_into(copy.path)
            copy.cwd.mkdir(parents=True, exist_ok=True)
            for number, name in enumerate(self.original.borrowed):
                _lend(copy, name, slot / f".{number}" if self_contained else None)
        except OSError as error:
            raise Fault(
                f"Cannot make a work copy in {slot}: {error}. Set TMPDIR to a larger disk."
            ) from error
        try:
            yield copy
        finally:
            for number, name in enumerate(self.original.borrowed if self_contained else ()):
                with contextlib.suppress(OSError):
                    (copy.path / name).rename(slot / f".{number}")
            with contextlib.suppress(OSError):
                remove(copy.path)
                free.append(slot)


@contextlib.contextmanager
def copies_of(
    root: Path, state: Path | None, within: str = ".", past: Past | None = None
) -> Iterator[Copies]:
    scratch = Path(tempfile.mkdtemp(prefix="hardwon-")).resolve()
    try:
        yield Copies(Original(root, scratch, state, past), scratch, within)
    finally:
        with contextlib.suppress(OSError):
            remove(scratch)


def _lend(copy: Copy, name: str, kept: Path | None) -> None:
    target = copy.path / name
    if not leads_nowhere_else(copy.path, name):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if kept is None:
        target.mkdir(exist_ok=True)  # The sandbox mounts the original's here, read-only.
    elif kept.exists():
        kept.rename(target)
    else:
        shutil.copytree(
            (copy.original.root / name).resolve(), target, symlinks=True, ignore_dangling_symlinks=True
        )
        _relocate(copy, target)


def _relocate(copy: Copy, folder: Path) -> None:
    """A virtual environment names its own place, and an editable install the project's."""
    for file in (file for pattern in _NAMES_ITS_FOLDER for file in folder.glob(pattern)):
        if file.is_file() and not file.is_symlink() and file.stat().st_size < _LARGEST_SCRIPT:
            text = os.fsdecode(file.read_bytes())
            if "\0" not in text and (moved := copy.here(text)) != text:
                file.write_bytes(os.fsencode(moved))
    for inside, folders, files in os.walk(folder):
        for link in filter(Path.is_symlink, (Path(inside, name) for name in folders + files)):
            if (target := copy.here(written := str(link.readlink()))) != written:
                link.unlink()
                link.symlink_to(target)


def _holds_packages(folder: Path) -> bool:
    return any(folder.glob("*/__init__.py")) or (folder.name == "src" and any(folder.glob("*.py")))
