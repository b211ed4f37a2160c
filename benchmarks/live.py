"""The live comparison on simulated traffic. The requests are recorded once, and scored anew in each trial.

python benchmarks/live.py
"""

import random
import tempfile

import hardwon
from hardwon.core.gate import mean_interval
from hardwon.evaluation.live import compare_live
from hardwon.runs.traffic import Traffic

REQUESTS, HOLDOUT, TRIALS = 2000, 0.1, 1000


def main():
    draw, records = random.Random(0), []
    with tempfile.TemporaryDirectory() as state:
        playbook, recorder = hardwon.Playbook.open(state), hardwon.Recorder(records.append)
        playbook.add("Mind the card.")
        for number in range(REQUESTS):
            recorder.record("card", "", playbook.recall("card", request_id=number, holdout=HOLDOUT))
    for rate in (0.6, 0.7):
        better = []
        for _ in range(TRIALS):
            for record in records:
                record["score"] = draw.random() < (rate if record["lessons"] else 0.6)
            traffic = Traffic({record["id"]: record for record in records})
            better.append(float(compare_live(traffic, playbook.name).verdict == "better"))
        low, high = mean_interval(better)
        print(f"| 60% to {rate:.0%} | {TRIALS:,} | {sum(better) / TRIALS:.1%} | {low:.1%} to {high:.1%} |")


if __name__ == "__main__":
    main()
