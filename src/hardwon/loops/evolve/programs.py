"""Designs that are the user's own program, with changes to the files that `--edit` names."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.agents.editor.editor import edit
from hardwon.agents.outside import Worker, metered_work
from hardwon.agents.sandboxed.agent import RULES, SandboxedAgent
from hardwon.agents.sandboxed.named import CODE
from hardwon.agents.sandboxed.withheld import holds_settings
from hardwon.core.data import Json, as_text, digest
from hardwon.core.episode import Episode
from hardwon.core.errors import CaseFault, InputError
from hardwon.core.masking import mask
from hardwon.core.text import clip, count
from hardwon.loops.evolve.archive import START, Archive
from hardwon.loops.evolve.designs import Assignment, Attempt, Built, TryingToolbox, a_few_times
from hardwon.loops.evolve.leaks import HeldOutText
from hardwon.loops.evolve.proposer import cases_to_read, files_that_fit
from hardwon.loops.evolve.result import ScoredDesign
from hardwon.models.prompts import load_prompt
from hardwon.run import Run
from hardwon.sandbox.change import Change, File, fingerprint
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.original import ChangeTooLarge, Original

_MOST_FILES = 1000
_MOST_BYTES = 20 * 2**20
_SHOWN_SHARE, _MOST_SHOWN = 0.15, 60_000
"""How much of the implementer's context the files in its brief may fill, and how many characters at most."""
_TRAINING_CASES = ".hardwon/training_cases.jsonl"
"""Where an implementer finds them in its copy. Nothing in that folder becomes part of a change."""


class _Rejected(Exception):
    """A change cannot be a design. The message is for the implementer."""


@dataclass(frozen=True)
class Editable:
    """The paths that `--edit` names. A glob that matches a folder covers all that is in it."""

    globs: Sequence[str]
    """Paths from the project's root, in which `*` stays within a name and `**` spans folders."""

    @classmethod
    def of(cls, given: Sequence[str], root: Path) -> "Editable":
        """Read the user's globs. Raises `InputError` for one that leaves the project."""
        if not given:
            raise InputError("Name the files that may change with --edit, such as --edit bot.py.")
        globs = []
        for glob in given:
            if not glob.strip() or "\0" in glob:
                raise InputError("--edit needs a path or a glob, such as bot.py or 'prompts/*.txt'.")
            path = Path(os.path.normpath(root / glob))
            path = path if path.is_relative_to(root) else path.resolve()
            if not path.is_relative_to(root):
                raise InputError(f"--edit {glob} lies outside {root}. Run the search from a folder above it.")
            globs.append("**" if path == root else str(path.relative_to(root)))
        return cls(globs)

    def unmatched(self, names: Collection[str]) -> list[str]:
        """Return the globs that match none of these files."""
        return [glob for glob in self.globs if not any(name in Editable([glob]) for name in names)]

    def __contains__(self, name: str) -> bool:
        return any(_matches(name.split("/"), glob.split("/")) for glob in self.globs)


