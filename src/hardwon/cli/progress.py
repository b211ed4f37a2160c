"""A run's events on stderr: a live bar in a terminal, and plain lines in a log."""

import sys
import time

import click
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from hardwon.cli.output import tell
from hardwon.runs.events import CaseScored, DeltaRejected, Event, ModelCalled, RunStarted

_QUIET_SECONDS = 10.0


class ProgressLog:
    """With `terse`, only warnings and waits are shown."""

    def __init__(self, *, terse: bool = False) -> None:
        self._terse = terse
        self._meta = click.get_current_context().meta
        self._last_line = time.monotonic()
        self._phases_done: set[tuple[str, int]] = set()
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=terse or not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> "ProgressLog":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._meta["run"] = event.run
        if isinstance(event, CaseScored):
            label = f"{event.phase}, mean score {event.mean:.0%}"
            self._bar.update(self._task, description=label, completed=event.done, total=event.total)
            self._bar.tasks[0].finished_time = None  # The clock and the spinner belong to the whole run.
        if self._worth_a_line(event):
            tell(f"Warning: {event}" if event.warning else str(event))
            self._last_line = time.monotonic()

    def _worth_a_line(self, event: Event) -> bool:
        if self._terse:
            return event.warning or event.kind == "notice"
        if isinstance(event, CaseScored) and event.done == event.total:
            # Validation passes over the same cases again, at no cost and with no news.
            known = (event.phase, event.total) in self._phases_done
            self._phases_done.add((event.phase, event.total))
            return not known
        if isinstance(event, CaseScored | ModelCalled):
            in_a_phase = isinstance(event, ModelCalled) and event.role in ("agent", "judge")
            silent = time.monotonic() - self._last_line > _QUIET_SECONDS
            return silent and not in_a_phase and self._bar.disable
        return not isinstance(event, DeltaRejected)  # `runs show` lists them.
