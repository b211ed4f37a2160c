"""What `--model` and `--role` can name."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from hardwon.core.coding_agents import is_preset
from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError
from hardwon.core.masking import mask

FORMS = (
    "local, local:REPO_OR_FILE, openai:NAME, anthropic:NAME, ollama:NAME, PROVIDER:NAME, cmd:COMMAND, "
    "claude-code, codex or gemini-cli"
)

MOVABLE = {
    "openai": "api.openai.com",
    "anthropic": "api.anthropic.com",
    "ollama": "ollama.com",
}
"""The providers that take a base URL, each with the one host that its usual key belongs to."""
_OWN_SETTINGS = ("temperature", "top_p", "max_tokens", "extra_body")


class Price(BaseModel):
    """US dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    input: float = Field(ge=0)
    output: float = Field(ge=0)

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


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
    instance: Any = Field(default=None, exclude=True)
    """A pydantic-ai `Model` that a program passed in."""

    def __str__(self) -> str:
        name = f"{self.provider}:{self.model}".rstrip(":")
        return mask(f"{name} at {self.base_url}" if self.base_url else name)

    @property
    def identity(self) -> str:
        """A hash of all that shapes this model's replies."""
        return digest(self.model_dump(exclude={"api_key_env", "headers", "price"}))

    @property
    def repeatable(self) -> bool:
        """Whether `identity` says it all. A command or an object can change behind the same name."""
        return not self.is_program and self.instance is None

    @property
    def is_program(self) -> bool:
        return self.instance is None and (self.provider == "cmd" or is_preset(self.provider))

    @property
    def reply_limit(self) -> int:
        return self.max_tokens or (1024 if self.provider == "local" else 8192)

    @property
    def at_home(self) -> bool:
        """Whether requests go to the provider itself, so that its key and its prices apply."""
        if self.base_url is None:
            return self.provider not in ("ollama", "local")
        address = urlsplit(self.base_url)
        return (address.scheme, address.hostname) == ("https", MOVABLE.get(self.provider))

    def with_settings(self, settings: Mapping[str, Json]) -> "ModelSpec":
        """With pydantic-ai model settings laid over its own."""
        own = {name: value for name, value in settings.items() if name in _OWN_SETTINGS}
        others = {name: value for name, value in settings.items() if name not in own}
        try:
            return self.model_validate({**vars(self), **own, "settings": self.settings | others})
        except ValidationError as error:
            raise InputError(f"Bad model settings: {describe_problems(error)}.") from None

    def api_key(self) -> str | None:
        """The key that the user named, or else the provider's usual one if this is the provider."""
        variable = self.api_key_env or (f"{self.provider.upper()}_API_KEY" if self.at_home else None)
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

    def spec(self, name: object) -> ModelSpec:
        if not isinstance(name, str):
            return _from_instance(name)
        if name in self.tables:
            return _checked(_from_table(name, self.tables[name]))
        provider, _, model = name.partition(":")
        if name != "local" and not is_preset(name) and not model.strip():
            tables = "".join(f", {table}" for table in self.tables)
            raise InputError(
                f"Unknown model {name!r}. Give {FORMS}, or a [models.NAME] table of hardwon.toml{tables}."
            )
        endpoint = {"base_url": self.base_url, "api_key_env": self.api_key_env}
        fields = {"provider": provider, "model": model} | (
            endpoint if provider == self.served_provider else {}
        )
        return _checked(ModelSpec.model_validate(fields))


def describe_problems(error: ValidationError) -> str:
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
    if spec.provider not in MOVABLE:
        if spec.base_url or spec.api_key_env:
            raise InputError(
                f"A base URL or key variable works with {', '.join(MOVABLE)}, not with {spec.provider}. "
                "For a Chat Completions server, use the provider openai."
            )
        return spec
    # The SDKs read these variables by themselves, and would send the usual key along.
    base_url = spec.base_url or os.environ.get(f"{spec.provider.upper()}_BASE_URL") or None
    if base_url is not None and not _is_web_address(base_url):
        raise InputError(f"The base URL {mask(base_url)!r} should look like http://localhost:8000/v1.")
    return spec.model_copy(update={"base_url": base_url})


def _is_web_address(text: str) -> bool:
    try:
        address = urlsplit(text)
        return address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        return False
