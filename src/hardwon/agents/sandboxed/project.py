"""The project of a user's agent, frozen without anything that could give the answers away."""

import contextlib
import filecmp
import shlex
import subprocess
import sys
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

from hardwon.agents.sandboxed.named import ProjectFiles
from hardwon.agents.sandboxed.process import AgentProcess, Processes, start_process
from hardwon.agents.sandboxed.withheld import Quotes, files_named, holds_settings, scorer_data, scorer_files
from hardwon.core.data import Input
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.sandbox.change import Change, remove
from hardwon.sandbox.copies import Copies, Copy, copies_of
from hardwon.sandbox.history import Repository
from hardwon.sandbox.inventory import NEVER_COPIED
from hardwon.sandbox.original import StartingPoint
from hardwon.sandbox.sandbox import Sandbox

_MOST_PROCESSES = 8


@dataclass
class AgentProject:
    """A user's agent with its files, from which any changed version of it can be started."""

    spec: str
    """`py:MODULE:NAME` or `cmd:COMMAND`."""
    copies: Copies
    """Makes copies of the project. They lack the withheld files, the state folder and the history."""
    sandbox: Sandbox
    """The sandbox, with the project's tools mounted."""
    withheld: Sequence[str]
    """The names of the project's files that the copies lack."""
    shared_with_scorer: Sequence[str]
    """The names of the data files that the scorer seems to read, and that the agent needs too."""
    _processes: Processes | None = field(default=None, repr=False)

    def processes(self, jobs: int | None) -> Processes:
        """Return the agent's processes, of which `jobs` work at once."""
        self._processes = self._processes or Processes(jobs or _MOST_PROCESSES)
        return self._processes

    @contextlib.contextmanager
    def copy(self, change: Change, purpose: str, *, for_the_sandbox: bool = True) -> Iterator[Copy]:
        """Make a new copy with `change`. The hidden files are gone from its borrowed folders too."""
        original = self.copies.original
        self_contained = not (for_the_sandbox and self.sandbox.mounts_the_original)
        with self.copies.fresh(change, purpose=purpose, self_contained=self_contained) as copy:
            for name in original.borrowed if self_contained else ():
                folder = (original.root / name).resolve()
                for path in self.sandbox.hidden:
                    if path.is_relative_to(folder):
                        remove(copy.path / name / path.relative_to(folder))
            yield copy

    @contextlib.asynccontextmanager
    async def start(self, change: Change, port: int, keys: Sequence[str]) -> AsyncIterator[AgentProcess]:
        """Start the agent in a new copy with `change`. See `start_process` for the other arguments."""
        with self.copy(change, "agent") as copy:
            async with start_process(self.sandbox, copy, self.spec, port, keys) as process:
                yield process

    async def close(self) -> None:
        """End the processes that are kept for further cases."""
        if self._processes:
            await self._processes.close()


@contextlib.asynccontextmanager
async def open_project(
    root: Path,
    spec: str,
    sandbox: Sandbox,
    *,
    state: Path | None = None,
    scorer: object = None,
    held_out: Sequence[Input] = (),
    training: Sequence[Input] = (),
    needed: Sequence[str] = (),
) -> AsyncIterator[AgentProject]:
    """Freeze the project at `root`, to run changed versions of the agent `spec` inside the block.

    The copies lack what the sandbox hides, the files that only the `scorer` uses, files that quote the
    `held_out` inputs, and files of settings. Raise `InputError` if the agent's own file is among them.
    A file may quote the `training` inputs. `needed` names further files that are known to be the agent's.
    """
    _require_spec(spec)
    root = root.resolve()
    scorer_code = scorer_files(scorer, root)
    hidden = [*sandbox.hidden, *scorer_code]
    own, quotes = files_named(spec, root), Quotes(held_out, training)
    # A mount of the whole project, or of a folder around it, vouches for no file in it.
    given_back = [mount for mount in map(Path.resolve, sandbox.mounts) if not root.is_relative_to(mount)]
    withheld, shared = list[str](), set[str]()
    if both := next((file for file in own if file in hidden), None):
        raise InputError(
            f"{both} is part of the agent, and also holds the scorer or the cases, which changed code "
            "must not see. Move those to a file of their own."
        )

    def withhold(frozen: Path, names: Collection[str]) -> Change:
        agent_code = [*own, *(root / name for name in needed if (root / name).resolve() not in hidden)]
        only_scorers, used_by_both = scorer_data(ProjectFiles(root, names), scorer_code, agent_code)
        shared.update(used_by_both)
        for name in names:
            path = (root / name).resolve()
            is_mounted = any(map(path.is_relative_to, given_back))
            if _is_hidden(path, hidden) or holds_settings(name) or (name in only_scorers and not is_mounted):
                withheld.append(name)
            elif not is_mounted and quotes.are_in(frozen / name):
                if path in own:
                    raise InputError(
                        f"{name} is part of the agent, and quotes many of the validation and test cases. "
                        f"Move them to a file of their own. If it holds no answers, give --mount {name}."
                    )
                withheld.append(name)
        return Change(dict.fromkeys(withheld))

    with copies_of(root, state, start=StartingPoint(Repository(root), None, withhold)) as copies:
        original = copies.original
        named = f"{shlex.join(_import_paths())} {spec.partition(':')[2]}"
        shown = sandbox.for_project(root, original.borrowed, named)
        around = (folder / name for folder in (*root.parents, *shown.mounts) for name in sorted(NEVER_COPIED))
        shown = replace(shown, hidden=[*hidden, *(path.resolve() for path in around if path.exists())])
        project = AgentProject(spec, copies, shown, sorted(withheld), sorted(shared.difference(withheld)))
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(project.close)
            yield project


def _require_spec(spec: object) -> None:
    kind, _, rest = str(spec).partition(":")
    module, _, name = rest.rpartition(":")
    if not ((kind == "cmd" and rest.strip()) or (kind == "py" and module and name)):
        raise InputError(
            f"An agent whose code is to change is py:MODULE:NAME or cmd:COMMAND, and not {mask(str(spec))!r}."
        )


def _is_hidden(path: Path, hidden: Sequence[Path]) -> bool:
    """Whether a file is a hidden one, lies in a hidden folder, or is an exact copy of a hidden file."""
    files = (other for other in hidden if other.is_file() and other.stat().st_size)
    return any(path.is_relative_to(other) for other in hidden) or (
        path.is_file() and any(filecmp.cmp(path, other, shallow=False) for other in files)
    )


def _import_paths() -> list[str]:
    """Return where a new Python finds Hardwon and other packages, such as those installed as editable."""
    listing = [sys.executable, "-P", "-c", "import sys; print(*sys.path, sep='\\n')"]
    paths = subprocess.run(listing, capture_output=True, text=True, check=False).stdout.splitlines()
    return [*paths, str(resources.files("hardwon"))]
