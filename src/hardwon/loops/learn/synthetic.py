"""Synthetic examples: the teacher writes more cases like the training cases, with their answers.

A small model copies a near example far better than it follows a rule, and a few dozen cases leave most inputs
without a near one. The teacher can be wrong, so the real examples alone compete with them on validation.
"""

import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import BaseModel

from hardwon.cases.case import Case
from hardwon.config import Config
from hardwon.core.data import Json, as_text, input_key, normalise
from hardwon.core.errors import CaseFault, UnusableReply
from hardwon.core.images import images_in
from hardwon.core.lesson import is_synthetic
from hardwon.core.text import count, estimate_tokens, well_formed
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.background import background_for
from hardwon.loops.learn.examples import WITH_SYNTHETIC, labels_of
from hardwon.loops.learn.roles import Number
from hardwon.loops.learn.strategy import Training, learns_by_default
from hardwon.models.profile import Profile
from hardwon.models.prompts import load_prompt
from hardwon.playbook import Delta, Example, Lesson
from hardwon.runs.events import Notice

MOST_EXAMPLES = 240
MOST_CALLS = 6
_MOST_FOR_A_CASE = 4
_TOKENS_AROUND_ONE = 15
"""What the JSON of a reply takes for each example, beside its input and its answer."""
_SHARE_OF_A_REPLY = 0.75
"""Sizes are estimated on the high side, so about half of the teacher's reply limit is left for reasoning."""
_NO_MODELS = (
    "No synthetic example is written, because no training case can serve as a model. That takes an expected "
    "answer, and a short input that is a text or an object without images."
)


# These have no docstrings, because a docstring would be sent to the model as part of the schema.
class NewCase(BaseModel):
    case: Number
    input: str
    answer: str


class NewCases(BaseModel):
    cases: list[NewCase]


def writes_examples(config: Config, profiles: Mapping[str, Profile]) -> bool:
    """Return whether the run gets synthetic examples. By default, a strong teacher's weak student does."""
    if config.synthetic is not None:
        return config.synthetic
    teacher, student = profiles.get("generator"), profiles.get("agent")
    return bool(teacher and teacher.strong and student and not student.strong and learns_by_default(config))


