"""Each key of `hardwon.toml` and each HARDWON_* variable of a release still has its effect."""

import json
import threading
from pathlib import Path

import pytest
from support.pins import RELEASED
from support.projects import write
from support.shell import run, run_json, write_cases
from support.world import tickets

import hardwon
from hardwon.models.specs import Catalogue

CASES = [{"input": "login one", "expected": "ok"}, {"input": "login two", "expected": "ok"}]
LISTED = [json.loads(file.read_text())["hardwon.toml"] for file in RELEASED.glob("*/settings.json")]
KEYS = sorted({key for listed in LISTED for key in listed["keys"]})


def evaluate(server, **options):
    return hardwon.evaluate(CASES, **server.options | options)


def sent(server, **options):
    hardwon.ask("Hello.", **server.options | options)
    return server.seen[-1]


def refusal(server, **options):
    with pytest.raises(hardwon.HardwonError) as caught:
        evaluate(server, **options)
    return str(caught.value)


def refusal_of_a_cluster():
    """In a process of its own, since Dask complains at exit about a client that never connected."""
    pytest.importorskip("distributed")
    return run("eval", write_cases(CASES), "--agent", "cmd:echo ok", expect=2).stderr


def kinds_of_events(server, **options):
    events = []
    evaluate(server, on_event=events.append, **options)
    return [event.kind for event in events]


def plan_of_a_solve(server):
    return run("solve", "Mend it.", "--check", "true", "--dry-run", *server.flags).stdout


def plan_of_learning(server):
    cases = [{"input": case["input"], "expected": case["expected"]} for case in tickets(train=100)]
    return run_json("learn", write_cases(cases), "--dry-run", *server.flags)["plan"]


def holds_out_most_cases(server):
    splits = plan_of_learning(server)["splits"]
    return splits["test"] > splits["train"] + splits["validation"]


def runs_two_cases_at_once(server):
    both = threading.Barrier(2, timeout=20)

    def agent(text):
        both.wait()
        return "ok"

    return evaluate(server, agent=agent).score == 1


def is_cut_short(server):
    try:
        return evaluate(server, agent="cmd:sleep 20; echo ok").score == 0
    except hardwon.Fault:
        return True


# For each key: a value, and what shows that it took effect. URL stands for the server's address.
EFFECTS = {
    "agent": ("cmd:echo mine", lambda server: evaluate(server).cases[0].output == "mine"),
    "api_key_env": ("HOUSE_KEY", lambda server: sent(server).headers["authorization"] == "Bearer made-up"),
    "base_url": ("URL/own", lambda server: "/own/" in sent(server, base_url=None).path),
    "cluster": ("unheard-of://scheduler", lambda server: "unheard-of" in refusal_of_a_cluster()),
    "instructions": ("Route it.", lambda server: sent(server).system == "Route it."),
    "jobs": (2, runs_two_cases_at_once),
    "max_calls": (1, lambda server: evaluate(server).n == 1),
    "max_cost": (2.5, lambda server: "price" in refusal(server)),
    "max_time": ("0.01s", lambda server: evaluate(server, agent="cmd:sleep 20").stopped),
    "max_tokens": (1, lambda server: evaluate(server).stopped),
    "model": ("openai:named", lambda server: sent(server, model=None).body["model"] == "named"),
    "playbook": ("other", lambda server: hardwon.Playbook.open().name == "other"),
    "redact": ("py:string:capwords", lambda server: evaluate(server).cases[0].input == "Login One"),
    "role": ("agent=openai:cast", lambda server: sent(server).body["model"] == "cast"),
    "sandbox": ("env OWN_SANDBOX=1", lambda server: "OWN_SANDBOX" in plan_of_a_solve(server)),
    "score": ("contains", lambda server: evaluate(server).scorer == "contains"),
    "seed": (7, lambda server: sent(server).body["seed"] == 7),
    "state": ("elsewhere", lambda server: hardwon.Playbook.open().state == Path("elsewhere").absolute()),
    "teacher": ("openai:tutor", lambda server: "openai:tutor" in json.dumps(plan_of_learning(server))),
    "test_share": (0.7, holds_out_most_cases),
    "timeout": ("0.01s", is_cut_short),
    "warn_at": (0.1, lambda server: "budget_warning" in kinds_of_events(server, max_calls=10)),
    "worker": ("cmd:own-worker", lambda server: "own-worker" in plan_of_a_solve(server)),
}
TESTED_APART = ("models", "otel")
# Each differs from the default.
PROFILE = {
    "context_tokens": 5000,
    "supports_tools": False,
    "supports_images": False,
    "strong": False,
    "concurrency": 3,
    "can_change": False,
}


