"""The first move on a small task: draw whole answers from a plain prompt until one passes the check.

A brief, a plan and a reflection all cost tokens, and a weak model that is shown its failed answer tends to
write it again. So the draws are independent, and their prompt holds only the files and the task.
"""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

from hardwon.agents.editor.tools import Refused, Toolbox
from hardwon.agents.editor.whole_files import files_to_show
from hardwon.core.errors import CaseFault
from hardwon.loops.solve.attempts import Stuck, check_attempt, complete
from hardwon.loops.solve.planning import FINAL_REVIEWS
from hardwon.loops.solve.state import Branch
from hardwon.loops.solve.workers import Attempt, Report
from hardwon.loops.solve.workspace import Workspace, is_document
from hardwon.models.model import Sampling
from hardwon.models.prompts import load_prompt
from hardwon.sandbox.change import Change, File

_APPROACH = "a whole answer"
_DRAWS_IF_WEAK, _DRAWS_IF_STRONG = 8, 3
_TEMPERATURE = 0.8
_MAX_FILE_SIZE, _MAX_SHOWN = 6000, 12_000
_MAX_FILES_LISTED = 1000
_FENCE = "```"
_BLOCK = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class SmallTask:
    """A task that is about one short file, which a model can write whole."""

    name: str
    """The file's path from the project's root."""
    file: File
    shown: dict[str, str]
    """The files of the prompt: this one first, and then those that bear most on the task."""
    team_follows: bool
    """Whether the team takes over if no draw passes. Weak models alone do better to draw again."""


def find_small_task(workspace: Workspace) -> SmallTask | None:
    """Return the task as a small one, if it is one and its work has not been planned yet."""
    state, models, frozen = workspace.state, workspace.run.models, workspace.original.frozen
    if "worker" not in models or state.tasks or workspace.passed_before:
        return None
    profile, wants_a_team = models["worker"].profile, workspace.config.difficulty in ("medium", "hard")
    toolbox = Toolbox(frozen, frozen, workspace.protection.refusal)
    listed = map(toolbox.name, islice(toolbox.files(frozen), _MAX_FILES_LISTED))
    sources = {name for name in listed if _is_source(workspace, name)}
    named = workspace.files_named_in(state.task)
    # A strong model has better ways to work, unless the file that the task names is all that there is.
    if profile.strong and (wants_a_team or named != sources):
        return None
    if len(targets := named or sources) != 1 or not targets <= sources:
        return None
    [name] = targets
    try:
        text, file = toolbox.text(frozen / name), workspace.original.file(name)
    except Refused:
        return None
    if not file or len(text) > _MAX_FILE_SIZE or _FENCE in text:
        return None
    about = f"{state.task}\n{state.check}\n{state.current.feedback}"
    others = files_to_show(toolbox, about, profile.characters(0.25, _MAX_SHOWN)).texts
    stem = _stem(name)
    related = {other: content for other, content in others.items() if stem in content or other in about}
    shown = {name: text} | {other: content for other, content in related.items() if not is_document(other)}
    has_a_strong_model = any(model.profile.strong for model in models.values())
    return SmallTask(name, file, shown, len(sources) > 1 or wants_a_team or has_a_strong_model)


def _stem(name: str) -> str:
    """Return the word by which other files would import a file."""
    return name.rpartition("/")[2].partition(".")[0]


def _is_source(workspace: Workspace, name: str) -> bool:
    return bool(_stem(name)) and not is_document(name) and not workspace.protection.protects(name)


async def resample(workspace: Workspace, small: SmallTask) -> None:
    """Draw answers until one passes, which makes the whole task done, or until the draws run out."""
    state = workspace.state
    models = workspace.worker_models
    prompt = load_prompt(__package__, "whole_answer").render(
        task=state.task, small=small, experience=workspace.experience
    )
    draws = _DRAWS_IF_STRONG if models[0].profile.strong else _DRAWS_IF_WEAK
    failed = {Change().id}
    for number in range(state.draws % draws, draws):
        model = models[number % len(models)]
        workspace.announce("work", f"Answer {number + 1} of up to {draws}: the whole of {small.name}.")
        # A weak model goes on to chat, or to repeat itself, once it has written the file.
        stop = () if model.profile.strong else (f"\n{_FENCE}\n\n",)
        sampling = Sampling(_TEMPERATURE if state.draws else 0.0, stop=stop, draw=str(state.draws))
        try:
            reply = await model.sample(prompt, sampling)
        except CaseFault as fault:
            if small.team_follows:
                workspace.announce("work", str(fault))
                return
            workspace.note_refusal(str(fault))
            raise Stuck("blocked", f"The provider refuses the worker. {fault}") from fault
        change = workspace.protection.screen(_change_in(reply.text, small)).change
        if change.id in failed:
            workspace.announce("work", f"The answer was not checked: {reply.problem or 'it is nothing new'}.")
        else:
            failed.add(change.id)
            report = Report("", f"Wrote {small.name} anew.", complete=False, blocker=None)
            attempt = Attempt(Branch(approach=_APPROACH, at=state.current), change, report, "")
            if (checked := await check_attempt(workspace, attempt, None)).verdict.green:
                state.plan = (
                    f"The task is small, so whole answers for {small.name} were drawn until one passed."
                )
                state.final_reviews = FINAL_REVIEWS
                complete(workspace, state.add_whole_task("easy"), checked)
        state.draws += 1
        workspace.ledger.save(state)
        if state.tasks:
            return


def _change_in(reply: str, small: SmallTask) -> Change:
    """Take the file from a reply. Of several code blocks, it is the one that is most like the old file."""
    old = small.shown[small.name]

    def likeness(block: str) -> tuple[bool, float]:
        is_another = any(block.split() == text.split() for text in small.shown.values())
        return not is_another, SequenceMatcher(None, old.split(), block.split()[:5000]).ratio()

    blocks = _BLOCK.findall(reply) or [reply]
    if not (text := max(blocks, key=likeness).rstrip()):
        return Change()
    text = f"{text}\n".replace("\r\n", "\n").replace("\n", "\r\n" if "\r\n" in old else "\n")
    file = File(text.encode(errors="replace"), small.file.mode)
    return Change({} if file == small.file else {small.name: file})
