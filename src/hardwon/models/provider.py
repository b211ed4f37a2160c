"""The backend for every model that pydantic-ai can reach."""

import json
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal, cast

from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from hardwon.core.images import decoded, in_order
from hardwon.core.usage import Usage
from hardwon.models.adjustments import Adjustment, AllowedReplyLimit, RefusedSettings, schemas_hash
from hardwon.models.clients import connect, takes_temperature, withheld_headers
from hardwon.models.failures import Complaint, classify
from hardwon.models.messages import FailedRequest, Request, Response, ToolCall, Turn
from hardwon.models.prices import charged, cost_of
from hardwon.models.replies import is_all_thinking
from hardwon.models.specs import OFFICIAL_HOSTS, ModelSpec

OutputMode = Literal["native", "tool", "prompted"]

_CUT_OFF = "it was cut off at the reply limit"
# Some servers answer with an error where it is the model's reply that went wrong.
_MALFORMED = ("tool_use_failed", "json_validate_failed")
_LIMIT_REACHED = "output limit was reached"
_FEWEST_RESPONSES_TOKENS = 16
_SAMPLING: dict[str, Adjustment] = {
    "temperature": "no temperature",
    "top_p": "no top_p",
    "seed": "no seed",
    "stop_sequences": "no stop",
}
# A `dict` field. Strict schemas cannot describe one, and would force it to be empty.
_OPEN_OBJECT = re.compile(r'"additionalProperties": (?!false)')

# Sampling is our default, not the user's choice, so a model that ignores it is nothing to warn of.
warnings.filterwarnings("ignore", r"Sampling parameters \['(temperature|seed)'", module="pydantic_ai")


