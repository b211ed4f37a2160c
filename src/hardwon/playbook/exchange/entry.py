"""A lesson as some file has it."""

from dataclasses import dataclass, field

from hardwon.core.data import Json, digest, normalise


@dataclass(frozen=True)
class Entry:
    id: str | None
    """Ours, or another tool's."""
    fields: dict[str, Json]
    """Those of a lesson that the format holds, and that a person may edit there."""
    rest: dict[str, Json] = field(default_factory=dict)
    """Further ones, which count only for a lesson that is new here."""
    line: int = 0

    @property
    def name(self) -> str:
        return self.id or digest(normalise(self.fields["tactic"]))

    @property
    def mark(self) -> dict[str, str]:
        """A hash for each field."""
        return {name: digest(value)[:12] for name, value in self.fields.items()}
