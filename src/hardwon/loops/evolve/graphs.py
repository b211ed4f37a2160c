"""Designs that are graphs. The implementer edits a copy of the parent's workspace."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import create_model

from hardwon.agents.agent import AgentFailed
from hardwon.agents.editor.editor import edit
from hardwon.agents.graph.agent import GraphAgent
from hardwon.agents.graph.compiler import CompiledGraph, compile_graph
from hardwon.agents.graph.design import LARGEST_FILE, REFERENCES, BadDesign, Design, reference
from hardwon.core.data import Json
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, UnusableReply
from hardwon.core.masking import mask
from hardwon.core.text import clip, well_formed
from hardwon.loops.evolve.archive import Archive, read_workspace, write_files
from hardwon.loops.evolve.designs import Assignment, Attempt, Built, TryingToolbox, a_few_times
from hardwon.loops.evolve.proposer import EDITABLE, LLM_CALL_KEYS, files_that_fit, llm_calls, short_text
from hardwon.loops.evolve.result import ScoredDesign
from hardwon.models.model import Model
from hardwon.models.prompts import load_prompt
from hardwon.run import Run
from hardwon.sandbox.change import Change, File

_SHOWN_SHARE, _MOST_SHOWN = 0.1, 40_000
"""How much of the implementer's context a design's files may fill, and how many characters at most."""


@dataclass(frozen=True)
class Graphs:
    """The `DesignKind` of a graph and its nodesets."""

    agent: GraphAgent
    """The user's design, with its calls pinned."""
    temperature: float | None
    """The temperature to which every call of every design is pinned, if there is one."""
    advice_if_broken = ""

    @cached_property
    def start(self) -> Built:
        return replace(self._built(self.agent.graph), files=_as_change(self.agent.graph.design.files))

    def doubt_about_start(self, episodes: Sequence[Episode]) -> None:
        """A graph runs here as it does anywhere."""

    def references(self) -> Mapping[str, Built]:
        designs = {name: self.agent.graph.design.with_graph(reference(name).document) for name in REFERENCES}
        return {
            name: self._built(compile_graph(pin_model(design, self.temperature)))
            for name, design in designs.items()
        }

    def load(self, archive: Archive, iter_id: str) -> Built:
        return self._built(compile_graph(archive.design(iter_id)))

    def copy_project(self, design: Built, folder: Path) -> None:
        """A graph has no code around it."""

    def export(self, archive: Archive, design: ScoredDesign, *, offered: bool) -> ScoredDesign:
        if not offered:
            return design
        return replace(design, graph=str(archive.export(design.iter_id, archive.manifest().instructions)))

    async def implement(self, run: Run, assignment: Assignment) -> Attempt:
        """Make one attempt at an idea.

        Each attempt starts from the parent. It is shown the last one's files, and all earlier errors.
        """
        model, parent, patch = run.models["implementer"], _design_of(assignment.parent), assignment.idea.patch
        assert patch is not None
        errors = [clip(attempt.error or "", 1200) for attempt in assignment.earlier]
        design, report, built = parent, "", None
        try:
            if model.profile.strong:
                design, report = await self._edit_files(model, assignment, errors)
            else:
                design, report = await _change_one_setting(model, parent, patch.intent, errors)
            built = self._checked(design, parent, report)
            error = await assignment.smoke_test(built)
        except (AgentFailed, BadDesign, CaseFault) as failure:
            error = str(failure)
        edited = _as_change(design.differing_from(parent), "workspace/")
        report = clip(mask(report), 3000)
        return Attempt(None if error else built, edited, patch.targets, report, error and mask(error))

    async def _edit_files(
        self, model: Model, assignment: Assignment, errors: list[str]
    ) -> tuple[Design, str]:
        """Let the model edit a copy of the workspace. Returns the new design and a report."""
        parent, earlier, try_out = _design_of(assignment.parent), assignment.earlier, assignment.try_out

        def edited() -> Design:
            return parent.with_files(read_workspace(root / "workspace"))

        async def try_design() -> str:
            assert try_out is not None
            try:
                return await try_out(self._checked(edited(), parent, ""))
            except BadDesign as error:
                return str(error)

        can_try = model.profile.supports_tools and try_out is not None
        limit = model.profile.characters(_SHOWN_SHARE, _MOST_SHOWN)
        brief = load_prompt(__package__, "implementer").block(
            "graph",
            idea=assignment.idea,
            graph=f"workspace/{parent.graph_file}",
            keys=LLM_CALL_KEYS,
            can_try=can_try,
            files=files_that_fit(_as_change(parent.files, "workspace/"), limit) if can_try else {},
            errors=errors,
            last_files=files_that_fit(earlier[-1].change, limit) if earlier else {},
        )
        with tempfile.TemporaryDirectory(prefix="hardwon-") as name:
            root = Path(name).resolve()
            write_files(root / "workspace", parent.files)
            toolbox = TryingToolbox(
                root, root, _refusal, try_design=a_few_times(try_design) if can_try else None
            )
            reply = await edit(model, toolbox, brief)
            return edited(), "\n".join([reply.output, *toolbox.errors])

    def _checked(self, design: Design, parent: Design, report: str) -> Built:
        if any(len(text) > LARGEST_FILE for text in design.files.values()):
            raise BadDesign(f"A design's file has up to {LARGEST_FILE >> 20} MB.")
        graph = compile_graph(pin_model(design, self.temperature))
        if graph.design.id == parent.id:
            raise BadDesign(f"The design is unchanged. {clip(report, 400)}".strip())
        if graph.has_loop and graph.step_budget < 2:
            raise BadDesign(
                "It has a loop, but a step_budget of 1. Raise that to the steps that the loop needs."
            )
        return self._built(graph)

    def _built(self, graph: CompiledGraph) -> Built:
        files = _as_change(graph.design.differing_from(self.agent.graph.design))
        description = str(graph.design.document.get("description") or "")
        return Built(replace(self.agent, graph=graph), files, graph.summary, description)


