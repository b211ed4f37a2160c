"""Which parameters of a user's function get the input, and which one gets the guidance."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from hardwon.core.data import Input
from hardwon.core.errors import InputError
from hardwon.core.templates import folded_name
from hardwon.playbook.guidance import Guidance

_GUIDANCE_NAMES = ("guidance", "lessons")
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Binding:
    """How a function is called with one input."""

    guidance: str | None
    """The parameter that gets the guidance, if one does."""
    fields: Mapping[str, str]
    """By parameter, the field of the input that it gets. If empty, the first gets the whole input."""
    positional: int
    """How many of the arguments are passed by position."""


class Parameters:
    """The parameters of a function that is an agent."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"An agent is a function or a pydantic-ai Agent, not {type(function).__name__}.")
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            self._signature = inspect.signature(lambda input: None)
        if not self._signature.parameters:
            raise self._unusable()

    @property
    def takes_guidance(self) -> bool:
        """Whether it takes guidance with some input."""
        whole = self._whole()
        named = any(name in _GUIDANCE_NAMES for name in self._signature.parameters)
        return whole is None or whole.guidance is not None or named

    def binding(self, input: Input) -> Binding:
        """Return how the function takes an input: field by field if its parameters name them all."""
        if binding := (isinstance(input, dict) and self._by_name(input)) or self._whole():
            return binding
        raise self._unusable()

    def arguments(self, input: Input, guidance: Guidance) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and the keyword arguments of one call."""
        binding = self.binding(input)
        named: dict[str, Any] = {binding.guidance: guidance} if binding.guidance else {}
        if not (binding.fields and isinstance(input, dict)):
            return ([input, guidance], {}) if binding.positional == 2 else ([input], named)
        named |= {name: input[field] for name, field in binding.fields.items()}
        first = list(self._signature.parameters.values())[: binding.positional]
        return [named.pop(parameter.name, parameter.default) for parameter in first], named

    def _by_name(self, input: Mapping[str, Any]) -> Binding | None:
        parameters = [each for each in self._signature.parameters.values() if each.kind not in _VARIADIC]
        spelled = {folded_name(parameter.name): parameter.name for parameter in parameters}
        fields = {spelled.get(folded_name(field), ""): field for field in input}
        if not fields or "" in fields or len(fields) < len(input):
            return None
        # In `fn(row, context=None)`, the first parameter is clearly meant for the whole input.
        if parameters[0].name not in (*fields, *_GUIDANCE_NAMES):
            return None
        others = [parameter for parameter in parameters if parameter.name not in fields]
        required = [parameter.name for parameter in others if parameter.default is Parameter.empty]
        named = [parameter.name for parameter in others if parameter.name in _GUIDANCE_NAMES]
        if len({*required, *named[:1]}) > 1:
            return None
        positional = sum(parameter.kind is Parameter.POSITIONAL_ONLY for parameter in parameters)
        return Binding(next(iter([*named, *required]), None), fields, positional)

    def _whole(self) -> Binding | None:
        names = list(self._signature.parameters)
        if "guidance" in names[1:] and self._binds(1, guidance=None):
            return Binding("guidance", {}, 2 if names[1] == "guidance" and self._binds(2) else 1)
        # In `fn(input, temperature=0.2)` the second parameter is clearly not meant for guidance.
        second = [parameter.default for parameter in self._signature.parameters.values()][1:2]
        if second in ([], [None], [""], [Parameter.empty]) and self._binds(2):
            return Binding(names[:2][-1], {}, 2)
        return Binding(None, {}, 1) if self._binds(1) else None

    def _binds(self, arguments: int, **keywords: object) -> bool:
        try:
            self._signature.bind(*range(arguments), **keywords)
        except TypeError:
            return False
        return True

    def _unusable(self) -> InputError:
        return InputError(
            f"An agent takes (input) or (input, guidance), but this one takes {self._signature}. To give "
            "each parameter a column of its own name, repeat --input COLUMN."
        )
