"""Building the pydantic-ai model for a spec, so that a key goes only where it belongs."""

import os
import re
import ssl
import sys
from functools import cache
from typing import TYPE_CHECKING, Any, cast

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.openai import openai_model_profile

from hardwon.core.errors import InputError
from hardwon.models.rates import report_headers
from hardwon.models.specs import FORMS, ModelSpec

if TYPE_CHECKING:
    from pydantic_ai.providers.openai import OpenAIProvider

# pydantic-ai turns an unclosed thinking block into ordinary text. With tags that never occur it leaves
# the reply alone, and `replies.without_thinking` sees what the model wrote.
_RAW_TEXT = {"thinking_tags": ("\0<", "\0>")}
_NO_KEY = "none"
_OPENAI_URL = "https://api.openai.com/v1"


def connect(spec: ModelSpec, *, other_limit_name: bool = False) -> Model:
    """Return the pydantic-ai model for a spec. `other_limit_name` is as in `chat_completions`."""
    if spec.instance is not None:
        return cast(Model, spec.instance)
    if spec.uses_responses_api:
        return _responses(spec)
    if spec.uses_chat_completions:
        return chat_completions(spec, spec.api_key(), other_limit_name=other_limit_name)
    if spec.provider == "anthropic":
        return _anthropic(spec)
    try:
        model = _without_retries(infer_model(f"{spec.provider}:{spec.model}"))
    except ImportError as error:
        raise InputError(f"The model {spec} needs another package. {error}") from error
    except (UserError, ValueError) as error:
        hint = f" The forms are {FORMS}." if "Unknown" in str(error) else ""
        raise InputError(f"Cannot use the model {spec}: {str(error).rstrip('.')}.{hint}") from error
    _require_own_key(spec, model)
    return model


def takes_temperature(name: str) -> bool:
    """Return whether to choose a temperature for a model. One that the user has set is always sent."""
    vendor, _, bare = name.rpartition("/")
    if re.match(r"gemini-([3-9]|\d\d)", bare):  # Google advises its default, since a lower one makes it loop.
        return False
    # pydantic-ai sees to these itself under their own names, but not under a router's `VENDOR/NAME`.
    if vendor == "anthropic":
        profile = anthropic_model_profile(bare.replace(".", "-")) or {}
        return not profile.get("anthropic_disallows_sampling_settings")
    if vendor == "openai" and not bare.startswith("gpt-oss"):
        return not openai_model_profile(bare).get("thinking_enabled_by_default")
    return True


def _without_retries(model: Model) -> Model:
    """Bedrock's client takes no `max_retries`, and would send requests that the budget never sees."""
    if events := getattr(getattr(getattr(model, "client", None), "meta", None), "events", None):
        events.register_first("needs-retry.bedrock-runtime", lambda **_: False)
    return model


def chat_completions(spec: ModelSpec, key: str | None, *, other_limit_name: bool = False) -> Model:
    """Return a Chat Completions model. `other_limit_name` swaps `max_tokens` and `max_completion_tokens`."""
    from hardwon.models.chat_model import ChatModel

    official = spec.provider != "ollama" and spec.uses_official_endpoint
    profile = _profile(spec) | {"openai_chat_supports_max_completion_tokens": official != other_limit_name}
    if not spec.uses_official_endpoint:
        profile["openai_chat_supports_multiple_system_messages"] = False
    return ChatModel(spec.model, provider=_openai(spec, key), profile=cast(ModelProfile, profile))


def _responses(spec: ModelSpec) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel

    profile = cast(ModelProfile, _profile(spec))
    return OpenAIResponsesModel(spec.model, provider=_openai(spec, spec.api_key()), profile=profile)


def _profile(spec: ModelSpec) -> dict[str, Any]:
    """Return what we lay over pydantic-ai's profile, which knows a model only by OpenAI's names."""
    profile: dict[str, Any] = dict(_RAW_TEXT)
    if not spec.uses_official_endpoint:
        profile |= {"supports_json_schema_output": True, "supports_json_object_output": False}
    if "thinking" in spec.settings and (spec.provider == "ollama" or not spec.uses_official_endpoint):
        profile["supports_thinking"] = True
    return profile