def pin_model(design: Design, temperature: float | None) -> Design:
    """Send every call to the agent's model, so that a design cannot win by naming a bigger one."""
    document = design.document
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, list):
        return design
    pins = {"profile": "agent"} | ({} if temperature is None else {"temperature": temperature})
    for node in nodes:
        if isinstance(node, dict) and node.get("type") == "llmCall" and isinstance(node.get("config"), dict):
            node["config"] |= pins
    return design.with_graph(document)


def _design_of(built: Built) -> Design:
    assert isinstance(built.agent, GraphAgent)
    return built.agent.graph.design


def _as_change(texts: Mapping[str, str], folder: str = "") -> Change:
    return Change({folder + path: File(well_formed(text).encode()) for path, text in texts.items()})


def _refusal(path: str) -> str | None:
    allowed = re.match(EDITABLE, path)
    return None if allowed else "only workspace/graphs/*.json and workspace/nodesets/*.py may change"


async def _change_one_setting(
    model: Model, parent: Design, intent: str, errors: list[str]
) -> tuple[Design, str]:
    """Have a small model replace one text of one llmCall. It can fill in a form, but not edit a file."""
    if not (calls := llm_calls(document := parent.document)):
        raise AgentFailed("A small model can only change an llmCall, and the design has none.")
    ids: Json = Literal[tuple(calls)]
    keys: Json = Literal["system_prompt", "template"]
    form = create_model("Setting", node=(ids, ...), key=(keys, ...), value=(str, short_text(300)))
    prompt = load_prompt(__package__, "setting").render(calls=calls, intent=intent, errors=errors)
    try:
        setting = (await model.typed(prompt, form)).model_dump()
    except UnusableReply as error:
        raise AgentFailed(str(error)) from error
    calls[setting["node"]][setting["key"]] = setting["value"]
    return parent.with_graph(document), "Set {key} of {node} to: {value}".format(**setting)
