"""A design's log, and what code can tell a proposer from it about how its cases failed."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from hardwon.core.data import Json, as_text, normalise
from hardwon.core.episode import Episode
from hardwon.core.masking import mask_data
from hardwon.core.text import one_line
from hardwon.models.prompts import quote

LOG = "episodes.jsonl"

_FIELDS = ("input", "expected", "output", "score", "feedback", "error", "steps")


def log_of(episodes: Sequence[Episode]) -> str:
    rows = (mask_data({name: getattr(one, name) for name in _FIELDS}) for one in episodes)
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


def how_it_failed(folder: Path, examples: int, room: int) -> list[str]:
    """`room` is for each quoted text."""
    text = (folder / LOG).read_text("utf-8") if (folder / LOG).exists() else ""
    rows = [json.loads(line) for line in text.split("\n") if line]
    failed = [row for row in rows if row["score"] < 1]
    kinds = Counter(map(_kind, failed)).most_common(6)
    shown = list({_kind(row): row for row in reversed(failed)}.values())
    shown += [row for row in failed if row not in shown]
    return [
        f"{len(failed)} of {len(rows)} cases failed.",
        *(f"{number} {kind}." for kind, number in kinds),
        *(
            "For example: "
            + ", ".join(f"{n} {quote(row[n], room)}" for n in _FIELDS[:5] if row[n] not in (None, ""))
            for row in shown[:examples]
        ),
    ]


def _kind(row: Json) -> str:
    if row["error"]:
        return f"ended in the error {quote(one_line(row['error'], 160))}"
    if row["score"] > 0:
        return "were partly right"
    if row["output"] is None:
        return "scored 0"
    if not (output := normalise(row["output"])):
        return "gave an empty answer"
    if expected := normalise(as_text(row["expected"] or "").strip().rpartition("\n")[2].lstrip("# ")):
        if _holds(output, expected):
            return "held the expected answer, but in another form or among other text"
        for step in row["steps"]:
            if _holds(normalise(step.get("output", "")), expected):
                return f"had the expected answer in the node {step['node']}, and lost it afterwards"
    return "gave a wrong answer"


def _holds(text: str, wanted: str) -> bool:
    return f" {wanted} " in f" {' '.join(word.strip('.,:;!?*$()') for word in text.split())} "
