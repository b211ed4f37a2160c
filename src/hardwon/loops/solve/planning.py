"""The plan: making it, trying its checks, and the manager's changes to it, within fixed limits."""

import re
from collections.abc import Sequence

from hardwon.core.text import clip, count
from hardwon.loops.solve import roles, verifier
from hardwon.loops.solve.roles import MAX_PARTS, MAX_PLANNED_TASKS, NewTask, Plan, PlanChange, prose
from hardwon.loops.solve.state import GREEN, State, Task, Workflow, first_characters
from hardwon.loops.solve.workspace import Workspace
from hardwon.runs.events import Caution
from hardwon.sandbox.change import Change
from hardwon.store.terms import terms

FINAL_REVIEWS = 3
"""How often the manager may review the finished work."""

_MAX_TASKS, _MAX_PLAN_CHANGES, _MAX_REOPENINGS = 12, 8, 2
_MAX_PLAN_LENGTH, _MAX_PLAN_SENTENCES, _MAX_TASK_LENGTH = 4000, 6, 1500
_MAX_STEPS, _MAX_WARNINGS = 6, 3
_SAME_TASK = 0.8
"""Two descriptions that share this much of their words are of one task."""
_DEFAULT_PLAN = (
    "One worker takes the whole task. The check judges its change. A failure goes to the next worker."
)


class _Refused(Exception):
    """A change of the plan is outside the manager's limits."""


async def plan(workspace: Workspace) -> None:
    """Have the planner split the work into tasks, unless the ledger has tasks already."""
    state = workspace.state
    if state.tasks:
        untried = [task for task in state.unfinished if task.shown_by_check]
        _remove_checks(workspace, await _faulty_checks(workspace, untried, Change()))
    else:
        try:
            await _make_plan(workspace)
        except BaseException:
            state.tasks = []  # A plan whose checks have not been tried must not reach the ledger.
            raise
    for task in state.tasks:
        task.difficulty = workspace.config.difficulty or task.difficulty
    workspace.ledger.save(state)
    workspace.announce("plan", f"{count(len(state.tasks), 'task')}; the hardest is {state.difficulty}.")


async def _make_plan(workspace: Workspace) -> None:
    """Take the planner's plan. If a check in it can show nothing, the planner revises the plan once."""
    state = workspace.state
    state.final_reviews = FINAL_REVIEWS
    if not (reply := await roles.propose_plan(workspace)):
        state.plan = _DEFAULT_PLAN
        state.add_whole_task("medium")
        return
    _take_plan(state, reply)
    if faults := await _faulty_checks(workspace, state.tasks, Change()):
        sentences = [f"The check of task {task.id} {fault}." for task, fault in faults]
        workspace.record("plan", f"{' '.join(sentences)} The plan is being revised.")
        if reply := await roles.propose_plan(workspace, sentences):
            _take_plan(state, reply)
            faults = await _faulty_checks(workspace, state.tasks, Change())
        _remove_checks(workspace, faults)


def _take_plan(state: State, reply: Plan) -> None:
    state.tasks = []
    for planned in reply.tasks[:MAX_PLANNED_TASKS]:
        task = _new_task(state.next_id, planned)
        task.value, task.asked_for = max(1, min(planned.value, 5)), planned.asked_for
        task.needs = [needed for needed in planned.needs if 0 < needed < task.id]
        state.tasks.append(task)
    sentences = re.split(r"(?<=[.!?])\s+", prose(reply.plan))
    state.plan = clip(" ".join(sentences[:_MAX_PLAN_SENTENCES]), _MAX_PLAN_LENGTH - 1)


def _new_task(id: int, new: NewTask) -> Task:
    desc = clip(prose(new.desc), _MAX_TASK_LENGTH)
    return Task(id=id, desc=desc, difficulty=new.difficulty, check=_command(new.check), shown_by_check=False)


def _command(check: str | None) -> str | None:
    return (check or "").replace("\0", "").strip() or None


async def _faulty_checks(workspace: Workspace, tasks: Sequence[Task], on: Change) -> list[tuple[Task, str]]:
    """Try the tasks' checks before their work is done. Returns those that can show nothing, and why."""
    return [
        (task, f"cannot run: {result.cannot_run}" if result.cannot_run else "passes before the task is done")
        for task, result in await verifier.run_own_checks(workspace, tasks, on)
        if result.green or result.cannot_run
    ]