async def with_synthetic(
    training: Training, examples: Candidate, held_out: Sequence[Case]
) -> AsyncIterator[Candidate]:
    """Yield the worked examples with the teacher's own added, after each call, in case the budget ends.

    The teacher never sees the `held_out` cases, but it may know a public data set by heart. An example with
    the input of one of them is therefore left out.
    """
    known = [lesson for lesson in examples.draft.lessons() if lesson.example_only]
    shown, seeds = _real_cases(training, known)
    if training.run.config.synthetic and not shown:
        training.run.emit(Notice(_NO_MODELS))
    each = max(1, min(_MOST_FOR_A_CASE, MOST_EXAMPLES // max(1, len(seeds))))
    taken = _keys_of_cases(training, held_out) | {input_key(example.input) for example in _examples_of(known)}
    real = _examples_of(shown)
    labels = labels_of(real)
    for numbers in list(_parts(training, real, seeds, each))[:MOST_CALLS]:
        written, new = await _write(training, real, numbers, each, has_labels=bool(labels)), []
        for item in [item for item in written if item.case in numbers][: each * len(numbers)]:
            case = _as_case(item, real[item.case - 1], labels)
            if case is None or case.key in taken:
                continue
            taken.add(case.key)
            lesson = _as_lesson(training, case, shown[item.case - 1])
            if lesson.example and training.guards.allows(Delta(None, lesson), examples.draft):
                new.append(Delta(None, lesson))
        if written:
            left_out = f", not counting {len(written) - len(new):,} left out" * (len(new) < len(written))
            training.run.emit(Notice(f"The teacher wrote {count(len(new), 'synthetic example')}{left_out}."))
        if new:
            yield (examples := replace(examples.apply(new), name=WITH_SYNTHETIC))


def without_overtaken(training: Training, candidate: Candidate, held_out: Sequence[Case]) -> Candidate:
    """Take out an earlier run's waiting synthetic examples whose inputs have since become real cases."""
    waiting = {
        delta.id: input_key(delta.after.example.input)
        for delta in candidate.draft.deltas.values()
        if delta.op == "add" and delta.after.example and is_synthetic(delta.after)
    }
    real = _keys_of_cases(training, held_out) if waiting else set()
    ids = [id for id, key in waiting.items() if key in real]
    return candidate.without(*ids) if ids else candidate


def _keys_of_cases(training: Training, held_out: Sequence[Case]) -> set[str]:
    """Return the keys of the run's cases, both whole and redacted, which is how the teacher sees a case."""
    cases = [*held_out, *training.cases]
    return {case.key for case in cases} | {input_key(training.run.redact.data(case.input)) for case in cases}


def _real_cases(training: Training, known: Sequence[Lesson]) -> tuple[list[Lesson], list[int]]:
    """Return the real examples that the teacher can read, and the numbers of those to write more for."""
    left, shown = training.prompt_limits("generator").failures, []
    for lesson in known:
        if (example := lesson.example) is None or is_synthetic(lesson):
            continue
        usable = isinstance(example.input, str | dict) and not any(images_in(example.input))
        if usable and (left := left - len(_text(example))) >= 0:
            shown.append(lesson)
    done = {lesson.provenance.get("case") for lesson in known if is_synthetic(lesson)}
    seeds = [number for number, lesson in enumerate(shown, 1) if lesson.provenance.get("case") not in done]
    return shown, seeds[:MOST_EXAMPLES]


def _parts(
    training: Training, real: Sequence[Example], seeds: Sequence[int], each: int
) -> Iterator[list[int]]:
    """Share the cases' numbers out among calls, so that each reply fits the teacher's limit."""
    limit = _SHARE_OF_A_REPLY * training.run.models["generator"].profile.reply_tokens
    part, used = list[int](), 0
    for number in seeds:
        size = each * (estimate_tokens(_text(real[number - 1])) + _TOKENS_AROUND_ONE)
        if part and used + size > limit:
            yield part
            part, used = [], 0
        part.append(number)
        used += size
    if part:
        yield part


async def _write(
    training: Training, real: Sequence[Example], numbers: Sequence[int], each: int, *, has_labels: bool
) -> list[NewCase]:
    prompt = load_prompt(__package__, "synthetic").render(
        instructions=training.instructions,
        limits=training.prompt_limits("generator"),
        scorer=training.run.setup.get("score") or "",
        background=background_for(training, "generator", []),
        examples=real,
        has_labels=has_labels,
        numbers=numbers,
        each=each,
    )
    try:
        return (await training.run.models["generator"].typed(prompt, NewCases)).cases
    except (CaseFault, UnusableReply) as error:
        training.skip(str(error))
        return []


def _as_case(item: NewCase, model: Example, labels: Mapping[str, Json]) -> Case | None:
    """Return what the teacher wrote as a case, unless it lacks the form of its model or a known label."""
    input, answer = _like(model.input, item.input), _like(model.output, item.answer)
    if labels and answer is not None:
        answer = labels.get(normalise(answer))
    if not input or answer is None or (isinstance(model.input, dict) and input.keys() != model.input.keys()):
        return None
    return Case(input, answer)


def _like(model: Json, text: str) -> Json:
    if isinstance(model, str):
        return text.strip() or None
    try:
        # Python reads more than JSON allows, such as NaN and half a character, and the store does not.
        value = json.loads(well_formed(json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)))
    except ValueError:
        return None
    return value if type(value) is type(model) or {type(value), type(model)} == {int, float} else None


def _as_lesson(training: Training, case: Case, seed: Lesson) -> Lesson:
    redacted = Case(*training.run.redact.data([case.input, case.expected]))
    lesson = training.new_lesson(seed.tactic, seed.section, False, redacted)
    origin = {"case": seed.provenance.get("case"), "synthetic": True}
    return replace(lesson, stage=seed.stage, provenance={**lesson.provenance, **origin})


def _examples_of(lessons: Sequence[Lesson]) -> list[Example]:
    return [lesson.example for lesson in lessons if lesson.example]


def _text(example: Example) -> str:
    return as_text([example.input, example.output])
