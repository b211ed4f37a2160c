"""Which model plays each role of a run, and opening those models."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from hardwon.config import Config, usable
from hardwon.core.coding_agents import is_preset
from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.models.command import CommandBackend, PresetBackend
from hardwon.models.connection import Connection
from hardwon.models.messages import Backend
from hardwon.models.model import Model
from hardwon.models.specs import OFFICIAL_HOSTS, Catalogue, ModelSpec, split_address
from hardwon.runs.budget import Budget
from hardwon.runs.events import Event, Notice
from hardwon.runs.journal import Journal
from hardwon.store.database import Database
from hardwon.user_code import stored_name

_EMBEDDED_NOTE = (
    "The embedded model needs no key, but it is small (1.7B parameters) and slow on a CPU, and it learns "
    "mostly from worked examples. For real work, name a stronger one."
)


@dataclass(frozen=True)
class Roles:
    """The model of each role that a run calls."""

    specs: Mapping[str, ModelSpec] = field(default_factory=dict)
    setup: Mapping[str, Json] = field(default_factory=lambda: {"roles": {}})
    """The options that chose them, as a run stores them."""
    served_provider: str = "openai"

    @property
    def server(self) -> tuple[str, str | None] | None:
        """The provider and the address that `--base-url` and `--api-key-env` apply to here, if any."""
        return (self.served_provider, self.setup["base_url"]) if "base_url" in self.setup else None

    def describe(self) -> list[str]:
        """Return a line of the plan for each model."""
        roles: dict[str, list[str]] = {}
        for role, spec in self.specs.items():
            roles.setdefault(str(spec), []).append(role)
        return [f"Model: {model} ({', '.join(names)})." for model, names in roles.items()]

    def notes(self) -> list[str]:
        """Return what the user should know about these models."""
        return [_EMBEDDED_NOTE] if any(str(spec) == "local" for spec in self.specs.values()) else []

    def names_for_tracing(self) -> dict[str, tuple[str, str]]:
        """Return the provider and the name of each role's model."""
        return {role: (spec.provider, mask(spec.model)) for role, spec in self.specs.items()}


def given_roles(config: Config) -> dict[str, object]:
    """Return the roles that the caller named, without those from settings or from memory."""
    return dict(Config.roles.checked(config.given.get("roles") or {}))


def teacher_of(config: Config) -> object:
    """Return `--teacher`. A remembered one goes only with the remembered model, as remembered roles do."""
    stated = config.stated("teacher")
    return config.remembered.get("teacher") if stated is None and config.stated("model") is None else stated


def resolve_models(
    config: Config, roles: Collection[str], known: Collection[str], teaching: Collection[str] = ()
) -> Roles:
    """Choose a model for each of `roles`.

    `known` are all the roles that the user may name here, and `teaching` those that `--teacher` plays.
    """
    given = given_roles(config)
    if unknown := sorted(given.keys() - set(known)):
        raise InputError(f"There is no role {unknown[0]!r} here. The roles are: {', '.join(known)}.")
    if not roles:
        return Roles()
    stated, teacher = config.stated("model"), teacher_of(config) if teaching else None
    # A role from memory gives way to any stated teacher, and one from the settings to the flag.
    remembered = config.remembered.get("roles", {}) if stated is None else {}
    by_role = _without(remembered, teaching if teaching and config.stated("teacher") else ())
    by_role |= _without(config.settings.get("roles") or {}, teaching if config.given.get("teacher") else ())
    by_role |= given
    model = config.remembered.get("model") if stated is None else stated
    names = {role: by_role.get(role) or model or Config.model.default for role in roles}
    taught = [role for role in teaching if teacher and role not in by_role]
    others = [name for role, name in names.items() if role not in taught]
    catalogue, endpoint = _catalogue(config, model, others, teacher if taught else None)
    specs = {
        role: catalogue.spec(
            usable(teacher, "teacher") if role in taught else usable(name, "model")
        ).with_settings(config.model_settings)
        for role, name in names.items()
    }
    setup = {
        "model": stored_name(model),
        **endpoint,
        "roles": {role: stored_name(name) for role, name in by_role.items()},
    }
    resolved = Roles(
        specs, setup | ({"teacher": stored_name(teacher)} if teacher else {}), catalogue.served_provider
    )
    if config.command != "compare":  # There the server may be the other side's.
        require_base_url_used(config, resolved)
    return resolved


def require_base_url_used(config: Config, roles: Roles) -> None:
    """Refuse a `--base-url` that none of the models would be sent to."""
    if (
        config.given.get("base_url")
        and roles.specs
        and not any(spec.base_url for spec in roles.specs.values())
    ):
        raise InputError("--base-url needs a model to send there, such as --model openai:NAME.")


