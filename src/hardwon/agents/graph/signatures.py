"""The ports of a nodeset's nodes, read from its source without running it."""

import ast
import re
import warnings
from dataclasses import dataclass

from hardwon.agents.graph.design import BadDesign
from hardwon.agents.graph.schema import Port

_SCALARS = {"str": "TEXT", "bool": "BOOL"}


@dataclass(frozen=True)
class Signature:
    inputs: list[Port]
    outputs: dict[str, str]
    returns_ports: bool
    """Whether it returns a dictionary of outputs, and not the one `value`."""
    config: dict[str, bool]
    """Its keyword-only parameters, and whether each has to be given."""
    takes_llm: bool


def signatures(nodeset: str, source: str) -> dict[str, Signature]:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source, f"{nodeset}.py")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadDesign(f"The nodeset {nodeset}.py is not valid Python: {error}.") from None
    records = {
        one.name: {
            ast.unparse(f.target): _wire(f.annotation) for f in one.body if isinstance(f, ast.AnnAssign)
        }
        for one in module.body
        if isinstance(one, ast.ClassDef) and any("TypedDict" in ast.unparse(base) for base in one.bases)
    }
    return {
        one.name: _signature(one.args, one.returns, records)
        for one in module.body
        if isinstance(one, ast.FunctionDef | ast.AsyncFunctionDef) and not one.name.startswith("_")
    }


def _signature(
    given: ast.arguments, returns: ast.expr | None, records: dict[str, dict[str, str]]
) -> Signature:
    needed = len(given.args) - len(given.defaults)
    record = records.get(_spelt(returns))
    keywords = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    return Signature(
        inputs=[
            Port(name=one.arg, wire_type=_wire(one.annotation), required=place < needed)
            for place, one in enumerate(given.args)
            if one.arg != "llm"
        ],
        outputs=record or {"value": _wire(returns)},
        returns_ports=bool(record),
        config={one.arg: default is None for one, default in keywords if one.arg != "llm"},
        takes_llm=any(one.arg == "llm" for one in [*given.args, *given.kwonlyargs]),
    )


def _wire(annotation: ast.expr | None) -> str:
    text = _spelt(annotation).removesuffix(" | None")
    if listed := re.fullmatch(r"(?:[Ll]ist|Sequence)(?:\[(.*)\])?", text):
        return f"LIST[{_SCALARS.get(listed[1], 'ANY')}]"
    return _SCALARS.get(text, "ANY")


def _spelt(annotation: ast.expr | None) -> str:
    return ast.unparse(annotation).strip("'") if annotation else ""
