"""One task: choose branches, let workers try them, check what they leave, and learn from each failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hardwon.core.data import digest
from hardwon.core.masking import mask
from hardwon.core.text import clip, one_line
from hardwon.loops.solve.crew import MOST_RACERS, Candidate, Crew
from hardwon.loops.solve.ledger import Ledger
from hardwon.loops.solve.notes import words
from hardwon.loops.solve.preparation import Preparation
from hardwon.loops.solve.roles import Review, Roles
from hardwon.loops.solve.state import GREEN, ITERATIONS, Branch, Reflection, Scored, State, Task
from hardwon.loops.solve.verdict import Verdict
from hardwon.loops.solve.verifier import Verifier
from hardwon.runs.events import SolveStep
from hardwon.sandbox.change import Change

DIRECT = "the direct approach"

_FAILURES_BEFORE_RACING = 2


class Stuck(Exception):
    """More iterations cannot help."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


@dataclass
class Attempts:
    state: State
    ledger: Ledger
    roles: Roles
    crew: Crew
    verifier: Verifier
    preparation: Preparation
    show: Callable[[Change], str]
    """A change as a patch that fits a prompt."""
    retagging: bool
    steps: list[dict[str, object]] = field(default_factory=list)
    _last_failed: Candidate | None = None

    async def at(self, task: Task) -> None:
        """Until the task is done, or has failed."""
        self._last_failed = None
        while task.iterations < ITERATIONS[task.difficulty] and (branches := await self._branches(task)):
            self._require_something_new(task, branches)
            winner = await self._iterate(task, branches)
            task.iterations += 1
            self.state.attempts += 1
            if winner:
                return self._finish(task, *winner)
            await self.preparation.catch_up()
            self.ledger.save(self.state)
        task.status = "failed"
        task.result = self.state.reflections[-1].signal if self.state.reflections else "No approach was left."
        return None

    async def check(self, candidate: Candidate, task: Task | None, *, doubt: bool = False) -> Verdict:
        """Scrutiny, a hedge or a thin report means a second run, and tests aimed at this very solution."""
        verdict = await self.verifier.verify(candidate.change, task)
        self._keep_if_best(verdict.scored())
        if verdict.green and (doubt or not candidate.report.complete or self.state.difficulty == "hard"):
            await self.preparation.more_tests(self.show(verdict.change))
            verdict = await self.verifier.verify(candidate.change, task)
            self._keep_if_best(verdict.scored())
        step = {
            "task": task and task.desc,
            "approach": candidate.branch.approach,
            "report": candidate.report.text,
        }
        self.steps.append(
            step
            | {"files": list(verdict.change.files), "checks": "green" if verdict.green else verdict.signal}
        )
        return verdict

    async def _branches(self, task: Task) -> list[Branch]:
        """The best open ones, filled up with approaches that this task has not tried."""
        racing = task.difficulty == "hard" or task.iterations >= _FAILURES_BEFORE_RACING
        wanted = MOST_RACERS if racing and task.difficulty != "easy" else 1
        chosen = sorted((one for one in task.branches if one.open), key=lambda one: -one.at.score)[:wanted]
        if not chosen and task.branches and not self._untried(task):
            await self.preparation.ideate()
        for approach in self._untried(task)[: wanted - len(chosen)]:
            self._checkpoint(task)
            task.branches.append(branch := Branch(approach=approach, at=self.state.current))
            chosen.append(branch)
        return chosen

    def _untried(self, task: Task) -> list[str]:
        names = [one.name for one in self.state.approaches] if task.difficulty != "easy" else []
        return [name for name in names or [DIRECT] if all(name != one.approach for one in task.branches)]

    def _checkpoint(self, task: Task) -> None:
        """Every file touched so far, as the new approach will find it. Its copy is made from just that."""
        state, original = self.state, self.crew.copies.original
        touched = {name for one in task.branches for name in one.at.change.files}
        state.checkpoints += 1
        files = {name: original.file(name) for name in touched} | dict(state.current.change.files)
        self.ledger.keep_files(f"cp-{state.checkpoints}", Change(files))

    def _require_something_new(self, task: Task, branches: Sequence[Branch]) -> None:
        if all(branch.last_brief == self._gist(task, branch) for branch in branches):
            raise Stuck("stalled", f"Task {task.id} would get the same approach and reflections once more.")

    def _gist(self, task: Task, branch: Branch) -> str:
        return digest(
            branch.approach, [one.model_dump() for one in self.state.reflections if one.task == task.id]
        )

    async def _iterate(self, task: Task, branches: Sequence[Branch]) -> tuple[Candidate, Verdict] | None:
        gists = [self._gist(task, branch) for branch in branches]
        failed: list[tuple[Candidate, Verdict]] = []
        winner, unchecked = None, dict[str, str]()
        async with self.crew.race(task, branches) as arrivals:
            async for arrived in arrivals:
                ordered, hedged = await self._in_order(arrived)
                for candidate in ordered:
                    if winner is None and self._completes(
                        task, verdict := await self.check(candidate, task, doubt=hedged)
                    ):
                        winner = candidate, verdict
                    elif winner is None:
                        failed.append((candidate, verdict))
                        self._last_failed = candidate
                    else:
                        unchecked[candidate.branch.approach] = candidate.report.changes
                if winner:
                    break
        if winner:
            for candidate, verdict in failed:
                self._note(f"{candidate.branch.approach} failed: {verdict.signal}")
            for branch in branches:
                if branch is not winner[0].branch and all(branch is not one.branch for one, _ in failed):
                    self._note(
                        f"{branch.approach} was overtaken unchecked. {unchecked.get(branch.approach, '')}"
                    )
            return winner
        for candidate, verdict in failed:
            await self._learn(task, candidate, verdict)
        for branch, gist in zip(branches, gists, strict=True):
            branch.last_brief = gist
        if blocker := next((one.report.blocker for one, _ in failed if one.report.blocker), None):
            raise Stuck("blocked", f"A worker reports what only you can lift: {one_line(blocker, 400)}")
        return None

    async def _in_order(self, arrived: Sequence[Candidate]) -> tuple[list[Candidate], bool]:
        """The judge's favourite first, and whether it hedged. Every one is still checked."""
        best, *rest = [*([self._last_failed] if self._last_failed else []), *arrived]
        hedged = False
        for other in rest:
            distinct = best.change and other.change and best.change != other.change
            said = (
                await self.roles.compare(self.show(best.change), self.show(other.change))
                if distinct
                else None
            )
            if said and said.better != "unsure":
                best, loser = (best, other) if said.better == "A" else (other, best)
                defects = " ".join(said.defects_of_the_worse)
                self.roles.run.emit(SolveStep("judge", f"{said.better} is better. {defects}"))
                self._note(f"Defects of one attempt at {loser.branch.approach}: {defects}" if defects else "")
            hedged = hedged or (said is not None and said.better == "unsure")
        return sorted(arrived, key=lambda one: one is not best), hedged

    def _completes(self, task: Task, verdict: Verdict) -> bool:
        """The last task needs green. An earlier one needs its own check, and must break nothing."""
        current = self.state.current
        did_its_part = verdict.own.green if verdict.own else verdict.change != current.change
        if current.score == GREEN:
            return verdict.green and did_its_part
        if verdict.green or len(self.state.pending) == 1:
            return verdict.green
        return did_its_part and verdict.passed >= current.passed and not verdict.failing

    def _finish(self, task: Task, candidate: Candidate, verdict: Verdict) -> None:
        self.state.current = verdict.scored()
        self._keep_if_best(self.state.current, even_if_equal=True)
        task.status, task.branches = "done", []
        task.result = one_line(f"{candidate.branch.approach}: {candidate.report.changes}".rstrip(": "), 300)

    async def _learn(self, task: Task, candidate: Candidate, verdict: Verdict) -> None:
        branch, state = candidate.branch, self.state
        feedback = f"{candidate.remarks}\n{verdict.scored().feedback}".strip() or verdict.signal
        review = await self.roles.review(
            task, branch.approach, self.show(verdict.change), candidate.report.text, feedback
        )
        scored = verdict.scored(review.score if review else 1).model_copy(update={"feedback": feedback})
        reflection = _reflection(task, candidate, verdict, review)
        state.reflections += [] if reflection in state.reflections else [reflection]
        progress = (scored.score, scored.passed) > (branch.at.score, branch.at.passed) and (
            review or verdict.measured
        )
        branch.idle = 0 if progress else branch.idle + 1
        if (scored.score, scored.passed) >= (branch.at.score, branch.at.passed):
            branch.at = scored
        self._keep_if_best(scored)
        if review:
            state.findings = words(mask(review.findings), 160) or state.findings
            task.difficulty = review.difficulty if self.retagging else task.difficulty

    def _keep_if_best(self, scored: Scored, *, even_if_equal: bool = False) -> None:
        best = self.state.best
        ours, theirs = ((one.score, one.passed) for one in (scored, best))
        if (
            scored.change == best.change
            or ours > theirs
            or (ours == theirs and (even_if_equal or not best.change))
        ):
            self.state.best = scored

    def _note(self, finding: str) -> None:
        self.state.findings = words(f"{words(mask(finding), 40)} {self.state.findings}", 160)


def _reflection(task: Task, candidate: Candidate, verdict: Verdict, review: Review | None) -> Reflection:
    """With no manager, code says what it can see."""
    files, claim = ", ".join(verdict.change.files), clip(candidate.report.changes, 200)
    said = {
        "root_cause": candidate.remarks
        or (f"The change to {files} falls short." if files else "No file changed."),
        "wrong_assumption": f"That this was enough: {claim or 'the change'}",
        "signal": verdict.signal,
        "do_instead": "Start from the checks' output, and mend the first failure in it.",
    }
    said = review.model_dump(include=set(said)) if review else said
    tidy = {name: one_line(mask(text), 400) for name, text in said.items()}
    return Reflection(task=task.id, approach=candidate.branch.approach, **tidy)
