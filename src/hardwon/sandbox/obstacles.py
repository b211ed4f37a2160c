"""Telling a command that could not run from one that ran and failed, so that no worker is blamed for it."""

import re
import shutil

from hardwon.sandbox.copies import Copy
from hardwon.sandbox.process import Finished
from hardwon.sandbox.protection import shell_words, words_behind

_MISSING_PROGRAM = re.compile(r"([\w./+-]+): (?:(?:command )?not found|No such file or directory)")
_MISSING_MODULE = re.compile(r"(?m)^\S*python[\w.]*: No module named (\w+)")
_PYTHON_TOOLS = re.compile(
    r"pytest|mypy|ruff|flake8|pylint|pyflakes|pyright|black|isort|coverage|tox|nox|nose2?|pip|build|sphinx|mkdocs"
)
_NOT_FETCHED = "a dependency is not installed, and the sandbox has no network"
_MISSING_LIBRARY = re.compile(
    r"(?m)^\S+\.go:\d+:\d+: .*module lookup disabled by GOPROXY=off|^go: .*GOPROXY=off"
    r"|but --offline was specified|\boffline mode \((?:via `)?--offline"
)
_MESSAGES = {
    r"^npm (?:error|ERR!) (?:code (?:ENOTCACHED|ENOTFOUND|EAI_AGAIN)|npx canceled)": _NOT_FETCHED,
    r'^npm (?:error|ERR!) Missing script: "(?:test|lint|check)\b': "package.json has no such script",
    r"^error: no such (?:sub)?command: ": "that command of cargo is not installed",
    r"^error: (?:rustup could not choose|toolchain '.*' is not installed)": "rustup finds no toolchain",
}


def obstacle(command: str, finished: Finished, output: str, copy: Copy) -> str | None:
    """Return why a failed command could not run at all, or None if it ran.

    A script or a module that the project does not have yet is no obstacle, since it may be the very thing
    that the task asks for.
    """
    if finished.sandbox_failed:
        return "the sandbox could not start"
    words = shell_words(command) | words_behind(command, copy.original)
    for program in _MISSING_PROGRAM.findall(output):
        # make gives its own status, and names the shell's.
        failed_to_start = finished.not_runnable or "] Error 127" in output
        is_expected = "/" not in program or (copy.original.root / copy.within / program).exists()
        is_absent = not copy.made_with or not shutil.which(program)  # A change can print whatever it likes.
        if failed_to_start and program.removeprefix("./") in words and is_expected and is_absent:
            return f"{program} is not installed"
    for module in _MISSING_MODULE.findall(output):
        if _PYTHON_TOOLS.fullmatch(module) and (module in words or not copy.made_with):
            return f"{module} is not installed"
    if _MISSING_LIBRARY.search(output) and not copy.made_with:  # A change may itself have asked for it.
        return _NOT_FETCHED
    return next((cause for sign, cause in _MESSAGES.items() if re.search(sign, output, re.MULTILINE)), None)
