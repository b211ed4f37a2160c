"""`hardwon.evaluate` and `hardwon.ask`."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Unpack

from hardwon.cases.case import Case, Split
from hardwon.cases.splits import related_groups
from hardwon.config import Config
from hardwon.core.data import Input
from hardwon.core.episode import Episode
from hardwon.core.errors import BudgetExhausted, Fault, InputError
from hardwon.core.gate import mean_interval
from hardwon.core.images import without_images
from hardwon.core.lesson import Lesson
from hardwon.core.tasks import run_to_end
from hardwon.core.text import count, estimate_tokens
from hardwon.evaluation.delivery import asked_case, require_deliverable
from hardwon.evaluation.evaluator import open_evaluator
from hardwon.evaluation.outcome import answer_case
from hardwon.evaluation.reading import with_reading
from hardwon.evaluation.result import Answer, EvalReport
from hardwon.evaluation.setup import (
    calls_per_case,
    choose_agent,
    choose_cases,
    choose_lessons,
    choose_scorer,
    lessons_tokens,
    load_cases,
    plan_answers,
    plan_evaluation,
    typical_answer,
)
from hardwon.evaluation.taught import learned_from
from hardwon.keywords import (
    AgentLike,
    CaseOptions,
    Cases,
    FilePath,
    ModelLike,
    SandboxOptions,
    ScorerLike,
    async_twin,
)
from hardwon.playbook import Guidance
from hardwon.run import Run, open_playbook, start_run
from hardwon.runs.events import Caution


def evaluate(
    cases: Cases,
    *,
    instructions: str | None = None,
    agent: AgentLike | None = None,
    model: ModelLike | None = None,
    score: ScorerLike | None = None,
    split: Split | None = None,
    test_share: float | None = None,
    lessons: bool = Config.lessons.default,
    snapshot: FilePath | None = None,
    **options: Unpack[CaseOptions],
) -> EvalReport:
    """Score an agent on cases, with the playbook's lessons.

    The instructions, agent, model and scorer default to those that the playbook was learned with.

    Args:
        cases: A file of cases, or the cases themselves.
        instructions: The system prompt of an agent that is just a model.
        agent: Your own agent, in place of the model with its instructions.
        model: The model that answers, and that judges if the scorer is a judge.
        score: The scorer. By default it follows from the expected answers.
        split: Score only the cases of this split.
        test_share: With `split`, the share of the hashed cases that goes to the test. By default 0.35.
        lessons: With False, the agent gets no guidance.
        snapshot: Take the lessons from this snapshot file.
    """
    return run_to_end(run_eval(Config.from_keywords("eval", locals())))


def ask(
    text: Input,
    *,
    instructions: str | None = None,
    agent: AgentLike | None = None,
    model: ModelLike | None = None,
    lessons: bool = Config.lessons.default,
    **options: Unpack[SandboxOptions],
) -> Answer:
    """Answer one input with the playbook's lessons, by default with the setup that they were learned with.

    Args:
        text: The input: text, an object, or a list of chat messages.
        instructions: The system prompt of an agent that is just a model.
        agent: Your own agent, in place of the model with its instructions.
        model: The model that answers.
        lessons: With False, the agent gets no guidance.
    """
    return run_to_end(run_ask(Config.from_keywords("ask", locals())))


async def run_eval(config: Config) -> EvalReport:
    """Do the work of `evaluate`."""
    config, playbook = open_playbook(config)
    file = load_cases(config, config.given["cases"])
    taught = learned_from(config, playbook, file)
    cases, planned, notes = choose_cases(config, file, taught)
    config, lessons = choose_lessons(config, playbook)
    agent = choose_agent(config, playbook, config.given["cases"])
    scorer = choose_scorer(config, playbook, cases)
    candidate = lessons.candidate
    live = count(lessons.number, "live lesson") if config.lessons else "no lessons"
    calls = len(cases) * calls_per_case(agent, scorer)
    plan = with_reading(
        plan_evaluation(config, agent, scorer, planned), config, file, scorer, taught
    ).extended(
        *notes,
        f"Planned: {count(len(cases), 'case')} with {live}, up to {count(calls, 'model call')}.",
        calls=calls,
        inputs={"the playbook": lessons.version},
        details={"n": len(cases)},
    )
    plan = plan.with_lessons(agent.roles, lessons_tokens(candidate, cases))
    async with start_run(config, playbook, plan) as run, open_evaluator(run, agent, scorer) as evaluator:
        _note_unused_edit(run, lessons.source.live_edit() if config.lessons else None, agent.instructions)
        if lessons.number and (seen := sum(map(taught.has_taught, cases))):
            advice = "For a fair score, use --split test."
            run.emit(
                Caution(f"The playbook has learned from {seen} of these cases, or from near-copies. {advice}")
            )
        try:
            scored = list(zip(cases, await evaluator.run(candidate, cases, "cases"), strict=True))
            evaluator.require_an_accepted_case()
            stopped = None
        except BudgetExhausted as error:
            scored = evaluator.finished(candidate, cases, "cases")
            reached = sum(not episode.refused for _, episode in scored)
            stopped = f"{error} Only {reached:,} of {count(len(cases), 'case')} were scored."
        report = _report(run, scored, scorer.name, stopped)
        # The journal holds the cases already.
        run.finish({**asdict(report), "cases": None}, status="out of budget" if stopped else "done")
    return report


async def run_ask(config: Config) -> Answer:
    """Do the work of `ask`."""
    text = config.given["text"]
    if not (text.strip() if isinstance(text, str) else text):
        raise InputError("There is nothing to ask: the text is empty.")
    config, playbook = open_playbook(config)
    agent = choose_agent(config, playbook)
    edit = playbook.live_edit() if config.lessons else None
    instructions = edit.tactic if edit and edit.stands_in_for(agent.instructions) else agent.instructions
    recalled = playbook.recall(text) if config.lessons else Guidance()
    guidance = replace(recalled, instructions=instructions or None)
    case = asked_case(text, instructions)
    edited = {"the edited instructions": instructions} if instructions != agent.instructions else {}
    plan = plan_answers(config, agent).extended(
        f"Planned: {count(agent.calls, 'model call')}, with {count(len(guidance.ids), 'lesson')}.",
        calls=agent.calls,
        inputs={"the text": text, "the lessons": str(guidance), **edited},
        details={"lessons": guidance.ids},
        demands=dict.fromkeys(agent.roles, typical_answer(agent, [case])),
    )
    plan = plan.with_lessons(agent.roles, estimate_tokens(str(guidance)))
    require_deliverable(agent, plan.roles, [case])
    async with start_run(config, playbook, plan) as run:
        _note_unused_edit(run, edit, agent.instructions)
        run.budget.unmetered = not agent.roles
        async with run.journal.step(["answer", plan.inputs]) as step:
            if not step.done:
                step.save((await answer_case(run, agent, None, case, guidance))[0])
        if (error := step.result["error"]) is None:
            answer = Answer(run.id, step.result["output"], guidance.ids, run.usage)
            run.finish({"input": without_images(text), **asdict(answer)})
            return answer
        run.finish({"error": error}, status="failed")
    raise Fault(error)


aevaluate = async_twin(evaluate, "eval", run_eval)
aask = async_twin(ask, "ask", run_ask)


def _note_unused_edit(run: Run, edit: Lesson | None, instructions: str) -> None:
    if edit and not edit.stands_in_for(instructions):
        run.emit(
            Caution(
                "The playbook holds an edit of other instructions than these, so the agent gets these as "
                "they are. Leave --instructions out to use the edit."
            )
        )


def _report(run: Run, scored: Sequence[tuple[Case, Episode]], scorer: str, stopped: str | None) -> EvalReport:
    left_out = sum(episode.refused for _, episode in scored)
    scored = [(case, episode) for case, episode in scored if not episode.refused]
    # An episode holds one right answer, for a teacher. The user gets all that the case expects.
    episodes = [replace(episode, expected=run.redact.data(case.expected)) for case, episode in scored]
    score = fmean(episode.score for episode in episodes) if episodes else None
    # Related cases are one piece of evidence. The interval is widened to hold the plain mean too.
    related = related_groups([case for case, _ in scored])
    low, high = mean_interval(fmean(episodes[index].score for index in group) for group in related)
    low, high = (low, high) if score is None else (min(low, score), max(high, score))
    return EvalReport(
        run=run.id,
        n=len(episodes),
        score=score,
        low=low,
        high=high,
        cases=episodes,
        scorer=scorer,
        usage=run.usage,
        reused=run.journal.reused,
        stopped=stopped,
        refused=run.refusals.cases,
        left_out=left_out,
        judge=run.judge,
    )
