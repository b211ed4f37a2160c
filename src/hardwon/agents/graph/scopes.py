"""Which nodes lie in which loop, and what each has to wait for."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import TypeAlias

from hardwon.agents.graph.design import BadDesign
from hardwon.agents.graph.parts import Part
from hardwon.agents.graph.schema import Edge, IterIn

Scope: TypeAlias = dict[str, tuple["Part | Loop", set[str]]]
"""Nodes and whole loops in an order in which they can run, each with those that it waits for."""


@dataclass(frozen=True)
class Loop:
    start: Part
    end: Part
    members: frozenset[str]
    """Every node of it, those of inner loops and its two ends included."""
    body: Scope


def scopes(parts: Mapping[str, Part], edges: Sequence[Edge]) -> Scope:
    ends = {part.id: part.config.paired_with for part in parts.values() if isinstance(part.config, IterIn)}
    links = [*((edge.source, edge.target) for edge in edges), *ends.items()]
    _in_order(parts, links)
    after = defaultdict(set)
    for source, target in links:
        after[source].add(target)
    loops = {start: _reached(start, after) - _reached(end, after) | {end} for start, end in ends.items()}
    for (one, ours), (other, theirs) in combinations(loops.items(), 2):
        if ours & theirs and not (ours < theirs or theirs < ours):
            raise BadDesign(
                f"The loops of {one} and {other} share the node {min(ours & theirs)}. Put one inside the "
                "other, or feed that node from a final_ port."
            )

    def scope(names: set[str]) -> Scope:
        unit_of = {name: name for name in parts if name in names}
        for start in sorted(loops.keys() & names, key=lambda start: len(loops[start])):
            unit_of.update(dict.fromkeys(loops[start], start))  # The outermost comes last.
        between = [(unit_of[a], unit_of[b]) for a, b in links if a in names and b in names]
        waits = _in_order(dict.fromkeys(unit_of.values()), [(a, b) for a, b in between if a != b])
        return {
            name: (loop(name) if name in loops else parts[name], before) for name, before in waits.items()
        }

    def loop(start: str) -> Loop:
        members = loops[start]
        return Loop(
            parts[start], parts[ends[start]], frozenset(members), scope(members - {start, ends[start]})
        )

    return scope(set(parts))


def _reached(start: str, after: Mapping[str, set[str]]) -> set[str]:
    found, waiting = {start}, [start]
    while waiting:
        fresh = after[waiting.pop()] - found
        found |= fresh
        waiting += fresh
    return found


def _in_order(names: Collection[str], links: Sequence[tuple[str, str]]) -> dict[str, set[str]]:
    before: dict[str, set[str]] = {name: set() for name in names}
    for source, target in links:
        before[target].add(source)
    try:
        order = TopologicalSorter({name: sorted(others) for name, others in before.items()}).static_order()
        return {name: before[name] for name in order}
    except CycleError as error:
        raise BadDesign(
            f"The wires form a cycle: {' -> '.join(error.args[1])}. A loop needs an iterIn, an iterOut and a "
            "step_budget; what reaches the iterOut comes back on the iterIn with no wire."
        ) from None
