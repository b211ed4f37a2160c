"""A guidance file as passages, each of which still means the same when an agent gets it alone.

An item under "Never do any of these:" says the opposite without those words, and no list of words could
tell such a lead-in or heading in every language. So a passage starts with all that stands over it.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from hardwon.core.lesson import MAX_SECTION, Lesson
from hardwon.core.text import count, one_line
from hardwon.playbook.exchange.blocks import (
    CODE_SPAN,
    LOWEST_LEVEL,
    Block,
    Line,
    blocks,
    ends_a_sentence,
    ends_in_colon,
    is_lead_in,
    points_ahead,
    without_comments,
)
from hardwon.playbook.exchange.escaping import unescape, unescape_lines

_WHOLE = 1000
"""Steps, a table or a nested list of up to so many characters stay together. Recall has room for three."""
_LONGEST_LEAD_IN = 300
_DEEPEST = 8
"""How many levels of nesting are followed."""
_CONTENT = ("paragraph", "item", "code", "table", "quote")
_EMPTY_WORDS = re.compile(
    r"(?i)\b(?:agents?|ai|claude|code|codex|copilot|gemini|md|general|guidance|guide|guidelines|instructions"
    r"|lessons|notes|rules|strategies|for|this|project|repository)\b|[\s.:/()*_`–—-]"
)
"""A heading that has nothing else, such as `CLAUDE.md` or `Project rules`, adds nothing to a lesson."""
_FRONT_MATTER = re.compile(
    r"(?s)\s*(---|\+\+\+)[^\S\n]*\n(?:\s|#[^\n]*\n)*[\w-]+\s*[:=].*?\n\1[^\S\n]*$", re.M
)
_SCOPE = re.compile(r"(?m)^(?:paths|globs|applyTo):(.*(?:\n[ \t]*- .*)*)")
_INCLUDE = re.compile(r"@((?:~|\.{1,2})/\S+|\S+\.(?:md|mdc|markdown|txt|rst|json|toml|ya?ml)|README)")
_STARTS_A_BLOCK = re.compile(r"```|~~~|[|>]|\d+[.)] |[-*+] .*\n|.*\|.*\n[ |:-]+\n")


@dataclass(frozen=True)
class Passage:
    """A list item with all that is nested in it, a paragraph, a table, or code with its lead-in."""

    section: str
    """The nearest heading."""
    context: str
    """The headings and lead-ins that stand over it."""
    text: str
    lines: range
    """The numbers of its own lines, counted from 0."""
    shared: frozenset[int] = frozenset()
    """The lines that are only there for it and its neighbours: their lead-in, or their table's header."""
    id: str | None = None
    """The id that an export gave it."""

    @property
    def tactic(self) -> str:
        """The passage as the text of a lesson."""
        between = "\n" if _STARTS_A_BLOCK.match(self.text) else " "
        return f"{self.context}{between}{self.text}" if self.context else self.text

    @property
    def keys(self) -> set[str]:
        """The keys of the lessons that it states: one with its context, and one without."""
        return {Lesson("", text).key for text in (self.tactic, self.text)}


@dataclass(frozen=True)
class _Context:
    """What stands over a block."""

    section: str = "general"
    headings: tuple[str, ...] = ()
    lead_ins: tuple[str, ...] = ()
    shared: frozenset[int] = frozenset()
    depth: int = 0

    def __str__(self) -> str:
        path = " > ".join(re.sub(r" #+$", "", heading).rstrip(":： ") for heading in self.headings)
        return " ".join(
            part if ends_in_colon(part) or ends_a_sentence(part) else f"{part}:"
            for part in filter(None, (path, *self.lead_ins))
        )


