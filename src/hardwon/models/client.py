"""A model as one role sees it: ask for text, or for a typed reply."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from hardwon.core.data import Json, digest
from hardwon.core.errors import Fault, UnusableReply
from hardwon.core.text import clip, estimate_tokens, well_formed
from hardwon.models.exchange import Prompt, Request, Tool, ToolCall, Turn
from hardwon.models.line import Line
from hardwon.models.replies import final_object, without_thinking
from hardwon.models.specs import describe_problems
from hardwon.runs.run import Run

Typed = TypeVar("Typed", bound=BaseModel)

ATTEMPTS = 3
"""How often one question is asked before its replies count as unusable."""


@dataclass(frozen=True)
class Sampling:
    temperature: float | None = 0.0
    reply_limit: int | None = None
    stop: tuple[str, ...] = ()
    draw: str = ""
    """Tells samples of one prompt apart, in the journal and under a fixed seed."""


@dataclass(frozen=True)
class Sample:
    text: str
    tokens: int
    problem: str | None = None
    """Why there is no text."""


class ModelClient:
    def __init__(self, role: str, line: Line, run: Run, seed: int | None) -> None:
        self.role = role
        self.spec = line.spec
        self._line = line
        self._run = run
        self._seed = seed

    def playing(self, role: str) -> "ModelClient":
        return ModelClient(role, self._line, self._run, self._seed)

    async def text(self, prompt: Prompt, *, temperature: float | None = 0.0) -> str:
        """The reply without its thinking. Raises `UnusableReply` if it was cut off."""
        sample = await self.sample(prompt, Sampling(temperature))
        if sample.problem:
            raise UnusableReply(sample.problem)
        return sample.text

    async def sample(self, prompt: Prompt, sampling: Sampling) -> Sample:
        request = replace(
            self._request(prompt, sampling.temperature), stop=tuple(filter(None, sampling.stop))
        )
        request = replace(
            request, reply_limit=min(request.reply_limit, sampling.reply_limit or request.reply_limit)
        )
        if sampling.draw and request.seed is not None:
            request = replace(request, seed=int(digest(request.seed, sampling.draw)[:7], 16))

        async def ask() -> Json:
            for _ in range(ATTEMPTS):
                reply = await self._ask(request)
                # Hosted servers send empty replies when they are in trouble. Ours sends the model's own.
                trusted = self.spec.provider == "local" or request.stop
                if reply["text"].strip() or reply["unfinished"] or trusted:
                    return reply
            raise Fault(f"The model {self.spec} sent an empty reply {ATTEMPTS} times.")

        reply = await self._run.once([self.role, asdict(request), sampling.draw], ask)
        try:
            return Sample(_answer(reply, request.stop), reply["tokens"])
        except UnusableReply as error:
            return Sample("", reply["tokens"], str(error))

    async def typed(self, prompt: Prompt, reply_type: type[Typed], *, items: int | None = None) -> Typed:
        """A validated reply. An invalid one is asked for again, with the error.

        `items` is how long the reply's lists should be. Servers that enforce the schema hold the model
        to it; a reply with another length is still taken.
        """
        first = replace(self._request(prompt, 0.0), schema=_schema(reply_type, items))
        request, problem = first, ""
        for _ in range(ATTEMPTS):
            reply = await self._run.once([self.role, asdict(request)], partial(self._ask, request))
            try:
                return parse_typed(_answer(reply), reply_type)
            except UnusableReply as error:
                problem = str(error)
            request = _with_correction(first, reply["text"], problem)
        raise UnusableReply(f"The {self.role} gave no usable reply in {ATTEMPTS} attempts: {problem}.")

    async def act(self, prompt: Prompt, tools: Sequence[Tool], *, temperature: float | None = 0.0) -> Turn:
        """The next turn, with any tool calls. A model that has none just replies."""
        request = replace(self._request(prompt, temperature), tools=tuple(tools))
        reply = await self._run.once([self.role, asdict(request)], partial(self._ask, request))
        calls = tuple(ToolCall(**call) for call in reply.get("calls", ()))
        return Turn("assistant", _answer(reply), calls, reply.get("original"))

    def _request(self, prompt: Prompt, temperature: float | None) -> Request:
        turns = tuple(replace(turn, text=well_formed(turn.text)) for turn in prompt.turns)
        sendable = Prompt(well_formed(prompt.stable), turns, well_formed(prompt.varying))
        return Request(sendable, self.spec.reply_limit, temperature, self._seed)

    async def _ask(self, request: Request) -> dict[str, Json]:
        response = await self._line.send(self.role, request)
        reply: dict[str, Json] = {"text": well_formed(response.text), "unfinished": response.unfinished}
        reply["tokens"] = response.usage.tokens or estimate_tokens(request.prompt.text + response.text)
        if response.calls:
            reply |= {"calls": list(map(asdict, response.calls)), "original": response.original}
        return reply


def parse_typed(text: str, reply_type: type[Typed]) -> Typed:
    """The last object in `text`, validated. Raises `UnusableReply` with what is wrong."""
    # JSON can spell half a character as an escape, which only parsing brings out.
    document = well_formed(json.dumps(final_object(text), ensure_ascii=False))
    try:
        return reply_type.model_validate_json(document)
    except ValidationError as error:
        raise UnusableReply(f"it does not fit the schema ({describe_problems(error)})") from None


def _answer(reply: dict[str, Json], stop: Sequence[str] = ()) -> str:
    """Not every model takes `stop`, so the text is cut here too."""
    text = without_thinking(reply["text"]) if stop else ""
    if ends := [at for at in map(text.find, stop) if at >= 0]:
        return text[: min(ends)].strip()
    if reply["unfinished"]:
        raise UnusableReply(reply["unfinished"])
    return without_thinking(reply["text"])


def _with_correction(request: Request, reply: str, problem: str) -> Request:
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
