"""Choosing the lessons for one input, within a hard token budget."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from hardwon.core.data import Input, normalise, words_of
from hardwon.core.errors import InputError
from hardwon.core.lesson import FOLLOW_EXAMPLE, Lesson
from hardwon.core.text import estimate_tokens
from hardwon.playbook import embedding
from hardwon.playbook.guidance import Guidance, entry, fenced
from hardwon.store.lessons import LessonStore

WRITTEN_TOKENS = 4000
"""The budget of the lessons whose `recall` is `all`. They have it beside the budget of the rest."""

_SMALLEST_LESSON = 5
_MIN_TOKENS_FOR_GENERAL_EXAMPLES = 400
"""With fewer tokens, general worked examples would crowd out the nearest ones."""
_FENCE_TOKENS = estimate_tokens(fenced(["-"]))
_NEIGHBOURS = 50
"""How many of the nearest examples are looked through for other answers."""
_MOST_PAIRS = 16
"""Each pair costs a search."""


def recall(
    store: LessonStore,
    query: Input,
    tokens: int | None = None,
    *,
    skip: Callable[[Lesson], bool] = lambda _: False,
    max_skipped: int = 0,
    by_words: bool = False,
    only_relevant: bool = False,
) -> Guidance:
    """Return the lessons for an input.

    General lessons take up to half of the budget, and the best matches take the rest. Worked examples and
    lessons learned from cases fill any places left. Even an unrelated example shows the form of an answer,
    and a lesson for this very job may apply without sharing a word.

    Lessons whose `recall` is `all` follow the general ones if they all fit, and are otherwise chosen by
    relevance. They have their own budget, unless `tokens` is given. With `only_relevant` they are given
    only if they match.

    `skip` holds for up to `max_skipped` lessons, which are left out. `by_words` is for a caller that has
    no time to load a model.
    """
    if tokens is not None and tokens < 0:
        raise InputError(f"A token budget cannot be negative, and {tokens} is.")

    def allowed(lessons: Iterable[Lesson]) -> Iterator[Lesson]:
        return (lesson for lesson in lessons if lesson.replaces is None and not skip(lesson))

    settings = store.recall_settings()
    if settings.everything and tokens is None:
        return Guidance(tuple(allowed(store.live())))
    budget = (settings.tokens if tokens is None else tokens) - _FENCE_TOKENS
    most = _most_in(budget)
    places = settings.places if tokens is None else most
    search = embedding.search if settings.meaning and not by_words else LessonStore.search
    text = words_of(query)
    with store.database.reading():
        always = list(allowed(store.general(most + max_skipped)))
        general, used = _general(always, budget)
        taken = {lesson.id for lesson in general}
        taught = list(islice(store.taught_by(query), most))

        def written(lessons: Iterable[Lesson]) -> Iterator[Lesson]:
            return (_bare(lesson) for lesson in _distinct(allowed(lessons), taken) if lesson.recall == "all")

        stable: Sequence[Lesson] = ()
        searched: Sequence[Lesson] = ()
        left_over: Iterable[Lesson] = ()
        if not only_relevant:
            written_budget = WRITTEN_TOKENS if tokens is None else budget - used
            first, all_fit = _first_within(written(store.recalled_as("all")), written_budget)
            if all_fit:
                stable = first
                used += 0 if tokens is None else sum(map(_cost, stable))
            elif tokens is None:
                best = search(store, text, 2 * len(first) + places, "all")
                candidates = written([*taught, *best, *first])
                searched = _fitting(candidates, written_budget, _most_in(written_budget))[0]
            else:
                left_over = first
        given = {lesson.id for lesson in (*stable, *searched)}
        # Twice as many as there are places, because some will not fit.
        wanted = len(general) + len(given) + 2 * places + max_skipped
        contrasting = store.has_contrasting_examples()
        matches = [*taught, *search(store, text, wanted + contrasting * _NEIGHBOURS)]
        if given:
            matches = _examples_in_place_of(given, matches)
        others = _distinct(allowed([*matches, *always, *left_over, *store.fillers(wanted)]), taken)
        if contrasting:
            others = _in_pairs(
                _one_for_each_label(list(others)),
                lambda input: _distinct(allowed(search(store, words_of(input), _NEIGHBOURS, "pairs")), taken),
            )
        nearest = _fitting(others, budget - used, places)[0]
    return Guidance((*general, *stable), (*searched, *nearest))


def over_budget(store: LessonStore) -> int:
    """Return how many lessons whose `recall` is `all` come after those that fill their budget."""
    with store.database.reading():
        if store.recall_settings().everything:
            return 0
        general = {lesson.id for lesson in _stable_general(store) if lesson.recall == "all"}
        first, _ = _first_within(map(_bare, _distinct(store.recalled_as("all"), general)), WRITTEN_TOKENS)
        return store.count_recalled_as("all") - len(general) - len(first)


def general_over_budget(store: LessonStore) -> int:
    """Return how many general lessons do not fit in the start of the prompt, which every input gets."""
    with store.database.reading():
        if store.recall_settings().everything:
            return 0
        given = {lesson.id for lesson in _stable_general(store)}
        return sum(lesson.id not in given and lesson.recall != "all" for lesson in store.general(-1))


def _stable_general(store: LessonStore) -> tuple[Lesson, ...]:
    budget = store.recall_settings().tokens - _FENCE_TOKENS
    return _general(store.general(_most_in(budget)), budget)[0]


def _general(always: Iterable[Lesson], budget: int) -> tuple[tuple[Lesson, ...], int]:
    with_examples = budget >= _MIN_TOKENS_FOR_GENERAL_EXAMPLES
    lessons = (lesson for lesson in always if with_examples or not lesson.example_only)
    return _fitting(lessons, budget // 2, _most_in(budget))


def _examples_in_place_of(given: set[str], matches: Sequence[Lesson]) -> list[Lesson]:
    """Replace each match whose text is `given` already by its worked example, if nothing else shows that."""
    shown = {lesson.key for lesson in matches if lesson.example_only}
    found = []
    for lesson in matches:
        if lesson.id not in given:
            found.append(lesson)
        elif lesson.example and (example := replace(lesson, tactic=FOLLOW_EXAMPLE)).key not in shown:
            shown.add(example.key)
            found.append(example)
    return found


def _one_for_each_label(candidates: Sequence[Lesson]) -> Iterator[Lesson]:
    """Keep only the nearest `each label` example of each answer, with the most likely answer first.

    Every example votes for its answer, and a nearer one has more weight. Other lessons keep their places.
    """
    answers = {
        lesson.id: _answer(lesson)
        for lesson in candidates
        if lesson.recall == "each label" and lesson.example
    }
    nearest: dict[str, Lesson] = {}
    votes: dict[str, float] = defaultdict(float)
    for rank, lesson in enumerate((lesson for lesson in candidates if lesson.id in answers), 1):
        nearest.setdefault(answers[lesson.id], lesson)
        votes[answers[lesson.id]] += 1 / rank
    likely = iter(sorted(votes, key=votes.__getitem__, reverse=True))
    for lesson in candidates:
        if lesson.id not in answers:
            yield lesson
        elif nearest[answers[lesson.id]] is lesson:
            yield nearest[next(likely)]


def _in_pairs(
    candidates: Iterable[Lesson], neighbours: Callable[[Input], Iterable[Lesson]]
) -> Iterator[Lesson]:
    """Follow each `pairs` example with its own nearest neighbour that has another answer."""
    seen: set[str] = set()
    pairs = 0
    for lesson in candidates:
        if lesson.id in seen:
            continue
        seen.add(lesson.id)
        yield lesson
        if lesson.recall == "pairs" and lesson.example and pairs < _MOST_PAIRS:
            pairs += 1
            for other in neighbours(lesson.example.input):
                if other.example and other.id not in seen and _answer(other) != _answer(lesson):
                    seen.add(other.id)
                    yield other
                    break


def _answer(lesson: Lesson) -> str:
    return normalise(lesson.example and lesson.example.output)


def _distinct(lessons: Iterable[Lesson], taken: Iterable[str]) -> Iterator[Lesson]:
    seen = set(taken)
    for lesson in lessons:
        if lesson.id not in seen:
            seen.add(lesson.id)
            yield lesson


def _first_within(lessons: Iterable[Lesson], budget: int) -> tuple[list[Lesson], bool]:
    """Return the lessons up to the first that does not fit, and whether that is all of them."""
    first: list[Lesson] = []
    for lesson in lessons:
        if (budget := budget - _cost(lesson)) < 0:
            return first, False
        first.append(lesson)
    return first, True


def _fitting(lessons: Iterable[Lesson], budget: int, places: int) -> tuple[tuple[Lesson, ...], int]:
    """Return the lessons that fit, in order and if need be without their examples, and their tokens."""
    chosen: list[Lesson] = []
    used = 0
    for lesson in lessons:
        if places <= 0 or budget - used < _SMALLEST_LESSON:
            break
        for form in [lesson] if (bare := _bare(lesson)) is lesson else [lesson, bare]:
            if used + (cost := _cost(form)) <= budget:
                chosen.append(form)
                used += cost
                places -= 2 if form.example else 1
                break
    return tuple(chosen), used


def _bare(lesson: Lesson) -> Lesson:
    return replace(lesson, example=None) if lesson.example and not lesson.example_only else lesson


def _cost(lesson: Lesson) -> int:
    return estimate_tokens(entry(lesson) + "\n")


def _most_in(budget: int) -> int:
    return min(max(budget, 0) // _SMALLEST_LESSON, 10**6)
