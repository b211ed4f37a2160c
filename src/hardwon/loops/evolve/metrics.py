"""How one design did on a set of cases, in the forms that the archive stores."""

import json
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Annotated

from pydantic import BaseModel, Field

from hardwon.core.data import Json
from hardwon.core.episode import Episode
from hardwon.core.masking import mask_data

_RESAMPLES = 2000
_LOGGED_FIELDS = ("input", "expected", "output", "score", "feedback", "error", "steps")


class NotScored(Exception):
    """A design got no score. Unlike a fault, that costs only its iteration."""


@dataclass(frozen=True)
class Fitness:
    """A bootstrap interval of a mean score. The archive stores it as one line of text."""

    low: float
    high: float
    median: float

    def __str__(self) -> str:
        interval = f"({self.low:.1%}, {self.high:.1%})"
        return f"95% Bootstrap Confidence Interval: {interval}, Median: {self.median:.1%}"

    @classmethod
    def load(cls, stored: str | None) -> "Fitness | None":
        """Read the stored form. Returns None if the design has no score."""
        found = re.search(r"\((\d+\.\d)%, (\d+\.\d)%\), Median: (\d+\.\d)%", stored or "")
        return cls(*(float(percent) / 100 for percent in found.groups())) if found else None


class Metrics(BaseModel):
    """The content of `metrics.json`, which an outside evaluator writes too."""

    run_id: str = ""
    episode_count: int
    acc_list: list[Annotated[float, Field(ge=0, le=1)]] = Field(min_length=1)
    """The score of each case, in order."""
    primary_metric: str = "score"
    primary_metric_value: float = Field(allow_inf_nan=False)
    secondary_metrics: dict[str, Json] = {}

    @classmethod
    def from_episodes(cls, run: str, scorer: str, episodes: Sequence[Episode]) -> "Metrics":
        """Sum up the episodes of one design."""
        refused = [place for place, episode in enumerate(episodes) if episode.refused]
        answered = [episode for episode in episodes if not episode.refused] or episodes

        def per_case(name: str) -> float:
            return round(fmean(sum(step.get(name, 0) for step in episode.steps) for episode in answered), 1)

        scores = [episode.score for episode in episodes]
        return cls(
            run_id=run,
            episode_count=len(scores),
            acc_list=scores,
            primary_metric=scorer,
            primary_metric_value=fmean(scores),
            secondary_metrics={
                "tokens_per_case": per_case("tokens"),
                "calls_per_case": per_case("calls"),
                "errors": sum(episode.error is not None for episode in episodes),
                **({"refused": refused} if refused else {}),
            },
        )

    @property
    def score(self) -> float:
        """The mean score. It ranks the designs, because it is what the gate compares."""
        return fmean(self.acc_list)

    @property
    def tokens_per_case(self) -> float | None:
        """The mean number of tokens that a case took, if it is known."""
        return self.per_case("tokens")

    def per_case(self, name: str) -> float | None:
        """Return the mean number of `tokens` or `calls` that a case took, if it is known."""
        number = self.secondary_metrics.get(f"{name}_per_case")
        return number if isinstance(number, int | float) else None

    @property
    def refused(self) -> list[int]:
        """The places in `acc_list` of the cases that a provider refused."""
        places = self.secondary_metrics.get("refused")
        return places if isinstance(places, list) else []

    def fitness(self, seed: int) -> Fitness:
        """Resample the scores to estimate how far their mean can be trusted."""
        generator, scores = random.Random(seed), self.acc_list
        means = sorted(fmean(generator.choices(scores, k=len(scores))) for _ in range(_RESAMPLES))
        return Fitness(means[_RESAMPLES // 40], means[-1 - _RESAMPLES // 40], median(means))


def episode_log(episodes: Sequence[Episode]) -> str:
    """Return the text of `episodes.jsonl`, with secrets masked."""
    return as_lines(map(_row, episodes))


def training_log(episodes: Mapping[str, Episode]) -> str:
    """Return the text of `training.jsonl`, in which each episode also has the hash of its case."""
    return as_lines(_row(episode) | {"case": key} for key, episode in sorted(episodes.items()))


def _row(episode: Episode) -> Json:
    return mask_data({name: getattr(episode, name) for name in _LOGGED_FIELDS})


def as_lines(rows: Iterable[Json]) -> str:
    """Return rows as JSON Lines."""
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
