"""A design: a graph with the nodesets that it uses, as the files of a workspace."""

import io
import json
import re
import tokenize
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from hardwon.core.data import Json, digest
from hardwon.core.errors import InputError

REFERENCES = (
    "chain-of-thought",
    "self-consistency",
    "self-refine",
    "debate",
    "step-back",
    "quality-diversity",
    "role-routing",
)
LARGEST_FILE = 2**20


class BadDesign(InputError):
    """It cannot run. The message lists what is wrong, for a person or for a model."""


@dataclass(frozen=True)
class Design:
    name: str
    files: Mapping[str, str]
    """By their path in a workspace: `graphs/NAME.json` and `nodesets/*.py`."""

    @property
    def graph_file(self) -> str:
        return f"graphs/{self.name}.json"

    @property
    def nodesets(self) -> dict[str, str]:
        return {Path(path).stem: text for path, text in self.files.items() if path.startswith("nodesets/")}

    @property
    def document(self) -> Json:
        try:
            return json.loads(self.files[self.graph_file])
        except (ValueError, RecursionError) as error:
            raise BadDesign(f"{self.name}.json is not valid JSON: {error}.") from None

    @property
    def id(self) -> str:
        """The same however the graph is laid out."""
        return digest(self.document, self.nodesets)

    def with_files(self, files: Mapping[str, str]) -> "Design":
        return Design(self.name, {**self.files, **files})

    def with_graph(self, document: Json) -> "Design":
        return self.with_files({self.graph_file: laid_out(document)})

    def differing_from(self, other: "Design") -> dict[str, str]:
        return {path: text for path, text in self.files.items() if other.files.get(path) != text}


def laid_out(document: Mapping[str, Json]) -> str:
    """A line for each node and edge, which suits a diff, and costs a prompt few tokens."""

    def line(value: Json) -> str:
        return json.dumps(value, ensure_ascii=False)

    def field(value: Json) -> str:
        several = isinstance(value, list) and value
        return "[\n    " + ",\n    ".join(map(line, value)) + "\n  ]" if several else line(value)

    text = "{\n" + ",\n".join(f"  {line(name)}: {field(value)}" for name, value in document.items()) + "\n}\n"
    return text.encode(errors="backslashreplace").decode()


def reference(name: str) -> Design:
    text = (resources.files(__package__) / "references" / f"{name}.json").read_text("utf-8")
    return Design(name, {f"graphs/{name}.json": text})


def load_design(given: str) -> Design:
    """A file, a name in `workspace/graphs/`, or a reference design."""
    named = Path("workspace/graphs", f"{given.removesuffix('.json')}.json")
    path = next((one for one in (Path(given).expanduser(), named) if _is_file(one)), None)
    if path is None and given in REFERENCES:
        return reference(given)
    if path is None:
        raise InputError(
            f"There is no graph {given!r}. Give a JSON file, a name in workspace/graphs/, or one of: "
            f"{', '.join(REFERENCES)}."
        )
    name, text = design_name(path.name), _read(path)
    return Design(name, {f"graphs/{name}.json": text, **_nodesets_for(text, path.absolute())})


def design_name(given: str) -> str:
    return re.sub(r"[^\w.-]+", "-", Path(given).name.removesuffix(".json")).strip(".-")[:100] or "graph"


def _nodesets_for(graph: str, path: Path) -> dict[str, str]:
    """Those that the graph names, and those that they name in turn."""
    workspace = next((folder.parent for folder in path.parents if folder.name == "graphs"), path.parent)
    folders = (workspace / "nodesets", path.parent / "workspace/nodesets", Path("workspace/nodesets"))
    there = {file.stem: file for folder in reversed(folders) for file in folder.glob("*.py")}
    wanted, found = re.findall(r'"type"\s*:\s*"(\w+?)__', graph), {}
    for name in wanted:  # It grows while it is read.
        if name in there and f"nodesets/{name}.py" not in found:
            source = found[f"nodesets/{name}.py"] = _read(there[name])
            wanted += re.findall(r"\w+", " ".join(re.findall(r"(?m)^\s*(?:from|import) .*", source)))
    return found


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is too large: a design's file has up to {LARGEST_FILE >> 20} MB.")
        content = path.read_bytes()
        if path.suffix == ".py":
            text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0])
            text = re.sub(r"\A((?:.*\n)?[ \t]*#.*?coding[:=][ \t]*)[-\w.]+", r"\1utf-8", text)
        else:
            text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeError, SyntaxError) as error:
        raise InputError(f"Cannot read {path}: it is not UTF-8 text ({error}). Save it as UTF-8.") from error
    return re.sub(r"\r\n?", "\n", text)
