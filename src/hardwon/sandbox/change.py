"""What a worker did to a project: the files that differ, each with its whole new content."""

import base64
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

from hardwon.core.data import Json, digest

Mode = Literal["100644", "100755", "120000"]
"""Git's modes for a file, an executable file and a link."""


@dataclass(frozen=True)
class File:
    """A file or a symbolic link, held in memory."""

    content: bytes
    """The file's bytes, or a link's target."""
    mode: Mode = "100644"

    @classmethod
    def read(cls, path: Path) -> "File | None":
        """Read a file, or a link without following it. Returns None for anything else."""
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(mode):
            return cls(os.fsencode(path.readlink()), "120000")
        return cls(path.read_bytes(), "100755" if mode & 0o100 else "100644") if stat.S_ISREG(mode) else None

    @property
    def is_link(self) -> bool:
        """Whether it is a symbolic link."""
        return self.mode == "120000"

    def write(self, path: Path) -> None:
        """Create the file at `path`, which must not exist."""
        if self.is_link:
            path.symlink_to(os.fsdecode(self.content))
            return
        permissions = 0o777 if self.mode == "100755" else 0o666
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
            file.write(self.content)


def fingerprint(file: File | None) -> str:
    """Return a hash of a file's mode and content. It is empty for a missing file."""
    return hashlib.sha256(file.mode.encode() + file.content).hexdigest()[:32] if file else ""


@dataclass(frozen=True)
class Change:
    """The files in which a copy differs from the project. No path in it can lead outside the project."""

    files: Mapping[str, File | None] = field(default_factory=dict)
    """The new files by their paths from the project's root. None stands for a deletion."""

    def __post_init__(self) -> None:
        for name in self.files:
            parts = name.split("/")
            if "\0" in name or {"", ".", "..", ".git"} & {part.lower() for part in parts}:
                raise ValueError(f"{name!r} is no path inside a project")

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def id(self) -> str:
        """A short hash of the change."""
        return digest({name: fingerprint(file) for name, file in self.files.items()})[:12]

    def without(self, names: Iterable[str]) -> "Change":
        """Return the change without these files."""
        left_out = set(names)
        return Change({name: file for name, file in self.files.items() if name not in left_out})

    def write_into(self, folder: Path) -> None:
        """Make the change in a folder. Deletions come first, since a folder may take a file's place."""
        for name in self.files:
            if has_no_linked_parent(folder, name):
                remove(folder / name)
        for name, file in self.files.items():
            if file and has_no_linked_parent(folder, name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.write(folder / name)

    def to_json(self) -> dict[str, Json]:
        """Return the stored form, in which a file is its mode and its content in Base64."""
        return {
            name: file and [file.mode, base64.b64encode(file.content).decode()]
            for name, file in self.files.items()
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Json]) -> "Change":
        """Read the stored form."""
        return cls({name: pair and File(base64.b64decode(pair[1]), pair[0]) for name, pair in data.items()})


def has_no_linked_parent(folder: Path, name: str) -> bool:
    """Whether no folder on the way from `folder` to `name` is a link."""
    return not any((folder / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def remove(path: Path) -> None:
    """Delete whatever is at `path`, even a read-only folder. A link is not followed."""
    if path.is_symlink() or not path.is_dir():
        if os.path.lexists(path):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for inner in path.iterdir():
            remove(inner)
        path.rmdir()
