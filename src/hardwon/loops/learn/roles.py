"""The three roles that write lessons: the Generator proposes, the Reflector rates, the Curator edits."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field, field_validator
from rapidfuzz import fuzz

from hardwon.core.data import as_text, normalise
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault
from hardwon.core.text import count
from hardwon.loops.learn.background import background_for
from hardwon.loops.learn.evidence import Shortener, images_of, most_similar, size_of, with_images
from hardwon.loops.learn.guards import LONGEST_TACTIC, tidy
from hardwon.loops.learn.strategy import Batch, Training
from hardwon.loops.learn.trial import Trial
from hardwon.models.messages import Prompt
from hardwon.models.prompts import load_prompt
from hardwon.playbook import AGREEMENT, Delta, Draft, Lesson
from hardwon.runs.events import Notice

Typed = TypeVar("Typed", bound=BaseModel)
Section = Literal["conventions", "format", "strategies", "pitfalls"]
Rating = Literal["keep", "edit", "drop"]
Number = Annotated[int, Field(json_schema_extra={"minimum": 1})]
"""The number of an episode or a lesson in a prompt. A wrong one spoils no other item of the reply."""

_MOST_PASSES = 40
_PASSES_WITH_STEPS = 4
_PROPOSALS_A_FAILURE = 4
_REVIEWS_SHOWN = 3
_NEIGHBOURS = 2
_SEARCHED = 20
_UNKNOWN = "unknown id"


@dataclass(frozen=True)
class Subject:
    """A lesson that the roles are considering: a proposal, or one that is in the draft already."""

    lesson: Lesson
    proposed: bool
    episodes: Sequence[Episode] = ()
    """The failures that a proposal came from."""
    cause: str = ""
    """Why the Generator thinks that they failed."""
    evidence: str = ""
    """What a transcript showed, for a proposal that came from one."""
    blamed: bool = False
    """Whether the Generator blames this lesson in use for a failure."""
    trial: Trial | None = None
    rating: Rating = "keep"
    reason: str = ""

    @property
    def episode(self) -> Episode | None:
        """The first of its failures."""
        return next(iter(self.episodes), None)


def briefing(training: Training, role: str, batch: Batch, draft: Draft) -> dict[str, Any]:
    """Return the variables that every role's prompt gets: as much of the evidence as its context holds."""
    limits, passes, used = training.prompt_limits(role), [], 0
    for number, episode in enumerate(passes_to_show(training, batch)):
        shown = episode if number < _PASSES_WITH_STEPS or not episode.steps else replace(episode, steps=())
        size = size_of(replace(training.as_shown(episode), steps=shown.steps))
        if used + size <= limits.passes:
            passes.append(shown)
            used += size
    short = Shortener(list(map(training.as_shown, batch.failures)), limits.failures)
    if short.shortens or len(training.instructions) > limits.instructions:
        what = "longest steps and texts of the failures" if short.shortens else "instructions"
        training.note_once(f"The {what} are shortened to fit the teacher's context (`context_tokens`).")
    edit = training.in_use.draft.edited_instructions(training.instructions)
    student = training.run.models.get("judge" if training.run.setup.get("score") == AGREEMENT else "agent")
    return {
        "strong": training.run.models[role].profile.strong,
        "instructions": edit.tactic if edit else training.instructions,
        "batch": batch,
        "failures": batch.failures,
        "passes": passes,
        "filled_in": training.filled_in,
        "playbook": _written(training, draft, batch, limits.lessons),
        "stages": list(dict.fromkeys(stage for episode in batch.failures for stage in episode.stages)),
        "student": "weak" if student and not student.profile.strong else "strong",
        "scorer": training.run.setup.get("score") or "",
        "background": background_for(training, role, batch.failures),
        "limits": limits,
        "short": short,
        "longest": LONGEST_TACTIC,
    }


