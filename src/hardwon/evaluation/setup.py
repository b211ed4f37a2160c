"""From options to an agent, a scorer and cases, and to the plan of a run that evaluates them."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from hardwon.agents.agent import Agent, ModelAgent, prompt_for
from hardwon.agents.graph.agent import GraphAgent
from hardwon.agents.graph.compiler import compile_graph
from hardwon.agents.graph.design import load_design
from hardwon.agents.outside import OutsideAgent
from hardwon.cases.assertions import holds_assertions
from hardwon.cases.case import Case
from hardwon.cases.columns import Columns
from hardwon.cases.layout import CaseFile
from hardwon.cases.read import read_cases
from hardwon.cases.splits import Used, copies_note, split_cases
from hardwon.config import PLAIN_SCORERS, Config
from hardwon.core.data import as_text
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.text import estimate_tokens, one_line
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.coding.scorer import CheckScorer
from hardwon.evaluation.defaults import DEFAULT_SCORERS, default_scorer
from hardwon.evaluation.delivery import describe_delivery, require_deliverable, sent_columns
from hardwon.evaluation.judge import Judge
from hardwon.evaluation.scorers import JudgeScorer, Scorer, named_scorer
from hardwon.keywords import Cases
from hardwon.models.estimate import Demand
from hardwon.models.roles import resolve_models
from hardwon.playbook import KNOWS_NEAR_COPIES, Guidance, Playbook
from hardwon.run import RunPlan, choose_sandbox
from hardwon.user_code import redact_function, redact_spec, stored_name

_CASES_TO_MEASURE = 200
# Guesses in tokens, for the estimate of a plan's cost.
_AROUND_AN_ANSWER = 10
_FREE_REPLY = 300
_JUDGES_PROMPT = 300
_JUDGES_REPLY = 100


def load_cases(config: Config, source: Cases) -> CaseFile:
    """Read cases, with the columns that the options name."""
    return read_cases(source, columns_of(config))


def columns_of(config: Config) -> Columns:
    """Return what the options say about a case file."""
    return Columns(config.input, config.expected, config.group, config.sheet, config.encoding)


def choose_cases(config: Config, cases: list[Case], taught: Used) -> tuple[list[Case], list[Case], list[str]]:
    """Return the cases to score, those cases as the run first chose them, and notes for the plan."""
    if not (split := config.split):
        if config.given.get("test_share") is not None:
            raise InputError("--test-share goes with --split. Without that, every case is scored.")
        return cases, cases, copies_note(cases)
    splits = split_cases(cases, taught, config.test_share)
    if not splits.sizes[split]:
        sizes = ", ".join(f"{number} {name}" for name, number in splits.sizes.items())
        raise InputError(f"No case is in the split {split!r}. The splits hold: {sizes}.")
    chosen = getattr(splits, split)
    return chosen, splits.planned_test if split == "test" else chosen, splits.notes


@dataclass(frozen=True)
class Lessons:
    """The lessons that an agent is scored with."""

    source: Playbook
    """The playbook or the snapshot that they come from."""
    candidate: Candidate
    """A copy, so that every case meets the same version whatever other processes do meanwhile."""
    version: str | int | None
    """The playbook's version or the snapshot's hash. It is None under --no-playbook."""

    @property
    def number(self) -> int:
        """How many there are."""
        return len(self.candidate.draft.base.lessons)


def choose_lessons(config: Config, playbook: Playbook) -> tuple[Config, Lessons]:
    """Return the options, whose instructions default to those of a snapshot, and the lessons."""
    if config.snapshot and not config.lessons:
        raise InputError("Give --snapshot or --no-playbook, not both.")
    source = Playbook.load(config.snapshot) if config.snapshot else playbook
    if source.snapshot and config.given.get("instructions") is None:
        config = config.with_default("instructions", source.snapshot.instructions or "")
    if not config.lessons:
        return config, Lessons(source, Candidate(guidance=Guidance()), None)
    draft = source.current()
    version = source.snapshot.hash if source.snapshot else draft.base.version
    return config, Lessons(source, Candidate(draft=draft), version)


def agent_spec(config: Config) -> object:
    """Return `--agent`. New instructions are meant for the model, so they set a remembered agent aside."""
    return config.stated("agent") if config.given.get("instructions") and not config.resumed else config.agent


def choose_agent(config: Config, playbook: Playbook, source: object = None) -> Agent:
    """Return a graph, the user's own program, or else the model with its instructions."""
    spec = agent_spec(config)
    if spec is None or spec == "none":
        return ModelAgent(config.instructions)
    if not (isinstance(spec, str) and spec.startswith("graph:")):
        return OutsideAgent(spec, config.timeout, config.instructions)
    graph = compile_graph(load_design(spec.removeprefix("graph:"), config.encoding))
    sandbox = choose_sandbox(config, playbook, *case_files(source)) if graph.runs_code else None
    return GraphAgent(graph, config.instructions, sandbox)


