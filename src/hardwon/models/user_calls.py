"""Waiting out the rate limits and outages that a user's own agent or scorer meets."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Protocol, TypeVar

from hardwon.core.errors import CaseFault, Fault
from hardwon.core.text import one_line
from hardwon.models import connection
from hardwon.models.limiter import Attempts, Concurrency, RateLimiter
from hardwon.models.messages import FailedRequest
from hardwon.models.user_errors import sort_user_error
from hardwon.runs.events import Event
from hardwon.user_code import describe

Result = TypeVar("Result")


class OtherCases(Protocol):
    """The cases that wait behind the one under way.

    The user's code cannot be sent a tiny request, so another case has to show whether its provider is up.
    """

    @property
    def any_answered(self) -> bool:
        """Whether a case of this run has got through, even before a resume."""

    async def run_next(self) -> bool:
        """Run the next one to its end, or return False if none is left."""


other_cases: ContextVar[OtherCases | None] = ContextVar("other_cases", default=None)


class UserCalls:
    """A run's calls of the user's own code, with a queue for each role's provider."""

    def __init__(self, jobs: int | None, emit: Callable[[Event], None]) -> None:
        self._most = jobs or 1024  # How many start at once is the caller's business, until one is refused.
        self._emit = emit
        self._limiters: dict[str, RateLimiter] = {}
        self._giving_way = 0

    async def patiently(self, role: str, call: Callable[[], Awaitable[Result]]) -> Result:
        """Return the result of `call`, which is made again after a `Fault` whose cause will pass."""
        if role not in self._limiters:
            at_once = Concurrency(self._most, self._most)
            name = f"the {role}'s provider"
            self._limiters[role] = RateLimiter(name, at_once, self._emit, connection.BACKOFF)
        limiter, attempts = self._limiters[role], Attempts()
        while True:
            try:
                async with limiter.turn():
                    try:
                        return await call()
                    except Fault as fault:
                        if (failure := _passing(fault)) is None:
                            raise
                        raise failure from fault
            except FailedRequest as failure:
                await limiter.recover(attempts, failure, f"The {role}'s provider")
                await self._give_way(limiter, attempts, failure)

    async def _give_way(self, limiter: RateLimiter, attempts: Attempts, failure: FailedRequest) -> None:
        """Let other cases go ahead of one that keeps failing, until the provider has answered one."""
        others, at_once = other_cases.get(), self._giving_way > 0
        self._giving_way += 1
        try:
            while others and limiter.doubts(attempts, failure, at_once=at_once):
                if not await others.run_next():
                    attempts.is_the_last = others.any_answered
                    return
        finally:
            self._giving_way -= 1


def _passing(fault: Fault) -> FailedRequest | None:
    """Return the rate limit or the outage behind a fault. One that the user's code raised has neither."""
    cause = fault.__cause__
    if cause is None or isinstance(fault, CaseFault):
        return None
    if isinstance(cause, FailedRequest):
        return cause if cause.remedy != "stop" else None
    failure = sort_user_error(cause)
    if failure is None or failure.remedy == "stop":
        return None
    said = one_line(describe(cause), 600).rstrip(".")
    return FailedRequest(said, failure.remedy, wait=failure.wait, status=failure.status)
