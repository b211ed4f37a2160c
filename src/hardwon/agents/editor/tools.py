"""The editor's tools. Every path is resolved, links included, before it is allowed."""

import inspect
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from hardwon.core.text import without_colour
from hardwon.models.messages import Tool, ToolCall
from hardwon.models.specs import describe_problems
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.inventory import CACHES, NEVER_COPIED, is_cargo_output, is_dependency_folder
from hardwon.sandbox.process import Finished
from hardwon.sandbox.shortening import shortened

_MAX_RESULT = 12_000
_MAX_FILE_SIZE = 2 * 2**20
_MAX_MATCHES = 100


class Refused(Exception):
    """A tool call is not allowed. The model is told why, and goes on."""


# The name and the docstring of each of these classes are what the model reads of the tool.
# They are part of a request, so after a change a resumed run pays again for each call that had the tool.


class Read(BaseModel):
    """Read a text file from a line on, or list the files under a folder."""

    path: str
    line: int = 1


class Search(BaseModel):
    """Find the lines that hold a text, ignoring case, in the files under a path."""

    text: str = Field(min_length=1)
    path: str = "."


class Write(BaseModel):
    """Create a file, or replace all of it."""

    path: str
    content: str


class Replace(BaseModel):
    """Replace a text that occurs exactly once in a file."""

    path: str
    old: str = Field(min_length=1)
    new: str


class Run(BaseModel):
    """Run a command in POSIX `sh`, which is not bash. Use it to test your work, and to delete or move files.

    Each call starts anew in the work folder, with no network and no input. No process outlives the call.
    """

    command: str


