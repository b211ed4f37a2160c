"""Running workers. Each gets a brief and a fresh copy of the project, and leaves a change and a report."""

import asyncio
import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from hardwon.agents.agent import AgentFailed
from hardwon.agents.editor.editor import Editor
from hardwon.agents.outside import Worker, metered_work
from hardwon.core.data import Json, as_text
from hardwon.core.errors import CaseFault
from hardwon.core.masking import mask
from hardwon.core.text import clip, well_formed
from hardwon.loops.solve.ledger import documents, render_reflections
from hardwon.loops.solve.state import WHOLE_TASK, Branch, Task, first_characters
from hardwon.loops.solve.workspace import RACERS, Workspace
from hardwon.models.prompts import load_prompt
from hardwon.sandbox.change import Change, File
from hardwon.sandbox.original import ChangeTooLarge
from hardwon.store.terms import terms

_HEADING = re.compile(
    r"(?m)^[ \t#*_>-]{0,8}((?i:changes|files|confidence|risks|blocke[rd]))[*_ ]{0,4}(?::[*_]{0,2}|$)"
)
_LIST_ITEM = re.compile(r"(?m)^\s*(?:\d[.)]|[-*])\s+")
_BEFORE_AN_ANSWER = re.compile(r"(?i)->|→|=>|\banswer\b\W|[?:—]\s|\.\s")
_MIN_RISK_TERMS, _MIN_ANSWER_TERMS = 2, 2
_MIN_GRACE_SECONDS = 1.0
_NO_BLOCKER = re.compile(
    r"(?i)\W*(?:there (?:is|are) |i (?:have|found) )?"
    r"(?:(?:none|n/?a|nothing|null|not applicable|no (?:\w+ )?(?:block|obstacle|issue)\w*)\b"
    r"|no\s*(?:[.,]|$)|<|$)"
)


@dataclass(frozen=True)
class Report:
    """What a worker says of its work. No claim in it counts as evidence."""

    text: str
    changes: str
    """What the worker says that it did."""
    complete: bool
    """Whether it gives the changes, the files, its confidence, and three risks with their answers."""
    blocker: str | None
    """An obstacle that only the user can remove."""
    risks: Sequence[str] = ()
    """How the worker thinks that its work could be wrong. The tester and the manager look into these."""

    @classmethod
    def read(cls, reply: str) -> "Report":
        """Read a worker's free text by its headings."""
        text = clip(mask(reply), 6000)
        opening, *parts = _HEADING.split(text)
        headings = [heading.lower().replace("blocked", "blocker") for heading in parts[::2]]
        sections = dict(zip(headings, map(str.strip, parts[1::2]), strict=True))
        listed = filter(_is_answered_risk, _LIST_ITEM.split(sections.get("risks", ""))[1:])
        risks = list({frozenset(terms(risk)): first_characters(risk, 400) for risk in listed}.values())
        complete = all(map(sections.get, ("changes", "files", "confidence"))) and len(risks) >= 3
        blocker = sections.get("blocker", "").partition("\n\n")[0]
        changes = sections.get("changes") or opening.strip()
        return cls(text, changes, complete, None if _NO_BLOCKER.match(blocker) else blocker, risks[:5])


def _is_answered_risk(item: str) -> bool:
    """Whether an item names a risk and answers it, each in more than a word."""
    return any(
        len({*terms(item[: mark.start()])}) >= _MIN_RISK_TERMS
        and len({*terms(item[mark.end() :])}) >= _MIN_ANSWER_TERMS
        for mark in islice(_BEFORE_AN_ANSWER.finditer(item), 10)
    )


@dataclass(frozen=True)
class Attempt:
    """What one worker left, before it is checked."""

    branch: Branch
    change: Change
    report: Report
    remarks: str
    """What went wrong apart from the checks: a crash, or an edit to a protected file."""
    refused: bool = False
    """Whether a provider refused one of the worker's requests, which ended its work."""


class Race:
    """Workers that try one branch each, at the same time. Leaving its block cancels those that still run."""

    def __init__(self, workspace: Workspace, task: Task, branches: Sequence[Branch]) -> None:
        self._workspace, self._task = workspace, task
        self._waiting = list(enumerate(branches))
        self._running: list[asyncio.Task[Attempt]] = []
        self._started = time.monotonic()
        run = workspace.run
        # An outside worker has no model whose profile could limit it, so all branches start at once.
        limits = (run.jobs(role) for role in RACERS if role in run.models)
        self._jobs = max(limits, default=run.config.jobs or len(branches))

    async def __aenter__(self) -> "Race":
        return self

    async def __aexit__(self, *_: object) -> None:
        for racer in self._running:
            racer.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def next_attempt(self) -> Attempt | None:
        """Return the next attempt to finish, or None once all have been returned."""
        while self._waiting and len(self._running) < self._jobs:
            number, branch = self._waiting.pop(0)
            self._running.append(asyncio.create_task(run_worker(self._workspace, self._task, branch, number)))
        if not self._running:
            return None
        await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        # Work that has been paid for is checked before another racer's error ends the race.
        finished = [racer for racer in self._running if racer.done()]
        first = min(finished, key=lambda racer: racer.exception() is not None)
        self._running.remove(first)
        return first.result()

    async def stragglers(self) -> list[Attempt]:
        """Give the running workers as long again as the race has taken, and return what they finish.

        This is for when an attempt has passed, so it starts no more workers, and raises none of their errors.
        """
        if self._running:
            grace = max(time.monotonic() - self._started, _MIN_GRACE_SECONDS)
            await asyncio.wait(self._running, timeout=grace)
        finished = [racer for racer in self._running if racer.done() and not racer.exception()]
        self._running = [racer for racer in self._running if racer not in finished]
        return [racer.result() for racer in finished]


