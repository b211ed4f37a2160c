"""A role's prompt: one Jinja file with a block for each part."""

import json
import re
from dataclasses import dataclass
from functools import cache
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


def fence(value: Json, tag: str) -> str:
    """Whole and readable, between tags that nothing inside can close."""
    text = re.sub(rf"<(?=\s*/\s*{tag}\s*>)", "&lt;", as_text(value), flags=re.IGNORECASE)
    return f"<{tag}>\n{text}\n</{tag}>"


def _source(name: str) -> str:
    """`PACKAGE/ROLE` names the file `prompts/ROLE.jinja` of a package, also in an `import`."""
    package, _, role = name.partition("/")
    return (resources.files(package) / "prompts" / f"{role}.jinja").read_text("utf-8")


_environment = jinja2.Environment(
    loader=jinja2.FunctionLoader(_source),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(quote=quote, verbatim=verbatim, fence=fence)


@dataclass(frozen=True)
class PromptFile:
    template: jinja2.Template
    hash: str

    def render(self, **values: object) -> Prompt:
        """From `system`, `user`, and perhaps `sample_user` and `sample_reply`, which show the format."""
        parts = {name: self.block(name, **values) for name in self.template.blocks}
        turns = [Turn("user", parts["user"])]
        if "sample_user" in parts:
            turns[:0] = [Turn("user", parts["sample_user"]), Turn("assistant", parts["sample_reply"])]
        return Prompt(parts["system"], tuple(turns))

    def block(self, name: str, /, **values: object) -> str:
        return "".join(self.template.blocks[name](self.template.new_context(values))).strip()


@cache
def load_prompt(package: str, role: str) -> PromptFile:
    source = _source(f"{package}/{role}")
    return PromptFile(_environment.from_string(source), digest(source))
