"""The ledger's prose, written afresh from the state at every update so that it cannot outgrow its limits."""

import re
from collections.abc import Sequence

from hardwon.loops.solve.state import Reflection, State

MOST_WORDS = 800
_IDEATION_WORDS, _FINDINGS_WORDS = 280, 160
_IN_FULL, _COMPRESSED = 2, 6


def words(text: str, most: int) -> str:
    kept = text.split()
    return " ".join(word[:200] for word in kept[:most]) + ("…" if len(kept) > most else "")


def sentences(text: str) -> list[str]:
    return [one for one in re.split(r"(?<=[.!?])\s+", " ".join(text.split())) if one]


def notes(state: State) -> str:
    sections = {"ideation": _ideation(state), "findings": words(state.findings, _FINDINGS_WORDS)}
    sections["reflections"] = reflections(state.reflections)
    text = "\n\n".join(f"## {name}\n\n{body}" for name, body in sections.items() if body)
    ends = [word.end() for word in re.finditer(r"\S+", text)]
    return text[: ends[MOST_WORDS - 1]] if len(ends) > MOST_WORDS else text


def reflections(all: Sequence[Reflection]) -> str:
    """The latest in full, and older ones as what they advised."""
    older = [
        f"- Task {one.task}, earlier: {words(one.do_instead, 14)}" for one in all[:-_IN_FULL][-_COMPRESSED:]
    ]
    latest = [
        f"- Task {one.task}, {words(one.approach, 6)}\n  ROOT CAUSE: {words(one.root_cause, 28)}\n"
        f"  WRONG ASSUMPTION: {words(one.wrong_assumption, 20)}\n"
        f"  SIGNAL THAT IT FAILED: {words(one.signal, 20)}\n"
        f"  DO INSTEAD: {words(one.do_instead, 28)}"
        for one in all[-_IN_FULL:]
    ]
    return "\n".join([*older, *latest])


def _ideation(state: State) -> str:
    if not state.approaches:
        return ""
    each = (_IDEATION_WORDS - 45) // len(state.approaches) - 8
    listed = [
        f"- {words(one.name, 6)}: {words(one.idea, each * 3 // 5)} "
        f"Pitfalls: {words(one.pitfalls, each * 2 // 5)}"
        for one in state.approaches
    ]
    return "\n".join([f"Core difficulty: {words(state.core_difficulty, 40)}", *listed])


def tests_spec(state: State) -> str:
    lines = [
        f"- {test.name} ({test.kind}): {test.description}"
        + (f" STRUCK: {test.struck}" if test.struck else "")
        for test in state.tests
    ]
    return "\n".join(lines) or "No test was generated. The user's check decides alone."


def task_file(state: State) -> str:
    criteria = f"- This command passes, with its tests as they are: {state.check}\n- The change is not empty."
    return f"{state.task}\n\n## Criteria\n\n{criteria}\n- The tests of tests_spec.md pass."
