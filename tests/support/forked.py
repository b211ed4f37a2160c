"""The command line in a fork of this process: as real as a new one, but with its imports done. Linux only."""

import ctypes
import os
import pkgutil
import resource
import signal
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module

from hardwon import cli

CRASHED, LEFT_A_PROCESS = 70, 71

_PATIENCE = 200
_TIME_TO_DIE = 1
"""A sandbox's inner process ends a moment after its outer one."""
_SET_CHILD_SUBREAPER, _CAPABILITY_VERSION = 36, 0x20080522
_HEAVY = ["pydantic_ai.models.openai", "pydantic_ai.models.anthropic", "hardwon.cli.running"]
_HEAVY += [f"hardwon.loops.{name}.api" for name in ("learn", "solve", "refine", "reflect", "evolve", "audit")]
_HEAVY += ["openai.resources.chat", "anthropic.resources.beta", "hardwon.models.provider"]
_HEAVY += [f"hardwon.cli.{module.name}" for module in pkgutil.iter_modules(cli.__path__)]


def forked(*arguments, stdin="", largest_file=None):
    """Past `largest_file` bytes, a write fails as it does on a full disk. Permissions bind root too."""
    _warm_up()
    given = os.memfd_create("stdin")
    os.pwrite(given, stdin.encode(), 0)
    pipes = os.pipe(), os.pipe()
    if not (child := os.fork()):
        code = CRASHED
        try:
            _become_a_command(given, pipes, largest_file)
            code = _run(arguments)
        except BaseException:  # noqa: BLE001 - the fork must never return into the test
            traceback.print_exc()
        finally:
            os._exit(code)
    for descriptor in (given, *(writing for _, writing in pipes)):
        os.close(descriptor)
    with ThreadPoolExecutor() as pool:
        said = pool.map(_read, (reading for reading, _ in pipes))
        return subprocess.CompletedProcess(
            arguments, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), *said
        )


@cache
def _warm_up():
    """Do once what each fork would do again."""
    for module in _HEAVY:
        import_module(module)
    import_module("hardwon.models.clients")._http_options()
    pages = import_module("hardwon.web.rendering")._environment()
    for name in pages.list_templates():
        pages.get_template(name)


def _become_a_command(given, pipes, largest_file):
    signal.alarm(_PATIENCE)
    os.dup2(given, 0)
    for number, (_, writing) in enumerate(pipes, 1):
        os.dup2(writing, number)
    sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w", 1)
    sys.dont_write_bytecode = True
    libc = ctypes.CDLL(None)
    assert libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    assert libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()) == 0
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))


def _run(arguments):
    sys.argv = ["hardwon", *map(str, arguments)]
    try:
        code = cli.main() or 0
    except SystemExit as exit:
        code = exit.code or 0
    sys.stdout.flush()
    deadline = time.monotonic() + _TIME_TO_DIE
    try:
        while os.waitpid(-1, os.WNOHANG)[0] or time.monotonic() < deadline:
            time.sleep(0.002)
    except ChildProcessError:
        return code
    return LEFT_A_PROCESS


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()
