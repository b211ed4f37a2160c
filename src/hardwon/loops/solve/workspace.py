"""What the user asked `solve` to do, and what its phases share while they do it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hardwon.agents.outside import Worker
from hardwon.core.data import Json
from hardwon.core.errors import CaseFault
from hardwon.core.masking import mask
from hardwon.core.redaction import NO_REDACTION, Redactor
from hardwon.core.text import clip
from hardwon.loops.solve import workflows
from hardwon.loops.solve.generated_tests import Interpreters
from hardwon.loops.solve.ledger import Ledger
from hardwon.loops.solve.state import State
from hardwon.models.model import Model
from hardwon.playbook.guidance import Guidance, entry
from hardwon.run import Run
from hardwon.runs.events import SolveStep
from hardwon.sandbox.change import Change
from hardwon.sandbox.check import SHORT_OUTPUT, Check, CheckResult
from hardwon.sandbox.copies import Copies
from hardwon.sandbox.protection import Protection
from hardwon.sandbox.sandbox import Sandbox

RACERS = ("worker", "racer2", "racer3")
"""The roles of the editors' models. The first works alone, and in a race they take the branches in turn."""

QUOTED_SHARE, MAX_QUOTED = 1000 / 8192, 60_000
"""How much of a role's context the project's files or a patch may fill, and how many characters at most."""

_MAX_OUTPUT = 12_000
"""How many characters of a check's output a prompt holds, if every model of the run has room for them."""
_FILE_NAME = re.compile(r"(?<![\w/-])(?:[\w.-]{1,80}/){0,20}[\w-]{1,80}(?:\.[\w-]{1,20}){0,4}")
_DOCUMENT = re.compile(r"(?i:\.(?:md|rst|txt|adoc))$|^(?:README|CHANGELOG|LICEN[CS]E|COPYING)$")


@dataclass(frozen=True)
class Problem:
    """A task in a project, with what the user's options name for solving it."""

    task: str
    check: str
    """The shell command that passes once the task is done."""
    root: Path
    within: str
    """The folder of the project in which commands run."""
    sandbox: Sandbox
    worker: Worker | None
    """An outside worker, in place of the built-in editor."""
    guidance: Guidance
    """The lessons that were recalled for the task."""
    ideator_is_named: bool
    """Whether the user chose the ideator's model, so that no other may take its place."""


class Workspace:
    """What the phases of one solve share: the project's copies, its check, the ledger and the state."""

    def __init__(self, run: Run, problem: Problem, copies: Copies, ledger: Ledger, state: State) -> None:
        self.run, self.config, self.problem = run, run.config, problem
        self.copies, self.original = copies, copies.original
        self.ledger, self.state = ledger, state
        self.sandbox = problem.sandbox.for_project(problem.root, self.original.borrowed, problem.check)
        output_limits = [model.profile.characters(QUOTED_SHARE, _MAX_OUTPUT) for model in run.models.values()]
        max_output = max(min(output_limits, default=_MAX_OUTPUT), SHORT_OUTPUT)
        self.check = Check(problem.check, copies, self.sandbox, run.config.timeout, max_output)
        self.protection = Protection(self.original, problem.check, problem.task, run.config.protect)
        lessons = map(entry, problem.guidance.lessons)
        self.experience = [*workflows.matching(problem.root, problem.task), *lessons]
        """The matching workflows and the recalled lessons."""
        self.steps: list[Json] = []
        """The attempts that this run has checked, as the steps of its episode."""
        self.verified: dict[str, int] = {}
        """The id of each change that this run saw pass, and how many generated tests there were then."""
        self.passed_before = False
        """Whether the check passed before any work."""
        self.current_result = CheckResult("was not run", "")
        """The result of the user's check on the work of the finished tasks."""
        self.passing_tests: frozenset[str] = frozenset()
        """The names of the generated tests that this work passes."""
        self.interpreters: Interpreters | None = None
        """What runs the generated tests, once that has been tried."""
        self.reviewed = False
        """Whether this run has had the finished work reviewed, which may be all that was left to do."""
        self.last_report = ""
        """The report of the last worker, if there was one."""
        profiles = [model.profile for role, model in run.models.items() if role not in RACERS]
        limits = [profile.characters(QUOTED_SHARE, MAX_QUOTED) for profile in profiles]
        self._max_quoted = min(limits, default=MAX_QUOTED)

    def announce(self, phase: str, text: str) -> None:
        """Tell the user about a step."""
        self.run.emit(SolveStep(phase, text))

    def record(self, phase: str, text: str) -> None:
        """Tell the user about a decision, and write it to `verify.log`."""
        self.announce(phase, mask(text))
        self.ledger.log(f"{phase.upper()} {text}")

    def note_refusal(self, reason: str) -> None:
        """Record that a provider has refused a worker's request about the task."""
        redact = self.run.redact
        self.run.refusals.note(redact(self.problem.task), CaseFault(redact(reason)))

    @property
    def worker_models(self) -> list[Model]:
        """The models of the built-in editor, in the order of `RACERS`."""
        return [self.run.models[role] for role in RACERS if role in self.run.models]

    def is_strong(self, role: str) -> bool:
        """Whether the run has a strong model for a role."""
        return role in self.run.models and self.run.models[role].profile.strong

    def patch(self, change: Change, redact: Redactor = NO_REDACTION) -> str:
        """Return a change as a patch that is masked, and short enough for a prompt."""
        return clip(mask(redact(self.original.patch(change).decode(errors="replace"))), self._max_quoted)

    def files_named_in(self, text: str) -> set[str]:
        """Return the files that a text names and that a worker may change, also those yet to be written."""
        by_name = defaultdict(list)
        for path in map(PurePosixPath, self.original.files):
            by_name[path.name].append(path)
            by_name[path.stem] += [path] if is_document(path.stem) and len(path.parts) == 1 else []
        suffixes = {PurePosixPath(name).suffix for name in by_name} - {""}
        named: set[str] = set()
        for word in map(PurePosixPath, set(_FILE_NAME.findall(text))):
            if word.suffix or is_document(word.name):
                found = {str(path) for path in by_name[word.name] if f"/{word}" in f"/{path}"}
                could_be_new = is_document(word.name) or word.suffix in suffixes
                named |= found or ({str(word)} if could_be_new else set())
        return {name for name in named if not self.protection.protects(name)}


def is_document(name: str) -> bool:
    """Whether a file holds prose, which a check does not run."""
    return _DOCUMENT.search(name) is not None
