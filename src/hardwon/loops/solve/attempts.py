"""The work on one task: choose approaches, let workers try them, verify, and have the manager steer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from hardwon.core.data import digest
from hardwon.core.errors import BudgetExhausted
from hardwon.core.masking import mask
from hardwon.core.tasks import parallel_map
from hardwon.core.text import clip
from hardwon.loops.solve import planning, roles, verifier
from hardwon.loops.solve.result import Reason
from hardwon.loops.solve.state import ITERATIONS, Branch, Reflection, State, Task, first_characters, unwrapped
from hardwon.loops.solve.verifier import Verdict
from hardwon.loops.solve.workers import Attempt, Race
from hardwon.loops.solve.workspace import RACERS, Workspace
from hardwon.sandbox.change import Change

_DIRECT_APPROACH = "the direct approach"
_FAILURES_BEFORE_RACING = 2
_MAX_REPEATS = 2
"""After this many iterations in a row that bring only changes which have failed before, the run ends."""
_MAX_ADVICE_LENGTH = 2000


class Stuck(Exception):
    """More iterations cannot help, so the run ends."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass(frozen=True)
class Checked:
    """An attempt, and what the checks say of it."""

    attempt: Attempt
    verdict: Verdict

    @property
    def feedback(self) -> str:
        """Why it failed, for the manager and the next worker."""
        return f"{self.attempt.remarks}\n{self.verdict.feedback}".strip() or self.verdict.summary


async def work_on(workspace: Workspace, task: Task) -> None:
    """Make attempts at a task until it is done, its iterations or approaches run out, or the plan changes."""
    state = workspace.state
    failures: list[Checked] = []
    while task.iterations < ITERATIONS[task.difficulty] and (branches := await _choose(workspace, task)):
        briefs = [_brief_hash(state, task, branch) for branch in branches]
        if briefs == [branch.last_brief for branch in branches]:
            raise Stuck("stalled", f"Task {task.id} would get the same approach and reflections once more.")
        refused_before = _all_refused(failures)
        winner, failures = await _find_winner(workspace, task, branches)
        if refused_before and not winner and _all_refused(failures):
            raise Stuck("blocked", f"The provider keeps refusing the worker. {failures[-1].attempt.remarks}")
        reviews = [] if winner else await _review(workspace, task, failures)
        task.iterations += 1
        state.attempts += 1
        if winner:
            complete(workspace, task, winner)
            return
        for branch, brief in zip(branches, briefs, strict=True):
            branch.last_brief = brief
        if await _steer(workspace, task, reviews):
            return
        workspace.ledger.save(state)
    task.status = "failed"
    signals = [reflection.signal for reflection in state.reflections if reflection.task == task.id]
    task.result = signals[-1] if signals else "No approach was left."


async def check_attempt(workspace: Workspace, attempt: Attempt, task: Task | None) -> Checked:
    """Verify an attempt, and record it as a step."""
    verdict = await verifier.verify(workspace, attempt.change, task)
    workspace.state.update_best(verdict.scored())
    workspace.steps.append(
        {
            "task": task and task.desc,
            "approach": attempt.branch.approach,
            "report": attempt.report.text,
            "files": list(verdict.change.files),
            "checks": "green" if verdict.green else verdict.summary,
        }
    )
    return Checked(attempt, verdict)


