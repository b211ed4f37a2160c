"""Training: the agent answers cases, and every strategy learns from each batch of failures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from hardwon.cases.case import Case
from hardwon.cases.splits import Splits
from hardwon.config import TEACHERS_BATCH, Config
from hardwon.core.data import input_key
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, PromptTooLong, UnusableReply
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.evidence import how_many_fit
from hardwon.loops.learn.guards import HARMFUL
from hardwon.loops.learn.refused import accepted, find_in_batch, without_refused
from hardwon.loops.learn.selection import RECENT, Selection, combine
from hardwon.loops.learn.strategy import Batch, Training, learns_by_default
from hardwon.loops.learn.synthetic import with_synthetic, without_overtaken, writes_examples
from hardwon.models.roles import teacher_of
from hardwon.playbook import Delta

Item = TypeVar("Item")

_MOST_WINDOWS = 25
_HEAD_START = 2
"""The batches that a strategy learns from before its scores count against it."""


class Search:
    """One growing candidate for each strategy."""

    def __init__(self, training: Training) -> None:
        self._training = training
        profiles = {role: model.profile for role, model in training.run.models.items()}
        self._writes_examples = writes_examples(training.run.config, profiles)
        self._waiting = Batch([], [])
        self._batches = 0
        self._studied: set[str] = set()
        """The keys of the failures that the strategies have been given."""
        self._got_through: set[int] = set()
        """The places of the strategies that have learned from a batch."""
        self.candidates = [
            replace(training.current, name=strategy.name).apply(
                delta for delta in training.carried if strategy.continues(delta, training)
            )
            for strategy in training.strategies
        ]
        places = list(enumerate(training.strategies))
        self._learners = [place for place, strategy in places if strategy.needs_episodes]
        self._free = [place for place, strategy in places if not strategy.needs_episodes]

    @property
    def runs_the_agent(self) -> bool:
        """Whether any strategy needs the agent to answer the training cases."""
        return bool(self._learners)

    @property
    def validates(self) -> bool:
        """Whether a model has a part in any candidate, so that they have to compete."""
        return self.runs_the_agent or self._writes_examples

    async def train(self, selection: Selection, splits: Splits) -> None:
        """Answer the training cases a window at a time, with all that has been learned from the others."""
        training, config, validation = self._training, self._training.run.config, splits.validation
        examples_first, held_out = self._examples_go_first(validation), [*validation, *splits.test]
        self.candidates = [without_overtaken(training, candidate, held_out) for candidate in self.candidates]
        if examples_first or not self.runs_the_agent or self._writes_examples:
            await self.learn(Batch([], []))
        for place in self._free if self._writes_examples else ():
            if training.strategies[place].name == "examples":
                async for grown in with_synthetic(training, self.candidates[place], held_out):
                    self.candidates[place] = grown
        if not self.runs_the_agent:
            return
        if examples_first and await selection.is_proven(self.candidates[self._free[0]], validation):
            return
        epochs = (training.shuffled(training.cases, epoch) for epoch in range(config.epochs))
        parts = [window for cases in epochs for window in windows(cases, batch_size(config))]
        scores: list[float] = []
        for number, window in enumerate(parts, 1):
            training.in_use = combine([self.candidates[place] for place in self._learners])
            episodes = await training.evaluator.run(
                training.in_use, window, f"training {number}/{len(parts)}", part_of="training"
            )
            training.note_use("learning", window)
            training.remember_cases(episodes, window)
            if self._batches >= _HEAD_START:
                scores += [episode.score for episode in episodes if not episode.refused]
            recent = scores[-max(RECENT, len(window)) :]
            rival = self._free_rival(recent, validation) if number < len(parts) else None
            if rival and await selection.leads(rival, validation, recent_scores=recent):
                return
            # A teacher's batches are large, so it learns from each window, and the next one tests that.
            finish = has_teacher(config) or number % (len(parts) // config.epochs) == 0
            for batch in self.batches(episodes, finish=finish):
                await self.learn(batch)

    def batches(self, episodes: Sequence[Episode], *, finish: bool) -> list[Batch]:
        """Return each full batch of the failures so far, worst first, and with `finish` the rest too."""
        episodes = [episode for episode in episodes if not episode.refused]
        self._drop_refused()
        self._training.scores += [episode.score for episode in episodes]
        self._training.passes += [episode for episode in episodes if episode.passed]
        self._training.failures += [episode for episode in episodes if not episode.passed]
        failures = self._waiting.failures + [episode for episode in episodes if not episode.passed]
        failures.sort(key=lambda episode: episode.score)
        passes = self._waiting.passes + [episode for episode in episodes if episode.passed]
        size, ready = batch_size(self._training.run.config), []
        while len(failures) >= size or (finish and failures):
            taken = self._fitting(failures[:size])
            ready.append(Batch(failures[:taken], passes))
            failures = failures[taken:]
        self._waiting = Batch(failures, [] if ready else passes)
        return ready

    def entrants(self) -> list[list[Candidate]]:
        """Return each strategy's candidate, followed by its variants, unless it changes nothing."""
        found = zip(self._training.strategies, self.candidates, strict=True)
        return [[own, *strategy.variants(own, self._training)] for strategy, own in found if own.changed]

    def combined(self) -> Candidate:
        """Return all candidates as one."""
        return combine(self.candidates)

    def drop(self, harmful: Sequence[Delta]) -> None:
        """Take harmful deltas out of every candidate, for good."""
        for delta in harmful:
            self._training.guards.bar(delta, HARMFUL)
        self.candidates = [
            candidate.without(*(delta.id for delta in harmful)) for candidate in self.candidates
        ]

    async def learn(self, batch: Batch) -> None:
        """Give a batch to every strategy. One without failures is only for those that need no episodes."""
        training = self._training
        if training.run.config.examples == "none":
            seen = [*batch.failures, *batch.passes]
            training.guards.private = [episode.input for episode in seen]
            training.guards.answers = [
                [episode.expected, episode.output, list(episode.steps), training.filled_in(episode)]
                for episode in seen
            ]
        self._batches += bool(batch.failures)
        self._studied.update(input_key(episode.input) for episode in batch.failures)
        for place in range(len(self.candidates)) if batch.failures else self._free:
            strategy = training.strategies[place]
            # Another strategy may just have found that a case of this batch is refused.
            part = Batch(accepted(training, batch.failures), accepted(training, batch.passes))
            if batch.failures and not part.failures:
                break
            with skipping_unusable_replies(training):
                try:
                    self.candidates[place] = await strategy.improve(self.candidates[place], part, training)
                    self._got_through.add(place)
                except CaseFault as fault:
                    await self._learn_around(fault, place, part)
        self._drop_refused()

    async def _learn_around(self, fault: CaseFault, place: int, batch: Batch) -> None:
        """Have a strategy learn from as much of a refused batch as its roles' providers will take.

        Probes find what a filter objects to. What they cannot show, such as a prompt that is too long or too
        slow, is found by learning from each half, and at last from one failure without any passes.
        """
        training, strategy, failures = self._training, self._training.strategies[place], batch.failures
        if not failures:
            training.skip(str(fault))
            return
        if not isinstance(fault, PromptTooLong) and await find_in_batch(training, strategy.roles, batch):
            self._drop_refused()
            parts = [Batch(accepted(training, failures), accepted(training, batch.passes))]
        elif (middle := len(failures) // 2) > 0:
            parts = [Batch(half, batch.passes) for half in (failures[:middle], failures[middle:])]
        elif batch.with_passes and (batch.passes or training.passes):
            parts = [Batch(failures, [], with_passes=False)]
        else:
            training.run.refusals.note(failures[0].input, fault)
            parts = []
        for part in (part for part in parts if part.failures):
            try:
                self.candidates[place] = await strategy.improve(self.candidates[place], part, training)
                self._got_through.add(place)
            except CaseFault as again:
                await self._learn_around(again, place, part)
        self._require_few_refusals(place)

    def _require_few_refusals(self, place: int) -> None:
        """A role that has never got through is refused for its setup, however many cases are left."""
        training = self._training
        refused = len(self._studied & training.run.refusals.keys)
        training.run.refusals.require_few(
            refused, max(len(self._studied), len(training.cases)) if place in self._got_through else refused
        )

    def _drop_refused(self) -> None:
        """Take the refused cases out of the worked examples, and out of the episodes that roles see."""
        training = self._training
        if training.run.refusals:
            self.candidates = [without_refused(training, candidate) for candidate in self.candidates]
            for kept in (training.passes, training.failures):
                episodes = accepted(training, kept)
                kept.clear()
                kept.extend(episodes)

    def _fitting(self, failures: Sequence[Episode]) -> int:
        """A strong teacher gets fewer failures at once rather than shortened ones."""
        generator = self._training.run.models.get("generator")
        if generator is None or not generator.profile.strong:
            return len(failures)
        shown = list(map(self._training.as_shown, failures))
        return how_many_fit(shown, self._training.prompt_limits("generator").failures)

    def _examples_go_first(self, validation: Sequence[Case]) -> bool:
        """Written lessons seldom beat worked examples if a weak model has to write or follow them."""
        training = self._training
        has_a_weak_model = training.is_weak("generator") or training.is_weak("agent")
        by_default = learns_by_default(training.run.config)
        return bool(self._free) and has_a_weak_model and by_default and len(validation) >= RECENT

    def _free_rival(self, recent: Sequence[float], validation: Sequence[Case]) -> Candidate | None:
        """Return a candidate that needs no more training, if it is time to ask whether it is far ahead."""
        config = self._training.run.config
        # A teacher's lessons may add to the examples even where they trail them.
        if len(recent) < RECENT or config.epochs > 1 or len(self._learners) > 1 or has_teacher(config):
            return None
        free = (self.candidates[place] for place in self._free)
        return next((candidate for candidate in free if candidate.changed and validation), None)


def has_teacher(config: Config) -> bool:
    """Return whether `--teacher` is given, or remembered with the model."""
    return teacher_of(config) is not None


def batch_size(config: Config) -> int:
    """Return how many failures the strategies learn from at once."""
    return config.stated("batch_size") or (TEACHERS_BATCH if has_teacher(config) else int(config.batch_size))


def windows(items: Sequence[Item], batch_size: int) -> list[Sequence[Item]]:
    """Cut cases into what is answered between two lessons. The size, and so the result, ignores --jobs."""
    size = max(batch_size, -(-len(items) // _MOST_WINDOWS))
    return [items[start : start + size] for start in range(0, len(items), size)]


@contextmanager
def skipping_unusable_replies(training: Training) -> Iterator[None]:
    """Let a role's unusable reply cost only the step inside."""
    try:
        yield
    except UnusableReply as error:
        training.skip(str(error))
