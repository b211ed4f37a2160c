"""A lesson, and the delta that changes one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from hardwon.core.data import Input, Json, digest, normalise, words_of
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.text import one_line, printable, well_formed

Status = Literal["proposed", "proven", "accepted", "retired"]
Recall = Literal["relevant", "all", "each label", "pairs"]

MAX_TACTIC = 4000
MAX_SECTION = 100
MAX_INSTRUCTIONS = 1_000_000
FOLLOW_EXAMPLE = "Answer similar inputs as the worked example does."
"""The tactic of a lesson that is only its worked example."""
LATER_FIELDS: Mapping[str, Json] = {"stage": None, "recall": "relevant", "replaces": None}
"""The fields of a lesson that files of format 1 lack, with the values that they have there."""


@dataclass(frozen=True)
class Example:
    """A case's input with its right answer."""

    input: Input
    """What the agent was asked."""
    output: Json
    """The right answer."""


@dataclass(frozen=True)
class Lesson:
    """One instruction for an agent."""

    id: str
    """An id that stays the same when the lesson is edited."""
    tactic: str
    """The text that the agent reads."""
    section: str = "general"
    """The heading under which the lesson is listed."""
    status: Status = "proposed"
    """`proposed` until a test makes it `proven` or a person makes it `accepted`; `retired` once removed."""
    always: bool = False
    """Whether the lesson is recalled for every input, in the stable start of the prompt."""
    example: Example | None = None
    """A worked example that is shown with the lesson."""
    provenance: Mapping[str, Json] = field(default_factory=dict)
    """`source` (person, learn, reflect, import or mcp) and, if it was learned, its `run` and origin."""
    helpful: int = 0
    """How many cases got better in its trial or its draft's test, plus agents' reports that it helped."""
    harmful: int = 0
    """The same count for cases that got worse, and for reports that it harmed."""
    stage: str | None = None
    """The stage of the agent that the lesson is for, or None if it is for every stage."""
    recall: Recall = "relevant"
    """How it is chosen for an input.

    A `relevant` lesson is given when it is among the best matches. Lessons with `all` are all given while
    their budget holds them. Of worked examples with `each label`, an input gets the nearest one for each
    likely answer, and of those with `pairs`, near ones that look alike but differ in their answer.
    """
    replaces: str | None = None
    """Set if `tactic` is no lesson but edited instructions: a hash of the text that it stands in for."""

    @property
    def live(self) -> bool:
        """Whether agents get the lesson."""
        return self.status in ("proven", "accepted")

    @property
    def example_only(self) -> bool:
        """Whether the lesson is nothing but its worked example."""
        return self.example is not None and self.tactic == FOLLOW_EXAMPLE

    @property
    def shared_counts(self) -> bool:
        """Whether `helpful` and `harmful` are those of the whole draft that the lesson was tested in."""
        learned = self.provenance.get("source") == "learn"
        return bool(self.provenance.get("counts", "shared" if learned else "own") == "shared")

    def stands_in_for(self, instructions: str) -> bool:
        """Return whether this is an edit of these instructions. An edit also stands in for itself."""
        wanted = instructions_hash(instructions)
        return self.replaces is not None and wanted in (self.replaces, instructions_hash(self.tactic))

    @property
    def key(self) -> str:
        """A hash of the normalised text. Similar lessons can be opposites, so only equal ones share a key."""
        stage = [self.stage] if self.stage else []
        if self.example and self.example_only:
            return digest(normalise(self.example.input), normalise(self.example.output), *stage)
        if self.replaces is not None:  # In instructions, a change of case or spacing can be the whole edit.
            return digest("instructions", self.replaces, self.tactic)
        return digest(normalise(self.tactic), *stage)

    def to_json(self) -> dict[str, Json]:
        """Return the stored form."""
        return asdict(self)

    def to_file_json(self) -> dict[str, Json]:
        """Return the form for an exported file, which has a later field only where the lesson uses it."""
        unused = {name for name, default in LATER_FIELDS.items() if getattr(self, name) == default}
        return {name: value for name, value in self.to_json().items() if name not in unused}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Lesson":
        """Read the stored form."""
        return cls(**{**data, "example": data["example"] and Example(**data["example"])})