def _without(by_role: Mapping[str, object], roles: Collection[str]) -> dict[str, object]:
    return {role: name for role, name in by_role.items() if role not in roles}


def _catalogue(
    config: Config, model: object, others: Collection[object], teacher: object
) -> tuple[Catalogue, dict[str, Json]]:
    """Return what turns names into specs, and the options of the server that it uses, if any."""
    names = [name for name in (*others, teacher) if isinstance(name, str)]
    # A name with a colon is never a table, so it works beside an untrusted file.
    needs_tables = any(":" not in name and name != "local" and not is_preset(name) for name in names)
    tables = config.models if needs_tables else {}
    providers = {name.partition(":")[0] for name in others if isinstance(name, str) and ":" in name}
    # --base-url is meant for an `openai:` role, or else for the main model, or else for the teacher.
    provider = "openai" if "openai" in providers else str(model).partition(":")[0]
    if provider not in providers & OFFICIAL_HOSTS.keys():
        provider = str(teacher).partition(":")[0] if ":" in str(teacher) else ""
    if provider not in OFFICIAL_HOSTS:
        return Catalogue(tables), {}
    # What went with the remembered model, above all its key, never goes with another model or server.
    same_model = config.stated("model") is None or ("model", model) in config.remembered.items()
    remembered = config.remembered if same_model else {}
    if remembered.get("base_url") and provider != _remembered_provider(dict(remembered)):
        remembered = {}  # The server was that of a role which this run lacks.
    base_url = config.base_url or remembered.get("base_url")
    same_server = base_url == remembered.get("base_url")
    key = config.api_key_env or (remembered.get("api_key_env") if same_server else None)
    # Without --base-url, the key is for the main model's own address if it has one, and for no other host.
    own_address = None if base_url else split_address(str(model))[1]
    return Catalogue(tables, base_url, key, provider, own_address), {"base_url": base_url, "api_key_env": key}


def _remembered_provider(setup: Mapping[str, Json]) -> str:
    """Return the provider whose models a stored setup's `base_url` was for."""
    model, teacher = (str(setup.get(name)).partition(":")[0] for name in ("model", "teacher"))
    if "openai" in {model, *(str(name).partition(":")[0] for name in setup.get("roles", {}).values())}:
        return "openai"
    return model if model in OFFICIAL_HOSTS else teacher


@asynccontextmanager
async def open_models(
    roles: Roles,
    config: Config,
    database: Database,
    budget: Budget,
    journal: Journal,
    emit: Callable[[Event], None],
) -> AsyncIterator[dict[str, Model]]:
    """Yield each role's model. Roles with the same model share its connection and its rate limit."""
    connections: list[Connection] = []
    models = {}
    async with AsyncExitStack() as stack:
        for role, spec in roles.specs.items():
            connection = next((opened for opened in connections if opened.spec.same_as(spec)), None)
            if connection is None:
                backend = backend_for(spec, database, config.timeout, lambda text: emit(Notice(text)))
                connections.append(connection := Connection(spec, backend, budget, emit, config.jobs))
                stack.push_async_callback(backend.close)
                await _require_usable(spec, backend, budget)
            models[role] = Model(role, connection, journal, config.seed)
        yield models


def backend_for(spec: ModelSpec, database: Database, timeout: float, tell: Callable[[str], None]) -> Backend:
    """Return the way to reach a model. `tell` gets its notices."""
    if spec.is_program:
        return (CommandBackend if spec.provider == "cmd" else PresetBackend)(spec, timeout, database)
    # Imported here, because pydantic-ai takes seconds to load.
    from hardwon.models.adjustments import RefusedSettings
    from hardwon.models.local.backend import LocalBackend
    from hardwon.models.provider import ProviderBackend

    kind = LocalBackend if spec.is_embedded else ProviderBackend
    return kind(spec, RefusedSettings(database, spec.identity), timeout, tell)


async def _require_usable(spec: ModelSpec, backend: Backend, budget: Budget) -> None:
    """Refuse a missing key or price before any role has spent anything."""
    if not spec.is_embedded:  # That one loads at its first call, which a replay may never make.
        await backend.open()
    if budget.limits.cost is not None and backend.price(1, 1) is None:
        raise InputError(
            f"--max-cost needs a price, and that of {spec} is unknown. Give it in a [models.NAME] table "
            "of hardwon.toml, as price = { input = 1.0, output = 4.0 } in dollars per million tokens, or "
            "limit the run with --max-calls or --max-tokens instead."
        )
