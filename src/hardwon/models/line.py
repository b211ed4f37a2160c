"""Everything between a run and one model: the budget, retries, and the pause that all workers share."""

import asyncio
import json
import re
import time
from dataclasses import replace

from hardwon.core.errors import Fault
from hardwon.core.text import count, estimate_tokens
from hardwon.core.usage import Usage
from hardwon.models.exchange import Backend, FailedRequest, Request, Response
from hardwon.models.specs import ModelSpec
from hardwon.runs.events import ModelCalled, Notice
from hardwon.runs.run import Run

BACKOFF = 0.5
"""Seconds before the first retry. Each further one waits twice as long."""

_ATTEMPTS = {"stop": 1, "retry": 5, "slow down": 9, "resend": 9}
_LONGEST_WAIT = 300.0
_SCOUT_SECONDS = 1.0
_TOKENS_PER_TURN = 8
# No tokenizer needs fewer tokens than there are words, or runs of four in a script without spaces.
_WORD = re.compile(r"[!-\u0dff]+|\S{1,4}")
_SMALLEST_CONTEXT = 600


class Line:
    def __init__(self, spec: ModelSpec, backend: Backend, run: Run) -> None:
        self.spec = spec
        self.backend = backend
        self._run = run
        self._quiet_until = 0.0
        self._scout: asyncio.Future[None] | None = None

    async def send(self, role: str, request: Request) -> Response:
        """The model's response, after as many attempts as its trouble deserves."""
        attempt = 0
        while True:
            attempt += 1
            try:
                return await self._send_after_scout(role, request)
            except FailedRequest as failure:
                if attempt >= _ATTEMPTS[failure.remedy] or (failure.wait or 0) > _LONGEST_WAIT:
                    raise self._fault(failure, attempt) from failure
                if failure.remedy != "resend":
                    await self._back_off(failure, attempt)

    async def _back_off(self, failure: FailedRequest, attempt: int) -> None:
        wait = min(BACKOFF * 2 ** (attempt - 1), 60) if failure.wait is None else failure.wait
        if wait >= 2 and time.monotonic() >= self._quiet_until:
            self._run.emit(Notice(f"Waiting {wait:.0f} s for {self.spec}: {failure}."))
        if failure.remedy == "slow down" or failure.wait is not None:
            self._quiet_until = max(self._quiet_until, time.monotonic() + wait)
        else:
            await asyncio.sleep(wait)

    def _fault(self, failure: FailedRequest, attempts: int) -> Fault:
        tried = f" after {count(attempts, 'attempt')}" if attempts > 1 else ""
        asked = f" It asks to wait {failure.wait:.0f} s." if failure.wait else ""
        return Fault(f"The model {self.spec} failed{tried}: {failure}.{asked}")

    async def _send_after_scout(self, role: str, request: Request) -> Response:
        """The first request goes ahead alone for a moment, so that a bad key or setting is refused once."""
        if self._scout is not None:
            if not self._scout.done():
                await asyncio.wait([self._scout], timeout=_SCOUT_SECONDS)
            return await self._send_once(role, request)
        scout = self._scout = asyncio.get_running_loop().create_future()
        adapting = False
        try:
            return await self._send_once(role, request)
        except FailedRequest as failure:
            adapting = failure.remedy == "resend"
            raise
        finally:
            if adapting:
                self._scout = None
            else:
                scout.set_result(None)

    async def _send_once(self, role: str, request: Request) -> Response:
        text = request.prompt.text
        calls = [call for turn in request.prompt.turns if turn.role == "assistant" for call in turn.calls]
        unseen = json.dumps(request.schema) + "".join(map(str, [*request.tools, *calls]))
        size = estimate_tokens(text + unseen) + _TOKENS_PER_TURN * len(request.prompt.turns)
        priced = self._run.budget.limits.cost is not None

        def worst_case(reply: int) -> Usage:
            return Usage(1, size, reply, self.backend.price(size, reply) if priced else None)

        async with self._run.budget.reserve(worst_case, request.reply_limit) as affordable:
            await self.backend.open()
            while (pause := self._quiet_until - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            response = await self._counted(role, replace(request, reply_limit=affordable), size)
        if response.unfinished and affordable < request.reply_limit:
            raise self._run.budget.exhausted()
        return response

    async def _counted(self, role: str, request: Request, size: int) -> Response:
        started = time.monotonic()
        try:
            response = await self.backend.send(request)
        except (FailedRequest, asyncio.CancelledError) as error:
            if getattr(error, "arrived", True):
                self._run.spend(role, Usage(1, cost=self.backend.price(0, 0)))
            raise
        usage = response.usage
        if usage.tokens == 0:  # The server reports none, and limits still have to trip.
            reply = estimate_tokens(response.text)
            usage = Usage(1, size, reply, self.backend.price(size, reply))
        self._run.spend(role, usage)
        self._run.emit(ModelCalled(role, usage, time.monotonic() - started))
        self._require_whole_prompt(request.prompt.text, response.usage.input_tokens)
        return response

    def _require_whole_prompt(self, text: str, reported: int) -> None:
        words = len(_WORD.findall(text)) if len(text) > _SMALLEST_CONTEXT else 0
        if words >= _SMALLEST_CONTEXT and 0 < reported < 0.75 * words and self.spec.instance is None:
            raise Fault(
                f"The model {self.spec} read only {count(reported, 'token')} of a prompt of {words:,} "
                "words, so its server is cutting prompts short. Raise its context length: for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH or the model's num_ctx."
            )
