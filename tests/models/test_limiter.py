"""The rate limiter against simulated providers, on a clock that skips every wait."""

import asyncio
import math
import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from hardwon.core.errors import CaseFault, Fault
from hardwon.core.tasks import parallel_map
from hardwon.models.limiter import Attempts, Concurrency, RateLimiter
from hardwon.models.messages import FailedRequest
from hardwon.models.rates import Load, StatedLimits, report_headers


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__()
        self.now, select = 0.0, self._selector.select

        def skip(seconds):
            self.now += (seconds or 0) + 1e-6
            return select(0)

        self._selector.select = skip

    def time(self):
        return self.now


def now():
    return asyncio.get_running_loop().time()


@dataclass
class Played:
    seconds: float = 0
    failures: int = 0
    most_at_once: int = 0
    given_up: dict = field(default_factory=dict)
    events: list = field(default_factory=list)


def play(provider, requests):
    played, under_way = Played(), set()
    limiter = RateLimiter("m", Concurrency(8, 64), played.events.append, 0.5)

    async def send(number):
        attempts = Attempts()
        while True:
            try:
                async with limiter.turn():
                    under_way.add(number)
                    played.most_at_once = max(played.most_at_once, len(under_way))
                    return await provider(number)
            except FailedRequest as failure:
                played.failures += 1
                under_way.remove(number)
                try:
                    await limiter.recover(attempts, failure, "m")
                except CaseFault as fault:
                    played.given_up[number] = fault
                    return None
            finally:
                under_way.discard(number)
                played.seconds = now()

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        try:
            runner.run(parallel_map(send, range(requests), lambda: limiter.concurrency.limit))
        except Fault as fault:
            played.given_up["run"] = fault
    return played


def bucket(per_second, size, *, headers):
    left, at, chance = size, 0, random.Random(0)

    async def provider(_):
        nonlocal left, at
        await asyncio.sleep(chance.uniform(0.01, 0.02))
        left, at = min(size, left + (now() - at) * per_second), now()
        left -= (accepted := left >= 1)
        said = {"limit": size, "remaining": int(left), "reset": f"{(size - left) / per_second:.3f}s"}
        if headers:
            named = {f"x-ratelimit-{part}-requests": str(value) for part, value in said.items()}
            await report_headers(SimpleNamespace(headers=named))
        if not accepted:
            raise FailedRequest("limited", "slow down", wait=math.ceil((1 - left) / per_second))
        await asyncio.sleep(chance.uniform(0.2, 0.6))

    return provider


@pytest.mark.parametrize("headers", [True, False])
@pytest.mark.parametrize(("per_second", "size"), [(1, 1), (1, 60), (10, 10)])
def test_a_steady_limit_is_nearly_used_up_and_seldom_hit(per_second, size, headers):
    played = play(bucket(per_second, size, headers=headers), 300)
    assert not played.given_up
    assert (300 - size) / per_second / played.seconds >= 0.85
    assert played.failures < (10 if headers else 30)
    assert any(event.kind == "waiting" and "limit" in event.reason for event in played.events)


def test_a_limit_for_each_minute_is_learned_from_the_waits_that_it_asks_for():
    taken = {}

    async def provider(_):
        minute, second = divmod(now() + 20, 60)
        taken[minute] = taken.get(minute, 0) + 1
        if taken[minute] > 10:
            raise FailedRequest("limited", "slow down", wait=int(60 - second))
        await asyncio.sleep(2)

    played = play(provider, 200)
    assert (played.given_up, played.failures < 20, played.seconds < 19 * 60 / 0.85) == ({}, True, True)


def test_concurrency_rises_only_while_the_server_keeps_up():
    one_slot = asyncio.Lock()

    async def queueing(_):
        async with one_slot:
            await asyncio.sleep(1)

    assert play(lambda _: asyncio.sleep(1), 500).most_at_once == 64
    assert play(queueing, 500).most_at_once <= 16


def test_concurrency_falls_to_what_a_server_takes_at_once():
    busy = set()

    async def provider(number):
        if len(busy) == 3:
            raise FailedRequest("too many at once", "slow down")
        busy.add(number)
        await asyncio.sleep(2)
        busy.remove(number)

    played = play(provider, 300)
    assert (played.given_up, played.failures < 30, played.seconds < 200 / 0.7) == ({}, True, True)


