"""`hardwon.evolve`, and the work of `hardwon propose`."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

from hardwon.agents.agent import Agent
from hardwon.agents.graph.agent import GraphAgent
from hardwon.agents.graph.compiler import compile_graph
from hardwon.agents.graph.design import REFERENCES, design_name, load_design, reference
from hardwon.agents.outside import outside_worker
from hardwon.agents.sandboxed.agent import SandboxedAgent
from hardwon.agents.sandboxed.project import open_project
from hardwon.cases.assertions import plain_answer
from hardwon.cases.case import Case
from hardwon.cases.splits import Splits, related_groups, split_cases
from hardwon.config import Config
from hardwon.core.coding_agents import is_preset
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.gate import smallest_gain, stricter_by
from hardwon.core.masking import mask, mask_data
from hardwon.core.tasks import run_to_end
from hardwon.core.text import count
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.coding.scorer import CheckScorer
from hardwon.evaluation.comparison import next_use
from hardwon.evaluation.evaluator import open_evaluator
from hardwon.evaluation.reading import with_reading
from hardwon.evaluation.scorers import Scorer
from hardwon.evaluation.setup import (
    calls_per_case,
    case_files,
    choose_scorer,
    load_cases,
    plan_evaluation,
)
from hardwon.evaluation.taught import learned_from
from hardwon.keywords import AgentLike, CaseOptions, Cases, FilePath, ModelLike, ScorerLike, async_twin
from hardwon.loops.evolve.archive import FOLDER, Manifest, ParentChoice, find_archive, locked, write_files
from hardwon.loops.evolve.designs import DesignKind
from hardwon.loops.evolve.graphs import Graphs, pin_model
from hardwon.loops.evolve.leaks import HeldOutText
from hardwon.loops.evolve.loop import Search, open_archive
from hardwon.loops.evolve.outside import OutsideEvaluator
from hardwon.loops.evolve.programs import Editable, Programs
from hardwon.loops.evolve.proposer import Situation, propose
from hardwon.loops.evolve.result import Evolved, Proposed, scored_designs
from hardwon.loops.evolve.training import BATCH, SMOKE_CASES, case_hash
from hardwon.models.estimate import Demand
from hardwon.models.model import Model
from hardwon.models.roles import given_roles, resolve_models
from hardwon.playbook import Guidance, Playbook
from hardwon.run import Run, RunPlan, choose_sandbox, finished_result, open_playbook, start_run
from hardwon.runs.events import Notice
from hardwon.user_code import code_identity, redact_function, redact_spec, stored_name

_ROLES = ("proposer", "implementer")
_CALLS_TO_PROPOSE = 3
_CALLS_TO_IMPLEMENT = 2
_FILES_NAMED = 8
_TRIES_ON_TRAINING = "tries_on_training"
"""A run's stored option, which the runs of release 0.1.0 lack."""


@dataclass(frozen=True)
class _Subject:
    """What a search changes, with the start of its plan."""

    kind: DesignKind
    name: str
    """The name of its folder in `design_runs`."""
    id: str
    """A hash of the starting design."""
    plan: RunPlan
    inputs: dict[str, Json]
    """What else has to stay the same for the run to resume."""


