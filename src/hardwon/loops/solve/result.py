"""What `solve` returns."""

from dataclasses import dataclass

from hardwon.core.usage import Usage


@dataclass(frozen=True)
class Solved:
    run: str
    solved: bool
    """Whether the checks were green on exactly this patch, in this run."""
    reason: str
    """`verified`, `already applied`, `iterations`, `budget`, `stalled` or `blocked`."""
    detail: str
    ledger: str
    patch: str | None
    """The best change, verified or not. None if no change got as far as the project as it was."""
    files: list[str]
    unsolved: str
    """What the checks, the open tasks and the last worker say is left."""
    applied: bool
    conflicts: list[str]
    """Files that changed in the project meanwhile, and so kept the patch from being applied."""
    passed_before: bool
    """Whether the check passed before any work."""
    attempts: int
    struck_tests: int
    """Generated tests that a judge ruled wrong."""
    lessons: list[str]
    usage: Usage
    stopped: str | None
    """Why the budget ended the run early, if it did."""
