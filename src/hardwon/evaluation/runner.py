"""Running an agent over cases, in parallel, and never twice for the same thing."""

from collections import Counter
from collections.abc import Callable, Sequence

from hardwon.agents.agent import Agent, AgentFailed
from hardwon.core.data import Input, Json, digest
from hardwon.core.episode import Episode
from hardwon.core.errors import BudgetExhausted
from hardwon.core.masking import mask, mask_data
from hardwon.core.tasks import parallel_map
from hardwon.core.usage import Usage
from hardwon.evaluation.cases.case import Case
from hardwon.evaluation.scorers import Scorer
from hardwon.playbook.guidance import Guidance
from hardwon.runs.events import CaseScored
from hardwon.runs.run import Run

Recall = Callable[[Input], Guidance]


class Runner:
    def __init__(self, run: Run, agent: Agent, scorer: Scorer, jobs: int) -> None:
        self._run = run
        self._agent = agent
        self._scorer = scorer
        self._jobs = jobs
        self._outcomes: dict[str, dict[str, Json]] = {}
        self.partial: dict[int, Episode] = {}
        """By position, what the latest `attempt` has finished: all there is if the budget ends it."""

    async def attempt(self, cases: Sequence[Case], recall: Recall, phase: str) -> list[Episode]:
        """An episode for each case, in order. A case that sees what it saw before keeps its score."""
        copies: Counter[str] = Counter()
        jobs = []
        for position, case in enumerate(cases):
            copies[asked := digest(case.input)] += 1
            jobs.append((position, case, copies[asked]))
        finished = self.partial = {}
        total = 0.0

        async def work(job: tuple[int, Case, int]) -> Episode:
            nonlocal total
            position, case, copy = job
            episode = finished[position] = await self._episode(case, copy, recall(case.input))
            total += episode.score
            self._run.emit(CaseScored(phase, len(finished), len(cases), total / len(finished)))
            return episode

        return await parallel_map(work, jobs, self._jobs, drain_on=BudgetExhausted)

    async def _episode(self, case: Case, copy: int, guidance: Guidance) -> Episode:
        # `copy` keeps the repeats of one input independent.
        seen = [case.input, copy, [lesson.always for lesson in guidance.lessons], str(guidance)]
        wanted = [case.expected, dict(case.extra)]
        if (key := digest(seen, wanted)) not in self._outcomes:
            answer = await answer_once(self._run, self._agent, case.input, guidance, seen)
            verdict = {"score": 0.0, "feedback": answer["error"]}
            if answer["error"] is None:
                identity = ["score", seen, wanted, answer["output"]]
                verdict = await self._run.once(
                    identity, lambda: self._score(case, answer["output"]), share=self._scorer.identity
                )
            self._outcomes[key] = answer | verdict
        outcome = self._outcomes[key]
        fields: dict[str, Json] = outcome | {"steps": tuple(outcome["steps"])}
        return Episode(case.input, expected=case.expected, lessons=tuple(guidance.ids), **fields)

    async def _score(self, case: Case, output: Json) -> Json:
        value, feedback = await self._scorer.score(case, output)
        return {"score": value, "feedback": mask(feedback)}


async def answer_once(
    run: Run, agent: Agent, input: Input, guidance: Guidance, seen: Json
) -> dict[str, Json]:
    """The agent's `output`, `steps` and `error`, journalled apart from the score that follows."""

    async def answer() -> Json:
        run.budget.check()
        try:
            reply = await agent.answer(input, guidance)
        except AgentFailed as failure:
            return {"output": None, "steps": [], "error": str(failure)}
        if isinstance(reply.usage, Usage):
            run.spend("agent", reply.usage)
            run.budget.expect_reports()
        return {"output": reply.output, "steps": mask_data(reply.steps), "error": None}

    run.unmetered |= agent.identity is None
    return dict(await run.once(["answer", seen], answer, share=agent.identity))
