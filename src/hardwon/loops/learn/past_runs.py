"""The stored episodes of `refine` and `solve`, as failures to learn from."""

from dataclasses import replace

from hardwon.core.data import digest
from hardwon.core.episode import Episode
from hardwon.playbook.memory import Memory
from hardwon.playbook.shelf import Shelf
from hardwon.runs.episodes import episode_of, runs_with_episodes

_MENDED = "The first attempt failed. The steps show why, and what worked in the end."


def unstudied_episodes(shelf: Shelf, playbook: str, run: str, reviewer: str) -> dict[str, Episode]:
    """By a key that marks each as studied. One that passed at its first attempt teaches nothing."""
    seen, found = Memory(shelf, run).case_uses("study"), {}
    for source in runs_with_episodes(shelf.database, playbook):
        episode = episode_of(shelf.database, source)
        if episode and (key := digest(source, episode.score, reviewer)) not in seen:
            if not episode.passed:
                found[key] = episode
            elif len(episode.steps) > 1:
                first = episode.steps[0]
                found[key] = replace(
                    episode, output=first.get("output") or first.get("report"), score=0.0, feedback=_MENDED
                )
    return found
