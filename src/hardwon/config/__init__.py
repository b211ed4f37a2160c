"""The options of one run. `table.py` lists them all, and `settings.py` reads those that a project sets.

An argument beats its HARDWON_* variable, which beats `hardwon.toml`, which beats what the playbook
remembers, which beats the default.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from hardwon.config.settings import Settings
from hardwon.config.table import (
    COMMANDS,
    DEFAULT_MAX_CALLS,
    IGNORED,
    OPTIONS,
    PLAIN_SCORERS,
    TEACHERS_BATCH,
    Option,
    Options,
    Unstated,
)
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.long_text import long_text

if TYPE_CHECKING:
    from hardwon.store.runs import StoredRun

__all__ = [
    "COMMANDS",
    "DEFAULT_MAX_CALLS",
    "IGNORED",
    "OPTIONS",
    "PLAIN_SCORERS",
    "TEACHERS_BATCH",
    "UNNAMED",
    "Config",
    "Settings",
    "usable",
]

UNNAMED = "object:"
"""In a stored setup, the start of the name of a Python object that no spec can import again."""


@dataclass(frozen=True)
class Config(Options):
    """The options of one run. Each option is an attribute."""

    command: str
    given: Mapping[str, Any]
    """The command's arguments and the options that the caller gave, by name."""
    remembered: Mapping[str, Json] = field(default_factory=dict)
    """The setup of the run that is resumed, or else the one that the playbook was learned with."""
    playbook_setup: Mapping[str, Json] = field(default_factory=dict)
    """The playbook's setup. Its `redact` holds even for a run that takes no other default from it."""
    resumed: "StoredRun | None" = None
    settings: Settings = field(default_factory=Settings)

    @classmethod
    def from_keywords(cls, command: str, arguments: Mapping[str, Any]) -> "Config":
        """Build it from the `locals()` of a public function: its named arguments, and `options`."""
        given = dict(arguments)
        options = given.pop("options")
        # A misspelt limit must not become no limit.
        if unknown := sorted(options.keys() - {*COMMANDS[command]} | options.keys() & {"dry_run"}):
            raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
        given |= options
        # A switch that is on by default is off for any false value, so `commit=None` makes nothing live.
        given |= {name: bool(given[name]) for name in given.keys() & OPTIONS if OPTIONS[name].default is True}
        if given.get("instructions") is not None:  # Such as a prompt library's template.
            given["instructions"] = str(given["instructions"] or "")
        return cls(command, given)

    def value_of(self, option: Option[Any]) -> Any:
        """Return the value that was stated, or else the remembered one, or else the default."""
        value = self.stated(option.name)
        if value is None and option.remembered:
            value = usable(self.remembered.get(option.name), option.name)
        return option.default if value is None else value

    def stated(self, name: str) -> Any:
        """Return the value from an argument, the environment or `hardwon.toml`, or None if none has one."""
        option, given = OPTIONS[name], self.given.get(name)
        if given is not None and not isinstance(given, Unstated):
            return given if option.takes_objects else option.checked(given)
        value = self.settings.get(name) if option.setting else None
        if name == "instructions" and value not in (None, "-"):
            return long_text(value, self.encoding)
        return value

    def earlier(self, name: str, default: Json = None) -> Json:
        """Return an option as it was stored with the run that is resumed."""
        return self.resumed.options.get(name, default) if self.resumed else default

    def with_given(self, **given: Any) -> "Config":
        """Return a copy in which these options were given."""
        return replace(self, given={**self.given, **given})

    def with_default(self, name: str, value: object) -> "Config":
        """Return a copy in which an option has this value, without counting as given by the user."""
        changed = replace(self)
        vars(changed)[name] = value
        return changed

    @property
    def ignored(self) -> list[str]:
        """The flags that the caller gave, and that have no effect on this command."""
        names = IGNORED.get(self.command, ())
        return [str(OPTIONS[name].flag) for name in names if self.given.get(name) is not None]


def usable(value: Any, name: str) -> Any:
    """Return a remembered value, unless it only names a Python object that cannot be imported again."""
    if name != "instructions" and isinstance(value, str) and value.startswith(UNNAMED):
        raise InputError(
            f"This playbook was learned with a Python object as its {name} ({value.removeprefix(UNNAMED)}), "
            f"which cannot be stored. Give it again, with --{name} or {name}=."
        )
    return value
