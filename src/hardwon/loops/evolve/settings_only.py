"""How the embedded model implements a change. It cannot rewrite a file, but it can fill in a form."""

from typing import Literal

from pydantic import Field, create_model

from hardwon.agents.agent import AgentFailed
from hardwon.agents.graph.design import Design
from hardwon.core.data import Json
from hardwon.core.errors import UnusableReply
from hardwon.models.client import ModelClient
from hardwon.models.prompts import load_prompt


def at_most(characters: int) -> Json:
    """The embedded model repeats itself until it is stopped. A strict schema has no `maxLength`."""
    return Field(json_schema_extra={"pattern": f"^[ !#-Z_-~]{{1,{characters}}}$"})


def calls_in(document: Json) -> dict[str, Json]:
    """The configs of a checked graph's llmCall nodes, by id."""
    return {node["id"]: node["config"] for node in document["nodes"] if node["type"] == "llmCall"}


async def with_a_setting(
    model: ModelClient, parent: Design, intent: str, errors: list[str]
) -> tuple[Design, str]:
    """The design with one text of one llmCall replaced, and a report."""
    if not (calls := calls_in(document := parent.document)):
        raise AgentFailed("The embedded model can only change an llmCall, and the design has none.")
    ids: Json = Literal[tuple(calls)]
    keys: Json = Literal["system_prompt", "template"]
    form = create_model(
        "Setting",
        node=(ids, ...),
        key=(keys, ...),
        value=(str, at_most(300)),
    )
    prompt = load_prompt(__package__, "setting").render(calls=calls, intent=intent, errors=errors)
    try:
        chosen = (await model.typed(prompt, form)).model_dump()
    except UnusableReply as error:
        raise AgentFailed(str(error)) from error
    calls[chosen["node"]][chosen["key"]] = chosen["value"]
    return parent.with_graph(document), "Set {key} of {node} to: {value}".format(**chosen)
