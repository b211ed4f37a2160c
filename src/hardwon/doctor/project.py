"""Checks of the project: its settings, its state folder and its sandbox."""

import tempfile
from collections.abc import Callable, Iterator

from hardwon.config import Config
from hardwon.core.errors import HardwonError, InputError, cannot
from hardwon.doctor.findings import Finding
from hardwon.playbook import Playbook
from hardwon.sandbox.sandbox import Sandbox


def check_project(config: Config) -> Iterator[Finding]:
    """Yield a finding for each part. It creates nothing."""
    yield _attempt(config, "settings", _settings, "Correct hardwon.toml, or read it and run `hardwon trust`.")
    yield _attempt(config, "state", _state, "Repair that folder, or choose another with --state.")
    remedy = (
        "Only `solve`, `evolve` on your own agent, `--score check` and a graph's Python nodes need it. "
        "Repair it or change --sandbox."
    )
    yield _attempt(config, "sandbox", _sandbox, remedy)


def _attempt(config: Config, check: str, look: Callable[[Config], Finding], remedy: str) -> Finding:
    try:
        return look(config)
    except HardwonError as error:
        return Finding("project", check, "failed", str(error), remedy)


def _settings(config: Config) -> Finding:
    settings = config.settings
    if settings.guarded and not settings.trusted:
        waiting = ", ".join(sorted(settings.guarded))
        raise InputError(f"{settings.file} is not trusted, and these settings need that: {waiting}.")
    detail = f"{settings.file} is in effect." if settings.content else "There is no hardwon.toml."
    return Finding("project", "settings", "ok", detail)


def _state(config: Config) -> Finding:
    folder = config.settings.state_folder(config.given.get("state"))
    database = Playbook.open(folder, config.given.get("playbook")).database
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot(f"write in {folder}", error) from error
    if not (database.path and database.path.exists()):
        return Finding("project", "state", "ok", f"The first run can create its store in {folder}.")
    database.require_sound()
    return Finding("project", "state", "ok", f"The store in {folder} is sound and can be written.")


def _sandbox(config: Config) -> Finding:
    kind = Sandbox.choose(config.sandbox).kind
    if kind == "none":
        detail = "There is none, so code that a model writes runs with your own rights."
        return Finding("project", "sandbox", "warning", detail, "Use bubblewrap or a command prefix.")
    return Finding("project", "sandbox", "ok", f"`{kind}` starts a shell.")
