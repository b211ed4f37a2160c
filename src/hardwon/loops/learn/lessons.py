"""The strategy that writes lessons: three roles, one batch of failures at a time, and small deltas."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hardwon.core.episode import Episode
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.guards import FAILED_TRIAL, LONGEST_TACTIC
from hardwon.loops.learn.roles import Subject, curate, propose, review
from hardwon.loops.learn.strategy import Batch, Strategy, Training
from hardwon.loops.learn.trial import Trial, find_harmful, try_lessons
from hardwon.playbook import Delta, Draft, Review
from hardwon.runs.events import BatchLearned

REVIEWERS = ("reflector", "curator")
ROLES = ("generator", *REVIEWERS)

_GROWTH = 1.25
"""By how much the lessons have to grow before the Curator is asked to consolidate them again."""


class WrittenLessons(Strategy):
    """The Generator proposes lessons, the Reflector rates them, and the Curator turns them into deltas."""

    name = "lessons"
    roles = ROLES

    def __init__(self) -> None:
        self._consolidated = 0

    def continues(self, delta: Delta, training: Training) -> bool:
        lesson = delta.after
        return not (lesson.example_only or lesson.replaces or (lesson.example and not training.with_examples))

    async def improve(self, candidate: Candidate, batch: Batch, training: Training) -> Candidate:
        """Propose lessons, try each one, have them rated and curated, and try what was reworded again."""
        draft = candidate.draft
        proposals, blamed = await propose(training, batch, draft)
        subjects = _new(training, proposals, draft)
        harmful: Mapping[str, Trial] = {}
        if training.tries_lessons:
            harmful = await find_harmful(training, candidate, batch, blamed)
            taught_by = {new.lesson.id: (Delta(None, new.lesson), new.episodes) for new in subjects}
            trials = await try_lessons(training, candidate, taught_by, batch)
            subjects = [replace(subject, trial=trials.get(subject.lesson.id)) for subject in subjects]
        in_use = {
            id: Subject(lesson, False, blamed=id in blamed, trial=harmful.get(id))
            for id in [*harmful, *blamed]
            if (lesson := draft.get(id))
        }
        curated, sources = await _rate_and_curate(training, subjects, in_use, batch, draft)
        if training.tries_lessons:
            changed = {id: Delta(draft.get(id), lesson) for id in sources if (lesson := curated.get(id))}
            retrials = await try_lessons(training, candidate, _reworded(changed, sources), batch)
            curated = _keep_what_works(training, curated, changed, sources, retrials)
        curated = await self._within_budget(training, curated)
        sizes = (len(curated.ids(op)) for op in ("add", "edit", "remove"))
        training.run.emit(BatchLearned(len(batch.failures), len(proposals), *sizes))
        return replace(candidate, draft=curated)

    async def _within_budget(self, training: Training, draft: Draft) -> Draft:
        """Have the Curator merge lessons that say the same thing, once they no longer all fit a prompt."""
        if not training.run.models["curator"].profile.strong or not draft.over_budget():
            return draft
        subjects = [Subject(lesson, False) for lesson in draft.lessons() if lesson.recall == "all"]
        if len(subjects) < _GROWTH * self._consolidated:
            return draft
        self._consolidated, left = len(subjects), training.prompt_limits("curator").failures
        fitting = [subject for subject in subjects[::-1] if (left := left - len(subject.lesson.tactic)) >= 0]
        return (await curate(training, fitting[::-1], draft, Batch([], []), consolidating=True))[0]


async def consider(training: Training, proposals: Sequence[Subject], draft: Draft) -> Draft:
    """Return the draft with what the Reflector and the Curator make of proposals that no Generator made.

    In a run without those roles, only the guards stand in the proposals' way.
    """
    subjects = _new(training, proposals, draft)
    if "curator" in training.run.models:
        return (await _rate_and_curate(training, subjects, {}, Batch([], []), draft))[0]
    for subject in subjects:
        draft = training.guards.admit([Delta(None, subject.lesson)], draft)
    return draft


async def _rate_and_curate(
    training: Training,
    proposals: Sequence[Subject],
    in_use: Mapping[str, Subject],
    batch: Batch,
    draft: Draft,
) -> tuple[Draft, dict[str, Subject]]:
    if not training.run.config.reflector:
        return await curate(training, [*in_use.values(), *proposals], draft, batch)
    rated = await review(training, proposals, batch, draft, in_use)
    undecided = [subject for subject in rated if subject.rating != ("drop" if subject.proposed else "keep")]
    curated = await curate(training, undecided, draft, batch)
    _remember(training, rated)
    return curated


def _reworded(
    changed: Mapping[str, Delta], sources: Mapping[str, Subject]
) -> dict[str, tuple[Delta, Sequence[Episode]]]:
    """Return the deltas whose wording has not been tried, each with the failures to try it on."""
    return {
        id: (delta, sources[id].episodes or (sources[id].trial or Trial()).tried_on)
        for id, delta in changed.items()
        if delta.before or delta.after.tactic != sources[id].lesson.tactic
    }


def _keep_what_works(
    training: Training,
    draft: Draft,
    changed: Mapping[str, Delta],
    sources: Mapping[str, Subject],
    retrials: Mapping[str, Trial],
) -> Draft:
    """Keep the better wording of each lesson, with its counts, unless it broke more than it fixed."""
    for id, delta in changed.items():
        first = sources[id].trial if delta.before is None else None
        lesson, trial = delta.after, retrials.get(id, first)
        if first and trial and first.gain > trial.gain and len(sources[id].lesson.tactic) <= LONGEST_TACTIC:
            lesson, trial = sources[id].lesson, first
        if trial and trial.gain < 0:
            training.guards.bar(Delta(delta.before, lesson), FAILED_TRIAL)
            draft = draft.apply([Delta(None, delta.before) if delta.before else Delta.removing(lesson)])
        elif trial:
            helpful, harmful = lesson.helpful + len(trial.fixed), lesson.harmful + len(trial.broke)
            provenance = {
                "counts": "shared" if lesson.helpful or lesson.harmful else "own",
                **lesson.provenance,
            }
            counted = replace(lesson, helpful=helpful, harmful=harmful, provenance=provenance)
            draft = draft.apply([Delta(None, counted)])
    return draft


def _new(training: Training, proposals: Sequence[Subject], draft: Draft) -> list[Subject]:
    """Equal text merges by itself, and what was rejected before costs no second review."""
    distinct: dict[str, Subject] = {}
    for subject in proposals:
        first = distinct.setdefault(subject.lesson.key, subject)
        more = [episode for episode in subject.episodes if episode not in first.episodes]
        distinct[subject.lesson.key] = replace(first, episodes=[*first.episodes, *more])
    return [subject for subject in distinct.values() if _may_be_reviewed(training, subject, draft)]


def _may_be_reviewed(training: Training, subject: Subject, draft: Draft) -> bool:
    """A lesson that is too long goes on to the Curator, who is told to shorten it."""
    lesson = subject.lesson
    if draft.equal_to(lesson):
        return False
    too_long = len(lesson.tactic) > LONGEST_TACTIC and not training.guards.barred(Delta(None, lesson))
    return (too_long and "curator" in training.run.models) or training.guards.allows(
        Delta(None, lesson), draft
    )


def _remember(training: Training, rated: Sequence[Subject]) -> None:
    for subject in rated:
        if subject.proposed and subject.rating == "drop":
            training.guards.bar(Delta(None, subject.lesson), "the Reflector dropped it")
        else:
            # A reason may quote a case, and reviews outlive the run.
            reason = "" if training.run.config.examples == "none" else subject.reason
            training.reviews.append(Review(subject.lesson.id, subject.rating, reason))
