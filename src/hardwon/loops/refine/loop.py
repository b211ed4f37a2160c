"""The method: draft and review alternate until approval, or until the rounds run out."""

from dataclasses import dataclass, field
from typing import Any

from hardwon.core.errors import UnusableReply
from hardwon.loops.refine.actor import Actor
from hardwon.loops.refine.checks import Check
from hardwon.loops.refine.critic import Critic
from hardwon.runs.events import Caution, RoundEnded, RoundsExhausted
from hardwon.runs.run import Run

_NO_DETAILS = "The reviewer gave no details. Check the draft against the task yourself."


@dataclass(frozen=True)
class Round:
    output: Any
    """None if the actor's reply could not be used."""
    approved: bool
    feedback: str
    reviewed: bool = True
    """False if the critic's reply could not be used, which says nothing about the draft."""


@dataclass
class Refinement:
    """Its fields are the state of one run, so whatever stops the run leaves the latest draft here."""

    run: Run
    actor: Actor
    judges: list[Check | Critic]
    """Asked in order, and the first objection stands: a check outranks the critic, and spares its call."""
    draft: Any = None
    rounds: list[Round] = field(default_factory=list)

    async def until_approved(self, max_iterations: int) -> None:
        review = spoilt = ""
        for iteration in range(1, max_iterations + 1):
            try:
                self.draft = await self.actor.write(self.draft, f"{review}\n\n{spoilt}".strip())
            except UnusableReply as error:
                spoilt = f"The last reply could not be used: {error}"
                latest = Round(None, False, spoilt)
            else:
                latest = await self._judge(iteration)
                review, spoilt = latest.feedback or _NO_DETAILS, ""
            self.rounds.append(latest)
            self.run.emit(RoundEnded(iteration, latest.approved, latest.feedback))
            if latest.approved:
                return
        self.run.emit(RoundsExhausted(max_iterations, self.draft, self.rounds[-1].feedback))

    async def _judge(self, iteration: int) -> Round:
        try:
            for judge in self.judges:
                if not (review := await judge.review(self.draft, iteration)).approved:
                    break
        except UnusableReply as error:
            self.run.emit(Caution(f"The critic's reply is no verdict, because {error}."))
            return Round(self.draft, False, "", reviewed=False)
        return Round(self.draft, review.approved, review.feedback)
