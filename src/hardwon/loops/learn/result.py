"""What `learn` returns."""

from dataclasses import dataclass, field

from hardwon.core.agreement import JudgeCheck
from hardwon.core.gate import Verdict
from hardwon.core.usage import Usage
from hardwon.evaluation.comparison import HeldOut
from hardwon.runs.refusals import RefusedCase


@dataclass(frozen=True)
class CandidateScore:
    """How one candidate, or the current playbook, did on the validation cases."""

    name: str
    """The strategies whose work it holds, such as `lessons + examples`."""
    validation: float | None
    """Its mean score, or None if it was not validated."""
    cases: int
    """How many validation cases it had. One that dropped out early has had fewer."""
    prompt_tokens: int
    """About how many tokens of instructions and guidance it gives a case."""
    chosen: bool
    """Whether it won."""
    added: dict[str, float]
    """By each of its parts, how much lower the score is without that part."""


@dataclass(frozen=True)
class LearnReport:
    """What a `learn` run changed, and what the gate made of it."""

    run: str
    """The run's id."""
    verdict: Verdict
    """`better`, `worse` or `undecided`."""
    test: HeldOut | None
    """The comparison on the test cases. It is None where nothing was tested."""
    committed: bool
    """Whether the changes went live."""
    added: list[str]
    """The ids of the lessons that the chosen candidate adds."""
    edited: list[str]
    """The ids of those that it edits."""
    removed: list[str]
    """The ids of those that it removes."""
    usage: Usage
    """What the run spent."""
    calls: dict[str, int]
    """Model calls by phase: training, validation and test."""
    splits: dict[str, int]
    """The number of cases in each split."""
    scorer: str
    """The scorer's spec."""
    rejected: int
    """How many deltas a guard, the Reflector or held-out cases turned down."""
    skipped: int
    """How often a strategy lost a batch because a role gave no usable reply."""
    reused: int
    """How many answers and grades came from earlier runs, because nothing that they depend on has changed."""
    stopped: str | None
    """Why the budget ended the run early, if it did."""
    next: str
    """What to do now."""
    candidates: list[CandidateScore] = field(default_factory=list)
    """The current playbook, and each candidate that competed with it."""
    instructions: str | None = None
    """The chosen candidate's edited instructions, or None if it leaves them as they are."""
    instructions_diff: str | None = None
    """That edit as a unified diff."""
    refused: list[RefusedCase] = field(default_factory=list)
    """The cases that a provider refused. They taught nothing, and none counted as a gain."""
    judge: JudgeCheck | None = None
    """If a judge gave the scores, whether it has been checked against people's labels."""
