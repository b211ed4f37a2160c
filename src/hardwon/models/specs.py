"""What `--model` and `--role` can name."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from hardwon.core.coding_agents import is_preset
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.models.profile import PROGRAM, Price, Profile, embedded_profile

FORMS = (
    "local, local:REPO_OR_FILE, openai:NAME, anthropic:NAME, ollama:NAME, PROVIDER:NAME, cmd:COMMAND, "
    "claude-code, codex or gemini-cli"
)

OFFICIAL_HOSTS = {
    "openai": "api.openai.com",
    "openai-chat": "api.openai.com",
    "openai-responses": "api.openai.com",
    "anthropic": "api.anthropic.com",
    "ollama": "ollama.com",
}
"""The providers that take a base URL, each with the one host that its usual key belongs to."""
_OWN_SETTINGS = ("temperature", "top_p", "max_tokens", "extra_body")
_OF_THE_PROFILE = {
    "context_tokens",
    "supports_tools",
    "supports_images",
    "strong",
    "concurrency",
    "can_change",
}


class ModelSpec(BaseModel):
    """One model and how to reach it. A `[models.NAME]` table of hardwon.toml has these fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    provider: str = "openai"
    model: str = Field(validation_alias=AliasChoices("model", "name"))
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    price: Price | None = None
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    extra_body: dict[str, Json] = {}
    settings: dict[str, Json] = {}
    """Any other of pydantic-ai's model settings, such as `thinking`."""
    context_tokens: int | None = Field(default=None, ge=1024)
    supports_tools: bool | None = None
    supports_images: bool | None = None
    strong: bool | None = None
    concurrency: int | None = Field(default=None, gt=0)
    can_change: bool | None = None
    """These six override the model's `Profile`."""
    instance: Any = Field(default=None, exclude=True)
    """A pydantic-ai `Model` that a program passed in."""

    def __str__(self) -> str:
        name = f"{self.provider}:{self.model}".rstrip(":")
        return mask(f"{name} at {self.base_url}" if self.base_url else name)

    @property
    def short_name(self) -> str:
        """A name that shows no command, path or address."""
        return self.provider if self.is_program or self.is_embedded else self.model

    @property
    def identity(self) -> str:
        """A hash of all that shapes this model's replies."""
        return digest(self.model_dump(exclude={"api_key_env", "headers", "price", *_OF_THE_PROFILE}))

    @property
    def identity_anywhere(self) -> str:
        """The same without the address, since a server may come back at another one."""
        return self.model_copy(update={"base_url": None}).identity

    @property
    def profile(self) -> Profile:
        """What the model can do: what we know of its kind, with the user's overrides."""
        known = (
            embedded_profile(self.model) if self.is_embedded else PROGRAM if self.is_program else Profile()
        )
        overrides: dict[str, Any] = {name: getattr(self, name) for name in _OF_THE_PROFILE} | {
            "reply_tokens": self.max_tokens
        }
        if self.is_program:  # It takes one text, whatever the model behind it can see.
            overrides["supports_images"] = False
        return replace(known, **{name: value for name, value in overrides.items() if value is not None})

    @property
    def repeatable(self) -> bool:
        """Whether `identity` says it all. A command or an object can change behind the same name."""
        return not self.is_program and self.instance is None

    @property
    def is_program(self) -> bool:
        """Whether it is a command or a coding agent."""
        return self.instance is None and (self.provider == "cmd" or is_preset(self.provider))

    @property
    def is_embedded(self) -> bool:
        """Whether Hardwon itself serves its weights."""
        return self.provider == "local"

    @property
    def uses_official_endpoint(self) -> bool:
        """Whether requests go to the provider itself, so that its key and its prices apply."""
        if self.base_url is None:
            return self.provider not in ("ollama", "local")
        address = urlsplit(self.base_url)
        return (address.scheme, address.hostname) == ("https", OFFICIAL_HOSTS.get(self.provider))

    @property
    def uses_responses_api(self) -> bool:
        """Whether it is reached through OpenAI's Responses API, as OpenAI itself is by default."""
        by_default = self.provider == "openai" and self.base_url is None
        return self.instance is None and (by_default or self.provider == "openai-responses")

    @property
    def uses_chat_completions(self) -> bool:
        """Whether it is reached through our own client for Chat Completions."""
        ours = self.instance is None and self.provider in ("openai", "openai-chat", "ollama")
        return ours and not self.uses_responses_api

    def require_images(self) -> None:
        """Refuse a model that cannot be shown an image."""
        if not self.profile.supports_images:
            raise InputError(
                f"The prompt holds an image, and the model {self} takes none. Use a model that does."
            )

    def same_as(self, other: "ModelSpec") -> bool:
        """Return whether both can share one connection."""
        return self.instance is other.instance and self.model_dump() == other.model_dump()

    def with_settings(self, settings: Mapping[str, Json]) -> "ModelSpec":
        """Return a copy with pydantic-ai's model settings laid over its own."""
        own = {name: value for name, value in settings.items() if name in _OWN_SETTINGS}
        others = {name: value for name, value in settings.items() if name not in own}
        try:
            return self.model_validate({**vars(self), **own, "settings": self.settings | others})
        except ValidationError as error:
            raise InputError(f"Bad model settings: {describe_problems(error)}.") from None

    def api_key(self) -> str | None:
        """Return the key that the user named, or else the provider's usual one if this is the provider."""
        variable = self.api_key_env or (
            _variable(self.provider, "API_KEY") if self.uses_official_endpoint else None
        )
        if variable is None:
            return None
        if not (key := os.environ.get(variable, "").strip()):
            raise InputError(f"The model {self} needs its key in the environment variable {mask(variable)}.")
        return key


