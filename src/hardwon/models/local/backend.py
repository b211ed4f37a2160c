"""The backend for `local`: start the server on first use, and talk to it like any other."""

import asyncio
import contextlib
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from importlib.util import find_spec
from pathlib import Path

from pydantic_ai.models import Model

from hardwon.core.errors import Fault, InputError
from hardwon.core.tasks import in_thread
from hardwon.core.text import one_line
from hardwon.models.adjustments import RefusedSettings
from hardwon.models.clients import chat_completions
from hardwon.models.messages import Request, Response
from hardwon.models.provider import ProviderBackend
from hardwon.models.specs import ModelSpec


class LocalBackend(ProviderBackend):
    """Serves weights in a child process, and sends it one request at a time."""

    def __init__(
        self, spec: ModelSpec, refused: RefusedSettings, timeout: float, tell: Callable[[str], None]
    ) -> None:
        if not all(map(find_spec, ("xllamacpp", "huggingface_hub", "gguf", "numpy"))):
            raise InputError(
                "The embedded model needs the extra `local`: install Hardwon again as `.[local]`, or name "
                "another model with --model."
            )
        super().__init__(spec, refused, timeout, tell)
        self._key = secrets.token_urlsafe(32)
        self._address: str | None = None
        self._turn = asyncio.Lock()
        self._server = contextlib.AsyncExitStack()

    async def open(self) -> None:
        from hardwon.models.local.weights import find_weights

        if self._address is not None:
            return
        loop = asyncio.get_running_loop()
        async with self._turn:
            if self._address is None:
                weights = await in_thread(
                    find_weights, self._spec.model, lambda text: loop.call_soon_threadsafe(self._tell, text)
                )
                self._address = await self._server.enter_async_context(
                    serving(weights, self._key, self._spec.profile.context_tokens)
                )

    async def close(self) -> None:
        async with self._server:
            await super().close()

    async def send(self, request: Request) -> Response:
        async with self._turn:  # It answers one at a time, and a request's timeout must not run in a queue.
            return await super().send(request)

    def _connect(self, *, other_limit_name: bool) -> Model:
        served = self._spec.model_copy(update={"model": "local", "base_url": f"{self._address}/v1"})
        return chat_completions(served, self._key)


@contextlib.asynccontextmanager
async def serving(weights: Path, key: str, context_tokens: int) -> AsyncIterator[str]:
    """Start a server for `weights`, and yield its loopback address."""
    with tempfile.TemporaryFile() as log:
        process = await asyncio.create_subprocess_exec(
            # -P: a folder of the user's that is named like one of our imports must not be imported.
            *(sys.executable, "-P", "-m", "hardwon.models.local.server", weights, str(context_tokens)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            process.stdin.write(f"{key}\n".encode())
            if not (address := (await process.stdout.readline()).decode().strip()):
                log.seek(0)
                said = one_line(log.read().decode(errors="replace").split("Traceback")[0], 400)
                raise Fault(f"llama.cpp could not load {weights}. Is it a whole GGUF file? {said}")
            yield address
        finally:
            process.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
