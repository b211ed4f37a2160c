"""`py:MODULE:NAME`: finding a user's object from the current folder."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from hardwon.core.errors import InputError
from hardwon.core.masking import mask


def import_object(spec: str) -> Any:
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
    """How the command line would name an object that a program passed in."""
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"py:{getattr(named, '__module__', 'builtins')}:{getattr(named, '__qualname__', '')}"


def describe(error: BaseException) -> str:
    return mask(f"{type(error).__name__}: {error}")
