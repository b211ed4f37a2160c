"""Deciding which of a project's files a work copy gets, which it borrows, and which are left out."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hardwon.core.errors import InputError
from hardwon.sandbox.git import git, names_in

_MAX_FILES = 200_000
_MAX_BYTES = 2 * 2**30
_MAX_EXTRA_BYTES = 100 * 2**20

NEVER_COPIED = frozenset({".git", ".smart", ".hardwon"})
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store", ".coverage"}
)
_DEPENDENCIES = ("node_modules", ".tox", ".nox", ".yarn", "bower_components", "__pypackages__", "Pods")
_BUILD_FOLDERS = ("target", "build", "dist", "out", ".next", ".gradle", "coverage", "htmlcov")
"""Build folders are left out if git ignores them, since a check that found them would run the old code."""
_SECRET = re.compile(
    r"(?i)^\.env(?!\.(?:example|sample|template)$)|\.env$|^\.(?:npmrc|pypirc|netrc|aws|ssh|claude|codex|gemini)$"
    r"|\.(?:pem|key|p12|pfx|tfstate|tfvars)$|secret|credential|^id_(?:rsa|ed25519|ecdsa)"
)


@dataclass
class Inventory:
    """A project's files, grouped by how a work copy gets them."""

    files: list[str] = field(default_factory=list)
    """The files that git does not ignore. A patch can change these."""
    extras: list[str] = field(default_factory=list)
    """Ignored files that are small and may be needed, such as a generated `_version.py`."""
    borrowed: list[str] = field(default_factory=list)
    """Ignored folders of dependencies or data. They are mounted read-only, or copied only when needed."""


def is_dependency_folder(folder: Path) -> bool:
    """Whether a folder holds installed packages, as `node_modules` or a virtual environment does."""
    markers = (folder / "pyvenv.cfg", folder / "conda-meta")
    return folder.name in _DEPENDENCIES or any(map(os.path.lexists, markers))


def is_cargo_output(folder: Path) -> bool:
    """Whether a folder is cargo's `target`. That is never part of a change, even if no rule ignores it."""
    return folder.name == "target" and os.path.lexists(folder.parent / "Cargo.toml")


def take_inventory(root: Path, blank_repository: Path, state: Path | None) -> Inventory:
    """List the project's files, without its secrets, its caches and Hardwon's `state` folder.

    `blank_repository` lets git apply the ignore rules of a project that is not a repository.
    """
    found, bytes_left, extras_left = Inventory(), _MAX_BYTES, _MAX_EXTRA_BYTES
    for name, ignored in _entries(root, blank_repository, state):
        path = root / name
        if ignored and (_SECRET.search(path.name) or path.name in _BUILD_FOLDERS):
            continue
        if not ignored and not (path.is_dir() and not path.is_symlink()):
            found.files.append(name)
            bytes_left -= path.lstat().st_size
        elif path.is_dir() and (is_dependency_folder(path) or _size(path, extras_left) > extras_left):
            found.borrowed.append(name)
        elif (size := _size(path, extras_left)) <= extras_left:
            inside = [
                file for file in _walk(path) if not any(map(_SECRET.search, file.relative_to(path).parts))
            ]
            found.extras += [str(file.relative_to(root)) for file in inside if not _is_state(file, state)]
            extras_left -= size
        if bytes_left < 0 or len(found.files) > _MAX_FILES:
            raise InputError(
                f"{root} is too large to copy: the limit is {_MAX_FILES:,} files and {_MAX_BYTES >> 30} GB "
                "that git does not ignore. Name a smaller folder with --dir, or add to .gitignore."
            )
    return found


def _entries(root: Path, blank: Path, state: Path | None) -> Iterator[tuple[str, bool]]:
    """Yield each file, ignored folder and folder of dependencies, and whether it is ignored."""
    managed = _repository_of(root) is not None
    where = () if managed else (f"--git-dir={blank}", "--work-tree=.")

    def listed(*which: str) -> list[str]:
        return names_in(git(root, *where, "ls-files", "-z", "--exclude-standard", *which, user_config=True))

    tracked = listed("--cached")
    # A folder of dependencies counts as ignored even if no rule ignores it.
    untracked = dict.fromkeys(_dependency_above(root, name) or name for name in listed("--others"))
    for name in dict.fromkeys([*tracked, *untracked]):
        path, parts = root / name, set(name.split("/"))
        if parts & NEVER_COPIED or (name in untracked and parts & CACHES) or _is_state(path, state):
            continue
        if name in untracked and path.is_symlink() and path.is_dir() and is_dependency_folder(path):
            yield name, True  # To git a link is a file, so a rule such as `.venv/` does not ignore it.
        elif path.is_symlink() or path.is_file():
            yield name, name in untracked and _SECRET.match(path.name) is not None and ".env" in path.name
        elif path.is_dir() and is_dependency_folder(path):
            yield name, True
        elif path.is_dir() and name.rstrip("/") != ".":  # A submodule, or a repository inside this one.
            for inner, ignored in _entries(path, blank, state):
                yield f"{name.rstrip('/')}/{inner}", ignored
    covered = [name for name in untracked if (root / name).is_dir()]
    for name in sorted(name.rstrip("/") for name in listed("--others", "--ignored", "--directory")):
        outer = _dependency_above(root, name) or name
        unwanted = set(name.split("/")) & (NEVER_COPIED | CACHES) or _is_state(root / name, state)
        if not unwanted and not any(f"{outer}/".startswith(f"{done.rstrip('/')}/") for done in covered):
            covered += [outer] if (root / outer).is_dir() else []
            yield outer, True


def _repository_of(root: Path) -> Path | None:
    """Return the repository that manages a folder. One that ignores the whole folder does not count."""
    top = next((folder for folder in (root, *root.parents) if os.path.lexists(folder / ".git")), None)
    is_ignored = top and top != root and git(root, "check-ignore", ".", user_config=True, max_status=128)
    return None if is_ignored else top


def inherited_ignores(root: Path) -> list[str]:
    """Return the ignore rules of the folders above `root`, rewritten to apply from `root`."""
    top, rules = _repository_of(root), []
    for folder in reversed([parent for parent in root.parents if top and parent.is_relative_to(top)]):
        prefix, file = f"{root.relative_to(folder)}/", folder / ".gitignore"
        for rule in os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else ():
            sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
            if pattern.lstrip("/").startswith(prefix):
                rules.append(f"{sign}/{pattern.lstrip('/').removeprefix(prefix)}")
            elif "/" not in pattern.rstrip("/") or pattern.startswith("**/"):
                rules.append(rule)
    return rules


def _dependency_above(root: Path, name: str) -> str | None:
    parts = name.rstrip("/").split("/")
    above = ("/".join(parts[:depth]) for depth in range(1, min(len(parts), 4)))
    return next((folder for folder in above if is_dependency_folder(root / folder)), None)


def _is_state(path: Path, state: Path | None) -> bool:
    return state is not None and path.is_relative_to(state)


def _walk(top: Path) -> Iterator[Path]:
    if top.is_symlink() or top.is_file():
        yield top
    elif top.is_dir() and top.name not in NEVER_COPIED | CACHES and os.access(top, os.R_OK | os.X_OK):
        for inner in top.iterdir():
            yield from _walk(inner)


def _size(top: Path, limit: int) -> int:
    """Estimate the space that a folder takes. Counting stops once it is over `limit`."""
    size = 0
    for file in _walk(top):
        if (size := size + 4096 + file.lstat().st_size) > limit:
            break
    return size
