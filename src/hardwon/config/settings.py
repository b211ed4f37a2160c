"""The options that the environment and a project's `hardwon.toml` set, and which of them need trust."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from hardwon.config.table import OPTIONS
from hardwon.core.errors import InputError
from hardwon.core.user_files import UserFile
from hardwon.store.project import Project
from hardwon.store.trust import is_trusted


def _key(name: str) -> str:
    """Return the key of a setting, from an option's name or from any spelling that the file may have."""
    return name.replace("-", "_").replace("roles", "role")


_OPTIONS_BY_KEY = {_key(name): option for name, option in OPTIONS.items() if option.setting}


class Settings:
    """The environment and the `hardwon.toml` of the project around the current folder."""

    def __init__(self) -> None:
        self.project = Project.find()
        self.file = self.project.settings_file

    def get(self, name: str, given: object = None) -> Any:
        """Return the checked value of one setting, or None where nobody set it."""
        option = _OPTIONS_BY_KEY[key := _key(name)]
        if given is not None:
            return option.checked(given)
        if os.environ.get(variable := f"HARDWON_{key.upper()}"):
            return option.checked(os.environ[variable], variable)
        if key in self.guarded and not self.trusted:
            raise InputError(
                f"{self.file} sets `{key}`, which can run a program, spend money or reach a path. Read "
                "the file, then run `hardwon trust` to let it take effect."
            )
        value = self.in_file.get(key)
        if value and key == "state":
            return str(self.file.parent / Path(value).expanduser())
        if value and key == "instructions" and value.startswith("@") and not value.startswith("@@"):
            return f"@{self.file.parent / Path(value[1:]).expanduser()}"
        return value

    def state_folder(self, given: str | os.PathLike[str] | None = None) -> Path:
        """Return the state folder as an absolute path."""
        return Path(self.get("state", given) or self.project.own_state()).expanduser().absolute()

    @cached_property
    def content(self) -> str:
        """The file's text. It is read once, so that what is checked for trust is what is used."""
        return UserFile.read(self.file).text if self.file.is_file() else ""

    @cached_property
    def trusted(self) -> bool:
        """Whether the user has trusted the file as it is now."""
        return is_trusted(self.file, self.content)

    @cached_property
    def in_file(self) -> dict[str, Any]:
        """The file's checked settings by key."""
        if not self.content:
            return {}
        import tomllib

        try:
            document = tomllib.loads(self.content)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self.file} is not valid TOML: {error}.") from error
        found = {_key(key): value for key, value in document.items()}
        if unknown := sorted(found.keys() - _OPTIONS_BY_KEY.keys()):
            known = ", ".join(sorted(_OPTIONS_BY_KEY))
            raise InputError(
                f"{self.file} has the unknown setting `{unknown[0]}`. The settings are: {known}."
            )
        return {
            key: _OPTIONS_BY_KEY[key].checked(value, f"`{key}` in {self.file}")
            for key, value in found.items()
        }

    @cached_property
    def guarded(self) -> dict[str, Any]:
        """The file's settings that take effect only after `hardwon trust`."""
        return {
            key: value
            for key, value in self.in_file.items()
            if (needs_trust := _OPTIONS_BY_KEY[key].setting) and needs_trust(value)
        }
