"""Whether a coding agent will run the hooks that are in its settings. None of them says when it does not."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hardwon.connect.agent_settings import home_of, read_settings, setting
from hardwon.connect.install import InstalledHook
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.store.project import Project


class Obstacle(NamedTuple):
    """Why an agent skips Hardwon's hooks."""

    cause: str
    remedy: str


def obstacle(agent: str, project: Project, hooks: Sequence[InstalledHook]) -> Obstacle | None:
    """Return what keeps an agent from running `hooks`, as far as the user's and the project's files tell."""
    if agent == "codex":
        return _codex(project, hooks)
    return _gemini_cli(project, hooks) if agent == "gemini-cli" else _claude_code(project)


def _claude_code(project: Project) -> Obstacle | None:
    files = project.root / ".claude/settings.local.json", project.root / ".claude/settings.json"
    if setting(("disableAllHooks",), *files, home_of("claude-code") / "settings.json"):
        return Obstacle("Its settings switch all hooks off.", "Remove `disableAllHooks` from them.")
    return None


def _codex(project: Project, hooks: Sequence[InstalledHook]) -> Obstacle | None:
    config = home_of("codex") / "config.toml"
    if setting(("features", "hooks"), project.root / ".codex/config.toml", config) is False:
        return Obstacle("Its settings switch all hooks off.", "Remove `hooks = false` from `[features]`.")
    own, main = (root / CODING_AGENTS["codex"].settings for root in (project.root, project.main_root))
    in_project = any(hook.file == own for hook in hooks)
    if in_project and read_settings(own) != read_settings(main):
        return Obstacle(
            f"Codex reads the hooks of the main work tree, and {main} differs.", "Merge them there."
        )
    levels = (setting(("projects", str(file.parents[1]), "trust_level"), config) for file in (own, main))
    if in_project and next(filter(None, levels), None) != "trusted":
        return Obstacle(
            "Codex does not trust this project, so it skips the hooks.",
            "Start `codex` here, trust the folder, and then trust the hooks under /hooks.",
        )
    skipped = []
    for hook in hooks:
        event = re.sub(r"(?<=.)(?=[A-Z])", "_", hook.event).lower()
        file, (group, index) = main if hook.file == own else hook.file, hook.position
        keys = "hooks", "state", f"{file}:{event}:{group}:{index}"
        trusted = setting((*keys, "trusted_hash"), config) == _codex_hash(event, hook)
        if not trusted or setting((*keys, "enabled"), config) is False:
            skipped.append(hook.event)
    if not skipped:
        return None
    return Obstacle(
        f"Codex skips the hooks for {', '.join(skipped)}, which are new, changed or switched off.",
        "Start `codex` here, and trust them under /hooks.",
    )


def _codex_hash(event: str, hook: InstalledHook) -> str:
    """Return the hash that Codex stores when the user trusts a hook."""
    handler = {"async": False, "timeout": 600, **hook.handler}
    identity = {"event_name": event, "hooks": [handler]} | ({"matcher": hook.matcher} if hook.matcher else {})
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _gemini_cli(project: Project, hooks: Sequence[InstalledHook]) -> Obstacle | None:
    home = home_of("gemini-cli")
    files = project.root / CODING_AGENTS["gemini-cli"].settings, home / "settings.json"
    disabled = [setting(("hooksConfig", "disabled"), file) for file in files]
    by_name = any(isinstance(names, list) and hook.command in names for hook in hooks for names in disabled)
    if by_name or setting(("hooksConfig", "enabled"), *files) is False:
        return Obstacle("Its settings switch the hooks off.", "Switch them on under `hooksConfig`.")
    if _gemini_trusts(project.root, home):
        return None
    return Obstacle(
        "Gemini CLI does not trust this folder, so it skips the hooks.",
        "Start `gemini` here and trust the folder, or change that with /permissions.",
    )


def _gemini_trusts(folder: Path, home: Path) -> bool:
    """Whether Gemini CLI trusts a folder. Of the rules that cover it, that with the longest path holds."""
    if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return forced == "true"
    if setting(("security", "folderTrust", "enabled"), home / "settings.json") is False:
        return True
    rules = read_settings(
        Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home / "trustedFolders.json")
    )
    covering = [
        path
        for path, level in rules.items()
        if folder.is_relative_to(os.path.realpath(Path(path).parent if level == "TRUST_PARENT" else path))
    ]
    return bool(covering) and rules[max(covering, key=len)] in ("TRUST_FOLDER", "TRUST_PARENT")
