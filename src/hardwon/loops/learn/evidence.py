"""Fitting episodes into a role's prompt. Its limits follow from the model's context."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rapidfuzz import fuzz

from hardwon.core.data import Json, texts_in, words_of
from hardwon.core.episode import Episode
from hardwon.core.images import IMAGE_TOKENS, images_in, mark_of, without_images
from hardwon.core.masking import mask_data
from hardwon.core.text import clip
from hardwon.models.messages import Prompt
from hardwon.models.profile import Profile
from hardwon.models.prompts import quote

WHOLE = 10**9
"""A limit for `quote` that cuts nothing."""

_SHORTEST_TEXT = 160
_FEWEST_FAILURES = 4
_MOST_IMAGES, _MOST_IMAGE_CHARACTERS = 20, 15_000_000
"""What one prompt holds of images. Providers refuse more of them, or a larger request."""
_IMAGE_CHARACTERS = 3 * IMAGE_TOKENS
_COMPARED = 400
"""How many characters of two inputs are compared to find similar ones."""


@dataclass(frozen=True)
class PromptLimits:
    """The characters that each part of a role's prompt may take."""

    instructions: int
    lessons: int
    failures: int
    passes: int

    @classmethod
    def of(cls, profile: Profile) -> "PromptLimits":
        """Share out a model's context. A fifth is left for the role's own prompt and its reply."""
        passes = profile.characters(0.1, 40_000) if profile.strong else 0
        lessons = profile.characters(0.1, 60_000) if profile.strong else 0
        return cls(profile.characters(0.25, 150_000), lessons, profile.characters(0.35, 240_000), passes)


class Shortener:
    """Shortens the longest texts of some episodes, each by itself, and only as far as the limit requires.

    Steps give way first: inputs and answers stay whole while they take at most half of the limit.
    """

    def __init__(self, episodes: Sequence[Episode], limit: int) -> None:
        bare = [replace(episode, steps=()) for episode in episodes]
        whole, without_steps = sum(map(size_of, episodes)), sum(map(size_of, bare))
        self.shortens = whole > limit
        """Whether anything has to be cut."""
        steps = whole - without_steps
        for_steps = min(steps, limit - min(without_steps, limit // 2))
        self._limit = _limit_for(list(map(_shown, bare)), without_steps - (limit - for_steps))
        self._step_limit = _limit_for([episode.steps for episode in episodes], steps - for_steps)
        self._limit_of_all_steps = for_steps // len(episodes) if self._step_limit == _SHORTEST_TEXT else WHOLE

    def __call__(self, value: Json) -> str:
        """Return a part of an episode as it is quoted in a prompt."""
        return _quoted(value, self._limit)

    def steps(self, steps: Sequence[Json]) -> str:
        """Return the steps. If even short ones are too many, the first and the last stay."""
        kept = list(steps)
        while len(text := _quoted(kept, self._step_limit)) > self._limit_of_all_steps and len(kept) > 3:
            half = min((len(kept) - 2) // 2, len(kept) * self._limit_of_all_steps // len(text) // 2) or 1
            kept = [*steps[:half], f"({len(steps) - 2 * half} steps left out)", *steps[-half:]]
        return text


def size_of(episode: Episode) -> int:
    """Return how many characters an episode takes in a prompt. An image counts as much as its tokens."""
    return len(quote(_shown(episode), WHOLE)) + _IMAGE_CHARACTERS * len(set(images_in(episode.input)))


def images_of(episodes: Iterable[Episode]) -> list[str]:
    """Return the images in the inputs of the first episodes, as many as one prompt holds."""
    images = dict.fromkeys(images_in([episode.input for episode in episodes]))
    left = _MOST_IMAGE_CHARACTERS
    return [url for url in images if (left := left - len(url)) >= 0][:_MOST_IMAGES]


def with_images(prompt: Prompt, images: Sequence[str]) -> Prompt:
    """Return a prompt that shows each image once, where it is first named. Later it has only its name."""
    *earlier, last = prompt.turns
    text = last.text
    for mark in map(mark_of, images):
        name = f"({mark[1:-1]})"
        text = text.replace(mark, name).replace(name, name + mark, 1)
    return replace(prompt, turns=(*earlier, replace(last, text=text))).showing(images)


def how_many_fit(failures: Sequence[Episode], limit: int) -> int:
    """Return how many of the first failures fit whole. It is at least a few, which are then shortened."""
    used = 0
    for number, failure in enumerate(failures):
        used += size_of(failure)
        if used > limit or not set(images_in(failure.input)) <= set(images_of(failures[: number + 1])):
            return max(number, _FEWEST_FAILURES)
    return len(failures)


def most_similar(episodes: Iterable[Episode], to: Sequence[Episode], limit: int) -> list[Episode]:
    """Return the episodes whose inputs are closest to any of those in `to`, closest first."""
    texts = [words_of(episode.input)[:_COMPARED] for episode in to]

    def closeness(episode: Episode) -> float:
        own = words_of(episode.input)[:_COMPARED]
        return max((fuzz.ratio(own, text) for text in texts), default=0)

    return sorted(episodes, key=closeness, reverse=True)[:limit]


def _shown(episode: Episode) -> Json:
    return [episode.input, list(episode.steps), episode.output, episode.expected, episode.feedback]


def _quoted(value: Json, limit: int) -> str:
    return quote(_clipped(mask_data(without_images(value)), limit), WHOLE)


def _clipped(value: Json, limit: int) -> Json:
    if isinstance(value, dict):
        return {key: _clipped(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped(item, limit) for item in value]
    return clip(value, limit) if isinstance(value, str) else value


def _limit_for(value: Json, overflow: int) -> int:
    """Return the length to which the longest texts in a value have to be cut to save so many characters."""
    if overflow <= 0:
        return WHOLE
    lengths = sorted(map(len, texts_in(without_images(value))))
    return max(_SHORTEST_TEXT, _highest_limit(lengths, sum(lengths) - overflow))


def _highest_limit(lengths: Sequence[int], limit: int) -> int:
    """Return the length to which the longest of these sorted texts have to be cut for all to fit."""
    for place, length in enumerate(lengths):
        if length * (len(lengths) - place) > limit:
            return limit // (len(lengths) - place)
        limit -= length
    return WHOLE if lengths else 0