class Document:
    """The passages of a Markdown text."""

    def __init__(self, text: str) -> None:
        self.passages: list[Passage] = []
        self.notes: list[tuple[int, str]] = []
        """A line's number from 0, and a sentence on what was left out or split there."""
        self._lines = text.split("\n")
        front_matter = found[0] if (found := _FRONT_MATTER.match(text)) else ""
        if front_matter:
            self.notes.append((0, "Left out the front matter."))
        lines, comments = without_comments(self._lines, front_matter.count("\n") + bool(front_matter))
        self._note_comments(comments)
        self._read(blocks(lines), _Context(headings=_scope(front_matter)))
        self.passages.sort(key=lambda passage: passage.lines.start)

    def without(self, unwanted: Iterable[Passage]) -> str:
        """Return the text without some passages, and without any lead-in that then leads to nothing."""
        gone = set(unwanted)
        numbers = {number for passage in gone for number in (*passage.lines, *passage.shared)}
        for passage in self.passages:
            if passage not in gone:
                numbers -= {*passage.lines, *passage.shared}
        return "\n".join(line for number, line in enumerate(self._lines) if number not in numbers)

    def _read(self, found: Sequence[Block], outer: _Context) -> None:
        """Read blocks under their headings, and within tags such as `<never>`."""
        closed = {block.marker for block in found if block.kind == "end tag"}
        over: list[Block] = []
        content: list[Block] = []
        for block, following in zip(found, [*found[1:], None], strict=False):
            if following and _leads_a_subsection(block, following, over):
                self._read_section(content, _under(over, outer))
                content, level = [], following.level - 1 if following.level else LOWEST_LEVEL
                over.append(replace(block, level=level))
            elif block.kind in _CONTENT:
                content += self._without_includes(block)
            else:
                self._read_section(content, _under(over, outer))
                content, over = [], _outline_after(block, over, closed)
                if block.kind == "heading" and (not following or 0 < following.level <= block.level):
                    note = f'Left out the heading "{one_line(block.text, 80)}", which has nothing under it.'
                    self.notes.append((block.lines[0].number, note))
        self._read_section(content, _under(over, outer))

    def _read_section(self, found: Sequence[Block], context: _Context) -> None:
        """Read paragraphs, and the lists, tables and code that they lead to."""
        runs = [list(run) for _, run in groupby(found, _is_prose)]
        if runs and not _is_prose(runs[0][0]):
            self._read_body(runs.pop(0), [], context)
        labelled: tuple[Block, Block] | None = None  # As in "Never:", "In git:", and only then a list.
        within = context
        for prose, body in zip(runs[::2], [*runs[1::2], []], strict=False):
            groups = _by_lead_in(prose)
            for group, following in zip(groups, [*groups[1:], []], strict=True):
                if labelled and not _is_below(group[0], *labelled):
                    labelled, within = None, context
                leads_on = following[1:] or (body and following is groups[-1])
                if body and not following:
                    self._read_body(body, group, within)
                elif leads_on and len(group) == 1 and is_lead_in(group[0].text):
                    labelled, within = (group[0], following[0]), self._led_by(group, context)
                else:
                    self._read_paragraphs(group, within)

    def _read_paragraphs(self, group: Sequence[Block], context: _Context) -> None:
        """Keep a lead-in together with its paragraphs, or if they are too long, put it before each."""
        if len(group) == 1 or _size(group) <= _WHOLE:
            self._add(group, context)
        else:
            context = self._led_by(group[:1], context)
            for paragraph in group[1:]:
                self._add([paragraph], context)

    def _read_body(self, body: Sequence[Block], lead: Sequence[Block], context: _Context) -> None:
        """Read the items, tables, quotes and code that follow the paragraphs `lead`, if there are any."""
        if lead and any(block.id for block in body) and not is_lead_in(lead[0].text):
            self._add(lead, context)  # A person's new lesson among exported ones, which stand by themselves.
            lead = []
        has_items = any(block.kind == "item" for block in body)
        is_only_code = [block.kind for block in body] == ["code"]
        if lead and not has_items and (_size([*lead, *body]) <= _WHOLE or is_only_code):
            self._add([*lead, *body], context)
            return
        context = self._led_by(lead, context)
        for (is_item, numbered), group in groupby(body, _kind_of_list):
            run = list(group)
            if not is_item:
                for block in run:
                    self._add_or_split(block, context)
            elif numbered and str(context) and run[1:] and not any(item.id for item in run):
                self._read_steps(run, context)
            else:
                self._read_items(run, context)

    def _read_steps(self, steps: Sequence[Block], context: _Context) -> None:
        """Keep a numbered list together, or if it is too long, keep each item's number."""
        if _size(steps) <= _WHOLE:
            self._add(steps, context, markers=True)
        else:
            for step in steps:
                self._add_or_split(step, context, markers=True)

    def _read_items(self, items: Sequence[Block], outer: _Context) -> None:
        """Read a list. An item that is only a lead-in leads the items after it, as if they were nested."""
        context = outer
        for item, following in zip(items, [*items[1:], None], strict=True):
            leads = len(item.lines) == 1 and points_ahead(item.text) and not item.id
            if leads and following and not following.id and not points_ahead(following.text):
                context = self._led_by([item], outer)
            else:
                self._add_or_split(item, context)

    def _add_or_split(self, block: Block, context: _Context, *, markers: bool = False) -> None:
        """Add a block as one passage, or if it is long and has parts, as those parts."""
        if _size([block]) > _WHOLE and not block.id and context.depth < _DEEPEST:
            if block.kind == "table":
                self._split_table(block, context)
                return
            inner = blocks(block.lines) if block.kind in ("item", "quote") else []
            if any(part.kind in ("item", "table") for part in inner):
                if block.kind == "item" and inner[0].kind == "paragraph":
                    context = self._led_by([inner.pop(0)], context)
                self._read(inner, replace(context, depth=context.depth + 1))
                return
        self._add([block], context, markers=markers)

    def _split_table(self, table: Block, context: _Context) -> None:
        header, rows = table.lines[:2], table.lines[2:]
        context = replace(context, shared=context.shared | {line.number for line in header})
        for row in rows:
            lines = range(row.number, row.number + 1)
            self.passages.append(
                Passage(context.section, str(context), _text([*header, row]), lines, context.shared)
            )
        split = f"is too long for one lesson, so each of its {count(len(rows), 'row')} is a lesson"
        self.notes.append((header[0].number, f'The table under "{context.section}" {split}.'))

    def _led_by(self, lead: Sequence[Block], context: _Context) -> _Context:
        """Return the context of what follows some paragraphs. Any that says more is also a passage itself."""
        for block in lead:
            text = " ".join(_text(block.lines).split())
            if len(text) > _LONGEST_LEAD_IN or (ends_a_sentence(text) and not is_lead_in(text)):
                self._add([block], context)
            else:
                context = replace(context, shared=context.shared | {line.number for line in block.lines})
            if block in (lead[0], lead[-1]):
                context = replace(context, lead_ins=(*context.lead_ins, _shortened(text)))
            elif block.lines[0].number in context.shared:
                self._add([block], context)
        return context

    def _add(self, found: Sequence[Block], context: _Context, *, markers: bool = False) -> None:
        first = found[0]
        if id := first.id:  # An exported lesson already says all that its heading would.
            context, text = replace(context, headings=()), unescape_lines([line.text for line in first.lines])
        elif len(found) == 1 and not markers:
            text = _text(first.lines)
        else:
            text = ("\n" if markers else "\n\n").join(map(_as_written, found))
        if text:
            lines = range(first.lines[0].number, found[-1].lines[-1].number + 1)
            self.passages.append(Passage(context.section, str(context), text, lines, context.shared, id))

    def _without_includes(self, block: Block) -> list[Block]:
        """Leave out each line such as `@AGENTS.md`, with which an agent includes another file."""
        if block.kind != "paragraph" and (block.kind != "item" or block.lines[1:]):
            return [block]
        kept = []
        for line in block.lines:
            if included := _INCLUDE.fullmatch(line.text.strip()):
                note = f"Left out {included[0]}, which includes another file. Import that one too."
                self.notes.append((line.number, note))
            else:
                kept.append(line)
        return [replace(block, lines=tuple(kept))] if kept else []

    def _note_comments(self, comments: Mapping[int, bool]) -> None:
        closed = [
            line for line, ends in comments.items() if ends and "<!-- hardwon:" not in self._lines[line]
        ]
        if closed:
            more = f", and {count(len(closed) - 1, 'later one')}" if closed[1:] else ""
            self.notes.append((closed[0], f"Left out a comment{more}."))
        unclosed = "Left out a comment that is never closed, and so hides all that follows it."
        self.notes += [(line, unclosed) for line, ends in comments.items() if not ends]


