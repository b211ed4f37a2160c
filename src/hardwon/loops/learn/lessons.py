"""Making lessons out of episodes. Code attaches the worked example, so no model can invent one."""

from dataclasses import dataclass, replace
from itertools import count

from hardwon.core.data import Json, as_text, digest, normalise
from hardwon.core.episode import Episode
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import estimate_tokens
from hardwon.playbook.draft import Draft
from hardwon.playbook.guidance import Guidance
from hardwon.playbook.lesson import FOLLOW_EXAMPLE, Example, Lesson, lesson_id
from hardwon.playbook.recall import DEFAULT_TOKENS

_LARGEST_EXAMPLE = DEFAULT_TOKENS * 3 // 4
_GENERAL_TOKENS = DEFAULT_TOKENS * 9 // 20
_MOST_GENERAL = 12


@dataclass
class LessonMaker:
    run: str
    model: str
    with_examples: bool

    def __post_init__(self) -> None:
        self._serial = count()  # With the run's id it makes ids that a resumed run repeats.

    def lesson(self, tactic: str, section: str, always: bool, episode: Episode | None) -> Lesson:
        provenance = {"source": "learn", "run": self.run, "model": self.model}
        return Lesson(
            lesson_id(f"{self.run}/{next(self._serial)}"),
            tidy(tactic),
            section,
            always=always,
            example=self._example(episode) if episode else None,
            provenance=provenance | ({"case": digest(normalise(episode.input))} if episode else {}),
        )

    def example_only(self, episode: Episode, draft: Draft) -> Lesson | None:
        """The first few that each show another kind of answer are general: they outline the whole job,
        and a prefix cache makes them nearly free.
        """
        lesson = self.lesson(FOLLOW_EXAMPLE, "examples", False, episode)
        if lesson.example is None:
            return None
        general = draft.recall("").general
        kinds = {_kind(other.example.output) for other in general if other.example}
        fits = estimate_tokens(str(Guidance((*general, lesson)))) <= _GENERAL_TOKENS
        novel = len(general) < _MOST_GENERAL and _kind(lesson.example.output) not in kinds
        return replace(lesson, always=fits and novel)

    def _example(self, episode: Episode) -> Example | None:
        # An answer is shown whole or not at all: a masked or clipped one would teach just that.
        if (
            not self.with_examples
            or episode.expected is None
            or mask_data(episode.expected) != episode.expected
        ):
            return None
        example = Example(mask_data(episode.input), episode.expected)
        size = estimate_tokens(as_text(example.input) + as_text(example.output))
        return example if size <= _LARGEST_EXAMPLE else None


def _kind(answer: Json) -> str:
    return normalise(sorted(answer) if isinstance(answer, dict) else answer)


def tidy(tactic: str) -> str:
    return " ".join(mask(tactic).split())
