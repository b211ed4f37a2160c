"""`hardwon.learn`: from options to a run. `loop.py` has the method."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal, Unpack

from hardwon.agents.agent import Agent
from hardwon.agents.outside import OutsideAgent
from hardwon.cases.assertions import plain_answer
from hardwon.cases.case import Case
from hardwon.cases.splits import Splits, copies_note
from hardwon.config import Config
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.insight import Insight
from hardwon.core.tasks import run_to_end
from hardwon.core.text import count
from hardwon.evaluation.comparison import next_use
from hardwon.evaluation.evaluator import open_evaluator
from hardwon.evaluation.reading import with_reading
from hardwon.evaluation.setup import (
    calls_per_case,
    choose_agent,
    choose_scorer,
    load_cases,
    plan_evaluation,
)
from hardwon.evaluation.taught import learned_from
from hardwon.keywords import AgentLike, CaseOptions, Cases, FilePath, ModelLike, ScorerLike, async_twin
from hardwon.loops.learn.commit import commit, may_commit
from hardwon.loops.learn.examples import WorkedExamples
from hardwon.loops.learn.instructions import EditedInstructions
from hardwon.loops.learn.lessons import REVIEWERS, ROLES, WrittenLessons
from hardwon.loops.learn.loop import learn_online, search_and_test
from hardwon.loops.learn.plan import choose_splits, plan_learning, plan_roles, sorted_by
from hardwon.loops.learn.recorded import Records, read_records
from hardwon.loops.learn.result import LearnReport
from hardwon.loops.learn.search import batch_size, has_teacher
from hardwon.loops.learn.strategy import Strategy, Training, shuffled, started_by_0_1
from hardwon.loops.learn.study import study
from hardwon.models.prompts import PromptFile, load_prompt, replacements_in, replacing
from hardwon.models.roles import resolve_models
from hardwon.playbook import Draft, Playbook, RecallSettings
from hardwon.run import Run, RunPlan, finished_result, open_playbook, start_run
from hardwon.runs.events import Caution, Notice
from hardwon.user_code import code_identity, redact_function, redact_spec, stored_name

STRATEGIES: dict[str, type[Strategy]] = {
    "lessons": WrittenLessons,
    "examples": WorkedExamples,
    "instructions": EditedInstructions,
}
"""The built-in strategies, by the names that `--strategies` takes."""
LEARNING_ROLES = (*ROLES, "editor")
"""The roles of those strategies."""

_PACKAGE = "hardwon.loops.learn"
_PROMPTS = (*LEARNING_ROLES, "synthetic")
_METHOD = ("online", "examples", "epochs", "batch_size", "recall", "reflector", "prompts")
_FROM_NOTHING = (
    "No --instructions were given, so the Editor starts from an empty text. Your agent gets the result as "
    "guidance.instructions. To have its present prompt edited, give that as --instructions."
)


def learn(
    cases: Cases | None = None,
    *,
    instructions: str | None = None,
    agent: AgentLike | None = None,
    model: ModelLike | None = None,
    teacher: ModelLike | None = None,
    score: ScorerLike | None = None,
    strategies: Sequence[str | Strategy] | None = None,
    from_: FilePath | Sequence[Insight] | None = None,
    validate: Cases | None = None,
    test_share: float | None = None,
    online: bool = Config.online.default,
    in_order: bool = Config.in_order.default,
    examples: Literal["attach", "only", "none"] = Config.examples.default,
    synthetic: bool | None = None,
    epochs: int = Config.epochs.default,
    repeats: int = Config.repeats.default,
    batch_size: int = Config.batch_size.default,
    commit: bool = Config.commit.default,
    recall: Literal["relevant", "meaning", "all"] | None = None,
    reflector: bool = Config.reflector.default,
    prompts: FilePath | None = None,
    **options: Unpack[CaseOptions],
) -> LearnReport:
    """Learn lessons from an agent's failures on cases, and test them on cases held out.

    Only a candidate that the gate finds `better` goes live. If the budget runs out, the report's `stopped`
    says so. A provider's failure raises `Fault`, whose `run` can be given as `resume`.

    Args:
        cases: A file of cases, or the cases themselves.
        instructions: The agent's system prompt, which the learning roles read too.
        agent: Your own agent, in place of the model with its instructions.
        model: The model of every role that `roles` does not name.
        teacher: One model, usually a larger one, for all the learning roles.
        score: The scorer. By default it follows from the expected answers.
        strategies: The ways to learn that compete: `lessons`, `examples`, `instructions`, or your own
            `Strategy` objects. The default is the first two, and with a `teacher` all three.
        from_: In place of `cases`, a file of insights or of traffic, a trace export, or `runs`.
        validate: With `from_`, cases to test its lessons on. Without them, they are only proposed.
        test_share: The share of the hashed cases that goes to the test. By default 0.35.
        online: Use no splits, and score each case with and without the lessons before it teaches.
        in_order: With `online`, your word that the cases' order is time. Otherwise sorted cases are shuffled.
        examples: `none` keeps case text out of the playbook, and `only` skips training and validation.
        synthetic: Whether the teacher writes more worked examples like the training cases. By default it
            does if it is a strong model and the student is not.
        epochs: How many passes to make over the training cases.
        repeats: How often to answer each test case on each side. The scores are averaged.
        batch_size: How many failures the strategies learn from at once. With a `teacher`, 32 by default.
        commit: With False, even a better candidate waits for `Playbook.accept_draft`.
        recall: Which lessons an input gets. By default, as the playbook does now.
        reflector: With False, proposals go straight to the Curator.
        prompts: A folder with your own generator.jinja, reflector.jinja, curator.jinja, editor.jinja or
            synthetic.jinja.
    """
    return run_to_end(run_learn(Config.from_keywords("learn", locals())))


async def run_learn(config: Config, *, after: str | None = None, with_model: bool = True) -> LearnReport:
    """Do the work of `learn`. `reflect --learn` gives the id of its own run, and whether it uses a model."""
    _require_sound(config)
    if config.from_ is not None:
        return await _run_study(config, after, with_model)
    config, playbook = open_playbook(config)
    cases = load_cases(config, config.given["cases"])
    agent = choose_agent(config, playbook, config.given["cases"])
    strategies, prompts = choose_strategies(config, agent), _own_prompts(config)
    trains = any(strategy.needs_episodes for strategy in strategies)
    has_answers = any(plain_answer(case) is not None for case in cases)
    if not has_answers and (config.synthetic or not trains):
        option = "--synthetic" if config.synthetic else "--examples only"
        raise InputError(f"{option} needs cases with expected answers.")
    if config.synthetic and all(strategy.name != "examples" for strategy in strategies):
        raise InputError("--synthetic adds to the strategy `examples`, so name that in --strategies too.")
    scorer = choose_scorer(config, playbook, cases)
    taught = learned_from(config, playbook, cases)
    trend = sorted_by(config, cases)
    ordered = shuffled(cases, config) if trend else cases
    splits = choose_splits(config, ordered, taught, trains=trains or bool(config.synthetic))
    roles = dict.fromkeys(role for strategy in strategies for role in strategy.roles)
    roles |= {"generator": None} if config.synthetic else {}
    plan = plan_evaluation(config, agent, scorer, cases, roles, idle=LEARNING_ROLES)
    plan = with_reading(plan, config, cases, scorer, splits)
    use = next_use(config, playbook, splits.test)
    plan = plan_learning(plan, config, strategies, splits, calls_per_case(agent, scorer), trend, use)
    plan = with_method(plan, config, strategies, prompts, splits)
    copies_text = config.examples != "none" and has_answers and any(s.name == "examples" for s in strategies)
    note = "Worked examples copy case text into every user's prompt; --examples none keeps it out."
    plan = plan.extended(*[note] * copies_text, options={**plan.options, "shuffled": bool(trend)})
    if report := finished_result(config, playbook, plan, LearnReport):  # Its own commit moved the playbook.
        return report
    plan, current = with_playbook(plan, config, playbook)
    async with start_run(config, playbook, plan) as run, open_evaluator(run, agent, scorer) as evaluator:
        remember_redact(run)
        if isinstance(agent, OutsideAgent) and not agent.takes_guidance:
            run.emit(Caution("The agent takes no `guidance` argument, so lessons cannot reach it."))
        if not _has_instructions(agent) and any(s.name == "instructions" for s in strategies):
            run.emit(Notice(_FROM_NOTHING))
        training = Training(run, evaluator, strategies, current, () if config.online else splits.train)
        if current.base.edits and not current.edited_instructions(training.instructions):
            run.emit(
                Notice("These --instructions replace the playbook's edited ones, if this run goes live.")
            )
        if training.carried:
            waiting = count(len(training.carried), "waiting delta")
            run.emit(Notice(f"Building on the {waiting} of run {training.carried_from}."))
        with replacing(prompts):
            outcome = await (learn_online if config.online else search_and_test)(training, splits)
            return commit(training, outcome, splits.sizes)


alearn = async_twin(learn, "learn", run_learn)


async def _run_study(config: Config, after: str | None, with_model: bool) -> LearnReport:
    # The model that a playbook's agent was learned with is not asked to review, unless it is tested too.
    config, playbook = open_playbook(config, remember=config.validate is not None)
    prompts, redact = _own_prompts(config), redact_function(config)
    records = read_records(config, playbook, redact)
    roles = ROLES if records.episodes is not None else REVIEWERS if with_model else ()
    cases, notes, per_case = list[Case](), list(records.notes), 0
    if config.validate is None:
        models = resolve_models(config, roles, ROLES, roles)
        plan = RunPlan(models, summary=models.describe(), setup={"redact": stored_name(redact_spec(config))})
    else:
        file = load_cases(config, config.validate)
        cases, planned = _unseen(config, playbook, file, records, notes)
        agent, scorer = (
            choose_agent(config, playbook, config.validate),
            choose_scorer(config, playbook, cases),
        )
        plan, per_case = plan_evaluation(config, agent, scorer, planned, roles), calls_per_case(agent, scorer)
        plan = with_reading(plan, config, file, scorer, learned_from(config, playbook, file))
    reviewer = str(plan.roles.specs.get("reflector", ""))
    new = records.unstudied(playbook, config.resumed.id if config.resumed else "", reviewer, redact)
    episodes = new.episodes or {}
    if config.examples != "none" and any(episode.expected is not None for episode in episodes.values()):
        notes.append("Worked examples copy users' text into every prompt; see --examples none.")
    batches = math.ceil((len(new.insights) + len(episodes)) / batch_size(config))
    calls = batches * len(roles) + 2 * per_case * len(cases) * config.repeats
    stored = _stored_options(config, prompts, choose_strategies(config), 0)
    method = {name: value for name, value in stored["method"].items() if name in (*_METHOD, "seed")}
    identities = [insight.identity for insight in records.insights]
    inputs = {"the insights": identities, "the episodes": list(records.episodes or ()), "the method": method}
    plan = plan_roles(plan, config, cases, [*roles] * batches).extended(
        f"Insights: {len(records.insights):,}, of which {len(new.insights):,} new."
        if records.episodes is None
        else f"Failed episodes: {len(records.episodes):,}, of which it studies {len(episodes):,}.",
        *notes,
        *new.notes,
        *([f"Cases: {len(cases):,} test."] if cases else []),
        f"Planned: up to about {count(calls, 'model call')}.",
        calls=calls,
        inputs=inputs,
        options=stored | {"after": after},
        details={"insights": len(new.insights), "test_cases": len(cases)},
    )
    # A finished run has taught, so the test cases that are left may be others by now.
    if report := finished_result(config, playbook, replace(plan, inputs=inputs), LearnReport):
        return report
    if not new.insights and not episodes and not cases:  # With nothing to ask, a missing key must not matter.
        plan = replace(plan, roles=replace(plan.roles, specs={}))
    plan, current = with_playbook(plan, config, playbook)
    async with (
        start_run(config, playbook, plan) as run,
        open_evaluator(run, agent, scorer) if cases else contextlib.nullcontext() as evaluator,
    ):
        remember_redact(run)
        with replacing(prompts):
            return await study(
                Training(run, evaluator, choose_strategies(config), current), new, reviewer, cases
            )


def _require_sound(config: Config) -> None:
    if (config.given.get("cases") is None) == (config.from_ is None):
        raise InputError("Give either CASES, or --from FILE. Cases to test that on go after --validate.")
    require_sound_method(config)


def require_sound_method(config: Config) -> None:
    """Refuse options for the way of learning that do not go together."""
    if config.given.get("test_share") is not None and (config.online or config.from_ is not None):
        raise InputError("--test-share sizes the test split, and --online and --from make no splits.")
    if config.in_order and not config.online:
        raise InputError(
            "--in-order goes with --online. Without that, the order of the cases does not matter."
        )
    only, more_epochs = config.examples == "only", config.epochs > 1
    of_cases = {
        "--validate goes with --from. CASES have their own test split.": config.validate is not None,
        "--online scores each case before it teaches, so it has only one epoch.": config.online
        and more_epochs,
        "--examples only has no training, so it takes neither --online nor --epochs.": only
        and (config.online or more_epochs),
        "--examples only is a choice of strategy, so it takes no --strategies.": only and config.strategies,
        "--synthetic examples have to compete on validation cases, so they do not go with --online or "
        "--examples only. To write nothing else, give --strategies examples.": config.synthetic
        and (only or config.online),
        "--examples none leaves --synthetic nothing to make.": config.synthetic and config.examples == "none",
        "--strategies needs at least one strategy.": config.strategies == (),
        "--examples none leaves the strategy `examples` nothing to make.": config.examples == "none"
        and config.strategies == ("examples",),
    }
    of_records = {
        "--online and --epochs run an agent on training cases, and --from has none.": config.online
        or more_epochs,
        "--examples only takes its examples from CASES, and --from has none.": only,
        "--synthetic examples are modelled on CASES, and --from has none.": config.synthetic,
        "--strategies compete on validation cases, and --from has none.": config.strategies,
        "--recall changes what is tested, so with --from it needs --validate.": config.recall
        and config.validate is None,
    }
    for problem, found in (of_cases if config.from_ is None else of_records).items():
        if found:
            raise InputError(problem)


def choose_strategies(config: Config, agent: Agent | None = None) -> list[Strategy]:
    """Return the strategies that the options name, or else the default ones for this agent."""
    # Without a teacher, the caller may be a program that never reads edited instructions.
    editable = agent is not None and _has_instructions(agent)
    by_default = ["lessons", "examples", *["instructions"] * (has_teacher(config) and editable)]
    wanted = ["examples"] if config.examples == "only" else config.strategies or by_default
    for name in wanted:
        if not isinstance(name, Strategy) and name not in STRATEGIES:
            raise InputError(
                f"Unknown strategy {name!r}. Give any of {', '.join(STRATEGIES)}, or a Strategy object."
            )
    strategies = [name if isinstance(name, Strategy) else STRATEGIES[name]() for name in wanted]
    if len({getattr(strategy, "name", None) for strategy in strategies} - {None}) < len(strategies):
        raise InputError("Each strategy needs a `name` of its own.")
    return strategies


def _has_instructions(agent: Agent) -> bool:
    """A model's instructions are known even if they are empty. A program may have its own inside."""
    return bool(agent.instructions or agent.roles)