def case_files(source: object) -> list[Path]:
    """Return the file that holds the expected answers, if there is one, for the sandbox to hide."""
    return [Path(source)] if isinstance(source, str | Path) else []


def choose_scorer(config: Config, playbook: Playbook, cases: Sequence[Case]) -> Scorer:
    """Return the scorer, or the default for these cases, once it is sure that it can score them all."""
    spec = _scorer_spec(config, cases)
    reason = "as you asked" if config.stated("score") else "remembered from an earlier run"
    if is_default := spec is None:
        if not (expected := [case.expected for case in cases if case.expected is not None]):
            raise InputError(
                "The cases have no expected answers. Name their column with --expected, or give a scorer "
                "that needs none: --score judge:RUBRIC, py:MODULE:NAME or cmd:COMMAND. Cases with a "
                "`check` column need --score check, which runs their commands."
            )
        spec, why = default_scorer(expected)
        reason = f"the default for these expected values: {why}; change it with --score"
    scorer = CheckScorer(spec, choose_sandbox(config, playbook)) if spec == "check" else named_scorer(spec)
    scorer = replace(scorer, reason=reason, is_default=is_default)
    if isinstance(scorer, JudgeScorer):
        scorer = _as_taught(scorer, config, playbook)
    scorer.require_scorable(cases)
    return scorer


def _as_taught(scorer: JudgeScorer, config: Config, playbook: Playbook) -> JudgeScorer:
    """Give a judge its lessons. A run that began without any, or in release 0.1.0, goes on as it began."""
    judge = Judge.load(scorer.rubric, playbook)
    if config.resumed and not config.earlier(KNOWS_NEAR_COPIES):
        return replace(scorer, reads_context=False, judge=Judge(scorer.rubric, judge.playbook))
    began_untaught = config.resumed and "judge" not in config.resumed.setup
    return replace(scorer, judge=replace(judge, lessons=()) if began_untaught else judge)


def calls_per_case(agent: Agent, scorer: Scorer) -> int:
    """Return the most model calls that answering and scoring one case takes."""
    return agent.calls + len(scorer.roles)


