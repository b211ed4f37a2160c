"""Finding the files that could tell a changed agent the answers, or give it a key."""

import contextlib
import inspect
import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hardwon.agents.sandboxed.named import CODE, ProjectFiles, Use
from hardwon.core.data import Input, texts_in
from hardwon.user_code import import_object

_SETTINGS = re.compile(r"(?i)hardwon\.toml|\.env(?!\.(?:example|sample|template)$)(?:\..*|rc)?|.*\.env")
_PLAIN_RUN = re.compile(r"""[^"'\\\x00-\x1f\ud800-\udfff]{12,200}""")
"""Text that CSV, JSON, YAML and source code all write as it is, and that is long enough to be telling."""
_CASES_TO_LOOK_FOR = 40
_FEWEST_QUOTES, _SHARE_QUOTED = 3, 0.1
_LARGEST_SEARCHED = 100 * 2**20


def holds_settings(name: str) -> bool:
    """Return whether a file is one in which people keep keys, even where git does not ignore it."""
    return _SETTINGS.fullmatch(Path(name).name) is not None


def files_named(spec: str, root: Path) -> list[Path]:
    """Return the files that a `py:` or `cmd:` spec names, without importing or running anything."""
    kind, _, rest = spec.partition(":")
    words = [rest.rpartition(":")[0]]
    if kind != "py":
        words = rest.split()
        with contextlib.suppress(ValueError):
            words = shlex.split(rest)
    found = []
    for word in (piece for whole in words for piece in whole.split("=") if piece):
        module = word.removeprefix("./").replace(".", "/")
        for name in (word, f"{module}.py", f"{module}/__init__.py", f"{module}/__main__.py"):
            with contextlib.suppress(OSError):
                found += [path.resolve() for path in (root / name, root / "src" / name) if path.is_file()]
    return found


def scorer_files(scorer: object, root: Path) -> list[Path]:
    """Return the files of a user's own scorer. An installed library or program is not among them."""
    found = []
    if isinstance(scorer, str) and scorer.startswith("cmd:"):
        found = [
            path for path in files_named(scorer, root) if path.parent.name != "bin" or _is_own(path, root)
        ]
    elif callable(scorer) or str(scorer).startswith("py:"):
        function: Any = import_object(scorer) if isinstance(scorer, str) else scorer
        while isinstance(function, partial):
            function = function.func
        function = inspect.unwrap(function)
        with contextlib.suppress(TypeError, OSError):
            source = Path(
                inspect.getfile(function if inspect.isroutine(function) else type(function))
            ).resolve()
            found = [source, *source.parent.glob(f"__pycache__/{source.stem}.*.pyc")]
    return [path for path in found if path.is_file() and "site-packages" not in path.parts]


def scorer_data(
    files: ProjectFiles, scorer: Sequence[Path], agent: Sequence[Path]
) -> tuple[set[str], set[str]]:
    """Return the files that only the scorer's code uses, and the data files that the agent's uses too.

    A file that the scorer names is its own even if the agent names the folder around it.
    """
    if not (scorers := files.used_by(scorer)):
        return set(), set()
    agents = files.used_by(agent)
    own = {name for name, use in scorers.items() if use > agents.get(name, Use.NONE)}
    return own, {name for name in scorers.keys() - own if not name.endswith(CODE)}


class Quotes:
    """Recognises a file that repeats the held-out cases, such as a copy of them or an old run's results."""

    def __init__(self, held_out: Sequence[Input], training: Sequence[Input]) -> None:
        runs = [
            {run.strip() for text in texts_in(input) for run in _PLAIN_RUN.findall(text)}
            for input in held_out
        ]
        seen = Counter(run for own in runs for run in own)
        # What several cases share, such as a system prompt, may well stand in the agent too.
        telling = ([run for run in own if seen[run] == 1 and len(run) >= 8] for own in runs)
        longest = [max(own, key=lambda run: (len(run), run)) for own in telling if own]
        sample = longest[:: len(longest) // _CASES_TO_LOOK_FOR + 1]
        # An agent may hold training cases as examples, as it does after the patch of an earlier search.
        known = "\n".join(texts_in(list(training)))
        self._spellings = [
            {run.encode(), json.dumps(run)[1:-1].encode()} for run in sample if run not in known
        ]

    def are_in(self, file: Path) -> bool:
        """Return whether the file holds a tenth of the inputs, and at least three."""
        needed = max(_FEWEST_QUOTES, _SHARE_QUOTED * len(self._spellings))
        if len(self._spellings) < needed or file.is_symlink() or file.stat().st_size > _LARGEST_SEARCHED:
            return False
        content = file.read_bytes()
        return sum(any(text in content for text in spellings) for spellings in self._spellings) >= needed


def _is_own(program: Path, root: Path) -> bool:
    """Whether a program in a `bin` folder is the project's own script, and not part of an installation."""
    return program.is_relative_to(root) and not (program.parent.parent / "pyvenv.cfg").exists()
