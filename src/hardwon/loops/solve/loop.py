"""The method of `solve`: plan, do and verify one task at a time, and review. A small task skips the plan."""

from contextlib import nullcontext
from dataclasses import asdict

from hardwon.core.episode import Episode
from hardwon.core.errors import BudgetExhausted
from hardwon.evaluation.coding.regressions import save_regression_case
from hardwon.loops.solve import planning, verifier, workflows
from hardwon.loops.solve.attempts import Stuck, check_attempt, complete, work_on
from hardwon.loops.solve.ledger import PATCH, Ledger
from hardwon.loops.solve.resampling import find_small_task, resample
from hardwon.loops.solve.result import Reason, Solved
from hardwon.loops.solve.state import GREEN, Branch, State, Task
from hardwon.loops.solve.workers import run_worker
from hardwon.loops.solve.workspace import Problem, Workspace, is_document
from hardwon.run import Run
from hardwon.runs.events import Caution, Notice
from hardwon.sandbox.check import SHORT_OUTPUT
from hardwon.sandbox.copies import copies_of
from hardwon.sandbox.shortening import shortened

RESERVE = 0.15
"""The share of the budget that is reserved for the last worker."""

_MAX_DOCUMENTS_NAMED = 5


async def solve_problem(run: Run, problem: Problem) -> Solved:
    """Continue from the project's ledger, work until the checks pass, and hand over the best change."""
    with (
        copies_of(problem.root, run.database.folder, problem.within) as copies,
        Ledger(copies.original, problem.task, run.redact).locked() as ledger,
    ):
        if earlier := ledger.read(problem.task, problem.check):
            workspace = Workspace(run, problem, copies, ledger, earlier)
            if await verifier.is_already_applied(workspace):
                detail = "The project holds this solution, and the checks pass."
                return _finish(workspace, "already applied", detail)
        state = _starting_state(run, problem, ledger, earlier)
        workspace = Workspace(run, problem, copies, ledger, state)
        try:
            reason, detail = await _work_until_verified(workspace)
        finally:
            ledger.save_solution(state)
        return _finish(workspace, reason, detail)


async def _work_until_verified(workspace: Workspace) -> tuple[Reason, str]:
    """Run the phases in order. Returns why the work ended, as a word and as a sentence."""
    state = workspace.state
    ending: tuple[Reason, str] = "iterations", "The iterations ran out."
    small = None
    try:
        await _verify_earlier_work(workspace)
        if small := find_small_task(workspace):
            with workspace.run.budget.holding_back(RESERVE) if small.team_follows else nullcontext():
                await resample(workspace, small)
        if not small or small.team_follows:
            with workspace.run.budget.holding_back(RESERVE):
                await _work_as_a_team(workspace)
    except BudgetExhausted as error:
        ending = "budget", str(error)
    except Stuck as stuck:
        ending = stuck.reason, str(stuck)
    try:
        may_try = ending[0] in ("iterations", "budget") and (not small or small.team_follows)
        if may_try and not _is_solved(workspace):
            await _make_last_attempt(workspace)
    except BudgetExhausted as error:
        ending = "budget", str(error)
    if _is_solved(workspace):
        state.best = state.current
        return "verified", _what_was_verified(workspace)
    if state.best.score == GREEN and state.unfinished:
        return ending[0], f"{ending[1]} The checks pass, but not every task is done."
    return ending


async def _work_as_a_team(workspace: Workspace) -> None:
    """Plan, and work on one task at a time, until none is left and the manager finds nothing missing."""
    await planning.plan(workspace)
    while True:
        while task := await _next_task(workspace):
            await work_on(workspace, task)
        if not await planning.review_finished_work(workspace):
            return


def _is_solved(workspace: Workspace) -> bool:
    return workspace.state.all_done and verifier.is_verified(workspace)


def _what_was_verified(workspace: Workspace) -> str:
    """Say that the checks pass, and what they may have missed."""
    state = workspace.state
    sentences = ["The checks pass." if len(state.tasks) == 1 else "Every task is done, and the checks pass."]
    if state.test_rounds and not state.live_tests:
        sentences.append("The tester gave no test that could be used, so read the patch.")
    untouched = workspace.files_named_in(state.task) - state.current.change.files.keys()
    if documents := sorted(filter(is_document, untouched))[:_MAX_DOCUMENTS_NAMED]:
        sentences.append(f"The task names {', '.join(documents)}, which the patch does not change.")
    return " ".join(sentences)


def _starting_state(run: Run, problem: Problem, ledger: Ledger, earlier: State | None) -> State:
    """Return the ledger's state if it still fits the project and the check, and otherwise start a new one."""
    state = State(task=problem.task, check=problem.check)
    if earlier and (earlier.task, earlier.check) != (problem.task, problem.check):
        run.emit(Notice("Starting a new ledger, because the check has changed."))
    elif earlier and (changed := ledger.files_changed_since(earlier)):
        run.emit(Notice(f"Starting again, because {changed[0]} has changed. The reflections are kept."))
        state.reflections = earlier.reflections
    elif earlier:
        return earlier
    ledger.clear()
    ledger.save(state)
    return state


