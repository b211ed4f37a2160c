"""The files that decide whether a check passes, and so are not a worker's to change."""

import configparser
import json
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from hardwon.core.data import Json
from hardwon.sandbox.change import Change, File
from hardwon.sandbox.original import Original

TEST_FILE = re.compile(
    r"(?:^|/)(?:tests?|__tests__|specs?|testdata|__snapshots__|__mocks__)/"
    r"|(?:^|/)(?:test_[^/]*|tests?\.\w+|[^/]*[._](?:test|spec)\.\w+|[^/]*_tests\.py)$"
)
_CONFIGURATION = re.compile(
    r"(?:^|/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|\.coveragerc|\.rspec|\.npmrc"
    r"|(?:site|user)customize(?:\.\w+|/.*)|[^/]*\.pth|[^/]*\.(?:dist|egg)-info/entry_points\.txt|phpunit\.xml.*"
    r"|(?:jest|vitest|karma|playwright|ava)\.(?:config|conf|setup|workspace)\.\w+|\.mocharc\.\w+|[^/]*\.pyc)$"
    r"|^workflows\.md$"
)
_RUNNERS = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", *sys.stdlib_module_names}
_CHECKING = re.compile(r"(?i)check|test|verif|grade|valid|lint|^ci\b")
_CHECKER = re.compile(
    r"(?i)(?:^|[_.-]|run)(?:check(?:s|er)?|tests?|verify|grader?|validate|lint|ci|expected)(?:$|[_.-])"
)
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")


@dataclass(frozen=True)
class Screened:
    change: Change
    restored: list[str]
    """Protected files whose changes were taken out."""
    new_tests: list[str]
    """They stay, but the check has to pass without them too."""


@dataclass(frozen=True)
class Protection:
    original: Original
    check: str
    task: str
    globs: Sequence[str] = ()
    """The user's. The last that matches decides, and one that starts with `!` lifts the protection."""

    def screen(self, change: Change) -> Screened:
        restored, new_tests = [], []
        for name, file in change.files.items():
            if self.protects(name) or self._changes_test_settings(name, file):
                restored.append(name)
            elif TEST_FILE.search(name) and self._users_word(name) is None and name not in self._words:
                new_tests.append(name)
        return Screened(change.without(restored), restored, new_tests)

    def protects(self, name: str) -> bool:
        if (word := self._users_word(name)) is not None:
            return word
        if _CONFIGURATION.search(name) or self._is_the_check(name):
            return True
        return TEST_FILE.search(name) is not None if name in self.original.files else self._shadows(name)

    def _users_word(self, name: str) -> bool | None:
        path = PurePosixPath(name)
        for glob in reversed(self.globs):
            pattern = (
                glob.removeprefix("!").removeprefix(f"{self.original.root}/").removeprefix("./").strip("/")
            )
            places = [*map(str, [path, *path.parents]), *(() if "/" in pattern else path.parts)]
            if any(
                fnmatchcase(place, form) for place in places for form in (pattern, pattern.replace("**/", ""))
            ):
                return not glob.startswith("!")
        return None

    @cached_property
    def _words(self) -> set[str]:
        return _words_of(self.check.replace(f"{self.original.root}/", ""))

    @cached_property
    def _words_behind(self) -> set[str]:
        """Those of the Makefile, the package's scripts or the shell script that the check runs."""
        runs_scripts = self._words & {"npm", "yarn", "pnpm", "bun"}
        names = [*(_MAKEFILES if "make" in self._words else ()), *(["package.json"] if runs_scripts else ())]
        files = map(self.original.file, [*names, *(word for word in self._words if word.endswith(".sh"))])
        return {word for file in files if file for word in _words_of(file.content.decode(errors="replace"))}

    def _is_the_check(self, name: str) -> bool:
        """A script that the check names may be the check itself, or the very thing to be mended."""
        path = PurePosixPath(name)
        if path.name in _MAKEFILES:
            return "make" in self._words and path.name not in self.task
        if name not in self.original.files:
            return False
        directly, behind = (
            any(name == word or name.endswith(f"/{word}") for word in words)
            for words in (self._words, self._words_behind)
        )
        if (directly or behind) and _CHECKER.search(path.stem):
            return True
        return directly and path.suffix == ".sh" and path.name not in self.task

    def _shadows(self, name: str) -> bool:
        """Whether a new file would be imported in place of the test runner or a module that it uses."""
        top = name.split("/")[0]
        is_new = not (self.original.frozen / top).exists()
        importable = top.endswith(".py") or name == f"{top}/__init__.py" or name == f"{top}/__main__.py"
        module = top.removesuffix(".py")
        asked_for = top in self.task and module not in ("pytest", "unittest")
        return is_new and importable and module in _RUNNERS and not asked_for

    def _changes_test_settings(self, name: str, file: File | None) -> bool:
        """These files hold other settings too, which a worker may change."""
        kind = PurePosixPath(name).name
        if kind not in ("pyproject.toml", "setup.cfg", "package.json") or self._users_word(name) is False:
            return False
        return bool(_test_settings(kind, file) != _test_settings(kind, self.original.file(name)))


def _words_of(script: str) -> set[str]:
    return {word.removeprefix("./") for word in re.split(r"""[\s;&|<>()'"=@,]+|::""", script) if word}


def _test_settings(kind: str, file: File | None) -> Json:
    text = file.content.decode("utf-8-sig", "replace") if file else ""
    try:
        if file and file.mode == "120000":
            return text
        if kind == "pyproject.toml":
            document = tomllib.loads(text)
            tools, plugins = document.get("tool", {}), document.get("project", {}).get("entry-points", {})
            return [tools.get("pytest"), tools.get("tox"), tools.get("coverage"), plugins.get("pytest11")]
        if kind == "package.json":
            package = json.loads(text or "{}")
            scripts = {
                name: line for name, line in package.get("scripts", {}).items() if _CHECKING.search(name)
            }
            return [scripts, *map(package.get, ("jest", "mocha", "ava", "vitest"))]
        parser = configparser.RawConfigParser()
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections() if "test" in name}
    except (ValueError, AttributeError, configparser.Error):
        return text
