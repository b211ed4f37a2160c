"""The reply limit to ask for. It is no higher than needed, since OpenAI counts it against its rate limit."""

import json
import re
from dataclasses import replace

from hardwon.core.text import estimate_tokens
from hardwon.models.messages import Request, Response
from hardwon.models.specs import ModelSpec

_SHORTEST = 256
_HEADROOM = 4
# A thinking budget may be a share of the reply limit, or have to fit inside it.
_DEPENDS_ON_THE_LIMIT = re.compile(r"think|reason|max_\w*tokens")


class ReplyLimits:
    """The longest reply that each role has had from one model, and the reply limit that follows from it."""

    def __init__(self, spec: ModelSpec) -> None:
        settings = json.dumps([spec.settings, spec.extra_body], default=str)
        chosen = spec.max_tokens or spec.instance is not None or _DEPENDS_ON_THE_LIMIT.search(settings)
        self._default = None if chosen or spec.is_program or spec.is_embedded else spec.profile.reply_tokens
        self._longest: dict[str, int] = {}

    def shortened(self, role: str, request: Request) -> Request:
        """Return the request with a lower reply limit, unless someone chose it or the role is still new.

        A reply that is cut off is paid for twice. So a model that works with tools, and may write a whole
        file after many short calls, keeps its limit. And a long prompt, which costs much to repeat and
        gains little from a short limit, gets at least its own length.
        """
        if request.reply_limit != self._default or role not in self._longest or request.tools:
            return request
        enough = max(_SHORTEST, _HEADROOM * self._longest[role], request.prompt.tokens)
        return replace(request, reply_limit=min(request.reply_limit, enough))

    def longest(self, role: str) -> int:
        """Return the tokens of the role's longest reply so far."""
        return self._longest.get(role, 0)

    def note(self, role: str, response: Response, sent: Request) -> None:
        """Count a reply. One that was cut off counts as its limit, so the next limit is four times that."""
        tokens = response.usage.output_tokens or estimate_tokens(response.text)
        self._longest[role] = max(self.longest(role), tokens, sent.reply_limit if response.unfinished else 0)


def lengthened(request: Request, spec: ModelSpec) -> Request | None:
    """Return the request with a higher reply limit, or None if someone chose its limit or no more fits."""
    profile = spec.profile
    by_default = spec.max_tokens is None and request.reply_limit == profile.reply_tokens
    limit = min(_HEADROOM * request.reply_limit, profile.context_tokens - request.prompt.tokens)
    return replace(request, reply_limit=limit) if by_default and limit > request.reply_limit else None


def was_cut_off(response: Response, sent: Request, asked: Request) -> bool:
    """Return whether a reply may have been cut off only because we `sent` a lower limit than was `asked`."""
    ran_out = bool(response.unfinished) or response.usage.output_tokens >= sent.reply_limit
    return ran_out and sent.reply_limit < asked.reply_limit
