"""One case: an input, and what a scorer needs to judge the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from hardwon.core.data import Input, Json, input_key

Split = Literal["train", "validation", "test"]


@dataclass(frozen=True)
class Header:
    """The names of a file's columns, by which instructions that are a template refer to them."""

    input: str | None = None
    """The input's column, if it has just one. `input` stands for the whole input in any case."""
    group: str | None = None
    """The column that groups the cases."""
    others: tuple[str, ...] = ()
    """The columns without a role. A row may lack some of them."""


@dataclass(frozen=True)
class Case:
    """An input with its expected answer. The expected answer never reaches the agent."""

    input: Input
    """What the agent is asked: text, an object, or a list of chat messages."""
    expected: Json = None
    """The right answer, as any JSON value. It is None where only a scorer can tell a good answer."""
    split: Split | None = None
    """"train", "validation" or "test". With None, a hash of the group or the input chooses the split."""
    group: str | None = None
    """A name that related cases share, such as a customer. The cases of one group stay in one split."""
    extra: Mapping[str, Json] = field(default_factory=dict)
    """The file's other columns by name. A model gets only `tools`, and those that its instructions name."""
    header: Header = field(default=Header(), kw_only=True, compare=False, repr=False)
    """What its file calls the columns."""

    @property
    def columns(self) -> dict[str, Json]:
        """Its values by column, and an input object's by field. The expected answer is not among them."""
        roles = {self.header.group: self.group, self.header.input: self.input}
        named = {name: value for name, value in roles.items() if name}
        fields = self.input if isinstance(self.input, dict) else {}
        return {"input": self.input, **dict.fromkeys(self.header.others), **self.extra, **named, **fields}

    @cached_property
    def key(self) -> str:
        """A hash of the input, which is the same for inputs that differ only in case and spacing."""
        return input_key(self.input)
