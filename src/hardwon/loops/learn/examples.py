"""The strategy that costs no call: cases with their right answers, as worked examples."""

from collections.abc import Sequence
from dataclasses import replace

from hardwon.agents.agent import Agent
from hardwon.agents.outside import OutsideAgent
from hardwon.agents.python import PythonAgent
from hardwon.cases.assertions import plain_answer
from hardwon.cases.case import Case
from hardwon.core.data import Json, normalise
from hardwon.core.episode import Episode
from hardwon.core.lesson import FOLLOW_EXAMPLE, Recall, is_synthetic
from hardwon.core.text import estimate_tokens
from hardwon.evaluation.candidate import Candidate
from hardwon.loops.learn.strategy import Batch, Strategy, Training
from hardwon.playbook import Delta, Example, Guidance, Lesson, RecallSettings

WITH_SYNTHETIC = "examples (synthetic)"
"""The name of the candidate once it holds examples that the teacher wrote."""
_MOST_CASES = 500
"""So many training cases become worked examples, passed or failed. Of the rest, only the failures do."""
_GENERAL_TOKENS = RecallSettings.tokens * 9 // 20
_MOST_GENERAL = 12
_OTHER_WAYS: tuple[Recall, ...] = ("each label", "pairs")


class WorkedExamples(Strategy):
    """Its candidate owes nothing to a model's opinion, and is what the other strategies have to beat."""

    name = "examples"
    needs_episodes = False

    def __init__(self) -> None:
        self._took_the_cases = False
        self._general: list[Lesson] = []
        self._keys: set[str] = set()

    def variants(self, candidate: Candidate, training: Training) -> list[Candidate]:
        """Return the real examples alone, if there are synthetic ones.

        Otherwise, where the answers are labels, two other ways of choosing an input's examples compete.
        """
        lessons = [delta.after for delta in candidate.draft.deltas.values() if delta.after.example]
        if synthetic := [lesson.id for lesson in lessons if is_synthetic(lesson)]:
            return [replace(candidate.without(*synthetic), name=self.name)]
        if not labels_of([lesson.example for lesson in lessons if lesson.example]):
            return []
        return [
            replace(candidate, name=f"examples ({way})").apply(
                Delta(None, replace(old, recall=way)) for old in lessons
            )
            for way in _OTHER_WAYS
        ]

    def continues(self, delta: Delta, training: Training) -> bool:
        unwanted = is_synthetic(delta.after) and training.run.config.synthetic is False
        return delta.after.example_only and training.with_examples and not unwanted

    async def improve(self, candidate: Candidate, batch: Batch, training: Training) -> Candidate:
        """Add the batch's failures, and with the first batch the training cases.

        The first few that each show another kind of answer go into every prompt. They outline the whole
        job, and a prefix cache makes them nearly free.
        """
        if not self._took_the_cases:  # From here on it never reads its draft, which may grow large.
            self._general = [lesson for lesson in candidate.recall("").general if lesson.always]
            self._keys = {lesson.key for lesson in candidate.draft.lessons()}
            if any(is_synthetic(delta.after) for delta in candidate.draft.deltas.values()):
                candidate = replace(candidate, name=WITH_SYNTHETIC)  # An earlier run left them waiting.
        # An example ends in the final answer, so it belongs to the last stage, which an episode shows.
        episodes = batch.failures
        if not episodes and _may_have_stages(training.evaluator.agent):
            episodes = await training.try_out(training.current, training.cases[:1])
        stage = next((episode.stages[-1] for episode in episodes if episode.stages), None)
        # The cases are taken only now, so that none is lost if the budget ends that trial.
        sources: list[Case | Episode] = [*self._training_cases(batch, training), *batch.failures]
        new = []
        for source in sources:
            lesson = replace(training.new_lesson(FOLLOW_EXAMPLE, "examples", False, source), stage=stage)
            if lesson.example is None or lesson.key in self._keys:
                continue
            if training.guards.allows(Delta(None, lesson), candidate.draft):
                if _shows_a_new_kind(self._general, lesson):
                    self._general.append(lesson := replace(lesson, always=True))
                self._keys.add(lesson.key)
                new.append(Delta(None, lesson))
        return candidate.apply(new)

    def _training_cases(self, batch: Batch, training: Training) -> list[Case]:
        first, self._took_the_cases = not self._took_the_cases, True
        if not first or not training.with_examples:
            return []
        cases = [case for case in training.shuffled(training.cases) if plain_answer(case) is not None]
        cases = cases[:_MOST_CASES] if any(other.needs_episodes for other in training.strategies) else cases
        training.note_use("learning", cases)
        return [training.evaluator.redacted(case) for case in cases]


def labels_of(examples: Sequence[Example]) -> dict[str, Json]:
    """Return the answers by their normalised text if they are labels, which repeat, and otherwise nothing."""
    answers = {_kind(example.output): example.output for example in examples}
    plain = all(isinstance(example.output, str | int) for example in examples)
    return answers if plain and 2 <= len(answers) <= len(examples) / 2 else {}


def _may_have_stages(agent: Agent) -> bool:
    if isinstance(agent, OutsideAgent):
        return isinstance(agent.program, PythonAgent) and agent.takes_guidance
    return agent.calls > 1


def _shows_a_new_kind(general: list[Lesson], lesson: Lesson) -> bool:
    if len(general) >= _MOST_GENERAL:
        return False
    *known, kind = (_kind(shown.example.output) for shown in (*general, lesson) if shown.example)
    return kind not in known and estimate_tokens(str(Guidance((*general, lesson)))) <= _GENERAL_TOKENS


def _kind(answer: Json) -> str:
    return normalise(sorted(answer) if isinstance(answer, dict) else answer)
