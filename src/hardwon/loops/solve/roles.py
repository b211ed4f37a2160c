"""Asking the roles around the workers: the planner, the ideator, the tester, the manager and the judge.

Each call starts with no memory and has a typed reply. All but the judge may read and search the project.
If a role has no model or gives no usable reply, the solve goes on without it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from hardwon.agents.editor.editor import consult
from hardwon.agents.editor.tools import Toolbox
from hardwon.core.data import normalise
from hardwon.core.errors import CaseFault, UnusableReply
from hardwon.core.masking import MASK, mask
from hardwon.core.text import clip, count
from hardwon.loops.solve.generated_tests import can_fail, file_name, try_interpreters
from hardwon.loops.solve.ledger import render_notes
from hardwon.loops.solve.overview import overview
from hardwon.loops.solve.state import (
    WHOLE_TASK,
    Approach,
    Difficulty,
    Language,
    Task,
    Test,
    TestKind,
    first_characters,
    unwrapped,
)
from hardwon.loops.solve.workspace import Workspace
from hardwon.models.messages import Prompt
from hardwon.models.model import Model
from hardwon.models.prompts import load_prompt
from hardwon.runs.events import Caution
from hardwon.sandbox.change import Change, File

ROLES = ("planner", "ideator", "tester", "manager", "judge")
MAX_PLANNED_TASKS, MAX_PARTS = 6, 3
MAX_VALUE = 9

Reply = TypeVar("Reply", bound=BaseModel)

_MAX_APPROACHES, _MAX_EDGE_CASES, _MAX_PROPERTIES = 5, 8, 2
_MAX_IDEATIONS = _MAX_TEST_ROUNDS = 3
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def _length(minimum: int, maximum: int) -> object:
    """Limit a list's length. The maximum binds only servers that enforce the schema: we cut a longer list."""
    return Field(min_length=minimum, json_schema_extra={"maxItems": maximum})


def _wished_length(minimum: int, maximum: int) -> object:
    """Ask for a list of some length. One of another length is still taken."""
    return Field(json_schema_extra={"minItems": minimum, "maxItems": maximum})


# The roles' replies. A class's name and docstring go into its schema, and so into the request and its journal
# key. Renaming one or giving it a docstring would make a resumed run pay for these calls again.


class _Reply(BaseModel):
    # The schema asks for every field, and a reply that leaves out one with a default is still taken.
    model_config = ConfigDict(
        json_schema_extra=lambda schema: schema.update(required=[*schema["properties"]])
    )


class NewTask(_Reply):
    desc: str
    difficulty: Difficulty
    check: str | None


class Planned(NewTask):
    value: int
    needs: list[int]
    asked_for: bool = True


class Plan(_Reply):
    plan: str
    tasks: Annotated[list[Planned], _length(1, MAX_PLANNED_TASKS)]


class Idea(_Reply):
    name: str
    idea: str
    pitfalls: str
    value: int = 0


class Ideas(_Reply):
    core_difficulty: str
    approaches: Annotated[list[Idea], _length(1, _MAX_APPROACHES)]


class Written(_Reply):
    description: str
    code: str


class Tests(_Reply):
    language: Language
    edge_cases: Annotated[list[Written], _wished_length(3, _MAX_EDGE_CASES)] = []
    properties: Annotated[list[Written], _wished_length(1, _MAX_PROPERTIES)] = []


class PlanChange(_Reply):
    reason: str
    action: Literal["add", "split", "reopen", "undo", "drop"]
    task: int | None = None
    new_tasks: Annotated[list[NewTask], _length(0, MAX_PARTS)] = []
    check: str | None = None


class Review(_Reply):
    root_cause: str
    wrong_assumption: str
    signal: str
    do_instead: str
    score: int
    difficulty: Difficulty
    findings: str
    abandon: bool = False


class Steering(Review):
    approaches: Annotated[list[Idea], _length(0, _MAX_APPROACHES)] = []
    plan_changes: list[PlanChange] = []


class FinalReview(_Reply):
    plan_changes: list[PlanChange] = []
    use_when: str = ""
    steps: list[str] = []
    avoid: list[str] = []


class Ruling(BaseModel):
    reason: str
    test_is: Literal["right", "wrong"]


