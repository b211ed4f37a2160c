import asyncio
import re
import socket
import threading
from pathlib import Path

import httpx2
import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from support.server import HANGS_UP, Refuses, Says, in_turn
from support.shell import run

import hardwon
from hardwon import Fault, InputError
from hardwon.config import Config
from hardwon.models.messages import Prompt, Turn
from hardwon.models.model import Sampling
from hardwon.models.roles import resolve_models
from hardwon.models.specs import Catalogue
from hardwon.run import RunPlan, open_playbook, start_run

CASES = [{"input": f"case {n}", "expected": "ok"} for n in range(12)]
GRADE = {"feedback": "fine", "score": 0.5}


@pytest.fixture(params=["openai:fake", "openai-responses:fake", "anthropic:claude-haiku-4-5", "ollama:fake"])
def model(request, server):
    return {"model": request.param, "base_url": server.url}


def judged(options):
    return hardwon.evaluate(CASES[:1], agent=str, score="judge:Be right.", **options)


def test_every_protocol_gives_text_and_typed_replies(server, model):
    server.reply = in_turn("hello", GRADE)
    answer = hardwon.ask("hi", instructions="Be kind.", **model)
    assert (answer.output, answer.usage.calls, answer.usage.tokens) == ("hello", 1, server.tokens)
    assert (server.seen[0].system, server.seen[0].last) == ("Be kind.", "hi")
    assert judged(model).score == 0.5


def test_an_environment_key_never_goes_to_another_server(server, model, monkeypatch):
    for name in (
        "OPENAI_API_KEY",
        "OPENAI_ORG_ID",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "OLLAMA_API_KEY",
    ):
        monkeypatch.setenv(name, "private")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway-Key: private")
    hardwon.ask("hi", **model)
    monkeypatch.setenv(f"{re.split('[:-]', model['model'])[0].upper()}_BASE_URL", server.url)
    hardwon.ask("hi", model=model["model"])
    assert "private" not in str([seen.headers for seen in server.seen])
    monkeypatch.setenv("MINE", "named")
    hardwon.ask("hi", api_key_env="MINE", **model)
    assert "named" in str(server.seen[2].headers)


