"""The proposer studies the parent, the archive and the training failures, and suggests the next design.

It proposes, reflects and revises in one conversation. It never sees a validation or a test case.
"""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, Field, create_model

from hardwon.agents.editor.editor import consult
from hardwon.agents.editor.tools import Toolbox
from hardwon.agents.graph.schema import LlmCall
from hardwon.agents.sandboxed.agent import RULES
from hardwon.cases.case import Case
from hardwon.core.data import Json, as_text, normalise
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, PromptTooLong
from hardwon.core.images import without_images
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import clip, one_line, well_formed
from hardwon.evaluation.probing import find_refused
from hardwon.loops.evolve.archive import START, Archive, Entry, write_files
from hardwon.loops.evolve.metrics import Fitness, as_lines
from hardwon.models.messages import Prompt, ToolCall, Turn
from hardwon.models.model import Model
from hardwon.models.profile import Profile
from hardwon.models.prompts import load_prompt, quote
from hardwon.run import Run
from hardwon.sandbox.change import Change

EDITABLE = r'^workspace/(graphs/[^/"]+\.json|nodesets/[A-Za-z0-9_]+\.py)$'
"""The paths that a change to a graph may touch."""
LLM_CALL_KEYS = {name: field.description for name, field in LlmCall.model_fields.items()}
"""What the prompts say about each config key of an llmCall node."""

_FILLER_WORDS = re.compile(r"(?i)(?<![^\W_])(?:new|improved)(?![^\W_])[\s_-]*")


@dataclass(frozen=True)
class _PromptLimits:
    """How much of each kind a prompt shows."""

    archive_characters: int
    skips: int
    failed_cases: int
    characters_per_case_field: int
    characters_per_quote: int
    passed_cases: int
    traces: int
    """For how many failures the agent's steps are shown."""


_LIMITS = _PromptLimits(60_000, 20, 20, 600, 3000, passed_cases=4, traces=2)
_SMALL_LIMITS = _PromptLimits(2_400, 3, 1, 200, 300, passed_cases=0, traces=0)
"""The most that a strong and a small model are shown. A short context lowers these limits further."""
_FILES_SHARE, _MOST_FILE_CHARACTERS = 0.15, 60_000
_READ_SHARE, _MOST_READ_CHARACTERS = 0.15, 80_000
"""How much of what it has read in one turn the proposer keeps for the next."""
_MOST_CASES_TO_READ = 2000
_LARGEST_CASES_FILE = 2**20


def short_text(characters: int) -> Json:
    """Limit a field's length for a small model, which repeats itself until it is stopped.

    The limit is a pattern, because a strict schema has no `maxLength`.
    """
    return Field(json_schema_extra={"pattern": f"^[ !#-Z_-~]{{1,{characters}}}$"})


def llm_calls(document: Json) -> dict[str, Json]:
    """Return the configs of a valid graph's llmCall nodes, by id."""
    return {node["id"]: node["config"] for node in document["nodes"] if node["type"] == "llmCall"}


def _without_filler(name: str) -> str:
    if not (cleaned := one_line(_FILLER_WORDS.sub("", name), 80).strip(" _-")):
        raise ValueError("name the idea itself")
    return cleaned


# The names and docstrings of these classes reach the model in a schema, so comments describe them instead.


class Patch(BaseModel):  # A change in prose, and the files that it touches.
    intent: str = Field(min_length=1)
    targets: list[str] = Field(min_length=1)


class Idea(BaseModel):  # The first reply. Without a patch it is a probe, which scores the parent again.
    thought: str
    name: Annotated[str, AfterValidator(_without_filler)]
    patch: Patch | None


class _Reflection(BaseModel):
    reflection: str


class Revision(Idea, _Reflection):
    """The reflection is written first."""