def complete(workspace: Workspace, task: Task, winner: Checked) -> None:
    """Record that an attempt has completed a task, or that its worker found nothing left to change."""
    state, report = workspace.state, winner.attempt.report
    before, after = state.current.change.files, winner.verdict.change.files
    task.branches = []
    if before == after and not task.check and not task.shown_by_check:
        task.status, task.unchanged = "failed", True
        task.result = first_characters(f"Its worker changed nothing. {report.changes}", 300)
        workspace.record("verify", f"The worker of task {task.id} found nothing left to change.")
        return
    original = workspace.original.file
    then = {name: before.get(name, original(name)) for name in {*before, *after}}
    replaced = {name: file for name, file in then.items() if file != after.get(name, original(name))}
    verifier.adopt(workspace, winner.verdict)
    task.status, task.unchanged = "done", False
    # Undoing a task that was reopened goes back to before its first change.
    task.revision = task.revision if task.replaced else state.revision
    task.replaced = Change({**replaced, **task.replaced.files})
    task.result = first_characters(f"{winner.attempt.branch.approach}: {report.changes}".rstrip(": "), 300)
    task.risks = list(report.risks)
    unshown = "" if task.check or task.shown_by_check else " It has no check of its own to show that."
    workspace.record("verify", f"Task {task.id} is done.{unshown}")


async def _choose(workspace: Workspace, task: Task) -> list[Branch]:
    """Choose the most valuable of the open branches and the untried approaches. Ties go to an open branch."""
    state = workspace.state
    needs_ideas = task.difficulty != "easy" and not task.ideations and not state.approaches_to(task)
    if needs_ideas or not _options(state, task):
        await roles.ideate(workspace, task)
    if not state.test_rounds:
        await roles.write_tests(workspace)
    racing = task.difficulty == "hard" or task.iterations >= _FAILURES_BEFORE_RACING
    chosen = _options(state, task)[: len(RACERS) if racing and task.difficulty != "easy" else 1]
    if not chosen and task.difficulty != "easy" and "ideator" not in workspace.run.models:
        chosen = [Branch(approach=f"fresh start {len(task.branches)}", at=state.current)]
    for branch in chosen:
        if branch not in task.branches:
            _save_checkpoint(workspace, task)
            task.branches.append(branch)
    return chosen


def _options(state: State, task: Task) -> list[Branch]:
    """Return the open branches, and a new one for each untried approach, the most valuable first."""
    values = {approach.name: approach.value for approach in state.approaches_to(task)}
    tried = {branch.approach for branch in task.branches}
    untried = [Branch(approach=name, at=state.current) for name in values or [_DIRECT_APPROACH]]
    options = [branch for branch in task.branches if branch.open]
    options += (branch for branch in untried if branch.approach not in tried)

    def worth(branch: Branch) -> tuple[int, bool, tuple[int, int]]:
        value = values.get(branch.approach, 0) if branch.value is None else branch.value
        return value, branch.approach in tried, branch.at.rank

    return sorted(options, key=worth, reverse=True)


def _save_checkpoint(workspace: Workspace, task: Task) -> None:
    """Save every file that has been touched so far, as the next approach will find it."""
    state = workspace.state
    touched = {name for branch in task.branches for name in branch.at.change.files}
    files = {name: workspace.original.file(name) for name in touched} | dict(state.current.change.files)
    state.checkpoints += 1
    workspace.ledger.save_files(f"cp-{state.checkpoints}", Change(files))


def _brief_hash(state: State, task: Task, branch: Branch) -> str:
    """Hash the parts of a brief that could lead a worker to something new."""
    reflections = [reflection.model_dump() for reflection in state.reflections if reflection.task == task.id]
    return digest(branch.approach, reflections)


async def _find_winner(
    workspace: Workspace, task: Task, branches: Sequence[Branch]
) -> tuple[Checked | None, list[Checked]]:
    """Race the branches. Returns the best attempt that completes the task, if any, and the failed ones."""
    checked: list[Checked] = []
    winner = None
    async with Race(workspace, task, branches) as race:
        while not winner and (attempt := await race.next_attempt()):
            checked.append(await check_attempt(workspace, attempt, task))
            if not _completes(workspace, task, checked[-1]):
                continue
            if "judge" in workspace.run.models:
                checked += [await check_attempt(workspace, late, task) for late in await race.stragglers()]
            winner, checked = await _choose_winner(workspace, task, checked)
    failures = [entry for entry in checked if not _completes(workspace, task, entry)]
    if winner:
        for failure in failures:
            workspace.state.add_finding(
                f"{failure.attempt.branch.approach} failed: {failure.verdict.summary}"
            )
        for branch in branches:
            if all(entry.attempt.branch is not branch for entry in checked):
                workspace.state.add_finding(f"{branch.approach} was overtaken unchecked.")
    return winner, failures