def test_the_usual_key_goes_to_its_own_provider(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    assert Catalogue().spec("openai:x").api_key() == "private"
    assert Catalogue(base_url="https://api.openai.com/v1").spec("openai:x").api_key() == "private"
    assert Catalogue(base_url="https://api.openai.com.example/v1").spec("openai:x").api_key() is None


def test_a_remembered_key_does_not_follow_a_new_address(world, monkeypatch):
    monkeypatch.setenv("MINE", "named")
    world.learn(api_key_env="MINE")
    hardwon.ask("login")
    assert "named" in str(world.server.seen[-1].headers)
    hardwon.ask("login", base_url=world.server.url + "/other")
    assert "named" not in str(world.server.seen[-1].headers)


def test_a_key_in_the_environment_does_not_choose_the_model(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "private")
    assert "Model: local" in run("ask", "hi", "--dry-run").stdout


@pytest.mark.parametrize("cut", [Says("The answer is", "length"), Says("<think>it must be ok")])
def test_a_cut_off_reply_is_never_an_answer(server, model, cut):
    server.reply = in_turn(cut)
    with pytest.raises(Fault, match="not used"):
        hardwon.ask("hi", **model)
    case = hardwon.evaluate(CASES[:1], score="contains", **model).cases[0]
    assert (case.score, case.output) == (0, None)


@pytest.mark.parametrize("reply", ["<think>no</think>ok", "no</think>\nok"])
def test_thinking_is_left_out_of_the_answer(server, model, reply):
    server.reply = in_turn(reply)
    assert hardwon.ask("hi", **model).output == "ok"


def test_typed_replies_fall_back_from_schema_to_tool_to_prompt(server):
    def only(allowed):
        def reply(seen):
            refused = [name for name in ("response_format", "tools") if name in seen.body and name != allowed]
            return Refuses(400, f"{refused[0]} is not supported") if refused else GRADE

        return reply

    for allowed, requests in (("response_format", 1), ("tools", 2), (None, 2), (None, 1)):
        server.reply, server.seen = only(allowed), []
        assert judged(server.options | {"reuse": False}).score == 0.5
        assert len(server.seen) == requests
    assert '\\"feedback\\": {' in server.seen[-1].text


@pytest.mark.parametrize(
    "complaint",
    [
        "Invalid schema for {field}: 'oneOf' is not permitted.",
        "{field}.schema: 'minimum' is not supported",
        "Failed to parse grammar",
    ],
)
def test_one_bad_schema_does_not_turn_schemas_off_for_other_requests(server, complaint):
    def reply(seen):
        fields = [name for name in ("response_format", "tools") if "broken" in str(seen.body.get(name))]
        is_refused = fields and ("{field}" in complaint or fields == ["response_format"])
        return Refuses(400, complaint.format(field=fields[0])) if is_refused else "{}"

    async def ask_for(*fields):
        config, playbook = open_playbook(Config("eval", server.options))
        async with start_run(config, playbook, RunPlan(resolve_models(config, ["agent"], ["agent"]))) as run:
            for number, field in enumerate(fields):
                prompt = Prompt("", (Turn("user", f"Question {number}"),))
                schema = {"type": "object", "properties": {field: {"type": "string"}}}
                await run.models["agent"].respond(prompt, Sampling(), schema=schema)

    server.reply = reply
    asyncio.run(ask_for("broken", "broken", "sound"))
    assert ["response_format" in seen.body for seen in server.seen if seen.last != "Question 0"] == [
        False,
        True,
    ]
    asyncio.run(ask_for("sound"))  # Nor is the refusal stored for later runs.
    assert "response_format" in server.seen[-1].body


def test_an_invalid_reply_is_asked_for_again_with_the_error(server):
    server.reply = in_turn({"feedback": "x", "score": 7}, GRADE)
    assert judged(server.options).score == 0.5
    assert "score: Input should be less than or equal to 1" in server.seen[1].last


def test_refused_settings_are_dropped_or_renamed_once_and_remembered(server):
    def reasoning_model(seen):
        if "max_tokens" in seen.body:
            return Refuses(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Refuses(400, "'temperature' does not support 0") if "temperature" in seen.body else "ok"

    server.reply = reasoning_model
    assert hardwon.evaluate(CASES, jobs=1, **server.options).usage.calls == len(server.seen) == len(CASES) + 2
    assert hardwon.ask("again", **server.options).usage.calls == 1
    assert server.seen[-1].body["max_completion_tokens"] > 0


def test_a_reply_limit_that_is_too_large_is_lowered(server):
    server.reply = lambda seen: (
        "ok" if seen.body["max_tokens"] <= 4096 else Refuses(400, "max_tokens is too large")
    )
    assert hardwon.ask("hi", **server.options).output == "ok"


def test_all_workers_honour_retry_after(server):
    together, limited = threading.Barrier(4), threading.Event()

    def reply(seen):
        if len(server.seen) == 1 or limited.is_set():
            return "ok"
        if together.wait(60) < 3:  # A single refusal may be chance, and holds back only its own request.
            limited.at = server.seen[1].at
            limited.set()
            return Refuses(429, headers={"retry-after": "1.5"})
        threading.Event().wait(0.7)
        return "ok"

    server.reply = reply
    assert hardwon.evaluate(CASES, jobs=4, **server.options).score == 1
    assert min(seen.at for seen in server.seen[5:]) >= limited.at + 1.5


@pytest.mark.parametrize("trouble", [Refuses(500), Refuses(429), HANGS_UP, ""])
def test_passing_trouble_is_retried_and_counted(server, model, trouble):
    server.reply = in_turn(trouble, trouble, "ok")
    report = hardwon.evaluate(CASES[:1], **model)
    assert (report.score, report.usage.calls, len(server.seen)) == (1, 3, 3)


@pytest.mark.parametrize(
    ("trouble", "requests", "message"),
    [
        (Refuses(429, "You exceeded your current quota", "insufficient_quota"), 1, "quota is used up"),
        (Refuses(429, headers={"retry-after": "9000"}), 1, "asks to wait 9000 s"),
        (Refuses(401), 1, "Check the key"),
        (Refuses(400, "maximum context length is 8", "context_length_exceeded"), 10, "too long"),
        (Refuses(500), 5, "after 4 attempts"),
        ("", 30, "empty reply"),
    ],
)
def test_lasting_trouble_is_a_fault_and_never_a_score(server, trouble, requests, message):
    server.reply = in_turn(trouble)
    with pytest.raises(Fault, match=message):
        hardwon.evaluate(CASES, jobs=1, **server.options)
    assert len(server.seen) == requests


def test_an_address_where_nothing_listens_is_a_fault():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Fault, match="nothing answers"):
            hardwon.ask("hi", model="openai:x", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")


@pytest.mark.parametrize("text", ["word " * 5000, "長い文章" * 5000])
def test_a_silently_cut_prompt_stops_the_run(server, text):
    server.reply = in_turn(Says("ok", prompt_tokens=2048))
    with pytest.raises(Fault, match="num_ctx"):
        hardwon.ask(text, model="ollama:x", base_url=server.url)


def test_the_stable_start_of_the_prompt_is_marked_for_the_cache(server, playbook):
    playbook.add("Sign off politely.", always=True)
    playbook.add("Refunds take five days.")
    hardwon.ask("refund?", instructions="Be kind.", model="anthropic:claude-haiku-4-5", base_url=server.url)
    stable, varying = server.seen[0].body["system"]
    assert stable["text"] == "Be kind.\n\n<lessons>\n- Sign off politely.\n</lessons>"
    assert ("cache_control" in stable, "cache_control" in varying) == (True, False)


def test_a_table_sets_everything_about_a_model(server, monkeypatch):
    monkeypatch.setenv("MINE", "named")
    Path("hardwon.toml").write_text(f"""
        [models.house]
        model = "big"
        base_url = "{server.url}"
        api_key_env = "MINE"
        headers = {{ X-Team = "a" }}
        price = {{ input = 2, output = 10 }}
        temperature = 0.7
        max_tokens = 99
        extra_body = {{ top_k = 5 }}
    """)
    run("trust")
    usage = hardwon.ask("hi", model="house").usage
    body, headers = server.seen[0].body, server.seen[0].headers
    assert [body[name] for name in ("model", "temperature", "max_tokens", "top_k")] == ["big", 0.7, 99, 5]
    assert (headers["x-team"], headers["authorization"]) == ("a", "Bearer named")
    assert usage.cost == pytest.approx((2 * usage.input_tokens + 10 * usage.output_tokens) / 1e6)


def test_a_command_and_a_pydantic_ai_model_serve_as_models():
    assert hardwon.ask("hi", instructions="Shout.", model="cmd:tr a-z A-Z").output == "SHOUT.\n\nHI"
    scripted = FunctionModel(lambda messages, info: ModelResponse([TextPart(info.instructions)]))
    assert hardwon.ask("hi", instructions="Shout.", model=scripted).output == "Shout."
    with pytest.raises(Fault, match="status 1: down"):
        hardwon.ask("hi", model="cmd:echo down >&2; exit 1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt-5"}, "Unknown model 'gpt-5'. Give local"),
        ({"model": "nobody:x"}, "The forms are"),
        ({"model": "groq:x"}, r"pydantic-ai-slim\[groq\]"),
        ({"model": "openai:x"}, "OPENAI_API_KEY"),
        ({"model": "openai:x", "base_url": "localhost:8000"}, "should look like"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "needs a model"),
        ({"model": "cmd:no-such-program"}, "Cannot run"),
        ({"model": "local:missing.gguf"}, "neither a GGUF file"),
        ({"roles": {"critic": "local"}}, "no role 'critic'"),
    ],
)
def test_a_wrong_model_is_explained(options, message):
    with pytest.raises(InputError, match=message):
        hardwon.ask("hi", **options)


