"""Finding the files of a project that bear most on a task, and the parts of a long file that do."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path, PurePosixPath

from hardwon.agents.editor.tools import Refused, Toolbox, lines_of
from hardwon.core.masking import mask_in_place

PATH_LIKE = re.compile(r"[\w./@+-]+")
"""A word of a text that could be a file's path."""

_MAX_FILES = 20_000
_MAX_BYTES_READ = 30 * 2**20
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_DEFINITION = re.compile(r"\b(?:def|class|fn|func|function|struct|enum|trait|type|interface) +(\w{3,})")
_DEFINING_LINE = re.compile(
    r"\s*(?:(?:pub\S*|export|default|async|static|public|abstract) )*" + _DEFINITION.pattern
)
_CODE_WORD = re.compile(r"\b(?:\w+_\w*|\w*[a-z][A-Z]\w*|\w{3,}(?=[(`]))")
_PROSE = ("", ".md", ".rst", ".txt", ".lock", ".sum", ".po", ".svg", ".yml", ".yaml")
_CODE_WEIGHT, _BACKGROUND_WEIGHT = 4, 0.2
_MAX_DEFINITION_LINES, _NEARBY_LINES, _OPENING_LINES = 100, 6, 30
_MAX_USES = 3
"""A word that more lines of a file use than this points at none of them."""


@dataclass(frozen=True)
class Match:
    """How much one file bears on a task."""

    file: Path
    is_named: bool
    """Whether the text gives its name or its path, as a traceback does."""
    is_writable: bool
    score: float
    """Higher the more of the text's rare words the file defines or uses."""


def matches(toolbox: Toolbox, text: str, weights: Mapping[str, float] | None = None) -> list[Match]:
    """Return the files, the most relevant to a text first. Without `weights`, all its words count the same.

    Files that are named come first. Then come those that define or use the rare words. Among equals, a file
    that may be written goes before one that may not, and a small one before a large one.
    """
    files = list(islice(toolbox.files(toolbox.root), _MAX_FILES))
    is_named = named_in(toolbox, text)
    scores = _scores(toolbox, files, weights or dict.fromkeys(_WORD.findall(text), 1))
    return sorted(
        (Match(file, is_named(file), toolbox.refusal(file) is None, scores.get(file, 0)) for file in files),
        key=lambda match: (
            not match.is_named,
            not match.is_writable,
            -match.score,
            match.file.stat().st_size,
        ),
    )


def named_in(toolbox: Toolbox, text: str) -> Callable[[Path], bool]:
    """Return a function that says whether the text names a file."""
    paths = {path.rstrip(".").removeprefix("./") for path in PATH_LIKE.findall(text)}
    endings = {"/".join(path.split("/")[start:]) for path in paths for start in range(path.count("/") + 1)}
    return lambda file: (
        file.name in paths
        or not endings.isdisjoint([toolbox.name(file), str(file.relative_to(toolbox.root))])
    )


def defines_a_word(source: str, text: str) -> bool:
    """Whether source code has a function, a class or a type whose name stands in the text."""
    return not {*_DEFINITION.findall(source)}.isdisjoint(_WORD.findall(text))


def word_weights(task: str, background: str) -> dict[str, float]:
    """Weigh words for `matches`. One that looks like code counts for more, and the background's for less."""
    weights: dict[str, float] = {}
    for text, weight in ((background, _BACKGROUND_WEIGHT), (task, 1)):
        weights |= dict.fromkeys(_WORD.findall(text), weight)
        weights |= dict.fromkeys(_CODE_WORD.findall(text), weight * _CODE_WEIGHT)
    return weights


def _scores(toolbox: Toolbox, files: list[Path], wanted: Mapping[str, float]) -> dict[Path, float]:
    """Score each file by the wanted words in it. A word counts for more the fewer files have it."""
    weights: dict[Path, dict[str, float]] = {}
    bytes_left = _MAX_BYTES_READ
    for file in files:
        with suppress(Refused, OSError):
            text = toolbox.text(file) if bytes_left > 0 else ""
            bytes_left -= len(text)
            # A long text has many words by chance, and prose shares more of them with a task than code does.
            used = (0.3 if file.suffix in _PROSE else 1) / math.log10(10 + len(text) / 100)
            weights[file] = dict.fromkeys(wanted.keys() & _WORD.findall(text), used)
            weights[file] |= dict.fromkeys(wanted.keys() & {file.stem, *_DEFINITION.findall(text)}, 5)
    holders = Counter(word for words in weights.values() for word in words)
    return {
        file: sum(
            wanted[word] * weight * math.log(1 + len(files) / holders[word])
            for word, weight in sorted(words.items())
        )
        for file, words in weights.items()
    }


def excerpts(name: str, text: str, task: str, background: str, limit: int) -> str:
    """Return the parts of a file that bear most on a task, masked, each under a heading with its lines."""
    lines = lines_of(mask_in_place(text))
    heading_size = len(name) + 40
    kept: set[int] = set()
    for part in _parts(name, lines, task, background):
        new = [number for number in part if number not in kept]
        limit -= heading_size if new else 0
        for number in new:
            if (limit := limit - len(lines[number])) < 0:
                break
            kept.add(number)
        if limit < 0:
            break
    shown = []
    for _, run in groupby(enumerate(sorted(kept)), key=lambda pair: pair[1] - pair[0]):
        numbers = [number for _, number in run]
        shown.append(f"--- {name}, lines {numbers[0] + 1} to {numbers[-1] + 1} of {len(lines)}\n")
        shown += (lines[number] for number in numbers)
    return "".join(shown).removesuffix("\n")


def _parts(name: str, lines: Sequence[str], task: str, background: str) -> list[range]:
    """Return the lines of a traceback, the wanted definitions, the uses of rare names, and the opening."""

    def around(number: int) -> range:
        return range(max(0, number - _NEARBY_LINES), min(len(lines), number + _NEARBY_LINES + 1))

    place = rf"(?<![\w-]){re.escape(PurePosixPath(name).name)}(?::|\", line )(\d{{1,7}})"
    scored = [
        (_CODE_WEIGHT - 0.5, around(int(line) - 1)) for line in re.findall(place, f"{task}\n{background}")
    ]
    weights, code_words = word_weights(task, background), {*_CODE_WORD.findall(f"{task}\n{background}")}
    used = [code_words.intersection(_WORD.findall(line)) for line in lines]
    uses = Counter(word for found in used for word in found)
    for number, line in enumerate(lines):
        if (defined := _DEFINING_LINE.match(line)) and defined[1] in weights:
            scored.append((weights[defined[1]], _definition_at(number, lines)))
        elif rare := [weights[word] for word in used[number] if uses[word] <= _MAX_USES]:
            scored.append((max(rare) / 2, around(number)))
    scored.sort(key=lambda pair: -pair[0])
    return [*(part for _, part in scored), range(min(len(lines), _OPENING_LINES))]


def _definition_at(start: int, lines: Sequence[str]) -> range:
    """Return the lines of a definition: up to the next that is indented no deeper, and closes no bracket."""
    depth = len(lines[start]) - len(lines[start].lstrip())
    for number in range(start + 1, end := min(len(lines), start + _MAX_DEFINITION_LINES)):
        if lines[number][: depth + 1].strip() not in ("", ")", "]", "}", "{"):
            return range(start, number)
    return range(start, end)