@cache
def _reply_forms(*, graph: bool, small: bool) -> tuple[type[Idea], type[Revision], type[Revision]]:
    """Return the schemas of the three replies. The second can be `final`, which saves the third."""
    path: Json = Annotated[str, Field(pattern=EDITABLE)] if graph else str
    targets = list[path], Field(min_length=1, json_schema_extra={"maxItems": 4 if graph or small else 20})
    patch: Json = create_model("Patch", __base__=Patch, targets=targets)
    idea = create_model("Idea", __base__=Idea, patch=(patch | None, ...))
    if not small:
        revision = create_model("Revision", __base__=Revision, patch=(patch | None, ...))
        return idea, create_model("Reflection", __base__=revision, final=(bool, False)), revision
    brief_patch: Json = create_model("Patch", __base__=patch, intent=(str, short_text(240)))
    brief = create_model(
        "Revision",
        __base__=Revision,
        reflection=(str, short_text(120)),
        thought=(str, short_text(160)),
        name=(Annotated[str, AfterValidator(_without_filler)], short_text(40)),
        patch=(brief_patch | None, ...),
    )
    return idea, brief, brief


Reply = TypeVar("Reply", bound=Idea)


@dataclass(frozen=True)
class Proposal:
    """The proposer's replies for one iteration."""

    generation: int
    parent: str
    replies: tuple[Idea, ...]

    @property
    def iter_id(self) -> str:
        """The id of the design that is proposed."""
        return f"iter_{self.generation}"

    @property
    def idea(self) -> Idea:
        """The last reply, which is the one that is implemented."""
        return self.replies[-1]

    def markdown(self, changes: str) -> str:
        """Return the text of `proposal.md`. `changes` says what the implementer did."""
        idea = self.idea
        text = load_prompt(__package__, "proposal").block(
            "document",
            head={
                "generation": self.generation,
                "iter_id": self.iter_id,
                "name": idea.name,
                "parent": self.parent,
            },
            thought=idea.thought,
            changed=changes,
            patch=json.dumps(idea.patch and idea.patch.model_dump(), indent=2, ensure_ascii=False),
            chain=[json.dumps(reply.model_dump(), indent=2, ensure_ascii=False) for reply in self.replies],
        )
        return f"{mask(text)}\n"


@dataclass(frozen=True)
class Situation:
    """What one proposal starts from."""

    archive: Archive
    parent: Entry
    number: int
    """The iteration's number."""
    cases: Sequence[Case] = ()
    """The training cases, redacted."""
    copy_project: Callable[[Path], None] | None = None
    """Puts the code around the parent into a new folder."""


@dataclass(frozen=True)
class _Reader(Toolbox):
    """Tools that only read, and remember what they returned."""

    results: list[str] = field(default_factory=list)

    async def use(self, call: ToolCall) -> str:
        result = mask(await super().use(call))
        self.results.append(f"{call.name} {call.arguments}\n{result}")
        return result


async def propose(run: Run, situation: Situation) -> Proposal:
    """Ask for a change to the parent. Raises `UnusableReply` or `CaseFault`.

    If the provider refuses the prompt for a case that it quotes, it is asked again without that case.
    """
    model, episodes = run.models["proposer"], [*situation.archive.training(situation.parent.iter_id).values()]
    with tempfile.TemporaryDirectory(prefix="hardwon-") as name:
        reader = _open_files(situation, Path(name).resolve()) if model.profile.supports_tools else None
        while True:
            episodes = [episode for episode in episodes if episode.input not in run.refusals]
            try:
                return await _propose_from(episodes, model, situation, reader)
            except CaseFault as fault:
                if isinstance(fault, PromptTooLong) or not await find_refused(run, model, episodes):
                    raise