class Comparison(BaseModel):
    defects_of_the_worse: Annotated[list[str], Field(json_schema_extra={"maxItems": 3})]
    better: Literal["A", "B", "unsure"]


async def propose_plan(workspace: Workspace, faults: Sequence[str] = ()) -> Plan | None:
    """Ask the planner for a plan. Given the `faults` of the state's plan, it revises that one."""
    return await _ask(workspace, "planner", Plan, reading=Change(), faults=faults)


async def ideate(workspace: Workspace, task: Task) -> None:
    """Add the ideator's approaches to a task."""
    state = workspace.state
    if task.ideations >= _MAX_IDEATIONS or "ideator" not in workspace.run.models:
        return
    new = []
    if reply := await _ask(workspace, "ideator", Ideas, reading=state.current.change, task=task):
        state.core_difficulty = prose(reply.core_difficulty) or state.core_difficulty
        new = add_approaches(workspace, task, reply.approaches)
    task.ideations += 1
    state.ideations += 1
    workspace.ledger.save(state)
    workspace.announce("ideate", "; ".join(approach.name for approach in new) or "No new approach.")


def add_approaches(workspace: Workspace, task: Task, ideas: Sequence[Idea]) -> list[Approach]:
    """Add ideas to a task's approaches, and return the new ones. One that it has already is valued anew."""
    state, new = workspace.state, []
    for proposed in ideas[:_MAX_APPROACHES]:
        name, idea = first_characters(prose(proposed.name), 60), clip(prose(proposed.idea), 1500)
        value, texts = max(0, min(proposed.value, MAX_VALUE)), {normalise(name), normalise(idea)}
        known = state.approaches_to(task)
        if same := [other for other in known if texts & {normalise(other.name), normalise(other.idea)}]:
            same[0].value = value
        elif name and idea:
            pitfalls = clip(prose(proposed.pitfalls), 1000)
            new.append(Approach(name=name, idea=idea, pitfalls=pitfalls, value=value, task=task.id))
            state.approaches.append(new[-1])
    return new


async def write_tests(
    workspace: Workspace, solutions: Sequence[Change] = (), risks: Sequence[str] = ()
) -> bool:
    """Add the tester's tests, unless the run is easy. Returns whether there are new ones.

    Given `solutions` that pass so far and the `risks` that their workers named, the tests aim at those.
    """
    state = workspace.state
    if state.difficulty == "easy" or state.test_rounds >= _MAX_TEST_ROUNDS:
        return False
    if "tester" not in workspace.run.models:
        return False
    patches = list(map(workspace.patch, solutions))
    if not workspace.interpreters:
        async with workspace.run.budget.on_time():
            workspace.interpreters = await try_interpreters(workspace.check)
    reply = await _ask(
        workspace,
        "tester",
        Tests,
        reading=Change(),
        solutions=patches,
        risks=risks,
        interpreters=workspace.interpreters,
    )
    new = _new_tests(reply, state.tests) if reply else []
    state.tests += new
    state.test_rounds += 1
    files = {file_name(test): File(test.code.encode(errors="replace")) for test in state.tests}
    workspace.ledger.save_files("tests", Change(files))
    workspace.ledger.save(state)
    workspace.record("tests", f"{count(len(new), 'test')} written.")
    return bool(new)


def _new_tests(reply: Tests, known: list[Test]) -> list[Test]:
    """Return the reply's tests, without repeats and without those that cannot fail."""
    by_code: dict[str, tuple[TestKind, str]] = {}
    by_code |= {test.code: ("edge case", test.description) for test in reply.edge_cases[:_MAX_EDGE_CASES]}
    by_code |= {test.code: ("property", test.description) for test in reply.properties[:_MAX_PROPERTIES]}
    new: list[Test] = []
    for code, (kind, description) in by_code.items():
        if all(code != test.code for test in known) and can_fail(reply.language, code):
            name, description = f"test_{len(known) + len(new) + 1}", first_characters(description, 300)
            new.append(
                Test(name=name, kind=kind, description=description, language=reply.language, code=code)
            )
    return new


