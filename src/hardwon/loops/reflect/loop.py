"""The method of `reflect`.

Code finds what went wrong. A strong model also reads the transcripts, merges and ranks all that was found,
and words the best of it while it sees the steps. A weak model only words what code has ranked first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hardwon.core.errors import BudgetExhausted, CaseFault, UnusableReply
from hardwon.core.masking import mask
from hardwon.core.tasks import in_thread, parallel_map
from hardwon.loops.reflect.distiller import ROLE, distil, in_batches
from hardwon.loops.reflect.examiner import examine, gather_steps
from hardwon.loops.reflect.findings import Finding
from hardwon.loops.reflect.insights import InsightLog, note_by_code
from hardwon.loops.reflect.ranker import Ranking, rank
from hardwon.loops.reflect.reader import Part, read
from hardwon.loops.reflect.reading import Transcripts
from hardwon.run import Run
from hardwon.runs.events import Caution, FindingsDistilled
from hardwon.runs.refusals import in_halves
from hardwon.store.transcripts import Note


@dataclass
class Reflection:
    """One run's way from transcripts to insights."""

    run: Run
    transcripts: Transcripts
    log: InsightLog
    findings: list[Finding]
    """All the findings so far."""
    in_depth: bool
    """Whether the model is shown the transcripts' steps."""
    dropped: int = 0
    """How many of the model's notes and insights the transcripts did not support."""
    stopped: str | None = None
    """Why the budget ended the run, if it did."""
    _ranking: Ranking = field(default_factory=Ranking)

    async def write_insights(self, reading: Sequence[Sequence[Part]]) -> None:
        """Have the passages of `reading` read, word the top findings, and append the new insights."""
        try:
            if self.in_depth:
                await self._read(reading)
                await self._rank(after_reading=bool(reading))
            await self._word(self.log.select(self.findings, self._ranking.order))
            self.log.leave_out_the_rest(self.findings)
        except BudgetExhausted as error:
            self.stopped = str(error)
        finally:  # Whatever stops the run, what has been paid for is written.
            self.log.append(self.log.insights(self._ranking.order(self.findings)))

    async def _read(self, reading: Sequence[Sequence[Part]]) -> None:
        run = self.run

        async def read_parts(parts: Sequence[Part]) -> None:
            try:
                noticed, unsound = await read(run.models[ROLE], parts)
            except UnusableReply as error:
                run.emit(Caution(f"{error} Those passages stay unread."))
            else:
                self.transcripts.save_noticed(noticed)
                self.dropped += unsound

        async def read_what_is_accepted(parts: Sequence[Part]) -> None:
            for part, fault in await in_halves(parts, read_parts):
                run.emit(Caution(f"Passages of {part.view.transcript} stay unread. {fault}"))

        await parallel_map(read_what_is_accepted, reading, lambda: run.jobs(ROLE), drain_on=BudgetExhausted)
        self.transcripts.leave_out_the_unread()
        self.findings = self.transcripts.findings()

    async def _rank(self, *, after_reading: bool) -> None:
        """Have the model merge and order the findings, unless code alone has found them all."""
        model, candidates = self.run.models.get(ROLE), self.log.pending(self.findings)
        known = self.log.worded(self.findings)
        in_words = after_reading or any(finding.moment.noticed for finding in candidates)
        if model is None or not in_words or not candidates or len(candidates) + len(known) < 2:
            return
        try:
            self._ranking = await rank(model, candidates, known, self.transcripts.folders)
        except (UnusableReply, CaseFault) as error:
            self.run.emit(Caution(f"{error} The findings are ranked without the model instead."))
            return
        self.transcripts.save_merges(self._ranking.merges)
        self.findings = self.transcripts.findings()
        worthless = filter(self._ranking.is_worthless, self.log.pending(self.findings))
        by = mask(str(model.spec))
        self.log.save_notes({finding.key: Note("distilled", finding.times, by=by) for finding in worthless})
        self.log.passed_over |= {key for key, (worth, _) in self._ranking.places.items() if worth <= 0}

    async def _word(self, selected: Sequence[Finding]) -> None:
        run, log, model = self.run, self.log, self.run.models.get(ROLE)
        if model is None:
            log.save_notes({finding.key: note_by_code(finding, "stated") for finding in selected})
            return
        to_examine = selected if self.in_depth else []
        subjects = await in_thread(gather_steps, self.transcripts, to_examine, model.profile)
        done, refused, total = 0, 0, len(selected)

        async def ask(batch: Sequence[Finding]) -> tuple[dict[str, Note], int]:
            if self.in_depth:
                try:
                    return await examine(
                        model, self.transcripts, [subjects[finding.key] for finding in batch]
                    )
                except CaseFault:  # What was refused may be in the steps around a finding, and not in it.
                    if len(batch) > 1 or batch[0].moment.noticed:
                        raise
            return await distil(model, batch)

        async def word(batch: Sequence[Finding]) -> None:
            nonlocal done
            notes = {finding.key: note_by_code(finding, "distilled") for finding in batch}
            try:
                worded, unsound = await ask(batch)
                notes |= worded
                self.dropped += unsound
            except UnusableReply as error:
                run.emit(Caution(f"{error} Those findings are described without the model instead."))
            log.save_notes(notes)
            run.emit(FindingsDistilled(done := done + len(batch), total))

        async def word_what_is_accepted(batch: Sequence[Finding]) -> None:
            nonlocal done, refused
            for finding, fault in await in_halves(batch, word):
                run.refusals.note(run.redact(finding.moment.describe()), type(fault)(run.redact(str(fault))))
                run.emit(FindingsDistilled(done := done + 1, total))
                run.refusals.require_few(refused := refused + 1, total)

        batches = in_batches(selected, model.spec)
        await parallel_map(word_what_is_accepted, batches, lambda: run.jobs(ROLE), drain_on=BudgetExhausted)
