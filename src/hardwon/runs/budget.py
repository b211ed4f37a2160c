"""One budget per run, shared by parallel work and reserved before each call."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, replace

from hardwon.config import Config
from hardwon.core.errors import BudgetExhausted, ReserveReached
from hardwon.core.usage import NOTHING, Usage
from hardwon.runs.events import BudgetWarning, Event

_SHORTEST_REPLY = 16


@dataclass(frozen=True)
class Limits:
    """The most that a run may use. None is no limit, and a resumed run counts what it spent before."""

    calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    time: float | None = None
    warn_at: float = Config.warn_at.default

    @property
    def on_spending(self) -> bool:
        """Whether tokens or cost are limited."""
        return self.tokens is not None or self.cost is not None


class Budget:
    """What a run has spent and may still spend. `save` stores each expense, by role."""

    def __init__(
        self,
        limits: Limits,
        emit: Callable[[Event], None],
        save: Callable[[str, Usage], None],
        spent: Usage,
        seconds: float,
    ) -> None:
        self.limits = limits
        self.spent = NOTHING
        self.unmetered = False
        """Whether an agent ran that may have spent without saying so."""
        self.watch: Callable[[Usage], None] | None = None
        """Is told, whenever it grows, what has been spent together with the calls that are under way."""
        self._under_way: list[Usage] = []
        self._save = save
        self._emit = emit
        self._known = NOTHING  # Like `spent`, but an unknown cost leaves the known part standing.
        self._started = time.monotonic() - seconds
        self._held: list[Usage] = []
        self._settled = asyncio.Event()
        self._warned = False
        self._least_reported = NOTHING
        self._usable = limits
        self._reserve: Callable[[], Usage | None] = lambda: None
        self._add(spent)

    @property
    def usage(self) -> Usage:
        """What has been spent. The cost is unknown if only an agent ran that reports nothing."""
        return Usage() if self.unmetered and not self.spent.calls else self.spent

    @property
    def seconds(self) -> float:
        """How long the run has run, over all its attempts."""
        return time.monotonic() - self._started

    @asynccontextmanager
    async def reserve(self, worst_case: Callable[[int], Usage], reply_limit: int) -> AsyncIterator[int]:
        """Hold the most that a call could use, and yield the reply limit that the budget can afford.

        While other calls hold what this one needs, it waits: they usually use far less than they hold.
        """
        while limit := self._passed_by(worst_case(reply_limit)):
            if self._held:
                await self._until_one_settles()
            elif reply_limit > _SHORTEST_REPLY:
                reply_limit = max(_SHORTEST_REPLY, reply_limit * 3 // 4)
            else:
                raise self.exhausted(limit)
        with self._holding(worst_case(reply_limit)):
            yield reply_limit

    @asynccontextmanager
    async def set_aside(self, share: float) -> AsyncIterator[Limits]:
        """Hold a share of what is left, for work that keeps to the yielded limits somewhere else."""
        while True:
            left = self.left()
            part = replace(
                left,
                calls=left.calls and math.ceil(left.calls * share),
                tokens=left.tokens and math.ceil(left.tokens * share),
                cost=left.cost and left.cost * share,
            )
            hold = Usage(part.calls or 0, part.tokens or 0, 0, part.cost)
            if not self._held or not self._passed_by(hold):
                break
            await self._until_one_settles()
        with self._holding(hold):
            yield part

    def spend(self, role: str, usage: Usage) -> None:
        """Count what a role has used."""
        self._save(role, usage)
        self._add(Usage.of_roles({role: replace(usage, by_role={})}))
        self._tell_watcher()
        self._warn_once()

    @contextmanager
    def under_way(self, role: str, prompt: Callable[[], Usage]) -> Iterator[None]:
        """Inside, a call is with its server, which charges for its prompt even if this process is lost."""
        if self.watch is None:
            yield
            return
        self._under_way.append(call := Usage.of_roles({role: prompt()}))
        try:
            self._tell_watcher()
            yield
        finally:
            self._under_way = [other for other in self._under_way if other is not call]

    @contextmanager
    def holding_back(self, share: float) -> Iterator[None]:
        """Inside, the budget runs out while `share` of each limit, and at least one call, is left."""
        limits, rest = self.limits, 1 - share
        self._usable = replace(
            limits,
            calls=limits.calls and int(limits.calls * rest),
            tokens=limits.tokens and int(limits.tokens * rest),
            cost=limits.cost and limits.cost * rest,
            time=limits.time and limits.time * rest,
        )
        try:
            yield
        finally:
            self._usable = limits

    @contextmanager
    def reserving(self, reserve: Callable[[], Usage | None]) -> Iterator[None]:
        """Inside, work ends with `ReserveReached` when only the tokens or the cost of `reserve` are left.

        That holds for a reserve of nothing too, since the later work is then free. None is no reserve.
        """
        outer, self._reserve = self._reserve, reserve
        try:
            yield
        finally:
            self._reserve = outer

    def left(self) -> Limits:
        """Return the limits for a run that goes on from this one."""
        limits, used = self.limits, self._known + (self._reserve() or NOTHING)
        return replace(
            limits,
            calls=limits.calls and max(0, limits.calls - used.calls),
            tokens=limits.tokens and max(0, limits.tokens - used.tokens),
            cost=limits.cost and max(0.0, limits.cost - (used.cost or 0)),
            time=limits.time and max(0.0, limits.time - self.seconds),
        )

    def check(self) -> None:
        """Stop before an outside agent's next case, whose use is known only afterwards."""
        if limit := self._passed_by(self._least_reported, count_held=False):
            raise self.exhausted(limit)

    def expect_reports(self) -> None:
        """The outside agent reports what it uses, so each further case will take at least one call."""
        self._least_reported = Usage(calls=1)

    @asynccontextmanager
    async def on_time(self) -> AsyncIterator[None]:
        """Cancel the work inside when the run's time is up."""
        if (allowed := self._usable.time) is None:
            yield
            return
        self._warn_once()
        if self.seconds >= allowed:
            raise self.exhausted("time")
        try:
            async with asyncio.timeout(allowed - self.seconds) as deadline:
                yield
        except TimeoutError:
            if deadline.expired():
                raise self.exhausted("time") from None
            raise

    def exhausted(self, limit: str | None = None) -> BudgetExhausted:
        """Return the error for `limit`, by default for the limit that is nearest."""
        reserve = self._reserve()
        limit = limit or max(self._shares(reserve or NOTHING), key=lambda share: share[1] / share[2])[0]
        allowed, reserved = getattr(self.limits, limit), reserve is not None and limit in ("tokens", "cost")
        how = "reached" if self._usable is self.limits and not reserved else "had only its reserve left of"
        error = ReserveReached if reserved else BudgetExhausted
        return error(f"The budget ran out: the run {how} --max-{limit} {allowed:.10g}.")

    @contextmanager
    def _holding(self, hold: Usage) -> Iterator[None]:
        self._held.append(hold)
        try:
            yield
        finally:
            self._held.remove(hold)
            self._settled.set()

    async def _until_one_settles(self) -> None:
        self._settled.clear()
        await self._settled.wait()

    def _tell_watcher(self) -> None:
        if self.watch:
            self.watch(sum(self._under_way, self.spent))

    def _add(self, usage: Usage) -> None:
        self.spent += usage
        self._known += _priced(replace(usage, by_role={}))

    def _passed_by(self, usage: Usage, *, count_held: bool = True) -> str | None:
        total = sum(map(_priced, [usage, *self._held] if count_held else [usage]), self._known)
        total += self._reserve() or NOTHING
        for name in ("calls", "tokens", "cost"):
            allowed = getattr(self._usable, name)
            if allowed is not None and getattr(total, name) > allowed:
                return name
        return None

    def _shares(self, reserve: Usage = NOTHING) -> list[tuple[str, float, float]]:
        known = self._known + reserve
        used = {"calls": known.calls, "tokens": known.tokens, "cost": known.cost or 0.0, "time": self.seconds}
        return [(name, used[name], allowed) for name in used if (allowed := getattr(self.limits, name))]

    def _warn_once(self) -> None:
        for name, used, allowed in self._shares():
            if not self._warned and used / allowed >= self.limits.warn_at:
                self._warned = True
                self._emit(BudgetWarning(name, used, allowed))


def _priced(usage: Usage) -> Usage:
    return replace(usage, cost=0.0) if usage.cost is None else usage
