"""Labels: outputs that a person has marked as good or bad, in a file of any format that cases may have."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hardwon.cases.case import Case
from hardwon.cases.columns import LABELLED_OUTPUT, Columns, fold, listed
from hardwon.cases.record import Record, Table, is_blank, quoted
from hardwon.core.data import Json, as_text
from hardwon.core.decoding import LOG_START, log_encoding
from hardwon.core.errors import InputError
from hardwon.core.text import plain_emoji

_WORDS = {
    **dict.fromkeys(("good", "pass", "passed", "correct", "yes", "true", "thumbsup", "up", "👍"), True),
    **dict.fromkeys(("bad", "fail", "failed", "incorrect", "no", "false", "thumbsdown", "down", "👎"), False),
}
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")
_USUAL_NAMES = {
    "label": ("label", "humanlabel", "rating"),
    "output": ("output", "actualoutput", "modeloutput", "response", "completion", "answer"),
    "note": ("note", "notes", "comment", "critique", "reason", "feedback"),
    "correction": ("correction",),
    "expected": (
        *("expected", "expectedoutput", "expectedanswer", "expectedresponse", "reference"),
        *("referenceanswer", "groundtruth", "correctanswer", "ideal", "gold"),
    ),
    "steps": ("steps",),
    "instructions": ("instructions",),
    "group": ("group",),
}
"""By role, as `fold` spells them. The first that a file has plays the role."""
_LONGEST_FIRST_LINE = 20_000_000


@dataclass(frozen=True)
class Label:
    """What a person made of one output."""

    case: Case
    """The input, with its group, its split and the reference answer that it had before it was labelled."""
    output: Json
    """The answer that the person looked at."""
    value: bool | float | None
    """True for good and False for bad, or a score as the file has it. None if nobody has labelled it yet."""
    note: str = ""
    """Why, in the person's words."""
    correction: Json = None
    """The right answer, as the person wrote it."""
    steps: Sequence[Json] = ()
    """What the agent did on the way."""
    instructions: str = ""
    """The agent's instructions."""
    place: str = ""
    """Where the user finds it, such as "line 3"."""

    @property
    def right_answer(self) -> Json:
        """The correction, or the reference answer, or else the output if it has a person's full approval."""
        known = (self.correction, self.case.expected, self.output if self.value == 1 else None)
        return next((answer for answer in known if not is_blank(answer)), None)


class LabelFile(list[Label]):
    """The labels of one source, in order, and how its columns were read."""

    def __init__(self, labels: Iterable[Label], columns: Mapping[str, Sequence[str]]) -> None:
        super().__init__(labels)
        self.columns = columns
        """The names of the columns in each role, and under `unused` those that have none."""


def label_columns(names: Iterable[str], columns: Columns, inputs: Iterable[str]) -> dict[str, str]:
    """Return, by role, the columns of a labels file besides its input and its split."""
    found = {fold(name): name for name in names}
    flags = {role: getattr(columns, role) for role in ("label", "output", "expected", "group")}
    taken = {*map(fold, inputs), *(fold(name) for name in flags.values() if name)}
    roles = {}
    for role, usual in _USUAL_NAMES.items():
        if (flagged := flags.get(role)) and fold(flagged) not in found:
            raise InputError(
                f"no column {quoted(flagged)}. Give --{role} one of {listed([*found.values()])}."
            )
        free = [fold(flagged)] if flagged else [key for key in usual if key in found and key not in taken]
        if free:
            roles[role] = found[free[0]]
    if "label" not in roles:
        raise InputError(
            f"no label column among {listed([*found.values()])}. Name the one with people's verdicts with "
            "--label COLUMN, or call it label."
        )
    return roles


def are_labels(table: Table, roles: Mapping[str, str]) -> bool:
    """Whether a table that was given as cases holds verdicts on its outputs, and not classes to predict."""
    labels, outputs = (
        {fold(as_text(cell)) for record in table.records if (cell := _cell(record, roles[role])) is not None}
        for role in ("label", "output")
    )
    # A classifier's predictions beside the true classes, such as "yes" and "no", look much the same.
    if labels <= {"good", "bad"}:
        return bool(labels) and not (outputs and outputs <= {"good", "bad"})
    return all(map(_is_verdict, labels)) and not all(map(_is_verdict, outputs))


def label_of(record: Record, case: Case, roles: Mapping[str, str]) -> Label:
    """Return a record's label. `case` has its input, and as `expected` any last message of its chat."""
    cells = {role: _cell(record, name) for role, name in roles.items()}
    if (
        "output" in roles
        and cells["label"] is not None
        and fold(roles["output"]) not in map(fold, record.values)
    ):
        raise InputError(f"it has no {quoted(roles['output'])}. Add the answer that was labelled.")
    if "output" not in roles and case.expected is None:
        raise InputError(
            f"no output column among {listed([*record.values])}. Name the one with the answers that were "
            "labelled with --output COLUMN, or call it output."
        )
    output, steps, group = cells.get("output", case.expected), cells.get("steps"), cells.get("group")
    return Label(
        replace(
            case, expected=cells.get("expected"), group=None if group is None else as_text(group).strip()
        ),
        "" if output is None else output,
        label_value(cells["label"]),
        _text(cells.get("note")),
        cells.get("correction"),
        steps if isinstance(steps, list) else [] if steps is None else [steps],
        _text(cells.get("instructions")),
        record.place,
    )


def starts_like_labels(path: str | os.PathLike[str], encoding: str | None = None) -> bool:
    """Whether the first line of a JSON Lines or CSV file names a label and an output. No more is read."""
    try:
        with (path := Path(path).expanduser()).open("rb") as file:
            encoding = log_encoding(file.read(LOG_START), path, encoding)
        with path.open(encoding=encoding, errors="replace") as text:
            line = text.readline(_LONGEST_FIRST_LINE).lstrip("\ufeff").strip()
        names = (
            json.loads(line) if line.startswith("{") else re.split(r'"?[,;\t]"?', line[:10_000].strip('"'))
        )
    except (OSError, ValueError, RecursionError):
        return False
    return "label" in (folded := set(map(fold, names))) and not folded.isdisjoint(LABELLED_OUTPUT)


def _cell(record: Record, name: str) -> Json:
    value = next((value for other, value in record.values.items() if fold(other) == fold(name)), None)
    return None if is_blank(value) else value


def _is_verdict(text: str) -> bool:
    try:
        return (value := label_value(text)) is not None and -1 <= value <= 1
    except InputError:
        return False


def _text(value: Json) -> str:
    return "" if value is None else as_text(value)


def label_value(cell: Json) -> bool | float | None:
    """Read a cell of the column of labels as `Label.value`."""
    if cell is None or isinstance(cell, bool):
        return cell
    text = as_text(cell).strip()
    if (word := plain_emoji(fold(text).rstrip(".!"))) in _WORDS:
        return _WORDS[word]
    if (isinstance(cell, float) or _NUMBER.fullmatch(text)) and math.isfinite(
        number := float(text.replace(",", "."))
    ):
        return number
    raise InputError(f"the label is {quoted(cell)}. Write good, bad or a score, or leave it blank.")
