"""The coordinator's side of a Dask cluster: set budget aside for a case, send it, and settle up."""

import asyncio
import contextlib
import json
import logging
import secrets
import time
import warnings
from collections.abc import AsyncIterator, Callable
from typing import Any

import cloudpickle
import distributed

from hardwon.agents.agent import Agent
from hardwon.cases.case import Case
from hardwon.core.data import Json, as_text
from hardwon.core.errors import BudgetExhausted, CaseFault, Fault, InputError, PromptTooLong, ScorerFailed
from hardwon.core.masking import mask
from hardwon.core.usage import Usage
from hardwon.evaluation.cluster.worker import VERSION, CaseTask, run_case
from hardwon.evaluation.outcome import Answered, Scored
from hardwon.evaluation.scorers import Scorer
from hardwon.models.roles import Roles
from hardwon.playbook import Guidance
from hardwon.run import Run
from hardwon.store.runs import Handover
from hardwon.store.transcripts import note_prompt
from hardwon.user_code import describe

PATIENCE = 15.0
"""Seconds to wait for the scheduler, and for a worker when there is none."""

_POLL_SECONDS = 1.0
_ERRORS = {kind.__name__: kind for kind in (InputError, ScorerFailed, CaseFault, PromptTooLong)}


class Cluster:
    """Does on a worker what `answer_case` and `score_case` do here."""

    def __init__(self, client: Any, address: str, jobs: int | None) -> None:
        self._client = client
        self._address = mask(address)
        self.jobs = jobs or 0
        """How many cases to send at once. By default, as many as the workers have threads."""
        self._topic = f"hardwon-{secrets.token_hex(8)}"
        self._spending: dict[str, dict[str, Usage]] = {}
        """For each case that is away, what each attempt at it has last reported."""
        client.subscribe_topic(self._topic, self._note_spending)

    async def answer_case(
        self, run: Run, agent: Agent, scorer: Scorer | None, case: Case, guidance: Guidance
    ) -> tuple[Answered, Scored | None]:
        """Return the answer and its score."""
        assert scorer is not None
        if agent.identity(run) is None:
            note_prompt(run.database, as_text(case.input))
        outcome = await self._send(run, agent, scorer, case, guidance, None)
        return outcome["answer"], outcome["score"]

    async def score_case(
        self, run: Run, scorer: Scorer, case: Case, answer: Answered, instructions: str
    ) -> Scored:
        """Return the score of an answer that the journal holds already."""
        scored: Scored = (
            await self._send(run, None, scorer, case, Guidance(instructions=instructions), answer)
        )["score"]
        return scored

    async def _send(
        self,
        run: Run,
        agent: Agent | None,
        scorer: Scorer,
        case: Case,
        guidance: Guidance,
        answer: Answered | None,
    ) -> Json:
        """A case that outgrows its share goes again with all that is left, and pays for nothing twice."""
        roles = Roles(
            {role: run.models[role].spec for role in [*(agent.roles if agent else ()), *scorer.roles]}
        )
        options = {"timeout": run.config.timeout, "seed": run.config.seed}
        handover = run.store.hand_over()
        for share in (1 / (2 * self.jobs), 1.0):
            async with run.budget.set_aside(share) as limits:
                run.budget.check()
                task = CaseTask(agent, scorer, case, guidance, answer, roles, options, limits, handover)
                outcome = await self._run_and_book(run, task)
                handover = Handover.from_json(outcome["handover"])
                run.store.take_over(Handover(handover.refused_settings))
            if (error := outcome["error"]) is None:
                return outcome
            if error["type"] != BudgetExhausted.__name__:
                raise _ERRORS.get(error["type"], Fault)(error["message"])
        raise run.budget.exhausted()

    async def _run_and_book(self, run: Run, task: CaseTask) -> Json:
        """Run a task, and count what every attempt at it has spent, whether or not it returns."""
        attempts = self._spending[key := secrets.token_hex(8)] = {}
        try:
            outcome = json.loads(await self._submit(run_case, VERSION, _packed(task), self._topic, key))
            attempts[outcome.get("attempt")] = Usage.from_json(outcome["usage"])
            return outcome
        finally:
            for spent in self._spending.pop(key).values():
                for role, usage in spent.by_role.items():
                    run.budget.spend(role, usage)
                    if role not in task.roles.specs:
                        run.budget.expect_reports()

    def _note_spending(self, event: tuple[float, str]) -> None:
        key, attempt, spent = json.loads(event[1])
        if key in self._spending:
            self._spending[key][attempt] = Usage.from_json(spent)

    async def _submit(self, function: Callable[..., str], *arguments: object) -> str:
        """Dask runs it again if its worker is lost. Once it is delivered, nothing can replace the result."""
        try:
            future = self._client.submit(function, *arguments, pure=False)
            result = asyncio.ensure_future(future)
            try:
                while not (await asyncio.wait([result], timeout=_POLL_SECONDS))[0]:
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
            raise CaseFault("The case has ended every worker that it ran on. See their logs.") from error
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
        """Wait a little for a worker, and fail if none comes."""
        deadline = time.monotonic() + PATIENCE
        while not (threads := sum((await asyncio.wait_for(self._client.nthreads(), 4 * PATIENCE)).values())):
            if time.monotonic() > deadline:
                raise Fault(
                    f"The cluster at {self._address} has no worker left. Start one with `dask worker`."
                )
            await asyncio.sleep(_POLL_SECONDS / 4)
        self.jobs = self.jobs or threads


@contextlib.asynccontextmanager
async def connect(address: str, jobs: int | None) -> AsyncIterator[Cluster]:
    """Connect to a scheduler that has at least one worker."""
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
        await (cluster := Cluster(client, address, jobs)).require_workers()
        yield cluster
    finally:
        with contextlib.suppress(OSError, TimeoutError):
            await asyncio.wait_for(client.close(), PATIENCE)


def _packed(task: CaseTask) -> Any:
    try:
        return cloudpickle.dumps(task)
    except Exception as error:
        raise InputError(
            f"The agent, scorer or model cannot be sent to a worker ({describe(error)}). Name it with a "
            "spec, such as py:MODULE:NAME."
        ) from error