@dataclass(frozen=True)
class Catalogue:
    """Turns the names that users give into specs."""

    tables: Mapping[str, Json] = field(default_factory=dict)
    base_url: str | None = None
    api_key_env: str | None = None
    served_provider: str = "openai"
    """Whose models `base_url` and `api_key_env` apply to."""
    key_address: str | None = None
    """If it is set, `api_key_env` is only for the models that name this address."""

    def spec(self, name: object) -> ModelSpec:
        if not isinstance(name, str):
            return _from_instance(name)
        if name in self.tables:
            return _checked(_from_table(name, self.tables[name]))
        name, address = split_address(name)
        provider, _, model = name.partition(":")
        if name != "local" and not is_preset(name) and not model.strip():
            tables = "".join(f", {table}" for table in self.tables)
            raise InputError(
                f"Unknown model {name!r}. Give {FORMS}, or a [models.NAME] table of hardwon.toml{tables}."
            )
        served = provider == self.served_provider
        fields = {
            "provider": provider,
            "model": model,
            "base_url": address or (self.base_url if served else None),
            "api_key_env": self.api_key_env if served and address == self.key_address else None,
        }
        return _checked(ModelSpec.model_validate(fields))


def split_address(spec: str) -> tuple[str, str | None]:
    """Split `PROVIDER:NAME@URL` into the spec and the address of its server, if it names one."""
    found = re.fullmatch(r"([\w-]+:.+?)@(https?://.+)", spec)
    return (found[1], found[2]) if found and spec.partition(":")[0] in OFFICIAL_HOSTS else (spec, None)


def describe_problems(error: ValidationError) -> str:
    """Return pydantic's first few complaints on one line, without the values, which may be secret."""
    problems = error.errors(include_input=False)[:3]
    return "; ".join(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in problems)


def _from_table(name: str, table: Json) -> ModelSpec:
    if not isinstance(table, dict) or "instance" in table:
        raise InputError(f"[models.{name}] in hardwon.toml must be a table of the model's settings.")
    fields = {key.replace("-", "_"): value for key, value in table.items()}
    if "name" not in fields:
        fields.setdefault(
            "model", "" if fields.get("provider") == "local" or is_preset(fields.get("provider")) else name
        )
    if "provider" not in fields and not fields.get("base_url") and ":" in str(fields.get("model")):
        fields["provider"], _, fields["model"] = fields["model"].partition(":")
    try:
        return ModelSpec.model_validate(fields)
    except ValidationError as error:
        known = ", ".join(field for field in ModelSpec.model_fields if field != "instance")
        raise InputError(
            f"[models.{name}] in hardwon.toml: {describe_problems(error)}. Its fields are: {known}."
        ) from None


def _from_instance(model: object) -> ModelSpec:
    from pydantic_ai.models import Model

    if not isinstance(model, Model):
        raise InputError(f"A model is text ({FORMS}) or a pydantic-ai Model, not {type(model).__name__}.")
    return ModelSpec(provider=model.system, model=model.model_name, instance=model)


def _checked(spec: ModelSpec) -> ModelSpec:
    if spec.provider not in OFFICIAL_HOSTS:
        if spec.base_url or spec.api_key_env:
            raise InputError(
                f"A base URL or key variable works with {', '.join(OFFICIAL_HOSTS)}, not with "
                f"{spec.provider}. For a Chat Completions server, use the provider openai."
            )
        return spec
    # The SDKs read these variables by themselves, and would send the usual key along.
    base_url = spec.base_url or os.environ.get(_variable(spec.provider, "BASE_URL")) or None
    if base_url is not None and not _is_web_address(base_url):
        raise InputError(f"The base URL {mask(base_url)!r} should look like http://localhost:8000/v1.")
    return spec.model_copy(update={"base_url": base_url})


def _variable(provider: str, suffix: str) -> str:
    """Return a provider's environment variable. All of OpenAI's prefixes share theirs."""
    return f"{provider.partition('-')[0].upper()}_{suffix}"


def _is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
