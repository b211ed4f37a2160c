"""What a coding agent reads by itself when it starts, which the hook must not repeat."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from hardwon.connect.agent_settings import home_of, setting
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.core.errors import InputError
from hardwon.core.lesson import Lesson
from hardwon.core.user_files import UserFile
from hardwon.store.project import Project

_MAX_FILES = 60
_MAX_LESSONS = 1000
_CODEX_BYTES = 32 * 1024
"""How much of a project's files Codex reads, unless `project_doc_max_bytes` says otherwise."""


class OwnGuidance:
    """The sentences of one agent's guidance files, for the current folder."""

    def __init__(self, agent: str) -> None:
        self._text = "\n\n".join(_READERS[agent](Path.cwd(), home_of(agent)))
        self._sentences = set(_sentences(self._text))
        self.most_lessons = min(len(self._sentences), _MAX_LESSONS)
        """How many lessons the files may hold."""

    def has(self, lesson: Lesson) -> bool:
        """Return whether the files say all that a lesson says. It may have been exported, or imported."""
        if lesson.example_only:
            return f"<!-- {lesson.id} " in self._text
        sentences = set(_sentences(lesson.tactic)) if self._sentences else set()
        return bool(sentences) and sentences <= self._sentences


def _claude_code(here: Path, home: Path) -> Iterator[str]:
    """Yield the texts that Claude Code reads.

    It falls back on `AGENTS.md` only if no folder from here up has a file of its own.
    """
    folders, users = [here, *here.parents], home / "CLAUDE.md"

    def named(*names: str) -> list[Path]:
        files = (folder / name for folder in folders for name in names)
        return [file for file in files if file != users and os.access(file, os.R_OK)]

    files = named(*CODING_AGENTS["claude-code"].guidance) or named("AGENTS.md", ".claude/AGENTS.md")
    rules = [file for folder in (home / "rules", *named(".claude/rules")) for file in folder.rglob("*.md")]
    # A rule for some `paths` is read only when the agent opens such a file.
    always = [
        file for file in rules[:_MAX_FILES] if not re.match(r"---\n(?:(?!---).*\n)*paths:", _read(file))
    ]
    return _with_imports([*files, users, *always])


def _codex(here: Path, home: Path) -> Iterator[str]:
    """Yield the texts that Codex reads: one file in each folder from the root down, and no imports."""
    configs = Project.find(here).root / ".codex/config.toml", home / "config.toml"
    others, limit = (
        setting((f"project_doc_{name}",), *configs) for name in ("fallback_filenames", "max_bytes")
    )
    names = ["AGENTS.override.md", "AGENTS.md", *_names(others)]
    texts = [next(filter(None, (_read(folder / name) for name in names)), "") for folder in _down_to(here)]
    yield _read(home / names[0]) or _read(home / names[1])
    content = "\n\n".join(texts).encode(errors="replace")
    yield content[: limit if isinstance(limit, int) else _CODEX_BYTES].decode(errors="ignore")


def _gemini_cli(here: Path, home: Path) -> Iterator[str]:
    files = here / ".gemini/settings.json", home / "settings.json"
    names = _names(setting(("context", "fileName"), *files)) or ["GEMINI.md"]
    return _with_imports([folder / name for folder in (home, *_down_to(here)) for name in names])


_READERS = {"claude-code": _claude_code, "codex": _codex, "gemini-cli": _gemini_cli}


def _down_to(here: Path) -> list[Path]:
    root = Project.find(here).root
    return [folder for folder in (*reversed(here.parents), here) if folder.is_relative_to(root)]


def _names(value: object) -> list[str]:
    return [name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str)]


def _with_imports(files: list[Path]) -> Iterator[str]:
    """Yield the text of each file, and of the files that it names as `@path` outside code."""
    seen: set[str] = set()
    for file in files:  # Imported files are appended during the loop.
        if (real := os.path.realpath(file)) not in seen and len(seen) < _MAX_FILES and (text := _read(file)):
            seen.add(real)
            yield text
            prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", text)
            for in_home, name in re.findall(r"(?<!\S)@(~/|)([\w./-]*\w)", prose):
                files.append((Path.home() if in_home else file.parent) / name)


def _read(file: Path) -> str:
    with contextlib.suppress(InputError, OSError):  # An unreadable file must not cost the agent its lessons.
        if file.is_file():
            return re.sub(r"\r\n?", "\n", UserFile.read(file).text)
    return ""


def _sentences(text: str) -> Iterator[str]:
    """Yield each sentence as its bare words, however the text is wrapped, listed, escaped or marked up."""
    text = re.sub(r"&#([1-9]\d{0,3});", lambda found: chr(int(found[1])), text).replace("&lt;", "<")
    text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text)
    text = re.sub(r"(?m)(?:^[ \t]*>.*\n?)+", lambda quote: "\n" + re.sub(r"(?m)^[ \t>]+", "", quote[0]), text)
    # An import takes `<summary>`, and a tag on a line of its own, for headings.
    text = re.sub(r"(?i)</?(?:details|summary)\b[^<>\n]*>", "\n\n", text)
    text = re.sub(r"(?m)^[ \t]*</?([\w-]+)[^<>\n]*>[ \t]*$", r"\n\1\n", text)
    text = re.sub(
        r"(?m)^[ \t]*(?:(?:[-*+>]|\d{1,9}[.)])[ \t]+)+|^[ \t]*(#.*|```.*|[-=]{3,})$", r"\n\1\n", text
    )
    # An imported lesson joins its headings with " > ", and may hold one row of a table.
    for sentence in re.split(r"\n[ \t]*\n|[.!?:][*_]*\s|[。！？：]| > |\|[ \t]*\n|\n[ \t]*\|", text):
        if words := re.findall(r"[^\W_]+", sentence.casefold()):
            yield " ".join(words)
