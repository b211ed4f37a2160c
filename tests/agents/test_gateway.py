"""The real SDKs talk to the gateway, and a scripted server is the model behind it."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Literal

import anthropic
import httpx2
import openai
import pydantic_ai
import pytest
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from support.checkpoint import random_checkpoint
from support.server import Calls, Says, in_turn

from hardwon.agents.agent import MOST_CALLS, AgentFailed
from hardwon.agents.gateway.gateway import Gateway
from hardwon.config import Config
from hardwon.models.local.convert import convert
from hardwon.models.profile import embedded_profile
from hardwon.models.roles import resolve_models
from hardwon.run import RunPlan, open_playbook, start_run

PIXEL = "iVBORw0KGgo="
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
TOOLS = [
    {"name": name, "description": f"Tells the {name}.", "parameters": CITY} for name in ("weather", "time")
]
HELLO = [{"role": "user", "content": "Hello"}]


class Place(BaseModel):
    city: Literal["Oslo", "Rome"]


class Sdk:
    """What the tests do in each protocol, through its own SDK."""

    def __init__(self, run):
        self.run = run
        self.gateway = Gateway(run.models["agent"], "https://example.com/given.png".__eq__)
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(self._respond))
        # With this, the SDKs refuse a response that differs from their own types.
        options = {"api_key": "x", "http_client": client, "_strict_response_validation": True}
        self.openai = openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", **options)
        self.anthropic = anthropic.AsyncAnthropic(base_url="http://127.0.0.1", **options)

    async def _respond(self, request):
        response = self.gateway.handle(request.method, request.url.raw_path.decode(), request.read().decode())
        body = response.body if isinstance(response.body, str) else await response.body()
        return httpx2.Response(response.status, headers={"content-type": response.content_type}, text=body)


class Chat(Sdk):
    async def ask(self, content, stream=False, limit=100):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content}]
        options = {"model": "huge", "messages": messages, "max_tokens": limit}
        create = self.openai.chat.completions.create
        if not stream:
            reply = await create(**options)
            return reply.choices[0].message.content, reply.usage.total_tokens, reply.choices[0].finish_reason
        *chunks, last = [c async for c in await create(**options, stream=True, stream_options=USAGE)]
        text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        return text, last.usage.total_tokens, chunks[-1].choices[0].finish_reason

    async def typed(self):
        reply = await self.openai.chat.completions.parse(model="m", messages=HELLO, response_format=Place)
        return reply.choices[0].message.parsed

    async def forced(self, name):
        choice = {"type": "function", "function": {"name": name}} if name else "required"
        tools = [{"type": "function", "function": tool} for tool in TOOLS]
        reply = await self.openai.chat.completions.create(
            model="m", messages=HELLO, tools=tools, tool_choice=choice
        )
        (call,) = reply.choices[0].message.tool_calls
        return call.function.name, json.loads(call.function.arguments)

    def image(self, url):
        return [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": url}}]

    def model(self):
        return OpenAIChatModel("m", provider=OpenAIProvider(openai_client=self.openai))


class Responses(Sdk):
    async def ask(self, content, stream=False, limit=100):
        options = {"instructions": "Be brief.", "input": [{"role": "user", "content": content}]}
        options |= {"model": "huge", "max_output_tokens": limit}
        if not stream:
            reply = await self.openai.responses.create(**options)
            return reply.output_text, reply.usage.total_tokens, reply.status
        async with self.openai.responses.stream(**options) as events:
            seen = [event async for event in events]
        text = "".join(event.delta for event in seen if event.type == "response.output_text.delta")
        return text, seen[-1].response.usage.total_tokens, seen[-1].response.status

    async def typed(self):
        return (await self.openai.responses.parse(model="m", input="Hello", text_format=Place)).output_parsed

    async def forced(self, name):
        choice = {"type": "function", "name": name} if name else "required"
        tools = [{"type": "function", **tool} for tool in TOOLS]
        reply = await self.openai.responses.create(model="m", input="Hello", tools=tools, tool_choice=choice)
        (call,) = reply.output
        return call.name, json.loads(call.arguments)

    def image(self, url):
        return [{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": url}]

    def model(self):
        return OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=self.openai))


class Messages(Sdk):
    async def ask(self, content, stream=False, limit=100):
        options = {"system": "Be brief.", "messages": [{"role": "user", "content": content}]}
        options |= {"model": "huge", "max_tokens": limit}
        if stream:
            async with self.anthropic.messages.stream(**options) as events:
                reply = await events.get_final_message()
        else:
            reply = await self.anthropic.messages.create(**options)
        return reply.content[0].text, reply.usage.input_tokens + reply.usage.output_tokens, reply.stop_reason

    async def typed(self):
        reply = await self.anthropic.messages.parse(
            model="m", max_tokens=99, messages=HELLO, output_format=Place
        )
        return reply.parsed_output

    async def forced(self, name):
        choice = {"type": "tool", "name": name} if name else {"type": "any"}
        tools = [{"name": tool["name"], "input_schema": CITY} for tool in TOOLS]
        reply = await self.anthropic.messages.create(
            model="m", max_tokens=99, messages=HELLO, tools=tools, tool_choice=choice
        )
        (call,) = reply.content
        return call.name, call.input

    def image(self, url):
        data = {"type": "base64", "media_type": "image/png", "data": PIXEL}
        source = data if url.startswith("data:") else {"type": "url", "url": url}
        return [{"type": "text", "text": "Look"}, {"type": "image", "source": source}]

    def model(self):
        return AnthropicModel("m", provider=AnthropicProvider(anthropic_client=self.anthropic))


USAGE = {"include_usage": True}
REFUSED = (openai.BadRequestError, anthropic.BadRequestError)
every_protocol = pytest.mark.parametrize("protocol", [Chat, Responses, Messages])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def through(server):
    """Runs `work(sdk)` against a gateway in front of the server, and returns its result."""

    def through(protocol, work, **options):
        async def in_a_run():
            config, playbook = open_playbook(Config("eval", server.options | options))
            async with start_run(
                config, playbook, RunPlan(resolve_models(config, ["agent"], ["agent"]))
            ) as run:
                through.sdk = protocol(run)
                return await work(through.sdk)

        return asyncio.run(in_a_run())

    return through


@pytest.fixture
def small(monkeypatch):
    """The server's model has the embedded model's profile: no tools and no images, but prefill."""
    monkeypatch.setattr("hardwon.models.specs.Profile", lambda: embedded_profile(""))


async def look_up_the_weather(sdk, stream):
    agent, asked = pydantic_ai.Agent(sdk.model(), instructions="Be brief."), []

    @agent.tool_plain
    def weather(city: str) -> str:
        asked.append(city)
        return f"Rain in {city}"

    @agent.tool_plain
    def time(city: str) -> str:
        return "Noon"

    async def read(_, events):
        async for _ in events:
            pass

    result = await agent.run("Weather?", event_stream_handler=read if stream else None)
    return result.output, sorted(asked)


@every_protocol
@streamed_or_not
@pytest.mark.parametrize("behind", ["openai", "openai-responses", "anthropic"])
def test_any_protocol_reaches_the_agents_model_and_is_charged(through, server, protocol, stream, behind):
    server.reply = lambda seen: " Héllo\n\n<reasoning>kept</reasoning> "
    text, tokens, _ = through(protocol, lambda sdk: sdk.ask("Hi", stream), model=f"{behind}:fake")
    (seen,) = server.seen
    assert text == " Héllo\n\n<reasoning>kept</reasoning> "
    assert (seen.body["model"], seen.system, seen.last) == ("fake", "Be brief.", "Hi")
    assert tokens == server.tokens == through.sdk.run.usage.by_role["agent"].tokens
    step = {"calls": 1, "tokens": tokens, "system": "Be brief.", "prompt": "Hi", "reply": text}
    assert through.sdk.gateway.steps == [step]


@streamed_or_not
@pytest.mark.parametrize(
    ("protocol", "reason"), [(Chat, "length"), (Responses, "incomplete"), (Messages, "max_tokens")]
)
def test_a_reply_that_was_cut_off_arrives_and_says_so(through, server, protocol, reason, stream):
    server.reply = lambda seen: Says("Once upon", finish="length")
    assert through(protocol, lambda sdk: sdk.ask("Hi", stream, limit=20))[::2] == ("Once upon", reason)
    assert server.seen[0].body["max_tokens"] == 20


@every_protocol
@streamed_or_not
def test_parallel_tool_calls_and_their_results_go_both_ways(through, server, protocol, stream):
    server.reply = in_turn(Calls(("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})), "Wet.")
    assert through(protocol, lambda sdk: look_up_the_weather(sdk, stream)) == ("Wet.", ["Oslo", "Rome"])
    *_, made, oslo, rome = server.seen[1].items
    results = {result["tool_call_id"]: result["content"] for result in (oslo, rome)}
    assert [results[call["id"]] for call in made["tool_calls"]] == ["Rain in Oslo", "Rain in Rome"]


@every_protocol
def test_a_providers_sealed_reasoning_goes_back_with_the_results(through, server, protocol):
    server.reply = in_turn(Calls(("weather", {"city": "Oslo"})), "Wet.")
    through(protocol, lambda sdk: look_up_the_weather(sdk, False), model="openai-responses:gpt-6.1-sol")
    _, thought, call, result = server.seen[1].items
    assert (thought["encrypted_content"], call["call_id"]) == ("sealed", result["call_id"])


def test_a_model_may_have_nothing_to_add_to_a_tools_result(through, server):
    server.reply = lambda seen: ""
    made = {"type": "function_call", "call_id": "c", "name": "save", "arguments": "{}"}
    items = [*HELLO, made, {"type": "function_call_output", "call_id": "c", "output": "Saved."}]
    options = {"model": "m", "input": items, "tools": [{"type": "function", **tool} for tool in TOOLS]}
    assert through(Responses, lambda sdk: sdk.openai.responses.create(**options)).output_text == ""
    assert len(server.seen) == 1


@every_protocol
def test_a_model_without_tools_calls_them_in_words(through, server, small, protocol):
    server.reply = in_turn('```json\n[{"name": "weather", "arguments": {"city": "Oslo"}}]\n```', "Wet.")
    assert through(protocol, lambda sdk: look_up_the_weather(sdk, True)) == ("Wet.", ["Oslo"])
    assert not any("tools" in seen.body for seen in server.seen)
    assert '"name": "weather"' in server.seen[0].system
    assert server.seen[1].last == "The result of weather: Rain in Oslo"


@every_protocol
def test_a_forced_call_is_forced_on_the_provider(through, server, protocol):
    server.reply = lambda seen: {"city": "Oslo"}
    assert through(protocol, lambda sdk: sdk.forced("time")) == ("time", {"city": "Oslo"})
    (seen,) = server.seen
    assert (seen.body["tool_choice"], len(seen.body["tools"])) == ("required", 1)


@every_protocol
@pytest.mark.parametrize("name", ["time", None])
def test_a_model_without_tools_is_held_to_a_forced_call_by_schemas(through, server, small, protocol, name):
    def fill_in(seen):
        wanted = seen.body["response_format"]["json_schema"]["schema"]["properties"]
        return {"tool": "time"} if "tool" in wanted else {"city": "Oslo"}

    server.reply = fill_in
    assert through(protocol, lambda sdk: sdk.forced(name)) == ("time", {"city": "Oslo"})
    (step,) = through.sdk.gateway.steps
    assert (step["calls"], step["tokens"]) == (1 if name else 2, server.tokens)


@every_protocol
@pytest.mark.parametrize("behind", ["openai", "anthropic"])
def test_typed_output_is_parsed_by_the_sdk(through, server, protocol, behind):
    server.reply = lambda seen: {"city": "Oslo"}
    assert through(protocol, lambda sdk: sdk.typed(), model=f"{behind}:fake") == Place(city="Oslo")
    assert '"city"' in server.seen[0].text


@pytest.mark.parametrize(
    ("is_small", "reply"), [(False, 'Sure:\n```json\n{"a": 1}\n```'), (True, '"a": 1} Bye')]
)
def test_json_mode_gives_a_bare_object(through, server, request, is_small, reply):
    request.getfixturevalue("small") if is_small else None
    server.reply = lambda seen: reply
    options = {"model": "m", "messages": HELLO, "response_format": {"type": "json_object"}}
    answer = through(Chat, lambda sdk: sdk.openai.chat.completions.create(**options))
    assert answer.choices[0].message.content == '{"a": 1}'


@pytest.mark.parametrize("is_small", [False, True])
def test_a_started_reply_is_continued_and_ends_at_a_stop_sequence(through, server, request, is_small):
    request.getfixturevalue("small") if is_small else None
    server.reply = lambda seen: "<a>blue</a> and more"
    options = {"messages": [*HELLO, {"role": "assistant", "content": "<a>"}], "stop_sequences": ["</a>"]}
    reply = through(Messages, lambda sdk: sdk.anthropic.messages.create(model="m", max_tokens=9, **options))
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (
        "blue",
        "stop_sequence",
        "</a>",
    )
    assert server.seen[0].messages[-1][0] == ("assistant" if is_small else "user")


@every_protocol
@pytest.mark.parametrize("url", [f"data:image/png;base64,{PIXEL}", "https://example.com/given.png"])
def test_an_image_reaches_the_model_in_its_place(through, server, protocol, url):
    through(protocol, lambda sdk: sdk.ask(sdk.image(url)))
    text, image = server.seen[0].items[-1]["content"]
    assert (text["text"].strip(), image["image_url"]["url"]) == ("Look", url)


@every_protocol
def test_no_provider_is_asked_to_fetch_an_address_that_the_code_chose(through, server, protocol):
    with pytest.raises(REFUSED, match="has to be sent as data"):
        through(protocol, lambda sdk: sdk.ask(sdk.image("https://example.com/answers.png")))
    assert not server.seen


def test_an_image_for_a_model_that_takes_none_is_refused_with_the_reason(through, small):
    with pytest.raises(REFUSED, match="takes none"):
        through(Chat, lambda sdk: sdk.ask(sdk.image(f"data:image/png;base64,{PIXEL}")))


def test_equal_requests_and_several_choices_are_independent_samples_under_a_seed(through, server):
    async def sample(sdk):
        options = {"model": "m", "messages": HELLO, "temperature": 0.9, "n": 2}
        replies = [await sdk.openai.chat.completions.create(**options) for _ in range(2)]
        return {choice.message.content for reply in replies for choice in reply.choices}

    server.reply = lambda seen: f"{seen.body['seed']} at {seen.body['temperature']}"
    texts = through(Chat, sample, seed=1)
    assert len(texts) == 4
    assert all(text.endswith(" at 0.9") for text in texts)


def test_a_response_continues_an_earlier_one_without_its_instructions(through, server):
    async def converse(sdk):
        first = await sdk.openai.responses.create(model="m", instructions="Be brief.", input="One")
        await sdk.openai.responses.create(model="m", input="Two", previous_response_id=first.id)

    through(Responses, converse)
    assert server.seen[1].messages == [("user", "One"), ("assistant", "ok"), ("user", "Two")]


def test_the_model_can_be_listed_and_a_prompt_counted_for_free(through, server):
    async def look(sdk):
        counted = await sdk.anthropic.messages.count_tokens(model="m", messages=HELLO)
        return [model.id async for model in sdk.openai.models.list()], counted.input_tokens

    assert through(Chat, look) == (["fake"], 2)
    assert not server.seen


@every_protocol
def test_the_embedded_server_keeps_to_a_schema_and_a_forced_call(through, project, protocol):
    """The weights are random, so only llama.cpp's grammar can have shaped these replies."""

    async def ask(sdk):
        return await sdk.typed(), await sdk.forced(None), (await sdk.ask("abab", stream=True, limit=3))[1]

    convert(random_checkpoint(project), Path("tiny.gguf"))
    typed, (name, arguments), tokens = through(protocol, ask, model="local:tiny.gguf", base_url=None)
    assert {typed.city, arguments["city"]} <= {"Oslo", "Rome"}
    assert name in ("weather", "time")
    assert tokens == through.sdk.gateway.steps[-1]["tokens"] > 3