def evolve(
    graph: FilePath,
    cases: Cases,
    *,
    edit: str | Sequence[str] = Config.edit.default,
    worker: AgentLike | None = None,
    iterations: int = Config.iterations.default,
    parent: ParentChoice = Config.parent.default,
    test_share: float | None = None,
    score_references: bool = Config.score_references.default,
    repeats: int = Config.repeats.default,
    temperature: float | None = None,
    evaluator: str | None = None,
    lessons: bool = Config.lessons.default,
    instructions: str | None = None,
    model: ModelLike | None = None,
    score: ScorerLike | None = None,
    agent: None = None,
    **options: Unpack[CaseOptions],
) -> Evolved:
    """Search for a design that beats your agent on `cases`, and test the winner once on cases held out.

    The same call again goes on with the same archive, for `iterations` more.

    Args:
        graph: The agent to start from, which is never changed: `py:MODULE:NAME`, `cmd:COMMAND`, a graph's
            JSON file, or the name of a reference design.
        cases: A file of cases, or the cases themselves.
        edit: For a `py:` or `cmd:` agent, globs of the files that may change, from the current folder.
        worker: For such an agent, your own implementer in place of the built-in editor: `claude-code`,
            `codex`, `gemini-cli`, `cmd:COMMAND`, `acp:COMMAND`, `py:MODULE:NAME` or a function. It gets a
            copy of the project, and runs outside the sandbox.
        iterations: How many designs to try in this run.
        parent: Whether each proposal changes the `best` design so far, or the `last` one.
        test_share: The share of the hashed cases that goes to the test. By default 0.35.
        score_references: Score the seven reference designs too, so that one of them can win.
        repeats: How often each design answers each test case. The scores are averaged.
        temperature: The temperature of every call of every design, from 0 to 2.
        evaluator: A command that scores a design in place of Hardwon, and returns a `metrics.json`.
        lessons: With False, the designs get none of the playbook's lessons.
        instructions: A system prompt for every call of every design.
        model: The model that the designs call, and that proposes and implements them.
        score: The scorer. By default it follows from the expected answers.
        agent: Anything but None is refused, because the first argument is the agent.
    """
    return run_to_end(run_evolve(Config.from_keywords("evolve", locals())))


async def run_evolve(config: Config) -> Evolved:
    """Do the work of `evolve`."""
    program = _program_spec(config)
    _require_fitting_options(config, program)
    config, playbook = open_playbook(config)
    cases = load_cases(config, config.given["cases"])
    splits = _split(config, playbook, cases)
    scorer = None if config.evaluator else choose_scorer(config, playbook, cases)
    async with contextlib.AsyncExitStack() as stack:
        if program and scorer:
            subject = await _open_program(config, playbook, scorer, cases, splits, stack)
        else:
            subject = _open_graph(config, playbook, scorer, cases)
        agent = subject.kind.start.agent
        start = (
            Candidate(draft=playbook.current())
            if config.lessons and scorer
            else Candidate(guidance=Guidance())
        )
        plan = with_reading(subject.plan, config, cases, scorer, splits)
        fingerprint = _fingerprint(config, plan, splits, scorer, subject.id, start)
        plan = _plan_search(config, plan, splits, agent, scorer, next_use(config, playbook, splits.test))
        tries_on_training = config.earlier(_TRIES_ON_TRAINING, not config.resumed)
        inputs = fingerprint | subject.inputs | _search_options(config)
        # `view` finds the archive of a search that is running by that name.
        options = {_TRIES_ON_TRAINING: tries_on_training, "search": subject.name}
        plan = replace(plan, inputs=inputs, options=options)
        if result := finished_result(config, playbook, plan, Evolved):
            return result
        async with start_run(config, playbook, plan) as run, contextlib.AsyncExitStack() as running:
            run.budget.unmetered |= isinstance(subject.kind, Programs) and subject.kind.worker is not None
            if lessons := start.draft.lessons():
                run.emit(Notice(f"Every design gets the playbook's {count(len(lessons), 'lesson')}."))
            assert playbook.state is not None
            running.enter_context(locked(folder := playbook.state / FOLDER / subject.name))
            evaluator = (
                await running.enter_async_context(open_evaluator(run, agent, scorer))
                if scorer
                else OutsideEvaluator(run)
            )
            archive, first = open_archive(
                run, folder, _manifest(run, fingerprint, splits, scorer, subject.kind)
            )
            search = Search(run, evaluator, archive, first, subject.kind, start, splits, tries_on_training)
            result = await search.evolve()
            run.finish(asdict(result), status="out of budget" if result.stopped else "done")
    return result


aevolve = async_twin(evolve, "evolve", run_evolve)


