"""When the next request may go to a provider: how many at once, how fast, and how long to wait for it."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from statistics import median

from hardwon.core.errors import CaseFault, Fault
from hardwon.core.text import count
from hardwon.models.messages import FailedRequest
from hardwon.models.rates import Load, MeasuredRate, StatedLimits, collecting_headers
from hardwon.runs.events import Event, Notice, Waiting

_LONGEST_BACKOFF = 60
_PATIENCE = 1200
"""Both are multiples of the first backoff: 30 seconds, and 10 minutes."""
_LONGEST_ASKED_WAIT = 300.0
_ROUNDS = {"retry": 5, "slow down": 9}
"""The fewest rounds of failures before we give up."""
_ROUNDS_OF_AN_OUTAGE = 3
_ATTEMPTS_OF_ONE_REQUEST = 8
_ATTEMPTS_AFTER_A_TIMEOUT = 3
_ATTEMPTS_WHEN_OVERLOADED = 25
"""These take about 10 minutes. An overloaded server turns requests away by chance, whatever they hold."""
_OVERLOADED = (503, 529)
_UNAVAILABLE = (502, 504, *_OVERLOADED)
_INTERNAL_ERROR = 500
_STAGGERED = 8
_SLOWER = 1.5
"""Replies that take this many times as long as before show that the server is queueing them."""
_ONE_REQUEST = Load()


class Concurrency:
    """How many requests may be under way. It doubles while replies stay as quick, and halves on a refusal."""

    def __init__(self, start: int, most: int) -> None:
        self.limit = start
        self.rises = start < most
        self._most = most
        self._reached = start
        self._was_full = False
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)
        self._quickest: dict[str, float] = {}

    def sent(self, under_way: int) -> None:
        """Count a request. A limit that is never reached says nothing about the server, and does not rise."""
        self._was_full |= 2 * under_way > self.limit

    def answered(self, role: str, seconds: float) -> None:
        """Count a reply. Each role is compared with itself, since their replies differ in length."""
        if self.limit < self._reached:
            self.limit += 1
        elif self.limit < self._most:
            (times := self._seconds[role]).append(seconds)
            if len(times) >= self.limit:
                usual = median(self._seconds.pop(role))
                self._quickest[role] = min(usual, self._quickest.get(role, usual))
                if self._was_full and usual <= _SLOWER * self._quickest[role]:
                    self.limit = self._reached = min(self._most, 2 * self.limit)
                self._was_full = False

    def fall(self, to: int) -> None:
        """Lower the limit. Each reply then gives one back."""
        self.limit = max(1, min(self.limit, to))
        self._seconds.clear()


@dataclass
class Attempts:
    """What one request has been through."""

    failed: int = 0
    outages: int = 0
    """How many of its failures were not rate limits."""
    alone: int = 0
    """How many of those in a row came after another request had been answered."""
    answered_before: int | None = None
    is_the_last: bool = False
    """Whether others have been answered, and none is left that could show if the provider is still up."""


class RateLimiter:
    """The queue in which all of a run's requests to one provider wait for their turn."""

    def __init__(
        self,
        name: str,
        concurrency: Concurrency,
        emit: Callable[[Event], None],
        backoff: float,
        *,
        patient: bool = True,
    ) -> None:
        """`backoff` is the first wait after a failure. Unless it is `patient`, no outage is waited out."""
        self.concurrency = concurrency
        self._name = name
        self._emit = emit
        self._backoff = backoff
        self._patient = patient
        self._stated, self._measured = StatedLimits(), MeasuredRate(backoff)
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()
        self._sent = self._sent_by_last_round = self._under_way = self._answered = 0
        self._rounds = 0
        """How often in a row the provider has failed. Requests that fail together count once."""
        self._last_sent = self._failing_since = self._last_round = self._told_at = -math.inf
        self._pause = (-math.inf, "")

    @property
    def counts_reply_limits(self) -> bool:
        """Whether a lower reply limit may let more requests through, by the headers or else by a 429."""
        return self._stated.count_reply_limits if self._stated.known else self._measured.known

    @asynccontextmanager
    async def turn(self, role: str = "", load: Load = _ONE_REQUEST) -> AsyncIterator[None]:
        """Wait until a request may go, and learn from how it ends. Pass a `FailedRequest` to `recover`."""
        async with self._queue:
            await self._until_allowed(load)
        sent_at = self._last_sent = _now()
        self._sent += 1
        self._under_way += 1
        self.concurrency.sent(self._under_way)
        self._measured.sent(sent_at)
        sent = self._stated.sent(load, sent_at)
        headers, blind = dict[str, str](), not self._stated.known
        try:
            with collecting_headers(headers):
                yield
        except FailedRequest as failure:
            self._stated.read(headers, sent_at, sent)
            if failure.timed_out:
                self.concurrency.fall(self.concurrency.limit // 2)  # Our own queue may have timed it out.
            elif failure.remedy == "retry":
                self._set_back(failure, sent_at)
            elif failure.remedy == "slow down":
                at_the_limit = self._measured.refused(sent_at)
                if at_the_limit or self._stated.allows_at(load)[0] > _now():
                    self._set_back(failure, sent_at)
                # Headers that we had not seen yet may explain a refusal. Otherwise they do not tell all.
                if at_the_limit and not (blind and self._stated.known):
                    self._measured.measure(sent_at, _now(), max(_now(), self._pause[0]))
            raise
        else:
            self._stated.read(headers, sent_at, sent)
            self._answered += 1
            self.concurrency.answered(role, _now() - sent_at)
            if sent_at >= self._failing_since:
                self._rounds = 0
        finally:
            self._under_way -= 1
            self._changed.set()

    async def recover(self, attempts: Attempts, failure: FailedRequest, subject: str) -> None:
        """Return when the request is worth another turn, or else raise the fault that `subject` has met."""
        attempts.failed += 1
        if failure.remedy == "retry":
            attempts.outages += 1
            others_pass = attempts.answered_before not in (None, self._answered)
            attempts.alone = attempts.alone + 1 if others_pass else 0
            attempts.answered_before = self._answered
        if fault := self._reason_to_give_up(attempts, failure):
            tried = f" after {count(attempts.failed, 'attempt')}" if attempts.failed > 1 else ""
            asked = f" It asks to wait {failure.wait:.0f} s." if failure.wait else ""
            hangs = (
                " It does not answer a tiny request either." if failure.timed_out and fault is Fault else ""
            )
            raise fault(f"{subject} failed{tried}: {failure}.{asked}{hangs}") from failure
        if failure.remedy == "retry" and self._pause[0] <= _now():
            seconds = self._backoff_after(attempts.outages)
            self._tell(seconds, "a request failed, and is tried again")
            await asyncio.sleep(seconds)
        elif failure.remedy == "slow down" and self._pause[0] <= _now():  # The others go on.
            seconds = failure.wait or self._backoff_after(attempts.failed)
            self._tell(seconds, "it is rate limited")
            await asyncio.sleep(seconds)

    def doubts(self, attempts: Attempts, failure: FailedRequest, *, at_once: bool = False) -> bool:
        """Whether a request keeps failing, with no other answered to show that the provider is up.

        With `at_once`, one failure is enough.
        """
        if failure.remedy != "retry" or not failure.arrived or attempts.answered_before != self._answered:
            return False
        if failure.timed_out:
            return attempts.outages >= _ATTEMPTS_AFTER_A_TIMEOUT - 1
        return self._patient and (at_once or attempts.outages >= _ROUNDS_OF_AN_OUTAGE)

    def _reason_to_give_up(self, attempts: Attempts, failure: FailedRequest) -> type[Fault] | None:
        if failure.remedy == "resend":
            return failure.fault if attempts.failed >= _ROUNDS["slow down"] else None
        if failure.remedy == "stop" or (failure.wait or 0) > _LONGEST_ASKED_WAIT:
            return failure.fault
        if failure.remedy == "retry":
            # Until something has answered, anything but "unavailable" is likelier to be a wrong setting.
            hopeful = self._patient and (self._answered or failure.status in _UNAVAILABLE)
            if failure.timed_out and attempts.alone:
                return failure.fault if attempts.outages >= _ATTEMPTS_AFTER_A_TIMEOUT else None
            if failure.timed_out:  # The server may hang, which a second probe has to confirm.
                return Fault if attempts.outages > _ATTEMPTS_AFTER_A_TIMEOUT else None
            if attempts.is_the_last and failure.status == _INTERNAL_ERROR:
                return CaseFault if attempts.outages >= _ATTEMPTS_OF_ONE_REQUEST else None
            if not hopeful:
                return failure.fault if max(attempts.outages, self._rounds) >= _ROUNDS["retry"] else None
            most = _ATTEMPTS_WHEN_OVERLOADED if failure.status in _OVERLOADED else _ATTEMPTS_OF_ONE_REQUEST
            if attempts.outages >= most and attempts.alone >= _ROUNDS_OF_AN_OUTAGE:
                return CaseFault
        lasting = _now() - self._failing_since >= _PATIENCE * self._backoff
        return failure.fault if lasting and self._rounds >= _ROUNDS[failure.remedy] else None

    def _set_back(self, failure: FailedRequest, sent_at: float) -> None:
        """Hold all requests back after a rate limit, or when the failures have become an outage."""
        now, limited = _now(), failure.remedy == "slow down"
        if new_round := sent_at >= self._last_round:
            if limited and self._sent > self._sent_by_last_round + 1:  # Others may be getting through.
                self._rounds = 0
            self._sent_by_last_round = self._sent
            self._failing_since = self._failing_since if self._rounds else now
            self._rounds, self._last_round = self._rounds + 1, now
        down = self._rounds >= _ROUNDS_OF_AN_OUTAGE
        if not (limited or down or failure.wait is not None) or (failure.wait or 0) > _LONGEST_ASKED_WAIT:
            return
        if new_round:
            self.concurrency.fall(1 if down else self.concurrency.limit // 2)
        backoff = self._backoff_after(self._rounds)
        seconds = max(failure.wait, backoff if down else 0) if failure.wait else backoff
        if seconds >= 2 and now >= self._pause[0]:
            self._emit(Notice(f"Waiting {seconds:.0f} s for {self._name}: {failure}."))
        if new_round or failure.wait is not None or now >= self._pause[0]:
            reason = "it is rate limited" if limited else "it is unavailable"
            self._pause = max(self._pause, (now + seconds, reason))

    async def _until_allowed(self, load: Load) -> None:
        while True:
            now = _now()
            stated, limit = self._stated.allows_at(load)
            seconds, reason = max(
                (self._pause[0] - now, self._pause[1]),
                (stated - now, f"keeping to its limit on {limit}"),
                (self._measured.next_at - now, "keeping to its rate limit"),
                (self._staggered_start() - now, ""),
            )
            if seconds <= 0 and self._under_way < self.concurrency.limit:
                return
            if seconds > 0 and reason:
                self._tell(seconds, reason)
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds if seconds > 0 else None):
                    await self._changed.wait()

    def _staggered_start(self) -> float:
        """Return when the next request may go, at the start or after the first refusal.

        If they go apart, a refusal can hold back the others.
        """
        starting = self._under_way and self.concurrency.rises and self._sent < _STAGGERED
        if (starting or self._measured.undecided) and not self._stated.known:
            return self._last_sent + self._backoff / 5
        return -math.inf

    def _backoff_after(self, failures: int) -> float:
        return self._backoff * min(2.0 ** min(failures - 1, 16), _LONGEST_BACKOFF)

    def _tell(self, seconds: float, reason: str) -> None:
        if _now() >= self._told_at + 1:
            self._told_at = _now()
            self._emit(Waiting(self._name, reason, seconds))


def _now() -> float:
    return asyncio.get_running_loop().time()
