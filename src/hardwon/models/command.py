"""The backends that are programs, with the prompt on stdin: `cmd:COMMAND`, and the coding agents."""

import json
from dataclasses import replace

from hardwon.core.text import estimate_tokens
from hardwon.core.usage import Usage
from hardwon.models.messages import FailedRequest, Request, Response
from hardwon.models.presets import require_installed, run_preset
from hardwon.models.prices import cost_of
from hardwon.models.specs import ModelSpec
from hardwon.sandbox.process import require_runnable, run_command
from hardwon.store.database import Database
from hardwon.store.transcripts import note_prompt


class CommandBackend:
    """Runs a command for each request, and takes its output for the reply."""

    def __init__(self, spec: ModelSpec, timeout: float, database: Database) -> None:
        self._database = database
        self._spec = spec
        self._timeout = timeout

    async def open(self) -> None:
        """Each request starts its own process."""

    async def close(self) -> None:
        """Each request ends its own process."""

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return cost_of(self._spec, Usage(1, input_tokens, output_tokens))

    async def send(self, request: Request) -> Response:
        prompt = _as_one_text(request)
        note_prompt(self._database, prompt)
        finished = await run_command(self._spec.model, prompt, timeout=self._timeout)
        require_runnable(self._spec.model, finished)
        if finished.problem:
            raise FailedRequest(f"the command {finished.problem}", "stop" if finished.limit else "retry")
        # A command reports no usage, and a token limit that never trips would be worse than an estimate.
        tokens = estimate_tokens(prompt), estimate_tokens(finished.stdout)
        return Response(finished.stdout, Usage(1, *tokens, self.price(*tokens)))


def _as_one_text(request: Request) -> str:
    prompt = request.prompt
    shape = f"Reply with one JSON object that fits this schema: {json.dumps(request.schema)}"
    system = [prompt.stable, shape if request.schema else "", prompt.varying]
    turns = [f"{turn.role.title()}:\n{turn.text}" for turn in prompt.turns]
    conversation = turns if len(turns) > 1 else [turn.text for turn in prompt.turns]
    return "\n\n".join(filter(None, [*system, *conversation])) + "\n"


class PresetBackend(CommandBackend):
    """Runs a coding agent for each request, with as few of its tools as it allows."""

    async def open(self) -> None:
        require_installed(self._spec.provider)

    async def send(self, request: Request) -> Response:
        prompt = _as_one_text(request)
        note_prompt(self._database, prompt)
        outcome = await run_preset(
            f"{self._spec.provider}:{self._spec.model}", "model", prompt, self._timeout
        )
        priced = cost_of(self._spec, outcome.usage)
        usage = outcome.usage if priced is None else replace(outcome.usage, cost=priced)
        if outcome.fault:
            raise FailedRequest(
                outcome.fault.rstrip("."),
                "stop" if outcome.needs_the_user else "retry",
                usage=usage if usage.tokens else None,
            )
        if outcome.gave_up and not outcome.usage.tokens:
            raise FailedRequest(f"it {outcome.gave_up}", "stop")
        return Response(outcome.text, usage, outcome.gave_up and f"it {outcome.gave_up}")
