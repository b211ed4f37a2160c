"""A user's own code: importing it from a spec, naming it in a stored setup, and noticing an edit."""

import contextlib
import importlib
import inspect
import shlex
import sys
import types
from collections.abc import Iterator
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any, cast

from hardwon.config import UNNAMED, Config, usable
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.masking import Redact, mask

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb")
_WRAPPERS = (staticmethod, classmethod)
_CACHED: Any = type(cache(len))


def import_object(spec: str) -> Any:
    """Return the object that `py:MODULE:NAME` names, as seen from the current folder."""
    module, _, name = spec.removeprefix("py:").rpartition(":")
    if not module or not name:
        raise InputError(f"{spec!r} should be py:MODULE:NAME, such as py:bot:answer for `answer` in bot.py.")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        imported = importlib.import_module(module.removesuffix(".py").removeprefix("./").replace("/", "."))
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import {module} from {here}: {describe(error)}") from error
    try:
        return reduce(getattr, name.split("."), imported)
    except AttributeError as error:
        raise InputError(f"{getattr(imported, '__file__', module)} has nothing named {name}.") from error


def spec_of(target: object) -> str:
    """Return the spec by which the command line would name an object that a program passed in."""
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"py:{getattr(named, '__module__', 'builtins')}:{getattr(named, '__qualname__', '')}"


def stored_name(value: Any) -> Json:
    """Return what stands for an agent, scorer or model in a stored setup."""
    if value is None or isinstance(value, str | dict):
        return value
    spec = spec_of(value)
    importable = inspect.isfunction(value) and "<" not in spec and not spec.startswith("py:__main__:")
    return spec if importable else UNNAMED + spec.rpartition(":")[2]


def code_identity(target: Any) -> Json:
    """Return an agent's or scorer's name with a hash of its source file, so that a resume notices an edit."""
    files: list[Path] = []
    with contextlib.suppress(TypeError, ValueError):
        if isinstance(target, str) and target.startswith("cmd:"):
            files = [Path(word) for word in shlex.split(target[4:]) if word.endswith(_SCRIPTS)]
        elif callable(target) or str(target).startswith("py:"):
            files = [Path(inspect.getfile(import_object(target) if isinstance(target, str) else target))]
    sources = []
    for file in files:
        with contextlib.suppress(OSError):
            sources.append(digest(file.read_bytes().hex()))
    return [stored_name(target), sources]


def loaded_code(target: Any) -> str | None:
    """Return a hash of the code that a function or a callable object runs, or None if there is none to read.

    It covers the functions and classes of the same module that the code names, but no data. Unlike a file's
    hash, it changes when a notebook's cell defines one of them anew.
    """
    found: dict[int, types.CodeType] = {}
    seen: dict[int, object] = {}
    defaults: list[str] = []

    def visit(value: Any, module: str | None) -> None:
        if id(value) in seen:
            return
        seen[id(value)] = value
        if isinstance(value, partial):
            visit(value.func, module)
        elif isinstance(value, types.MethodType):
            visit(value.__func__, module)
            visit(type(value.__self__), module or value.__module__)
        elif isinstance(value, types.FunctionType) and module in (None, value.__module__):
            if "site-packages" not in value.__code__.co_filename:
                found[id(value)] = value.__code__
            given = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            defaults.extend(repr(default) for default in given if isinstance(default, str | int | float))
            for named in _named_by(value):
                visit(named, value.__module__)
        elif isinstance(value, type) and module in (None, value.__module__):
            for member in [*vars(value).values(), *value.__bases__]:
                visit(
                    getattr(member, "__func__", member) if type(member) in _WRAPPERS else member,
                    value.__module__,
                )
        elif isinstance(value, _CACHED):
            visit(value.__wrapped__, module)
        elif module is None and callable(value):
            visit(type(value), module)

    visit(target, None)
    return digest([_spelled(code) for code in found.values()], defaults) if found else None


def _named_by(function: types.FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)


def _spelled(value: object) -> Json:
    """Return code as JSON, without the file names and line numbers, which change when a cell runs again."""
    if isinstance(value, types.CodeType):
        return [value.co_code.hex(), value.co_names, value.co_varnames, list(map(_spelled, value.co_consts))]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def redact_spec(config: Config) -> Any:
    """Return `--redact`. The playbook's holds even for a run that takes no other default from it."""
    return config.redact or usable(config.playbook_setup.get("redact"), "redact")


def redact_function(config: Config) -> Redact | None:
    """Return the function that `--redact` names, if there is one."""
    return load_redact(redact_spec(config))


def load_redact(spec: Any) -> Redact | None:
    """Return the function that a value of `--redact` stands for."""
    function = None if spec == "none" else import_object(spec) if isinstance(spec, str) else spec
    if function is not None and not callable(function):
        raise InputError("--redact names a function from text to text, as py:MODULE:NAME.")
    return cast(Redact | None, function)


def describe(error: BaseException) -> str:
    """Return an exception's type and message, with secrets masked."""
    return mask(f"{type(error).__name__}: {error}")
