"""What `evolve` and `propose` return."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hardwon.core.agreement import JudgeCheck
from hardwon.core.data import Json
from hardwon.core.gate import Verdict
from hardwon.core.usage import Usage
from hardwon.evaluation.comparison import HeldOut, advice_when_undecided
from hardwon.loops.evolve.archive import Archive
from hardwon.runs.refusals import RefusedCase
from hardwon.store.project import Project

Status = Literal["CAPPED", "STUCK", "BUDGET", "USER_STOP", "PERFECT"]


@dataclass(frozen=True)
class ScoredDesign:
    """How a design did on the validation cases. The best of many scores is too high, so quote the test's."""

    iter_id: str
    """The design's id in the archive, such as `iter_2` or `ref_debate`."""
    name: str
    """A few words for the design's idea."""
    score: float
    """The mean score, from 0 to 1."""
    fitness: str
    """The 95% bootstrap interval of the score and its median, as the archive stores them."""
    tokens_per_case: float | None
    """The mean cost of a case, or None if an outside evaluator did not report it."""
    frontier: bool
    """Whether no other design is as good on both score and cost, and better on one."""
    path: str | None = None
    """For the best graph only, the file to run as `graph:PATH`."""
    graph: str | None = None
    """For a graph that is the best or on the frontier, the file to run as `graph:PATH`."""
    patch: str | None = None
    """For a change to your own agent, the path of its patch against your files."""
    calls_per_case: float | None = None
    """The mean number of model calls for a case, or None if an outside evaluator did not report it."""


@dataclass(frozen=True)
class Evolved:
    """The result of a search for a better design."""

    run: str
    """The run's id, which `resume` takes."""
    status: Status
    """Why the search ended: it ran all its iterations (`CAPPED`), three in a row failed (`STUCK`), it
    reached a limit (`BUDGET`), the user created the stop file (`USER_STOP`), or the best design passes every
    validation case and no cheaper one was found (`PERFECT`)."""
    best: ScoredDesign | None
    """The winner on the validation cases. None if the budget ran out before any design was scored."""
    verdict: Verdict
    """Whether the test cases show the best design to be `better` or `worse` than the starting one."""
    test: HeldOut | None
    """The comparison on which the verdict rests, or None if nothing was tested."""
    archive: str
    """The path of `archive.jsonl`."""
    version: int
    """The archive's version. A new one starts when scores can no longer be compared with the old ones."""
    designs: list[ScoredDesign]
    """Every design in the archive that has a score, including those of earlier runs."""
    skipped: int
    """How many of this run's iterations failed before their design had a score."""
    splits: dict[str, int]
    """The number of cases in each split."""
    usage: Usage
    """What the run's model calls consumed."""
    stopped: str | None
    """The limit that ended the run early, if one did."""
    next: str
    """What to do next, in a sentence or two."""
    refused: list[RefusedCase] = field(default_factory=list)
    """The cases that a provider refused in this run. None counted as a gain."""
    patch: str | None = None
    """The path of the patch that turns your own agent into the best design, whatever the verdict. It is None
    for a graph, and if no design beat yours on validation."""
    judge: JudgeCheck | None = None
    """If a judge gave the scores, whether it has been checked against people's labels."""


@dataclass(frozen=True)
class Proposed:
    """A proposal for the next design, which has been neither implemented nor scored."""

    run: str
    """The run's id."""
    iter_id: str
    """The id that the design would get."""
    parent: str
    """The id of the design that it changes."""
    name: str
    """A few words for the idea."""
    thought: str
    """The proposer's reasoning."""
    patch: Json
    """The change's `intent` and `targets`, or None for a proposal to score the parent again."""
    proposal: str
    """The path of `proposal.md`."""
    archive: str
    """The path of `archive.jsonl`."""
    best: ScoredDesign
    """The best design before this iteration."""
    usage: Usage
    """What the run's model calls consumed."""
    status: str = "PROPOSED"
    """Always `PROPOSED`. This and the next two fields give the result the shape of a search's."""
    verdict: str = "undecided"
    """Always `undecided`."""
    test: None = None
    """Always None."""


def scored_designs(archive: Archive) -> dict[str, ScoredDesign]:
    """Return every design that has a score, by its id."""
    entries = [entry for entry in archive.entries() if entry.fitness]
    metrics = {entry.iter_id: archive.metrics(entry.iter_id) for entry in entries}
    points = {  # A probe is its parent once more, and no design of its own.
        entry.iter_id: (round(metrics[entry.iter_id].score, 9), entry.tokens_per_case or 0)
        for entry in entries
        if not entry.probe
    }

    def is_beaten(score: float, cost: float) -> bool:
        others = set(points.values()) - {(score, cost)}
        return any(its_score >= score and its_cost <= cost for its_score, its_cost in others)

    return {
        entry.iter_id: ScoredDesign(
            iter_id=entry.iter_id,
            name=entry.name,
            score=metrics[entry.iter_id].score,
            fitness=entry.fitness or "",
            tokens_per_case=entry.tokens_per_case,
            frontier=entry.iter_id in points and not is_beaten(*points[entry.iter_id]),
            calls_per_case=metrics[entry.iter_id].per_case("calls"),
        )
        for entry in entries
    }


def next_step(result: Evolved) -> str:
    """Tell the user what to do with the result of a search."""
    if result.stopped or not result.best:
        return f"Nothing was tested. Raise the limit and run the same command with --resume {result.run}."
    use = _how_to_use(result.best)
    if result.verdict == "better":
        return use[0].upper() + use[1:]
    if result.verdict == "worse":
        return "The winner on validation lost on the test split. Keep your design."
    if test := result.test:
        advice = advice_when_undecided(test, "more --iterations")
        saving = _saving(result.designs[0], result.best)
        return f"No gain was shown. {advice} {saving}To use the design anyway, {use}"
    if not result.splits["test"] and use:
        return f"There is no test case, so no gain can be shown. {use[0].upper()}{use[1:]}"
    if result.status == "STUCK":
        return "Three iterations in a row failed; skipped.jsonl says why. Try a stronger --model."
    if result.status == "PERFECT" or round(result.best.score, 9) == 1:
        return "Your design passes every validation case, so none can beat it there. Add harder cases."
    return "No design beat yours on validation. Run the same command again to search further."


def _how_to_use(design: ScoredDesign) -> str:
    """Return the end of a sentence on how to take a design. It is empty for the user's own program."""
    if design.patch:
        # Below a repository's root, git would pass over the patch's files in silence.
        below = Path.cwd().relative_to(Project.find().root)
        options = [f"--directory={below}"] if below.parts else []
        command = ["git", "apply", *options, design.patch]
        return f"read the patch, and apply it with `{shlex.join(command)}`"
    if not design.graph:
        return ""
    workspace, flags = Path(design.graph).parents[1], ["--agent", f"graph:{design.graph}"]
    if (instructions := workspace / "instructions.txt").exists():
        flags += ["--instructions", f"@{instructions}"]
    copy = shlex.join(["cp", "-R", str(workspace), "."])
    return f"run it with the same --model and {shlex.join(flags)}, and export it with `{copy}`"


def _saving(start: ScoredDesign, best: ScoredDesign) -> str:
    before, after = start.tokens_per_case, best.tokens_per_case
    if before is None or after is None or after >= before:
        return ""
    return f"The design is cheaper, at {after:,.0f} tokens a case against {before:,.0f}. "
