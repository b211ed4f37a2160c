"""`hardwon.refine`: from options to a run. `loop.py` has the method."""

from collections.abc import Callable
from typing import Any, Literal, Unpack

from pydantic import BaseModel

from hardwon.agents.agent import ModelAgent
from hardwon.agents.outside import OutsideAgent, names_an_agent
from hardwon.config import Config
from hardwon.core.data import Json, as_text
from hardwon.core.errors import BudgetExhausted, CaseFault, HardwonError, InputError
from hardwon.core.masking import mask
from hardwon.core.tasks import run_to_end
from hardwon.core.text import count, estimate_tokens
from hardwon.keywords import AgentLike, ModelLike, RunOptions, async_twin
from hardwon.loops.refine.checks import Check
from hardwon.loops.refine.loop import Refinement
from hardwon.loops.refine.result import Refined
from hardwon.loops.refine.roles import Actor, Critic, CriticPrompt, RetryPrompt, as_data
from hardwon.loops.refine.verdict import Keywords
from hardwon.models.estimate import Demand
from hardwon.models.prompts import load_prompt
from hardwon.models.roles import given_roles, resolve_models
from hardwon.playbook import Guidance
from hardwon.run import RunPlan, open_playbook, start_run
from hardwon.runs.events import Caution
from hardwon.user_code import code_identity, import_object

ROLES = ("actor", "critic")


def refine(
    task: Any,
    *,
    actor: AgentLike | None = None,
    critic: AgentLike | Literal[False] | None = None,
    check: str | Callable[[Any], Any] | None = None,
    model: ModelLike | None = None,
    max_iterations: int | None = None,
    output_type: type[BaseModel] | None = None,
    lessons: bool = Config.lessons.default,
    name: str | None = None,
    trailer: str | bool | None = None,
    approve_keyword: str | None = None,
    revise_keyword: str | None = None,
    critic_prompt: CriticPrompt | None = None,
    retry_prompt: RetryPrompt | None = None,
    **options: Unpack[RunOptions],
) -> Refined[Any]:
    """Draft an answer to a task, have it reviewed, and revise it until it is approved.

    If the rounds or the budget run out, the result holds the latest draft and `approved` is False.

    Args:
        task: Text, JSON data or a pydantic model.
        actor: Instructions for the model that writes the drafts, or your own agent in its place.
        critic: Instructions for the model that reviews them, or your own agent in its place.
        check: A shell command that gets the draft on stdin, or a function of the draft, which returns None
            or True to pass, and False or feedback to fail. It runs first, and alone if there is no `critic`.
        model: The model of both roles, unless `roles` names another.
        max_iterations: The most rounds of drafting and reviewing. The default is 3.
        output_type: A pydantic model that each draft has to fit.
        lessons: With False, the actor gets no lessons from the playbook.
        name: A name for the run, in the log and in `hardwon runs list`.
        trailer: Replaces the request for a verdict that ends the critic's prompt. False removes it.
        approve_keyword: The critic's word for approval, in place of `APPROVED`.
        revise_keyword: The critic's words for another round, in place of `REVISION NEEDED`.
        critic_prompt: Builds the critic's prompt from the task, the draft and the round's number.
        retry_prompt: Builds the actor's prompt for a new draft from the task, the last one and the feedback.
    """
    return run_to_end(run_refine(Config.from_keywords("refine", locals())))


async def run_refine(config: Config) -> Refined[Any]:
    """Do the work of `refine`."""
    task = config.given["task"]
    _require_sound(task, config.check, config.output_type)
    config, playbook = open_playbook(config, remember=False)
    rule = config.check
    rule = import_object(rule) if isinstance(rule, str) and rule.startswith("py:") else rule
    check = Check(rule, config.timeout) if rule else None
    guidance = playbook.recall(as_data(task)) if config.lessons else Guidance()
    agents = _agents(config)
    actor = Actor(agents["actor"], task, guidance, config.output_type, config.retry_prompt)
    critic = None
    if "critic" in agents:
        critic = Critic(agents["critic"], task, _keywords(config), _trailer(config), config.critic_prompt)
    plan = _plan(config, agents, check, guidance)
    async with start_run(config, playbook, plan) as run:
        run.budget.unmetered = len(run.models) < len(agents)
        loop = Refinement(run, actor, [reviewer for reviewer in (check, critic) if reviewer])
        name, stopped = plan.options["name"], None
        try:
            await loop.until_approved(plan.options["rounds"])
        except BudgetExhausted as error:
            stopped = str(error)
            run.emit(Caution(f"{error} To go on, raise the limit and add --resume {run.id}."))
        except CaseFault as fault:
            if loop.draft is None:
                raise
            run.refusals.note(run.redact.data(as_data(task)), type(fault)(run.redact(str(fault))))
        except HardwonError:
            if loop.draft is not None:
                run.finish(_result(loop, name, None).to_json(), status="failed")
                run.emit(Caution(f"The latest draft is kept: `hardwon runs show {run.id} --json`."))
            raise
        result = _result(loop, name, stopped)
        with run.database.writing():
            if not run.why_withheld and (episode := result.episode(task)):
                run.store.save_episode(run.id, episode)
            run.finish(result.to_json(), status="out of budget" if stopped else "done")
    return result