def _scope(front_matter: str) -> tuple[str, ...]:
    """Return the files that a rules file of Claude Code, Cursor or Copilot is for, as a heading."""
    found = _SCOPE.search(front_matter)
    if not found or re.search(r"(?m)^alwaysApply:\s*true", front_matter):
        return ()
    parts = (part.strip().removeprefix("- ").strip("[] ") for part in found[1].split("\n"))
    patterns = re.sub("[\"']", "", ", ".join(filter(None, parts)))
    return (f"For `{patterns}`",) if patterns.strip("*/") else ()


def _outline_after(block: Block, over: Sequence[Block], closed: Collection[str]) -> list[Block]:
    """Return the headings and tags that stand over what follows a heading, a tag or a rule."""
    if block.kind == "end tag":
        opened = [index for index, tag in enumerate(over) if tag.marker == block.marker]
        kept = over[: opened[-1]] if opened else over
        return list(kept[:-1] if opened and kept and kept[-1].kind == "paragraph" else kept)
    if block.kind == "tag" and block.marker in closed and len(over) < 2 * _DEEPEST:
        return [*over, block]
    if block.kind == "rule":
        return list(over)
    kept, level = list(over), block.level or LOWEST_LEVEL  # A tag that is never closed is a small heading.
    while kept and kept[-1].level >= level:
        kept.pop()
    return [*kept, replace(block, level=level)]


