"""The coordinator's line to a Dask scheduler."""

import asyncio
import contextlib
import logging
import time
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any

import distributed

from hardwon.agents.imports import describe
from hardwon.core.errors import Fault, InputError
from hardwon.core.masking import mask

PATIENCE = 15.0
"""Seconds to wait for the scheduler, and for a worker when there is none."""

_LOOK_EVERY = 1.0


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._address = mask(address)
        self.threads = 0

    async def run(self, function: Callable[..., str], *arguments: object) -> str:
        """Dask runs it again if its worker is lost. Once it is delivered, nothing can replace the result."""
        try:
            future = self._client.submit(function, *arguments, pure=False)
            result = asyncio.ensure_future(future)
            try:
                while not (await asyncio.wait([result], timeout=_LOOK_EVERY))[0]:
                    await self.require_workers()
                return str(result.result())
            finally:
                result.cancel()
                future.release()
        except Fault:
            raise
        except ImportError as error:
            raise InputError(f"A worker or the scheduler lacks a package: {describe(error)}.") from error
        except distributed.KilledWorker as error:
            raise Fault("One case has ended every worker that it ran on. See their logs.") from error
        except (Exception, asyncio.CancelledError) as error:
            # Dask cancels its futures when the scheduler goes away.
            if (
                isinstance(error, asyncio.CancelledError)
                and (task := asyncio.current_task())
                and task.cancelling()
            ):
                raise
            raise Fault(f"The cluster at {self._address} failed: {describe(error)}.") from error

    async def require_workers(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not (threads := sum((await asyncio.wait_for(self._client.nthreads(), 4 * PATIENCE)).values())):
            if time.monotonic() > deadline:
                raise Fault(
                    f"The cluster at {self._address} has no worker left. Start one with `dask worker`."
                )
            await asyncio.sleep(_LOOK_EVERY / 4)
        self.threads = threads


@contextlib.asynccontextmanager
async def connected(address: str) -> AsyncIterator[Cluster]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Its failures become our errors.
    dask: Any = distributed
    try:
        with warnings.catch_warnings(action="ignore"):
            client = await dask.Client(address, asynchronous=True, set_as_default=False, timeout=PATIENCE)
    except (OSError, TimeoutError) as error:
        raise Fault(f"There is no Dask scheduler at {mask(address)}: {describe(error)}.") from error
    except ValueError as error:
        raise InputError(f"--cluster should look like tcp://HOST:8786: {describe(error)}.") from error
    try:
        await (cluster := Cluster(client, address)).require_workers()
        yield cluster
    finally:
        with contextlib.suppress(OSError, TimeoutError):
            await asyncio.wait_for(client.close(), PATIENCE)
