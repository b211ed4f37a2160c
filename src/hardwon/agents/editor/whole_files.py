"""For a model without tool calls: the files go into the prompt, and come back whole in the reply."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hardwon.agents.editor.tools import Refused, Toolbox

_BLOCK = re.compile(r"^[ \t]*(`{3,})([^\n`]*)\n(.*?)^[ \t]*\1[ \t]*$", re.MULTILINE | re.DOTALL)
_PATH = r"[\w.@+-]*(?:/[\w.@+-]+)*(?:\.[A-Za-z]\w{0,9}|Makefile|Dockerfile)"
_LABEL = re.compile(rf"(?i)[\W_]*?(?:(?:file(?:name)?|path)[\W_]*?[\s`*\"']+)?({_PATH})[\W_]*")
_ENDS_IN_PATH = re.compile(rf"`({_PATH})`[^`\n]{{0,30}}:\s*$")
_NOT_A_FILE = ("sh", "bash", "shell", "console", "text", "output", "diff")
_MOST_LISTED = 300


@dataclass(frozen=True)
class Shown:
    texts: dict[str, str]
    editable: list[str]
    others: list[str]
    """Files that did not fit."""


def files_to_show(box: Toolbox, brief: str, room: int) -> Shown:
    """Those that the brief names come first, then the editable ones, the smallest first."""

    def rank(file: Path) -> tuple[bool, bool, int]:
        return file.name not in brief, box.refusal(file) is not None, file.stat().st_size

    texts, others = {}, []
    for file in sorted(islice(box.files(box.root), 20_000), key=rank):
        with suppress(Refused, OSError):
            if file.stat().st_size + 40 <= room and (file.name in brief or not file.name.startswith(".")):
                texts[box.name(file)] = box.text(file)
                room -= file.stat().st_size + 40
                continue
        others.append(box.name(file))
    return Shown(texts, [name for name in texts if not box.refusal(box.resolve(name))], others[:_MOST_LISTED])


def take_files(box: Toolbox, reply: str, shown: Shown | None) -> tuple[str, list[str]]:
    """Write the reply's files. Returns the rest of the reply with any refusals, and the paths written."""
    blocks = list(_BLOCK.finditer(reply))
    files = {name: block[3] for block in blocks if (name := _name(reply, block))}
    unnamed = [block[3] for block in blocks if block[2].strip() not in _NOT_A_FILE]
    if not files and unnamed and shown and len(shown.editable) == 1:
        files = {shown.editable[0]: max(unnamed, key=len)}
    notes, written = [], []
    for name, content in files.items():
        try:
            if shown and box.resolve(name).exists() and box.name(box.resolve(name)) not in shown.texts:
                raise Refused(f"{name} was not shown, so it cannot be replaced whole")
            box.write(name, content)
            written.append(name)
        except (Refused, OSError, ValueError) as error:
            notes.append(f"Not written: {error}.")
    return "\n".join([_BLOCK.sub("", reply).strip(), *notes]), written


def _name(reply: str, block: re.Match[str]) -> str | None:
    """A file's name stands above its block, on the fence, or in a comment on its first line."""
    above = reply[max(0, block.start() - 300) : block.start()].rstrip().rpartition("\n")[2]
    first = block[3].partition("\n")[0][:300]
    labels = [
        re.split(r"[\s:=]", block[2].strip()[:300])[-1],
        above,
        first if first.startswith(("#", "//")) else "",
    ]
    found = next(filter(None, map(_LABEL.fullmatch, labels)), None) or _ENDS_IN_PATH.search(above)
    return found[1] if found else None
