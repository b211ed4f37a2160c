"""Export and import: which format a file has, and reading or writing it."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hardwon.core.data import digest
from hardwon.core.errors import InputError
from hardwon.core.lesson import Delta, Lesson
from hardwon.core.masking import mask
from hardwon.core.text import count, estimate_tokens
from hardwon.core.user_files import UserFile
from hardwon.playbook import embedding
from hardwon.playbook.exchange import ace, jsonl, markdown, prompt
from hardwon.playbook.exchange.entry import Entry
from hardwon.playbook.exchange.escaping import escape
from hardwon.playbook.exchange.mending import mend, old_passages
from hardwon.playbook.exchange.merge import FileRecord, Merge
from hardwon.playbook.exchange.passages import Document
from hardwon.playbook.snapshot import MARK, snapshot_text
from hardwon.store.history import History
from hardwon.store.lessons import LessonStore, RecallSettings

MAX_BYTES = 8000
"""The default size of the block, which an agent reads with every prompt. Codex reads 32 KiB in all."""

_SUFFIXES = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".jsonl": "jsonl",
    ".txt": "ace",
    ".json": "snapshot",
    "": "skill",
}
_SKILL_NAME = re.compile(r"[a-z0-9]+(?:-[a-z0-9]+)*")
_SKILL_HEAD = (
    "---\nname: {name}\ndescription: Lessons from earlier work on this project, such as its conventions, its "
    "pitfalls and commands that work. Read them before you change, build or test it.\n---\n"
)


@dataclass(frozen=True)
class Exported:
    """The result of an export."""

    path: str | None
    """The file that was written, or None if the text was only returned."""
    format: str
    """The name of the format."""
    lessons: list[str]
    """The ids of the lessons that were exported."""
    left_out: list[str]
    """The ids of the live lessons that did not fit."""
    tokens: int
    """About how many tokens the text has."""
    text: str
    """What was written, without the rest of the file."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each thing that it leaves out. For a prompt, they say how it differs from the test."""


def export_lessons(
    store: LessonStore,
    path: Path | None,
    format: str | None,
    *,
    max_bytes: int | None,
    examples: bool,
    force: bool,
) -> Exported:
    """Write the lessons to a file, or only return their text if there is no path.

    Without `force`, edits in the file that were never imported are not overwritten.
    """
    format = format or (_format_by_name(path) if path else "jsonl")
    file = UserFile.read(_skill_file(path) if format == "skill" else path) if path else UserFile(Path(), "")
    if format == "snapshot":
        return _export_snapshot(store, file if path else None, force)
    if format == "prompt":
        return _export_prompt(store, file if path else None, examples, force)
    name, source = str(file.path), os.path.realpath(file.path)
    with store.writing():
        known = FileRecord.load(store, source)
        if not force:
            _require_imported(store, known, file, format)
        stored, examples = store.all(), examples and format != "ace"
        notes = list(_not_in_jsonl(store) if format == "jsonl" else _not_in_a_list(stored, format, examples))
        live = [
            lesson
            for lesson in stored
            if lesson.live and lesson.replaces is None and (examples or not lesson.example_only)
        ]
        if format == "jsonl":
            live = chosen = stored
            text = jsonl.render(chosen, "" if force else file.text, name)
        elif format == "ace":
            text = ace.render(chosen := live)
        else:
            own_keys = _stated_keys(_with_line_feeds(markdown.outside_the_block(file.text, name)))
            if stated := sum(lesson.key in own_keys for lesson in live):
                notes.append(f"Left out: {count(stated, 'lesson')} that the rest of the file states.")
            live = [lesson for lesson in live if lesson.key not in own_keys]
            chosen = _lessons_that_fit(live, max_bytes or MAX_BYTES, examples)
            text = markdown.block(chosen, examples)
        if path:
            file.write(_file_text(format, file, text))
            written = _parse(format, text, name)
            known.after_export(written).save(store, source)
    ids = dict.fromkeys(lesson.id for lesson in chosen)
    left_out = [lesson.id for lesson in live if lesson.id not in ids]
    if left_out:
        notes.append(f"Left out: {count(len(left_out), 'live lesson')}, which did not fit. See --max-bytes.")
    lessons = [lesson.id for lesson in chosen if lesson.replaces is None]
    return Exported(name if path else None, format, lessons, left_out, estimate_tokens(text), text, notes)


def _require_imported(store: LessonStore, known: FileRecord, file: UserFile, format: str) -> None:
    """Raise `InputError` if the file has edits that an export would overwrite."""
    name = str(file.path)
    if known.is_stale(entries := _parse(format, file.text, name)):
        return
    merge = Merge(store, known.base, name)
    merge.add(entries, absent_is_removed=_lists_every_lesson(format, file.text))
    if waiting := len(merge.lessons) + len(merge.too_long):
        raise InputError(
            f"{name} has changes to {count(waiting, 'lesson')} that the playbook lacks. "
            "Take them in with `hardwon playbook import` first, or overwrite them with --force."
        )


