import asyncio
import threading
from pathlib import Path

import pytest
from support.server import Says
from support.shell import run
from support.world import tickets

import hardwon
from hardwon import BudgetExhausted, InputError
from hardwon.models.adjustments import RefusedSettings
from hardwon.models.clients import connect
from hardwon.models.provider import ProviderBackend
from hardwon.models.specs import Catalogue
from hardwon.store.database import Database

CASES = [{"input": f"case {n}", "expected": "ok"} for n in range(40)]


def test_our_count_equals_the_servers_with_unparsable_replies_in_parallel(server):
    server.reply = lambda seen: {"feedback": "", "score": 1} if len(seen.messages) > 2 else "not JSON"
    report = hardwon.evaluate(CASES, agent=str, score="judge:x", jobs=16, max_calls=51, **server.options)
    assert report.usage.calls == len(server.seen) == 51
    assert report.usage.tokens == server.tokens
    assert 0 < report.n < len(CASES)


def test_the_token_limit_holds_in_parallel_when_replies_take_all_they_may(server):
    server.reply = lambda seen: Says("word" * (seen.body["max_tokens"] - 1))
    report = hardwon.evaluate(CASES, jobs=16, max_tokens=30_000, **server.options)
    assert 29_000 < server.tokens <= 30_000
    assert "--max-tokens 30000" in report.stopped


def test_a_reply_cut_short_by_the_budget_is_no_failure_of_the_agent(server):
    server.reply = lambda seen: Says("o", "length")
    report = hardwon.evaluate(CASES, max_tokens=500, **server.options)
    assert (report.n, report.score) == (0, None)


def test_the_cost_limit_holds(server):
    table = (
        f'[models.m]\nbase_url = "{server.url}"\nmax_tokens = 20\nprice = {{ input = 1000, output = 1000 }}'
    )
    Path("hardwon.toml").write_text(table)
    run("trust")
    report = hardwon.evaluate(CASES, model="m", max_cost=0.2)
    assert 0.1 < report.usage.cost == pytest.approx(server.tokens / 1000)
    assert report.usage.cost <= 0.2


def test_an_unpriced_model_costs_an_unknown_amount(server):
    assert hardwon.ask("hi", **server.options).usage.cost is None
    with pytest.raises(InputError, match=r"needs a price.*--max-calls"):
        hardwon.ask("hi", max_cost=1, **server.options)
    assert len(server.seen) == 1


@pytest.mark.parametrize("name", ["openai:gpt-4o-mini", "anthropic:claude-haiku-4-5"])
def test_a_known_model_has_its_providers_price(name, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    spec = Catalogue().spec(name)
    assert connect(spec).client.max_retries == 0
    assert (
        0.0001
        < ProviderBackend(spec, RefusedSettings(Database(None), name), 1, print).price(1000, 1000)
        < 0.1
    )


def test_the_time_limit_ends_a_call_under_way(server):
    release = threading.Event()
    server.reply = lambda seen: release.wait(60) and "ok"
    with pytest.raises(BudgetExhausted, match="--max-time"):
        hardwon.ask("hi", max_time=1, **server.options)
    release.set()


def test_there_is_one_warning_at_eighty_percent(server):
    events = []
    hardwon.evaluate(CASES, max_calls=20, max_tokens=10**6, on_event=events.append, **server.options)
    assert [(e.limit, e.used, e.allowed) for e in events if e.kind == "budget_warning"] == [("calls", 16, 20)]


def test_a_hosted_model_has_a_default_cap(server, monkeypatch):
    monkeypatch.setattr("hardwon.run.DEFAULT_MAX_CALLS", 3)
    assert hardwon.evaluate(CASES, **server.options).n == len(server.seen) == 3


def test_the_plan_comes_first_and_a_cut_run_says_so(weak):
    events = []
    report = weak.learn(max_calls=22, on_event=lambda event: events.append((event, len(weak.server.seen))))
    plan, calls_before = next((event, calls) for event, calls in events if event.kind == "planned")
    assert (calls_before, plan.calls) == (0, 16 + 2 * 3 + 8 * 6 + 16 * 2)
    assert "may not fit the limit of 22 calls" in "".join(str(event) for event, _ in events)
    assert "--max-calls 22" in report.stopped
    assert (report.verdict, report.test, report.committed) == ("undecided", None, False)
    assert (
        {lesson.id for lesson in hardwon.Playbook.open().lessons() if not lesson.live}
        == set(report.added)
        != set()
    )


def test_a_misspelt_limit_is_not_ignored():
    with pytest.raises(TypeError, match="max_call"):
        asyncio.run(hardwon.alearn(tickets(), max_call=3))
