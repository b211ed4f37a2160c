"""What `refine` returns, and the episode that it leaves for `learn`."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from hardwon.core.data import Json
from hardwon.core.episode import Episode
from hardwon.core.usage import Usage
from hardwon.loops.refine.loop import Round
from hardwon.loops.refine.voice import as_data

Output = TypeVar("Output")


@dataclass(frozen=True)
class Refined(Generic[Output]):
    run: str
    name: str | None
    output: Output | None
    """The latest draft, approved or not. None if the actor never gave a usable one."""
    approved: bool
    iterations: int
    """The rounds that were finished."""
    feedback: str
    """From the last of them."""
    rounds: list[Round]
    lessons: list[str]
    usage: Usage
    stopped: str | None
    """Why the budget ended the run early, if it did."""

    def to_json(self) -> dict[str, Json]:
        rounds = [vars(one) | {"output": as_data(one.output)} for one in self.rounds]
        return vars(self) | {"output": as_data(self.output), "rounds": rounds, "usage": vars(self.usage)}

    def episode(self, task: Any) -> Episode | None:
        """Only what was reviewed: a draft that nobody judged is neither a pass nor a failure."""
        steps = [step for step in self.to_json()["rounds"] if step.pop("reviewed")]
        if not steps:
            return None
        output = next((step["output"] for step in reversed(steps) if step["output"] is not None), None)
        score = float(self.approved)
        return Episode(
            as_data(task), output, score, steps[-1]["feedback"], None, tuple(steps), tuple(self.lessons)
        )