@dataclass(frozen=True)
class Toolbox:
    """The tools with which a model works on the files under `root`. Its paths start at `cwd`."""

    root: Path
    cwd: Path
    write_refusal: Callable[[str], str | None] | None = None
    """Returns why a file may not be written, or None if it may. Without it, no file may be written."""
    run: Callable[[str], Awaitable[Finished]] | None = None
    """Runs a shell command. Without it, there is no such tool."""
    seen_at: Path | None = None
    """The path at which commands and their output show `root`. A path under it means the one under `root`."""
    borrowed: Sequence[str] = ()
    """The folders of dependencies under `root` whose files only commands can see."""
    errors: list[str] = field(default_factory=list)
    """The results of the calls that failed."""

    @classmethod
    def of(
        cls,
        copy: Copy,
        write_refusal: Callable[[str], str | None] | None = None,
        run: Callable[[str], Awaitable[Finished]] | None = None,
    ) -> Self:
        """Return the tools for a work copy. By default they only read and search."""
        borrowed = [name for name in copy.original.borrowed if not any((copy.path / name).glob("*"))]
        return cls(copy.path, copy.cwd, write_refusal, run, copy.original.root, borrowed)

    @property
    def _types(self) -> dict[str, type[BaseModel]]:
        kinds: list[type[BaseModel]] = [Read, Search]
        kinds += (Write, Replace) if self.write_refusal else ()
        kinds += (Run,) if self.run else ()
        return {kind.__name__.lower(): kind for kind in kinds}

    @property
    def tools(self) -> list[Tool]:
        """The tools, as a request describes them to the model."""
        return [
            Tool(name, inspect.getdoc(kind) or "", kind.model_json_schema())
            for name, kind in self._types.items()
        ]

    async def use(self, call: ToolCall) -> str:
        """Run a tool call. Returns its result or its error, as text for the model."""
        if call.name not in self._types:
            return self._error(f"there is no such tool. The tools are: {', '.join(self._types)}")
        try:
            action = self._types[call.name].model_validate_json(call.arguments)
            return _without_its_middle(await self._do(action))
        except ValidationError as error:
            return self._error(describe_problems(error))
        except (Refused, OSError, ValueError) as error:
            return self._error(getattr(error, "strerror", None) or error)

    def _error(self, cause: object) -> str:
        self.errors.append(f"Error: {cause}.")
        return self.errors[-1]

    async def _do(self, action: BaseModel) -> str:
        match action:
            case Read(path=path, line=line):
                return self._read(path, max(1, line))
            case Search(text=text, path=path):
                found = _first(self._matches(text.casefold(), self._existing(path)), _MAX_MATCHES, "matches")
                return found or "No line holds that text. The search is literal, and no regular expression."
            case Write(path=path, content=content):
                self.write(path, content)
            case Replace(path=path, old=old, new=new):
                self._replace(path, old, new)
            case Run(command=command) if self.run:
                finished = await self.run(command.replace("\0", ""))
                ending = finished.failure or "exited with status 0"
                output = "\n".join(filter(None, map(str.rstrip, [finished.stdout, finished.stderr])))
                output = _as_on_a_screen(output)
                if finished.failure:  # A test runner explains its failures in the middle of its output.
                    output = shortened(output, _MAX_RESULT - 200)
                return f"{output}\n(It {ending}.)".lstrip("\n")
        return "Done."

    def resolve(self, path: str) -> Path:
        """Return the real path of a model's path. Raises `Refused` if it lies outside the root."""
        wanted = self.cwd / path
        if self.seen_at and wanted.is_relative_to(self.seen_at) and not wanted.is_relative_to(self.root):
            wanted = self.root / wanted.relative_to(self.seen_at)
        real = Path(os.path.realpath(wanted))
        if not real.is_relative_to(self.root):
            raise Refused(f"{path} is outside the work folder; give paths relative to it")
        return real

    def name(self, file: Path) -> str:
        """Return a file's path as the model knows it."""
        return os.path.relpath(file, self.cwd)

    def files(self, top: Path) -> Iterator[Path]:
        """Yield the files under `top`, without links, caches and dependencies."""
        if top.is_file():
            yield top
        for folder, folders, names in os.walk(top):
            here = Path(folder)
            wanted = set(folders) - NEVER_COPIED - CACHES
            generated = {
                name for name in wanted if is_dependency_folder(here / name) or is_cargo_output(here / name)
            }
            folders[:] = sorted(wanted - generated)
            yield from (here / name for name in sorted(names) if not (here / name).is_symlink())

    def text(self, file: Path) -> str:
        """Return a file's text. Raises `Refused` if it is missing, binary or too large."""
        if not file.is_file():
            raise Refused(f"{self.name(file)} is no file")
        if file.stat().st_size > _MAX_FILE_SIZE or b"\0" in (content := file.read_bytes()):
            raise Refused(f"{self.name(file)} is binary, or too large")
        return content.decode(errors="surrogateescape")

    def refusal(self, file: Path) -> str | None:
        """Return why a file may not be written, or None if it may."""
        name = file.relative_to(self.root)
        if not self.write_refusal or NEVER_COPIED & set(name.parts):
            return "it is not yours to change"
        return self.write_refusal(str(name))

    def write(self, path: str, content: str) -> None:
        """Create or replace a file. A file with CRLF line ends keeps them."""
        file = self.resolve(path)
        if reason := self.refusal(file):
            raise Refused(f"{path} cannot be written: {reason}")
        if file.exists() and "\r\n" in self.text(file) and "\r" not in content:
            content = content.replace("\n", "\r\n")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode(errors="surrogateescape"))

    def _existing(self, path: str) -> Path:
        found = self.resolve(path)
        if any(found.is_relative_to(self.root / name) for name in self.borrowed):
            way = "; use `run` with cat or grep" if self.run else ""
            raise Refused(f"{path} lies among the project's dependencies, which this tool cannot see{way}")
        if found.exists():
            return found
        alike = [*islice((self.name(file) for file in self.files(self.root) if file.name == found.name), 5)]
        raise Refused(f"{path} does not exist" + (f", but there is {', '.join(alike)}" if alike else ""))

    def _listing(self, folder: Path) -> str:
        """List all files under a folder. If they are too many, list its own files and subfolders."""
        names = [*map(self.name, islice(self.files(folder), _MAX_RESULT))]
        if len(listing := "\n".join(names)) <= _MAX_RESULT:
            return listing or "The folder is empty."
        entries = sorted(entry for entry in folder.iterdir() if entry.name not in NEVER_COPIED | CACHES)
        return _first((self.name(entry) + "/" * entry.is_dir() for entry in entries), len(entries), "entries")

    def _read(self, path: str, line: int) -> str:
        if (file := self._existing(path)).is_dir():
            return self._listing(file)
        text = "".join(lines_of(self.text(file))[line - 1 :])
        if len(text) < _MAX_RESULT - 100:
            return text or "(nothing)"
        shown = text[: _MAX_RESULT - 100].rpartition("\n")[0]
        return f"{shown or text[:2000]}\n(It goes on at line {line + shown.count(chr(10)) + 1}.)"

    def _matches(self, wanted: str, top: Path) -> Iterator[str]:
        for file in self.files(top):
            with suppress(Refused, OSError):
                for number, line in enumerate(lines_of(self.text(file)), 1):
                    if wanted in line.casefold():
                        yield f"{self.name(file)}:{number}: {line.rstrip()[:200]}"

    def _replace(self, path: str, old: str, new: str) -> None:
        text = self.text(self._existing(path))
        if "\r\n" in text and "\r" not in old:
            old, new = (part.replace("\n", "\r\n") for part in (old, new))
        if (found := text.count(old)) != 1:
            raise Refused(
                f"that text occurs {found} times in {path}; read it, and quote a piece that occurs once"
            )
        self.write(path, text.replace(old, new))


def lines_of(text: str) -> list[str]:
    """Split a text as compilers count its lines. `splitlines` would also split at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _first(lines: Iterator[str], limit: int, what: str) -> str:
    """Join as many lines as the limit and the size of a result allow, and say so if there are more."""
    shown: list[str] = []
    size = 100
    for line in lines:
        if len(shown) == limit or (size := size + len(line) + 1) > _MAX_RESULT:
            return "\n".join([*shown, f"(These are the first {len(shown)} {what}. There are more.)"])
        shown.append(line)
    return "\n".join(shown)


def _as_on_a_screen(output: str) -> str:
    """Remove the colour codes, and all but the last state of each progress bar."""
    lines = without_colour(output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def _without_its_middle(result: str) -> str:
    if len(result) <= _MAX_RESULT:
        return result
    half = _MAX_RESULT // 2 - 50
    return f"{result[:half]}\n({len(result) - 2 * half:,} characters are left out here.)\n{result[-half:]}"
