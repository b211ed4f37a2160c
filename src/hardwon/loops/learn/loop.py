"""The method: training cases make candidates, validation cases choose one, and test cases judge it once."""

from collections.abc import Sequence

from hardwon.cases.case import Case
from hardwon.cases.splits import Splits
from hardwon.core.errors import BudgetExhausted
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import Comparison, Pair
from hardwon.loops.learn.commit import Outcome
from hardwon.loops.learn.credit import net_harmful, with_counts
from hardwon.loops.learn.refused import screened, withdraw_bystanders
from hardwon.loops.learn.reserve import Reserve
from hardwon.loops.learn.search import Search, batch_size, windows
from hardwon.loops.learn.selection import Selection
from hardwon.loops.learn.strategy import Batch, Training

_NOTHING_LEARNED = ", so nothing was learned"


async def search_and_test(training: Training, splits: Splits) -> Outcome:
    """Train each strategy, choose the best candidate on validation, and test it once."""
    search, selection = Search(training), Selection(training)
    reserve = Reserve(training, search, splits)
    try:
        with reserve.during("training"):
            await search.train(selection, splits)
        if reserve.reached:
            await search.learn(Batch([], []))  # The worked examples need no training.
            if not search.entrants():
                raise reserve.reached
        with reserve.during("validation"):
            await selection.choose(search.entrants(), splits.validation if search.validates else ())
        best = selection.best_so_far() or search.combined()
        training.evaluator.require_a_working_agent(_NOTHING_LEARNED)
        comparison = await test(training, best, splits.test)
        best, comparison = await _without_refused_examples(training, best, comparison)
        training.evaluator.require_a_working_agent(_NOTHING_LEARNED)
    except BudgetExhausted as error:
        return Outcome(selection.leader or search.candidates[0], stopped=error)
    standings = selection.standings(best, splits.validation or splits.train)
    return Outcome(with_counts(best, comparison), comparison, standings=standings)


async def learn_online(training: Training, splits: Splits) -> Outcome:
    """Answer each window of cases with and without the lessons so far, and only then learn from it."""
    search, answered = Search(training), list[Pair]()
    candidate, parts = search.combined(), windows(splits.train, batch_size(training.run.config))
    try:
        for number, window in enumerate(parts, 1):
            candidate, phase = search.combined(), f"window {number}/{len(parts)}"
            pairs = (await training.evaluator.test(training.current, candidate, window, phase)).pairs
            training.note_use("learning", window)
            answered += pairs
            # The pairs of earlier, sounder candidates must not carry a late harmful delta through the gate.
            search.drop(harmful := net_harmful(candidate, Comparison(answered)))
            candidate = candidate.without(*(delta.id for delta in harmful))
            training.in_use, episodes = candidate, [pair.after for pair in pairs]
            training.remember_cases(episodes, window)
            for batch in search.batches(episodes, finish=True):
                await search.learn(batch)
    except BudgetExhausted as error:
        return Outcome(search.candidates[0], stopped=error)
    training.evaluator.require_a_working_agent(_NOTHING_LEARNED)
    unseen = {id(case) for case in splits.test}
    comparison = training.evaluator.test_of([pair for pair in answered if id(pair.case) in unseen])
    tested, latest = with_counts(candidate, comparison), with_counts(search.combined(), comparison)
    return Outcome(tested, comparison, untested=latest)


async def _without_refused_examples(
    training: Training, candidate: Candidate, comparison: Comparison
) -> tuple[Candidate, Comparison]:
    """Test the candidate again if the test was the first to show that a provider refuses one of its examples.

    That is no second try for a gain: training cases alone say which examples go, and no score is read.
    """
    if not comparison.pairs or (lighter := await screened(training, candidate)) is candidate:
        return candidate, comparison
    cases, phase = [pair.case for pair in comparison.pairs], "test without the refused examples"
    again = await training.evaluator.test(training.current, lighter, cases, phase)
    withdraw_bystanders(training, comparison, again)
    return lighter, again


async def test(training: Training, candidate: Candidate, cases: Sequence[Case]) -> Comparison:
    """Compare a candidate with the current playbook on the test cases, unless it changes nothing."""
    if not candidate.changed:
        return Comparison()
    training.enter("test")
    training.note_use("test", cases)
    return await training.evaluator.test(training.current, candidate, cases)