def _remove_checks(workspace: Workspace, faults: Sequence[tuple[Task, str]]) -> None:
    for task, fault in faults:
        verifier.remove_check(workspace, task, fault)


async def review_finished_work(workspace: Workspace) -> bool:
    """Have the manager read the work once it passes all checks. Returns whether it has found more to do.

    If it has not, its workflow is kept, and the tasks that needed no change are dropped.
    """
    state = workspace.state
    finished = state.current.score == GREEN and state.nothing_to_work_on
    if not (finished and state.final_reviews and workspace.is_strong("manager")):
        return False
    workspace.reviewed = True
    if not (review := await roles.review_finally(workspace)):
        state.final_reviews = 0
        return False
    await change_plan(workspace, review.plan_changes)
    state.final_reviews = state.final_reviews - 1 if state.pending else 0
    if objections := [change.reason for change in review.plan_changes if change.action != "drop"]:
        if not state.pending:
            objection = first_characters(prose(" ".join(objections)), 600)
            workspace.run.emit(Caution(f"The manager objects, but cannot change the plan: {objection}"))
        return bool(state.pending)
    for task in state.unfinished:
        _remove(
            state, task, "Its worker found nothing left to change, and the manager found nothing missing."
        )
        workspace.record("plan", f"Task {task.id} is dropped. {task.result}")
    if steps := _sentences(review.steps)[:_MAX_STEPS]:
        avoid = _sentences(review.avoid)[:_MAX_WARNINGS]
        state.workflow = Workflow(
            use_when=first_characters(prose(review.use_when), 300), steps=steps, avoid=avoid
        )
    workspace.announce("finalise", "The manager has read the change, and finds nothing missing.")
    return False


def _sentences(texts: Sequence[str]) -> list[str]:
    return [first_characters(text, 300) for text in map(prose, texts) if text]


async def change_plan(
    workspace: Workspace, changes: Sequence[PlanChange], failing: Task | None = None
) -> bool:
    """Make those of the manager's changes that are within its limits. Returns whether there were any.

    The `failing` task, whose attempt led to them, waits for the tasks that they add or reopen.
    """
    state = workspace.state
    changes_before, pending_before = state.plan_changes, {task.id for task in state.pending}
    for change in changes[:_MAX_PLAN_CHANGES]:
        reason = clip(prose(change.reason), _MAX_TASK_LENGTH)
        try:
            outcome = await _make_change(workspace, change, reason)
        except _Refused as refusal:
            target = "a task" if change.action == "add" else f"task {change.task}"
            text = f"The manager may not {change.action} {target}: {refusal}."
            state.add_finding(text)
            workspace.record("plan", text)
        else:
            state.plan_changes += 1
            workspace.record("plan", f"{outcome} {reason}")
    new = [task for task in state.pending if task.id not in pending_before]
    if failing and failing in state.pending and new:
        failing.needs += [task.id for task in new if failing.id not in task.needs]
        failing.iterations = 0
    return state.plan_changes > changes_before


async def _make_change(workspace: Workspace, change: PlanChange, reason: str) -> str:
    """Make one change, and say what has happened. Raises `_Refused`, and then nothing has."""
    state = workspace.state
    if state.plan_changes >= _MAX_PLAN_CHANGES:
        raise _Refused(f"the plan has been changed {_MAX_PLAN_CHANGES} times")
    if change.action == "add":
        added = await _new_tasks(workspace, change.new_tasks, state.tasks)
        for task in added:
            task.asked_for = False
        state.tasks += added
        return " ".join(f"Task {task.id} is added: {task.desc}" for task in added)
    if not (named := [task for task in state.tasks if task.id == change.task]):
        raise _Refused("the plan has no such task")
    if change.action == "split":
        return await _split(workspace, named[0], change.new_tasks, reason)
    if change.action == "drop":
        return _drop(state, named[0], reason)
    return await _reopen(workspace, named[0], change, reason)


