"""What the commands that call models share: the dry run, progress, and a clean stop."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import asdict
from typing import Any, Protocol, TypeVar

import click

from hardwon.api.session import Outlook
from hardwon.cli.output import say, say_json
from hardwon.cli.progress import Log
from hardwon.core.usage import NOTHING

Result_co = TypeVar("Result_co", covariant=True)
Result = TypeVar("Result")


class Prepared(Protocol[Result_co]):
    @property
    def outlook(self) -> Outlook: ...

    def run(self) -> Coroutine[Any, Any, Result_co]: ...


def carry_out(prepare: Callable[[Any], Prepared[Result]], options: dict[str, Any], log: Log) -> Result:
    """Run a command, or with --dry-run print its plan and exit."""
    dry_run, as_json = options.pop("dry_run"), options.pop("as_json")
    with _stdout_to_stderr():
        prepared = prepare(options | {"on_event": log})
        if not dry_run:
            with log:
                return _until_stopped(prepared)
    outlook = prepared.outlook
    if as_json:
        plan = {"calls": outlook.calls, **outlook.details, "summary": outlook.lines}
        say_json({"dry_run": True, "plan": plan, "run": None, "usage": asdict(NOTHING)})
    else:
        say("\n".join([*outlook.lines, *outlook.more, "Dry run: nothing was called or stored."]))
    raise click.exceptions.Exit


def _until_stopped(prepared: Prepared[Result]) -> Result:
    async def main() -> Result:
        task = asyncio.current_task()
        assert task is not None
        # `kill` and a closed terminal stop a run as cleanly as Ctrl-C does, unless `nohup` says otherwise.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:
                with contextlib.suppress(RuntimeError):  # Only the main thread gets signals.
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await prepared.run()

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever a user's agent or its child processes print must not mix with the result."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
