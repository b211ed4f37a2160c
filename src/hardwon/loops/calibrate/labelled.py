"""From people's labels to the cases on which a judge is measured and taught."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hardwon.cases.case import Case
from hardwon.cases.labels import Label
from hardwon.cases.splits import related_groups
from hardwon.core.data import as_text, normalise
from hardwon.core.errors import InputError
from hardwon.core.text import count
from hardwon.evaluation.judge import to_grade
from hardwon.evaluation.rubrics import UNIT, Scale
from hardwon.loops.calibrate.grading import verdict_of

_MOST_OUTPUTS_OF_AN_INPUT = 10


@dataclass(frozen=True)
class Labelled:
    """One labelled output."""

    label: Label
    score: float
    """The person's score, from 0 to 1."""
    case: Case
    """What the judge is asked, with `good` or `bad` as the expected answer."""


def labelled_cases(
    rows: Sequence[Label], scale: Scale, good_from: float, instructions: str, *, trusts_references: bool
) -> tuple[list[Labelled], list[str]]:
    """Return a case for each row that has a label, and notes for the plan.

    `instructions` are the graded agent's, for the rows that have none of their own.
    """
    labels = [label for label in rows if label.value is not None]
    notes = []
    if unlabelled := len(rows) - len(labels):
        notes.append(f"Left out: {count(unlabelled, 'output')} without a label.")
    own_scale = _scale_of_labels(labels, scale)
    if any(not isinstance(label.value, bool) for label in labels):
        notes.append(
            f"The labels are read as scores from {own_scale.worst:g} (the worst) to {own_scale.best:g}. "
            f"A score is good from {good_from:.0%} of that way on; see --good-from."
        )
    scores = [_score(label, own_scale) for label in labels]
    verdicts = [verdict_of(score, good_from) for score in scores]
    if hides := not trusts_references and _references_give_labels_away(labels, verdicts):
        notes.append(
            "The judge will not see the expected answers. No good output differs from its own, so they may "
            "come from the labelling and give the labels away. If they do not, name them with --expected."
        )
    found = []
    for label, score, verdict, group in zip(labels, scores, verdicts, _groups(labels), strict=True):
        asked = to_grade(label.case.input, label.output, None if hides else label.case.expected, label.steps)
        extra = {
            "agent's instructions": label.instructions or instructions,
            "person's feedback": " ".join(_feedback(label, verdict, own_scale, with_reference=hides)),
        }
        found.append(Labelled(label, score, Case(asked, verdict, label.case.split, group, extra)))
    if disputed := _disputed([labelled.case for labelled in found]):
        notes.append(
            f"People gave both labels to {count(disputed, 'output')}, so no judge can agree with all."
        )
    return found, notes


def _scale_of_labels(labels: Sequence[Label], rubrics: Scale) -> Scale:
    """Numbers are scores from 0 to 1 if all can be, or thumbs up and down, or else on the rubric's scale."""
    numbers = {label.value: label for label in labels if isinstance(label.value, float)}
    if all(0 <= number <= 1 for number in numbers):
        return UNIT
    if numbers.keys() <= {-1, 1}:
        return Scale(-1, 1)
    for number, label in numbers.items():
        if not min(rubrics) <= number <= max(rubrics):
            raise InputError(
                f"The label in {label.place} is {number:g}, but the rubric's scale is from "
                f"{rubrics.worst:g} to {rubrics.best:g}. Give the rubric the labels' scale on a line such as "
                "`Scale: 1 to 5`, or write the labels as good and bad."
            )
    return rubrics


def _score(label: Label, scale: Scale) -> float:
    return scale.share(label.value) if isinstance(label.value, float) else float(bool(label.value))


def _references_give_labels_away(labels: Sequence[Label], verdicts: Sequence[str]) -> bool:
    """Whether a judge could call an output bad just because it has a reference that differs from it."""
    referenced = [pair for pair in zip(labels, verdicts, strict=True) if pair[0].case.expected is not None]
    return bool(referenced) and all(
        normalise(label.case.expected) == normalise(label.output)
        for label, verdict in referenced
        if verdict == "good"
    )


def _groups(labels: Sequence[Label]) -> list[str | None]:
    """Name a group for each output, which all those share that have its input or its conversation.

    An input that most of the outputs share, such as "Write a slogan", is the job itself and ties none.
    """
    [(commonest, outputs)] = Counter(label.case.key for label in labels).most_common(1)
    is_the_job = outputs > max(_MOST_OUTPUTS_OF_AN_INPUT, len(labels) / 2)
    tied = [place for place, label in enumerate(labels) if not (is_the_job and label.case.key == commonest)]
    cases = [Case(labels[place].case.input, group=labels[place].case.group) for place in tied]
    names = [label.case.group for label in labels]
    for group in related_groups(cases):
        given = [name for index in group if (name := cases[index].group)]
        name = min(given or [cases[index].key for index in group])
        for index in group:
            names[tied[index]] = name
    return names


def _feedback(label: Label, verdict: str, scale: Scale, *, with_reference: bool) -> Iterator[str]:
    """Yield what the teacher is told where the judge disagrees. The judge itself never reads it."""
    yield f"A person found this answer {verdict}."
    if isinstance(label.value, float):
        yield f"Their score: {label.value:g}, where {scale.worst:g} is the worst and {scale.best:g} the best."
    if label.note:
        yield f"Their note: {label.note}"
    better = label.case.expected if label.correction is None and with_reference else label.correction
    if better is not None and verdict == "bad":
        yield f"The right answer would have been: {as_text(better)}"


def _disputed(cases: Sequence[Case]) -> int:
    verdicts = defaultdict[str, set[str]](set)
    for case in cases:
        verdicts[as_text(case.input)].add(case.expected)
    return sum(len(given) > 1 for given in verdicts.values())