class ProviderBackend:
    """Sends requests through pydantic-ai, and adapts them to what the server refuses."""

    def __init__(
        self, spec: ModelSpec, refused: RefusedSettings, timeout: float, tell: Callable[[str], None]
    ) -> None:
        self._spec = spec
        self._refused = refused
        self._timeout = timeout
        self._tell = tell
        self._allowed = AllowedReplyLimit(None if spec.is_embedded else spec.context_tokens)
        self._models: dict[bool, Model] = {}

    async def open(self) -> None:
        self._model()

    async def close(self) -> None:
        for model in self._models.values() if self._spec.instance is None else ():
            if hasattr(client := getattr(model, "client", None), "__aexit__"):
                await cast(Any, client).__aexit__(None, None, None)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return cost_of(self._spec, Usage(1, input_tokens, output_tokens))

    async def send(self, request: Request) -> Response:
        model, schemas = self._model(), schemas_hash(request)
        refused = self._refused.with_schemas(schemas)
        if "no tools" in refused:
            request = replace(request, prompt=request.prompt.with_tools_in_words(), tools=())
        request = replace(request, tools=request.tools or request.prompt.tools)
        mode: OutputMode | None = "tool" if request.tools else None
        if request.schema:
            mode = self._output_mode(model, request.schema, refused)
        instructions = "\n\n".join(filter(None, [request.prompt.stable, request.prompt.varying]))
        settings = self._settings(request, model)
        try:
            response = await model_request(
                model,
                as_messages(request.prompt.turns, instructions or None),
                model_settings=cast(ModelSettings, settings),
                model_request_parameters=_parameters(request, mode),
            )
        except Exception as error:
            if isinstance(error, exceptions.ModelHTTPError):
                complaint = Complaint.of(error)
                if unusable := self._as_reply(complaint, request, settings["max_tokens"]):
                    return unusable
                if self._adapt(complaint, request, settings, mode, schemas, refused):
                    raise FailedRequest("it refused one setting after another", "resend") from error
            failure = classify(error, self._secrets())
            if isinstance(used := getattr(error, "usage", None), RequestUsage):
                failure.usage = charged(self._spec, used)
            raise failure from error
        usage = charged(self._spec, response.usage)
        if response.finish_reason == "error":
            raise FailedRequest("its reply broke off with an error", "retry", usage=usage)
        if response.finish_reason == "content_filter":
            return Response("", usage, refusal="its filter stopped the reply")
        unfinished = _CUT_OFF if response.finish_reason == "length" else None
        if unfinished and is_all_thinking(_text(response)):
            return _cut_off_before_the_answer(request, settings["max_tokens"], usage)
        if not (request.tools and response.tool_calls):
            return Response(_text(response), usage, unfinished)
        calls = (
            ToolCall(call.tool_call_id, call.tool_name, call.args_as_json_str())
            for call in response.tool_calls
        )
        original = messages.ModelMessagesTypeAdapter.dump_python([response], mode="json")
        return Response(response.text or "", usage, unfinished, tuple(calls), original)

    def _connect(self, *, other_limit_name: bool) -> Model:
        return connect(self._spec, other_limit_name=other_limit_name)

    def _model(self) -> Model:
        renamed = "other limit name" in self._refused.known
        if renamed not in self._models:
            model = self._connect(other_limit_name=renamed)
            if not self._models and (ignored := _ignored(self._spec, model)):
                self._tell(f"The model {self._spec} ignores these of your settings: {', '.join(ignored)}.")
            self._models[renamed] = model
        return self._models[renamed]

    def _secrets(self) -> list[str]:
        """What a server might repeat in an error, and no pattern would recognise."""
        key = getattr(getattr(self._model(), "client", None), "api_key", None)
        return [
            text for text in (key, *self._spec.headers.values()) if isinstance(text, str) and len(text) > 7
        ]

    def _output_mode(
        self, model: Model, schema: dict[str, Any], refused: frozenset[Adjustment]
    ) -> OutputMode:
        closed = not _OPEN_OBJECT.search(json.dumps(schema))
        if closed and model.profile.get("supports_json_schema_output") and "no schema" not in refused:
            return "native"
        if model.profile.get("supports_tools", True) and "no tools" not in refused:
            return "tool"
        return "prompted"

    def _settings(self, request: Request, model: Model) -> dict[str, Any]:
        spec, responses = self._spec, self._spec.uses_responses_api
        ours_to_set = spec.temperature is None and takes_temperature(spec.model)
        sampling = {
            "temperature": request.temperature if ours_to_set else spec.temperature,
            "top_p": spec.top_p,
            "seed": request.seed,
            "stop_sequences": list(request.stop) or None,
        }
        settings = {
            **{
                name: value
                for name, value in sampling.items()
                if _SAMPLING[name] not in self._refused.known and name not in model.unsupported_settings
            },
            "max_tokens": max(self._allowed.limit(request), _FEWEST_RESPONSES_TOKENS if responses else 1),
            "openai_store": False if responses else None,
            "tool_choice": "required" if request.must_call and request.tools else None,
            "timeout": self._timeout,
            "extra_headers": spec.headers or None,
            "extra_body": spec.extra_body or None,
            # Without tools a conversation is a one-off, and caching past its stable start only costs more.
            "cache": {"messages": bool(request.tools) and not request.prompt.tools}
            if spec.uses_official_endpoint or spec.provider == "anthropic"
            else None,
            # The SDKs retry unseen, past the budget. Our own clients have that switched off already.
            "max_retries": None
            if spec.instance is None and spec.provider in ("local", "bedrock", *OFFICIAL_HOSTS)
            else 0,
        }
        # A `Model` that was passed in keeps its own sampling, unless the run asks for another.
        asked = {"max_tokens", "max_retries", *spec.model_dump(exclude_defaults=True)}
        chosen = (spec.instance.settings or {}).keys() - asked if spec.instance else ()
        ours = {name: value for name, value in settings.items() if value is not None and name not in chosen}
        sent: dict[str, Any] = ours | spec.settings
        if spec.instance is None and not (responses or spec.uses_chat_completions):
            sent["extra_headers"] = withheld_headers(model) | sent.get("extra_headers", {})
        return sent

    def _as_reply(self, complaint: Complaint, request: Request, limit: int) -> Response | None:
        """Return the unusable reply that an error stands for, if it stands for one."""
        usage = Usage(1, cost=self.price(0, 0))
        if complaint.is_rejection and complaint.code in _MALFORMED:
            return Response("", usage, "its tool call or its JSON was malformed")
        if complaint.is_rejection and _LIMIT_REACHED in complaint.message:
            return _cut_off_before_the_answer(request, limit, usage)
        return None

    def _adapt(
        self,
        complaint: Complaint,
        request: Request,
        settings: dict[str, Any],
        mode: OutputMode | None,
        schemas: str,
        known: frozenset[Adjustment],
    ) -> bool:
        """If the server refused something that we can do without, ask differently, and return true."""
        in_use = {adjustment for name, adjustment in _SAMPLING.items() if name in settings}
        # Where the server offers tools through another API, doing without them is no remedy.
        if mode in ("native", "tool") and not (request.tools and "v1/responses" in complaint.message):
            in_use.add("no schema" if mode == "native" else "no tools")
        if self._spec.uses_chat_completions:
            in_use.add("other limit name")
        before = self._refused.with_schemas(schemas)
        adjustment = self._refused.learn(complaint, schemas, in_use - known)
        if adjustment and adjustment not in before:
            if adjustment in self._refused.known:
                self._tell(f"{self._spec} refused a setting, so it is now asked with {adjustment}.")
            else:
                self._tell(f"{self._spec} refused one schema, so requests for it now go with {adjustment}.")
        return bool(adjustment) or self._allowed.lower(request, settings["max_tokens"], complaint)