def _openai(spec: ModelSpec, key: str | None) -> "OpenAIProvider":
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient
    from pydantic_ai.providers.openai import OpenAIProvider

    official = spec.provider != "ollama" and spec.uses_official_endpoint
    client = AsyncOpenAI(
        base_url=_base_url(spec),
        api_key=key or _NO_KEY,
        max_retries=0,
        default_headers=None if official else _without_openai_headers() | spec.headers,
        # A proxy from the environment must not see the embedded model's loopback traffic.
        http_client=DefaultAsyncHttpxClient(**_http_options(trust_env=not spec.is_embedded)),
    )
    return OpenAIProvider(openai_client=client)


def _without_openai_headers() -> dict[str, Any]:
    from openai import omit

    unwanted = ["OpenAI-Organization", "OpenAI-Project", *_ambient_headers("OPENAI_CUSTOM_HEADERS")]
    return dict.fromkeys(unwanted, omit)


def withheld_headers(model: Model) -> dict[str, Any]:
    """Return the `extra_headers` that keep what OpenAI's variables hold from another provider.

    Most of pydantic-ai's providers use OpenAI's SDK, which adds what it finds in those variables.
    """
    return _without_openai_headers() if _borrowed_openai_client(model) else {}


def _require_own_key(spec: ModelSpec, model: Model) -> None:
    client = _borrowed_openai_client(model)
    if client and spec.provider.startswith("openai-") and client.api_key == os.environ.get("OPENAI_API_KEY"):
        raise InputError(
            f"The model {spec} would send OPENAI_API_KEY to OPENAI_BASE_URL. Unset that variable, or name "
            "the model as openai:NAME."
        )


def _borrowed_openai_client(model: Model) -> Any:
    """Return the model's client if it is that of OpenAI's SDK, and talks to someone else."""
    sdk, client = sys.modules.get("openai"), cast(Any, getattr(model, "client", None))
    borrowed = sdk and isinstance(client, sdk.AsyncOpenAI) and client.base_url.host != "api.openai.com"
    return client if borrowed else None


def _base_url(spec: ModelSpec) -> str:
    if spec.provider != "ollama":
        return spec.base_url or _OPENAI_URL
    address = (spec.base_url or "http://localhost:11434").rstrip("/")
    return address if address.endswith("/v1") else f"{address}/v1"


def _anthropic(spec: ModelSpec) -> Model:
    from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient, omit
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    unwanted = [] if spec.uses_official_endpoint else _ambient_headers("ANTHROPIC_CUSTOM_HEADERS")
    headers: dict[str, Any] = dict.fromkeys(unwanted, omit)
    headers["anthropic-version"] = "2023-06-01"  # Later versions take no temperature.
    client = AsyncAnthropic(
        base_url=(spec.base_url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1"),
        api_key=spec.api_key() or _NO_KEY,
        max_retries=0,
        default_headers=headers | spec.headers,
        http_client=DefaultAsyncHttpxClient(**_http_options()),
    )
    return AnthropicModel(spec.model, provider=AnthropicProvider(anthropic_client=client))


def _http_options(*, trust_env: bool = True) -> dict[str, Any]:
    context = _tls_context(trust_env, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return {"verify": context, "trust_env": trust_env, "event_hooks": {"response": [report_headers]}}


@cache
def _tls_context(trust_env: bool, *_variables: str | None) -> ssl.SSLContext:
    """Return a context that all runs share, because loading its certificates is slow.

    httpx2 reads the variables itself. They are arguments so that a change to them takes effect.
    """
    return httpx2.create_ssl_context(trust_env=trust_env)


def _ambient_headers(variable: str) -> list[str]:
    """Headers that an SDK adds from the environment. They are meant for its own provider."""
    return [
        line.partition(":")[0].strip() for line in os.environ.get(variable, "").splitlines() if ":" in line
    ]