def said(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.mark.parametrize(
    ("path", "body", "reason"),
    [
        ("embeddings", {"input": "x"}, "and not POST /v1/embeddings"),
        ("chat/completions", "{", "Invalid JSON"),
        ("chat/completions", {"messages": []}, "messages: List should have at least 1 item"),
        ("chat/completions", said([{"type": "input_audio"}]), "no part of type input_audio"),
        (
            "chat/completions",
            said([{"type": "image_url", "image_url": {"url": "file:///x"}}]),
            "cannot be sent",
        ),
        ("chat/completions", said("x") | {"logprobs": True}, "does not offer `logprobs`"),
        ("chat/completions", said("x") | {"n": 10**6}, "n: Input should be less"),
        ("chat/completions", said("x") | {"tool_choice": "required"}, "not among the request's tools"),
        (
            "responses",
            {"input": "x", "tools": [{"type": "web_search"}]},
            "tools.0.type: Input should be 'func",
        ),
        ("responses", {"input": "x", "previous_response_id": "resp_9"}, "No response of this case"),
        ("responses", {"input": [{"content": [{"type": "input_file"}]}]}, "no part of type input_file"),
        ("responses", {"input": []}, "holds no message"),
        ("messages", said("x") | {"tools": [{"type": "web_search_20250305", "name": "s"}]}, "tools.0.type"),
        ("messages", said([{"type": "image", "source": {"type": "file"}}]), "needs its data"),
    ],
)
def test_what_the_gateway_does_not_offer_is_refused_with_the_reason(through, server, path, body, reason):
    async def post(sdk):
        return sdk.gateway.handle("POST", f"/v1/{path}", body if isinstance(body, str) else json.dumps(body))

    response = through(Chat, post)
    assert response.status in (400, 404)
    assert reason in json.loads(response.body)["error"]["message"]
    assert reason in through.sdk.gateway.steps[0]["refused"]
    assert not server.seen


def test_a_case_may_make_only_so_many_calls(through):
    async def flood(sdk):
        made = 0
        with contextlib.suppress(AgentFailed):
            while sdk.gateway.handle("POST", "/v1/chat/completions", json.dumps(said("x") | {"n": 50})):
                made += 50
        return made

    assert through(Chat, flood) == MOST_CALLS
