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
"""As git has them: a file, an executable file, a link."""


@dataclass(frozen=True)
class File:
    content: bytes
    """For a link, where it points."""
    mode: Mode = "100644"

    @classmethod
    def read(cls, path: Path) -> "File | None":
        """None for anything but a file or a link. A link is not followed."""
        try:
            mode = path.lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return None
        if stat.S_ISLNK(mode):
            return cls(os.fsencode(path.readlink()), "120000")
        return cls(path.read_bytes(), "100755" if mode & 0o100 else "100644") if stat.S_ISREG(mode) else None

    def write(self, path: Path) -> None:
        """`path` must not exist."""
        if self.mode == "120000":
            path.symlink_to(os.fsdecode(self.content))
            return
        permissions = 0o777 if self.mode == "100755" else 0o666
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions), "wb") as file:
            file.write(self.content)


def fingerprint(file: File | None) -> str:
    return hashlib.sha256(file.mode.encode() + file.content).hexdigest()[:32] if file else ""


@dataclass(frozen=True)
class Change:
    files: Mapping[str, File | None] = field(default_factory=dict)
    """By path from the project's root. None is a deletion."""

    def __post_init__(self) -> None:
        for name in self.files:
            parts = name.split("/")
            if "\0" in name or {"", ".", "..", ".git"} & {part.lower() for part in parts}:
                raise ValueError(f"{name!r} is no path inside a project")

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def id(self) -> str:
        return digest({name: fingerprint(file) for name, file in self.files.items()})[:12]

    def without(self, names: Iterable[str]) -> "Change":
        gone = set(names)
        return Change({name: file for name, file in self.files.items() if name not in gone})

    def differing_from(self, other: "Change") -> list[str]:
        return sorted(
            n for n in {*self.files, *other.files} if self.files.get(n, ()) != other.files.get(n, ())
        )

    def write_into(self, folder: Path) -> None:
        """Deletions go first, since a folder may take a file's place."""
        for name in self.files:
            if leads_nowhere_else(folder, name):
                remove(folder / name)
        for name, file in self.files.items():
            if file and leads_nowhere_else(folder, name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                file.write(folder / name)

    def to_json(self) -> dict[str, Json]:
        return {
            n: file and [file.mode, base64.b64encode(file.content).decode()] for n, file in self.files.items()
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Json]) -> "Change":
        return cls({name: one and File(base64.b64decode(one[1]), one[0]) for name, one in data.items()})


def leads_nowhere_else(folder: Path, name: str) -> bool:
    """Whether no folder on the way to `name` is a link."""
    return not any((folder / parent).is_symlink() for parent in PurePosixPath(name).parents[:-1])


def remove(path: Path) -> None:
    """Whatever is there, even a folder that its owner made read-only. A link is not followed."""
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