@pytest.mark.parametrize(("share", "slower"), [(0.05, 1.5), (0.1, 3), (0.2, 8)])
@pytest.mark.parametrize("seed", range(3))
def test_refusals_by_chance_slow_a_run_little(share, slower, seed):
    def refusing(share):
        chance = random.Random(seed)

        async def provider(_):
            await asyncio.sleep(0.02)
            if chance.random() < share:
                raise FailedRequest("busy", "slow down", wait=1)
            await asyncio.sleep(chance.uniform(0.5, 1.5))

        return provider

    played = play(refusing(share), 600)
    assert not played.given_up
    assert played.seconds < slower * play(refusing(0), 600).seconds


def test_a_limit_is_found_among_refusals_by_chance():
    chance, limited = random.Random(0), bucket(2, 20, headers=False)

    async def provider(number):
        if chance.random() < 0.05:
            raise FailedRequest("busy", "slow down")
        await limited(number)

    played = play(provider, 400)
    assert (played.given_up, played.failures < 50, played.seconds < 190 / 0.8) == ({}, True, True)


def down(start, end, **how):
    async def provider(_):
        await asyncio.sleep(0.1)
        if start <= now() < end:
            raise FailedRequest("down", "retry", **how)
        await asyncio.sleep(1)

    return provider


@pytest.mark.parametrize("outage", [down(5, 305, arrived=False), down(0, 300, status=529)])
def test_an_outage_of_minutes_is_waited_out_visibly_and_with_few_requests(outage):
    played = play(outage, 200)
    assert (played.given_up, played.failures < 120, played.seconds < 360) == ({}, True, True)
    assert {"Waiting 30 s for m: down.", "Waiting 30 s for m: it is unavailable."} <= {
        *map(str, played.events)
    }


def test_an_outage_that_lasts_stops_the_run_after_ten_minutes():
    played = play(down(5, math.inf, status=503), 200)
    assert (list(played.given_up), 600 < played.seconds < 660) == (["run"], True)


@pytest.mark.parametrize("how", [{"arrived": False}, {"status": 500}, {}])
def test_an_address_that_has_never_answered_fails_within_seconds(how):
    played = play(down(0, math.inf, **how), 200)
    assert (list(played.given_up), played.seconds < 15) == (["run"], True)


def test_a_request_that_always_fails_among_others_costs_only_itself():
    async def provider(number):
        await asyncio.sleep(10)
        if number == 20:
            raise FailedRequest("HTTP 500", "retry", status=500)

    assert list(play(provider, 2000).given_up) == [20]


def test_an_overloaded_server_that_turns_most_requests_away_costs_no_case():
    chance = random.Random(0)

    async def provider(_):
        await asyncio.sleep(1)
        if chance.random() < 0.6:
            raise FailedRequest("overloaded", "retry", status=529)

    assert not play(provider, 300).given_up


@pytest.mark.parametrize(
    ("family", "reset", "load"),
    [
        ("x-ratelimit-{}-tokens", "1m0s", Load(reserved_tokens=1000)),
        ("x-ratelimit-{}-tokens", "60000ms", Load(reserved_tokens=1000)),
        ("anthropic-ratelimit-input-tokens-{}", "2030-01-01T00:01:00Z", Load(input_tokens=1000)),
        ("anthropic-ratelimit-output-tokens-{}", "2030-01-01T00:01:00Z", Load(output_tokens=1000)),
    ],
)
def test_headers_say_when_there_is_room(family, reset, load):
    limits, said = StatedLimits(), {"limit": "6000", "remaining": "0", "reset": reset}
    headers = {family.format(part): value for part, value in said.items()}
    limits.read(headers | {"date": "Tue, 01 Jan 2030 00:00:00 GMT"}, 0, limits.sent(Load(), 0))
    assert limits.allows_at(load) == (pytest.approx(10, rel=0.05), "tokens")


@pytest.mark.parametrize("part", ["limit", "remaining", "reset"])
@pytest.mark.parametrize("value", ["", "soon", "nan", "inf", "Tomorrow", "2030-01-01T00:00:00"])
def test_headers_that_make_no_sense_are_ignored(part, value):
    limits, said = StatedLimits(), {"limit": "60", "remaining": "0", "reset": "60s", part: value}
    limits.read({f"x-ratelimit-{name}-requests": text for name, text in said.items()}, 0, Load())
    assert not limits.known
