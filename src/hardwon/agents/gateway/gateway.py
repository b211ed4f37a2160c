"""Answering the HTTP requests that an agent makes during one case, with the one model that it may use."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pydantic import ValidationError

from hardwon.agents.agent import MOST_CALLS, AgentFailed
from hardwon.agents.gateway.call import Answer, BadRequest, Call, Completion, Exchange
from hardwon.agents.gateway.chat_completions import ChatCompletionRequest
from hardwon.agents.gateway.completing import Completing
from hardwon.agents.gateway.messages import MessageRequest
from hardwon.agents.gateway.responses import Conversations, ResponseRequest
from hardwon.core.chat import ToolCall, Turn, system_texts, turns_of
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.images import decoded
from hardwon.core.masking import mask
from hardwon.core.tasks import parallel_map
from hardwon.core.text import clip, one_line
from hardwon.core.usage import NOTHING
from hardwon.models.messages import Prompt
from hardwon.models.model import Model

_SHOWN = 1500
_JSON = "application/json"


@dataclass(frozen=True)
class HttpResponse:
    """The response to one request. Its head is known at once, and its body may take a while."""

    status: int
    content_type: str
    body: str | Callable[[], Awaitable[str]]


class Gateway:
    """Serves one case. Its calls are the model's ordinary ones, so the budget and the journal see them all.

    A provider's fault is raised here and never sent to the agent, which might make an answer of it.
    """

    def __init__(self, model: Model, may_fetch: Callable[[str], bool]) -> None:
        """`may_fetch` says whether a provider may be asked to fetch an image, as that is a way out."""
        self._model = model
        self._may_fetch = may_fetch
        self._calls = 0
        self._draws: Counter[str] = Counter()
        self._conversations: Conversations = {}
        self._originals: dict[str, Turn] = {}
        self.steps: list[dict[str, Json]] = []
        """What each reply was to, what it said and what it cost; and why each other request was refused."""

    def handle(self, method: str, path: str, body: str) -> HttpResponse:
        """Check a request, and return its response. Raise `AgentFailed` if the case has made too many."""
        self._count(1)
        try:
            return self._route(method, path.partition("?")[0].rstrip("/"), body)
        except ValidationError as error:
            return self._refusal(BadRequest(f"The gateway cannot take this request: {_problem(error)}."))
        except BadRequest as error:
            return self._refusal(error)

    def _route(self, method: str, path: str, body: str) -> HttpResponse:
        exchange: Exchange
        if method == "POST" and path.endswith("/chat/completions"):
            exchange = ChatCompletionRequest.model_validate_json(body)
        elif method == "POST" and path.endswith("/responses"):
            exchange = ResponseRequest.model_validate_json(body).continuing(self._conversations)
        elif method == "POST" and path.endswith("/messages"):
            exchange = MessageRequest.model_validate_json(body)
        elif method == "POST" and path.endswith("/messages/count_tokens"):
            prompt = self._prompt(MessageRequest.model_validate_json(body).call())
            return HttpResponse(200, _JSON, json.dumps({"input_tokens": prompt.tokens}))
        elif method == "GET" and path.endswith("/models"):
            model = {
                "id": self._model.spec.short_name,
                "object": "model",
                "type": "model",
                "created": 0,
                "owned_by": "you",
            }
            return HttpResponse(200, _JSON, json.dumps({"object": "list", "data": [model]}))
        else:
            served = "Chat Completions, Responses and Messages"
            raise BadRequest(f"The gateway serves {served}, and not {method} {clip(path, 100)}.", 404)
        call = exchange.call()
        answer = partial(self._answer, exchange, call, self._prompt(call))
        self._count(call.samples - 1)
        return HttpResponse(200, "text/event-stream" if exchange.stream else _JSON, answer)

    def _count(self, calls: int) -> None:
        self._calls += calls
        if self._calls > MOST_CALLS:
            raise AgentFailed(f"The agent made more than {MOST_CALLS} model calls for one case.")

    def _refusal(self, error: BadRequest) -> HttpResponse:
        """Record a refused request, and return an error that the SDKs of both providers can read."""
        self.steps.append({"refused": one_line(mask(str(error)), _SHOWN)})
        kind = "not_found_error" if error.status == 404 else "invalid_request_error"
        document = {"type": "error", "error": {"type": kind, "message": str(error), "code": None}}
        return HttpResponse(error.status, _JSON, json.dumps(document))

    def _prompt(self, call: Call) -> Prompt:
        messages = list(call.messages)
        system, turns = "\n\n".join(filter(None, system_texts(messages))), turns_of(messages)
        if not (system or turns):
            raise BadRequest("The request holds no message.")
        prompt = Prompt(system, self._with_originals(turns)) if turns else Prompt("", (Turn("user", system),))
        for url in prompt.images:
            try:
                self._model.spec.require_images()
                on_the_web = decoded(url)[1] is None
            except InputError as error:
                raise BadRequest(str(error)) from None
            if on_the_web and not self._may_fetch(url):
                raise BadRequest("An image has to be sent as data, unless the case itself gives its URL.")
        return prompt

    def _with_originals(self, turns: Sequence[Turn]) -> tuple[Turn, ...]:
        """Put back our earlier replies with calls, since a provider's reasoning is signed and sent back."""
        restored: list[Turn] = []
        renamed: dict[ToolCall, ToolCall] = {}
        for place, turn in enumerate(turns):
            if turn.role == "user":
                turn = replace(turn, calls=tuple(renamed.get(call, call) for call in turn.calls))
            elif turn.calls and (original := self._originals.get(_key(place, turn.calls))):
                renamed |= dict(zip(turn.calls, original.calls, strict=True))
                turn = original
            restored.append(turn)
        return tuple(restored)

    async def _answer(self, exchange: Exchange, call: Call, prompt: Prompt) -> str:
        """Call the model, and return the body of the response.

        Equal requests are told apart by their number, so that they are independent samples.
        """
        asked = digest(repr(call))[:16]
        first, self._draws[asked] = self._draws[asked], self._draws[asked] + call.samples
        numbers = range(first, first + call.samples)
        completions = await parallel_map(partial(self._complete, call, prompt, asked), numbers, len(numbers))
        usage = sum((completion.usage for completion in completions), NOTHING)
        document = exchange.document(
            Answer(f"{asked}{first}", self._model.spec.short_name, completions, usage)
        )
        return "".join(exchange.events(document)) if exchange.stream else json.dumps(document)

    async def _complete(self, call: Call, prompt: Prompt, asked: str, number: int) -> Completion:
        completing = Completing(self._model, call, replace(call.sampling, draw=str(number or "")))
        completion = await completing.complete(prompt)
        if completing.original:
            turn = Turn("assistant", completion.text, completion.calls, completing.original)
            self._originals[_key(len(prompt.turns), completion.calls)] = turn
        self.steps.append(_step(prompt, completion))
        ids = (f"call_{asked}_{number}_{place}" for place in range(len(completion.calls)))
        return replace(completion, calls=tuple(replace(made, id=next(ids)) for made in completion.calls))


