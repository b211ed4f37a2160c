"""What `evolve` returns."""

from dataclasses import dataclass

from hardwon.core.gate import Verdict
from hardwon.core.usage import Usage
from hardwon.evaluation.held_out import HeldOut
from hardwon.loops.evolve.archive import Archive, Line
from hardwon.loops.evolve.loop import Status


@dataclass(frozen=True)
class Standing:
    """A design on the validation cases. The best of many such scores flatters it: quote the test's."""

    iter_id: str
    name: str
    score: float
    fitness: str
    tokens_per_case: float | None
    frontier: bool
    """Whether no other design is both as good and as cheap, and better or cheaper."""
    path: str | None = None
    """The best design's graph, in a whole workspace, for `graph:PATH`."""


@dataclass(frozen=True)
class Evolved:
    run: str
    status: Status
    best: Standing | None
    """None if the budget ran out before the starting design was scored."""
    verdict: Verdict
    test: HeldOut | None
    """The best design against the starting one. None where nothing was tested."""
    archive: str
    version: int
    designs: list[Standing]
    skipped: int
    """Of this run's iterations."""
    splits: dict[str, int]
    usage: Usage
    stopped: str | None
    next: str


def standings_of(archive: Archive, lines: list[Line]) -> list[Standing]:
    scored = [(line, archive.metrics(line.iter_id).score) for line in lines if line.fitness]
    marks = [(score, -(line.tokens_per_case or 0)) for line, score in scored]
    return [
        Standing(
            *(line.iter_id, line.name, score, line.fitness or "", line.tokens_per_case),
            frontier=not any(
                other != mark and other[0] >= mark[0] and other[1] >= mark[1] for other in marks
            ),
        )
        for (line, score), mark in zip(scored, marks, strict=True)
    ]