@dataclass(frozen=True)
class Delta:
    """One lesson before and after a change. Keeping both makes every delta reversible."""

    before: Lesson | None
    """The lesson as it was, or None if it is new."""
    after: Lesson
    """The lesson as it is after the change."""

    @classmethod
    def removing(cls, lesson: Lesson) -> "Delta":
        """Return the delta that retires a lesson."""
        return cls(lesson, replace(lesson, status="retired"))

    @property
    def id(self) -> str:
        """The id of the lesson that changes."""
        return self.after.id

    @property
    def op(self) -> Literal["add", "edit", "remove"]:
        """The kind of change."""
        if self.after.status == "retired":
            return "remove"
        return "add" if self.before is None or self.before.status == "retired" else "edit"

    @property
    def key(self) -> str:
        """A hash that is the same whenever the same change is proposed again."""
        return digest("remove", self.after.key) if self.op == "remove" else self.after.key

    def inverse(self) -> "Delta":
        """Return the delta that undoes this one."""
        return Delta(self.after, self.before) if self.before else Delta.removing(self.after)

    def with_status(self, status: Status) -> "Delta":
        """Return the same change with another status for the lesson. A removal stays as it is."""
        return self if self.op == "remove" else Delta(self.before, replace(self.after, status=status))

    def to_json(self) -> dict[str, Json]:
        """Return the stored form."""
        return {"op": self.op, "before": self.before and self.before.to_json(), "after": self.after.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Delta":
        """Read the stored form."""
        return cls(data["before"] and Lesson.from_json(data["before"]), Lesson.from_json(data["after"]))


@dataclass(frozen=True)
class Version:
    """Deltas that were committed together."""

    number: int
    """The position in the history of the playbook."""
    at: str
    """When the version was committed."""
    note: str
    """What made the change, such as `audit`."""
    run: str | None
    """The id of the run that made the change, if a run did."""
    deltas: tuple[Delta, ...]
    """The changes, one for each lesson."""


def searchable_text(lesson: Lesson) -> str:
    """Return the text by which recall finds a lesson. Nothing finds edited instructions."""
    if lesson.replaces is not None:
        return ""
    example = [words_of(lesson.example.input), words_of(lesson.example.output)] if lesson.example else []
    when = words_of(lesson.provenance.get("when"))
    return "\n".join(example if lesson.example_only else [lesson.tactic, *example, when])


def instructions_hash(instructions: str) -> str:
    """Return the hash by which edited instructions name the text that they replace."""
    return digest(instructions.strip())


def lesson_id(entropy: str) -> str:
    """Make an id from random text. With a counter, a reload or another machine could repeat an id."""
    return f"L{digest(entropy)[:12]}"


def checked_text(text: object, what: str, limit: int = MAX_TACTIC) -> str:
    """Check a person's text, and return it as it will be stored: stripped, with secrets masked."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A {what} needs some text.")
    if len(text) > limit:
        raise InputError(f"A {what} holds at most {limit:,} characters, and this one has {len(text):,}.")
    if well_formed(text) != text:
        raise InputError(f"The {what} holds half a character (a cut emoji, or bytes that are not UTF-8).")
    if (masked := mask(text.strip())) != text.strip():
        import logging

        shown = printable(one_line(masked, 200))
        logging.getLogger("hardwon").warning("What looks like a secret was masked in the %s: %s", what, shown)
    return masked


def checked_instructions(text: str) -> str:
    """Check edited instructions, and return them with secrets masked. Their spacing stays as it is."""
    checked_text(text, "text of instructions", MAX_INSTRUCTIONS)
    return mask(text)


def is_synthetic(lesson: Lesson) -> bool:
    """Return whether a teacher wrote a lesson's example, so that it is no real case."""
    return bool(lesson.provenance.get("synthetic"))


def without_counts(lesson: Lesson | None) -> Lesson | None:
    """Return the lesson with its `helpful` and `harmful` counts at zero."""
    return lesson and replace(lesson, helpful=0, harmful=0)