def _leads_a_subsection(block: Block, following: Block, over: Sequence[Block]) -> bool:
    """Whether a block is a lead-in that is followed by a lower heading or a tag, and not by its items."""
    is_lower = following.kind == "tag" or following.level > (over[-1].level if over else 1)
    return is_lower and _is_prose(block) and points_ahead(block.text) and _size([block]) <= _LONGEST_LEAD_IN


def _under(over: Sequence[Block], outer: _Context) -> _Context:
    titles = [unescape(block.text.replace("\n", " ")) for block in over]
    sections = [title for title, block in zip(titles, over, strict=True) if title and block.kind == "heading"]
    return replace(
        outer,
        section=sections[-1][:MAX_SECTION] if sections else outer.section,
        headings=(*outer.headings, *(title for title in titles if _EMPTY_WORDS.sub("", title))),
    )


def _by_lead_in(paragraphs: Sequence[Block]) -> list[list[Block]]:
    """Put each lead-in together with the paragraphs up to the next one. Any before the first stand alone."""
    groups: list[list[Block]] = []
    for paragraph in paragraphs:
        if groups and is_lead_in(groups[-1][0].text) and not is_lead_in(paragraph.text):
            groups[-1].append(paragraph)
        else:
            groups.append([paragraph])
    return groups


def _is_below(paragraph: Block, label: Block, first: Block) -> bool:
    """Whether a paragraph is a lead-in under a label, as `first` is. It is not if it looks like the label."""
    bold = [block.text.rstrip(":： ").endswith(("**", "__")) for block in (paragraph, label, first)]
    return is_lead_in(paragraph.text) and bold != [True, True, False]


def _is_prose(block: Block) -> bool:
    return block.kind == "paragraph" and not block.id


def _kind_of_list(block: Block) -> tuple[bool, bool]:
    return block.kind == "item", block.marker[:1].isdigit()


def _size(found: Iterable[Block]) -> int:
    return sum(len(line.text.rstrip()) + 1 for block in found for line in block.lines)


def _shortened(lead_in: str) -> str:
    """Cut a long lead-in to its first and last sentences, which are the ones that say what follows."""
    sentences = re.split(r"(?<=[.!?]) |(?<=[。！？])(?=.)", lead_in)
    too_long = len(lead_in) > _LONGEST_LEAD_IN and len(sentences) > 2
    return f"{sentences[0]} … {sentences[-1]}" if too_long else lead_in


def _as_written(block: Block) -> str:
    """Return the text of a block with its markers."""
    first, *rest = _text(block.lines).split("\n")
    if block.kind == "quote":
        return "\n".join(f"> {line}" if line else ">" for line in (first, *rest))
    marker = block.marker and f"{block.marker} "
    return "\n".join([marker + first, *(line and " " * len(marker) + line for line in rest)])


def _text(lines: Iterable[Line]) -> str:
    """Join lines. Code stays exactly as it is, and prose loses its trailing spaces and our own escapes."""

    def plain(found: re.Match[str]) -> str:
        return found[0] if found[1] else unescape(found[0])

    return "\n".join(
        line.text if line.code else re.sub(rf"{CODE_SPAN}|&#?\w+;", plain, line.text.rstrip())
        for line in lines
    ).strip()
