"""Under a limit on tokens or cost, the search leaves enough for the test."""

from pathlib import Path

import pytest
from support.server import Refuses, Says
from support.shell import run
from support.world import copies_an_example, tickets

import hardwon

CASES = tickets(train=24, validation=24, test=16)
TESTED = {case["input"] for case in CASES if case["split"] == "test"}


@pytest.fixture
def learn(world):
    world.agent = copies_an_example

    def learn(playbook="default", **options):
        events = []
        report = world.learn(CASES, playbook=playbook, on_event=events.append, jobs=4, **options)
        return report, "\n".join(map(str, events))

    return learn


@pytest.mark.parametrize("share", [0.3, 0.5, 0.8])
def test_a_run_that_cannot_afford_its_whole_search_still_ends_with_a_verdict(learn, share):
    whole, log = learn("whole")
    assert "ends early, so that" not in log
    report, log = learn(max_tokens=(limit := int(share * whole.usage.tokens)))
    assert (report.stopped, report.committed) == (None, True)
    assert report.usage.tokens <= limit
    assert "ends early, so that the budget still pays for the test" in log


def test_a_limit_that_is_ample_changes_nothing(learn):
    (whole, _), (limited, log) = learn("whole"), learn(max_tokens=10**7)
    assert (limited.usage.tokens, limited.candidates) == (whole.usage.tokens, whole.candidates)
    assert "ends early, so that" not in log


def test_the_reserve_follows_what_answers_really_cost(learn, world):
    """A model that reasons spends far more than its prompt shows, and its price counts."""
    usage = {"prompt_tokens": 200, "completion_tokens": 3000, "total_tokens": 3200}
    world.agent = lambda seen: Says(copies_an_example(seen), usage=usage)
    price = "price = { input = 1, output = 10 }"
    Path("hardwon.toml").write_text(f'[models.paid]\nbase_url = "{world.server.url}"\n{price}')
    run("trust")
    report, _ = learn(max_cost=2.0, model="paid", base_url=None)
    assert (report.stopped, report.committed) == (None, True)
    assert 1.5 < report.usage.cost <= 2.0


def test_a_limit_too_small_for_any_test_stops_the_run_and_leaves_the_test_cases_unused(learn, world):
    report, _ = learn(max_tokens=600)
    assert "reached --max-tokens 600" in report.stopped
    assert not {seen.last for seen in world.server.seen} & TESTED
    assert learn(resume=report.run)[0].committed


def test_a_run_that_has_nothing_to_test_when_its_reserve_begins_can_be_resumed(learn, world):
    report, _ = learn(max_tokens=9000, strategies=["lessons"], batch_size=24)
    assert "had only its reserve left of --max-tokens 9000" in report.stopped
    assert not {seen.last for seen in world.server.seen} & TESTED


def test_a_run_that_fails_in_its_test_resumes_with_the_same_candidate(learn, world):
    limit = learn("whole")[0].usage.tokens // 2
    expected, _ = learn("uninterrupted", max_tokens=limit)
    world.agent = lambda seen: Refuses(401) if seen.last == max(TESTED) else copies_an_example(seen)
    with pytest.raises(hardwon.Fault) as fault:
        learn(max_tokens=limit)
    world.agent = copies_an_example
    world.server.seen.clear()
    report, _ = learn(resume=fault.value.run)
    assert (report.committed, report.candidates) == (True, expected.candidates)
    assert {seen.last for seen in world.server.seen} <= TESTED


def test_answers_that_an_earlier_run_paid_for_do_not_make_the_test_look_free(learn, world):
    usage = {"prompt_tokens": 200, "completion_tokens": 3000, "total_tokens": 3200}
    world.agent = lambda seen: Says(copies_an_example(seen), usage=usage)
    hardwon.evaluate(CASES, instructions="Route it.", **world.server.options)
    report, _ = learn(max_tokens=50 * 3200)
    assert report.reused
    assert (report.stopped, report.committed) == (None, True)
