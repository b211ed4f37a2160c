"""The ablations of an audit: which lessons to try with and without, and on which cases."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hardwon.cases.case import Case
from hardwon.cases.splits import related_groups
from hardwon.core.errors import InputError
from hardwon.core.gate import fewest_cases, smallest_gain
from hardwon.core.masking import mask
from hardwon.core.text import count, estimate_tokens
from hardwon.core.user_files import UserFile
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.coding.guidance_files import FileGuidance
from hardwon.loops.audit.result import too_few_cases
from hardwon.playbook import Delta, Lesson, Playbook
from hardwon.playbook.exchange.mending import old_passages
from hardwon.playbook.exchange.passages import Document
from hardwon.playbook.guidance import entry
from hardwon.store.project import Project

Kind = Literal["all", "section", "lesson"]


class PlaybookLessons:
    """The live and the proposed lessons of a playbook."""

    def __init__(self, playbook: Playbook) -> None:
        self._live = playbook.current()
        proposed = (lesson for lesson in playbook.lessons() if lesson.status == "proposed")
        self.lessons = [*self._live.lessons(), *proposed]
        self.fingerprint = [[lesson.id, lesson.key, lesson.live] for lesson in self.lessons]
        """What has to be the same for a run to resume."""

    def toggle(self, ids: Collection[str]) -> Candidate:
        """Return the guidance without those of `ids` that are live, and with those that are proposed."""
        return Candidate(draft=self._live).apply(
            Delta.removing(lesson) if lesson.live else Delta(None, replace(lesson, status="accepted"))
            for lesson in self.lessons
            if lesson.id in ids
        )


class FileLessons:
    """The passages of a guidance file. The id of each is its file and first line."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        file, root = UserFile.read(path.expanduser(), needed=True, encoding=encoding), Project.find().root
        if imported := re.search(r"(?m)^@([\w./-]+\.md)\s*$", file.text):
            raise InputError(
                f"{path} imports {imported[1]}, but an audit covers one file. Audit that file instead."
            )
        absolute = Path(os.path.normpath(file.path.absolute()))
        self._name = str(absolute.relative_to(root)) if absolute.is_relative_to(root) else absolute.name
        self._document = Document(file.text)
        self._passages = {
            f"{self._name}:{passage.lines[0] + 1}": passage for passage in self._document.passages
        }
        self.fingerprint = [
            [f"{self._name}:{old.lines[0] + 1}", old.key, True] for old in old_passages(file.text)
        ]
        """What has to be the same for a run to resume. It is what 0.1.0 stored, so that its runs do."""
        self.lessons = [
            Lesson(id, mask(passage.tactic), passage.section, "accepted", always=True)
            for id, passage in self._passages.items()
        ]

    def toggle(self, ids: Collection[str]) -> Candidate:
        """Return the file without the lessons `ids`."""
        text = self._document.without(self._passages[id] for id in ids)
        rest = tuple(lesson for lesson in self.lessons if lesson.id not in ids)
        return Candidate(guidance=FileGuidance(rest, (), self._name, text))


@dataclass(frozen=True)
class Ablation:
    """Some lessons, to be tried with and without."""

    kind: Kind
    name: str
    lessons: tuple[Lesson, ...]
    cases: Sequence[Case]
    """The cases whose guidance holds at least one of the lessons."""
    independent: int
    """The number of those cases, with related ones counted once."""

    @property
    def ids(self) -> frozenset[str]:
        """The ids of the lessons."""
        return frozenset(lesson.id for lesson in self.lessons)

    @property
    def tokens(self) -> int:
        """About how many tokens the lessons add to a prompt."""
        return sum(estimate_tokens(entry(lesson)) for lesson in self.lessons)


class Ablations:
    """The whole guidance, each section and each lesson. They are all chosen before any case is run."""

    def __init__(self, guidance: PlaybookLessons | FileLessons, cases: Sequence[Case]) -> None:
        self.guidance, self.cases = guidance, cases
        self._recalled_now = self._recalled(())
        live = [lesson for lesson in guidance.lessons if lesson.live]
        by_section: dict[str, list[Lesson]] = {}
        for lesson in live:
            by_section.setdefault(lesson.section, []).append(lesson)
        self.whole = self._ablation("all", "all", live)
        self.sections = [
            self._ablation("section", name, lessons)
            for name, lessons in by_section.items()
            if 1 < len(lessons) < len(live)
        ]
        self.lessons = [self._ablation("lesson", lesson.id, [lesson]) for lesson in guidance.lessons]
        self._parts = parts = self.sections + self.lessons
        # Each further ablation raises the number of cases that all need, so take the least that is enough.
        self.among = next(
            number
            for number in range(1, len(parts) + 2)
            if sum(part.independent >= fewest_cases(number) for part in parts) <= number
        )
        """How many parts are compared. They share one 5% chance of any false claim."""

    def has_enough_cases(self, ablation: Ablation) -> bool:
        """Whether any outcome of the ablation could lead to a verdict."""
        return ablation.independent >= fewest_cases(1 if ablation.kind == "all" else self.among)

    @property
    def answers(self) -> int:
        """How many answers it takes. Those with the unchanged guidance serve every ablation."""
        made = list(filter(self.has_enough_cases, [self.whole, *self._parts]))
        unchanged = {id(case) for ablation in made for case in ablation.cases}
        return len(unchanged) + sum({ablation.ids: len(ablation.cases) for ablation in made}.values())

    @property
    def smallest_effect(self) -> float | None:
        """The smallest effect of a section or a lesson that the cases could show."""
        return smallest_gain(max((part.independent for part in self._parts), default=0), self.among)

    def describe(self) -> list[str]:
        """Return the lines that a run's plan shows."""
        if not self.answers:
            return [f"Warning: {too_few_cases(len(self._parts))}"]
        made = sum(map(self.has_enough_cases, self._parts))
        whole = "all against none, and " if self.has_enough_cases(self.whole) else ""
        lines = [f"Comparisons: {whole}{count(made, 'part')} (sections and lessons)."]
        if skipped := len(self._parts) - made:
            lines.append(f"Skipped: {skipped} more, which reach fewer than {fewest_cases(self.among)} cases.")
        gains = {"the whole": smallest_gain(self.whole.independent), "a part": self.smallest_effect}
        smallest = ", and ".join(
            f"{gain * 100:.0f} points for {what}" for what, gain in gains.items() if gain
        )
        return [*lines, f"The smallest effect that it can find: {smallest}."]

    def _ablation(self, kind: Kind, name: str, lessons: Sequence[Lesson]) -> Ablation:
        ids = {lesson.id for lesson in lessons}
        recalled = self._recalled(ids) if lessons and not lessons[0].live else self._recalled_now
        reached = [case for case, given in zip(self.cases, recalled, strict=True) if ids & given]
        return Ablation(kind, name, tuple(lessons), reached, len(related_groups(reached)))

    def _recalled(self, toggled: Collection[str]) -> list[set[str]]:
        candidate = self.guidance.toggle(toggled)
        return [set(candidate.recall(case.input).ids) for case in self.cases]
