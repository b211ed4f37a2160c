"""Protecting the files that decide whether a check passes, so that a worker cannot cheat by changing them."""

import configparser
import json
import os
import re
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from hardwon.core.data import Json
from hardwon.sandbox import rust_tests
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
    r"|(?:^|/)(?:\.cargo/config(?:\.toml)?|\.config/nextest\.toml|setupTests\.\w+|node\.config\.json)$"
    r"|^workflows\.md$"
)
_TRANSFORMS_TESTS = re.compile(r"vite\.config\.\w+|babel\.config\.\w+|\.babelrc(?:\.\w+)?")
_RUNNERS = {"pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", *sys.stdlib_module_names}
_CHECKING = re.compile(r"(?i)check|test|verif|grade|valid|lint|^ci\b")
_CHECKER = re.compile(
    r"(?i)(?:^|[_.-]|run)(?:check(?:s|er)?|tests?|verify|grader?|validate|lint|ci|expected)(?:$|[_.-])"
)
_MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml")
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")


@dataclass(frozen=True)
class Screened:
    """A change without its edits to protected files."""

    change: Change
    restored: list[str]
    """The protected files whose changes were taken out."""
    without_new_tests: Change | None
    """The change without its new tests, which has to pass the check too. None if it adds no test."""


@dataclass(frozen=True)
class Protection:
    """The rules that say which files a worker may not change, for one task and its check."""

    original: Original
    check: str
    task: str
    globs: Sequence[str] = ()
    """The user's patterns. The last that matches decides, and a leading `!` lifts the protection."""

    def screen(self, change: Change) -> Screened:
        """Take the edits to protected files out of a change."""
        restored, new_tests = [], []
        for name, file in change.files.items():
            if self.protects(name) or self._changes_test_settings(name, file):
                restored.append(name)
            elif TEST_FILE.search(name) and self._users_choice(name) is None and name not in self._words:
                new_tests.append(name)
        change = change.without(restored)
        mended = self._with_rust_tests(change, keep_additions=True)
        restored += [name for name, file in change.files.items() if (name, file) not in mended.files.items()]
        bare = self._with_rust_tests(mended.without(new_tests), keep_additions=False)
        return Screened(mended, restored, None if bare == mended else bare)

    def protects(self, name: str) -> bool:
        """Whether a file is protected as a whole."""
        if (choice := self._users_choice(name)) is not None:
            return choice
        if _CONFIGURATION.search(name) or self._is_the_check(name) or self._transforms_tests(name):
            return True
        if name in self.original.files:
            return TEST_FILE.search(name) is not None
        return self._shadows_the_runner(name)

    def refusal(self, name: str) -> str | None:
        """Return why the editor may not write a file, or None if it may."""
        return "it is protected" if self.protects(name) else None

    def _users_choice(self, name: str) -> bool | None:
        """Return whether the user's patterns protect a file, or None if none of them matches."""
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
        """The words of the check's command."""
        return shell_words(self.check.replace(f"{self.original.root}/", ""))

    @cached_property
    def _script_words(self) -> set[str]:
        """The words of the Makefile, the package's scripts or the shell script that the check runs."""
        return words_behind(self.check, self.original)

    def _transforms_tests(self, name: str) -> bool:
        """Whether a file sets how jest or vitest compile the tests, and the task does not name it."""
        file = PurePosixPath(name).name
        runner = "vitest" if file.startswith("vite") else "jest"
        is_used = any(word.rpartition("/")[2] == runner for word in self._words | self._script_words)
        return is_used and _TRANSFORMS_TESTS.fullmatch(file) is not None and file not in self.task

    def _with_rust_tests(self, change: Change, *, keep_additions: bool) -> Change:
        """Put back the tests that a change edits or deletes inside Rust's source files.

        Without `keep_additions`, the tests that it adds there are taken out too.
        """
        sources = {
            name: os.fsdecode(file.content) if file and not file.is_link else ""
            for name, file in change.files.items()
            if name.endswith(".rs")
        }
        befores = {name: file for name in sources if (file := self.original.file(name))}
        originals = {name: os.fsdecode(file.content) for name, file in befores.items()}
        files = dict(change.files)
        for name, edited in sources.items():
            if self._users_choice(name) is False or name in self._words:
                continue
            others = [source for other, source in sources.items() if other != name]
            text = rust_tests.with_tests_of(
                originals.get(name, ""), edited, others, keep_additions=keep_additions
            )
            if not keep_additions:
                text = rust_tests.without_new_tests(text, originals.values())
            if text != edited:
                files[name] = File(os.fsencode(text)) if edited else befores[name]
            if name in befores and files[name] == befores[name]:
                del files[name]
        return Change(files)

    def _is_the_check(self, name: str) -> bool:
        """Whether a file is part of the check. A script that the check names may also be the thing to fix."""
        path = PurePosixPath(name)
        if path.name in _MAKEFILES:
            return "make" in self._words and path.name not in self.task
        if name not in self.original.files:
            return False
        directly, indirectly = (
            any(name == word or name.endswith(f"/{word}") for word in words)
            for words in (self._words, self._script_words)
        )
        if (directly or indirectly) and is_checker(name):
            return True
        return directly and path.suffix == ".sh" and path.name not in self.task

    def _shadows_the_runner(self, name: str) -> bool:
        """Whether a new file would be imported in place of the test runner or a module that it uses."""
        top = name.split("/")[0]
        is_new = not (self.original.frozen / top).exists()
        importable = top.endswith(".py") or name == f"{top}/__init__.py" or name == f"{top}/__main__.py"
        module = top.removesuffix(".py")
        asked_for = top in self.task and module not in ("pytest", "unittest")
        return is_new and importable and module in _RUNNERS and not asked_for

    def _changes_test_settings(self, name: str, file: File | None) -> bool:
        """Whether a change touches the test settings of a file whose other settings a worker may change."""
        kind = PurePosixPath(name).name
        if kind not in _MANIFESTS or self._users_choice(name) is False:
            return False
        return bool(_test_settings(kind, file) != _test_settings(kind, self.original.file(name)))


