"""Running the tests that a model wrote. Each has its own process, so that it can be judged alone."""

import ast
import re
import secrets
import shlex
import warnings
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from hardwon.core.text import well_formed
from hardwon.loops.solve.state import Language, Test
from hardwon.sandbox.change import Change, File, remove
from hardwon.sandbox.check import Check, CheckResult
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.protection import TEST_FILE

_SUFFIXES = {"python": ".py", "javascript": ".mjs", "shell": ".sh"}
_MAX_SECONDS = 60.0
_MAX_PACKAGES = 5
_ANY_PYTHON = '"$(command -v python3 || command -v python)"'
_ENDED_EARLY = "ended before its last line"
_OWN_EXIT = re.compile(r"(?m)\bexit(?: +(?:0|\"?\$\S+))? *(?:$|[;&|)}#])|\bexec +\w")
"""A shell command with which a test itself may end well before its last line."""

# The harness runs a file and its test functions. It then prints a token, so that an early exit cannot pass.
# It imports a module only where it needs one, because asyncio alone takes longer than most tests.
_PYTHON_HARNESS = """
import sys, types
sys.path[:0] = [".", "src"]
path, mark = sys.argv[1:]
sys.argv = [path]
test = sys.modules["__main__"] = types.ModuleType("__main__")
test.__file__ = path
try:
    exec(compile(open(path, "rb").read(), path, "exec"), vars(test))
except SystemExit as end:
    import traceback
    source = traceback.extract_tb(end.__traceback__)[-1].filename
    if end.code or not (source == path or "unittest" in source):
        raise
def call(name, value):
    if name.startswith("test") and callable(value) and not isinstance(value, type):
        result = value()
        if isinstance(result, types.CoroutineType):
            import asyncio
            asyncio.run(result)
unittest = sys.modules.get("unittest")
for name, value in list(vars(test).items()):
    if getattr(value, "__module__", None) != "__main__":
        continue
    call(name, value)
    if unittest and isinstance(value, type) and issubclass(value, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
    elif isinstance(value, type) and name.startswith("Test"):
        for method in dir(value):
            call(method, getattr(value(), method) if method.startswith("test") else None)
print(mark)
"""
# This one prints the token once the file and all that it started have finished, or if the file itself exits.
_NODE_HARNESS = """
const [name, mark] = process.argv.splice(1), exit = process.exit, path = require("path").resolve(name);
const finish = () => require("fs").writeSync(1, `${mark}\\n`);
process.argv.push(path);
process.execArgv = [];
process.exit = (...status) => {
    if (new Error().stack.split("\\n")[2]?.includes(name)) finish();
    exit(...status);
};
import(require("url").pathToFileURL(path)).then(() => process.once("beforeExit", finish));
"""
_IMPORT_TRIAL = "import sys; sys.path[:0] = ['.', 'src']; __import__(sys.argv[1])"


@dataclass(frozen=True)
class Interpreters:
    """What would run a generated test in the sandbox, which the tester has to know."""

    python: str | None
    """The path and the version of Python, if there is one."""
    imports: dict[str, str | None]
    """The project's Python packages, each with the error of importing it, or None if that works."""
    node: str | None
    """The version of Node, if there is one."""


async def try_interpreters(check: Check) -> Interpreters:
    """Try the interpreters on the unchanged project, in the check's sandbox."""
    with check.copy(Change()) as copy:

        async def run(command: str) -> CheckResult:
            finished = await check.sandbox.run(command, copy, timeout=min(check.timeout, _MAX_SECONDS))
            return CheckResult.of(finished, f"{finished.stdout}\n{finished.stderr}")

        interpreter = _interpreter(copy, check.command)
        python, node = await run(f"{interpreter} --version"), await run("node --version")
        imports = {}
        for package in _packages(copy) if python.green else ():
            trial = await run(f"{interpreter} -c {shlex.quote(_IMPORT_TRIAL)} {package}")
            imports[package] = None if trial.green else trial.last_line or trial.problem
    path = "python3" if interpreter == _ANY_PYTHON else interpreter
    return Interpreters(
        f"{path} ({python.last_line})" if python.green else None,
        imports,
        node.last_line if node.green else None,
    )


def _packages(copy: Copy) -> list[str]:
    """Return the names of the Python packages that lie in the project's folder or in its `src`."""
    places = (PurePosixPath(copy.within), PurePosixPath(copy.within, "src"))
    folders = (PurePosixPath(name).parent for name in copy.original.files if name.endswith("/__init__.py"))
    names = {folder.name for folder in folders if folder.parent in places}
    packages = sorted(name for name in names if name.isidentifier() and not TEST_FILE.search(f"{name}/"))
    return packages[:_MAX_PACKAGES]


def file_name(test: Test) -> str:
    """Return the name of a test's file."""
    return test.name + _SUFFIXES[test.language]


def can_fail(language: Language, code: str) -> bool:
    """Whether a test can be parsed, and holds anything that could make it fail."""
    if language != "python":
        return re.search(r"\S" if language == "shell" else r"assert|throw|exit", code) is not None
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return re.search(r"assert|raise|exit", code) is not None


async def run_test(test: Test, copy: Copy, check: Check) -> CheckResult:
    """Run one generated test in a copy, in the check's sandbox."""
    if test.language == "shell":
        return await _run_in_a_shell(test, copy, check)
    name, token = f"_generated_{file_name(test)}", secrets.token_hex(8)
    remove(copy.cwd / name)
    File(test.code.encode(errors="replace")).write(copy.cwd / name)
    commands = {
        "python": f"{_interpreter(copy, check.command)} -c {shlex.quote(_PYTHON_HARNESS)}",
        "javascript": f"node -e {shlex.quote(_NODE_HARNESS)}",
    }
    finished = await check.sandbox.run(
        f"{commands[test.language]} {name} {token}", copy, timeout=min(check.timeout, _MAX_SECONDS)
    )
    remove(copy.cwd / name)
    lines = f"{finished.stdout}\n{finished.stderr}".replace(token, "").splitlines()
    without_the_harness = (line for line in lines if line and 'File "<' not in line)
    result = CheckResult.of(finished, "\n".join(without_the_harness), limit=check.max_output)
    return replace(result, problem=_ENDED_EARLY) if result.green and token not in finished.stdout else result


async def _run_in_a_shell(test: Test, copy: Copy, check: Check) -> CheckResult:
    """Run a shell test. The check notices a program that the change ends, and a mark shows the last line."""
    name, mark = f"_generated_{file_name(test)}", copy.cwd / f"_generated_{secrets.token_hex(8)}"
    code = well_formed(test.code).replace("\0", "")
    script = shlex.quote(f'{code}\n\nset -- $?; echo >&9; exit "$1"')
    result = await check.run_other(
        f"sh -ec {script} {name} 9>{mark.name}", copy, min(check.timeout, _MAX_SECONDS)
    )
    written = File.read(mark)
    remove(mark)
    if result.green and not (written and written.content) and not _OWN_EXIT.search(code):
        return replace(result, problem=_ENDED_EARLY)
    return result


def _interpreter(copy: Copy, check: str) -> str:
    """Return the Python that the user's check runs, as far as the command and the project show it."""
    named = re.search(r"(?<![\w./-])((?:[\w./~-]*/)?)(python[\d.]*|pytest)(?![\w./-])", check)
    if named and named[0] != "pytest":
        return named[1] + named[2].replace("pytest", "python")
    root = copy.original.root / copy.within
    local = next((name for name in (".venv", "venv") if (root / name / "pyvenv.cfg").exists()), None)
    return f"{local}/bin/python" if local else _ANY_PYTHON
