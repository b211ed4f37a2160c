"""The method of `audit`: compare all the guidance with none, then leave out each section and each lesson."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from hardwon.core.errors import BudgetExhausted
from hardwon.core.text import one_line
from hardwon.evaluation.comparison import Comparison, count_uses
from hardwon.evaluation.evaluator import Evaluator
from hardwon.evaluation.taught import hashes_to_remember
from hardwon.loops.audit.ablations import Ablation, Ablations, FileLessons
from hardwon.loops.audit.result import AuditReport, Effect, next_step
from hardwon.playbook import Evidence, Lesson, Rejection, answerer
from hardwon.run import Run


@dataclass
class Auditor:
    """One run's work on a set of ablations."""

    run: Run
    evaluator: Evaluator
    ablations: Ablations
    stopped: str | None = None
    """The limit that has ended the run, if one has."""

    async def audit(self) -> AuditReport:
        """Measure every part whatever the whole has shown, because effects can cancel. Then store them."""
        run, cases, apply = self.run, self.ablations.cases, self.run.config.apply
        if self.ablations.answers:  # Otherwise no case is run, and none is used up as a test case.
            count_uses(run, cases)  # This warns if the cases have judged many runs.
            run.playbook.history(run.id).save_case_uses("test", hashes_to_remember(run.config, cases))
        whole = await self._measure(self.ablations.whole)
        sections = [await self._measure(section) for section in self.ablations.sections]
        lessons = [await self._measure(lesson) for lesson in self.ablations.lessons]
        of_file = isinstance(self.ablations.guidance, FileLessons)
        tested = [] if of_file else list(zip(self.ablations.guidance.lessons, lessons, strict=True))
        with run.database.writing():
            self._save_evidence(tested)
            changed = self._apply(tested) if apply and not self.stopped else []
            report = AuditReport(
                run=run.id,
                verdict=whole.verdict,
                whole=whole,
                sections=sections,
                lessons=lessons,
                model=answerer(run.setup),
                cases=len(cases),
                promoted=[lesson.id for lesson in changed if lesson.live],
                retired=[lesson.id for lesson in changed if not lesson.live],
                usage=run.usage,
                stopped=self.stopped,
                next="",
                refused=run.refusals.cases,
                judge=run.judge,
            )
            report = replace(report, next=next_step(report, of_file=of_file, applied=apply))
            run.finish(asdict(report), status="out of budget" if self.stopped else "done")
        return report

    async def _measure(self, ablation: Ablation) -> Effect:
        name, kind = ablation.name, ablation.kind
        text = one_line(ablation.lessons[0].tactic, 300) if kind == "lesson" else name
        blank = Effect(name, text, len(ablation.cases), None, None, None, "undecided", ablation.tokens)
        if not self.ablations.has_enough_cases(ablation):
            return replace(blank, skipped="it reaches too few cases")
        try:
            comparison = Comparison() if self.stopped else await self._run_both_ways(ablation)
        except BudgetExhausted as error:
            self.stopped = str(error)
        if self.stopped:
            return replace(blank, skipped="the budget ran out")
        gain = comparison.gain(1 if kind == "all" else self.ablations.among)
        return replace(
            blank, effect=gain.after - gain.before, low=gain.low, high=gain.high, verdict=gain.verdict
        )

    async def _run_both_ways(self, ablation: Ablation) -> Comparison:
        """Run the cases without the lessons and with them. Answers with the unchanged guidance are reused."""
        guidance = self.ablations.guidance
        unchanged, toggled = guidance.toggle(()), guidance.toggle(ablation.ids)
        before, after = (toggled, unchanged) if ablation.lessons[0].live else (unchanged, toggled)
        comparison = await self.evaluator.test(before, after, ablation.cases, one_line(ablation.name, 40))
        self.evaluator.require_a_working_agent()
        return comparison

    def _save_evidence(self, tested: Iterable[tuple[Lesson, Effect]]) -> None:
        history, model = self.run.playbook.history(), answerer(self.run.setup)
        unchecked = self.run.has_unchecked_judge
        for lesson, found in tested:
            if found.effect is not None and found.low is not None and found.high is not None:
                figures = found.n, found.effect, found.low, found.high, found.verdict
                evidence = Evidence(self.run.id, model, "lesson", *figures, unchecked_judge=unchecked)
                history.save_evidence(lesson, evidence)

    def _apply(self, tested: Iterable[tuple[Lesson, Effect]]) -> list[Lesson]:
        """Promote what helps and retire what harms, except for lessons that were edited during the audit."""
        changed = []
        for lesson, found in tested:
            now = self.run.playbook.find(lesson.id)
            if found.verdict != "undecided" and now and (now.key, now.status) == (lesson.key, lesson.status):
                changed.append(replace(now, status="proven" if found.verdict == "better" else "retired"))
        self.run.playbook.commit(changed, "audit", self.run.id)
        self.run.playbook.history(self.run.id).save_rejections(
            Rejection("add", lesson.tactic, "an audit found it harmful", lesson.key)
            for lesson in changed
            if not lesson.live
        )
        return changed