def _key(place: int, calls: Sequence[ToolCall]) -> str:
    """Identify the calls of one turn, however an SDK has spaced their arguments."""

    def arguments(call: ToolCall) -> Json:
        with suppress(ValueError, RecursionError):
            return json.loads(call.arguments)
        return call.arguments

    return digest(place, [[call.name, arguments(call)] for call in calls])


def _step(prompt: Prompt, completion: Completion) -> dict[str, Json]:
    usage, calls = completion.usage, (f"{call.name}({call.arguments})" for call in completion.calls)
    texts = {
        "system": prompt.stable,
        "prompt": prompt.turns[-1].text,
        "reply": "\n".join(filter(None, [completion.text, *calls])),
    }
    return {
        "calls": usage.calls,
        "tokens": usage.tokens,
        **({} if usage.cost is None else {"cost": usage.cost}),
        **{name: clip(mask(text), _SHOWN) for name, text in texts.items() if text or name == "reply"},
        **({"cut_off": True} if completion.cut_off else {}),
    }


def _problem(error: ValidationError) -> str:
    """Of a field that has several forms, report the one that fitted furthest."""
    problem = max(error.errors(include_input=False), key=lambda problem: len(problem["loc"]))
    place = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    return ": ".join(filter(None, [place, problem["msg"].removeprefix("Value error, ")]))
