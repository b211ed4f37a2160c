"""What a role is shown of the project before it reads for itself: the source that its task is about."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hardwon.agents.editor.relevance import Match, defines_a_word, excerpts, matches, named_in, word_weights
from hardwon.agents.editor.tools import Refused, Toolbox
from hardwon.core.masking import mask
from hardwon.loops.solve import workflows
from hardwon.loops.solve.workspace import MAX_QUOTED, QUOTED_SHARE, is_document
from hardwon.models.profile import Profile
from hardwon.sandbox.protection import TEST_FILE

_SMALL_PROJECT = 6000
"""Up to this many bytes, a role with tools is shown all files, which saves it a turn."""
_MAX_GUESSES, _MIN_SHARE_OF_BEST_SCORE = 8, 0.25
"""A role with tools is shown so many files that nothing names, if they score this well beside the best
or define a word of the task."""
_MIN_FILE_SHARE, _MIN_EXCERPT = 3000, 400
_MAX_LISTED = 100
_DOCUMENTATION_FOLDERS = ("doc", "docs", "documentation")


def overview(toolbox: Toolbox, task: str, background: str, profile: Profile) -> str:
    """Return the files that bear most on a task, and the names of the others. A long file is shown in parts.

    `background` is what else is known, such as the check's output. It counts for less than the task.
    """
    found = matches(toolbox, f"{task}\n{background}", word_weights(task, background))
    found = [match for match in found if toolbox.name(match.file) != workflows.FILE]
    is_small = sum(match.file.stat().st_size for match in found) <= _SMALL_PROJECT
    wanted = dict.fromkeys(_sources_for(toolbox, task, found))
    if is_small or not profile.supports_tools:
        wanted |= dict.fromkeys(match.file for match in found if not _is_hidden(toolbox, match))

    left = profile.characters(QUOTED_SHARE, MAX_QUOTED)
    share = max(left // 5, _MIN_FILE_SHARE, _SMALL_PROJECT * is_small)
    shown: dict[Path, str] = {}
    for file in wanted:
        with suppress(Refused, OSError):
            if text := _shown(toolbox, file, task, background, min(left, share)):
                shown[file] = text
                left -= len(text)
    others = [toolbox.name(match.file) for match in found if match.file not in shown][:_MAX_LISTED]
    return "\n".join([*shown.values(), *(["--- Files that are not shown", *others] if others else [])])


def _sources_for(toolbox: Toolbox, task: str, found: Sequence[Match]) -> list[Path]:
    """Return the files that the task names, then those that the background does, then the best guesses.

    None is a test: a failing check names its tests, and seldom the source that is at fault.
    """
    is_in_task = named_in(toolbox, task)
    sources = [
        match
        for match in found
        if not TEST_FILE.search(str(match.file.relative_to(toolbox.root))) and not _is_hidden(toolbox, match)
    ]
    named = sorted((match.file for match in sources if match.is_named), key=lambda file: not is_in_task(file))
    guesses = [match for match in sources if not match.is_named and not _is_documentation(toolbox, match)]
    threshold = _MIN_SHARE_OF_BEST_SCORE * max((match.score for match in guesses), default=0)
    likely = (
        match.file
        for match in guesses[:_MAX_GUESSES]
        if match.score > threshold or (match.score and defines_a_word(toolbox.text(match.file), task))
    )
    return [*named, *likely]


def _is_documentation(toolbox: Toolbox, match: Match) -> bool:
    """Whether a file is prose or lies among it, as `docs/conf.py` does, whose comments match any task."""
    top = match.file.relative_to(toolbox.root).parts[0]
    return is_document(match.file.name) or top.lower() in _DOCUMENTATION_FOLDERS


def _is_hidden(toolbox: Toolbox, match: Match) -> bool:
    """Whether a file or one of its folders starts with a dot, and nothing names it."""
    return not match.is_named and "/." in f"/{match.file.relative_to(toolbox.root)}"


def _shown(toolbox: Toolbox, file: Path, task: str, background: str, limit: int) -> str:
    """Return a file under its name, masked: the whole if it fits the limit, and else its parts that do."""
    name = toolbox.name(file)
    if file.stat().st_size + len(name) + 5 <= limit:
        return f"--- {name}\n{mask(toolbox.text(file))}"
    return excerpts(name, toolbox.text(file), task, background, limit) if limit >= _MIN_EXCERPT else ""
