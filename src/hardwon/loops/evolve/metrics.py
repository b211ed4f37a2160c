"""`metrics.json`: how one design did on a set of cases."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Annotated

from pydantic import BaseModel, Field

from hardwon.core.data import Json
from hardwon.core.episode import Episode

_RESAMPLES = 2000


class Metrics(BaseModel):
    run_id: str = ""
    episode_count: int
    acc_list: list[Annotated[float, Field(ge=0, le=1)]] = Field(min_length=1)
    primary_metric: str = "score"
    primary_metric_value: float = Field(allow_inf_nan=False)
    secondary_metrics: dict[str, Json] = {}

    @classmethod
    def of(cls, run: str, scorer: str, episodes: Sequence[Episode]) -> "Metrics":
        scores = [episode.score for episode in episodes]
        per_case = {
            f"{name}_per_case": round(fmean(sum(s.get(name, 0) for s in one.steps) for one in episodes), 1)
            for name in ("tokens", "calls")
        }
        return cls(
            run_id=run,
            episode_count=len(scores),
            acc_list=scores,
            primary_metric=scorer,
            primary_metric_value=fmean(scores),
            secondary_metrics=per_case | {"errors": sum(one.error is not None for one in episodes)},
        )

    @property
    def score(self) -> float:
        """It ranks the designs, because it is what the gate compares."""
        return fmean(self.acc_list)

    @property
    def tokens(self) -> float | None:
        tokens = self.secondary_metrics.get("tokens_per_case")
        return tokens if isinstance(tokens, int | float) else None

    def fitness(self, seed: int) -> str:
        draw, scores = random.Random(seed), self.acc_list
        means = sorted(fmean(draw.choices(scores, k=len(scores))) for _ in range(_RESAMPLES))
        low, high = means[_RESAMPLES // 40], means[-1 - _RESAMPLES // 40]
        return f"95% Bootstrap Confidence Interval: ({low:.1%}, {high:.1%}), Median: {median(means):.1%}"


@dataclass(frozen=True)
class Scored:
    metrics: Metrics
    episodes: Sequence[Episode]
