"""The cases that a provider has refused in one run, and when they are too many to go on."""

from collections.abc import Awaitable, Callable, Iterable, KeysView, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hardwon.core.data import Input, as_text, input_key
from hardwon.core.errors import CaseFault, PromptTooLong, TooManyRefusals
from hardwon.core.masking import mask
from hardwon.core.text import count, one_line
from hardwon.runs.events import Caution, Event

Item = TypeVar("Item")

_MANY = 10
_LARGE_SHARE = 0.25


@dataclass(frozen=True)
class RefusedCase:
    """A case that a provider would not answer, although it answers others."""

    input: Input
    """What the agent was asked."""
    reason: str
    """Whose request was refused, and what the provider said."""


class Refusals:
    """Collects the refused cases of a run, and names each in its log."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._cases: dict[str, RefusedCase] = {}
        self._latest: CaseFault | None = None

    def __len__(self) -> int:
        return len(self._cases)

    def __contains__(self, input: Input) -> bool:
        return bool(self._cases) and input_key(input) in self._cases

    @property
    def keys(self) -> KeysView[str]:
        """The `Case.key` of each, as it is after redaction."""
        return self._cases.keys()

    @property
    def cases(self) -> list[RefusedCase]:
        """Each case once, in an order that does not depend on which was refused first."""
        return sorted(self._cases.values(), key=lambda case: as_text(case.input))

    def note(self, input: Input, fault: CaseFault) -> None:
        """Record that a request about a case was refused. Both have to be redacted already."""
        self._latest = fault
        if (key := input_key(input)) not in self._cases:
            case = self._cases[key] = RefusedCase(input, mask(str(fault)))
            self._emit(Caution(f"The case {quoted(input)} was refused. {case.reason}"))

    def withdraw(self, inputs: Iterable[Input]) -> None:
        """Take back cases that were only refused for something else in their prompt, which is gone now."""
        for input in inputs:
            self._cases.pop(input_key(input), None)

    def require_few(self, refused: int, among: int) -> None:
        """Stop the run if so many cases were refused that the rest no longer stand for them all."""
        if refused >= _MANY and refused > _LARGE_SHARE * among:
            raise self.too_many(refused, among)

    def too_many(self, refused: int, among: int) -> TooManyRefusals:
        """Return the error that stops the run, with what the user can change."""
        remedy = (
            "Use a model or a server with a larger context, or shorten the instructions or those cases."
            if isinstance(self._latest, PromptTooLong)
            else "Check the model's settings, and whether the instructions or a lesson set off a filter. "
            "Otherwise use another model, or take those cases out."
        )
        return TooManyRefusals(
            f"The provider refused {refused:,} of {count(among, 'case')}, which is too many to go on "
            f"without. {self._latest} {remedy}"
        )


async def in_halves(
    items: Sequence[Item], work: Callable[[Sequence[Item]], Awaitable[object]]
) -> list[tuple[Item, CaseFault]]:
    """Do `work` on the items, or if that is refused on each half. Return those that are refused alone."""
    try:
        await work(items)
    except CaseFault as fault:
        if len(items) <= 1:
            return [(item, fault) for item in items]
        middle = len(items) // 2
        return await in_halves(items[:middle], work) + await in_halves(items[middle:], work)
    return []


def quoted(input: Input) -> str:
    """Return the start of a case's input, to name the case in a message."""
    return f'"{one_line(mask(as_text(input)), 60)}"'