async def run_propose(config: Config) -> Proposed:
    """Ask for the proposal of one iteration, without implementing it or changing the archive."""
    searches = config.settings.state_folder(config.given.get("state")) / FOLDER
    archive = find_archive(searches, config.given.get("graph"), config.given.get("version"))
    following = archive.next_iteration()
    if (number := config.given.get("number", following)) > following:
        raise InputError(f"--iter is at most {following}, the next iteration of {archive.folder}.")
    archive = replace(archive, before=number)
    parent = archive.choose_parent(config.parent)
    config, playbook = open_playbook(config, remember=archive.manifest().run)
    models = resolve_models(config, ["proposer"], ["agent", *_ROLES])
    planned = f"Planned: {_CALLS_TO_PROPOSE} model calls, for iteration {number} of {archive.folder}."
    plan = RunPlan(
        models,
        calls=_CALLS_TO_PROPOSE,
        summary=[*models.describe(), planned],
        inputs={"the archive": [str(archive.path), number, parent.iter_id]},
        details={"parent": parent.iter_id},
    )
    async with start_run(config, playbook, plan) as run:
        proposal = await propose(run, Situation(archive, parent, number))
        folder = archive.folder.parent / "proposals" / run.id
        write_files(folder, {"proposal.md": proposal.markdown("Nothing: it has not been implemented.")})
        result = Proposed(
            run=run.id,
            iter_id=proposal.iter_id,
            parent=proposal.parent,
            proposal=str(folder / "proposal.md"),
            archive=str(archive.path),
            best=scored_designs(archive)[archive.best().iter_id],
            usage=run.usage,
            **mask_data(proposal.idea.model_dump(include={"name", "thought", "patch"})),
        )
        run.finish(asdict(result))
    return result


def _program_spec(config: Config) -> str | None:
    """Return the agent to start from if it is the user's own program, and None if it is a graph."""
    given = config.given["graph"]
    if not isinstance(given, str | os.PathLike) or is_preset(str(given)) or str(given).startswith("acp:"):
        raise InputError(
            "A search changes an agent's files, so name the agent as py:MODULE:NAME or cmd:COMMAND, or give "
            "a graph. A coding agent can implement the changes, as --worker."
        )
    return given if isinstance(given, str) and given.startswith(("py:", "cmd:")) else None


def _require_fitting_options(config: Config, program: str | None) -> None:
    given = config.given
    if given.get("agent") is not None:
        raise InputError("The first argument of a search is its agent, so it takes no `agent`.")
    if config.evaluator and (given.get("score") or given.get("cluster")):
        raise InputError("--evaluator scores the cases itself, so it takes no --score or --cluster.")
    if program and (config.evaluator or config.score_references or given.get("cluster")):
        raise InputError("--evaluator, --score-references and --cluster go only with a graph.")
    if not program and (config.edit or given.get("worker")):
        raise InputError(
            f"--edit and --worker go with an agent that is py:MODULE:NAME or cmd:COMMAND, and "
            f"{os.fspath(given['graph'])!r} would be a graph."
        )
    if given.get("worker") and "implementer" in given_roles(config):
        raise InputError("--worker is the implementer, so it takes no --role implementer.")


def _open_graph(config: Config, playbook: Playbook, scorer: Scorer | None, cases: Sequence[Case]) -> _Subject:
    design = compile_graph(load_design(os.fspath(config.given["graph"]), config.encoding)).design
    sandbox = choose_sandbox(config, playbook, *case_files(config.given["cases"])) if scorer else None
    agent = GraphAgent(compile_graph(pin_model(design, None)), config.instructions, sandbox)
    plan = _plan_models(config, agent, scorer, cases, _ROLES)
    temperature = plan.roles.specs["agent"].temperature if scorer else config.temperature
    agent = replace(agent, graph=compile_graph(pin_model(design, temperature)))
    return _Subject(
        Graphs(agent, temperature), design.name, agent.version, plan, {"--temperature": temperature}
    )


