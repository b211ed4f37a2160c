"""A judge's grades against people's labels: the figures, and where they differ."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from hardwon.cases.splits import related_groups
from hardwon.core.agreement import Agreement
from hardwon.core.episode import Episode
from hardwon.core.gate import compare, mean_interval
from hardwon.core.redaction import Redactor
from hardwon.evaluation.rubrics import Scale
from hardwon.loops.calibrate.labelled import Labelled
from hardwon.loops.calibrate.result import Disagreement


@dataclass(frozen=True)
class Graded:
    """A labelled output with the judge's grade."""

    labelled: Labelled
    agrees: bool
    score: float
    """The judge's, from 0 to 1."""
    feedback: str

    @classmethod
    def of(cls, labelled: Labelled, episode: Episode, scale: Scale) -> "Graded":
        """Read the grade from an episode of the judge that was not refused."""
        [reply] = episode.steps
        return cls(labelled, episode.score > 0.5, scale.share(reply["score"]), reply["feedback"])

    @property
    def label(self) -> str:
        """The person's verdict."""
        return str(self.labelled.case.expected)

    @property
    def difference(self) -> float:
        """How far the two scores are apart."""
        return abs(self.score - self.labelled.score)


def agreement_of(grades: Sequence[Graded]) -> Agreement | None:
    """Return the figures, unless nothing was graded. In the intervals, related outputs count as one."""
    if not (n := len(grades)):
        return None
    good, bad = ([grade for grade in grades if grade.label == label] for label in ("good", "bad"))
    good_failed, bad_passed = (sum(not grade.agrees for grade in kind) for kind in (good, bad))
    commonest, score = "good" if len(good) >= len(bad) else "bad", fmean(grade.agrees for grade in grades)
    related = related_groups([grade.labelled.case for grade in grades])
    by_judge = [fmean(grades[index].agrees for index in group) for group in related]
    by_commonest = [fmean(grades[index].label == commonest for index in group) for group in related]
    low, high = mean_interval(by_judge)
    called_good = len(good) - good_failed + bad_passed
    by_chance = (called_good * len(good) + (n - called_good) * len(bad)) / n**2
    return Agreement(
        n=n,
        score=score,
        low=min(low, score),
        high=max(high, score),
        independent=len(related),
        commonest_label=commonest,
        baseline=max(len(good), len(bad)) / n,
        against_baseline=compare(by_commonest, by_judge).verdict,
        good=len(good),
        bad=len(bad),
        good_failed=good_failed,
        bad_passed=bad_passed,
        kappa=(score - by_chance) / (1 - by_chance) if good and bad else None,
        mean_difference=fmean(grade.difference for grade in grades),
    )


def tells_labels_apart_better(before: Agreement, after: Agreement) -> bool:
    """Whether a gain is more than a drift towards the commoner label, which raises agreement by itself."""

    def balanced(agreement: Agreement) -> float:
        if not agreement.good or not agreement.bad:
            return 0.5
        return 1 - (agreement.good_failed / agreement.good + agreement.bad_passed / agreement.bad) / 2

    return balanced(after) > max(balanced(before), 0.5)


def disagreements_of(
    grades: Sequence[Graded], validation: Collection[int], test: Collection[int], redact: Redactor
) -> list[Disagreement]:
    """Return the disagreements in the report's order. `validation` and `test` hold their cases' `id`."""

    def described(grade: Graded) -> Disagreement:
        label, case = grade.labelled.label, id(grade.labelled.case)
        return Disagreement(
            input=redact.data(label.case.input),
            output=redact.data(label.output),
            label=grade.label,
            label_score=grade.labelled.score,
            note=redact(label.note),
            judge_score=grade.score,
            feedback=grade.feedback,
            place=label.place,
            split="test" if case in test else "validation" if case in validation else "train",
        )

    differing = (grade for grade in grades if not grade.agrees)
    ordered = sorted(differing, key=lambda grade: (id(grade.labelled.case) in test, -grade.difference))
    return list(map(described, ordered))
