"""Lessons as a Markdown list, in a marked block of a file that is otherwise the user's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hardwon.core.data import as_text
from hardwon.core.errors import InputError
from hardwon.core.lesson import Lesson
from hardwon.playbook.exchange.entry import Entry
from hardwon.playbook.exchange.escaping import EXAMPLE, escape, escape_lines
from hardwon.playbook.exchange.passages import Document

START = "<!-- hardwon:start. Edit freely; `hardwon playbook import` takes the edits back. -->"
END = "<!-- hardwon:end -->"

_BLOCK_EDGE = re.compile(r"(?m)^<!-- hardwon:(start|end)\b[^\r\n]*")
_CONFLICT = re.compile(r"(?m)^(?:<{7}|>{7}) ")


def item(lesson: Lesson, examples: bool = False) -> str:
    """Return the list item for a lesson, with its id in a comment on the first line."""
    lines, id = escape_lines(lesson.tactic), f"<!-- {lesson.id} -->"
    # A comment would spoil the first line of code or of a table.
    apart = lines[1:] and (lines[0].startswith(("```", "~~~")) or "|" in lines[0])
    lines[:1] = [id, lines[0]] if apart else [f"{lines[0]} {id}"]
    if examples and (example := lesson.example):
        lines.append(EXAMPLE + escape(f"{as_text(example.input)} -> {as_text(example.output)}"))
    return "\n".join([f"- {lines[0]}", *(line and f"  {line}" for line in lines[1:])])


def block(lessons: Sequence[Lesson], examples: bool) -> str:
    """Return the marked block, with the lessons under their sections."""
    lines = [START]
    for section in dict.fromkeys(lesson.section for lesson in lessons):
        lines += ["", f"## {escape(section)}", ""]
        lines += [item(lesson, examples) for lesson in lessons if lesson.section == section]
    return "\n".join([*lines, "", END])


def find_block(text: str, name: str) -> tuple[int, int] | None:
    """Return the start and end of the marked block, or None if the text has none."""
    edges = list(_BLOCK_EDGE.finditer(text))
    if edges and [edge[1] for edge in edges] != ["start", "end"]:
        raise InputError(f"{name} needs one hardwon:start line and then one hardwon:end line, or neither.")
    return (edges[0].start(), edges[1].end()) if edges else None


def with_block(text: str, new: str, line_end: str, name: str) -> str:
    """Return the text with its marked block replaced by `new`, or with `new` appended if it has none."""
    new = new.replace("\n", line_end)
    if span := find_block(text, name):
        return text[: span[0]] + new + text[span[1] :]
    return text + line_end * (0 if not text else 1 if text.endswith("\n") else 2) + new + line_end


def outside_the_block(text: str, name: str) -> str:
    """Return the user's own part of the text."""
    start, end = find_block(text, name) or (0, 0)
    return text[:start] + text[end:]


@dataclass(frozen=True)
class Reading:
    """What a Markdown file holds."""

    entries: list[Entry]
    """The lessons of its marked block, or of the whole file if it has none."""
    outside: list[Entry]
    """The passages around the block, which are the user's own."""
    notes: list[tuple[int, str]]
    """A line's number, and a sentence on what was left out or split there."""


def read(text: str, name: str) -> Reading:
    """Read a file with a marked block or without one. `name` stands for the file in messages."""
    start, end = find_block(text, name) or (0, len(text))
    entries, notes = _entries(text, start, end, name)
    around = text[:start] + "\n" * text.count("\n", start, end) + text[end:]
    return Reading(entries, _passages(around, 0)[0] if around.strip() else [], notes)


def parse(text: str, name: str) -> list[Entry]:
    """Read the lessons in the marked block. A file without one has none."""
    start, end = find_block(text, name) or (0, 0)
    return _entries(text, start, end, name)[0]


def _entries(text: str, start: int, end: int, name: str) -> tuple[list[Entry], list[tuple[int, str]]]:
    if conflict := _CONFLICT.search(text, start, end):
        line = text.count("\n", 0, conflict.start()) + 1
        raise InputError(f"{name}, line {line}, is a marker of a merge conflict. Resolve that first.")
    return _passages(text[start:end], text.count("\n", 0, start))


def _passages(text: str, above: int) -> tuple[list[Entry], list[tuple[int, str]]]:
    document = Document(text)
    entries = [
        Entry(
            passage.id,
            {"tactic": passage.tactic, "section": passage.section},
            {} if passage.id else {"provenance": {"line": above + passage.lines.start + 1}},
            line=above + passage.lines.start + 1,
            last_line=above + passage.lines.stop,
        )
        for passage in document.passages
    ]
    return entries, [(above + number + 1, note) for number, note in sorted(document.notes)]