def is_checker(name: str) -> bool:
    """Whether a file's name says that it checks something, as `run_tests.sh` and `verify.py` do."""
    return _CHECKER.search(PurePosixPath(name).stem) is not None


def words_behind(command: str, original: Original) -> set[str]:
    """Return the words of the Makefile, the package's scripts or the shell script that a command runs."""
    words = shell_words(command.replace(f"{original.root}/", ""))
    names = [word for word in words if word.endswith(".sh")]
    names += _MAKEFILES if "make" in words else ()
    names += ["package.json"] if words & {"npm", "yarn", "pnpm", "bun"} else []
    files = map(original.file, names)
    return {word for file in files if file for word in shell_words(file.content.decode(errors="replace"))}


def shell_words(script: str) -> set[str]:
    """Return the words of a shell script, with each path as it is from the script's folder."""
    return {word.removeprefix("./") for word in re.split(r"""[\s;&|<>()'"=@,]+|::""", script) if word}


def _test_settings(kind: str, file: File | None) -> Json:
    text = file.content.decode("utf-8-sig", "replace") if file else ""
    try:
        if file and file.is_link:
            return text
        if kind == "pyproject.toml":
            document = tomllib.loads(text)
            tools, plugins = document.get("tool", {}), document.get("project", {}).get("entry-points", {})
            return [tools.get("pytest"), tools.get("tox"), tools.get("coverage"), plugins.get("pytest11")]
        if kind == "Cargo.toml":
            return _cargo_test_settings(tomllib.loads(text))
        if kind == "package.json":
            package = json.loads(text or "{}")
            scripts = {
                name: line for name, line in package.get("scripts", {}).items() if _CHECKING.search(name)
            }
            return [scripts, *map(package.get, ("jest", "mocha", "ava", "vitest"))]
        parser = configparser.RawConfigParser()
        parser.read_string(text)
        return {name: dict(parser[name]) for name in parser.sections() if "test" in name}
    except (ValueError, AttributeError, TypeError, configparser.Error):
        return text


def _cargo_test_settings(manifest: dict[str, Json]) -> Json:
    """Return the settings of a manifest that turn tests off, or put other code in their place."""
    targets = [manifest.get("lib", {}), *manifest.get("bin", [])]
    switches = [
        (key, target[key]) for target in targets for key in ("test", "doctest", "harness") if key in target
    ]
    autotests = manifest.get("package", {}).get("autotests")
    members = manifest.get("workspace", {}).get("default-members")
    return [switches, autotests, members, manifest.get("test"), manifest.get("profile", {}).get("test")]
