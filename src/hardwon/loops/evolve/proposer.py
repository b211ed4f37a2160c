"""Step 1: propose, reflect, revise. Three calls over one growing conversation, and only the third counts."""

import json
import re
from dataclasses import dataclass, replace
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field

from hardwon.agents.editor.editor import converse, has_tools
from hardwon.agents.editor.tools import Toolbox
from hardwon.agents.graph.schema import LlmCall
from hardwon.core.errors import UnusableReply
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.loops.evolve.archive import Archive, Line
from hardwon.loops.evolve.failures import how_it_failed
from hardwon.loops.evolve.settings_only import at_most, calls_in
from hardwon.models.client import ModelClient, parse_typed
from hardwon.models.exchange import Prompt, Turn
from hardwon.models.prompts import load_prompt

EDITABLE = r'^workspace/(graphs/[^/"]+\.json|nodesets/[A-Za-z0-9_]+\.py)$'

_SAYS_NOTHING = re.compile(r"(?i)(?<![^\W_])(?:new|improved)(?![^\W_])[\s_-]*")
_ROOM, _SMALL_ROOM = 60_000, 2_400
"""Characters of the archive in a prompt. The embedded model has 8,192 tokens in all."""


def _of_the_idea(name: str) -> str:
    if not (kept := one_line(_SAYS_NOTHING.sub("", name), 80).strip(" _-")):
        raise ValueError("name the idea itself")
    return kept


class Patch(BaseModel):
    intent: str = Field(min_length=1)
    targets: list[Annotated[str, Field(pattern=EDITABLE)]] = Field(
        min_length=1, json_schema_extra={"maxItems": 4}
    )


class Idea(BaseModel):
    thought: str
    name: Annotated[str, AfterValidator(_of_the_idea)]
    patch: Patch | None


class _Reflection(BaseModel):
    reflection: str


class Revision(Idea, _Reflection):
    """The reflection is written first."""


class _BriefPatch(Patch):
    intent: str = at_most(240)


class _BriefRevision(Revision):
    reflection: str = at_most(120)
    thought: str = at_most(160)
    name: Annotated[str, AfterValidator(_of_the_idea)] = at_most(40)
    patch: _BriefPatch | None


Reply = TypeVar("Reply", bound=Idea)


@dataclass(frozen=True)
class Proposal:
    generation: int
    parent: str
    chain: tuple[Idea, Revision, Revision]

    @property
    def final(self) -> Idea:
        return self.chain[-1]

    def document(self, changed: str) -> str:
        """`proposal.md`."""
        head = {"generation": self.generation, "iter_id": f"iter_{self.generation}"}
        head |= {"name": self.final.name, "parent": self.parent}
        patch = self.final.patch and self.final.patch.model_dump()
        prompt = load_prompt(__package__, "proposal")
        chain = [json.dumps(one.model_dump(), indent=2, ensure_ascii=False) for one in self.chain]
        patch_text = json.dumps(patch, indent=2, ensure_ascii=False)
        values = {"head": head, "thought": self.final.thought, "changed": changed, "patch": patch_text}
        return mask(prompt.block("document", **values, chain=chain)) + "\n"


async def propose(
    model: ModelClient, archive: Archive, lines: list[Line], parent: Line, number: int
) -> Proposal:
    """From the archive's `lines` alone. Raises `UnusableReply`."""
    template, small = load_prompt(__package__, "proposer"), model.spec.provider == "local"
    own = [line for line in lines if isinstance(line.generation, int)]
    shown = _that_fit(archive, lines, parent, _SMALL_ROOM if small else _ROOM)
    design = archive.design(parent.iter_id)
    values = {
        "search": archive.search(),
        "entries": [_entry(line, brief=small) for line in shown],
        "left_out": len(lines) - len(shown),
        "skips": [skip for skip in archive.skips() if skip.generation < number][-3 if small else -20 :],
        "parent": parent,
        "files": {f"workspace/{path}": text for path, text in design.files.items()},
        "failures": how_it_failed(archive.place(parent.iter_id), 1 if small else 5, 200 if small else 600),
        "keys": {name: field.description for name, field in LlmCall.model_fields.items()},
        "previous": _entry(own[-1], brief=small) if own else None,
        "only_texts_of": list(calls_in(design.document)) if small else [],
        "tools": has_tools(model),
        "room": 300 if small else 3000,
    }
    # The embedded model answers the example case, unless it is shown what a proposal looks like.
    sample = Turn("user", template.block("sample_user")), Turn("assistant", template.block("sample_reply"))
    turns = list(sample) if small else []

    async def ask(block: str, kind: type[Reply]) -> Reply:
        turns.append(Turn("user", template.block(block, **values)))
        reply = await _typed(model, archive, Prompt(template.block("system", **values), tuple(turns)), kind)
        turns.append(Turn("assistant", reply.model_dump_json()))
        return reply

    revision = _BriefRevision if small else Revision
    chain = await ask("propose", Idea), await ask("reflect", revision), await ask("revise", revision)
    return Proposal(number, parent.iter_id, chain)


async def _typed(model: ModelClient, archive: Archive, prompt: Prompt, kind: type[Reply]) -> Reply:
    """The tools only read, and the folder that they see holds nothing of the test split."""
    if has_tools(model):
        root = archive.folder.resolve()
        said, _ = await converse(model, Toolbox(root, root), prompt)
        try:
            return parse_typed(said, kind)
        except UnusableReply as error:
            again = (
                Turn("assistant", said or "(nothing)"),
                Turn("user", f"{error}. Give it as one JSON object."),
            )
            prompt = replace(prompt, turns=(*prompt.turns, *again))
    return await model.typed(prompt, kind)


def _that_fit(archive: Archive, lines: list[Line], parent: Line, room: int) -> list[Line]:
    """The whole archive while it fits. Then the best and the latest, in turn."""
    scored = [line for line in lines if line.fitness]
    ranked = sorted(scored, key=lambda line: -archive.metrics(line.iter_id).score)
    kept: set[str] = set()
    for line in [parent, *(one for pair in zip(ranked, scored[::-1], strict=True) for one in pair), *lines]:
        size = len(_entry(line, brief=room < _ROOM))
        if line.iter_id not in kept and (size <= room or not kept):
            kept.add(line.iter_id)
            room -= size
    return [line for line in lines if line.iter_id in kept]


def _entry(line: Line, *, brief: bool) -> str:
    if brief:
        said = one_line(line.diff_narrative if line.parent else line.thought, 200)
        return json.dumps(
            f"{line.name}: {said} {(line.fitness or '').rpartition(', ')[2]}".strip(), ensure_ascii=False
        )
    return json.dumps(line.model_dump(exclude_none=True), ensure_ascii=False)