def _matches(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    if not patterns:
        return True
    if patterns[0] == "**":
        return any(_matches(parts[skipped:], patterns[1:]) for skipped in range(len(parts)))
    # A name may hold brackets of its own, as the routes of web frameworks do.
    fits = bool(parts) and (parts[0] == patterns[0] or fnmatchcase(parts[0], patterns[0]))
    return fits and _matches(parts[1:], patterns[1:])


@dataclass(frozen=True)
class Programs:
    """The `DesignKind` of a `py:` or `cmd:` agent. A design is a change to a frozen copy of the project."""

    agent: SandboxedAgent
    """The user's agent as it is."""
    editable: Editable
    worker: Worker | None
    """The user's own implementer, in place of the built-in editor."""
    held_out: HeldOutText
    advice_if_broken = (
        "It runs in a copy of this folder, in the sandbox. Pass a variable that it needs with --env NAME, "
        "and a path that lies outside the folder or was left out with --mount PATH."
    )

    @property
    def _original(self) -> Original:
        return self.agent.project.copies.original

    @cached_property
    def start(self) -> Built:
        """Raises `InputError` if `--edit` names no file, or too many."""
        names = sorted(name for name in self._original.files if name in self.editable)
        names = [name for name in names if not (self._original.frozen / name).is_symlink()]
        if not names:
            raise InputError(
                f"--edit {' '.join(self.editable.globs)} matches no file in {self._original.root} that may "
                "change. The cases, the scorer, secrets, links and the files that git ignores may not."
            )
        size = sum((self._original.frozen / name).stat().st_size for name in names)
        if len(names) > _MOST_FILES or size > _MOST_BYTES:
            raise InputError(
                f"--edit matches {count(len(names), 'file')} of {size / 2**20:,.0f} MB, and the limit is "
                f"{_MOST_FILES:,} files and {_MOST_BYTES >> 20} MB. Name only the agent's code and prompts."
            )
        return Built(self.agent, Change({name: self._original.file(name) for name in names}), {"files": []})

    @property
    def id(self) -> str:
        """A hash of the editable files, the project's code, and the files whose names that code holds.

        Other files are left out, so that a saved log or an edited README does not start a new version.
        """
        original = self._original
        code = {name for name in original.files if name.endswith(CODE)} | self.start.files.files.keys()
        files = {name: original.file(name) for name in code}
        text = b"\n".join(file.content for file in files.values() if file)
        named = (name for name in original.files - code if os.fsencode(PurePosixPath(name).name) in text)
        files |= {name: original.file(name) for name in named}
        return digest(self.agent.version, {name: fingerprint(file) for name, file in files.items()})

    def doubt_about_start(self, episodes: Sequence[Episode]) -> str | None:
        """Return a warning if the gateway refused the agent, or the agent called no model.

        An agent that catches its errors still answers, and a gain over such answers would mean nothing.
        """
        steps = [step for episode in episodes for step in episode.steps]
        if refusal := next((step["refused"] for step in steps if "refused" in step), None):
            return f"The gateway refused a request of your agent, which may score too low here. {refusal}"
        if any("calls" in step for step in steps) or all(episode.passed for episode in episodes):
            return None
        return (
            "Your agent called no model. If it should have, it has hidden an error and scores too low here. "
            "It has to take its model's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL. "
            f"{self.advice_if_broken}"
        )

    def references(self) -> Mapping[str, Built]:
        return {}

    def load(self, archive: Archive, iter_id: str) -> Built:
        return self.start if iter_id == START else self._built(archive.stored_files(iter_id))

    def copy_project(self, design: Built, folder: Path) -> None:
        shutil.copytree(self._original.frozen, folder, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        _change_of(design).write_into(folder)

    def export(self, archive: Archive, design: ScoredDesign, *, offered: bool) -> ScoredDesign:
        patch = archive.patch(design.iter_id)
        return replace(design, patch=str(patch)) if patch.exists() else design

    async def implement(self, run: Run, assignment: Assignment) -> Attempt:
        """Make one attempt at an idea.

        An attempt goes on from the files that the last one left, so its errors name lines that exist.
        """
        assert assignment.idea.patch is not None
        parent, earlier = _change_of(assignment.parent), assignment.earlier
        begin = Change({**parent.files, **(earlier[-1].change.files if earlier else {})})
        work = await run.once("work", partial(self._work_in_a_copy, run, assignment, begin))
        change, report, error = Change.from_json(work["change"]), work["report"], work["failure"]
        design = None
        if not error:
            try:
                design = self._checked(change, parent, report)
                error = await assignment.smoke_test(design)
            except _Rejected as rejection:
                error = str(rejection)
        edited = Change() if self._quotes_held_out(change) else self._differences(change, parent)
        targets = [os.path.normpath(target) for target in assignment.idea.patch.targets]
        return Attempt(
            None if error else design, edited, targets, clip(mask(report), 3000), error and mask(error)
        )

    async def _work_in_a_copy(self, run: Run, assignment: Assignment, begin: Change) -> Json:
        """Return the change to the editable files that the implementer left, for the journal."""
        report, failure, change = "", None, begin
        cases = {_TRAINING_CASES: File(cases_to_read(assignment.training_cases).encode())}
        files = Change({**begin.files, **cases})
        with self.agent.project.copy(files, "work", for_the_sandbox=self.worker is None) as copy:
            try:
                report = as_text((await self._work(run, assignment, copy)).output or "")
            except (AgentFailed, CaseFault) as error:
                failure = str(error)
            try:
                change, undone = self._change_in(copy)
            except _Rejected as rejection:
                failure, undone = str(rejection), []
        if undone:
            report += f"\nThese files may not change, so their edits were undone: {', '.join(undone[:10])}."
        texts = {"report": clip(mask(report.strip()), 6000), "failure": failure and mask(failure)}
        return {"change": change.to_json(), **run.redact.data(texts)}

    async def _work(self, run: Run, assignment: Assignment, copy: Copy) -> Reply:
        async def try_design() -> str:
            assert assignment.try_out is not None
            try:
                design = self._checked(self._change_in(copy)[0], _change_of(assignment.parent), "")
            except _Rejected as rejection:
                return str(rejection)
            return await assignment.try_out(design)

        if self.worker:
            return await metered_work(run, "worker", self.worker, self._brief(assignment, {}), copy)
        model, shown = run.models["implementer"], {}
        if model.profile.supports_tools:  # That saves it a turn. Any other model is shown the files anyway.
            names = dict.fromkeys([*self.start.files.files, *_change_of(assignment.parent).files])
            names |= dict.fromkeys(name for attempt in assignment.earlier for name in attempt.edited)
            files = Change({name: File.read(copy.path / name) for name in names})
            shown = files_that_fit(files, model.profile.characters(_SHOWN_SHARE, _MOST_SHOWN))
        run_command = partial(self.agent.project.sandbox.run, copy=copy, timeout=run.config.timeout)
        can_try = model.profile.supports_tools and assignment.try_out is not None
        toolbox = TryingToolbox.of(copy, self._refusal, run_command)
        if can_try:
            toolbox = replace(toolbox, try_design=a_few_times(try_design))
        reply = await edit(model, toolbox, self._brief(assignment, shown, can_try=can_try))
        return replace(reply, output="\n".join([reply.output, *toolbox.errors]))

    def _brief(self, assignment: Assignment, files: Mapping[str, str], *, can_try: bool = False) -> str:
        return load_prompt(__package__, "implementer").block(
            "program",
            idea=assignment.idea,
            agent=mask(self.agent.project.spec),
            globs=self.editable.globs,
            rules=RULES,
            cases_file=_TRAINING_CASES if assignment.training_cases else None,
            files=files,
            can_try=can_try,
            earlier=[(attempt.edited, clip(attempt.error or "", 3000)) for attempt in assignment.earlier],
        )

    def _refusal(self, name: str) -> str | None:
        if name not in self.editable:
            return f"only {', '.join(self.editable.globs)} may change"
        # The copy lacks some of the project's files. A patch that created one again would not apply.
        is_taken = name not in self.start.files.files and os.path.lexists(self._original.root / name)
        return "it is not yours to change" if is_taken or holds_settings(name) else None

    def _change_in(self, copy: Copy) -> tuple[Change, list[str]]:
        """Return how a copy's editable files differ from the user's, and the other files that differ."""
        try:
            change = copy.change()
        except (ChangeTooLarge, OSError, ValueError, RecursionError) as error:
            raise _Rejected(f"The files were not taken: {error}.") from error
        undone = [
            name for name, file in change.files.items() if self._refusal(name) or (file and file.is_link)
        ]
        return change.without(undone), undone

    def _checked(self, change: Change, parent: Change, report: str) -> Built:
        if change.id == parent.id:
            raise _Rejected(f"The design is unchanged. {clip(report, 400)}".strip())
        if not change:
            raise _Rejected("The change only undoes the parent's, which gives the starting design.")
        if self._quotes_held_out(change):
            raise _Rejected("The change quotes cases that are held out, so it was thrown away.")
        return self._built(change)

    def _quotes_held_out(self, change: Change) -> bool:
        before = Change({name: self._original.file(name) for name in change.files})
        return self.held_out.is_quoted(_text_of(change), beyond=_text_of(before))

    def _differences(self, change: Change, parent: Change) -> Change:
        """Return the files of one design that are not those of its parent."""

        def file(design: Change, name: str) -> File | None:
            return design.files[name] if name in design.files else self._original.file(name)

        names = sorted({*change.files, *parent.files})
        return Change(
            {name: file(change, name) for name in names if file(change, name) != file(parent, name)}
        )

    def _built(self, change: Change) -> Built:
        summary = {"files": [name for name, file in change.files.items() if file]}
        return Built(replace(self.agent, change=change), change, summary, patch=self._original.patch(change))


def _change_of(design: Built) -> Change:
    assert isinstance(design.agent, SandboxedAgent)
    return design.agent.change


def _text_of(change: Change) -> str:
    return "\n".join(file.content.decode(errors="replace") for file in change.files.values() if file)