arefine = async_twin(refine, "refine", run_refine)


def _agents(config: Config) -> dict[str, ModelAgent | OutsideAgent]:
    """Return the actor's agent, and the critic's unless the check reviews alone."""
    given = {"actor": config.actor or ""}
    implied = config.check is None or config.critic_prompt or "critic" in given_roles(config)
    if config.critic is not False and (config.critic is not None or implied):
        given["critic"] = config.critic or load_prompt(__package__, "critic").block("system")
    elif config.check is None:
        raise InputError("With no critic there has to be a check, or nothing could approve a draft.")
    return {
        role: OutsideAgent(spec, config.timeout, role=role)
        if names_an_agent(spec)
        else ModelAgent(spec, role)
        for role, spec in given.items()
    }


def _keywords(config: Config) -> Keywords:
    return Keywords(config.approve_keyword, config.revise_keyword)


def _trailer(config: Config) -> str | None:
    """Return None for the usual trailer, and empty text for none."""
    return None if config.trailer is None or config.trailer is True else config.trailer or ""


def _plan(
    config: Config, agents: dict[str, ModelAgent | OutsideAgent], check: Check | None, guidance: Guidance
) -> RunPlan:
    roles = resolve_models(config, [role for agent in agents.values() for role in agent.roles], ROLES)
    # A resumed run may get more rounds. With fewer, it would replace its later drafts with earlier ones.
    earlier = config.earlier("rounds", 0)
    rounds = max(config.stated("max_iterations") or earlier or config.max_iterations, earlier)
    calls, lessons = rounds * len(roles.specs), count(len(guidance.ids), "lesson")
    planned = f"Planned: up to {count(rounds, 'round')} and {count(calls, 'model call')}, with {lessons}."
    specs = {
        role: agent.spec if isinstance(agent, OutsideAgent) else agent.instructions
        for role, agent in agents.items()
    }
    rule = check and check.rule
    inputs: dict[str, Json] = {
        "the task": as_data(config.given["task"]),
        **{f"the {role}": code_identity(specs.get(role)) for role in ROLES},
        "the check": code_identity(f"cmd:{rule}" if isinstance(rule, str) else rule),
        "the output type": config.output_type and config.output_type.model_json_schema(),
        "the lessons": str(guidance),
        "the prompts": [
            *(load_prompt(__package__, role).hash for role in ROLES),
            *map(code_identity, [config.critic_prompt, config.retry_prompt]),
            _trailer(config),
            vars(_keywords(config)),
        ],
    }
    options = {"name": mask(config.name or "") or config.earlier("name"), "rounds": rounds}
    summary = [*roles.describe(), planned]
    # After the first round, each prompt also holds a draft.
    demand = Demand(estimate_tokens(f"{inputs['the task']} {guidance}") + Demand.reply_tokens)
    return RunPlan(
        roles,
        calls,
        summary,
        inputs,
        options=options,
        details={"lessons": guidance.ids},
        demands=dict.fromkeys(roles.specs, demand),
    )


def _result(loop: Refinement, name: str | None, stopped: str | None) -> Refined[Any]:
    last = loop.rounds[-1] if loop.rounds else None
    return Refined(
        run=loop.run.id,
        name=name,
        output=loop.draft,
        approved=last.approved if last else False,
        iterations=len(loop.rounds),
        feedback=last.feedback if last else "",
        rounds=loop.rounds,
        lessons=loop.actor.guidance.ids,
        usage=loop.run.usage,
        stopped=stopped,
        refused=loop.run.refusals.cases,
    )


def _require_sound(task: Any, check: Any, output_type: Any) -> None:
    try:
        empty = task is None or not as_text(as_data(task)).strip()
    except ValueError as error:
        raise InputError(
            f"A task is text, JSON data or a pydantic model, not {type(task).__name__}."
        ) from error
    if empty:
        raise InputError("There is nothing to refine: the task is empty.")
    if not (check is None or callable(check) or (isinstance(check, str) and check.strip())):
        raise InputError(f"A check is a shell command or a function, not {check!r}.")
    is_model = isinstance(output_type, type) and issubclass(output_type, BaseModel)
    if output_type is not None and (not is_model or output_type.__pydantic_root_model__):
        raise InputError(f"output_type has to be a pydantic model with named fields, not {output_type!r}.")
