"""Asking in a way that one model's server takes: without the settings that it refuses, and in its context."""

import re
import time
from collections.abc import Set
from typing import Literal, cast

from hardwon.core.data import digest
from hardwon.models.failures import Complaint
from hardwon.models.messages import Request
from hardwon.store.database import Database
from hardwon.store.runs import RunStore

Adjustment = Literal[
    "no temperature", "no top_p", "no seed", "no stop", "other limit name", "no schema", "no tools"
]

_NAMED: dict[Adjustment, str] = {
    "other limit name": r"max_(completion_)?tokens",
    "no temperature": r"temperature",
    "no top_p": r"top_p",
    "no seed": r"\bseed\b",
    "no stop": r"\bstop(_sequences)?\b",
    "no schema": r"response_format|text\.format|json_schema|structured output|output_(config|format)|grammar",
    "no tools": r"\btools?\b|tool_choice|function.call",
}
# A mention of these in an error that is about something else would cost too much.
_ONLY_IF_PLAIN = ("other limit name", "no tools")
_CHEAPEST_FIRST: tuple[Adjustment, ...] = ("no temperature", "no seed", "no stop", "no top_p", "no schema")
_INVALID_SCHEMA = re.compile(r"(?i)invalid schema|[._]schema: ")
_WEEK = 7 * 24 * 3600

_LIMIT = re.compile(r"max_(completion_|output_|new_)?tokens")
_TOO_LARGE = re.compile(r"too large|at most|less than|exceed|maximum|<=|must be between|valid range")
_CONTEXT = re.compile(
    r"(?:context length (?:is|of)|max_model_len=(?:max_total_tokens=)?|must be <=|\d >|: Limit) ?(\d+)"
)
# vLLM's "at least N input tokens" is only what it had counted when it gave up.
_PROMPT = re.compile(
    r"(?<!at least )\b(\d+) (?:in (?:the messages|your prompt)|`?inputs?`? tokens|of text input"
    r"|tokens from the input|\+ \d)"
)
_REQUESTED = re.compile(r", Requested (\d+)")
_SMALLEST_CEILING = 512
_SMALLEST_GUESS = 128
_SMALLEST_REPLY = 16


class RefusedSettings:
    """The settings that one model's server has refused. Plain refusals are stored until the week ends."""

    def __init__(self, database: Database, model: str) -> None:
        self._store = RunStore(database)
        # Servers change. Release 0.1.0 stored mere guesses under the bare name, and those are never read.
        self._key = f"{model} in week {time.time() // _WEEK:.0f}"
        self.known = frozenset(cast("list[Adjustment]", self._store.refused_settings(self._key)))
        self._by_schemas: dict[str, frozenset[Adjustment]] = {}

    def with_schemas(self, schemas: str) -> frozenset[Adjustment]:
        """Return what the server refuses in any request, and in those whose schemas have this hash."""
        return self.known | self._by_schemas.get(schemas, frozenset())

    def learn(self, complaint: Complaint, schemas: str, in_use: Set[Adjustment]) -> Adjustment | None:
        """Return the adjustment that answers `complaint`, among those that would change the request."""
        adjustment = _named(complaint, in_use)
        is_general = complaint.is_unsupported and not _INVALID_SCHEMA.search(complaint.message)
        if adjustment in ("no schema", "no tools") and not is_general:
            # The fault may lie in this schema, which one design of a search wrote, and not in the model.
            self._by_schemas[schemas] = self.with_schemas(schemas) | {adjustment}
            return adjustment
        if adjustment and is_general:
            self._store.save_refused_setting(self._key, adjustment)
        if adjustment is None and complaint.status == 404 and "requested parameters" in complaint.message:
            # OpenRouter does not say which parameter no host takes.
            adjustment = next((change for change in _CHEAPEST_FIRST if change in in_use), None)
        if adjustment:
            self.known |= {adjustment}
        return adjustment


def schemas_hash(request: Request) -> str:
    """Return a hash of a request's schemas: that of its reply, and those of its tools."""
    return digest(request.schema, [tool.parameters for tool in request.tools or request.prompt.tools])


def _named(complaint: Complaint, in_use: Set[Adjustment]) -> Adjustment | None:
    plain = complaint.is_unsupported
    if complaint.is_too_long or not (complaint.is_rejection or (plain and complaint.status == 404)):
        return None
    for adjustment, pattern in _NAMED.items():
        if adjustment not in in_use or (adjustment in _ONLY_IF_PLAIN and not plain):
            continue
        if adjustment == "other limit name" and _is_about_size(complaint):
            continue
        if re.search(pattern, f"{complaint.parameter} {complaint.message}", re.IGNORECASE):
            return adjustment
    return None


def _is_about_size(complaint: Complaint) -> bool:
    """Return whether the server takes the reply limit by its name, but not one so large."""
    text = complaint.message.lower()
    return complaint.is_rejection and bool(_LIMIT.search(text) and _TOO_LARGE.search(text))


class AllowedReplyLimit:
    """The reply limit that a server allows. Many refuse one that does not fit beside the prompt."""

    def __init__(self, context_tokens: int | None) -> None:
        self._context = context_tokens
        self._ceiling: int | None = None
        self._by_prompt: dict[int, int] = {}

    def limit(self, request: Request) -> int:
        """Return the reply limit to send with a request."""
        fitted = self._by_prompt.get(hash(request.prompt.text))
        # For a longer prompt an estimate gives away too much, so the server is left to count.
        if fitted is None and self._context and (left := self._estimate(request)) >= self._context // 2:
            fitted = left
        return min(filter(None, [request.reply_limit, self._ceiling, fitted]))

    def lower(self, request: Request, sent: int, complaint: Complaint) -> bool:
        """Take in a complaint about the limit `sent`, and return whether a lower one is worth trying."""
        if not complaint.is_too_long:
            if not _is_about_size(complaint) or sent <= _SMALLEST_CEILING:
                return False
            self._ceiling = min(self._ceiling or sent, sent // 2)
            return True
        left = self._longest_reply(request, sent, complaint.message)
        if left < _SMALLEST_REPLY:
            return False
        self._by_prompt[hash(request.prompt.text)] = left
        return True

    def _longest_reply(self, request: Request, sent: int, message: str) -> int:
        """Return how long a reply fits beside this prompt, by the figures in the server's message."""
        context, prompt, requested = (
            int(found[1]) if (found := pattern.search(message)) else None
            for pattern in (_CONTEXT, _PROMPT, _REQUESTED)
        )
        if requested:
            prompt = requested - sent
        if prompt is None and not re.search(
            rf"\b{sent} (output|in the|\w+ for the)|{_LIMIT.pattern}", message
        ):
            return 0  # The reply limit is no part of the trouble.
        self._context = context or self._context
        if context and prompt is not None and context - prompt < sent:
            return context - prompt
        if context and _SMALLEST_GUESS <= self._estimate(request) < sent:
            return self._estimate(request)
        half = min(sent, context or sent) // 2
        return half if half >= _SMALLEST_GUESS else 0

    def _estimate(self, request: Request) -> int:
        """Return the tokens left beside a prompt, with a margin for the chat template and the tokenizer."""
        unseen = len(str([request.schema, request.tools, [turn.calls for turn in request.prompt.turns]])) // 3
        return (self._context or 0) - int(1.3 * (request.prompt.tokens + unseen)) - 64
