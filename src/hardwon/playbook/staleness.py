"""The live lessons that seem to have outlived their use. Only a person retires them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from hardwon.core.commands import HAVE_SUBCOMMANDS
from hardwon.core.lesson import Lesson
from hardwon.playbook.observations import went_live
from hardwon.playbook.playbook import Playbook
from hardwon.store.given import last_given, recorded_since

UNUSED_DAYS = 14
"""For how long other lessons must have been recalled before one counts as never recalled."""

_DAY = 24 * 3600
_MAX_ENTRIES = 20_000
_NOT_SEARCHED = frozenset(["node_modules", "__pycache__", ".git", ".hardwon", ".venv", "venv", ".tox"])
_OWN_PROGRAMS = ("", "bin", ".venv/bin", "venv/bin", "node_modules/.bin", "vendor/bin")
_EXTENSIONS = (
    "c|cc|cfg|cpp|cs|css|go|gradle|h|html|ini|java|js|json|jsx|kt|lock|md|mjs|php|proto|py|rb|rs|sh|sql|swift"
    "|tf|toml|ts|tsx|txt|vue|xml|yaml|yml"
)
_NAME = r"[\w@][\w.@+-]*"
_PATH = rf"(?:\.?{_NAME}/)*\.?[\w@+-][\w.@+-]*\.(?:{_EXTENSIONS})|\./{_NAME}(?:/{_NAME})*|(?:\.?{_NAME}/)+"
_BARE_PATH = rf"(?<![^\s(])(?:\./)?(?:[\w-]+/)+[\w-]+\.(?:{_EXTENSIONS})\b"
_NAMED = rf"`([^`\n]{{1,200}})`|({_BARE_PATH})"
_ABSENT_BEFORE = (
    r"(?i)(?:\b(?:not|no|never|instead of|rather than|avoid|without|such as|like|example|e\.g\.|named?|called"
    r"|creates?|generates?|writes?(?: to)?|produces?|add|(?:goes|go|saved|written) (?:in|to|into))"
    r"|(?:never|n't|not) (?:use|run|call|try|look for|commit|push)),? (?:an? )?$"
)
_ABSENT_AFTER = (
    r"(?i),? (?:which )?(?:fail|does(?: not|n't)|isn't|no longer"
    r"|(?:is|was|has been) (?:not|missing|gone|removed|deleted|renamed|unavailable|generated))"
)
"""Around a name, these say that the lesson does not count on its being there."""
_RUN_BEFORE = r"(?i)\b(?:run|runs|running|execute|invoke) $"
_USE_BEFORE = r"(?i)\b(?:use|with|via) $"
_BUILT_IN = "alias cd eval exec export for if nvm set source sudo time ulimit umask unset while"


@dataclass(frozen=True)
class StaleLesson:
    """A live lesson that may be worth retiring."""

    lesson: str
    """The lesson's id."""
    tactic: str
    """The lesson's text."""
    reason: str
    """Why it seems to be of no more use, as a sentence."""


def stale_lessons(playbook: Playbook, lessons: Sequence[Lesson], root: Path) -> list[StaleLesson]:
    """Return the live lessons that name what the project in `root` lacks, or that are never recalled.

    What `learn` wrote is left out: it is about the user's own agent, whose recalls are not recorded.
    """
    live = [lesson for lesson in lessons if lesson.live]
    judged = [
        lesson for lesson in live if lesson.provenance.get("source") != "learn" and lesson.replaces is None
    ]
    project, unused = _Project(root), _never_recalled(playbook, live, judged)
    stale = []
    for lesson in judged:
        if reason := next(_gone(lesson, project), None) or unused.get(lesson.id):
            stale.append(StaleLesson(lesson.id, lesson.tactic, reason))
    return stale


def _never_recalled(playbook: Playbook, live: Sequence[Lesson], judged: Sequence[Lesson]) -> dict[str, str]:
    """Days count only while other lessons were recalled, so a pause or a missing hook blames no lesson."""
    if playbook.state is None or not (given := last_given(playbook.state)):
        return {}
    latest = max((given.get(lesson.id, 0) for lesson in live), default=0)
    start = recorded_since(playbook.state)
    unused = [lesson for lesson in judged if not (lesson.id in given or lesson.always or lesson.helpful)]
    dates = went_live(playbook) if unused and latest - start >= UNUSED_DAYS * _DAY else {}
    reasons = {}
    for lesson in unused:
        if lesson.id in dates:
            days = int(latest - max(start, datetime.fromisoformat(dates[lesson.id]).timestamp())) // _DAY
            if days >= UNUSED_DAYS:
                reasons[lesson.id] = f"It was never recalled in {days} days in which other lessons were."
    return reasons


