"""Adding Hardwon's hooks, skill and MCP server to a coding agent's settings, and removing them again."""

import contextlib
import difflib
import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from hardwon.connect import mcp_entry
from hardwon.connect.agent_settings import home_of, read_settings
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.user_files import UserFile
from hardwon.sandbox.git import git
from hardwon.store.project import Project

_HOOK_COMMAND = re.compile(r"hardwon'? hook (?:claude-code|codex|gemini-cli)\b")
_SKILL = "hardwon-solve"
_TIMEOUT_SECONDS = 10
_NOT_SETTINGS = (ValueError, TypeError, AttributeError, RecursionError)


@dataclass(frozen=True)
class Edit:
    """A planned change to one of the user's files."""

    file: UserFile
    text: str
    """The new text. If it is empty, the file is deleted."""

    @property
    def diff(self) -> str:
        """The change as a unified diff."""
        name, old, new = str(self.file.path), self.file.text.splitlines(), self.text.splitlines()
        return "\n".join(difflib.unified_diff(old, new, name, name, lineterm=""))

    def apply(self) -> None:
        """Write the file, or delete it with the folders that it leaves empty."""
        if self.text or self.file.path.is_symlink():
            self.file.write(self.text or "{}\n")
            return
        self.file.path.unlink()
        with contextlib.suppress(OSError):
            for folder in self.file.path.parents[:3]:
                if folder.name.startswith(".") or folder.name in ("skills", _SKILL):
                    folder.rmdir()


@dataclass(frozen=True)
class InstalledHook:
    """One of Hardwon's hooks, as it stands in an agent's settings."""

    file: Path
    event: str
    position: tuple[int, int]
    """The index of its group among the event's, and its own index in that group."""
    matcher: str | None
    handler: Mapping[str, Json]
    """Its own object in the file, with `command` and `timeout`."""

    @property
    def command(self) -> str:
        """The shell command that it runs."""
        return str(self.handler["command"])

    @property
    def program(self) -> str:
        """The first word of its command."""
        with contextlib.suppress(ValueError):
            return shlex.split(self.command)[0]
        return self.command


