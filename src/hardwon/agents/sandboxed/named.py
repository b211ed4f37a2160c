"""Which of a project's files a program uses, as far as its source shows. Nothing is imported or run."""

import ast
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import IntEnum
from pathlib import Path, PurePosixPath

from hardwon.agents.editor.relevance import PATH_LIKE

CODE = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go", ".rs", ".java", ".php", ".pl", ".lua")
"""The endings of source files."""

_QUOTED = re.compile(r"""(["'`])((?:(?!\1).){1,500})\1""")
_PLACEHOLDER = re.compile(r"[{}*%$]")
_LARGEST_SOURCE = 2**20


class Use(IntEnum):
    """How surely a program uses a file."""

    NONE = 0
    IN_A_FOLDER = 1
    """The program names a folder that holds the file."""
    NAMED = 2
    """The program names or imports the file itself."""


class ProjectFiles:
    """A project's files, by every way in which source code may spell their paths."""

    def __init__(self, root: Path, names: Collection[str]) -> None:
        self._root = root
        self._names = set(names)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parts = name.split("/")
            for start in range(len(parts)):
                self._by_ending["/".join(parts[start:])].append(name)
                for end in range(start + 1, len(parts)):
                    self._by_folder["/".join(parts[start:end])].append(name)

    def used_by(self, files: Iterable[Path]) -> dict[str, Use]:
        """Return the project's files that these files use, or that the code which they use does in turn."""
        waiting = list(files)
        used = {self._name_of(file): Use.NAMED for file in waiting}
        while waiting:
            for name, use in self._named_in(waiting.pop()):
                if use > used.get(name, Use.NONE):
                    used[name] = use
                    if use is Use.NAMED and name.endswith(CODE):
                        waiting.append(self._root / name)
        return {name: use for name, use in used.items() if name in self._names}

    def _name_of(self, path: Path) -> str:
        return os.path.relpath(path, self._root)

    def _named_in(self, file: Path) -> Iterator[tuple[str, Use]]:
        if not (source := _source(file)):
            return
        if (tree := _parsed(source) if file.suffix in ("", ".py") else None) is not None:
            texts = _strings(tree)
            yield from ((name, Use.NAMED) for name in self._imported(tree, file))
        else:  # A shell needs no quotes around a path.
            texts = [match[2] for match in _QUOTED.finditer(source)]
            texts += [word for word in PATH_LIKE.findall(source) if "." in word or "/" in word]
        for text in set(texts):
            yield from self._spelled_as(text, is_python=tree is not None)

    def _spelled_as(self, text: str, *, is_python: bool) -> Iterator[tuple[str, Use]]:
        """Find the files that a text stands for. Of `gold/{id}.txt` and `gold/*`, only the folder counts."""
        path = re.sub(r"^(?:\.{0,2}/)+", "", text.removeprefix(f"{self._root}/"))
        endings = [path] if is_python else [path, *(path + ending for ending in CODE)]
        yield from ((name, Use.NAMED) for ending in endings for name in self._by_ending.get(ending, ()))
        folder = "/".join(part for part in path.split("/") if part and not _PLACEHOLDER.search(part))
        # A folder of code is usually named to put it on the import path.
        data = (name for name in self._by_folder.get(folder, ()) if not name.endswith(CODE))
        yield from ((name, Use.IN_A_FOLDER) for name in data)

    def _imported(self, tree: ast.AST, file: Path) -> Iterator[str]:
        here = PurePosixPath(self._name_of(file))
        modules = list(here.parents)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                bases = here.parents[level - 1 : level] if level else (*here.parents, PurePosixPath("src"))
                paths = (PurePosixPath(*package.split("."), *alias.name.split(".")) for alias in node.names)
                modules += [base / part for path in paths for part in (path, *path.parents) for base in bases]
        names = (
            os.path.normpath(f"{module}{ending}") for module in modules for ending in (".py", "/__init__.py")
        )
        return (name for name in names if name in self._names)


def _source(file: Path) -> str:
    """Return the text of a source file or a script, and nothing for any other file."""
    if not file.is_file() or file.stat().st_size > _LARGEST_SOURCE:
        return ""
    text = file.read_text("utf-8-sig", "replace")
    return text if file.name.endswith(CODE) or text.startswith("#!") else ""


def _parsed(source: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _strings(tree: ast.AST) -> list[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
