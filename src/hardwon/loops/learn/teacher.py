"""From episodes to drafts: the three roles, one batch of failures at a time."""

from collections.abc import Mapping, Sequence

from hardwon.core.data import Json, digest
from hardwon.core.episode import Episode
from hardwon.core.errors import UnusableReply
from hardwon.loops.learn.batch import Batch, Subject
from hardwon.loops.learn.curator import Curator
from hardwon.loops.learn.generator import Generator
from hardwon.loops.learn.guards import HARMFUL, Guards
from hardwon.loops.learn.lessons import LessonMaker
from hardwon.loops.learn.method import Method
from hardwon.loops.learn.reflector import Reflector
from hardwon.loops.learn.start import Start
from hardwon.models.client import ModelClient
from hardwon.playbook.draft import Draft
from hardwon.playbook.lesson import Delta
from hardwon.playbook.memory import Review
from hardwon.runs.events import BatchLearned, StepSkipped
from hardwon.runs.run import Run

ROLES = ("generator", "reflector", "curator")


class Teacher:
    """It grows two drafts. `curated` is the roles' work. `examples` is only the failures with their right
    answers: it costs no call, owes nothing to a model's opinion, and is what the roles have to beat.
    """

    def __init__(
        self,
        run: Run,
        models: Mapping[str, ModelClient],
        setup: dict[str, Json],
        method: Method,
        start: Start,
    ) -> None:
        self._run = run
        self._method = method
        self._earlier_reviews = start.reviews
        self._maker = LessonMaker(run.id, str(models["generator"].spec), method.examples != "none")
        self.guards = Guards(start.rejections, _scope(setup), run.emit)
        instructions = setup["instructions"] or ""
        self._generator = Generator(models["generator"], instructions, self._maker)
        self._reflector = Reflector(models["reflector"], instructions)
        self._curator = Curator(models["curator"], self.guards, run.id)
        self._waiting = Batch([], [])
        self.curated = start.draft.apply(delta for delta in start.carried if not delta.after.example_only)
        self.examples = start.draft.apply(delta for delta in start.carried if delta.after.example_only)
        self.reviews: list[Review] = []
        self.skipped = 0

    async def study(self, episodes: Sequence[Episode], *, finish: bool = False) -> None:
        """Learn from each full batch of failures so far; with `finish`, from the rest too."""
        failures = self._waiting.failures + [episode for episode in episodes if not episode.passed]
        passes = self._waiting.passes + [episode for episode in episodes if episode.passed]
        size, learned = self._method.batch_size, False
        while len(failures) >= size or (finish and failures):
            await self._learn(Batch(failures[:size], passes))
            failures, learned = failures[size:], True
        self._waiting = Batch(failures, [] if learned else passes)

    def both(self) -> Draft:
        """The curated draft, with the worked examples that it lacks."""
        shown = [delta.after.example for delta in self.curated.deltas.values()]
        return self.curated.apply(d for d in self.examples.deltas.values() if d.after.example not in shown)

    def drop(self, deltas: Sequence[Delta]) -> None:
        """Take harmful deltas out of both drafts, for good."""
        for delta in deltas:
            self.guards.bar(delta, HARMFUL)
        ids = [delta.id for delta in deltas]
        self.curated, self.examples = self.curated.without(*ids), self.examples.without(*ids)

    async def _learn(self, batch: Batch) -> None:
        draft = self.curated
        if self._method.examples == "none":
            self.guards.private = [episode.input for episode in batch.failures]
        try:
            proposals = await self._generator.propose(batch, draft, self.guards.harmful)
            history = [*self._earlier_reviews, *self.reviews]
            rated = await self._reflector.review(self._fresh(proposals), batch, draft, history)
            self.curated = await self._curator.decide([s for s in rated if _needs_decision(s)], draft)
        except UnusableReply as error:
            self.skipped += 1
            self._run.emit(StepSkipped(str(error)))
            return
        self._remember(rated)
        for episode in batch.failures:
            if lesson := self._maker.example_only(episode, self.examples):
                self.examples = self.guards.admit([Delta(None, lesson)], self.examples)
        sizes = (len(self.curated.ids(op)) for op in ("add", "edit", "remove"))
        self._run.emit(BatchLearned(len(batch.failures), len(proposals), *sizes))

    def _fresh(self, proposals: Sequence[Subject]) -> list[Subject]:
        """Equal text merges by itself, and what was rejected before costs no second review."""
        distinct: dict[str, Subject] = {}
        for subject in proposals:
            distinct.setdefault(subject.lesson.key, subject)
        return [
            subject
            for subject in distinct.values()
            if not self.curated.equal_to(subject.lesson)
            and self.guards.allows(Delta(None, subject.lesson), self.curated)
        ]

    def _remember(self, rated: Sequence[Subject]) -> None:
        for subject in rated:
            if subject.proposed and subject.rating == "drop":
                self.guards.bar(Delta(None, subject.lesson), "the Reflector dropped it")
            else:
                # A reason may quote a case, and reviews outlive the run.
                reason = "" if self._method.examples == "none" else subject.reason
                self.reviews.append(Review(subject.lesson.id, subject.rating, reason))


def _scope(setup: dict[str, Json]) -> str:
    return digest([setup.get(name) for name in ("instructions", "agent", "model", "roles", "score")])


def _needs_decision(subject: Subject) -> bool:
    return subject.rating != ("drop" if subject.proposed else "keep")
