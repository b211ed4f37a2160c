"""The entrants' names, the terms that they race on, and the file that each result is kept in."""

import json
from dataclasses import asdict, dataclass, field
from statistics import fmean

PEERS = {"gepa": "GEPA", "dspy": "DSPy MIPROv2", "ace": "ace-framework", "skillopt": "SkillOpt"}
BASELINES = {"nearest": "The 3 nearest cases", "copied": "The nearest answer copied", "plain": "No playbook"}
TITLES = {"learn": "Hardwon", "quarter": "Hardwon, a quarter", **PEERS, **BASELINES}

LEAST_ALLOWANCE = 400_000


@dataclass(frozen=True)
class Result:
    """What one entrant scored and spent on one task. It quotes no case."""

    task: str
    entrant: str
    setup: dict
    """The models, how they were reached, and a hash of the task."""
    versions: dict
    scores: list
    """One for each test case, in the file's order."""
    student: dict = field(default_factory=lambda: {"calls": 0, "tokens": 0})
    teacher: dict = field(default_factory=lambda: {"calls": 0, "tokens": 0})
    """The calls and tokens of learning. The student's leave out the gate."""
    gate: dict = field(default_factory=lambda: {"calls": 0, "tokens": 0})
    prompt_tokens: float = 0
    """The mean for one test answer."""
    reply_limit: int = 0
    cut_off: int = 0
    """The replies to test cases that reached the limit."""
    refused: int = 0
    """The requests for test cases that the student's server turned down."""
    allowance: int | None = None
    """A peer's allowance, or Hardwon's `--max-tokens`."""
    profile: dict = field(default_factory=dict)
    """Hardwon's calls and tokens, by phase and role."""
    details: dict = field(default_factory=dict)

    @property
    def score(self):
        return fmean(self.scores)

    @property
    def tokens(self):
        """All that learning cost."""
        return self.student["tokens"] + self.teacher["tokens"] + self.gate["tokens"]

    def save(self, folder):
        lines = (f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in asdict(self).items())
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{self.task}.{self.entrant}.partial"
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        partial.replace(partial.with_suffix(".json"))


def load(folder, task):
    """Return the results that a task has so far, by entrant."""
    files = {name: folder / f"{task}.{name}.json" for name in TITLES}
    found = {name: file for name, file in files.items() if file.exists()}
    results = {name: Result(**json.loads(file.read_text("utf-8"))) for name, file in found.items()}
    if len({result.setup["cases"] for result in results.values()}) > 1:
        raise SystemExit(f"The results of {task} in {folder} come from different cases, so they do not pair.")
    return results


def allowance(results):
    """Return what a peer may spend: at least twice what Hardwon did, if that is known yet."""
    return max(LEAST_ALLOWANCE, 2 * results["learn"].tokens if "learn" in results else 0)


def best_peer(results):
    """Return the peer with the highest score so far, and of equals the cheapest."""
    peers = [results[name] for name in PEERS if name in results]
    return max(peers, key=lambda peer: (peer.score, -peer.tokens), default=None)
