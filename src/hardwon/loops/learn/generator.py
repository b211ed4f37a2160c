"""The Generator reads failures and proposes candidate lessons. It changes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from hardwon.core.data import as_text
from hardwon.core.episode import Episode
from hardwon.loops.learn.batch import Batch, Number, Subject
from hardwon.loops.learn.lessons import LessonMaker
from hardwon.models.client import ModelClient
from hardwon.models.prompts import load_prompt
from hardwon.playbook.draft import Draft


class Proposal(BaseModel):
    episode: Number
    tactic: str
    section: Literal["conventions", "format", "strategies", "pitfalls"]
    always: bool


class Proposals(BaseModel):
    proposals: list[Proposal]


@dataclass(frozen=True)
class Generator:
    model: ModelClient
    instructions: str
    maker: LessonMaker

    async def propose(self, batch: Batch, draft: Draft, harmful: Sequence[str]) -> list[Subject]:
        prompt = load_prompt(__package__, "generator").render(
            instructions=self.instructions,
            failures=batch.failures,
            unhelpful=[lesson for lesson in batch.suspects(draft) if not lesson.example_only],
            harmful=harmful,
            answer_limit=_answer_limit,
        )
        reply = await self.model.typed(prompt, Proposals, items=len(batch.failures))
        episodes = dict(enumerate(batch.failures, 1))
        subjects = []
        for proposal in reply.proposals[: 2 * len(episodes)]:
            episode = episodes.get(proposal.episode)
            lesson = self.maker.lesson(proposal.tactic, proposal.section, proposal.always, episode)
            subjects.append(Subject(lesson, True, episode))
        return subjects


def _answer_limit(episode: Episode) -> int:
    """Beside a short right answer, the two ends of a rambling one show what went wrong."""
    return 2000 if episode.expected is None else min(2000, 160 + 2 * len(as_text(episode.expected)))
