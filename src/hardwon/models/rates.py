"""How fast a server lets us send: what its headers say, and what its refusals show where it sends none."""

import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

_MINUTE = 60.0
_MARGIN = 0.03
"""How far we stay below a limit, since requests do not arrive as evenly as they leave."""
_SECONDS_IN = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART_OF_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|$)")
_HEADERS = [
    ("requests", "x-ratelimit-{}-requests"),
    ("reserved_tokens", "x-ratelimit-{}-tokens"),
    ("requests", "anthropic-ratelimit-requests-{}"),
    ("input_tokens", "anthropic-ratelimit-input-tokens-{}"),
    ("output_tokens", "anthropic-ratelimit-output-tokens-{}"),
]
"""The field of `Load` that each family of headers limits."""
_heard: ContextVar[dict[str, str]] = ContextVar("heard")


@contextmanager
def collecting_headers(headers: dict[str, str]) -> Iterator[None]:
    """Put the headers of the HTTP responses that arrive inside into `headers`."""
    token = _heard.set(headers)
    try:
        yield
    finally:
        _heard.reset(token)


async def report_headers(response: Any) -> None:
    """The HTTP clients' response hook, since pydantic-ai does not hand on the headers of a reply."""
    _heard.get({}).update(response.headers)


@dataclass(frozen=True)
class Load:
    """What requests take from a server's limits."""

    requests: int = 1
    input_tokens: int = 0
    output_tokens: int = 0
    """The likely size of the reply. Anthropic counts what the model writes."""
    reserved_tokens: int = 0
    """The prompt and the reply limit. OpenAI counts the limit, however short the reply is."""

    def __add__(self, other: "Load") -> "Load":
        return Load(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class _Bucket:
    """One limit, as it stood after the request that we sent at `at`."""

    size: float
    left: float
    full_after: float
    per_second: float
    at: float
    sent: int
    """How much we had sent by then, that request included."""

    def allows_at(self, needed: int, sent: int) -> float:
        """Return when the limit allows `needed` more, now that we have `sent` so much in all."""
        missing = sent - self.sent + min(needed, self.size) - self.left
        if missing <= 0:
            return -math.inf
        resets = math.ceil(missing / max(1, self.size - self.left))
        return self.at + min(missing / self.per_second, resets * self.full_after) * (1 + _MARGIN)


class StatedLimits:
    """The limits that a server states in its headers, less what we have sent since."""

    def __init__(self) -> None:
        self._sent = Load(0)
        self._last_sent = -math.inf
        self._buckets: dict[str, _Bucket] = {}

    @property
    def known(self) -> bool:
        """Whether the server has stated any limit."""
        return bool(self._buckets)

    @property
    def count_reply_limits(self) -> bool:
        """Whether one of them counts a request's whole reply limit."""
        return "reserved_tokens" in self._buckets

    def allows_at(self, load: Load) -> tuple[float, str]:
        """Return when the limits allow `load`, and whether `requests` or `tokens` decide that."""
        times = [
            (bucket.allows_at(getattr(load, name), getattr(self._sent, name)), name.rpartition("_")[2])
            for name, bucket in self._buckets.items()
        ]
        at, limit = max(times, default=(-math.inf, ""))
        # A longer wait is for a daily limit, and the server's own refusal says what to do about that.
        return min(at, self._last_sent + _MINUTE * (1 + _MARGIN)), limit

    def sent(self, load: Load, now: float) -> Load:
        """Count a request, and return all that has been sent."""
        for name, bucket in self._buckets.items():
            before, taken = getattr(self._sent, name), getattr(load, name)
            if now >= bucket.at + bucket.full_after + (before - bucket.sent) / bucket.per_second:
                # It is full, and has not gone on filling while we were idle.
                left, rate = max(0, bucket.size - taken), bucket.per_second
                self._buckets[name] = _Bucket(bucket.size, left, taken / rate, rate, now, before + taken)
        self._sent, self._last_sent = self._sent + load, now
        return self._sent

    def read(self, headers: Mapping[str, str], at: float, sent: Load) -> None:
        """Take in the response to the request that left at `at` and brought our total to `sent`."""
        for name, family in _HEADERS:
            earlier = self._buckets.get(name)
            if earlier and earlier.at > at:
                continue
            with suppress(KeyError, ValueError, TypeError, OverflowError):
                size, left = (float(headers[family.format(part)]) for part in ("limit", "remaining"))
                seconds, exact = _until(headers.get(family.format("reset"), "60s"), headers.get("date"))
                if not (0 < size < math.inf and 0 <= left <= size and 0 <= seconds < math.inf):
                    continue
                if not exact:
                    rate = max(size / _MINUTE, (size - left) / (seconds + 1))
                    seconds = (size - left) / rate
                elif seconds and left < size:
                    # What is left is rounded down, so the slowest refill that we have seen is the truest.
                    same = earlier and earlier.size == size
                    rate = min((size - left) / seconds, earlier.per_second if earlier and same else math.inf)
                else:
                    continue
                self._buckets[name] = _Bucket(size, left, seconds, rate, at, getattr(sent, name))


def _until(reset: str, date: str | None) -> tuple[float, bool]:
    """Return the seconds until a reset, and whether that is exact: `6m0s` is, but a time of day is not."""
    if "T" in reset:
        now = parsedate_to_datetime(date) if date else datetime.now(UTC)
        return (datetime.fromisoformat(reset) - now).total_seconds(), False
    parts = _PART_OF_DURATION.findall(reset)
    return sum(float(number) * _SECONDS_IN[unit or "s"] for number, unit in parts), True


class MeasuredRate:
    """Spaces requests at the rate that got through between the last two refusals.

    It starts a little below that rate and stays near it for a while. Then it rises ever faster, as TCP
    CUBIC does, so that a limit which has gone is soon forgotten.

    A busy server also refuses requests by chance, and slowing down is no remedy for that. So the spacing
    begins only once refusals come in a bunch, and ends if they go on although we have slowed down.
    """

    _PLATEAUS = (4, 8, 14, 20)
    """How many requests it takes to get back to the measured rate. The first measurements are rough."""
    _REMEMBERED = 5
    _BUNCHES = (2, 16)
    """How many more refusals than chance explains show a limit: at first, and once we have met chance."""
    _SHARE_BY_CHANCE = (0.12, 0.8)
    """The least and the most that we put down to chance."""
    _IN_VAIN = 1.5
    """How many times its best the measured gap may grow."""

    def __init__(self, usual_pause: float) -> None:
        self._usual_pause = usual_pause
        self._has_met_chance = False
        self._start_over(0)

    def _start_over(self, share_by_chance: float) -> None:
        least, most = self._SHARE_BY_CHANCE
        self._share_by_chance = min(max(least, share_by_chance), most)
        self._unexplained = 0.0
        """A cumulative sum of the refusals beyond that share."""
        self._best_gap, self._spaced = math.inf, 0
        self._accepted: deque[float] = deque()
        """When the requests of the last minutes left, apart from those that were refused."""
        self._gaps: deque[float] = deque(maxlen=self._REMEMBERED)
        """The mean time between accepted requests, in each of the last periods between two refusals."""
        self._last_sent = self._period_start = self._resumed = -math.inf
        self._refused_since, self._longest_pause = 0.0, self._usual_pause
        self._periods = self._run = 0

    @property
    def known(self) -> bool:
        """Whether a rate has been measured."""
        return bool(self._gaps)

    @property
    def undecided(self) -> bool:
        """Whether the next requests have yet to show if the first refusals were a limit or chance."""
        return self._unexplained > 0 and not (self.known or self._has_met_chance)

    @property
    def next_at(self) -> float:
        """The earliest time for the next request."""
        if not self._gaps:
            return -math.inf
        # A pause only ever makes a period look slower than the limit is, so the best one is the truest.
        # And an outage that answers with 429s must not slow us down without end.
        gap = min(*self._gaps, 2 * self._longest_pause)
        plateau = self._PLATEAUS[min(self._periods, len(self._PLATEAUS)) - 1]
        return self._last_sent + gap / (1 + _MARGIN * ((self._run / plateau) ** 3 - 1))

    def sent(self, now: float) -> None:
        """Count a request."""
        self._accepted.append(now)
        self._last_sent, self._run = now, self._run + 1
        self._has_met_chance |= self.undecided and self._unexplained <= self._share_by_chance
        self._unexplained = max(0, self._unexplained - self._share_by_chance)
        self._spaced += self.known
        while self._accepted[0] < now - 2 * _MINUTE:
            self._accepted.popleft()

    def refused(self, sent_at: float) -> bool:
        """Count a refusal, and return whether it shows a limit, as opposed to chance."""
        with suppress(ValueError):
            self._accepted.remove(sent_at)
        if self._periods > 1 and sent_at >= self._resumed:
            if self._run > self._PLATEAUS[0]:  # A gap that is refused at once was measured too short.
                self._best_gap = min(self._best_gap, *self._gaps)
            if self._has_slowed_in_vain():
                self._has_met_chance = True
                self._start_over(2 * self._periods / max(1, self._spaced))
        self._unexplained += 1
        return self.known or self._unexplained > self._BUNCHES[self._has_met_chance]

    def measure(self, sent_at: float, now: float, resume_at: float) -> None:
        """Measure the rate anew, since a request met the limit and nothing is sent until `resume_at`."""
        if sent_at >= self._resumed and (accepted := self._accepted_since(self._resumed)):
            # The first period had the server's whole burst, and a quick refusal shows that we were too fast.
            quick = self._periods > 1 and len(accepted) < self._PLATEAUS[0]
            if self._periods == 1 or (quick and len(self._gaps) > 1):
                self._gaps.popleft()
            self._refused_since = now
            self._periods += 1
            if not quick:  # Otherwise the last period goes on, since a few requests measure nothing.
                self._period_start = self._resumed
                self._gaps.append(math.inf)
        self._resumed, self._run = resume_at, 0
        if self._gaps and (accepted := self._accepted_since(self._period_start)):
            self._longest_pause = max(self._longest_pause, resume_at - self._refused_since)
            period = resume_at - accepted[0]
            # A short pause is mostly rounding, since servers ask for whole seconds.
            rounding = min(resume_at - self._refused_since, 1, 0.1 * period) if self._periods > 1 else 0
            self._gaps[-1] = (period - rounding) / len(accepted)

    def _has_slowed_in_vain(self) -> bool:
        """Under a real limit the measured gap settles, and most periods last longer than a few requests."""
        always_quick = self._periods > self._REMEMBERED and self._spaced < self._PLATEAUS[0] * self._periods
        return always_quick or self._gaps[-1] > self._IN_VAIN * self._best_gap

    def _accepted_since(self, start: float) -> list[float]:
        return [at for at in self._accepted if at >= start]