async def _new_tasks(workspace: Workspace, proposed: Sequence[NewTask], others: Sequence[Task]) -> list[Task]:
    """Make tasks of the manager's, whose checks fail on the work so far and which repeat none of `others`."""
    state = workspace.state
    described = [new for new in proposed if prose(new.desc)][:MAX_PARTS]
    tasks = [_new_task(id, new) for id, new in enumerate(described, state.next_id)]
    if not tasks:
        raise _Refused("it described no new task")
    if len(state.tasks) + len(state.removed) + len(tasks) > _MAX_TASKS:
        raise _Refused(f"a plan has up to {_MAX_TASKS} tasks")
    for number, task in enumerate(tasks):
        task.difficulty = workspace.config.difficulty or task.difficulty
        if same := [other for other in (*others, *tasks[:number]) if _is_same(task.desc, other.desc)]:
            raise _Refused(f"that would repeat task {same[0].id}")
    _remove_checks(workspace, await _faulty_checks(workspace, tasks, state.current.change))
    return tasks


def _is_same(first: str, second: str) -> bool:
    a, b = set(terms(first)), set(terms(second))
    return len(a & b) >= _SAME_TASK * len(a | b)


async def _split(workspace: Workspace, task: Task, proposed: Sequence[NewTask], reason: str) -> str:
    """Replace a task by parts that are done in order. With one part, this rewrites the task or its check."""
    state = workspace.state
    if task.status == "done":
        raise _Refused("it is done")
    parts = await _new_tasks(workspace, proposed, [other for other in state.tasks if other is not task])
    if not parts[-1].check:
        parts[-1].check = task.check  # A split must not be a way round a check.
    if len(parts) == 1 and parts[0].check == task.check and _is_same(parts[0].desc, task.desc):
        raise _Refused("that would repeat it")
    for part in parts:
        part.value, part.asked_for = task.value, task.asked_for
        part.needs = [*task.needs, task.id, *task.parts]
        task.parts.append(part.id)
    for other in state.tasks:
        other.needs += task.parts if task.id in other.needs else []
    at = state.tasks.index(task)
    state.tasks[at:at] = parts
    _remove(state, task, reason)
    return f"Task {task.id} is replaced by {', '.join(f'task {id}' for id in task.parts)}."


def _drop(state: State, task: Task, reason: str) -> str:
    if task.status == "done":
        raise _Refused("it is done")
    if task.asked_for and not task.unchanged:
        raise _Refused("the user has asked for it")
    if len(state.tasks) == 1:
        raise _Refused("it is the only task")
    _remove(state, task, reason)
    return f"Task {task.id} is dropped."


def _remove(state: State, task: Task, reason: str) -> None:
    task.result, task.branches = reason, []
    state.tasks.remove(task)
    state.removed.append(task)


async def _reopen(workspace: Workspace, task: Task, change: PlanChange, reason: str) -> str:
    """Give a finished task to a worker again. To undo it, its files are first put back."""
    state = workspace.state
    if task.status != "done" and not task.unchanged:
        raise _Refused("it is not done")
    if len(task.reopened) >= _MAX_REOPENINGS:
        raise _Refused(f"it has been reopened {_MAX_REOPENINGS} times")
    undone = _built_on(state, task) if change.action == "undo" and task.replaced else []
    files = dict(state.current.change.files)
    for other in reversed(undone):
        files |= other.replaced.files
    work = Change({name: file for name, file in files.items() if file != workspace.original.file(name)})
    if command := _command(change.check):
        trial = task.model_copy(update={"check": command})
        _remove_checks(workspace, await _faulty_checks(workspace, [trial], state.current.change))
        task.check = trial.check or task.check
    task.reopened.append(reason)
    task.shown_by_check = False
    for other in undone or [task]:
        other.start_again()
    if not undone:
        return f"Task {task.id} is reopened."
    for other in undone:
        other.replaced = Change()
        other.needs += [task.id] if other is not task else []
    await verifier.go_back_to(workspace, work)
    return f"The work of {', '.join(f'task {other.id}' for other in undone)} is undone."


def _built_on(state: State, task: Task) -> list[Task]:
    """Return a task and the later ones that need it or changed the same files, in the order of their work."""
    found = [task]
    for later in sorted(state.tasks, key=lambda other: other.revision):
        if later.revision > task.revision and any(
            earlier.id in later.needs or earlier.replaced.files.keys() & later.replaced.files.keys()
            for earlier in found
        ):
            found.append(later)
    return found
