"""Everything between a run and one model: the budget, the rate limiter and retries."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from http import HTTPStatus

from hardwon.core.errors import BudgetExhausted, CaseFault, Fault
from hardwon.core.images import IMAGE_TOKENS
from hardwon.core.text import count, estimate_tokens
from hardwon.core.usage import Usage
from hardwon.models.limiter import Attempts, Concurrency, RateLimiter
from hardwon.models.messages import Backend, FailedRequest, Prompt, Request, Response, Turn
from hardwon.models.rates import Load
from hardwon.models.reply_limits import ReplyLimits, lengthened, was_cut_off
from hardwon.models.specs import ModelSpec
from hardwon.runs.budget import Budget
from hardwon.runs.events import CallFailed, Event, ModelCalled

BACKOFF = 0.5
"""Seconds before the first retry. Each further one waits twice as long."""

_HEAD_START = 1.0
_EMPTY_REPLIES = 3
_TOKENS_PER_TURN = 8
# No tokenizer needs fewer tokens than there are words, or runs of four in a script without spaces.
_WORD = re.compile(r"[!-\u0dff]+|\S{1,4}")
_SMALLEST_CONTEXT = 600
_PROBE = Prompt("", (Turn("user", "Reply with the one word OK."),))


class Connection:
    """One run's connection to one model, which all the roles that it plays share."""

    def __init__(
        self,
        spec: ModelSpec,
        backend: Backend,
        budget: Budget,
        emit: Callable[[Event], None],
        jobs: int | None = None,
    ) -> None:
        self.spec = spec
        self._backend = backend
        self._budget = budget
        self._emit = emit
        self._first_request: asyncio.Future[None] | None = None
        self._reply_limits = ReplyLimits(spec)
        ceiling, profile = min(filter(None, [jobs, spec.concurrency]), default=None), spec.profile
        start = ceiling or profile.concurrency
        self.concurrency = Concurrency(start, ceiling or profile.max_concurrency or start)
        # A command that fails, or our own server, has no provider whose outage would end.
        patient = spec.provider != "cmd" and not spec.is_embedded
        self._limiter = RateLimiter(str(spec), self.concurrency, emit, BACKOFF, patient=patient)

    async def send(self, role: str, request: Request, *, may_be_empty: bool = False) -> Response:
        """Return the model's response, after as many attempts as its trouble deserves."""
        attempts, may_shorten, empty_replies = Attempts(), True, 0
        while True:
            try:
                async with self._after_the_first_request():
                    sent = self._shortened(role, request) if may_shorten else request
                    response = await self._send_once(role, sent)
            except FailedRequest as failure:
                await self._recover(role, sent, attempts, failure)
                continue
            attempts = Attempts()
            self._reply_limits.note(role, response, sent)
            if was_cut_off(response, sent, request):
                may_shorten = False
            elif response.refusal:
                raise CaseFault(f"The model {self.spec} failed: {response.refusal}.")
            elif response.needs_higher_limit and (longer := lengthened(request, self.spec)):
                request = longer
            elif may_be_empty or not self._is_oddly_empty(request, response):
                return response
            elif (empty_replies := empty_replies + 1) == _EMPTY_REPLIES:
                raise CaseFault(f"The model {self.spec} sent an empty reply {empty_replies} times.")

    async def _recover(self, role: str, sent: Request, attempts: Attempts, failure: FailedRequest) -> None:
        """Return when a failed request is worth another attempt, or else raise its fault."""
        # A firewall answers some prompts, such as those with SQL in them, as if the key were wrong.
        if failure.status == HTTPStatus.FORBIDDEN and await self._probe(role, sent.reply_limit):
            raise CaseFault(
                f"The model {self.spec} answers other requests, but refuses this one with HTTP 403."
            ) from failure
        await self._limiter.recover(attempts, failure, f"The model {self.spec}")
        if self._limiter.doubts(attempts, failure):
            await self._probe(role, sent.reply_limit)

    def _is_oddly_empty(self, request: Request, response: Response) -> bool:
        """A hosted server sends an empty reply when it is in trouble. Ours only passes on the model's."""
        said = response.text.strip() or response.calls
        return not (said or response.unfinished or request.stop or self.spec.is_embedded)

    def _shortened(self, role: str, request: Request) -> Request:
        return self._reply_limits.shortened(role, request) if self._limiter.counts_reply_limits else request

    async def _probe(self, role: str, reply_limit: int) -> bool:
        """Return whether a tiny request is answered, which shows that a failed one is itself at fault.

        It has that request's reply limit, since a lower one may not hold the user's budget for thinking.
        """
        with suppress(FailedRequest, BudgetExhausted):
            await self._send_once(role, Request(_PROBE, reply_limit))
            return True
        return False

    @asynccontextmanager
    async def _after_the_first_request(self) -> AsyncIterator[None]:
        """The first request goes ahead alone for a moment, so that a bad key or setting is refused once."""
        if self._first_request is not None:
            if not self._first_request.done():
                await asyncio.wait([self._first_request], timeout=_HEAD_START)
            yield
            return
        first = self._first_request = asyncio.get_running_loop().create_future()
        try:
            yield
        except FailedRequest as failure:
            if failure.remedy == "resend":  # The next attempt is a first request again.
                self._first_request = None
            raise
        finally:
            if self._first_request is first:
                first.set_result(None)

    async def _send_once(self, role: str, request: Request) -> Response:
        text = request.prompt.text
        calls = [call for turn in request.prompt.turns if turn.role == "assistant" for call in turn.calls]
        unseen = json.dumps(request.schema) + "".join(
            map(str, [*request.tools, *request.prompt.tools, *calls])
        )
        size = estimate_tokens(text + unseen) + _TOKENS_PER_TURN * len(request.prompt.turns)
        size += IMAGE_TOKENS * len(request.prompt.images)
        priced = self._budget.limits.cost is not None

        def worst_case(reply: int) -> Usage:
            return Usage(1, size, reply, self._backend.price(size, reply) if priced else None)

        async with self._budget.reserve(worst_case, request.reply_limit) as affordable:
            await self._backend.open()
            load = Load(1, size, self._reply_limits.longest(role), size + affordable)
            async with self._limiter.turn(role, load):
                started = time.monotonic()
                try:
                    with self._budget.under_way(
                        role, lambda: Usage(1, size, 0, self._backend.price(size, 0))
                    ):
                        response = await self._backend.send(replace(request, reply_limit=affordable))
                except (FailedRequest, asyncio.CancelledError) as error:
                    if getattr(error, "arrived", True):
                        charged = getattr(error, "usage", None)
                        self._budget.spend(role, charged or Usage(1, cost=self._backend.price(0, 0)))
                    if isinstance(error, FailedRequest):
                        self._emit(CallFailed(role, error.error_type, time.monotonic() - started))
                    raise
            self._count(role, response, size, time.monotonic() - started)
        self._require_whole_prompt(text, response.usage.input_tokens)
        if response.unfinished and affordable < request.reply_limit:
            raise self._budget.exhausted()
        return response

    def _count(self, role: str, response: Response, prompt_tokens: int, seconds: float) -> None:
        usage = response.usage
        if usage.tokens == 0:  # The server reports none, and limits still have to trip.
            reply_tokens = estimate_tokens(response.text)
            usage = Usage(1, prompt_tokens, reply_tokens, self._backend.price(prompt_tokens, reply_tokens))
        self._budget.spend(role, usage)
        self._emit(ModelCalled(role, usage, seconds))

    def _require_whole_prompt(self, text: str, reported: int) -> None:
        words = len(_WORD.findall(text)) if len(text) > _SMALLEST_CONTEXT else 0
        if words >= _SMALLEST_CONTEXT and 0 < reported < 0.75 * words and self.spec.instance is None:
            raise Fault(
                f"The model {self.spec} read only {count(reported, 'token')} of a prompt of {words:,} "
                "words, so its server is cutting prompts short. Raise its context length: for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH or the model's num_ctx."
            )
