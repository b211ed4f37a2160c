"""What a screen is made of: an address, a function from a visit to a page, and a template."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar

from hardwon.cases.columns import Columns
from hardwon.core.errors import InputError
from hardwon.playbook import Playbook
from hardwon.store.cases import StoredCase
from hardwon.store.runs import RunStore
from hardwon.web.looks import Looks

Choice = TypeVar("Choice", bound=str)

PAGE_SIZE = 50


class NotFound(InputError):
    """An address names something that the state folder does not hold."""


class Conflict(InputError):
    """A form was filled in on a page that no longer shows what is stored."""


@dataclass(frozen=True)
class Site:
    """What all the screens of one server, or of one report, show."""

    playbook: Playbook
    """The playbook of an address that names none."""
    traffic: tuple[Path, ...] = ()
    """Files of recorded episodes. Without any, those in the state folder are shown."""
    files: tuple[Path, ...] = ()
    """Files of outputs or traces to label."""
    columns: Columns = field(default_factory=Columns)
    """How to read those files."""
    labels: Path = Path("labels.jsonl")
    """The file in which labels are saved."""
    looks: Looks = field(default_factory=Looks)
    """The test cases that its pages have shown."""


class Url(Protocol):
    """Returns the address of a screen. Arguments that its path lacks form the query, unless they are None."""

    def __call__(self, screen: str, /, **arguments: object) -> str: ...


@dataclass(frozen=True)
class Paging:
    """One page of a long list."""

    number: int
    """The page's number, from 1."""
    total: int
    """The number of rows on all pages."""
    size: int = PAGE_SIZE

    @property
    def offset(self) -> int:
        """The number of rows before this page."""
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        """The number of rows up to the end of this page."""
        return min(self.offset + self.size, self.total)

    @property
    def pages(self) -> int:
        """The number of pages. An empty list has one."""
        return max(1, -(-self.total // self.size))


@dataclass(frozen=True)
class Visit:
    """One request for a screen, from a browser or for a report."""

    site: Site
    screen: str
    """The screen's name."""
    arguments: Mapping[str, str]
    """The values in the address's path and query."""
    url: Url
    form: Mapping[str, str] = field(default_factory=dict)
    """The fields of a form that was sent."""
    saved: bool = False
    """Whether the page is for a report, which has neither forms nor script."""
    reported_run: str | None = None
    """The run that the report is about. It holds no case of any other."""

    @cached_property
    def playbook(self) -> Playbook:
        """The playbook that the address names, or else the site's."""
        own = self.site.playbook
        name = self.arguments.get("playbook", own.name)
        if name == own.name:
            return own
        other = Playbook(own.database, name)
        other.state_is_named = own.state_is_named
        return other

    @cached_property
    def runs(self) -> RunStore:
        """The runs of the state folder."""
        return RunStore(self.site.playbook.database)

    def get(self, name: str, default: str = "") -> str:
        """Return a value of the address."""
        return self.arguments.get(name, default)

    def number(self, name: str, default: int = 0) -> int:
        """Return a whole number of the address."""
        text = self.get(name, str(default))
        if not (text.isascii() and text.isdigit() and len(text) < 16):
            raise InputError(f"In this address, {name} has to be a whole number, not {text[:40]!r}.")
        return int(text)

    def choice(self, name: str, *choices: Choice) -> Choice:
        """Return a value of the address that has to be one of `choices`. The first is the default."""
        if (value := self.get(name, choices[0])) not in choices:
            raise InputError(f"In this address, {name} is one of {', '.join(choices)}, not {value[:40]!r}.")
        return next(choice for choice in choices if choice == value)

    def paging(self, total: int, size: int = PAGE_SIZE) -> Paging:
        """Return the page that the address asks for, or the nearest one that exists."""
        return Paging(min(max(1, self.number("page", 1)), Paging(1, total, size).pages), total, size)

    def shows(self, cases: Iterable[StoredCase]) -> bool:
        """Note that the page shows these cases, and return whether any of them is a test case."""
        return self.site.looks.note(self.runs, cases)

    def here(self, **changes: object) -> str:
        """Return this screen's address with some values changed, on its first page unless one is given."""
        return self.url(self.screen, **{**self.arguments, "page": None, **changes})


@dataclass(frozen=True)
class Page:
    """What a screen shows."""

    template: str
    title: str
    values: Mapping[str, object] = field(default_factory=dict)
    """The template's variables, beside `visit`, `url` and `here`."""
    live: bool = False
    """Whether it is still changing, so that the browser fetches it again every few seconds."""
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    """Where the browser goes after a form has been sent."""

    url: str
    notice: str = ""
    """A sentence that the next page shows once, which says what was done."""


@dataclass(frozen=True)
class Screen:
    """A page with an address of its own. Showing it changes no lesson."""

    name: str
    path: str
    show: Callable[[Visit], Page]
    tab: str
    """The tab that it belongs to. A tab links to the first of its screens."""
    saved: int = 0
    """The most pages of this screen that a report holds."""


@dataclass(frozen=True)
class Action:
    """What a form does. It may answer with a page, to show the form again with what was typed."""

    name: str
    path: str
    do: Callable[[Visit], Redirect | Page]