async def ask_about(
    training: Training, role: str, prompt: Prompt, batch: Batch, reply_type: type[Typed], items: int | None
) -> Typed:
    """Return a role's reply to a prompt that shows a batch, with the failures' images if it takes any."""
    model = training.run.models[role]
    # No function can redact an image.
    failures = map(training.as_shown, () if training.run.redact else batch.failures)
    if images := images_of(failures):
        if model.profile.strong and model.profile.supports_images:
            with suppress(CaseFault):  # A model that we do not know is only assumed to take images.
                return await model.typed(with_images(prompt, images), reply_type, items=items)
        training.note_once("The teacher does not take the cases' images, so it reads only their text.")
    return await model.typed(prompt, reply_type, items=items)


def passes_to_show(training: Training, batch: Batch) -> list[Episode]:
    """Return the passes that a role's prompt may hold, those most like the failures first."""
    passed = {id(episode): episode for episode in [*training.passes, *batch.passes]}.values()
    return most_similar(passed, batch.failures, _MOST_PASSES) if batch.with_passes else []


def _written(training: Training, draft: Draft, batch: Batch, limit: int) -> list[Lesson]:
    """Return the written lessons that fit. If not all do, those that the failures had come first."""
    lessons = [lesson for lesson in draft.lessons() if not lesson.example_only] if limit else []
    if sum(len(lesson.tactic) for lesson in lessons) <= limit:
        return lessons
    training.note_once("The teacher's context holds only a part of the playbook.")
    lessons.sort(key=lambda lesson: -batch.failed_with(lesson.id))
    return [lesson for lesson in lessons if (limit := limit - len(lesson.tactic)) >= 0]


# The reply types have no docstrings, because a docstring would be sent to the model as part of the schema.
class Proposal(BaseModel):
    episode: Number
    tactic: str
    section: Section
    always: bool


class Proposals(BaseModel):
    proposals: list[Proposal]


