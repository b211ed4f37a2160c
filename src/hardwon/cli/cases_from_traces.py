"""`hardwon cases from-traces`."""

import json
import math
import os
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.options import flag, ignored_flag, json_option
from hardwon.cli.output import say_answer, say_json, tell
from hardwon.config import Config
from hardwon.core.data import Json
from hardwon.core.errors import InputError, cannot
from hardwon.core.files import replacing
from hardwon.core.text import count

if TYPE_CHECKING:
    from hardwon.transcripts.conversion import Conversion
    from hardwon.transcripts.feedback import Scale


@click.command("from-traces")
@click.argument("files", nargs=-1, required=True)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="[default: stdout]")
@click.option("--below", type=float, metavar="X", help="Only traces that scored less than X.")
@click.option("--at-least", type=float, metavar="X", help="Only traces that scored X or more.")
@click.option(
    "--score-name",
    metavar="NAME",
    help="Compare this score, on its own scale. [default: the trace's score, from 0 to 1]",
)
@click.option("--with-expected", is_flag=True, help="Only traces whose right answer is known.")
@click.option(
    "--scale",
    multiple=True,
    metavar="NAME=WORST:BEST",
    help="A score's range, such as stars=1:5 or risk=1:0.",
)
@click.option(
    "--human", multiple=True, metavar="NAME", help="A score that is a person's verdict on the answer."
)
@click.option("--labels", is_flag=True, help="Write the outputs that people have judged, for `calibrate`.")
@flag("redact")
@flag("encoding")
@ignored_flag("state")
@ignored_flag("playbook")
@json_option
def from_traces(
    files: tuple[str, ...], out: Path | None, labels: bool, as_json: bool, **options: Any
) -> None:
    """Write a case, as JSON Lines, for each trace in FILES (exports, folders or globs).

    A case has an expected answer only if the trace has a correction or a reference answer, or if a person
    approved the answer that it gave. The cases of one conversation share a group.
    """
    from hardwon.transcripts.conversion import Conversion, Selection
    from hardwon.transcripts.exports import Exports
    from hardwon.transcripts.feedback import Scales
    from hardwon.user_code import load_redact

    config = Config("cases", {name: options[name] for name in ("redact", "encoding")})
    selection = Selection(
        options["score_name"], options["below"], options["at_least"], options["with_expected"]
    )
    exports = Exports(files, config.encoding, Scales(dict(map(_scale, options["scale"])), options["human"]))
    conversion = Conversion(exports, selection, labels, load_redact(config.redact))
    if out:
        _write(conversion, out.expanduser())
        if as_json:
            say_json(_summary(conversion, out) | {"cases": None})
    elif as_json:
        _say_document(conversion)
    else:
        for row in conversion:
            say_answer(json.dumps(row))
    _tell_summary(conversion, out)


def _summary(conversion: "Conversion", out: Path | None) -> dict[str, Json]:
    return {
        "n": conversion.rows,
        "traces": conversion.traces,
        "with_expected": conversion.with_expected,
        "path": str(out) if out and conversion.rows else None,
        "skipped": conversion.skipped,
        "notes": conversion.exports.notes,
    }


def _say_document(conversion: "Conversion") -> None:
    """The cases wait on disk: they may not fit in memory, and an error must not leave half a document."""
    with tempfile.TemporaryFile("w+", encoding="ascii") as rows:
        try:
            rows.writelines(f"{json.dumps(row)}\n" for row in conversion)
            rows.seek(0)
        except OSError as error:
            raise cannot("keep the cases in the temporary folder", error) from error
        summary = json.dumps(_summary(conversion, None), indent=2).removesuffix("\n}")
        say_answer(f'{summary},\n  "cases": [')
        for number, row in enumerate(rows, 1):
            say_answer(f"    {row.rstrip()}{',' * (number < conversion.rows)}")
        say_answer("  ]\n}")


def _scale(given: str) -> "tuple[str, Scale]":
    from hardwon.transcripts.feedback import Scale

    name, _, ends = given.rpartition("=")
    try:
        worst, best = map(float, ends.split(":"))
    except ValueError:
        worst = best = 0
    if not name or worst == best or not math.isfinite(worst - best):
        raise InputError(
            f"--scale {given!r} is not NAME=WORST:BEST with two different numbers, as in stars=1:5."
        )
    return name, Scale(worst, best)


def _write(rows: Iterable[Json], out: Path) -> None:
    """Replace the file whole, unless there is no row or it holds something else."""
    target = Path(os.path.realpath(out))
    try:
        if target.exists() and not _is_from_traces(target):
            raise InputError(
                f"{out} holds more than cases from traces, and would be lost. Name another file."
            )
        lines = (f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
        if first := next(lines, None):
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
                partial.chmod(target.stat().st_mode & 0o777 if target.exists() else 0o600)
                file.writelines(chain([first], lines))
    except OSError as error:
        raise cannot(f"write {out}", error) from error


def _is_from_traces(path: Path) -> bool:
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Give --out a file's name.")
    with path.open("rb") as file:
        return all(
            line.startswith(b'{"input": ') and b'"trace_id": ' in line for line in file if line.strip()
        )


def _tell_summary(conversion: "Conversion", out: Path | None) -> None:
    for note in conversion.exports.notes:
        tell(note)
    made = count(conversion.rows, "label" if conversion.as_labels else "case")
    answers = "" if conversion.as_labels else f", {conversion.with_expected:,} with an expected answer,"
    tell(f"Made {made}{answers} from {count(conversion.traces, 'trace')}.")
    for reason, number in conversion.skipped.most_common():
        tell(f"  {number:,} passed over: {reason}")
    if conversion.has_system_prompts:
        tell("The system prompts are in the column production_system. Give a model one with --instructions.")
    file, judge = out or "FILE", "--score 'judge:RUBRIC'"
    if not conversion.rows:
        if out:
            tell(f"Nothing was written to {out}.")
    elif conversion.as_labels:
        tell(f"Next: hardwon calibrate {file} {judge}")
    elif conversion.with_expected < conversion.rows:
        tell(f"Next: hardwon learn {file} {judge}")
    else:
        tell(f"Next: hardwon learn {file}")
