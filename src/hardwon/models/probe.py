"""Asking a model, or its server, about itself. Unlike a run, a probe waits out no outage or rate limit."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from hardwon.core.data import Json
from hardwon.core.usage import NOTHING, Usage
from hardwon.models.messages import Backend, FailedRequest, Request, Response
from hardwon.models.prices import listed_context
from hardwon.models.roles import backend_for
from hardwon.models.specs import ModelSpec
from hardwon.store.database import Database

_ATTEMPTS = {"stop": 1, "slow down": 1, "retry": 2, "resend": 9}
_PATIENCE = 10.0
# What vLLM, OpenRouter and Together, Groq, and Mistral call it in their lists of models.
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")


class Probe:
    """Sends single requests to one model, and counts what they use."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.usage = NOTHING
        """What its requests have used so far."""

    async def send(self, request: Request) -> Response:
        """Return the response, or raise the `FailedRequest` of the last attempt."""
        attempt = 0
        while True:
            attempt += 1
            try:
                response = await self._backend.send(request)
            except FailedRequest as failure:
                if failure.arrived:
                    self.usage += failure.usage or Usage(1, cost=self._backend.price(0, 0))
                if attempt >= _ATTEMPTS[failure.remedy]:
                    raise
            else:
                self.usage += response.usage
                return response


def is_about_the_key(failure: FailedRequest) -> bool:
    """Return whether the server refused the key."""
    return getattr(failure.__cause__, "status_code", None) in (401, 403)


def remedy_for(spec: ModelSpec, *, may_pass: bool) -> str:
    """Return what to try when a model gave no reply. `may_pass` says that the failure could be brief."""
    if spec.is_program:
        return "Run the program yourself with a prompt on stdin, and see what it says."
    if may_pass:
        return "Check the address and that the server is running, or try again later."
    return "Check the model's name, its settings and your account with its provider."


def fresh_backend(
    spec: ModelSpec, store: Callable[[], Database], timeout: float, tell: Callable[[str], None]
) -> Backend:
    """Return a way to reach a model that neither reads nor saves what runs have found out about it."""
    # A coding agent keeps a transcript of our prompts, which the real store has to know as ours.
    return backend_for(spec, store() if spec.is_program else Database(None), timeout, tell)


def key_source(spec: ModelSpec) -> str:
    """Return where a model's credentials come from, in words."""
    if spec.is_program or spec.is_embedded:
        return "Hardwon gives it no key."
    if spec.api_key_env:
        return f"The key in {spec.api_key_env} is accepted."
    if spec.uses_official_endpoint:
        return "The provider's usual credentials are accepted."
    return "The server asks for no key beyond any headers that you set."


async def stated_context(spec: ModelSpec) -> int | None:
    """Return the tokens of context that a model's server or its provider's list states, if either does."""
    if spec.is_embedded:
        return spec.profile.context_tokens
    if spec.is_program or spec.uses_official_endpoint:
        return listed_context(spec)
    if spec.provider not in ("openai", "ollama"):
        return None
    from openai import OpenAIError

    from hardwon.models.clients import chat_completions

    # Servers need not have these routes, and may answer them with anything.
    with suppress(OpenAIError, TimeoutError, LookupError, TypeError, ValueError, AttributeError):
        client = cast(Any, chat_completions(spec, spec.api_key())).client
        async with client, asyncio.timeout(_PATIENCE):
            return int(await _served_context(client, spec.model)) or None
    return None


async def _served_context(client: Any, name: str) -> Json:
    root = str(client.base_url).rstrip("/").removesuffix("/v1")
    models = (await client.get("/models", cast_to=object))["data"]
    if models[0].get("owned_by") == "llamacpp":  # Its list gives the model's context, and not the server's.
        return (await client.get(f"{root}/props", cast_to=object))["default_generation_settings"]["n_ctx"]
    listed = {model["id"]: model for model in models}.get(name, {})
    if stated := [listed[field] for field in _CONTEXT_FIELDS if listed.get(field)]:
        return stated[0]
    loaded = (await client.get(f"{root}/api/ps", cast_to=object))["models"]  # Ollama's own route.
    by_name = {model["name"].removesuffix(":latest"): model for model in loaded}
    return by_name[name.removesuffix(":latest")]["context_length"]
