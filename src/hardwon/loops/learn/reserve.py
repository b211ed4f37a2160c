"""Under a limit on tokens or cost, the search ends in time for the test to be paid for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from hardwon.cases.splits import Splits
from hardwon.core.errors import ReserveReached
from hardwon.core.usage import NOTHING, Usage
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.search import Search
from hardwon.loops.learn.strategy import LEARNED_TOKENS, Training, started_by_0_1
from hardwon.models.prices import cost_of
from hardwon.runs.events import Notice

_CASES_MEASURED = 20
_TYPICAL_REPLY = 20
_MARGIN = 1.15
"""The reserve is this much more than the estimate."""
_HOPELESS = 1.5
"""An estimate that is this many times the limit is no mere error, and the test cannot be paid for."""
_FOR_VALIDATION = 0.4
"""The most that training has to leave for validation, of what the test leaves."""


class Reserve:
    """What the later phases of a run will take, estimated anew from every answer so far."""

    def __init__(self, training: Training, search: Search, splits: Splits) -> None:
        self._training = training
        self._search = search
        self._splits = splits
        self._sample = splits.train[:_CASES_MEASURED]
        is_limited = training.run.budget.limits.on_spending
        self._applies = (
            is_limited and splits.test and self._sample and not started_by_0_1(training.run.config)
        )
        self._measured: tuple[list[Candidate], float] | None = None
        self.reached: ReserveReached | None = None
        """What has cut a phase short, if anything has."""

    @contextmanager
    def during(self, phase: Literal["training", "validation"]) -> Iterator[None]:
        """End a phase when only the reserve is left, and go on after it."""
        run = self._training.run
        limits = run.budget.limits
        # A resumed run has spent on later phases, which spoils the estimate, so it ends where it did before.
        ended = ["ended early", phase, limits.tokens, limits.cost]
        ended_before = run.journal.recorded(ended)

        def reserve() -> Usage | None:
            if ended_before:
                return Usage(0, limits.tokens or 0, 0, limits.cost or 0.0)
            return self._needed(phase == "training" and self._search.validates) if self._applies else None

        try:
            with run.budget.reserving(reserve):
                yield
        except ReserveReached as error:
            self.reached = error
            run.journal.remember(ended, lambda: True)
            run.emit(Notice(f"{phase.capitalize()} ends early, so that the budget still pays for the test."))

    def _needed(self, for_validation: bool) -> Usage | None:
        """Return the reserve. There is none if even the whole budget could not pay for the test."""
        run, limits = self._training.run, self._training.run.budget.limits
        price = self._price_of_a_token() if limits.cost else 0
        allowed = min(limits.tokens or math.inf, limits.cost / price if limits.cost and price else math.inf)
        pair = self._tokens_of_a_pair()
        tokens = pair * len(self._splits.test) * run.config.repeats
        if tokens > allowed * _HOPELESS:
            return None
        tokens *= _MARGIN
        if for_validation:
            tokens += min(2 * pair * len(self._splits.validation), _FOR_VALIDATION * max(0, allowed - tokens))
        return Usage(0, round(tokens), 0, tokens * price)

    def _price_of_a_token(self) -> float:
        """Until the agent has spent anything, take its model's price for input, which is most of a call."""
        evaluator, models = self._training.evaluator, self._training.run.models
        if (spent := evaluator.spent).tokens:
            return (spent.cost or 0) / spent.tokens
        costs = (cost_of(models[role].spec, Usage(1, 1)) for role in evaluator.agent.roles)
        return max(filter(None, costs), default=0)

    def _tokens_of_a_pair(self) -> float:
        """Estimate what one case takes when it is answered with the current playbook and with a candidate.

        An agent reads the text in each of its calls. What else it and the judge have spent on an answer,
        such as on replies and reasoning, is taken not to grow with the lessons.
        """
        evaluator = self._training.evaluator
        agent, spent, tally = evaluator.agent, evaluator.spent, evaluator.tally
        calls = spent.calls - sum(spent.by_role.get(role, NOTHING).calls for role in evaluator.scorer.roles)
        # An answer from an earlier run took no call, but the test may have to ask anew.
        paid = min(tally.answers, calls) if agent.roles else tally.answers
        if not paid:
            return (agent.calls if agent.roles else 0) * (self._text_of_a_pair() + 2 * _TYPICAL_REPLY)
        calls_each = calls / paid
        rest = spent.tokens / paid - calls_each * tally.text_tokens / tally.answers
        return max(0, calls_each * self._text_of_a_pair() + 2 * rest)

    def _text_of_a_pair(self) -> float:
        """Assume that all candidates together will be tested, since no winner is longer."""
        training, candidates = self._training, self._search.candidates
        if self._measured is None or self._measured[0] != candidates:
            combined = self._search.combined()
            before, after = (
                training.evaluator.text_tokens(side, self._sample) for side in (training.current, combined)
            )
            self._measured = list(candidates), before + after + (0 if combined.changed else LEARNED_TOKENS)
        return self._measured[1]
