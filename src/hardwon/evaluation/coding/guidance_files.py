"""The guidance files of a work copy. An agent reads them by itself, so they have to fit the arm."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hardwon.core.coding_agents import CODING_AGENTS, GUIDANCE_FILES
from hardwon.playbook.exchange.markdown import END, block_in
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.change import Change, File


@dataclass(frozen=True)
class FileGuidance(Guidance):
    """One arm of an audited file. An agent that reads no files gets its lessons in the prompt."""

    path: str = ""
    text: str = ""


def adjusted(
    guidance: Guidance, agent: object, reads_files: bool, folder: Path, names: Collection[str]
) -> Change:
    """An audited file stands alone. Otherwise only exported lessons go, since the prompt has its own."""
    files: dict[str, File | None] = {}
    for name in names:
        is_guidance = PurePosixPath(name).name in GUIDANCE_FILES or name.startswith(".claude/rules/")
        if isinstance(guidance, FileGuidance) and (is_guidance or name == guidance.path):
            files[name] = None
        elif name.endswith(".md") and (file := File.read(folder / name)) and END.encode() in file.content:
            text = os.fsdecode(file.content)
            start, end = (block_in(text, name) if is_guidance or name.endswith("SKILL.md") else None) or (
                0,
                0,
            )
            files[name] = File(os.fsencode(text[:start] + text[end:]), file.mode)
    if isinstance(guidance, FileGuidance) and guidance and reads_files:
        kind = CODING_AGENTS.get(str(agent).partition(":")[0])
        name = kind.guidance[0] if kind and guidance.path not in kind.guidance else guidance.path
        files[name] = File(guidance.text.encode(errors="surrogateescape"))
    return Change(files)