def _not_in_a_list(stored: Sequence[Lesson], format: str, examples: bool) -> Iterator[str]:
    """Say what Markdown, a skill and ACE's text cannot hold."""
    live = [lesson for lesson in stored if lesson.live]
    if not examples and (worked := sum(lesson.example is not None for lesson in live)):
        remedy = "This format has no place for them" if format == "ace" else "--with-examples adds them"
        yield f"Left out: {count(worked, 'worked example')}. {remedy}."
    if any(lesson.replaces for lesson in live):
        yield "Left out: the edited instructions. --format prompt gives them."
    if staged := sum(bool(lesson.stage) and (examples or not lesson.example_only) for lesson in live):
        yield f"Left out: the stage of {count(staged, 'lesson')}. This format has no place for it."
    yield from _not_live(stored)


def _not_in_jsonl(store: LessonStore) -> Iterator[str]:
    if store.instructions():
        yield "Left out: the unedited instructions that the playbook was learned with. A snapshot has them."
    if store.recall_settings() != RecallSettings():
        yield "Left out: the playbook's --recall setting. A snapshot has it."


def _not_live(stored: Sequence[Lesson]) -> list[str]:
    proposed = [lesson for lesson in stored if lesson.status == "proposed"]
    lessons = sum(lesson.replaces is None for lesson in proposed)
    what = [count(lessons, "proposed lesson")] * bool(lessons)
    what += ["a proposed edit of the instructions"] * (len(proposed) > lessons)
    return [f"Left out: {' and '.join(what)}. See `hardwon playbook review`."] if what else []


def _export_prompt(store: LessonStore, file: UserFile | None, examples: bool, force: bool) -> Exported:
    with store.database.reading():
        rendered, waiting = prompt.render(store, examples=examples), _not_live(store.all())
    if not rendered.text:
        nothing = f"The playbook {store.name!r} has no instructions and no live lesson to put in a prompt."
        raise InputError(" ".join([nothing, *rendered.differences[1:], *waiting]))
    text = rendered.text.rstrip("\n") + "\n"
    if file:
        # The likeliest file is the user's own prompt, so only an untouched export is overwritten unasked.
        history, source = History(store.database, store.name), f"prompt:{os.path.realpath(file.path)}"
        if file.text.strip() and digest(file.text) != history.exchanged_file(source) and not force:
            raise InputError(
                f"{file.path} holds text that is no exported prompt, and would be overwritten. "
                "Name another file, or give --force."
            )
        file.write(text)
        history.save_exchanged_file(source, digest(text))
    notes = [f"This differs from what was tested. {sentence}" for sentence in rendered.differences[:1]]
    notes += [*rendered.differences[1:], *waiting]
    ids = [lesson.id for lesson in rendered.lessons]
    return Exported(str(file.path) if file else None, "prompt", ids, [], estimate_tokens(text), text, notes)


def _export_snapshot(store: LessonStore, file: UserFile | None, force: bool) -> Exported:
    if file and file.text.strip() and MARK not in file.text and not force:
        raise InputError(
            f"{file.path} is not a snapshot, and would be overwritten. Name another file, or give --force."
        )
    text = snapshot_text(store)
    if file:
        file.write(text)
    ids = [row["lesson"]["id"] for row in json.loads(text)["lessons"] if "replaces" not in row["lesson"]]
    path, notes = str(file.path) if file else None, _not_live(store.all())
    return Exported(path, "snapshot", ids, [], estimate_tokens(text), text, notes)


@dataclass(frozen=True)
class Imported:
    """The result of an import."""

    deltas: list[Delta]
    notes: list[str]
    """A sentence for each thing that was left out, split or mended."""


def import_lessons(store: LessonStore, path: Path, *, dry_run: bool, encoding: str | None) -> Imported:
    """Merge a file's lessons into the playbook."""
    file = UserFile.read(path / "SKILL.md" if path.is_dir() else path, needed=True, encoding=encoding)
    file = replace(file, text=_with_line_feeds(file.text))
    format, source, name = _format_by_content(file), os.path.realpath(file.path), file.path.name
    reading = markdown.read(file.text, str(file.path)) if format == "markdown" else None
    entries = reading.entries if reading else _parse(format, file.text, str(file.path))
    with store.writing():
        known = FileRecord.load(store, source)
        merge = Merge(store, dict(known.base), name)
        if reading:
            _mend_and_note(merge, file.text, reading)
        if stale := known.is_stale(entries):
            merge.notes.append(f"Left out: the lessons of {name}, an export that a later one has replaced.")
        else:
            never_had_a_block = all(key != id for key, (id, _) in known.base.items())
            whole = _lists_every_lesson(format, file.text) or (bool(entries) and never_had_a_block)
            merge.add(entries, absent_is_removed=whole)
        if not (merge.base or merge.lessons or known.base or markdown.END in file.text):
            raise InputError(" ".join([f"{file.path} holds no lesson.", *merge.notes]))
        lessons = store.with_one_live_edit(merge.lessons.values())
        deltas = [Delta(store.get(lesson.id), lesson) for lesson in lessons]
        if removed := sum(delta.before is None and delta.op == "remove" for delta in deltas):
            merge.notes.append(
                f"Not live: {count(removed, 'lesson')} that {name} marks as removed or invalid."
            )
        if not dry_run:
            store.commit(lessons, f"import {name}")
            embedding.save_missing_vectors(store)
            if not stale:
                replace(known, base=merge.base).save(store, source)
    return Imported(deltas, merge.notes)


