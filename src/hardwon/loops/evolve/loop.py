"""The method of `evolve`: propose, implement and score one change after another, then test the best."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path

from hardwon.cases.assertions import plain_answer
from hardwon.cases.case import Case
from hardwon.cases.splits import Splits
from hardwon.core.data import normalise
from hardwon.core.episode import Episode
from hardwon.core.errors import BudgetExhausted, CaseFault, Fault, UnusableReply
from hardwon.core.masking import mask
from hardwon.core.text import clip
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import Comparison
from hardwon.evaluation.evaluator import Evaluator
from hardwon.evaluation.taught import hashes_to_remember
from hardwon.loops.evolve.archive import (
    START,
    Archive,
    Entry,
    Generation,
    Manifest,
    Skip,
    Step,
    new_version,
    versions,
)
from hardwon.loops.evolve.designs import Assignment, Attempt, Built, DesignKind, debug_log
from hardwon.loops.evolve.metrics import Metrics, NotScored, training_log
from hardwon.loops.evolve.outside import OutsideEvaluator
from hardwon.loops.evolve.proposer import Idea, Proposal, Situation, propose
from hardwon.loops.evolve.result import Evolved, Status, next_step, scored_designs
from hardwon.loops.evolve.training import MOST_STUDIED, SMOKE_CASES, Training, by_case
from hardwon.models.messages import FailedRequest
from hardwon.models.user_errors import causes
from hardwon.run import Run
from hardwon.runs.events import Caution, Notice, SearchStep

_ATTEMPTS = 3
_SKIPS_IN_A_ROW = 3
_TRIES_TO_SAVE = 2
"""How many iterations in a row look for a design that is cheaper than a perfect one."""
_REJECTIONS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


class _IterationFailed(Exception):
    def __init__(self, step: Step, error: object, idea: Idea | None = None) -> None:
        super().__init__(clip(mask(str(error)), 2000))
        self.step = step
        self.name = mask(idea.name) if idea else ""
        self.intent = mask(idea.patch.intent) if idea and idea.patch else ""


@contextmanager
def _trying_a_new_design() -> Iterator[None]:
    """Raise `NotScored` if the provider rejects a request as such, since a resumed run would send it again.

    The model has answered the starting design, so it is the new one that asks for something it lacks.
    """
    try:
        yield
    except Fault as fault:
        chain = causes(fault.__cause__ or fault.__context__ or fault)  # `--redact` leaves only the context.
        if any(isinstance(cause, FailedRequest) and cause.status in _REJECTIONS for cause in chain):
            raise NotScored(str(fault)) from fault
        raise


@dataclass(frozen=True)
class Search:
    """One run's work on an archive. It repeats nothing that the archive holds, so it also resumes."""

    run: Run
    evaluator: Evaluator | OutsideEvaluator
    archive: Archive
    first: int
    """The number of this run's first iteration."""
    kind: DesignKind
    base: Candidate
    """What every design gets, such as the playbook's lessons."""
    splits: Splits
    tries_on_training: bool
    """False in a resumed run of release 0.1.0, whose journal holds smoke tests on validation cases."""

    async def evolve(self) -> Evolved:
        """Search on the validation cases, and test the best design once against the starting one."""
        journal = self.run.journal
        try:
            # Once a winner may have seen the test cases, a resumed run must not search any further.
            status: Status = journal.recorded("ending") or await self._search()
            journal.remember("ending", lambda: status)
            self.archive.stop_file.unlink(missing_ok=True)
            return self._result(status, await self._test_best())
        except BudgetExhausted as error:
            return self._result("BUDGET", Comparison(), stopped=str(error))

    async def _search(self) -> Status:
        await self._score_start()
        await self._add_references()
        for number in range(self.first, self.first + self.run.config.iterations):
            if number not in self.archive.iterations():
                if self.archive.stop_file.exists():
                    return "USER_STOP"
                if self._cannot_improve(number):
                    return "PERFECT"
                with self.run.journal.within(["iteration", number]):
                    await self._iterate(number)
            if self._skipped().issuperset(range(number + 1 - _SKIPS_IN_A_ROW, number + 1)):
                return "STUCK"
        return "USER_STOP" if self.archive.stop_file.exists() else "CAPPED"

    def _cannot_improve(self, number: int) -> bool:
        """Whether the best design is perfect, and the search for a cheaper one is hopeless or has failed."""
        if not self.archive.is_perfect():
            return False
        best = self.archive.best()
        since = max(best.generation if isinstance(best.generation, int) else 0, self.first - 1)
        if best.tokens_per_case and number == since + 1:
            self.run.emit(
                Notice(f"{best.iter_id} passes every validation case. Looking for a cheaper design.")
            )
        return not best.tokens_per_case or number - since > _TRIES_TO_SAVE

    async def _iterate(self, number: int) -> None:
        parent = self.archive.choose_parent(self.run.config.parent)
        design = self.kind.load(self.archive, parent.iter_id)
        try:
            proposal = await self._propose(parent, design, number)
            await self._evaluate(proposal, *await self._implement(proposal, design))
        except _IterationFailed as failure:
            self._skip(number, parent, failure)

    async def _study(self, parent: Entry, design: Built, number: int) -> Situation:
        """Run the parent on training cases, so that the proposer has failures to look at."""
        # An outside benchmark is slow, and a search for savings needs no failures.
        few = isinstance(self.evaluator, OutsideEvaluator) or self.archive.is_perfect()
        await self._training.study(parent.iter_id, design, SMOKE_CASES if few else MOST_STUDIED)
        copy_project = partial(self.kind.copy_project, design)
        return Situation(self.archive, parent, number, self._readable_cases(), copy_project)

    async def _propose(self, parent: Entry, design: Built, number: int) -> Proposal:
        try:
            proposal = await propose(self.run, await self._study(parent, design, number))
        except (UnusableReply, CaseFault) as error:
            raise _IterationFailed("proposal", error) from error
        idea = proposal.idea
        intent = idea.patch.intent if idea.patch else "A probe."
        self.run.emit(
            SearchStep(proposal.iter_id, "propose", f"{idea.name}, from {parent.iter_id}. {intent}")
        )
        for skip in self.archive.skips():
            if normalise(skip.intent) == normalise(mask(intent)):
                raise _IterationFailed(
                    "proposal", f"It repeats iteration {skip.generation}, which failed.", idea
                )
        return proposal

    async def _implement(self, proposal: Proposal, parent: Built) -> tuple[Built, str]:
        """Return a design that runs, and an account of how it differs from its parent."""
        idea, iter_id = proposal.idea, proposal.iter_id
        if idea.patch is None:
            self.archive.stage(iter_id, {"debug_log.md": "A probe: nothing was implemented.\n"})
            return parent, f"Nothing. It scores {proposal.parent} once more."
        cases = self._training.smoke_cases(proposal.parent) if self.tries_on_training else []
        smoke_test = partial(self._smoke_test, iter_id, cases)
        try_out = partial(self._try_out, proposal, cases) if cases else None
        attempts: list[Attempt] = []
        for number in range(1, _ATTEMPTS + 1):
            with self.run.journal.within(["attempt", number]):
                assignment = Assignment(
                    idea, parent, tuple(attempts), smoke_test, try_out, self._readable_cases()
                )
                attempt = await self.kind.implement(self.run, assignment)
            attempts.append(attempt)
            self.archive.stage(iter_id, {"debug_log.md": debug_log(attempts)})
            outcome = f"Attempt {number}. {attempt.summary} {attempt.error or 'It runs.'}"
            self.run.emit(SearchStep(iter_id, "implement", outcome))
            if attempt.design:
                return attempt.design, f"{idea.patch.intent} {attempt.summary}"
        errors = dict.fromkeys(attempt.error or "" for attempt in attempts)
        raise _IterationFailed("implementation", "\n".join(errors), idea)

    async def _smoke_test(self, iter_id: str, cases: Sequence[Case], design: Built) -> str | None:
        """Return why a design does not run. Wrong answers pass, and so do some replies that were cut off.

        Without training `cases` it takes validation cases, of which the implementer learns only the error.
        """
        try:
            with _trying_a_new_design():
                episodes = await self._run_smoke_cases(iter_id, cases, design)
        except NotScored as error:
            return str(error)
        if episodes and all(episode.refused for episode in episodes):
            return episodes[0].feedback
        failed = [episode for episode in episodes if episode.error]
        return next((episode.error for episode in failed if not episode.cut_off or failed == episodes), None)

    async def _run_smoke_cases(self, iter_id: str, cases: Sequence[Case], design: Built) -> list[Episode]:
        label = f"{iter_id}, smoke test"
        if cases:
            episodes = await self._run_training(design, cases, label)
            self.archive.stage(iter_id, {"training.jsonl": training_log(by_case(cases, episodes))})
            return episodes
        _, episodes = await self._run_validation(design, SMOKE_CASES, "smoke", label)
        tied = self.archive.tied_cases()
        return [episode for place, episode in enumerate(episodes) if place not in tied]

    async def _try_out(self, proposal: Proposal, cases: Sequence[Case], design: Built) -> str:
        try:
            with _trying_a_new_design():
                episodes = await self._run_training(design, cases, f"{proposal.iter_id}, smoke test")
        except NotScored as error:
            return mask(str(error))
        return self._training.describe_trial(proposal.parent, cases, episodes)

    async def _evaluate(self, proposal: Proposal, design: Built, changes: str) -> None:
        idea = proposal.idea
        self.archive.stage(proposal.iter_id, {"proposal.md": proposal.markdown(changes)})
        entry = _new_entry(design, proposal.generation, proposal.iter_id, idea.name, idea.thought)
        entry.diff_narrative, entry.parent, entry.probe = mask(changes), proposal.parent, not idea.patch
        try:
            with _trying_a_new_design():
                await self._score(design, entry)
        except NotScored as error:
            raise _IterationFailed("evaluation", error, idea) from error

    async def _score(self, design: Built, entry: Entry) -> None:
        """Score a design on the validation cases and add it to the archive, however low its score is."""
        label = (
            f"{START} (your design), validation" if entry.iter_id == START else f"{entry.iter_id}, validation"
        )
        metrics, episodes = await self._run_validation(design, None, "validation", label, fresh=entry.probe)
        if all(episode.error or episode.refused for episode in episodes):
            reason = next((episode.error for episode in episodes if episode.error), episodes[0].feedback)
            raise NotScored(f"No case got an answer. {reason}")
        fitness = metrics.fitness(self.run.config.seed or 0)
        entry.fitness, entry.tokens_per_case = str(fitness), metrics.tokens_per_case
        answered = [episode for episode in episodes if not episode.refused]
        self.archive.commit(entry, design.files, design.patch, metrics, answered)
        outcome = (
            f"{entry.name} scores {metrics.score:.1%} (95% interval {fitness.low:.1%} to {fitness.high:.1%})."
        )
        self.run.emit(SearchStep(entry.iter_id, "commit", outcome))

    async def _run_validation(
        self, design: Built, most: int | None, phase: str, label: str, *, fresh: bool = False
    ) -> tuple[Metrics, list[Episode]]:
        candidate, cases = self._candidate(design), self.splits.validation[:most]
        if isinstance(self.evaluator, OutsideEvaluator):
            return await self.evaluator.score(candidate, cases, phase)
        episodes = await self.evaluator.run(candidate, cases, phase, label=label, fresh=fresh)
        if not self.archive.entries():
            self.evaluator.require_an_accepted_case()
        tied = self.archive.tied_cases()
        episodes = [
            replace(episode, score=0.0, refused=True) if place in tied else episode
            for place, episode in enumerate(episodes)
        ]
        return Metrics.from_episodes(self.run.id, mask(self.evaluator.scorer.name), episodes), episodes

    async def _run_training(self, design: Built, cases: Sequence[Case], label: str) -> list[Episode]:
        if isinstance(self.evaluator, OutsideEvaluator):
            return (await self.evaluator.score(self._candidate(design), cases, "smoke"))[1]
        return await self.evaluator.run(self._candidate(design), cases, "training", label=label)

    @cached_property
    def _training(self) -> Training:
        return Training(self.splits.train, self.archive, self._run_training)

    def _readable_cases(self) -> list[Case]:
        """Return the training cases as a role may read them."""
        return [case for case in self._redacted_training if case.input not in self.run.refusals]

    @cached_property
    def _redacted_training(self) -> list[Case]:
        if isinstance(self.evaluator, Evaluator):
            return list(map(self.evaluator.redacted, self.splits.train))
        return [Case(*self.run.redact.data([case.input, plain_answer(case)])) for case in self.splits.train]

    def _candidate(self, design: Built) -> Candidate:
        return replace(self.base, design=design.agent)

    def _skip(self, number: int, parent: Entry, failure: _IterationFailed) -> None:
        skip = Skip(
            generation=number,
            stage=failure.step,
            name=failure.name,
            intent=failure.intent,
            error=str(failure),
            parent=parent.iter_id,
        )
        self.archive.add_skip(skip)
        self.run.emit(SearchStep(f"iter_{number}", "skip", f"The {failure.step} failed. {failure}"))

    def _skipped(self) -> set[int]:
        return {skip.generation for skip in self.archive.skips() if skip.generation >= self.first}

    async def _score_start(self) -> None:
        if self.archive.entries():
            return
        design = self.kind.start
        thought = design.description or "The design that the search started from."
        try:
            await self._score(
                design, _new_entry(design, "initial", START, self.archive.folder.parent.name, thought)
            )
        except NotScored as error:
            self.run.journal.forget()  # A resumed run should try again, and not replay the crash.
            advice = self.kind.advice_if_broken
            raise Fault(f"The starting design cannot be scored. {error} {advice}".strip()) from error
        if doubt := self.kind.doubt_about_start(self.archive.episodes(START)):
            self.run.emit(Caution(doubt))

    async def _add_references(self) -> None:
        """List the reference designs for the proposer to read, and score them if the user asked for that."""
        designs = self.kind.references()
        entries = {
            name: _new_entry(design, "reference", f"ref_{name}", name, design.description)
            for name, design in designs.items()
        }
        self.archive.add_unscored(*entries.values())
        unscored = [entry.name for entry in self.archive.entries() if not entry.fitness]
        for name in unscored if self.run.config.score_references else ():
            try:
                await self._score(designs[name], entries[name])
            except NotScored as error:
                self.run.emit(SearchStep(f"ref_{name}", "skip", str(error)))

    async def _test_best(self) -> Comparison:
        """Run both designs on the test cases. If the starting design has won, the cases stay unused."""
        start, cases = self.kind.start, self.splits.test
        best = self.kind.load(self.archive, self.archive.best().iter_id)
        if best.agent.version == start.agent.version or not cases:
            return Comparison()
        history = self.run.playbook.history(self.run.id)
        history.save_case_uses("test", hashes_to_remember(self.run.config, cases))
        comparison = await self.evaluator.test(self._candidate(start), self._candidate(best), cases)
        return comparison.counting_earlier_uses(self.run)

    def _result(self, status: Status, test: Comparison, stopped: str | None = None) -> Evolved:
        archive, best = self.archive, None
        archive.clean_up()
        if designs := scored_designs(archive):
            winner = archive.best().iter_id
            designs = {
                iter_id: self.kind.export(archive, design, offered=design.frontier or iter_id == winner)
                for iter_id, design in designs.items()
            }
            best = replace(designs[winner], path=designs[winner].graph)
        result = Evolved(
            run=self.run.id,
            status=status,
            best=best,
            verdict=test.verdict,
            test=test.held_out(self.run),
            archive=str(archive.path),
            version=archive.version,
            designs=list(designs.values()),
            skipped=len(self._skipped()),
            splits=self.splits.sizes,
            usage=self.run.usage,
            stopped=stopped,
            next="",
            refused=self.run.refusals.cases,
            judge=self.run.judge,
            patch=best.patch if best else None,
        )
        return replace(result, next=next_step(result))


