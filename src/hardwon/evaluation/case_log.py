"""Storing what a run's agent was given and what it answered, for `runs export` and `hardwon view`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from hardwon.agents.agent import Agent, ModelAgent, prompt_for, with_lessons
from hardwon.cases.case import Case
from hardwon.core.chat import tools_of
from hardwon.core.data import Json, digest
from hardwon.core.episode import Episode
from hardwon.core.images import without_images
from hardwon.core.lesson import Example, Lesson
from hardwon.core.templates import filled, values_for
from hardwon.evaluation.comparison import Comparison
from hardwon.models.messages import Prompt
from hardwon.playbook import Guidance
from hardwon.run import Run
from hardwon.store.cases import Answer, CaseStore, Side
from hardwon.store.runs import RunStore


@dataclass(frozen=True)
class ScoredAnswer:
    """One answer with its score, and what led to it."""

    phase: str
    key: str
    """A hash of all that the agent and the scorer got."""
    case: Case
    agent: Agent
    guidance: Guidance
    episode: Episode


@dataclass(frozen=True)
class Given:
    """What an agent got for one case."""

    guidance: Guidance
    columns: dict[str, Json]
    """The case's columns that fill the instructions or define tools."""
    to_a_model: bool
    """Whether the agent is just a model. Any other makes its own prompts."""

    @classmethod
    def read(cls, runs: RunStore, run: str, answer: Answer) -> "Given | None":
        """Return what was stored with an answer, or None if an earlier format stored it."""
        if not answer.given:
            return None
        instructions, *lessons = (runs.prompt_part(run, key) for key in answer.given["parts"])
        general, specific = (tuple(map(_lesson, part or ())) for part in lessons)
        guidance = Guidance(general, specific, instructions=instructions and instructions["text"])
        return cls(guidance, answer.given.get("input", {}), answer.given["to_a_model"])

    def prompt(self, answer: Answer) -> Prompt:
        """Return the prompt of a model."""
        instructions = filled(self.guidance.instructions or "", self.columns)
        return prompt_for(instructions, answer.input, self.guidance, self.columns)

    def text(self, answer: Answer) -> str:
        """Return all of it as one text, as an agent gets it that takes no more."""
        return with_lessons(
            answer.input, self.guidance, filled(self.guidance.instructions or "", self.columns)
        )


class CaseLog:
    """The scored cases of one run. Storing one twice, as a resumed run does, changes nothing."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._cases = CaseStore(run.database)
        self._stored: set[tuple[str, str]] = set()
        self._parts: set[str] = set()

    def save(self, answers: Sequence[ScoredAnswer], part_of: str = "") -> None:
        """Store answers that are compared with none. Their phase may be `part_of` a larger one."""
        with self._run.database.writing():
            sides = [(None, _side([answer], answer.episode.score)) for answer in self._save_answers(answers)]
            if sides:
                self._cases.add(self._run.id, part_of or answers[0].phase, sides)

    def save_comparison(
        self,
        phase: str,
        before: Sequence[ScoredAnswer],
        after: Sequence[ScoredAnswer],
        comparison: Comparison,
    ) -> Comparison:
        """Store both sides of a comparison, and return it with pairs that say where they are stored.

        Each side may go through its cases several times.
        """
        cases = len(comparison.pairs)
        sides = [
            (_side(before[place::cases], pair.before.score), _side(after[place::cases], pair.after.score))
            for place, pair in enumerate(comparison.pairs)
        ]
        with self._run.database.writing():
            self._save_answers([*before, *after])
            self._cases.add(self._run.id, phase, sides)
        pairs = [replace(pair, stored_as=both) for pair, both in zip(comparison.pairs, sides, strict=True)]
        return replace(comparison, pairs=pairs)

    def save_together(self, phase: str, comparison: Comparison) -> None:
        """Store pairs that `save_comparison` has returned once more, as one phase."""
        self._cases.add(self._run.id, phase, (pair.stored_as for pair in comparison.pairs if pair.stored_as))

    def _save_answers(self, answers: Sequence[ScoredAnswer]) -> list[ScoredAnswer]:
        new = []
        for answer in answers:
            if not answer.episode.refused and (answer.phase, answer.key) not in self._stored:
                self._stored.add((answer.phase, answer.key))
                given = self._given(answer)
                self._run.store.save_score(self._run.id, answer.phase, answer.key, answer.episode, given)
                new.append(answer)
        return new

    def _given(self, answer: ScoredAnswer) -> dict[str, Json]:
        """Instructions and lessons are the same for many cases, so each case holds only their hashes."""
        guidance, columns = answer.guidance, answer.case.columns
        lessons = (list(map(_shown, lessons)) for lessons in (guidance.general, guidance.specific))
        parts = [guidance.instructions and {"text": guidance.instructions}, *lessons]
        given: dict[str, Json] = {
            "parts": [self._save_part(part) if part else "" for part in parts],
            "to_a_model": isinstance(answer.agent, ModelAgent),
        }
        tools = {name: value for name, value in answer.case.extra.items() if tools_of({name: value})}
        if sent := values_for(guidance.instructions or "", columns) | tools:
            given["input"] = without_images(sent)  # Under this name it is redacted and erased as a case is.
        return given

    def _save_part(self, part: Json) -> str:
        if (key := digest(part)) not in self._parts:
            self._parts.add(key)
            self._run.store.save_prompt_part(self._run.id, key, part)
        return key


def _side(answers: Sequence[ScoredAnswer], score: float) -> Side:
    return Side(answers[0].phase, [answer.key for answer in answers], score)


def _shown(lesson: Lesson) -> dict[str, Json]:
    """Return what an agent sees of a lesson. A draft's lesson may never reach the playbook."""
    example = lesson.example and without_images(asdict(lesson.example))
    return {"id": lesson.id, "tactic": lesson.tactic, "example": example, "stage": lesson.stage}


def _lesson(shown: Json) -> Lesson:
    return Lesson(**shown | {"example": shown["example"] and Example(**shown["example"])})