async def _open_program(
    config: Config,
    playbook: Playbook,
    scorer: Scorer,
    cases: Sequence[Case],
    splits: Splits,
    stack: contextlib.AsyncExitStack,
) -> _Subject:
    """Freeze the project for as long as `stack` is open."""
    spec, root = config.given["graph"], Path.cwd()
    if isinstance(scorer, CheckScorer):
        raise InputError("A search scores an agent's answers, and the scorer check scores edits to files.")
    if Path.home().resolve().is_relative_to(root):
        raise InputError(f"{root} holds your whole home folder. Run the search in the agent's own folder.")
    editable = Editable.of(config.edit, root)
    worker = outside_worker(config.worker, config.timeout) if config.worker else None
    project = await stack.enter_async_context(
        open_project(
            root,
            spec,
            choose_sandbox(config, playbook, *case_files(config.given["cases"])),
            state=playbook.state,
            scorer=scorer.spec,
            held_out=[case.input for case in [*splits.validation, *splits.test]],
            training=[case.input for case in splits.train],
            needed=editable.globs,
        )
    )
    agent = SandboxedAgent(project, instructions=config.instructions)
    kind = Programs(agent, editable, worker, HeldOutText.of(splits))
    files = list(kind.start.files.files)
    more = f" and {len(files) - _FILES_NAMED} more" if len(files) > _FILES_NAMED else ""
    lines = [f"May change: {', '.join(files[:_FILES_NAMED])}{more}."]
    for glob in editable.unmatched(files):
        lines.append(f"Warning: --edit {glob} matches no file that may change, so it allows only new ones.")
    if worker:
        lines.append(
            f"Worker: {mask(str(stored_name(config.worker)))}. It gets a copy of the project but no sandbox, "
            "since it needs its own network and login. What it spends counts only if it reports it."
        )
    plan = _plan_models(_with_a_proposer(config), agent, scorer, cases, _ROLES[:1] if worker else _ROLES)
    inputs = {"--temperature": config.temperature, "the worker": code_identity(config.worker)}
    plan = plan.extended(*lines, details={"edit": files})
    return _Subject(kind, design_name(mask(spec)), digest(kind.id, sorted(editable.globs)), plan, inputs)


def _with_a_proposer(config: Config) -> Config:
    """Let a coding agent that is the worker propose too, unless the user has named a model for that."""
    if not (isinstance(config.worker, str) and is_preset(config.worker)) or config.stated("model"):
        return config
    roles = {"proposer": config.worker, **(config.settings.get("roles") or {}), **given_roles(config)}
    return config if config.resumed else config.with_given(roles=roles)


def _search_options(config: Config) -> dict[str, Json]:
    options = {"--iterations": config.iterations, "--parent": config.parent}
    options["--score-references"] = config.score_references
    return options | ({"--repeats": config.repeats} if config.repeats > 1 else {})


def _split(config: Config, playbook: Playbook, cases: Sequence[Case]) -> Splits:
    used = learned_from(config, playbook, cases)
    if not config.lessons:  # What the playbook has learned does not reach the designs.
        used = replace(used, taught=frozenset(), copies=frozenset())
    splits = split_cases(cases, used, config.test_share)
    if not splits.validation:
        raise InputError(
            f"Designs compete on validation cases, and none of these {len(cases)} is one. Add cases, "
            "or mark some as validation in a `split` column."
        )
    return splits


def _plan_models(
    config: Config, agent: Agent, scorer: Scorer | None, cases: Sequence[Case], roles: Sequence[str]
) -> RunPlan:
    """Start the plan. There is no scorer if an outside evaluator scores the designs."""
    if scorer is None:
        redact_function(config)  # One that cannot be imported is refused now.
        models = resolve_models(config, _ROLES, ["agent", *_ROLES])
        summary = [*models.describe(), f"Evaluator: {mask(config.evaluator or '')}."]
        setup = {"instructions": config.instructions or None, "redact": stored_name(redact_spec(config))}
        return RunPlan(models, summary=summary, setup=setup)
    plan = plan_evaluation(config, agent, scorer, cases, roles, _ROLES)
    specs = dict(plan.roles.specs)
    # As a setting of the model, it also reaches the calls of Python nodes and of programs.
    if config.temperature is not None:
        specs["agent"] = specs["agent"].with_settings({"temperature": config.temperature})
    return replace(plan, roles=replace(plan.roles, specs=specs))


