"""What `learn` returns."""

from dataclasses import dataclass

from hardwon.core.gate import Verdict
from hardwon.core.usage import Usage
from hardwon.evaluation.held_out import HeldOut


@dataclass(frozen=True)
class LearnReport:
    run: str
    verdict: Verdict
    test: HeldOut | None
    """None where nothing was tested."""
    committed: bool
    """Whether the draft went live."""
    added: list[str]
    edited: list[str]
    removed: list[str]
    usage: Usage
    calls: dict[str, int]
    """Model calls by phase: training, validation and test."""
    splits: dict[str, int]
    scorer: str
    rejected: int
    """Deltas that a guard, the Reflector or held-out cases turned down."""
    skipped: int
    """Batches that were skipped because a role gave no usable reply."""
    reused: int
    """Answers and grades taken from earlier runs, because nothing that they depend on has changed."""
    stopped: str | None
    """Why the budget ended the run early, if it did."""
    next: str
    """What to do now."""