async def review(
    workspace: Workspace,
    task: Task,
    approach: str,
    change: Change,
    report: str,
    feedback: str,
    *,
    steer: bool,
) -> Review | None:
    """Ask the manager why an attempt failed. With `steer`, a strong one replies with a `Steering`."""
    steer = steer and workspace.is_strong("manager")
    return await _ask(
        workspace,
        "manager",
        Steering if steer else Review,
        reading=change,
        task=task,
        checks=feedback,
        approach=approach,
        patch=workspace.patch(change),
        report=report,
        steer=steer,
    )


async def review_finally(workspace: Workspace) -> FinalReview | None:
    """Ask the manager whether the verified work is all that was asked for, and if so for its workflow."""
    change = workspace.state.current.change
    patch = workspace.patch(change)
    return await _ask(workspace, "manager", FinalReview, template="final_review", reading=change, patch=patch)


async def rule(workspace: Workspace, test: Test, output: str) -> Ruling | None:
    """Ask the judge whether a generated test is right. It sees neither the solution nor the test's author."""
    return await _ask(workspace, "judge", Ruling, template="ruling", test=test, output=output)


async def compare(workspace: Workspace, task: Task, first: Change, second: Change) -> Comparison | None:
    """Ask the judge which of two passing changes is better. `first` is A."""
    a, b = workspace.patch(first), workspace.patch(second)
    return await _ask(workspace, "judge", Comparison, template="comparison", task=task, first=a, second=b)


async def _ask(
    workspace: Workspace,
    role: str,
    reply_type: type[Reply],
    *,
    template: str | None = None,
    reading: Change | None = None,
    task: Task | None = None,
    checks: str | None = None,
    **values: object,
) -> Reply | None:
    """Ask a role. With `reading`, it sees the project with that change, and the output of `checks`."""
    if role not in workspace.run.models:
        return None
    state, model = workspace.state, _model_for(workspace, role, task)
    if checks is None:
        checks = state.current.feedback if reading == state.current.change else ""

    def prompt(project: str = "") -> Prompt:
        rendered = load_prompt(__package__, template or role).render(
            state=state,
            task=task,
            whole=WHOLE_TASK,
            notes=render_notes(state),
            project=project,
            checks=checks,
            experience=workspace.experience,
            **values,
        )
        return _explaining_masks(rendered)

    try:
        if reading is None:
            return await model.typed(prompt(), reply_type)
        with workspace.copies.fresh(reading, purpose="read", self_contained=False) as copy:
            toolbox = Toolbox.of(copy)
            part = task.desc if task and task.desc != WHOLE_TASK else state.task
            plan = (other.desc for other in state.tasks if not task)
            about, background = "\n".join([part, *plan]), "\n".join([state.task, state.check, checks])
            # A manager has the patch, and in a small context that leaves no room for the files.
            shows_files = model.profile.strong or role != "manager"
            project = overview(toolbox, about, background, model.profile) if shows_files else ""
            return await consult(model, toolbox, prompt(project), reply_type)
    except (UnusableReply, CaseFault) as error:
        workspace.run.emit(Caution(f"{error} The solve goes on without it."))
        return None


def _explaining_masks(prompt: Prompt) -> Prompt:
    """If something in a prompt is masked, say so, or the role would take the mask for a fault in the code."""
    *earlier, last = prompt.turns
    if MASK not in last.text:
        return prompt
    note = load_prompt(__package__, "masked").block("note", mask=MASK)
    return replace(prompt, turns=(*earlier, replace(last, text=f"{last.text}\n\n{note}")))


def _model_for(workspace: Workspace, role: str, task: Task | None) -> Model:
    """Return the model that plays a role.

    Ideas for a hard task come from another model than the worker's, which may have other blind spots.
    """
    models = workspace.run.models
    if role != "ideator" or workspace.problem.ideator_is_named or not task or task.difficulty != "hard":
        return models[role]
    own = models[role]
    worker = models.get("worker", own)
    able = (model for model in (own, *models.values()) if model.profile.strong or not own.profile.strong)
    return next((model for model in able if model.spec != worker.spec), own).playing(role)


def prose(text: str) -> str:
    """Return text on one line, without secrets and without code blocks."""
    return unwrapped(_CODE_BLOCK.sub("\n", mask(text)))
