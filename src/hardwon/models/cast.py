"""The models of one run, by role."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from hardwon.core.errors import InputError
from hardwon.models.client import ModelClient
from hardwon.models.command import CommandBackend, PresetBackend
from hardwon.models.exchange import Backend
from hardwon.models.line import Line
from hardwon.models.quirks import Quirks
from hardwon.models.specs import ModelSpec
from hardwon.runs.events import Notice
from hardwon.runs.run import Run


@asynccontextmanager
async def open_models(
    specs: Mapping[str, ModelSpec], run: Run, *, timeout: float, seed: int | None
) -> AsyncIterator[dict[str, ModelClient]]:
    """A client for each role. Roles with the same model share its connection and its rate limit."""
    lines: list[Line] = []
    clients = {}
    async with AsyncExitStack() as stack:
        for role, spec in specs.items():
            line = next((line for line in lines if _same(line.spec, spec)), None)
            if line is None:
                lines.append(line := Line(spec, _backend(spec, run, timeout), run))
                stack.push_async_callback(line.backend.close)
                await _require_usable(line, run)
            clients[role] = ModelClient(role, line, run, seed)
        yield clients


def _same(one: ModelSpec, other: ModelSpec) -> bool:
    return one.instance is other.instance and one.model_dump() == other.model_dump()


def _backend(spec: ModelSpec, run: Run, timeout: float) -> Backend:
    if spec.is_program:
        return (CommandBackend if spec.provider == "cmd" else PresetBackend)(spec, timeout, run.database)

    def tell(text: str) -> None:
        run.emit(Notice(text))

    # Imported here, because pydantic-ai takes seconds to load.
    from hardwon.models.local.backend import LocalBackend
    from hardwon.models.provider import ProviderBackend

    kind = LocalBackend if spec.provider == "local" else ProviderBackend
    return kind(spec, Quirks(run.database, spec.identity), timeout, tell)


async def _require_usable(line: Line, run: Run) -> None:
    """A missing key or price is refused before any role has spent anything."""
    if line.spec.provider != "local":  # It loads at its first call, which a replay may never make.
        await line.backend.open()
    if run.budget.limits.cost is not None and line.backend.price(1, 1) is None:
        raise InputError(
            f"--max-cost needs a price, and that of {line.spec} is unknown. Give it in a [models.NAME] table "
            "of hardwon.toml, as price = { input = 1.0, output = 4.0 } in dollars per million tokens, or "
            "limit the run with --max-calls or --max-tokens instead."
        )
