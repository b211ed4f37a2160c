"""How often the gate, and a whole `learn` run, claim a gain that is not there, and find one that is.

python benchmarks/gate.py [--runs N]
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from functools import cache

from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import hardwon
from hardwon.core.gate import mean_interval

TRIALS = 20_000


@cache
def verdict(wins, losses, ties):
    return hardwon.compare([0] * wins + [1] * (losses + ties), [1] * wins + [0] * losses + [1] * ties).verdict


def simulate(n, before, after, chance):
    for _ in range(TRIALS):
        gains = Counter((chance.random() < after) - (chance.random() < before) for _ in range(n))
        yield verdict(gains[1], gains[-1], gains[0]) == "better"


def idle_roles(messages, info):
    """One reply that serves all three roles: it proposes, keeps and adds a lesson."""
    proposal = {"episode": 1, "tactic": "Take great care.", "section": "strategies", "always": True}
    reply = {"proposals": [proposal], "reviews": [], "decisions": [{"lesson": 1, "op": "add"}]}
    return ModelResponse([TextPart(json.dumps(reply))])


def idle_runs(runs, chance, *, online):
    """The agent passes 60% of the time, whatever its lessons say."""
    for number in range(runs):
        with tempfile.TemporaryDirectory() as state:
            yield hardwon.learn(
                [{"input": f"run {number}, case {n}"} for n in range(60)],
                agent=lambda text, guidance: chance.random() < 0.6,
                score=lambda case, passed: passed,
                model=FunctionModel(idle_roles),
                online=online,
                state=state,
            )


def row(name, outcomes):
    low, high = mean_interval(outcomes := list(outcomes))
    print(f"| {name} | {len(outcomes):,} | {sum(outcomes) / len(outcomes):.1%} | {low:.1%} to {high:.1%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs, chance = parser.parse_args().runs, random.Random(0)
    print("| Simulation | Trials | Called `better` | 95% interval |\n|---|---|---|---|")
    for n, before, after in [(14, 0.6, 0.6), (50, 0.6, 0.6), (200, 0.6, 0.6), (100, 0.5, 0.7)]:
        row(f"The gate, {before:.0%} to {after:.0%}, {n} cases", simulate(n, before, after, chance))
    for online in (False, True):
        reports = list(idle_runs(runs, chance, online=online))
        tested = sum(report.test is not None for report in reports)
        name = f"`learn{' --online' * online}`, 60 cases, lessons that do nothing ({tested} reached the gate)"
        row(name, (report.verdict == "better" for report in reports))


if __name__ == "__main__":
    main()