def _gone(lesson: Lesson, project: "_Project") -> Iterator[str]:
    """Yield a sentence for each thing that a lesson relies on and the project lacks.

    A lesson often names what to avoid because it is missing, as in "Use `pnpm`, not `npm`". Nor does it
    rely on the command that taught it, which failed or which the user did not want.
    """
    tactic, when = lesson.tactic, lesson.provenance.get("when")
    mistakes = [str(cue).strip("`").split()[:2] for cue in when] if isinstance(when, list) else []
    for found in re.finditer(_NAMED, tactic) if "`" in tactic or "/" in tactic else ():
        words = (found[1] or found[2]).split()
        before, after = tactic[max(0, found.start() - 30) : found.start()], tactic[found.end() :]
        if not words or words[:2] in mistakes:
            continue
        if re.search(_ABSENT_BEFORE, before) or re.match(_ABSENT_AFTER, after):
            continue
        if len(words) == 1 and re.fullmatch(_PATH, words[0]):
            if project.lacks_file(words[0]):
                yield f"It names `{words[0]}`, which is not in this project."
        elif _is_command(words, before, after):
            yield from project.gaps_in(words)


def _is_command(words: Sequence[str], before: str, after: str) -> bool:
    """Backticks also hold code and names, so something has to say that this is run."""
    program = words[0]
    if not re.fullmatch(r"[a-z][a-z\d-]*|[\w.-]+(?:/[\w.-]+)+", program) or program in _BUILT_IN.split():
        return False
    if program in HAVE_SUBCOMMANDS and (len(words) > 1 or re.search(_USE_BEFORE, before)):
        return True
    has_flag = any(re.match(r"--?[a-z]", word) for word in words[1:])
    return has_flag or after.startswith(" worked") or re.search(_RUN_BEFORE, before) is not None


class _Project:
    """What a project has. Each thing is looked up when a lesson first needs it."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def lacks_file(self, path: str) -> bool:
        """Return whether a path exists neither from the root nor from any folder below it."""
        path = path.removeprefix("./").rstrip("/")
        paths, is_complete = self._paths
        if any(known.endswith(f"/{path}") for known in paths.get(path.rpartition("/")[2], ())):
            return False
        if os.path.lexists(self._root / path) or not _NOT_SEARCHED.isdisjoint(path.split("/")):
            return False
        return is_complete or ("/" in path and os.path.lexists((self._root / path).parent))

    def gaps_in(self, command: Sequence[str]) -> Iterator[str]:
        """Yield a sentence for a missing program, script or target of a command."""
        program, *arguments = command
        if "/" in program:
            if self.lacks_file(program):
                yield f"It names `{program}`, which is not in this project."
            return
        if program not in self._programs:
            yield f"It names `{program}`, which is neither on the PATH nor in this project."
        elif program == "make" and arguments and self._lacks_target(arguments[0]):
            yield f"It names `make {arguments[0]}`, and no makefile has that target."
        elif program in ("npm", "pnpm", "yarn", "bun") and arguments[:1] == ["run"] and arguments[1:]:
            if self._lacks_script(arguments[1]):
                yield f"It names `{' '.join(command[:3])}`, and no package.json has that script."
        elif arguments and re.fullmatch(_BARE_PATH, arguments[0]) and self.lacks_file(arguments[0]):
            yield f"It names `{arguments[0]}`, which is not in this project."

    def _lacks_target(self, target: str) -> bool:
        text = self._makefiles
        computed = re.search(r"(?m)^(?:-?include |%:|\$[({][^\n=]*:(?!=))", text)
        if not text or computed or not re.fullmatch(r"\w[\w-]*", target):
            return False
        return not re.search(rf"(?m)^(?:[^\s:#=]+ +)*{re.escape(target)}(?: +[^\s:#=]+)* *:", text)

    def _lacks_script(self, script: str) -> bool:
        is_name = re.fullmatch(r"\w[\w:-]*", script) is not None
        return is_name and bool(self._packages) and json.dumps(script) not in self._packages

    @cached_property
    def _makefiles(self) -> str:
        return self._text_of("Makefile", "makefile", "GNUmakefile")

    @cached_property
    def _packages(self) -> str:
        return self._text_of("package.json")

    def _text_of(self, *names: str) -> str:
        """Return all the files with these names as one text, or nothing if some may have been missed."""
        paths, is_complete = self._paths
        files = [Path(path) for name in names for path in paths.get(name, ()) if is_complete]
        try:
            return "\n".join(file.read_text("utf-8-sig", "replace") for file in files if file.is_file())
        except OSError:
            return ""

    @cached_property
    def _programs(self) -> set[str]:
        folders = [*os.get_exec_path(), *(str(self._root / folder) for folder in _OWN_PROGRAMS)]
        return {name for folder in folders for name in next(os.walk(folder), ("", [], []))[2]}

    @cached_property
    def _paths(self) -> tuple[dict[str, list[str]], bool]:
        """The paths by their last part, and whether those are all. A large project is only begun."""
        paths: dict[str, list[str]] = {}
        entries = 0
        for folder, folders, files in os.walk(self._root):
            if (entries := entries + len(folders) + len(files)) > _MAX_ENTRIES:
                return paths, False
            for name in (*folders, *files):
                paths.setdefault(name, []).append(f"{folder}/{name}")
            folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        return paths, True