def _own_prompts(config: Config) -> dict[str, PromptFile]:
    return replacements_in(Path(config.prompts), _PACKAGE, _PROMPTS) if config.prompts else {}


def with_method(
    plan: RunPlan,
    config: Config,
    strategies: Sequence[Strategy],
    prompts: dict[str, PromptFile],
    splits: Splits,
) -> RunPlan:
    """Add the way of learning to what a run stores, and to what has to stay the same for it to resume."""
    stored = _stored_options(config, prompts, strategies, config.seed or 0)
    inputs = {f"--{name.replace('_', '-')}": stored["method"][name] for name in _METHOD}
    inputs |= {
        "the test split": [case.key for case in splits.planned_test],
        "the prompts": stored["method"].get("own_prompts", stored["method"]["prompt_hashes"]),
    }
    if config.strategies:  # Only then, so that a run from before this option still resumes.
        inputs["--strategies"] = [[strategy.name, code_identity(type(strategy))] for strategy in strategies]
    if config.synthetic is not None or "synthetic" in config.earlier("method", {}):
        inputs["--synthetic"] = stored["method"]["synthetic"] = config.synthetic
    return plan.extended(inputs=inputs, options=stored)


def _stored_options(
    config: Config, prompts: dict[str, PromptFile], strategies: Sequence[Strategy], seed: int
) -> dict[str, Json]:
    """Return the options to store with the run. `runs export` shows the method."""
    with replacing(prompts):
        hashes = {role: load_prompt(_PACKAGE, role).hash for role in _PROMPTS}
    method = {name: getattr(config, name) for name in _METHOD} | {
        "batch_size": batch_size(config),
        "seed": seed,
    }
    # Only a change to the user's own prompts stops a resume. Ours may change with a release.
    own = {name: prompt.source_hash for name, prompt in prompts.items()}
    if started_by_0_1(config):
        method["prompt_hashes"] = config.earlier("method")["prompt_hashes"]
    else:
        method |= {
            "strategies": [strategy.name for strategy in strategies],
            "prompt_hashes": hashes,
            "own_prompts": own,
        }
    return {"commit": may_commit(config), "method": method}


