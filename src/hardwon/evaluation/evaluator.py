"""The evaluator. It alone runs cases in parallel, reuses answers, interleaves two sides and redacts."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, cast

from hardwon.agents.agent import Agent
from hardwon.agents.graph.agent import GraphAgent
from hardwon.agents.sandboxed.agent import SandboxedAgent
from hardwon.cases.case import Case
from hardwon.core.data import Json, as_text, digest
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, Fault, HardwonError, PromptTooLong, ScorerFailed
from hardwon.core.images import IMAGE_TOKENS, images_in, without_images
from hardwon.core.masking import mask
from hardwon.core.templates import filled
from hardwon.core.text import estimate_tokens
from hardwon.core.usage import Usage
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.case_log import CaseLog, ScoredAnswer
from hardwon.evaluation.coding.scorer import CheckScorer
from hardwon.evaluation.comparison import Comparison, Pair
from hardwon.evaluation.delivery import also_sent
from hardwon.evaluation.outcome import Answered, answer_case, score_case
from hardwon.evaluation.queue import CaseQueue
from hardwon.evaluation.scorers import Scorer
from hardwon.models.messages import FailedRequest
from hardwon.playbook import Guidance
from hardwon.run import Run
from hardwon.runs.events import CaseScored, Caution
from hardwon.runs.refusals import quoted

if TYPE_CHECKING:
    from hardwon.evaluation.cluster.coordinator import Cluster

_CASES_FOR_PROMPT_SIZE = 200
"""A prompt's size takes a recall for each case, so of more cases than this an even sample is measured."""


@dataclass(frozen=True)
class _Attempt:
    """One case, as one candidate would have it answered."""

    case: Case
    candidate: Candidate
    guidance: Guidance
    repeat: int
    """Counts the cases with this input, so that their answers stay independent."""
    edit: str | None
    """The candidate's instructions, if they are not the agent's own."""

    @cached_property
    def seen(self) -> Json:
        """All that the agent gets. What release 0.1.0 did not have is left out where it is not used."""
        lessons = self.guidance.lessons
        general = [lesson.always for lesson in lessons]
        stages = [lesson.stage for lesson in lessons]
        optional = {
            "instructions": self.edit,
            "stages": any(stages) and stages,
            "given first": sum(not lesson.always for lesson in self.guidance.general),
        }
        used = {name: value for name, value in optional.items() if value}
        return [self.case.input, self.repeat, general, str(self.guidance), *filter(None, [used])]

    @cached_property
    def key(self) -> str:
        """A hash of that, and of all that the scorer gets."""
        return digest(self.seen, self.case.expected, dict(self.case.extra))

    @cached_property
    def slot(self) -> tuple[str | None, str]:
        """Attempts with the same slot share one outcome."""
        return _design_key(self.candidate), self.key


@dataclass
class Tally:
    """The answers that an agent has given, including those that were reused."""

    answers: int = 0
    text_tokens: int = 0
    """The estimated size of all that it was given for them."""


