"""Which design is the best so far, and which is the next parent. Only validation scores count."""

from collections.abc import Sequence
from typing import Literal

from hardwon.loops.evolve.archive import START, Archive, Line

Parent = Literal["best", "last"]


def best(archive: Archive, lines: Sequence[Line]) -> Line:
    """Among equals the cheaper, and then the earlier. A probe is no design of its own."""

    def rank(line: Line) -> tuple[float, float]:
        return round(archive.metrics(line.iter_id).score, 9), -(line.tokens_per_case or 0)

    return max((line for line in lines if line.fitness and not line.probe), key=rank)


def parent(archive: Archive, lines: Sequence[Line], choice: Parent) -> Line:
    if choice == "best":
        return best(archive, lines)
    own = [line for line in lines if line.iter_id == START or isinstance(line.generation, int)]
    return [line for line in own if not line.probe][-1]