async def run_worker(workspace: Workspace, task: Task | None, branch: Branch, number: int = 0) -> Attempt:
    """Run the worker with this `number` on a branch. Without a task, it makes the run's last attempt."""
    worker = workspace.problem.worker or _editor(workspace, task, number)
    brief = _brief(workspace, task, branch, reports=not isinstance(worker, Editor) or worker.reports)
    title = f"Task {task.id}, iteration {task.iterations + 1}" if task else "The last attempt"
    workspace.announce("work" if task else "finalise", f"{title}, {branch.approach}.")
    identity = ["worker", workspace.state.attempts, branch.approach, branch.at.change.id]
    outcome = await workspace.run.once(
        identity, lambda: _work_in_a_copy(workspace, worker, brief, branch.at.change)
    )
    screened = workspace.protection.screen(Change.from_json(outcome["change"]))
    remarks = [outcome["failure"]] if outcome["failure"] else []
    if screened.restored:
        remarks.append(f"Changes to protected files were undone: {', '.join(screened.restored[:10])}.")
    if refused := outcome.get("refused", False):
        workspace.note_refusal(outcome["failure"])
    for remark in remarks:
        workspace.announce("work", remark)
        workspace.ledger.log(f"change {screened.change.id}: {remark}")
    return Attempt(branch, screened.change, Report.read(outcome["report"]), " ".join(remarks), refused)


def _editor(workspace: Workspace, task: Task | None, number: int) -> Editor:
    models = workspace.worker_models
    model = models[number % len(models)]
    editor = Editor(model, workspace.sandbox, workspace.config.timeout, workspace.protection.refusal)
    failed_tasks = {reflection.task for reflection in workspace.state.reflections}
    return editor.for_a_retry() if task is None or task.iterations or task.id in failed_tasks else editor


def _brief(workspace: Workspace, task: Task | None, branch: Branch, *, reports: bool) -> str:
    state = workspace.state
    reflections = [
        reflection
        for reflection in state.reflections
        if not task or reflection.task in (task.id, *task.needs)
    ]
    # The last ones are given in full, and in a race each worker needs those of its own approach.
    reflections.sort(key=lambda reflection: reflection.approach == branch.approach)
    approaches = state.approaches_to(task) if task else []
    return load_prompt(__package__, "brief").block(
        "brief",
        state=state,
        task=task,
        last=task is None,
        reports=reports,
        whole=WHOLE_TASK,
        whole_counts=state.is_last(task),
        approach=next((approach for approach in approaches if approach.name == branch.approach), None),
        carried=list(branch.at.change.files)[:30],
        ledger=os.path.relpath(workspace.ledger.name, workspace.problem.within),
        experience=workspace.experience,
        dead_ends=[other.approach for other in task.branches if not other.open] if task else [],
        reflections=render_reflections(reflections),
        feedback=branch.at.feedback,
        protected=[glob for glob in workspace.config.protect if not glob.startswith("!")],
    )


async def _work_in_a_copy(workspace: Workspace, worker: Worker, brief: str, start: Change) -> Json:
    """Run a worker in a copy that holds `start` and the ledger. The result goes into the journal."""
    ledger_files = {
        f"{workspace.ledger.name}/{name}": File(well_formed(text).encode())
        for name, text in documents(workspace.state).items()
    }
    files = Change({**start.files, **ledger_files})
    self_contained = workspace.problem.worker is not None or not workspace.sandbox.mounts_the_original
    report, failure, change, refused = "", "", start, False
    with workspace.copies.fresh(files, purpose="work", self_contained=self_contained) as copy:
        try:
            reply = await metered_work(workspace.run, "worker", worker, brief, copy)
            report = as_text(reply.output or "")
        except AgentFailed as error:
            failure = str(error)
        except CaseFault as fault:  # What the worker has written so far is still checked.
            failure, refused = str(fault), True
        try:
            change = copy.change()
        except (ChangeTooLarge, OSError, ValueError, RecursionError) as error:
            failure = f"The worker's files were not taken: {error}."
    return {"change": change.to_json(), "report": report[-50_000:], "failure": failure, "refused": refused}