async def _verify_earlier_work(workspace: Workspace) -> None:
    """Run the check on the untouched project, and verify again what an earlier run left in the ledger."""
    run, state = workspace.run, workspace.state
    baseline = await verifier.baseline(workspace)
    workspace.passed_before = baseline.check.green
    if workspace.passed_before:
        run.emit(
            Caution("The check already passes before any work, so it cannot show that the task is done.")
        )
    best, current = state.best.change, state.current.change
    if best and state.tasks:
        run.emit(Notice(f"Resuming from the ledger {workspace.ledger.name}."))
    at_best = await verifier.verify(workspace, best, so_far=True) if best else baseline
    state.best = at_best.scored()
    if current == best or (at_best.green and state.tasks and _check_shows_the_rest(state)):
        verifier.adopt(workspace, at_best)
    else:
        at_current = await verifier.verify(workspace, current, so_far=True) if current else baseline
        verifier.adopt(workspace, at_current)
    if not _is_solved(workspace):
        state.reopen()


def _check_shows_the_rest(state: State) -> bool:
    return all(task.shown_by_check for task in state.unfinished)


async def _next_task(workspace: Workspace) -> Task | None:
    """Choose the next task. If all are done and the checks still fail, that becomes a task of its own."""
    state = workspace.state
    await _credit_earlier_work(workspace)
    await verifier.run_later_tests(workspace)
    if state.nothing_to_work_on and state.current.score < GREEN:
        state.add_whole_task(state.difficulty)
    workspace.ledger.save(state)
    return state.next_task()


async def _credit_earlier_work(workspace: Workspace) -> None:
    """Mark the tasks as done that a check shows to be done by the work on others."""
    state = workspace.state
    if not state.current.change:
        return
    tasks = [task for task in state.unfinished if not task.reopened]
    own = await verifier.run_own_checks(workspace, tasks, state.current.change)
    shown = [task for task, result in own if result.green]
    if state.current.score == GREEN:
        shown += (task for task in tasks if task.shown_by_check and not task.check)
    for task in shown:
        task.status, task.branches, task.revision = "done", [], state.revision
        task.result = "Its check passes with the work on other tasks."
        workspace.record("verify", f"Task {task.id} is done. {task.result}")


async def _make_last_attempt(workspace: Workspace) -> None:
    """Let one more worker get as far as it can with all that is left."""
    state = workspace.state
    start = state.furthest
    attempt = await run_worker(workspace, None, Branch(approach="whatever gets furthest", at=start))
    state.attempts += 1
    workspace.last_report = attempt.report.text
    if attempt.change == start.change and (start.score < GREEN or start.change == state.current.change):
        return
    if not (checked := await check_attempt(workspace, attempt, None)).verdict.green:
        return
    left = state.unfinished or [state.add_whole_task(state.difficulty)]
    own = await verifier.run_own_checks(workspace, left, checked.verdict.change)
    # One change cannot show that it has done each of several tasks. Only their own checks can.
    if len(left) == 1 and all(result.green for _, result in own):
        complete(workspace, left[0], checked)
    else:
        verifier.adopt(workspace, checked.verdict)
        await _credit_earlier_work(workspace)


def _finish(workspace: Workspace, reason: Reason, detail: str) -> Solved:
    """Apply the change if the user asked for that, and build and store the result."""
    state, ledger, change = workspace.state, workspace.ledger, workspace.state.best.change
    solved = reason in ("verified", "already applied")
    applying = workspace.config.apply and reason == "verified"
    conflicts = workspace.original.conflicts(change) if applying else []
    if applying and not conflicts:
        workspace.original.apply(change)
    unsolved = [f"Task {task.id} is not done: {task.desc}" for task in state.unfinished]
    if not solved:
        last_report = workspace.last_report and f"The last worker says: {workspace.last_report}"
        unsolved += filter(None, [shortened(state.best.feedback, 2 * SHORT_OUTPUT), last_report])
    result = Solved(
        run=workspace.run.id,
        solved=solved,
        reason=reason,
        detail=detail,
        ledger=str(ledger.path),
        patch=str(ledger.path / PATCH) if change else None,
        files=list(change.files),
        unsolved="\n".join(unsolved),
        applied=reason == "already applied" or (applying and not conflicts),
        conflicts=conflicts,
        passed_before=workspace.passed_before,
        attempts=len(workspace.steps),
        struck_tests=len(state.tests) - len(state.live_tests),
        lessons=workspace.problem.guidance.ids,
        usage=workspace.run.usage,
        stopped=detail if reason == "budget" else None,
        refused=workspace.run.refusals.cases,
        dropped=[
            f"Task {task.id} was dropped: {task.desc} ({task.result})"
            for task in state.removed
            if not task.parts
        ],
    )
    _store(workspace, result)
    return result


def _store(workspace: Workspace, result: Solved) -> None:
    """Store the result, and what later runs can learn from: a workflow, an episode and a coding case."""
    run, problem, change = workspace.run, workspace.problem, workspace.state.best.change
    did_work = bool(workspace.steps) or workspace.reviewed or not result.solved
    failure = None if result.solved else result.detail
    if (
        did_work
        and (result.solved or not result.refused)
        and (obstacle := workflows.append(problem.root, workspace.state, failure, run.redact))
    ):
        run.emit(Caution(f"Nothing was added to {problem.root / workflows.FILE}: {obstacle}."))
    with run.database.writing():
        if did_work and not run.why_withheld and not result.refused:
            episode = Episode(
                problem.task,
                workspace.patch(change, run.redact),
                float(result.solved),
                result.unsolved,
                steps=tuple(workspace.steps),
                lessons=tuple(result.lessons),
            )
            run.store.save_episode(run.id, episode)
        if result.reason == "verified" and (folder := run.database.folder):
            save_regression_case(
                folder, problem.task, problem.check, workspace.original, problem.within, change, run.redact
            )
        run.finish(asdict(result), status="out of budget" if result.stopped else "done")