def open_archive(run: Run, agent_folder: Path, manifest: Manifest) -> tuple[Archive, int]:
    """Return the archive that a run works on, and the number of its first iteration.

    It is the latest version, or a new one if that version's scores cannot be compared with this run's.
    """

    def choose() -> list[int]:
        latest = next(reversed(versions(agent_folder)), None)
        before = latest.manifest().fingerprint if latest else {}
        changed = [name for name, value in manifest.fingerprint.items() if before.get(name) != value]
        if latest and changed:
            run.emit(Notice(f"Starting a new version, because these have changed: {', '.join(changed)}."))
        if changed or not latest:
            latest = new_version(agent_folder, manifest)
        return [latest.version, latest.next_iteration()]

    version, first = run.journal.remember("place", choose)
    archive = Archive(agent_folder / f"v{version}")
    archive.clean_up()
    run.emit(Notice(f"To stop after the current iteration: touch {shlex.quote(str(archive.stop_file))}"))
    return archive, first


def _new_entry(design: Built, generation: Generation, iter_id: str, name: str, thought: str) -> Entry:
    return Entry(
        generation=generation,
        iter_id=iter_id,
        name=mask(name),
        thought=mask(thought),
        graph_summary=design.summary,
        diff_narrative="",
        fitness=None,
    )