def test_a_key_that_the_server_repeats_is_not_shown(server, model, monkeypatch):
    monkeypatch.setenv("MINE", "9f8e7d6c5b4a")
    server.reply = in_turn(Refuses(401, "Incorrect key provided: 9f8e7d6c5b4a"))
    with pytest.raises(Fault, match=r"provided: \[secret\]"):
        hardwon.ask("hi", api_key_env="MINE", **model)


def test_the_base_url_moves_the_openai_role_beside_another_main_model(server):
    options = {"model": "anthropic:unused", "roles": {"agent": "openai:mine"}, "base_url": server.url}
    assert hardwon.ask("hi", **options).output == "ok"


def test_a_remembered_server_is_only_for_the_provider_that_it_was_for(playbook):
    setup = {"model": "anthropic:x", "roles": {"judge": "openai:y"}, "base_url": "http://127.0.0.1:9/v1"}
    config = Config("ask", {}, remembered=setup | {"api_key_env": "JUDGE_KEY"})
    alone = resolve_models(config, ["agent"], ["agent"]).specs["agent"]
    assert (alone.base_url, alone.api_key_env) == (None, None)
    assert resolve_models(config, ["agent", "judge"], ["agent", "judge"]).specs["judge"].base_url


def test_runs_share_their_certificates_until_the_variables_name_others(server, monkeypatch, tmp_path):
    loaded, load = [], httpx2.create_ssl_context
    monkeypatch.setattr(httpx2, "create_ssl_context", lambda **options: loaded.append(1) or load(**options))
    for folder in ("first", "first", "second"):
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / folder))
        hardwon.ask("Hello.", **server.options)
    assert len(loaded) == 2
