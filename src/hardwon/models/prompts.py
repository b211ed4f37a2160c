"""A role's prompt: one Jinja file with a block for each part."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources

import jinja2

from hardwon.core.data import Json, as_text, digest
from hardwon.core.masking import mask_data
from hardwon.core.text import clip
from hardwon.models.exchange import Prompt, Turn


def quote(value: Json, limit: int = 2000) -> str:
    """Outside text as one line of JSON, masked and then clipped, so that it cannot pass for the prompt."""
    masked = mask_data(value)
    text = as_text(masked)
    return json.dumps(masked if len(text) <= limit else clip(text, limit), ensure_ascii=False)


def verbatim(value: Json) -> str:
    """Quoted but whole, for what a scorer compares."""
    return json.dumps(value, ensure_ascii=False)


_environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_environment.filters.update(quote=quote, verbatim=verbatim)


@dataclass(frozen=True)
class PromptFile:
    """Its blocks are `system`, `user`, and perhaps `sample_user` and `sample_reply` to show the format."""

    template: jinja2.Template
    hash: str

    def render(self, **values: object) -> Prompt:
        context = self.template.new_context(values)
        parts = {name: "".join(block(context)).strip() for name, block in self.template.blocks.items()}
        turns = [Turn("user", parts["user"])]
        if "sample_user" in parts:
            turns[:0] = [Turn("user", parts["sample_user"]), Turn("assistant", parts["sample_reply"])]
        return Prompt(parts["system"], tuple(turns))

    @cached_property
    def sample_reply(self) -> str:
        block = self.template.blocks.get("sample_reply")
        return "".join(block(self.template.new_context())) if block else ""


@cache
def load_prompt(package: str, role: str) -> PromptFile:
    """The file `prompts/ROLE.jinja` of a package."""
    source = (resources.files(package) / "prompts" / f"{role}.jinja").read_text("utf-8")
    return PromptFile(_environment.from_string(source), digest(source))
