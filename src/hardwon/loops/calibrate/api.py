"""`hardwon.calibrate`: from options to a run. `loop.py` has the method."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, Unpack

from hardwon.cases.case import Case
from hardwon.cases.columns import listed
from hardwon.cases.labels import LabelFile
from hardwon.cases.read import read_labels
from hardwon.cases.splits import Splits, related_groups
from hardwon.config import Config
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.tasks import run_to_end
from hardwon.core.text import count, one_line
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import next_use
from hardwon.evaluation.evaluator import open_evaluator
from hardwon.evaluation.judge import Judge, judge_playbook
from hardwon.evaluation.scorers import JudgeScorer, named_scorer
from hardwon.evaluation.setup import columns_of, require_cluster_extra, typical_grade
from hardwon.evaluation.taught import learned_from
from hardwon.keywords import FilePath, ModelLike, TableOptions, async_twin
from hardwon.loops.calibrate.grading import AgreementScorer, JudgeAgent
from hardwon.loops.calibrate.labelled import labelled_cases
from hardwon.loops.calibrate.loop import Calibration
from hardwon.loops.calibrate.result import CalibrateReport
from hardwon.loops.learn.api import (
    LEARNING_ROLES,
    choose_strategies,
    remember_redact,
    require_sound_method,
    with_method,
    with_playbook,
)
from hardwon.loops.learn.plan import choose_splits, plan_learning
from hardwon.loops.learn.strategy import Strategy, Training
from hardwon.models.roles import resolve_models
from hardwon.playbook import AGREEMENT, Playbook
from hardwon.run import RunPlan, finished_result, open_playbook, start_run
from hardwon.store.runs import RunStore
from hardwon.transcripts.exports import holds_traces
from hardwon.user_code import redact_spec, stored_name


def calibrate(
    labels: FilePath | Iterable[Mapping[str, Json]],
    *,
    score: str | None = None,
    model: ModelLike | None = None,
    teacher: ModelLike | None = None,
    instructions: str | None = None,
    output: str | None = None,
    label: str | None = None,
    good_from: float | None = None,
    teach: bool = Config.teach.default,
    strategies: Sequence[str | Strategy] | None = None,
    test_share: float | None = None,
    examples: Literal["attach", "only", "none"] = Config.examples.default,
    epochs: int = Config.epochs.default,
    batch_size: int = Config.batch_size.default,
    commit: bool = Config.commit.default,
    **options: Unpack[TableOptions],
) -> CalibrateReport:
    """Measure how well a judge agrees with people's labels, and teach it where it does not.

    Only a taught judge that the gate finds `better` goes live. From then on, every run in this state folder
    whose scorer has the same rubric uses it.

    Args:
        labels: A file whose rows have an `input`, an `output` and a `label`, or the rows themselves.
        score: The judge, as `judge:RUBRIC`. By default it is the one that the playbook was learned with.
        model: The model of the judge, and of every other role that `roles` does not name.
        teacher: One model, usually a larger one, for all the learning roles.
        instructions: Those of the agent that gave the outputs. The judge reads them, as it does in a run.
        output: The column that holds the answers that were labelled.
        label: The column that holds the labels: `good`, `bad` or a score.
        good_from: The score from which an output counts as good, from 0 to 1. By default 0.5.
        teach: With False, the judge is only measured.
        strategies: The ways to learn that compete, as in `learn`. `instructions` edits the rubric.
        test_share: The share of the hashed labels that goes to the test. By default 0.35.
        examples: `none` keeps the outputs' text out of the judge's playbook, and `only` needs no teacher.
        epochs: How many passes to make over the training labels.
        batch_size: How many disagreements the strategies learn from at once. With a `teacher`, 32 by default.
        commit: With False, even a better judge waits for `Playbook.accept_draft`.
    """
    return run_to_end(run_calibrate(Config.from_keywords("calibrate", locals())))


async def run_calibrate(config: Config) -> CalibrateReport:
    """Do the work of `calibrate`."""
    require_sound_method(config)
    config, playbook, judge = _open_judge(config)
    file = _read_labels(config)
    instructions, good_from = config.stated("instructions") or "", config.good_from
    labelled, notes = labelled_cases(
        file, judge.scale, good_from, instructions, trusts_references=config.expected is not None
    )
    cases = [output.case for output in labelled]
    used = learned_from(config, playbook, cases)
    # Labels that fed only a draft which is not live have taught this judge nothing.
    if not (unseen := used.untaught(cases) if Judge.load(judge.rubric, playbook).version else cases):
        raise InputError(
            "The judge has learned from every one of these labels, so none can check it. Add more."
        )
    agent, scorer = JudgeAgent(judge, good_from, _context(cases)), AgreementScorer(AGREEMENT)
    # From one label alone, a judge would only learn always to give it.
    teaches = config.teach and config.earlier("teach", True) and len({case.expected for case in cases}) > 1
    strategies = choose_strategies(config, agent) if teaches else []
    trains = any(strategy.needs_episodes for strategy in strategies)
    splits = choose_splits(config, cases, used, trains=trains)
    plan = _plan(config, playbook, agent, strategies, file, cases).extended(*notes)
    plan = _plan_work(plan, config, playbook, strategies, splits, cases, unseen)
    if report := finished_result(config, playbook, plan, CalibrateReport):
        return report
    plan, current = with_playbook(plan, config, playbook)
    async with start_run(config, playbook, plan) as run, open_evaluator(run, agent, scorer) as evaluator:
        remember_redact(run)
        training = Training(run, evaluator, strategies, current, splits.train) if teaches else None
        calibration = Calibration(run, judge, Candidate(draft=current), labelled, unseen, splits)
        return await calibration.carry_out(evaluator, training)


acalibrate = async_twin(calibrate, "calibrate", run_calibrate)


def _open_judge(config: Config) -> tuple[Config, Playbook, JudgeScorer]:
    """Open the judge's playbook. That of `--playbook` only lends what the judge's does not remember."""
    agents, beside = open_playbook(config.with_given(resume=None))
    if config.resume and config.stated("score") is None:
        resumed = RunStore(beside.database).find(config.resume, "calibrate")
        spec = f"judge:{resumed.setup.get('instructions')}"
    else:
        spec = agents.score
    if spec is None or spec == "check" or not isinstance(judge := named_scorer(spec), JudgeScorer):
        raise InputError("`calibrate` checks a judge. Give --score judge:RUBRIC, or judge:@FILE.")
    config, playbook = open_playbook(config.with_given(playbook=judge_playbook(judge.rubric, beside)))
    if "model" not in config.remembered:
        config = replace(config, remembered=agents.remembered)
    if not config.resumed and config.stated("redact") is None and not config.playbook_setup.get("redact"):
        config = replace(config, playbook_setup=agents.playbook_setup)
    return config, playbook, judge


def _read_labels(config: Config) -> LabelFile:
    source = config.given["labels"]
    try:
        return read_labels(source, replace(columns_of(config), output=config.output, label=config.label))
    except InputError as error:
        is_file = isinstance(source, str | os.PathLike)
        if not is_file or not holds_traces(path := os.fspath(source), config.encoding):
            raise
        raise InputError(
            f"{error} It looks like a trace export: `hardwon cases from-traces {shlex.quote(path)} --labels "
            "--out labels.jsonl` makes labels of people's feedback, and `hardwon view` adds your own."
        ) from None


def _context(cases: Sequence[Case]) -> str:
    """Return a hash of the graded agent's instructions. If all share them, more cases do not change it."""
    by_case = [(case.key, case.extra["agent's instructions"]) for case in cases]
    return digest(by_case[0][1] if len({text for _, text in by_case}) == 1 else by_case)