def _plan_search(
    config: Config, plan: RunPlan, splits: Splits, agent: Agent, scorer: Scorer | None, use: int
) -> RunPlan:
    per_role = {"proposer": _CALLS_TO_PROPOSE, "implementer": _CALLS_TO_IMPLEMENT}
    demands = {
        role: Demand(calls=config.iterations * calls)
        for role, calls in per_role.items()
        if role in plan.roles.specs
    }
    calls = config.iterations * sum(per_role[role] for role in demands)
    if scorer:
        answers = (1 + config.iterations) * len(splits.validation) + 2 * config.repeats * len(splits.test)
        answers += config.iterations * min(len(splits.train), BATCH + SMOKE_CASES)
        calls += answers * calls_per_case(agent, scorer)
        if config.score_references:
            calls += len(splits.validation) * sum(compile_graph(reference(name)).calls for name in REFERENCES)
    smallest = smallest_gain(len(related_groups(splits.test)), stricter_by(use))
    lines = [
        f"Cases: {len(splits.train)} show the proposer what fails, {len(splits.validation)} choose between "
        f"designs, and {len(splits.test)} test the best."
    ]
    if not splits.train:
        lines.append("Warning: without training cases, the proposer sees no case and no failure.")
    lines += [
        *splits.notes,
        f"Planned: {count(config.iterations, 'iteration')}, about {count(calls, 'model call')} if "
        "the designs cost what this one does.",
        f"The smallest gain that the test can show is {smallest * 100:.0f} points."
        if smallest
        else "There are too few test cases to show any gain.",
    ]
    if use > 1:
        lines.append(f"These cases have judged {count(use - 1, 'run')} before, so the gate is stricter.")
    details = {"splits": splits.sizes, "smallest_gain": smallest}
    return plan.extended(*lines, calls=calls, demands=demands, details=details)


def _fingerprint(
    config: Config, plan: RunPlan, splits: Splits, scorer: Scorer | None, design: str, start: Candidate
) -> dict[str, Json]:
    """Return all that has to be the same for two scores to be compared, by label."""
    specs, live = plan.roles.specs, start.draft.base
    return {
        "the cases": [sorted(map(case_hash, split)) for split in (splits.validation, splits.planned_test)],
        "the metric": scorer.version if scorer else code_identity(f"cmd:{config.evaluator}"),
        "the starting design": design,
        "the instructions": config.instructions,
        "the model": [specs[role].identity_anywhere for role in ("agent", "judge") if role in specs],
        "the playbook": live.version if live.lessons else None,
    }


def _manifest(
    run: Run, fingerprint: dict[str, Json], splits: Splits, scorer: Scorer | None, kind: DesignKind
) -> Manifest:
    config, example = run.config, {}
    for case in splits.train[:1]:
        example = {
            "input": case.input,
            "expected": scorer.right_answer(case) if scorer else plain_answer(case),
        }
    return Manifest(
        fingerprint={label: digest(value) for label, value in fingerprint.items()},
        run=run.id,
        instructions=mask(config.instructions),
        example=mask_data(run.redact.data(example)),
        metric=mask(scorer.name if scorer else config.evaluator or ""),
        program=mask(config.given["graph"]) if isinstance(kind, Programs) else None,
        edit=list(kind.editable.globs) if isinstance(kind, Programs) else [],
        model=_describe_model(run.models["agent"]) if "agent" in run.models else "",
    )


def _describe_model(model: Model) -> str:
    name = mask(model.spec.model)
    if model.profile.strong:
        return name
    return f"{name}, a small model with a context of {model.profile.context_tokens:,} tokens".lstrip(", ")