class Evaluator:
    """An agent with a scorer. It runs a candidate on cases, or compares two candidates."""

    def __init__(self, run: Run, agent: Agent, scorer: Scorer, cluster: "Cluster | None" = None) -> None:
        self.agent = agent
        self.scorer = scorer
        self._run = run
        self._cluster = cluster
        self._answer = cluster.answer_case if cluster else answer_case
        self._score = cluster.score_case if cluster else score_case
        self._redact = run.redact
        self._outcomes: dict[tuple[str | None, str], Answered] = {}
        self._log = CaseLog(run)
        self._first_error: str | None = None
        self._originals: dict[HardwonError, HardwonError] = {}
        self._has_answered = False
        self.has_met_a_filter = False
        """Whether a case has been refused for another reason than its length."""
        self.tally = Tally()
        """It is kept only under a limit on tokens or cost, since nothing else needs it."""
        self._asked: set[str] = set()
        self._got_through: set[str] = set()
        self._refused: set[str] = set()
        """The keys of the cases that have been refused with every candidate so far."""

    async def run(
        self,
        candidate: Candidate,
        cases: Sequence[Case],
        phase: str,
        *,
        part_of: str = "",
        label: str = "",
        fresh: bool = False,
    ) -> list[Episode]:
        """Return an episode for each case, in order. `phase` names this part of the run in its log.

        A case whose agent gets what it got before keeps its score, unless the answers have to be `fresh`.
        One that a provider refuses gets an episode that is marked as `refused`. The progress shows `label`,
        if there is one, in place of `phase`. Phases that are `part_of` the same one are shown as that one.
        """
        attempts = self._attempts(candidate, cases)
        for attempt in attempts if fresh else ():
            self._outcomes.pop(attempt.slot, None)
        await self._carry_out(attempts, phase, label or phase, reuse=not fresh)
        return self._episodes(attempts, phase, part_of)

    async def run_each(self, attempts: Sequence[tuple[Candidate, Case]], phase: str) -> list[Episode]:
        """Return an episode for each candidate on its case, in order. They all run in one parallel round."""
        prepared = [self._attempts(candidate, [case])[0] for candidate, case in attempts]
        await self._carry_out(prepared, phase, phase, reuse=True)
        return self._episodes(prepared, phase)

    def apart(self) -> "Evaluator":
        """Return an evaluator like this one whose answers this one will not reuse."""
        other = Evaluator(self._run, self.agent, self.scorer, self._cluster)
        other.tally = self.tally  # What it spends is part of this one's `spent`.
        return other

    def prompt_tokens(self, candidate: Candidate, cases: Sequence[Case]) -> int:
        """Estimate the mean size of the instructions and the guidance that a case gets."""
        sample = cases[:: 1 + (len(cases) - 1) // _CASES_FOR_PROMPT_SIZE] if cases else cases
        given = [attempt.guidance for attempt in self._attempts(candidate, sample)]
        instructions = estimate_tokens(candidate.instructions((candidate.design or self.agent).instructions))
        return instructions + round(fmean(list(map(_tokens_of, given)) or [0]))

    def text_tokens(self, candidate: Candidate, cases: Sequence[Case]) -> float:
        """Estimate the mean size of all that the agent is given for a case, its input included."""
        return fmean(map(_text_tokens, self._attempts(candidate, cases)))

    @property
    def spent(self) -> Usage:
        """What the agent and the scorer have used so far."""
        roles = {self.agent.role, *self.agent.roles, *self.scorer.roles}
        return Usage.of_roles({role: used for role, used in self._run.usage.by_role.items() if role in roles})

    async def compare(
        self,
        before: Candidate,
        after: Candidate,
        cases: Sequence[Case],
        phase: str,
        *,
        reuse: bool = True,
        repeats: int = 1,
    ) -> Comparison:
        """Answer each case with both candidates, back to back and in either order.

        One side after the other would credit a candidate with whatever changed in between. Only a model
        that cannot change gets them that way, since alternating prompts would empty its cache.
        """
        repeated = list(cases) * repeats
        old, new = self._attempts(before, repeated), self._attempts(after, repeated)
        if self._can_change(before, after):
            pairs = zip(old, new, strict=True)
            ordered = (pair if int(pair[0].case.key[-1], 16) % 2 else pair[::-1] for pair in pairs)
            interleaved = [attempt for pair in ordered for attempt in pair]
            await self._carry_out(interleaved, phase, f"{phase}, both ways", reuse=reuse)
        else:
            await self._carry_out(old, phase, f"{phase}, before", reuse=reuse)
            await self._carry_out(new, phase, f"{phase}, after", reuse=reuse)
        sides = self._answers(old, f"{phase}, before"), self._answers(new, f"{phase}, after")
        episodes = ([answer.episode for answer in side] for side in sides)
        comparison = Comparison.of_repeats(list(map(Pair, repeated, *episodes)), len(cases))
        return self._log.save_comparison(phase, *sides, comparison)

    async def test(
        self, before: Candidate, after: Candidate, cases: Sequence[Case], phase: str = "test"
    ) -> Comparison:
        """Compare two candidates for a verdict, with each case answered `--repeats` times and averaged.

        It takes no answer or grade from an earlier run if a model can change, since the verdict would
        credit the candidate with that change.
        """
        reuse, repeats = not self._can_change(before, after), self._run.config.repeats
        comparison = await self.compare(before, after, cases, phase, reuse=reuse, repeats=repeats)
        self._run.refusals.require_few(sum(pair.before.refused for pair in comparison.pairs), len(cases))
        return comparison

    def test_of(self, pairs: Sequence[Pair]) -> Comparison:
        """Return pairs from several calls of `test` as one comparison, and store it as the run's test."""
        self._log.save_together("test", comparison := Comparison(pairs))
        return comparison

    def finished(self, candidate: Candidate, cases: Sequence[Case], phase: str) -> list[tuple[Case, Episode]]:
        """Return the cases that have an episode after the budget has ended `run`, with their episodes."""
        attempts = [attempt for attempt in self._attempts(candidate, cases) if attempt.slot in self._outcomes]
        return list(zip((attempt.case for attempt in attempts), self._episodes(attempts, phase), strict=True))

    def untried(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases that this run has not given to the agent yet."""
        return [case for case in cases if case.key not in self._asked]

    def seconds(self, candidate: Candidate) -> list[float]:
        """Return how long each answer of the candidate's agent took, even one from before a resume."""
        design = _design_key(candidate)
        outcomes = (outcome for (its, _), outcome in self._outcomes.items() if its == design)
        return [outcome["seconds"] for outcome in outcomes if "seconds" in outcome]

    def redacted(self, case: Case) -> Case:
        """Return all that may be stored of a case, with one right answer as its expected value."""
        return Case(*self._redact.data([case.input, self.scorer.right_answer(case)]))

    def require_an_accepted_case(self) -> None:
        """Stop the run if a provider has refused every case so far."""
        if self._refused and not self._got_through:
            raise self._run.refusals.too_many(len(self._refused), len(self._asked))

    def require_a_working_agent(self, consequence: str = "") -> None:
        """Stop the run if the agent has failed, or been refused, on every case so far."""
        self.require_an_accepted_case()
        if self._first_error and not self._has_answered:
            self._run.journal.forget()  # So that a resume asks the mended agent, and replays no crash.
            raise Fault(f"The agent answered no case at all{consequence}. {self._first_error}")

    def _can_change(self, *candidates: Candidate) -> bool:
        """Whether an agent or the judge may behave differently from one call to the next."""
        agents = [candidate.design or self.agent for candidate in candidates]
        roles = [*self.scorer.roles, *(role for agent in agents for role in agent.roles)]
        outside = any(not agent.roles for agent in agents)
        return outside or any(self._run.models[role].profile.can_change for role in roles)

    def _jobs(self, attempts: Sequence[_Attempt]) -> Callable[[], int]:
        """Return what says how many cases to run at once. It follows the models that the agents call.

        The user's own agent may have side effects, so by default it gets one case at a time.
        """
        run, stated = self._run, self._run.config.jobs
        sides = {tuple((attempt.candidate.design or self.agent).roles) for attempt in attempts}

        def of_role(role: str) -> int:
            if isinstance(self.scorer, CheckScorer) and not stated:  # Checks need this machine's cores.
                return min(run.jobs(role), run.models[role].profile.concurrency)
            return run.jobs(role)

        def jobs() -> int:
            if self._cluster:
                return self._cluster.jobs
            return min((max(map(of_role, roles), default=stated or 1) for roles in sides), default=1)

        return jobs

    def _attempts(self, candidate: Candidate, cases: Sequence[Case]) -> list[_Attempt]:
        own = (candidate.design or self.agent).instructions
        text, repeats, attempts = candidate.instructions(own), Counter[str](), []
        for case in cases:
            repeats[asked := digest(case.input)] += 1
            guidance = replace(candidate.recall(case.input), instructions=text or None)
            attempts.append(
                _Attempt(case, candidate, guidance, repeats[asked], None if text == own else text)
            )
        return attempts

    def _carry_out(
        self, attempts: Sequence[_Attempt], phase: str, label: str, *, reuse: bool
    ) -> Awaitable[object]:
        distinct = list({attempt.slot: attempt for attempt in attempts}.values())
        done, scored, total = 0, 0, 0.0
        waiting = Counter(attempt.case.key for attempt in distinct)
        self._asked.update(waiting)

        async def carry_out(attempt: _Attempt) -> None:
            nonlocal done, scored, total
            if attempt.slot not in self._outcomes:
                design, journal = attempt.candidate.design, self._run.journal
                try:
                    with journal.within([design.version, phase]) if design else contextlib.nullcontext():
                        self._outcomes[attempt.slot] = await self._outcome(attempt, reuse=reuse)
                    self._count(attempt)
                except CaseFault as fault:
                    self._outcomes[attempt.slot] = self._refusal(attempt.case, fault)
                except HardwonError as error:
                    # The cause may quote the case, so it is not shown where cases are redacted.
                    raise self._explained(error, attempt.case) from (
                        None if self._redact else error.__cause__
                    )
            outcome, key = self._outcomes[attempt.slot], attempt.case.key
            done, waiting[key] = done + 1, waiting[key] - 1
            if "refused" not in outcome:
                scored, total = scored + 1, total + outcome["score"]
                self._got_through.add(key)
                self._refused.discard(key)
            elif not waiting[key] and key not in self._got_through:
                # What only one candidate has refused is that candidate's loss, and no reason to stop.
                self._refused.add(key)
                self._run.refusals.require_few(len(self._refused), len(self._asked))
            self._run.emit(CaseScored(label, done, len(distinct), total / max(scored, 1)))

        return CaseQueue(distinct, carry_out, lambda: bool(self._got_through)).run(self._jobs(distinct))

    async def _outcome(self, attempt: _Attempt, *, reuse: bool) -> Answered:
        """The answer and its score are separate steps, so that another scorer can reuse the answer."""
        run, case, scored = self._run, attempt.case, None
        agent = attempt.candidate.design or self.agent
        reusable = not self._redact and not isinstance(self.scorer, CheckScorer)
        identity = agent.identity(run) if reusable else None
        run.budget.unmetered |= identity is None
        # An agent that works in a project also gets what the other columns say of that project.
        more = (
            also_sent(attempt.guidance.instructions or "", case, attempt.guidance)
            if identity
            else dict(case.extra)
        )
        seen = [attempt.seen, more] if more or not identity else attempt.seen
        async with run.journal.step(["answer", seen], share=identity, reuse=reuse) as step:
            if not step.done:
                with run.unredacted():
                    answer, scored = await self._answer(run, agent, self.scorer, case, attempt.guidance)
                    if self._redact and not answer["error"] and "score" not in answer:
                        scored = scored or await self._score(
                            run, self.scorer, case, answer, agent.instructions
                        )
                        answer["score"], answer["feedback"] = scored["score"], scored["feedback"]
                # The names of stages are the agent's own, and lessons have to match them.
                stages = {"stages": answer["stages"]} if "stages" in answer else {}
                step.save(self._redact.data(answer) | stages)
        answer = cast(Answered, step.result)
        if answer["error"]:
            self._note_error(answer["error"])
            answer.update({"score": 0.0, "feedback": answer["error"]})
            return answer
        self._has_answered = True
        if "score" in answer:
            return answer
        share = self.scorer.identity(run) if reusable else None
        if share and (agent.instructions or answer["steps"]):  # A judge reads these too.
            share = digest(share, filled(agent.instructions, case.columns), answer["steps"])
        async with run.journal.step(
            ["score", attempt.key, answer["output"]], share=share, reuse=reuse
        ) as step:
            if not step.done:
                scored = scored or await self._score(run, self.scorer, case, answer, agent.instructions)
                step.save(self._redact.data(scored))
        return cast(Answered, {**answer, **step.result})

    def _count(self, attempt: _Attempt) -> None:
        if self._run.budget.limits.on_spending:
            self.tally.answers += 1
            self.tally.text_tokens += _text_tokens(attempt)

    def _refusal(self, case: Case, fault: CaseFault) -> Answered:
        """Name a refused case, and return what stands in for its outcome."""
        self.has_met_a_filter |= not isinstance(fault, PromptTooLong)
        fault = type(fault)(self._redact(str(fault)))
        self._run.refusals.note(self.redacted(case).input, fault)
        return Answered(output=None, steps=[], error=None, refused=True, score=0.0, feedback=mask(str(fault)))

    def _explained(self, error: HardwonError, case: Case) -> HardwonError:
        """Return the error redacted, and with the case that met it where that helps."""
        if original := self._originals.get(error):  # It comes from a case that went ahead of this one.
            if not isinstance(original.__cause__, FailedRequest):
                return error
            error = original  # An outage, which this case met first.
        message = self._redact(str(error))
        if isinstance(error, Fault | ScorerFailed):
            message += f" The case was {quoted(self.redacted(case).input)}."
        self._originals[explained := type(error)(message)] = error
        return explained

    def _note_error(self, error: str) -> None:
        if self._first_error is None:
            self._first_error = error
            self._run.emit(Caution(f"A case got no answer, and any such case scores 0. {error}"))

    def _episodes(self, attempts: Sequence[_Attempt], phase: str, part_of: str = "") -> list[Episode]:
        """Return the attempts' episodes, and store them."""
        self._log.save(answers := self._answers(attempts, phase), part_of)
        return [answer.episode for answer in answers]

    def _answers(self, attempts: Sequence[_Attempt], phase: str) -> list[ScoredAnswer]:
        if attempts and isinstance(design := attempts[0].candidate.design, GraphAgent | SandboxedAgent):
            phase = f"design {design.version[:8]}, {phase}"
        return [
            ScoredAnswer(
                phase,
                attempt.key,
                attempt.case,
                attempt.candidate.design or self.agent,
                attempt.guidance,
                self._episode(attempt),
            )
            for attempt in attempts
        ]

    def _episode(self, attempt: _Attempt) -> Episode:
        outcome, case = self._outcomes[attempt.slot], self.redacted(attempt.case)
        fields: Json = {
            **outcome,
            "steps": tuple(outcome["steps"]),
            "stages": tuple(outcome.get("stages", ())),
        }
        fields.pop("seconds", None)
        fields.pop("forms", None)
        return Episode(case.input, expected=case.expected, lessons=tuple(attempt.guidance.ids), **fields)


@contextlib.asynccontextmanager
async def open_evaluator(run: Run, agent: Agent, scorer: Scorer) -> AsyncIterator[Evaluator]:
    """Yield the run's evaluator, connected to the cluster if the options name one."""
    if not run.config.cluster:
        yield Evaluator(run, agent, scorer)
        return
    from hardwon.evaluation.cluster.coordinator import connect

    async with connect(run.config.cluster, run.config.jobs) as cluster:
        yield Evaluator(run, agent, scorer, cluster)


def _tokens_of(guidance: Guidance) -> int:
    images = list(images_in([example.input for example in guidance.examples]))
    return estimate_tokens(str(guidance)) + IMAGE_TOKENS * len(images)


def _text_tokens(attempt: _Attempt) -> int:
    text = f"{attempt.guidance.instructions or ''}\n{as_text(without_images(attempt.case.input))}"
    return estimate_tokens(text) + _tokens_of(attempt.guidance)


def _design_key(candidate: Candidate) -> str | None:
    return digest(candidate.design.version) if candidate.design else None