async def _choose_winner(
    workspace: Workspace, task: Task, checked: Sequence[Checked]
) -> tuple[Checked | None, list[Checked]]:
    """Choose among the attempts that pass. Returns the winner, and all attempts with their latest verdicts.

    If the judge is unsure, the report is incomplete, the run is hard or it has no generated test, the tester
    first writes tests that aim at these very solutions. That is left for the last task, since no other has
    to pass them.
    """
    state = workspace.state
    passing = [entry for entry in checked if _completes(workspace, task, entry)]
    favourite, has_new_tests = passing[0], False
    with suppress(BudgetExhausted):  # An attempt that passes is not lost for want of a second opinion.
        favourite, in_doubt = await _judge(workspace, task, passing)
        needs_more = in_doubt or not favourite.attempt.report.complete or state.difficulty == "hard"
        if (needs_more or not state.live_tests) and state.is_last(task):
            solutions = [entry.verdict.change for entry in _distinct(passing)]
            risks = [risk for entry in passing for risk in entry.attempt.report.risks]
            has_new_tests = await roles.write_tests(workspace, solutions, risks)
    if not has_new_tests:
        return favourite, list(checked)
    latest = [entry for entry in checked if entry not in passing]
    for entry in sorted(passing, key=lambda entry: entry is not favourite):
        latest.append(replace(entry, verdict=await verifier.verify(workspace, entry.attempt.change, task)))
        state.update_best(latest[-1].verdict.scored())
    return next((entry for entry in latest if _completes(workspace, task, entry)), None), latest


async def _judge(workspace: Workspace, task: Task, passing: Sequence[Checked]) -> tuple[Checked, bool]:
    """Compare passing attempts in pairs. Returns the judge's favourite, and whether it was ever unsure."""
    best, *others = _distinct(passing)
    in_doubt = False
    for other in others:
        comparison = await roles.compare(workspace, task, best.verdict.change, other.verdict.change)
        if not comparison:
            continue
        if comparison.better == "unsure":
            in_doubt = True
            continue
        best, worse = (best, other) if comparison.better == "A" else (other, best)
        won, lost = best.attempt.branch.approach, worse.attempt.branch.approach
        defects = first_characters(" ".join(comparison.defects_of_the_worse), 600)
        workspace.record("judge", f"Both pass, and {won} is better than {lost}. {defects}".strip())
        workspace.state.add_finding(f"Defects of one attempt at {lost}: {defects}" if defects else "")
    return best, in_doubt


def _distinct(attempts: Sequence[Checked]) -> list[Checked]:
    """Return the first attempt that made each change."""
    by_change: dict[str, Checked] = {}
    for entry in attempts:
        by_change.setdefault(entry.verdict.change.id, entry)
    return list(by_change.values())


def _completes(workspace: Workspace, task: Task, checked: Checked) -> bool:
    """Whether an attempt completes its task.

    The last task has to pass all checks. An earlier one has to pass its own check, and break nothing.
    """
    state, verdict = workspace.state, checked.verdict
    if verdict.task_check and not verdict.task_check.green:
        return False
    if not (verdict.green if state.is_last(task) else verdict.breaks_nothing):
        return False
    if verdict.change != state.current.change:
        return bool(verdict.change)
    # A worker may rightly find that earlier work has done its part, unless that names an untouched file.
    untouched = workspace.files_named_in(task.desc) - verdict.change.files.keys()
    return bool(verdict.change) and not (task.reopened or checked.attempt.remarks or untouched)


def _all_refused(failures: Sequence[Checked]) -> bool:
    return bool(failures) and all(failure.attempt.refused for failure in failures)