class Installation:
    """Plans the edits for one coding agent in one project: for the team if `shared`, or for one user."""

    def __init__(self, agent: str, project: Project, shared: bool) -> None:
        self._agent, self._project, self._shared = agent, project, shared
        kind = self._kind = CODING_AGENTS[agent]
        self._skill = project.root / kind.skills / _SKILL / "SKILL.md"
        self._only_this_project = ["--only", str(project.root)]
        self._team_settings = project.root / kind.settings
        self._user_wide_settings = None
        self._private_settings = [project.root / (kind.own_settings or kind.settings)]
        if kind.own_settings is None:
            self._user_wide_settings = home_of(agent) / Path(kind.settings).name
            self._private_settings.append(self._user_wide_settings)
        self._mcp_settings = project.root / kind.mcp_settings

    def plan_install(self, flags: Sequence[str], *, mcp: bool = False) -> list[Edit]:
        """Return the edits that add the hooks and the skill, and with `mcp` the server. Both get `flags`."""
        mcp = mcp or self._has_own_server()
        edits, private = ([], []) if self._hooks_are_the_teams() else self._add_hooks_and_skill(flags)
        if mcp and (server := self._add_server(flags, edits)):
            edits.append(server)
            private += [] if self._shared or self._mcp_settings in private else [self._mcp_settings]
        return _changes([*edits, *self._set_git_excludes(private)])

    def plan_uninstall(self) -> list[Edit]:
        """Return the edits that remove the hooks, the skill and the server."""
        edits = []
        if not self._hooks_are_the_teams():
            private = [path for path in self._private_settings if not self._is_tracked(path)]
            edits += [
                self._set_hooks(path, {}) for path in ([self._team_settings] if self._shared else private)
            ]
            edits += self._set_skill("")
        elif not self._has_own_server():
            raise InputError("The hooks are in the team's settings. Take them out with --shared.")
        if self._has_own_server():
            edits.append(self._set_server(None, edits))
        return _changes([*edits, *self._set_git_excludes([])])

    def installed_hooks(self) -> list[InstalledHook]:
        """Return Hardwon's hooks for this project, be they the team's or the user's."""
        found = []
        for path in dict.fromkeys([self._team_settings, *self._private_settings]):
            with contextlib.suppress(*_NOT_SETTINGS):
                for event, groups in read_settings(path).get("hooks", {}).items():
                    found += [
                        InstalledHook(path, event, (number, index), group.get("matcher"), hook)
                        for number, group in enumerate(groups if event in self._kind.hooks else ())
                        for index, hook in enumerate(group.get("hooks", []))
                        if self._is_own(hook, path)
                    ]
        return found

    def _add_hooks_and_skill(self, flags: Sequence[str]) -> tuple[list[Edit], list[Path]]:
        """Return the edits, and the files in the project that are one user's."""
        settings, kind, program = self._settings_to_use(), self._kind, shlex.join(self._program())
        user_wide = settings == self._user_wide_settings
        arguments = shlex.join([self._agent, *flags, *(self._only_this_project if user_wide else ())])
        # A teammate who does not have Hardwon must not see an error with every prompt.
        command = f"{program} hook {arguments} 2>/dev/null || true"
        hooks = [{"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS * kind.second}]
        groups = {
            event: {"matcher": matcher, "hooks": hooks} if matcher else {"hooks": hooks}
            for event, matcher in kind.hooks.items()
        }
        skill = (resources.files(__package__) / f"skills/{_SKILL}.md").read_text("utf-8")
        edits = [self._set_hooks(settings, groups)]
        edits += self._set_skill(skill.format(hardwon=program, agent=self._agent))
        if self._shared:  # The user's own hooks are removed, or every hook would run twice.
            edits += [self._set_hooks(path, {}) for path in self._private_settings if path != settings]
        return edits, [] if self._shared else [self._skill] if user_wide else [settings, self._skill]

    def _add_server(self, flags: Sequence[str], earlier: Sequence[Edit]) -> Edit | None:
        """Plan the entry of the MCP server.

        A server that the user or the team has registered under Hardwon's name stays as it is.
        """
        command = [*self._program(), "mcp", *flags]
        if mcp_entry.entry_in(read_settings(self._mcp_settings)) and not self._has_own_server():
            return None
        if self._servers_are_the_teams():
            raise InputError(
                f"{self._mcp_settings} is your team's. Add the MCP server to it with --shared, or register "
                f"`{shlex.join(command)}` for yourself with `{self._kind.program} mcp add`."
            )
        return self._set_server(mcp_entry.new_entry(self._agent, command), earlier)

    def _set_server(self, entry: Json, earlier: Sequence[Edit]) -> Edit:
        """Plan the server's entry, on top of an earlier edit of the same file."""
        file = UserFile.read(path := self._mcp_settings)
        text = next((edit.text for edit in earlier if edit.file.path == path), file.text)
        if mcp_entry.entry_in(read_settings(path)) == entry:
            return Edit(file, text)
        if path.suffix == ".toml":
            return Edit(file, mcp_entry.set_in_toml(text, entry, path, file.line_end))
        try:
            mcp_entry.set_in_json(settings := json.loads(text.strip() or "{}"), entry)
        except _NOT_SETTINGS as error:
            raise _not_plain_json(path, error) from None
        return _as_json(file, settings)

    def _has_own_server(self) -> bool:
        entry = mcp_entry.entry_in(read_settings(self._mcp_settings))
        return mcp_entry.is_ours(entry) and not self._servers_are_the_teams()

    def _servers_are_the_teams(self) -> bool:
        """Whether one user must leave the file of the MCP servers alone."""
        entry = mcp_entry.entry_in(read_settings(self._mcp_settings))
        for_the_team = mcp_entry.is_ours(entry) and entry.get("command") == "hardwon"
        with_their_hooks = self._mcp_settings == self._team_settings and self._hooks_are_the_teams()
        return not self._shared and (for_the_team or with_their_hooks or self._is_tracked(self._mcp_settings))

    def _hooks_are_the_teams(self) -> bool:
        """Whether one user must leave the hooks alone."""
        return not self._shared and '"hardwon hook ' in UserFile.read(self._team_settings).text

    def _settings_to_use(self) -> Path:
        """Return the file that gets the hooks.

        One user gets the user-wide settings if the agent's only file in the project will not do.
        """
        if self._shared:
            return self._team_settings
        in_project = self._private_settings[0]
        # In a linked work tree, Codex reads the hooks of the main one.
        is_unread = self._agent == "codex" and self._project.root != self._project.main_root
        if self._user_wide_settings and (is_unread or self._is_tracked(in_project)):
            return self._user_wide_settings
        return in_project

    def _program(self) -> list[str]:
        """Return the command that starts Hardwon.

        A team's hook finds Hardwon on the PATH, and one user's hook uses this Python environment.
        """
        if self._shared:
            return ["hardwon"]
        script = Path(sys.executable).with_name("hardwon")
        return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "hardwon"]

    def _is_tracked(self, path: Path) -> bool:
        inside = self._project.in_git and path.is_relative_to(self._project.root)
        return inside and bool(git(self._project.root, "ls-files", "--", str(path), user_config=True))

    def _set_skill(self, text: str) -> list[Edit]:
        return (
            [Edit(UserFile.read(self._skill), text)]
            if self._shared or not self._is_tracked(self._skill)
            else []
        )

    def _set_hooks(self, path: Path, groups: dict[str, Json]) -> Edit:
        """Plan that `groups`, by event, become Hardwon's only hooks in a file. All else in it stays."""
        file = UserFile.read(path)
        try:
            settings = json.loads(file.text.strip() or "{}")
            hooks = self._merge_hooks(settings.get("hooks", {}), groups, path)
        except _NOT_SETTINGS as error:
            if not groups and not _HOOK_COMMAND.search(file.text):
                return Edit(file, file.text)
            raise _not_plain_json(path, error) from None
        if hooks == settings.get("hooks", {}):
            return Edit(file, file.text)
        settings["hooks"] = hooks
        if not hooks:
            del settings["hooks"]
        return _as_json(file, settings)

    def _merge_hooks(self, hooks: Json, groups: dict[str, Json], path: Path) -> Json:
        merged = {}
        for event, old in hooks.items():
            is_stale = isinstance(old, list) and groups.get(event) not in old
            new = self._without_own_hooks(old, path) if is_stale else old
            if new or new == old:
                merged[event] = new
        for event, group in groups.items():
            if group not in merged.get(event, []):
                merged[event] = [*merged.get(event, []), group]
        return merged

    def _is_own(self, hook: Json, path: Path) -> bool:
        """Whether a hook is Hardwon's and for this project. User-wide settings may hold other projects'."""
        project_flag = f"{shlex.join(self._only_this_project)} " if path == self._user_wide_settings else ""
        command = str(hook.get("command"))
        return bool(_HOOK_COMMAND.search(command)) and project_flag in command

    def _without_own_hooks(self, groups: list[Json], path: Path) -> list[Json]:
        kept = []
        for group in groups:
            if not any(self._is_own(hook, path) for hook in group.get("hooks", [])):
                kept.append(group)
            elif others := [hook for hook in group["hooks"] if not self._is_own(hook, path)]:
                kept.append(group | {"hooks": others})
        return kept

    def _set_git_excludes(self, paths: Sequence[Path]) -> list[Edit]:
        """Plan that these files of one user stay out of `git status`."""
        if not self._project.in_git:
            return []
        file = UserFile.read(self._project.default_state.parent / "info/exclude")
        heading = f"# hardwon install {self._agent}\n"
        rest = re.sub(rf"{heading}/.*\n", "", file.text)
        own = "".join(f"{heading}/{path.relative_to(self._project.root)}\n" for path in paths)
        gap = "\n" if own and rest and not rest.endswith("\n") else ""
        return [Edit(file, file.text if own and own in file.text else rest + gap + own)]


def _as_json(file: UserFile, settings: Json) -> Edit:
    """Plan new settings for a file, with its own indentation and line ends."""
    indent = re.search(r"(?m)^[ \t]+", file.text)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False)
    text += "\n" if file.text.endswith("\n") or not file.text else ""
    return Edit(file, text.replace("\n", file.line_end) if settings else "")


def _not_plain_json(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} is not plain JSON settings ({error}). Fix it, or remove its comments.")


def _changes(edits: Sequence[Edit]) -> list[Edit]:
    """Return the last edit of each file, if it changes anything."""
    last = {edit.file.path: edit for edit in edits}
    return [edit for edit in last.values() if edit.text != edit.file.text]