def _plan(
    config: Config,
    playbook: Playbook,
    agent: JudgeAgent,
    strategies: Sequence[Strategy],
    file: LabelFile,
    cases: Sequence[Case],
) -> RunPlan:
    """Start the plan with the judge, the models and the labels."""
    require_cluster_extra(config)
    teaching = list(dict.fromkeys(role for strategy in strategies for role in strategy.roles))
    models = resolve_models(config, ["judge", *teaching], ["judge", *LEARNING_ROLES], teaching)
    lessons = sum(lesson.live for lesson in playbook.lessons()) + bool(playbook.live_edit())
    labels, related = Counter(case.expected for case in cases), len(related_groups(cases))
    columns = "; ".join(f"{role} {listed(names)}" for role, names in file.columns.items())
    together = (
        f" Those of one input or group count once, which makes {related:,}." if related < len(cases) else ""
    )
    redact = stored_name(redact_spec(config))
    return RunPlan(
        models,
        summary=[
            f"Judge: {one_line(mask(agent.instructions), 100)}",
            *agent.describe(),
            f"Its playbook is {playbook.name}, with {count(lessons, 'live lesson')}.",
            *models.describe(),
            mask(f"Columns: {columns}."),
            f"Labels: {labels['good']:,} good and {labels['bad']:,} bad.{together}",
        ],
        inputs={
            "the rubric": agent.instructions,
            "the labels": [
                [case.input, case.expected, case.split, case.group, dict(case.extra)] for case in cases
            ],
            "--good-from": agent.good_from,
            "--redact": redact,
        },
        setup={"instructions": agent.instructions, "score": AGREEMENT, "redact": redact},
        details={"playbook": playbook.name, "labels": dict(labels)},
        demands={"judge": typical_grade(agent.instructions, cases)},
    )


def _plan_work(
    plan: RunPlan,
    config: Config,
    playbook: Playbook,
    strategies: Sequence[Strategy],
    splits: Splits,
    cases: Sequence[Case],
    unseen: Sequence[Case],
) -> RunPlan:
    """Add the measuring and the teaching."""
    seen = len(cases) - len(unseen)
    left_out = f" That leaves out {seen:,} that it has learned from." if seen else ""
    plan = plan.extended(f"The judge is measured on {count(len(unseen), 'label')}.{left_out}")
    if not strategies:
        planned = f"Planned: up to {count(len(unseen), 'model call')}, and no teaching."
        return plan.extended(planned, calls=len(unseen), options={"teach": False})
    use, measuring = next_use(config, playbook, splits.test), {"agreement": len(unseen)}
    plan = plan_learning(plan, config, strategies, splits, 1, None, use, role="judge", before=measuring)
    return with_method(plan, config, strategies, {}, splits)