async def _review(
    workspace: Workspace, task: Task, failures: Sequence[Checked]
) -> list[tuple[Checked, roles.Review | None]]:
    """Have the manager review the failed attempts, all at once. It steers only in its review of the best."""
    best = max(failures, key=lambda failure: failure.verdict.scored().rank)

    async def review(failure: Checked) -> tuple[Checked, roles.Review | None]:
        approach, report = failure.attempt.branch.approach, failure.attempt.report.text
        return failure, await roles.review(
            workspace, task, approach, failure.verdict.change, report, failure.feedback, steer=failure is best
        )

    jobs = workspace.run.jobs("manager") if "manager" in workspace.run.models else 1
    return await parallel_map(review, failures, jobs)


async def _steer(
    workspace: Workspace, task: Task, reviews: Sequence[tuple[Checked, roles.Review | None]]
) -> bool:
    """Act on the reviews of an iteration that has failed. Returns whether the plan has changed."""
    all_repeats = all(failure.verdict.change.id in task.failed_changes for failure, _ in reviews)
    task.repeats = task.repeats + 1 if all_repeats else 0
    for failure, review in reviews:
        _reflect(workspace, task, failure, review)
    for _, review in reviews:
        if isinstance(review, roles.Steering):
            roles.add_approaches(workspace, task, review.approaches)
            if await planning.change_plan(workspace, review.plan_changes, task):
                return True
    for failure, _ in reviews:
        if blocker := failure.attempt.report.blocker:
            obstacle = first_characters(blocker, 400)
            raise Stuck("blocked", f"A worker reports an obstacle that only you can remove: {obstacle}")
    if task.repeats >= _MAX_REPEATS:
        raise Stuck("stalled", f"The workers of task {task.id} keep making changes that have failed before.")
    return False


def _reflect(workspace: Workspace, task: Task, failure: Checked, review: roles.Review | None) -> None:
    """Update a failed attempt's branch and the notes."""
    state, branch, verdict = workspace.state, failure.attempt.branch, failure.verdict
    value = max(0, min(review.score, roles.MAX_VALUE)) if review else None
    scored = verdict.scored(1 if value is None else value).model_copy(update={"feedback": failure.feedback})
    if (reflection := _reflection(task, failure, review)) not in state.reflections:
        state.reflections.append(reflection)
    passes_more = scored.rank > branch.at.rank and (review or verdict.measures_progress)
    looks_closer = value is not None and branch.value is not None and value > branch.value
    branch.idle = 0 if passes_more or (looks_closer and scored.rank >= branch.at.rank) else branch.idle + 1
    if scored.rank >= branch.at.rank:
        branch.at = scored
    state.update_best(scored)
    if verdict.change.id in task.failed_changes:
        branch.abandoned = True
    else:
        task.failed_changes.append(verdict.change.id)
    if review:
        branch.value = value
        state.replace_findings(review.findings)
        task.difficulty = workspace.config.difficulty or review.difficulty
        if review.abandon:
            branch.abandoned = True
            workspace.record("plan", f"The manager abandons {branch.approach} for task {task.id}.")


def _reflection(task: Task, failure: Checked, review: roles.Review | None) -> Reflection:
    """Take the reflection from the manager's review. Without one, write what the checks show."""
    attempt, verdict = failure.attempt, failure.verdict
    files, claim = ", ".join(verdict.change.files), first_characters(attempt.report.changes, 200)
    cause = f"The change to {files} falls short." if files else "No file changed."
    fields = {
        "root_cause": attempt.remarks or cause,
        "wrong_assumption": f"That this was enough: {claim or 'the change'}",
        "signal": verdict.summary,
        "do_instead": "Start from the checks' output, and mend the first failure in it.",
    }
    if review:
        fields = review.model_dump(include=set(fields))
    limits = dict.fromkeys(fields, 600) | {"do_instead": _MAX_ADVICE_LENGTH}
    fields = {name: clip(unwrapped(mask(text)), limits[name]) for name, text in fields.items()}
    return Reflection(task=task.id, approach=attempt.branch.approach, **fields)
