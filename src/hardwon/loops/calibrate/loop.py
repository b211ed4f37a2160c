"""The method: grade every label once, teach the judge as `learn` teaches an agent, and store both checks."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from hardwon.cases.case import Case
from hardwon.cases.splits import Splits
from hardwon.core.agreement import Agreement
from hardwon.core.episode import Episode
from hardwon.core.errors import BudgetExhausted
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import advice_when_undecided
from hardwon.evaluation.evaluator import Evaluator
from hardwon.evaluation.judge import save_check, version_of
from hardwon.evaluation.scorers import JudgeScorer
from hardwon.loops.calibrate.labelled import Labelled
from hardwon.loops.calibrate.measure import Graded, agreement_of, disagreements_of, tells_labels_apart_better
from hardwon.loops.calibrate.result import CalibrateReport
from hardwon.loops.learn.commit import Outcome, commit, may_commit
from hardwon.loops.learn.loop import search_and_test
from hardwon.loops.learn.result import LearnReport
from hardwon.loops.learn.strategy import Training
from hardwon.run import Run

_FROM_LEARN = (
    *("verdict", "test", "committed", "added", "edited", "removed"),
    *("candidates", "instructions", "instructions_diff", "stopped"),
)
"""The fields of `learn`'s result that the report takes over."""


@dataclass(frozen=True)
class Calibration:
    """One run of `calibrate`."""

    run: Run
    judge: JudgeScorer
    current: Candidate
    """The judge's playbook as it was when the run started."""
    labelled: Sequence[Labelled]
    unseen: Sequence[Case]
    """The cases that the judge has not learned from."""
    splits: Splits

    async def carry_out(self, evaluator: Evaluator, training: Training | None) -> CalibrateReport:
        """Measure the judge. With a `training`, go on to teach it, unless it agrees with every label."""
        try:
            grades = await self._measure(evaluator, again_for_the_test=training is not None)
        except BudgetExhausted as error:
            return self._finish(replace(self._report([]), stopped=f"{error} Not every label was graded."))
        report = self._report(grades)
        self._save_check(self.current, report.agreement)
        if training is None or not report.disagreements:
            return self._finish(replace(report, next=_advice_after_measuring(report)))
        outcome = await search_and_test(training, self.splits)
        pairs = outcome.comparison.pairs
        before = agreement_of(self._graded((pair.case, pair.before) for pair in pairs))
        after = agreement_of(self._graded((pair.case, pair.after) for pair in pairs))
        drifts = bool(before and after and not tells_labels_apart_better(before, after))
        with self.run.database.writing():
            learned = commit(training, replace(outcome, held_back=drifts), self.splits.sizes)
            self._save_check(outcome.candidate, after)
            taught = {name: getattr(learned, name) for name in _FROM_LEARN}
            advice = self._advice_after_teaching(learned, outcome, drifts=drifts)
            return self._finish(replace(report, **taught, agreement_after=after, next=advice))

    async def _measure(self, evaluator: Evaluator, *, again_for_the_test: bool) -> list[Graded]:
        """Teaching reuses these grades. The test may not if the model can change, or it would credit that."""
        cases, pairs = list(self.unseen), list[tuple[Case, Episode]]()
        rounds = [(evaluator, cases, "agreement")]
        if again_for_the_test and self.run.models["judge"].profile.can_change:
            tested = set(map(id, self.splits.test))
            rounds = [
                (evaluator, [case for case in cases if id(case) not in tested], "agreement"),
                (evaluator.apart(), [case for case in cases if id(case) in tested], "agreement, test cases"),
            ]
        for grader, part, phase in rounds:
            pairs += zip(part, await grader.run(self.current, part, phase), strict=True)
        if not (grades := self._graded(pairs)):
            raise self.run.refusals.too_many(len(pairs), len(pairs))
        return grades

    def _graded(self, pairs: Iterable[tuple[Case, Episode]]) -> list[Graded]:
        episodes = {id(case): episode for case, episode in pairs if not episode.refused}
        return [
            Graded.of(labelled, episode, self.judge.scale)
            for labelled in self.labelled
            if (episode := episodes.get(id(labelled.case)))
        ]

    def _save_check(self, candidate: Candidate, agreement: Agreement | None) -> None:
        if agreement:
            run, version = self.run, version_of(self.judge.rubric, candidate.draft)
            save_check(run.playbook, run.id, run.models["judge"].spec, version, agreement)

    def _report(self, grades: Sequence[Graded]) -> CalibrateReport:
        run, validation, test = self.run, set(map(id, self.splits.validation)), set(map(id, self.splits.test))
        return CalibrateReport(
            run=run.id,
            playbook=run.playbook.name,
            agreement=agreement_of(grades),
            disagreements=disagreements_of(grades, validation, test, run.redact),
            left_out=len(self.labelled) - len(self.unseen),
            splits=self.splits.sizes,
            usage=run.usage,
            reused=run.journal.reused,
        )

    def _finish(self, report: CalibrateReport) -> CalibrateReport:
        run = self.run
        report = replace(report, usage=run.usage, reused=run.journal.reused, refused=run.refusals.cases)
        if report.stopped:
            report = replace(report, next=f"Raise the limit and run the same command with --resume {run.id}.")
        run.finish(asdict(report), status="out of budget" if report.stopped else "done")
        return report

    def _advice_after_teaching(self, learned: LearnReport, outcome: Outcome, *, drifts: bool) -> str:
        playbook = f"--playbook {self.run.playbook.name}"
        accept = f"`hardwon playbook accept --run {learned.run} {playbook}`"
        if learned.committed:
            return (
                "The taught judge now scores every run that has this rubric. Read what it learned with "
                f"`hardwon playbook list {playbook}`."
            )
        if learned.verdict == "worse":
            return "The taught judge agreed less, so its lessons were thrown away. The judge is unchanged."
        if not outcome.candidate.changed:
            return (
                "Nothing that was tried helped, so the judge is unchanged. Say in the rubric what the "
                "disagreements show, add labels with notes, or try a stronger --teacher."
            )
        if learned.verdict == "undecided":
            advice = advice_when_undecided(learned.test, "a clearer rubric, notes, or a stronger --teacher")
            return f"The judge is unchanged. {advice} Or take its lessons on your own word with {accept}."
        if drifts:
            return (
                "The judge is unchanged: the taught one only leans towards the commoner label, and is not "
                "seen to tell good from bad any better. Add outputs with the rarer label, or take it on your "
                f"own word with {accept}."
            )
        why = "its playbook changed during the run" if may_commit(self.run.config) else "of --no-commit"
        return f"The taught judge waits, because {why}. Make it live with {accept}."


def _advice_after_measuring(report: CalibrateReport) -> str:
    assert report.agreement is not None
    if not report.agreement.good or not report.agreement.bad:
        missing = "bad" if report.agreement.good else "good"
        return f"No output is labelled {missing}, so the judge can be neither checked nor taught. Add some."
    if not report.disagreements:
        return "The judge agrees with every label, so there is nothing to teach it."
    return "Run it without --no-teach to teach the judge from its disagreements."
