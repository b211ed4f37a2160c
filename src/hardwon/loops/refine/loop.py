"""The method: draft and review alternate until approval, or until the rounds run out."""

from dataclasses import dataclass, field
from typing import Any

from hardwon.core.errors import UnusableReply
from hardwon.loops.refine.actor import Actor
from hardwon.loops.refine.checks import Check
from hardwon.loops.refine.critic import Critic
from hardwon.loops.refine.verdict import Review
from hardwon.runs.events import RoundEnded, RoundsExhausted
from hardwon.runs.run import Run


@dataclass(frozen=True)
class Round:
    output: Any
    """None if the actor's reply could not be used."""
    approved: bool
    feedback: str


@dataclass
class Refinement:
    """Its fields are the state of one run, so whatever stops the run leaves the latest draft here."""

    run: Run
    actor: Actor
    judges: list[Check | Critic]
    """Asked in order, and the first objection stands. So a check outranks the critic, and spares its call."""
    draft: Any = None
    rounds: list[Round] = field(default_factory=list)

    async def until_approved(self, max_iterations: int) -> None:
        for iteration in range(1, max_iterations + 1):
            self.rounds.append(latest := await self._round(iteration))
            self.run.emit(RoundEnded(iteration, latest.approved, latest.feedback))
            if latest.approved:
                return
        self.run.emit(RoundsExhausted(max_iterations, self.draft, self.rounds[-1].feedback))

    async def _round(self, iteration: int) -> Round:
        try:
            self.draft = await self.actor.write(self.draft, self._advice())
        except UnusableReply as error:
            return Round(None, False, f"The last reply could not be used: {error}")
        review = Review(True, "")
        for judge in self.judges:
            if review.approved:
                review = await judge.review(self.draft, iteration)
        return Round(self.draft, review.approved, review.feedback)

    def _advice(self) -> str | None:
        """The review of the latest draft, and what went wrong with any reply since."""
        reviewed = [one for one in self.rounds if one.output is not None][-1:]
        spoilt = [one for one in self.rounds[-1:] if one.output is None]
        return "\n\n".join(one.feedback for one in reviewed + spoilt) if self.rounds else None