def cases_to_read(cases: Sequence[Case]) -> str:
    """Return the text of the file in which a role finds the training cases, or an even sample of many."""
    sample = cases[:: -(-len(cases) // _MOST_CASES_TO_READ) or 1]
    rows = (mask_data(without_images({"input": case.input, "expected": case.expected})) for case in sample)
    whole_lines, end, _ = well_formed(as_lines(rows))[:_LARGEST_CASES_FILE].rpartition("\n")
    return whole_lines + end


def _open_files(situation: Situation, root: Path) -> _Reader:
    """Fill a folder with all that the proposer may read: `search/`, and for a program `project/`."""
    situation.archive.copy_for_proposer(search := root / "search")
    write_files(search, {"training_cases.jsonl": cases_to_read(situation.cases)} if situation.cases else {})
    if situation.copy_project:
        situation.copy_project(root / "project")
    return _Reader(root, root / "project") if (root / "project").exists() else _Reader(search, search)


async def _propose_from(
    episodes: Sequence[Episode], model: Model, situation: Situation, reader: _Reader | None
) -> Proposal:
    template, small = load_prompt(__package__, "proposer"), not model.profile.strong
    variables = _prompt_variables(episodes, situation, model.profile)
    variables["has_project"] = reader is not None and reader.cwd != reader.root
    graph, reader = situation.archive.manifest().program is None, reader and replace(reader, results=[])
    turns = []
    if small and graph:  # A small model answers the example case, unless it sees what a proposal looks like.
        turns = [
            Turn("user", template.block("sample_user")),
            Turn("assistant", template.block("sample_reply")),
        ]

    async def ask(block: str, schema: type[Reply]) -> Reply:
        read = ""
        if reader:
            read = clip(
                "\n\n".join(reader.results), model.profile.characters(_READ_SHARE, _MOST_READ_CHARACTERS)
            )
            reader.results.clear()
        turns.append(Turn("user", template.block(block, **variables, read=read)))
        prompt = Prompt(template.block("system", **variables), tuple(turns))
        reply = await (consult(model, reader, prompt, schema) if reader else model.typed(prompt, schema))
        turns.append(Turn("assistant", reply.model_dump_json()))
        return reply

    idea, reflection, revision = _reply_forms(graph=graph, small=small)
    replies = [await ask("propose", idea), await ask("reflect", reflection)]
    if not getattr(replies[-1], "final", False):
        replies.append(await ask("revise", revision))
    return Proposal(situation.number, situation.parent.iter_id, tuple(replies))


def _prompt_variables(
    episodes: Sequence[Episode], situation: Situation, profile: Profile
) -> dict[str, object]:
    """Return what the prompt's blocks show. `episodes` are the parent's."""
    archive, parent, small = situation.archive, situation.parent, not profile.strong
    limits = _SMALL_LIMITS if small else _LIMITS
    entries, search = archive.entries(), archive.manifest()
    lines = {entry.iter_id: _summarise(entry) if small else _as_json(entry) for entry in entries}
    shown = _lines_that_fit(lines, archive, parent, profile.characters(0.1, limits.archive_characters))
    iterations = [lines[entry.iter_id] for entry in entries if isinstance(entry.generation, int)]
    if search.program:
        whole = Change({**archive.stored_files(START).files, **archive.stored_files(parent.iter_id).files})
        files = files_that_fit(whole, profile.characters(_FILES_SHARE, _MOST_FILE_CHARACTERS))
        files, nodes = {name: mask(text) for name, text in files.items()}, []
        others = [name for name, file in whole.files.items() if file and name not in files][:100]
    else:
        design = archive.design(parent.iter_id)
        files = {f"workspace/{path}": text for path, text in design.files.items()}
        others, nodes = [], list(llm_calls(design.document))
    return {
        "search": search,
        "rules": RULES,
        "small": small,
        "entries": shown,
        "left_out": len(entries) - len(shown),
        "skips": [skip for skip in archive.skips() if skip.generation < situation.number][-limits.skips :],
        "parent": parent,
        "only_cheaper": archive.is_perfect(),
        "files": files,
        "other_files": others,
        "failures": _describe_failures(episodes, limits, situation.number, profile.characters(0.15, 60_000)),
        "training_cases": len(situation.cases),
        "keys": LLM_CALL_KEYS,
        "previous": iterations[-1] if iterations else None,
        "only_texts_of": nodes if small else [],
        "quote_limit": profile.characters(0.0125, limits.characters_per_quote),
        "tools": profile.supports_tools,
    }


def files_that_fit(files: Change, characters: int) -> dict[str, str]:
    """Return the text of as many files as fit into a prompt, the smallest first. Binary ones are left out."""
    present = {name: file.content for name, file in files.files.items() if file and b"\0" not in file.content}
    texts = {}
    for name in sorted(present, key=lambda name: len(present[name])):
        if (characters := characters - len(present[name]) - len(name) - 20) >= 0:
            texts[name] = present[name].decode(errors="replace")
    return dict(sorted(texts.items()))


def _as_json(entry: Entry) -> str:
    return json.dumps(entry.model_dump(exclude_none=True), ensure_ascii=False)


def _summarise(entry: Entry) -> str:
    text = one_line(entry.diff_narrative if entry.parent else entry.thought, 200)
    score = f"Median: {fitness.median:.1%}" if (fitness := Fitness.load(entry.fitness)) else ""
    return json.dumps(f"{entry.name}: {text} {score}".strip(), ensure_ascii=False)


def _lines_that_fit(lines: dict[str, str], archive: Archive, parent: Entry, characters: int) -> list[str]:
    """Choose the parent, then the best and the latest designs in turn, then the rest. Keep their order."""
    scored = [entry.iter_id for entry in archive.entries() if entry.fitness]
    ranked = sorted(scored, key=lambda iter_id: -archive.metrics(iter_id).score)
    chosen: set[str] = set()
    for iter_id in chain([parent.iter_id], *zip(ranked, reversed(scored), strict=True), lines):
        if iter_id not in chosen and (len(lines[iter_id]) <= characters or not chosen):
            chosen.add(iter_id)
            characters -= len(lines[iter_id])
    return [line for iter_id, line in lines.items() if iter_id in chosen]


def describe_episode(episode: Episode, characters: int, *, with_steps: bool = False) -> str:
    """Quote an episode in one line, with each field clipped to so many characters."""
    fields = {name: getattr(episode, name) for name in ("input", "expected", "output", "score", "feedback")}
    parts = [
        f"{name} {quote(value, characters)}" for name, value in fields.items() if value not in (None, "")
    ]
    steps = [f"steps {quote(list(episode.steps), 6 * characters)}"] if with_steps and episode.steps else []
    return ", ".join([*parts, *steps])


def _describe_failures(
    episodes: Sequence[Episode], limits: _PromptLimits, iteration: int, characters: int
) -> list[str]:
    """Count the failures by kind, and quote some: one of each kind, and others that vary by iteration."""
    if not episodes:
        return []
    failed = [episode for episode in episodes if not episode.passed]
    examples = list({_failure_kind(episode): episode for episode in reversed(failed)}.values())
    others = [episode for episode in failed if episode not in examples]
    first = (iteration - 1) * limits.failed_cases % (len(others) or 1)
    examples = [*examples, *others[first:], *others[:first]][: limits.failed_cases]
    examples += [episode for episode in episodes if episode.passed][: limits.passed_cases]
    lines = [
        f"{len(failed)} of {len(episodes)} training cases failed.",
        *(f"{number} {kind}." for kind, number in Counter(map(_failure_kind, failed)).most_common(6)),
    ]
    for place, episode in enumerate(examples):
        text = describe_episode(episode, limits.characters_per_case_field, with_steps=place < limits.traces)
        if (characters := characters - len(text)) >= 0 or place == 0:
            lines.append(f"{'Passed' if episode.passed else 'For example'}: {text}")
    return lines


def _failure_kind(episode: Episode) -> str:
    if episode.error:
        return f"ended in the error {quote(one_line(episode.error, 160))}"
    if episode.score > 0:
        return "were partly right"
    if episode.output is None:
        return "scored 0"
    if not (output := normalise(episode.output)):
        return "gave an empty answer"
    if expected := normalise(as_text(episode.expected or "").strip().rpartition("\n")[2].lstrip("# ")):
        if _contains_words(output, expected):
            return "held the expected answer, but in another form or among other text"
        for step in episode.steps:
            if _contains_words(normalise(as_text(step.get("output", step.get("reply", "")))), expected):
                place = f"the node {step['node']}" if "node" in step else "a reply of the model"
                return f"had the expected answer in {place}, and lost it afterwards"
    return "gave a wrong answer"


def _contains_words(text: str, words: str) -> bool:
    return f" {words} " in f" {' '.join(word.strip('.,:;!?*$()') for word in text.split())} "
