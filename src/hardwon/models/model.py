"""A model as one role sees it: ask for text, or for a typed reply."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hardwon.core.data import Json, digest
from hardwon.core.errors import CaseFault, UnusableReply
from hardwon.core.text import clip, estimate_tokens, well_formed
from hardwon.core.usage import Usage
from hardwon.models.connection import Connection
from hardwon.models.messages import Prompt, Request, Response, Tool, ToolCall, Turn
from hardwon.models.replies import final_object, without_thinking
from hardwon.models.specs import describe_problems
from hardwon.runs.journal import Journal

Typed = TypeVar("Typed", bound=BaseModel)

ATTEMPTS = 3
"""How often one question is asked before its replies count as unusable."""


@dataclass(frozen=True)
class Sampling:
    """How to draw one reply."""

    temperature: float | None = 0.0
    reply_limit: int | None = None
    stop: tuple[str, ...] = ()
    draw: str = ""
    """Tells samples of one prompt apart, in the journal and under a fixed seed."""


@dataclass(frozen=True)
class Sample:
    """One reply, and the tokens that its call used."""

    text: str
    tokens: int
    problem: str | None = None
    """Why there is no text."""
    calls: tuple[ToolCall, ...] = ()
    """Its calls of the prompt's tools."""

    @property
    def answer(self) -> Json:
        """The calls if it made any, and otherwise the text."""
        return [call.as_answer for call in self.calls] or self.text


class Model:
    """A model as one role sees it. Every call is within the run's budget, and goes into its journal."""

    def __init__(self, role: str, connection: Connection, journal: Journal, seed: int | None) -> None:
        self.role = role
        self.spec = connection.spec
        self.profile = connection.spec.profile
        self._connection = connection
        self._journal = journal
        self._seed = seed

    @property
    def concurrency(self) -> int:
        """How many calls its server takes at once, as far as we know now."""
        return self._connection.concurrency.limit

    def playing(self, role: str) -> "Model":
        """Return the same model in another role."""
        return Model(role, self._connection, self._journal, self._seed)

    async def text(self, prompt: Prompt, *, temperature: float | None = 0.0) -> str:
        """Return the reply without its thinking. Raise `UnusableReply` if it was cut off."""
        sample = await self.sample(prompt, Sampling(temperature))
        if sample.problem:
            raise UnusableReply(sample.problem)
        return sample.text

    async def sample(self, prompt: Prompt, sampling: Sampling) -> Sample:
        """Return one reply, or why it cannot be used."""
        request = self._sampled(prompt, sampling)
        async with self._journal.step([self.role, request.identity, sampling.draw]) as step:
            if not step.done:
                step.save(_journalled(request, await self._connection.send(self.role, request)))
        reply = step.result
        try:
            return Sample(_answer(reply, request.stop, prompt.text), reply["tokens"], calls=_calls(reply))
        except UnusableReply as error:
            return Sample("", reply["tokens"], str(error))

    async def respond(
        self,
        prompt: Prompt,
        sampling: Sampling,
        *,
        schema: dict[str, Json] | None = None,
        must_call: bool = False,
    ) -> Response:
        """Return one reply as the model wrote it, even if it was cut off, for a caller that reads it itself.

        Its usage is estimated if the server reports none.
        """
        request = replace(self._sampled(prompt, sampling), schema=schema, must_call=must_call)
        async with self._journal.step([self.role, request.identity, sampling.draw, "as written"]) as step:
            if not step.done:
                # After a tool's result or a started reply, a model may well have nothing to add.
                last = prompt.turns[-1]
                may_be_empty = bool(last.calls) or last.role != "user"
                response = await self._connection.send(self.role, request, may_be_empty=may_be_empty)
                guess = Usage(1, request.prompt.tokens, estimate_tokens(response.text), response.usage.cost)
                usage = response.usage if response.usage.tokens else guess
                step.save(_journalled(request, response) | {"usage": asdict(usage)})
        reply = step.result
        usage = Usage.from_json(reply["usage"])
        return Response(reply["text"], usage, reply["unfinished"], _calls(reply), reply.get("original"))

    async def typed(self, prompt: Prompt, reply_type: type[Typed], *, items: int | None = None) -> Typed:
        """Return a validated reply. An invalid one is asked for again, with the error.

        `items` is how long the reply's lists should be. Servers that enforce the schema hold the model
        to it; a reply with another length is still taken.
        """
        first = replace(self._request(prompt, 0.0), schema=_schema(reply_type, items))
        request, problem, said = first, "", False
        for _ in range(ATTEMPTS):
            reply = await self._ask(request)
            try:
                return parse_typed(_answer(reply), reply_type)
            except UnusableReply as error:
                problem = str(error)
            request = with_correction(first, reply["text"], problem)
            said = said or bool(reply["text"].strip() or reply["unfinished"])
        if not said and not self.spec.is_embedded:
            raise CaseFault(f"The model {self.spec} sent an empty reply {ATTEMPTS} times.")
        raise UnusableReply(f"The {self.role} gave no usable reply in {ATTEMPTS} attempts: {problem}.")

    async def act(self, prompt: Prompt, tools: Sequence[Tool], *, temperature: float | None = 0.0) -> Turn:
        """Return the model's next turn, with any tool calls. A model without tools just replies."""
        reply = await self._ask(replace(self._request(prompt, temperature), tools=tuple(tools)))
        return Turn("assistant", _answer(reply), _calls(reply), reply.get("original"))

    def _request(self, prompt: Prompt, temperature: float | None) -> Request:
        if prompt.images:
            self.spec.require_images()
        if not self.profile.supports_tools:
            prompt = prompt.with_tools_in_words()
        turns = tuple(replace(turn, text=well_formed(turn.text)) for turn in prompt.turns)
        sendable = Prompt(well_formed(prompt.stable), turns, well_formed(prompt.varying), prompt.tools)
        return Request(sendable, self.profile.reply_tokens, temperature, self._seed)

    def _sampled(self, prompt: Prompt, sampling: Sampling) -> Request:
        request = self._request(prompt, sampling.temperature)
        reply_limit = min(request.reply_limit, sampling.reply_limit or request.reply_limit)
        request = replace(request, reply_limit=reply_limit, stop=tuple(filter(None, sampling.stop)))
        if sampling.draw and request.seed is not None:
            request = replace(request, seed=int(digest(request.seed, sampling.draw)[:7], 16))
        return request

    async def _ask(self, request: Request) -> dict[str, Json]:
        async with self._journal.step([self.role, request.identity]) as step:
            if not step.done:
                response = await self._connection.send(self.role, request, may_be_empty=True)
                step.save(_journalled(request, response))
        return dict(step.result)


