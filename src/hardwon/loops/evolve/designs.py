"""What the search needs from a kind of design. There are two kinds: graphs, and the user's own programs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from hardwon.agents.agent import Agent
from hardwon.agents.editor.tools import Toolbox
from hardwon.cases.case import Case
from hardwon.core.data import Json
from hardwon.core.episode import Episode
from hardwon.core.masking import mask
from hardwon.loops.evolve.archive import Archive
from hardwon.loops.evolve.proposer import Idea
from hardwon.loops.evolve.result import ScoredDesign
from hardwon.models.messages import Tool, ToolCall
from hardwon.models.prompts import load_prompt
from hardwon.run import Run
from hardwon.sandbox.change import Change

_TRIES = 4
"""How often an implementer may try its design in one attempt."""


@dataclass(frozen=True)
class Built:
    """A design that is ready to run."""

    agent: Agent
    files: Change
    """What the archive stores: all files of the starting design, and of any other those that differ."""
    summary: dict[str, Json]
    """What its line in the archive says that it consists of."""
    description: str = ""
    patch: bytes = b""
    """For a program, how it differs from the user's files."""


@dataclass(frozen=True)
class Attempt:
    """One try at implementing an idea."""

    design: Built | None
    """The new design, if it runs."""
    change: Change
    """The files that differ from the parent's, by the paths that the implementer knows."""
    targets: Sequence[str]
    """The files that the proposal named."""
    report: str
    error: str | None

    @property
    def edited(self) -> list[str]:
        """The paths of the files that differ from the parent's."""
        return list(self.change.files)

    @property
    def beyond_targets(self) -> list[str]:
        """The edited files that the proposal did not name."""
        return [path for path in self.edited if path not in self.targets]

    @property
    def summary(self) -> str:
        """A sentence or two on which files were edited."""
        beyond = f" Beyond the targets: {', '.join(self.beyond_targets)}." if self.beyond_targets else ""
        return f"Edited {', '.join(self.edited) or 'nothing'}.{beyond}"


@dataclass(frozen=True)
class Assignment:
    """What an implementer is to do, and how its work is checked."""

    idea: Idea
    parent: Built
    earlier: Sequence[Attempt]
    """The attempts at this idea that have failed."""
    smoke_test: Callable[[Built], Awaitable[str | None]]
    """Runs a design on a few cases, and returns its error if it has one."""
    try_out: Callable[[Built], Awaitable[str]] | None
    """Runs a design on the same cases, and describes its answers. None if those are not training cases."""
    training_cases: Sequence[Case]
    """The training cases, redacted."""


class DesignKind(Protocol):
    """How the designs of one search are loaded, changed and handed to the user."""

    @property
    def start(self) -> Built:
        """The user's own design."""

    @property
    def advice_if_broken(self) -> str:
        """What to tell a user whose own design answers no case."""

    def doubt_about_start(self, episodes: Sequence[Episode]) -> str | None:
        """Return a warning if the user's design may score less here than it does where it usually runs."""

    def references(self) -> Mapping[str, Built]:
        """Return the built-in designs that can compete, by name."""

    def load(self, archive: Archive, iter_id: str) -> Built:
        """Return a design of the archive."""

    def copy_project(self, design: Built, folder: Path) -> None:
        """Put the code around a design into a new folder, for the proposer to read, if there is any."""

    async def implement(self, run: Run, assignment: Assignment) -> Attempt:
        """Make one attempt at an idea."""

    def export(self, archive: Archive, design: ScoredDesign, *, offered: bool) -> ScoredDesign:
        """Return a design's result with the path by which to take it. An `offered` one has to get a path."""


class Try(BaseModel):
    """Check the design as it now stands, run it on a few training cases, and see its errors and answers."""


@dataclass(frozen=True)
class TryingToolbox(Toolbox):
    """The editor's tools, and one that tries the design."""

    try_design: Callable[[], Awaitable[str]] | None = None

    @property
    def tools(self) -> list[Tool]:
        trying = [Tool("try", Try.__doc__ or "", Try.model_json_schema())] if self.try_design else []
        return [*super().tools, *trying]

    async def use(self, call: ToolCall) -> str:
        if call.name == "try" and self.try_design:
            return await self.try_design()
        return await super().use(call)


def a_few_times(try_design: Callable[[], Awaitable[str]]) -> Callable[[], Awaitable[str]]:
    """Limit the tries of one attempt, since each one is paid for."""
    left = iter(range(_TRIES))

    async def limited() -> str:
        if next(left, None) is None:
            return f"You have used your {_TRIES} tries. Finish, and the design will be checked."
        return await try_design()

    return limited


def debug_log(attempts: Sequence[Attempt]) -> str:
    """Return the text of `debug_log.md`."""
    return mask(load_prompt(__package__, "proposal").block("debug_log", attempts=attempts)) + "\n"