def _mend_and_note(merge: Merge, text: str, reading: markdown.Reading) -> None:
    """Mend what 0.1.0 imported from a Markdown file, and note what is not imported now."""
    merge.notes += [f"{merge.name}, line {line}: {note}" for line, note in reading.notes]
    mend(merge, text, reading.entries, reading.outside)
    known = {lesson.key for lesson in merge.lessons.values()}
    keys = (Lesson("", mask(entry.fields["tactic"])).key for entry in reading.outside)
    if own := sum(key not in known and not merge.store.with_key(key) for key in keys):
        merge.notes.append(f"Left out: {count(own, 'passage')} of {merge.name} outside the marked block.")


def _stated_keys(text: str) -> set[str]:
    """Return the keys of the lessons that the user's own text states, however they were imported."""
    keys = {key for passage in Document(text).passages for key in passage.keys}
    return keys | {passage.key for passage in old_passages(text)}


def _with_line_feeds(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _lists_every_lesson(format: str, text: str) -> bool:
    """Whether a lesson that the file lacks was removed. Deleting the whole block removes no lesson."""
    return markdown.END in text if format in ("markdown", "skill") else bool(text.strip())


def _parse(format: str, text: str, name: str) -> list[Entry]:
    """Read the lessons of a file. In Markdown, those are the lessons of the marked block."""
    if format == "skillbook":
        return ace.parse_skillbook(json.loads(text), name)
    if format in ("markdown", "skill"):
        return markdown.parse(text, name)
    return jsonl.parse(text, name) if format == "jsonl" else ace.parse(text, name)


def _file_text(format: str, file: UserFile, text: str) -> str:
    if format in ("jsonl", "ace"):
        return text.replace("\n", file.line_end)
    head = _SKILL_HEAD.format(name=file.path.absolute().parent.name) if format == "skill" else ""
    return markdown.with_block(file.text or head, text, file.line_end, str(file.path))


def _lessons_that_fit(lessons: Sequence[Lesson], space: int, examples: bool) -> list[Lesson]:
    """Choose general lessons first, then the proven and the most helpful. Keep their order."""
    space, kept, sections = space - len(markdown.block([], examples)), set(), set()
    for lesson in sorted(
        lessons,
        key=lambda lesson: (not lesson.always, lesson.status != "proven", lesson.harmful - lesson.helpful),
    ):
        heading = "" if lesson.section in sections else f"\n## {escape(lesson.section)}\n\n"
        if (size := len(f"{heading}{markdown.item(lesson, examples)}\n".encode(errors="replace"))) <= space:
            space -= size
            kept.add(lesson.id)
            sections.add(lesson.section)
    return [lesson for lesson in lessons if lesson.id in kept]


def _skill_file(path: Path) -> Path:
    file = path if path.name == "SKILL.md" else path / "SKILL.md"
    if not _SKILL_NAME.fullmatch(name := file.absolute().parent.name) or len(name) > 64:
        raise InputError(
            f"A skill's folder is named with up to 64 of a-z, 0-9 and single dashes, not {name!r}."
        )
    return file


def _format_by_name(path: Path) -> str:
    if not (format := "skill" if path.name == "SKILL.md" else _SUFFIXES.get(path.suffix.lower())):
        raise InputError(
            f"The name {path.name} says no format. End it in .md, .json, .jsonl or .txt, or give --format."
        )
    return format


def _format_by_content(file: UserFile) -> str:
    if f'"{MARK}"' in file.text[:100]:
        raise InputError(
            f"{file.path} is a snapshot, which is for `Playbook.load`. Share a playbook as .jsonl."
        )
    if file.text.lstrip().startswith("{") or file.path.suffix.lower() in (".json", ".jsonl"):
        with suppress(ValueError, RecursionError):
            if ace.is_skillbook(json.loads(file.text)):
                return "skillbook"
        return "jsonl"
    if "\0" in file.text:
        raise InputError(f"{file.path} is not a text file.")
    return "ace" if ace.LINE.search(file.text) and markdown.END not in file.text else "markdown"