def _journalled(request: Request, response: Response) -> dict[str, Json]:
    reply: dict[str, Json] = {"text": well_formed(response.text), "unfinished": response.unfinished}
    reply["tokens"] = response.usage.tokens or request.prompt.tokens + estimate_tokens(response.text)
    if response.calls:
        reply |= {"calls": list(map(asdict, response.calls)), "original": response.original}
    return reply


def _calls(reply: dict[str, Json]) -> tuple[ToolCall, ...]:
    return tuple(ToolCall(**call) for call in reply.get("calls", ()))


def parse_typed(text: str, reply_type: type[Typed]) -> Typed:
    """Return the last object in `text`, validated. Raise `UnusableReply` with what is wrong."""
    # JSON can spell half a character as an escape, which only parsing brings out.
    document = well_formed(json.dumps(final_object(text), ensure_ascii=False))
    try:
        return reply_type.model_validate_json(document)
    except ValidationError as error:
        raise UnusableReply(f"it does not fit the schema ({describe_problems(error)})") from None


def _answer(reply: dict[str, Json], stop: Sequence[str] = (), prompt: str = "") -> str:
    """Not every model takes `stop`, so the text is cut here too."""
    text = without_thinking(reply["text"], prompt) if stop else ""
    if ends := [at for at in map(text.find, stop) if at >= 0]:
        return text[: min(ends)].strip()
    if reply["unfinished"]:
        raise UnusableReply(reply["unfinished"])
    return without_thinking(reply["text"], prompt)


def with_correction(request: Request, reply: str, problem: str) -> Request:
    """Return a request for a typed reply that goes on to say what was wrong with the last one."""
    correction = (
        f"That reply cannot be used: {problem}. Reply again, briefly, with only one JSON object that fits "
        f"this schema: {json.dumps(request.schema)}"
    )
    turns = (Turn("assistant", clip(reply.strip(), 600) or "(nothing)"), Turn("user", correction))
    return replace(request, prompt=replace(request.prompt, turns=request.prompt.turns + turns))


def _schema(reply_type: type[BaseModel], items: int | None) -> dict[str, Json]:
    schema = reply_type.model_json_schema()
    for field in schema["properties"].values() if items is not None else ():
        if field.get("type") == "array":
            field.update(minItems=items, maxItems=items)
    return schema