def typical_answer(agent: Agent, cases: Sequence[Case]) -> Demand:
    """Return the mean size of the agent's prompt and reply, judging by some of the cases."""
    sample = cases[:: max(1, len(cases) // _CASES_TO_MEASURE)]
    prompts = sum(prompt_for(agent.instructions, case.input, Guidance()).tokens for case in sample)
    replies = sum(
        _FREE_REPLY if case.expected is None else estimate_tokens(as_text(case.expected)) + _AROUND_AN_ANSWER
        for case in sample
    )
    return Demand(prompts // (len(sample) or 1), replies // (len(sample) or 1), weight=agent.calls)


def typical_grade(rubric: str, cases: Sequence[Case]) -> Demand:
    """Return the mean size of a judge's prompt and reply, where each case's input holds all that it reads."""
    asked = typical_answer(ModelAgent(rubric), cases)
    return Demand(_JUDGES_PROMPT + asked.prompt_tokens, _JUDGES_REPLY)


def lessons_tokens(candidate: Candidate, cases: Sequence[Case]) -> int:
    """Return about how many tokens a candidate's lessons add to a prompt, judging by the first case."""
    return sum(estimate_tokens(str(candidate.recall(case.input))) for case in cases[:1])


def plan_answers(
    config: Config, agent: Agent, roles: Collection[str] = (), idle: Collection[str] = ()
) -> RunPlan:
    """Start the plan of a run that calls an agent and `roles`. The user may name `idle` roles too."""
    known = dict.fromkeys(["agent", *agent.roles, *idle, *roles])
    teaching = [role for role in roles if role != "judge" and config.command == "learn"]
    models = resolve_models(config, [*agent.roles, *roles], known, teaching)
    # A stored setup tells empty instructions from none, and waiting drafts are found by their setup.
    is_empty = "" in (config.given.get("instructions"), config.remembered.get("instructions"))
    setup = {"instructions": agent.instructions or ("" if is_empty else None)}
    return RunPlan(
        models,
        summary=[*agent.describe(), *models.describe()],
        inputs={"the instructions": agent.instructions, "the agent": agent.version},
        setup=setup if config.command == "evolve" else setup | {"agent": stored_name(agent_spec(config))},
    )


def plan_evaluation(
    config: Config,
    agent: Agent,
    scorer: Scorer,
    cases: Sequence[Case],
    roles: Collection[str] = (),
    idle: Collection[str] = (),
) -> RunPlan:
    """Start the plan of a run that scores an agent on cases, as `plan_answers` does."""
    if isinstance(scorer, CheckScorer) and isinstance(agent, GraphAgent):
        raise InputError("A graph answers in text, and the scorer check needs an agent that edits files.")
    require_cluster_extra(config)
    redact_function(config)  # One that cannot be imported is refused now.
    redact = stored_name(redact_spec(config))
    plan = plan_answers(config, agent, [*scorer.roles, *roles], ["judge", *idle])
    require_deliverable(agent, plan.roles, cases)
    answer = typical_answer(agent, cases)
    verdict = Demand(_JUDGES_PROMPT + answer.prompt_tokens + 2 * answer.reply_tokens, _JUDGES_REPLY)
    plan = plan.extended(
        *describe_delivery(agent, cases),
        f"Scorer: {one_line(mask(scorer.name), 100)} ({scorer.reason}).",
        *scorer.describe(),
        demands=dict.fromkeys(agent.roles, answer) | dict.fromkeys(scorer.roles, verdict),
        sent_columns=sent_columns(agent, cases),
        details={"scorer": {"name": mask(scorer.name), "reason": scorer.reason}},
        inputs={
            "the cases": [
                [case.input, case.expected, case.split, case.group, dict(case.extra)] for case in cases
            ],
            "the scorer": scorer.version,
            "--redact": redact,
            **({"--repeats": config.repeats} if config.repeats > 1 else {}),
        },
        setup={**plan.setup, "score": scorer.name, "redact": redact},
    )
    return _with_judge(plan, scorer.judge) if isinstance(scorer, JudgeScorer) and scorer.judge else plan


def require_cluster_extra(config: Config) -> None:
    """Refuse `--cluster` if the package that it needs is not installed."""
    if config.cluster and not find_spec("distributed"):
        raise InputError("--cluster needs the extra `cluster`: install Hardwon again as `.[cluster]`.")


def _with_judge(plan: RunPlan, judge: Judge) -> RunPlan:
    """Say what the judge has been taught, and whether it has been checked."""
    check = judge.check(plan.roles.specs["judge"])
    if judge.version:
        plan = plan.with_lessons(["judge"], estimate_tokens(str(judge.guidance({})))).extended(
            f"The judge has been taught, and its lessons are in the playbook {judge.playbook}.",
            setup={**plan.setup, "judge": f"{judge.playbook} ({judge.version[:8]})"},
        )
    return plan.extended(check.summary, judge=check, details={"judge": asdict(check)})


def _scorer_spec(config: Config, cases: Sequence[Case]) -> object:
    """Return `--score`, unless it is only remembered and may have been the default for other cases."""
    spec = config.score
    if config.stated("score") is not None or config.resumed or spec not in PLAIN_SCORERS:
        return spec
    learns = config.command in ("learn", "evolve")
    suits = (spec == "assert") == any(holds_assertions(case.expected) for case in cases)
    return spec if suits and not (learns and spec in DEFAULT_SCORERS) else None