def _cut_off_before_the_answer(request: Request, limit: int, usage: Usage) -> Response:
    """Return the response for a reply that reached `limit` before its answer began."""
    ours = limit >= request.reply_limit
    remedy = "Raise `max_tokens` or lower `thinking` in its settings" if ours else "Its server allows no more"
    problem = f"it was cut off at {limit:,} tokens, before its answer began. {remedy}"
    return Response("", usage, problem, needs_higher_limit=ours)


def _ignored(spec: ModelSpec, model: Model) -> list[str]:
    """Return the user's settings that pydantic-ai would leave out of a request without a word."""
    ignored = set(model.unsupported_settings)
    if not (model.profile.get("supports_thinking") or model.profile.get("thinking_always_enabled")):
        ignored.add("thinking")
    return sorted(ignored & spec.settings.keys())


def as_messages(turns: Iterable[Turn], instructions: str | None = None) -> list[messages.ModelMessage]:
    """Return turns as pydantic-ai's messages."""
    history: list[messages.ModelMessage] = []
    for turn in turns:
        if turn.original:
            history += messages.ModelMessagesTypeAdapter.validate_python(turn.original)
        elif turn.role == "assistant":
            said = [messages.TextPart(turn.text)] if turn.text or not turn.calls else []
            calls = [messages.ToolCallPart(call.name, call.arguments, call.id) for call in turn.calls]
            history.append(messages.ModelResponse([*said, *calls]))
        else:
            results = [messages.ToolReturnPart(call.name, turn.text, call.id) for call in turn.calls]
            # The results of parallel calls go in one message.
            earlier = history.pop().parts if results and history[-1].kind == "request" else []
            parts: Any = [*earlier, *results] or [messages.UserPromptPart(user_content(turn))]
            history.append(messages.ModelRequest(parts, instructions=instructions))
    return history


def user_content(turn: Turn) -> str | list[messages.UserContent]:
    """Return a user turn's text, with its images in their places if it has any."""
    if not turn.images:
        return turn.text
    return [value if kind == "text" else _image(value) for kind, value in in_order(turn.text, turn.images)]


def _image(url: str) -> messages.ImageUrl | messages.BinaryContent:
    kind, data = decoded(url)
    return (
        messages.ImageUrl(url, media_type=kind)
        if data is None
        else messages.BinaryContent(data, media_type=kind)
    )


def _parameters(request: Request, mode: OutputMode | None) -> ModelRequestParameters:
    parts = [(request.prompt.stable, False), (request.prompt.varying, True)]
    parameters = ModelRequestParameters(
        instruction_parts=[messages.InstructionPart(text, dynamic=varies) for text, varies in parts if text]
    )
    parameters.function_tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in request.tools
    ]
    if mode is None or request.schema is None:
        return parameters
    name = re.sub(r"[^A-Za-z0-9]", "_", request.schema.get("title", "reply"))[:64]
    parameters.output_mode = mode
    if mode == "tool":
        tool = ToolDefinition(
            name=name, description="Give your reply.", parameters_json_schema=request.schema, kind="output"
        )
        parameters.output_tools, parameters.allow_text_output = [tool], False
    else:
        parameters.output_object = OutputObjectDefinition(request.schema, name=name, strict=True)
    return parameters


def _text(response: messages.ModelResponse) -> str:
    if response.tool_calls:
        arguments = response.tool_calls[-1].args
        return arguments if isinstance(arguments, str) else json.dumps(arguments)
    return "".join(part.content for part in response.parts if isinstance(part, messages.TextPart))
