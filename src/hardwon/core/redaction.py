"""Passing text through the user's `--redact` function before it is stored or studied.

A run gives its `Redactor` to the store, the journal, the event log and the learning roles' prompts, so a
loop has to use it only for a file or a lesson that it writes itself.
"""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from hardwon.core.data import Json
from hardwon.core.images import without_images
from hardwon.core.insight import Insight
from hardwon.core.lesson import FOLLOW_EXAMPLE, Delta, Example, Lesson
from hardwon.core.masking import Redact, redacted

WITHHELD = "[withheld]"
"""Stands for every text where a playbook's redact function cannot be loaded."""
FILE_MODES = ("100644", "100755", "120000")
"""A stored file is a pair of one of these and its content in Base64."""

_OUTSIDE_TEXT = frozenset(
    {
        *("input", "expected", "output", "output_before", "output_after", "steps", "feedback", "error"),
        *("unsolved", "detail", "text", "summary", "reason", "tactic", "about", "when", "label", "note"),
    }
)
"""The fields of stored records that can hold a case's, a task's or a model's words."""


class Redactor:
    """Redacts texts and the records that hold them. Without a function it is false, and changes nothing.

    A text that it has returned is not redacted again, however many more times it comes by.
    """

    def __init__(self, function: Redact | None = None) -> None:
        self._function = function
        self._clean: set[int] = set()

    def __bool__(self) -> bool:
        return self._function is not None

    def __call__(self, text: str) -> str:
        """Return a text redacted."""
        if not self or hash(text) in self._clean:
            return text
        result: str = redacted(text, self._function)
        self._clean.add(hash(result))
        return result

    def data(self, value: Json) -> Json:
        """Return a value with every text in it redacted. An image cannot be, so only its mark stays."""
        return redacted(without_images(value), self) if self else value

    def record(self, value: Json) -> Json:
        """Return one of our records with its outside text redacted. Ids, paths and statuses stay."""
        if self and isinstance(value, dict):
            return {
                name: self.data(item) if name in _OUTSIDE_TEXT else self.record(item)
                for name, item in value.items()
            }
        return [self.record(item) for item in value] if self and isinstance(value, list | tuple) else value

    def lesson(self, lesson: Lesson) -> Lesson:
        """Return a lesson with its tactic, its worked example and its origin redacted."""
        example = lesson.example
        return replace(
            lesson,
            tactic=FOLLOW_EXAMPLE if lesson.example_only else self(lesson.tactic),
            example=example and Example(self.data(example.input), self.data(example.output)),
            provenance=self.record(lesson.provenance),
        )

    def delta(self, delta: Delta) -> Delta:
        """Return a delta whose new lesson is redacted. The old one has to match the store, so it stays."""
        return delta if delta.op == "remove" else Delta(delta.before, self.lesson(delta.after))

    def insight(self, insight: Insight) -> Insight:
        """Return an insight redacted. The details by which `reflect` knows it again stay."""
        ours = ("kind", "by", "finding", "citations") if insight.finding else ("kind",)
        details = {name: item if name in ours else self.data(item) for name, item in insight.details.items()}
        return replace(
            insight, target_entity=self(insight.target_entity), insight=self(insight.insight), details=details
        )

    def changes(self, value: Json) -> bool:
        """Return whether a value holds anything to redact, even in a stored file or in JSON inside a text."""
        return bool(self) and any(self(text) != text for text in _texts(value))

    def note_clean(self, value: Json) -> None:
        """Note that the texts of a value were redacted by an earlier attempt of this run."""
        if self:
            self._clean.update(map(hash, _texts(value)))


NO_REDACTION = Redactor()


def _texts(value: Json) -> Iterator[str]:
    match value:
        case str():
            yield value
            with suppress(ValueError, RecursionError):
                yield from _texts(json.loads(value)) if "\\" in value else ()
        case [str(mode), str(content)] if mode in FILE_MODES:
            with suppress(ValueError):
                content = base64.b64decode(content).decode(errors="replace")
            yield content
        case dict() | list() | tuple():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _texts(item)
