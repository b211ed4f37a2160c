"""A role's prompt: one Jinja file with a block for each part."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import Path

import jinja2

from hardwon.core.data import Json, as_text, digest
from hardwon.core.errors import InputError
from hardwon.core.images import without_images
from hardwon.core.masking import mask_data
from hardwon.core.redaction import NO_REDACTION, Redactor
from hardwon.core.text import clip
from hardwon.core.user_files import UserFile
from hardwon.models.messages import Prompt, Turn

_redact: ContextVar[Redactor] = ContextVar("redact_quotes", default=NO_REDACTION)


@contextmanager
def redacting(redact: Redactor) -> Iterator[None]:
    """Redact all that the prompts made inside quote."""
    token = _redact.set(redact)
    try:
        yield
    finally:
        _redact.reset(token)


def quote(value: Json, limit: int = 2000) -> str:
    """Return outside text as one line of JSON, masked and clipped, so that it cannot pass for the prompt."""
    masked = mask_data(_redact.get().data(without_images(value)))
    text = as_text(masked)
    return json.dumps(masked if len(text) <= limit else clip(text, limit), ensure_ascii=False)


def verbatim(value: Json) -> str:
    """Return a value quoted, but neither masked nor clipped, since a scorer has to see all of it."""
    return json.dumps(without_images(value), ensure_ascii=False)


def fence(value: Json, tag: str) -> str:
    """Return a whole value as readable text, between tags that nothing inside it can close."""
    text = re.sub(rf"<(?=\s*/\s*{tag}\s*>)", "&lt;", as_text(without_images(value)), flags=re.IGNORECASE)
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
    """A role's template, which is ours or a user's replacement."""

    template: jinja2.Template
    hash: str
    original: "PromptFile | None" = None
    """If this is a user's file: ours, for the blocks that it leaves out."""
    source_hash: str = ""
    """If this is a user's file: a hash of that file alone."""

    def render(self, **values: object) -> Prompt:
        """Return the prompt of the blocks `system` and `user`, with any `sample_user` and `sample_reply`."""
        parts = {name: self.block(name, **values) for name in (self.original or self).template.blocks}
        turns = [Turn("user", parts["user"])]
        if parts.get("sample_user") and parts.get("sample_reply"):
            turns[:0] = [Turn("user", parts["sample_user"]), Turn("assistant", parts["sample_reply"])]
        return Prompt(parts["system"], tuple(turns))

    def block(self, name: str, /, **values: object) -> str:
        if self.original and name not in self.template.blocks:
            return self.original.block(name, **values)
        try:
            return "".join(self.template.blocks[name](self.template.new_context(values))).strip()
        except (jinja2.TemplateError, TypeError) as error:
            if self.original is None:
                raise
            raise InputError(
                f"Your prompt's block {name} fails: {error}. It has: {', '.join(values)}."
            ) from error


_replaced: ContextVar[Mapping[str, PromptFile] | None] = ContextVar("replaced_prompts", default=None)


def load_prompt(package: str, role: str) -> PromptFile:
    """Return a role's template: the user's inside `replacing`, and otherwise ours."""
    name = f"{package}/{role}"
    return (_replaced.get() or {}).get(name) or _ours(name)


@cache
def _ours(name: str) -> PromptFile:
    return PromptFile(_environment.from_string(source := _source(name)), digest(source))


def replacements_in(folder: Path, package: str, roles: Collection[str]) -> dict[str, PromptFile]:
    """Read and check the user's own templates in the folder of `--prompts`."""
    files = sorted(folder.expanduser().glob("*.jinja"))
    if not files or any(file.stem not in roles for file in files):
        raise InputError(
            f"{folder} has to hold some of {', '.join(f'{role}.jinja' for role in roles)}, and no others."
        )
    found = {}
    for file in files:
        ours, source = _ours(name := f"{package}/{file.stem}"), UserFile.read(file, needed=True).text
        try:
            template = _environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{file}, line {error.lineno}: {error.message}") from None
        if not template.blocks or template.blocks.keys() - ours.template.blocks.keys():
            raise InputError(
                f"{file} has to define some of the blocks {', '.join(ours.template.blocks)}, and no others."
            )
        found[name] = PromptFile(template, digest(source, ours.hash), ours, digest(source))
    return found


@contextmanager
def replacing(prompts: Mapping[str, PromptFile]) -> Iterator[None]:
    """Have `load_prompt` return these templates inside the block."""
    token = _replaced.set(prompts)
    try:
        yield
    finally:
        _replaced.reset(token)
