"""`--setup`: a commit's dependencies, installed once for each set of lock files."""

import asyncio
import os
import re
from pathlib import Path

from hardwon.core.data import digest
from hardwon.core.errors import Fault
from hardwon.core.files import try_lock
from hardwon.core.masking import mask
from hardwon.sandbox.change import remove
from hardwon.sandbox.git import git, without_git_variables
from hardwon.sandbox.history import Repository
from hardwon.sandbox.process import require_runnable, run_command
from hardwon.store.project import user_folder

_LOCK_FILE = re.compile(
    rb"[\t/](?:[^/]*\.lock|[^/]*-lock\.(?:json|yaml)|bun\.lockb|npm-shrinkwrap\.json|package\.json|pyproject\.toml"
    rb"|pylock[^/]*\.toml|setup\.(?:py|cfg)|(?:requirements|constraints)[^\t]*\.txt|go\.(?:mod|sum))$"
)


class SetupFailed(Fault):
    """The command of `--setup` failed on a commit."""


async def prepared(repository: Repository, commit: str, setup: str, timeout: float) -> Path:
    """Return a folder that holds what `setup` installed, and none of the commit's own files.

    Work copies appear at its path, so an editable install runs their code. `setup` needs the network, and is
    the user's own command on the user's own history, so it is not sandboxed.
    """
    listing = git(
        repository.root, "ls-tree", "-r", "-z", repository.required(commit), user_config=True
    ).split(b"\0")
    locks = [os.fsdecode(entry) for entry in listing if _LOCK_FILE.search(entry)]
    home = (
        user_folder("XDG_CACHE_HOME", ".cache") / "setups" / digest(str(repository.root), setup, locks)[:16]
    )
    home.mkdir(parents=True, exist_ok=True)
    folder = home.resolve() / (repository.root.name or "project")
    with (home / ".lock").open("w") as lock:
        while not try_lock(lock.fileno()):
            await asyncio.sleep(0.1)
        if not (home / ".done").exists():
            remove(folder)
            folder.mkdir()
            git(folder, "init", "--quiet", "--template=")
            own = repository.check_out(commit, folder)
            finished = await run_command(setup, timeout=timeout, cwd=folder, env=_outside_any_environment())
            require_runnable(setup, finished)
            if finished.problem:
                raise SetupFailed(f"The setup `{mask(setup)}` {finished.problem}.")
            for name in own:
                if Path(name).name != ".gitignore":
                    remove(folder / name)
            (home / ".done").touch()
    return folder


def _outside_any_environment() -> dict[str, str]:
    """A bare `pip install -e .` would point the user's active environment at our folder."""
    variables = without_git_variables(os.environ) | {"PIP_REQUIRE_VIRTUALENV": "1"}
    variables.pop("CONDA_PREFIX", None)
    variables.pop("VIRTUAL_ENV", None)
    folders = [
        folder
        for folder in variables.get("PATH", "").split(os.pathsep)
        if not Path(folder, "../pyvenv.cfg").exists()
    ]
    return variables | {"PATH": os.pathsep.join(folders)}