def put(place, key, value, monkeypatch):
    if place == "variable":
        monkeypatch.setenv(f"HARDWON_{key.upper()}", str(value))
    else:
        write({"hardwon.toml": f"{key} = {json.dumps(value)}\n"})
        run("trust")


@pytest.fixture(autouse=True)
def _nothing_leaves_the_test(server, monkeypatch):
    """Should a setting be ignored, the defaults lead to this server too."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    monkeypatch.setenv("HOUSE_KEY", "made-up")


@pytest.mark.parametrize("place", ["file", "variable"])
@pytest.mark.parametrize("key", [key for key in KEYS if key not in TESTED_APART])
def test_a_setting_has_its_effect(server, monkeypatch, key, place):
    value, took_effect = EFFECTS[key]
    if key == "worker":
        monkeypatch.setenv("HARDWON_SANDBOX", "none")
    put(place, key, value.replace("URL", server.url) if key == "base_url" else value, monkeypatch)
    assert took_effect(server)


@pytest.mark.parametrize("place", ["file", "variable"])
def test_the_switch_for_tracing_is_read(server, monkeypatch, place):
    put(place, "otel", False, monkeypatch)
    assert evaluate(server).score == 1
    if place == "file":
        write({"hardwon.toml": 'otel = "perhaps"'})
    else:
        monkeypatch.setenv("HARDWON_OTEL", "perhaps")
    assert "perhaps" in refusal(server)


def test_a_key_may_have_dashes_and_roles_may_be_a_table(server):
    write({"hardwon.toml": 'max-calls = 1\nroles.agent = "openai:cast"\n'})
    run("trust")
    assert (evaluate(server).n, server.seen[0].body["model"]) == (1, "cast")


def test_each_field_of_a_models_table_has_its_effect(server):
    table = {
        "provider": '"openai"',
        "model": '"served"',
        "base_url": f'"{server.url}/own"',
        "api_key_env": '"HOUSE_KEY"',
        "headers": '{ X-Team = "support" }',
        "price": "{ input = 0.5, output = 1.5 }",
        "temperature": 0.2,
        "top_p": 0.9,
        "max_tokens": 2000,
        "extra_body": "{ top_k = 20 }",
        "settings": "{ presence_penalty = 0.5 }",
    }
    assert {field for listed in LISTED for field in listed["model"]} == table.keys() | PROFILE.keys()
    write({"hardwon.toml": "\n".join(["[models.house]", *(f"{key} = {table[key]}" for key in table)])})
    run("trust")
    assert hardwon.ask("Hello.", model="house").usage.cost > 0
    [seen] = server.seen
    assert seen.path == "/v1/own/chat/completions"
    assert (seen.headers["authorization"], seen.headers["x-team"]) == ("Bearer made-up", "support")
    body = {"model": "served", "temperature": 0.2, "top_p": 0.9, "max_tokens": 2000, "top_k": 20}
    assert seen.body.items() >= (body | {"presence_penalty": 0.5}).items()


@pytest.mark.parametrize("field", PROFILE)
def test_a_models_table_sets_each_field_of_its_profile(field):
    plain = {"provider": "openai", "model": "served"}
    catalogue = Catalogue({"plain": plain, "own": plain | {field: PROFILE[field]}})
    default, own = (getattr(catalogue.spec(name).profile, field) for name in ("plain", "own"))
    assert own == PROFILE[field] != default