class Cause(BaseModel):
    # The other names are for a user's prompt that shows the form of `Proposal`.
    episodes: list[int] = Field(validation_alias=AliasChoices("episodes", "episode"))
    cause: str = ""
    tactic: str
    section: Section = "conventions"
    true_of_every_input: bool = Field(False, validation_alias=AliasChoices("true_of_every_input", "always"))
    stage: str | None = None
    blames: list[int] = []

    @field_validator("episodes", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return [value] if isinstance(value, int) else value


class Causes(BaseModel):
    proposals: list[Cause]
    unexplained: list[int] = []


async def propose(training: Training, batch: Batch, draft: Draft) -> tuple[list[Subject], list[str]]:
    """Have the Generator read a batch. Return its proposals, and the ids of the lessons that it blames.

    A strong model groups the failures by cause. A weak one is held to one proposal for each failure.
    """
    model, brief = training.run.models["generator"], briefing(training, "generator", batch, draft)
    prompt = load_prompt(__package__, "generator").render(
        **brief,
        unhelpful=[lesson for lesson in batch.suspects(draft) if not lesson.example_only],
        harmful=training.guards.harmful,
        answer_limit=_answer_limit,
    )
    if model.profile.strong:
        reply = await ask_about(training, "generator", prompt, batch, Causes, None)
    else:
        single = await ask_about(training, "generator", prompt, batch, Proposals, len(batch.failures))
        reply = Causes.model_validate(single.model_dump())
    if reply.unexplained:
        failures = count(len(set(reply.unexplained)), "failure")
        training.run.emit(Notice(f"The Generator cannot tell the cause of {failures}."))
    episodes, lessons = dict(enumerate(batch.failures, 1)), dict(enumerate(brief["playbook"], 1))
    subjects = []
    for found in reply.proposals[: _PROPOSALS_A_FAILURE * len(episodes)]:
        cited = [episodes[number] for number in dict.fromkeys(found.episodes) if number in episodes]
        stage = found.stage if found.stage in brief["stages"] else None
        lesson = training.written_lesson(found.tactic, found.section, found.true_of_every_input, cited, stage)
        subjects.append(Subject(lesson, True, cited, tidy(found.cause)))
    blamed = [lessons[number].id for found in reply.proposals for number in found.blames if number in lessons]
    return subjects, blamed


def _answer_limit(episode: Episode) -> int:
    """Beside a short right answer, the two ends of a rambling one show what went wrong."""
    return 2000 if episode.expected is None else min(2000, 160 + 2 * len(as_text(episode.expected)))


class Rated(BaseModel):
    lesson: Number
    rating: Rating
    reason: str | None = None


class Reviews(BaseModel):
    reviews: list[Rated]


async def review(
    training: Training,
    proposals: Sequence[Subject],
    batch: Batch,
    draft: Draft,
    in_use: Mapping[str, Subject],
) -> list[Subject]:
    """Have the Reflector rate the proposals and the lessons in use. Its reply can hold no edit.

    `in_use` are those that the Generator blames, or that a trial has shown to harm.
    """
    suspects = {lesson.id: Subject(lesson, False) for lesson in batch.suspects(draft)} | dict(in_use)
    if not (subjects := [*suspects.values(), *proposals]):
        return []
    model, brief = training.run.models["reflector"], briefing(training, "reflector", batch, draft)
    others = [
        Subject(lesson, False)
        for lesson in brief["playbook"]
        if lesson.id not in suspects and batch.failed_with(lesson.id)
    ]
    earlier = [*training.earlier_reviews, *training.reviews]
    numbers = {id(episode): number for number, episode in enumerate(batch.failures, 1)}
    unused = brief["limits"].failures - sum(size_of(training.as_shown(failure)) for failure in batch.failures)
    prompt = load_prompt(__package__, "reflector").render(
        **brief,
        subjects=subjects,
        others=others,
        short_trial=_shortener_of_trials(training, subjects, brief["limits"].passes + max(0, unused)),
        numbers=lambda subject: [numbers[id(episode)] for episode in subject.episodes],
        history=lambda id: [review for review in earlier if review.lesson == id][-_REVIEWS_SHOWN:],
    )
    items = None if model.profile.strong else len(subjects)
    reply = await ask_about(training, "reflector", prompt, batch, Reviews, items)
    ratings = {rated.lesson: rated for rated in reversed(reply.reviews)}
    return [
        replace(subject, rating=rated.rating, reason=tidy(rated.reason or ""))
        if (rated := ratings.get(number))
        else subject  # A lesson that the Reflector passes over is kept.
        for number, subject in enumerate([*subjects, *others], 1)
    ]


def _shortener_of_trials(training: Training, subjects: Sequence[Subject], limit: int) -> Shortener:
    trials = [subject.trial for subject in subjects if subject.trial]
    episodes = [training.as_shown(episode) for trial in trials for episode in (*trial.unfixed, *trial.broke)]
    if (short := Shortener(episodes, limit)).shortens:
        training.note_once("The longest steps and texts of the trials are shortened for the teacher.")
    return short


class Decision(BaseModel):
    lesson: Number
    relation: Literal["new", "duplicate", "conflict"] | None = None
    op: Literal["add", "edit", "remove", "none"]
    target: Number | None = None
    tactic: str | None = None


class Decisions(BaseModel):
    decisions: list[Decision]


async def curate(
    training: Training,
    subjects: Sequence[Subject],
    draft: Draft,
    batch: Batch,
    *,
    consolidating: bool = False,
) -> tuple[Draft, dict[str, Subject]]:
    """Have the Curator turn rated lessons into deltas, and apply those that the guards allow.

    Returns the new draft, and by the id of each lesson that changed, the subject that changed it.
    """
    if not subjects:
        return draft, {}
    model, brief = training.run.models["curator"], briefing(training, "curator", batch, draft)
    # Lessons go by small numbers in the prompt: a model copies those without slips, and they cost less.
    shown = {subject.lesson.id: subject.lesson for subject in subjects}
    near = [_neighbours(subject, subjects[:index], draft) for index, subject in enumerate(subjects)]
    shown |= {lesson.id: lesson for lessons in near for lesson in lessons}
    others, rest = (
        list(shown.values())[len(subjects) :],
        [old for old in brief["playbook"] if old.id not in shown],
    )
    ids = dict(enumerate([*shown, *(lesson.id for lesson in rest)], 1))
    numbers = {lesson_id: number for number, lesson_id in ids.items()}
    prompt = load_prompt(__package__, "curator").render(
        **brief,
        subjects=subjects,
        neighbours=[[numbers[lesson.id] for lesson in lessons] for lessons in near],
        others=others,
        rest=rest,
        short_trial=_shortener_of_trials(training, subjects, brief["limits"].failures),
        consolidating=consolidating,
    )
    reply = await model.typed(prompt, Decisions, items=None if model.profile.strong else len(subjects))
    sources: dict[str, Subject] = {}
    for decision in (each for each in reply.decisions[: 2 * len(subjects)] if each.op != "none"):
        # An add has no target, so whatever stands there is ignored.
        target = decision.lesson if decision.target is None or decision.op == "add" else decision.target
        if 1 <= decision.lesson <= len(subjects) and target in ids:
            deltas = _deltas(training, decision, subjects[decision.lesson - 1], ids[target], draft)
            before, draft = draft, training.guards.admit(deltas, draft)
            changed = (
                delta.id for delta in deltas if draft.get(delta.id) not in (None, before.get(delta.id))
            )
            sources |= dict.fromkeys(changed, subjects[decision.lesson - 1])
        else:
            training.guards.reject(decision.op, tidy(decision.tactic or ""), _UNKNOWN)
    return draft, sources


def _deltas(
    training: Training, decision: Decision, subject: Subject, target_id: str, draft: Draft
) -> list[Delta]:
    tactic = "" if _is_echo(decision.tactic) else tidy(decision.tactic or "")
    if not subject.proposed:
        lesson = draft.get(subject.lesson.id)  # An earlier decision may have removed it.
        if lesson is None or decision.op == "add":
            return []
        removed = decision.op == "remove"
        return [Delta.removing(lesson) if removed else Delta(lesson, _edited(training, lesson, tactic, None))]
    proposal = subject.lesson
    if _is_echo(proposal.tactic):
        training.guards.reject("add", proposal.tactic, "it copies the prompt's own sample")
        return []
    must_change = len(proposal.tactic) > LONGEST_TACTIC or bool(subject.trial and not subject.trial.worked)
    addition = Delta(None, training.guards.reworded(proposal, tactic, must_change=must_change))
    target = draft.get(target_id)
    if decision.op == "add" or (target is None and target_id == proposal.id):
        return [] if decision.op == "remove" else [addition]
    if target is None:
        training.guards.reject(decision.op, tactic or proposal.tactic, _UNKNOWN)
        return []
    if decision.op == "remove":
        return [Delta.removing(target), addition]
    return [Delta(target, _edited(training, target, tactic, proposal))]


def _edited(training: Training, target: Lesson, tactic: str, proposal: Lesson | None) -> Lesson:
    tactic = tactic or (proposal or target).tactic
    if normalise(tactic) == normalise(target.tactic):
        return target
    provenance = {**target.provenance, "edited": training.run.id}
    if proposal is None:
        return replace(target, tactic=tactic, provenance=provenance)
    # The merged lesson is found by the inputs that taught either, and holds for the stages of both.
    for name in {"when", "cases"} & proposal.provenance.keys():
        known = provenance.get(name) or []
        provenance[name] = [*(known if isinstance(known, list) else [known]), *proposal.provenance[name]]
    return replace(
        target,
        tactic=tactic,
        example=target.example or proposal.example,
        provenance=provenance,
        stage=target.stage if target.stage == proposal.stage else None,
        recall=proposal.recall,
    )


def _is_echo(tactic: str | None) -> bool:
    """A weak model sometimes repeats a tactic from the exchange that shows it the format."""
    samples = (
        load_prompt(__package__, role).block("sample_reply", strong=False)
        for role in ("generator", "curator")
    )
    return any(f'"tactic": "{tactic}"' in sample for sample in samples)


def _neighbours(subject: Subject, earlier: Sequence[Subject], draft: Draft) -> list[Lesson]:
    """Return the closest lessons by wording. Closeness only picks what the Curator reads."""
    tactic = subject.lesson.tactic
    found = {lesson.id: lesson for lesson in draft.search(tactic, _SEARCHED)}
    found |= {other.lesson.id: other.lesson for other in earlier if other.proposed}
    others = [
        lesson for lesson in found.values() if lesson.id != subject.lesson.id and not lesson.example_only
    ]
    others.sort(key=lambda lesson: -fuzz.token_set_ratio(tactic, lesson.tactic, processor=str.casefold))
    return others[:_NEIGHBOURS]