def with_playbook(plan: RunPlan, config: Config, playbook: Playbook) -> tuple[RunPlan, Draft]:
    """Read the live playbook, recalling as this run will. That choice stays with the playbook."""
    own = playbook.recall_settings
    chosen = RecallSettings(everything=config.recall == "all", meaning=config.recall == "meaning")
    wanted = chosen if config.recall else own
    current = playbook.current(wanted)
    if wanted != own and current.base.lessons:
        raise InputError(
            "This playbook's lessons were tested with another --recall. Take a new --playbook NAME."
        )
    recall = {"recall": asdict(wanted)} if wanted != own or wanted != RecallSettings() else {}
    return plan.extended(
        inputs={"the playbook": current.base.version}, setup={**plan.setup, **recall}
    ), current


def remember_redact(run: Run) -> None:
    """The playbook keeps its redact function at once, whatever becomes of this run."""
    if redact := run.setup.get("redact"):
        history = run.playbook.history()
        if history.setup().get("redact") != redact:
            live = (lesson for lesson in run.playbook.lessons() if lesson.live)
            if raw := [lesson.id for lesson in live if run.redact.lesson(lesson) != lesson]:
                lessons, advice = count(len(raw), "live lesson"), "Remove them, or use `hardwon forget`."
                run.emit(Caution(f"Text from before --redact stays in {lessons}, such as {raw[0]}. {advice}"))
        with run.database.writing():
            history.save_setup(history.setup() | {"redact": redact})


def _unseen(
    config: Config, playbook: Playbook, cases: list[Case], records: Records, notes: list[str]
) -> tuple[list[Case], list[Case]]:
    """Return the cases that have fed no lesson and are about to feed none, now and as first planned."""
    teaching = [Case(episode.input, episode.expected) for episode in (records.episodes or {}).values()]
    taught = learned_from(config, playbook, cases, teaching)
    if not (unseen := taught.untaught(cases)):
        raise InputError("This playbook has learned from every one of those cases, so none can test it.")
    if left_out := len(cases) - len(unseen):
        notes.append(f"Left out: {count(left_out, 'case')} that it has learned from, near-copies included.")
    notes += copies_note(unseen)
    return unseen, taught.planned(cases)
