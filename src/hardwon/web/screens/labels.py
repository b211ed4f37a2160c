"""Labelling: going through outputs one by one, and marking each as good or bad."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hardwon.core.data import Json, as_text
from hardwon.core.errors import InputError
from hardwon.store.cases import CaseStore
from hardwon.web import label_file, outputs
from hardwon.web.label_file import Output, SavedLabels, StaleLabel, Verdict
from hardwon.web.outputs import Outputs
from hardwon.web.screen import Action, Conflict, NotFound, Page, Redirect, Screen, Visit
from hardwon.web.screens.opened_run import OpenedRun
from hardwon.web.screens.traffic import traffic_files

_STRIP = 25
"""How many outputs the row of marks above an output stands for."""
_RECENT_RUNS = 5
_LABELS = {"good": True, "bad": False, "": None}


@dataclass(frozen=True)
class _Source:
    """A row of the list of what there is to label."""

    name: str
    kind: str
    """A line under the name."""
    url: str = ""
    size: int | None = None
    labelled: int | None = None
    notes: Sequence[str] = ()
    problem: str = ""


def _labels(visit: Visit) -> Page:
    saved = label_file.read(visit.site.labels)
    show = visit.choice("show", "all", "good", "bad")
    numbers = saved.numbers[show]
    paging = visit.paging(len(numbers))
    values = {
        "sources": [*_file_sources(visit, saved), *_run_sources(visit)],
        "saved": saved,
        "file": shlex.quote(str(visit.site.labels)),
        "show": show,
        "paging": paging,
        "rows": [(number, saved.rows[number - 1]) for number in numbers[paging.offset : paging.end]],
    }
    return Page("labels.html", "Labels", values)


def _files(visit: Visit) -> list[tuple[Path, ...]]:
    """Return the files of each source that is no run: those that were named, and then the live traffic."""
    site = visit.site
    others = [file for file in site.files if not (site.labels.exists() and file.samefile(site.labels))]
    traffic = tuple(traffic_files(site))
    return [*outputs.sources_in(others, site.columns.encoding), *([traffic] if traffic else [])]


def _file_sources(visit: Visit, saved: SavedLabels) -> Iterator[_Source]:
    for place, files in enumerate(_files(visit), 1):
        name, url = outputs.name_of(files), visit.url("label", file=place)
        if files[0] not in visit.site.files:  # It grows all the time, so it is read only to be labelled.
            yield _Source("Live traffic", name, url)
            continue
        try:
            found = outputs.of_files(files, visit.site.columns)
        except InputError as error:
            yield _Source(name, "", problem=str(error))
        else:
            labelled = saved.count_among(found.keys(0, found.size))
            yield _Source(name, "", url if found.size else "", found.size, labelled, found.notes)


def _run_sources(visit: Visit) -> Iterator[_Source]:
    """Offer the first phase of each recent run: the cases of `eval`, or training cases of `learn`."""
    store = CaseStore(visit.playbook.database)
    runs = (run for command in ("eval", "learn") for run in visit.runs.summaries(command, 0, _RECENT_RUNS))
    for run in sorted(runs, key=lambda run: run.started, reverse=True)[:_RECENT_RUNS]:
        for phase in store.phases(run.id)[:1]:
            url = visit.url("label", run=run.id, phase=phase.name)
            yield _Source(f"Run {run.id}, {phase.name}", f"Outputs of {run.command}", url, phase.total)


def _named_outputs(visit: Visit) -> Outputs:
    if visit.get("run"):
        return _outputs_of_run(visit)
    if not visit.get("file"):
        return outputs.of_labels(visit.site.labels)
    if not 1 <= (place := visit.number("file")) <= len(files := _files(visit)):
        raise NotFound("This start of `hardwon view` was given no such file. Name it: `hardwon view FILE`.")
    return outputs.of_files(files[place - 1], visit.site.columns)


def _outputs_of_run(visit: Visit) -> Outputs:
    opened = OpenedRun.of(visit)
    for phase in opened.phases:
        if visit.get("phase") in ("", phase.name):
            return outputs.of_phase(visit.runs, opened.cases, opened.run.id, phase)
    raise NotFound(f"Run {opened.run.id} has no such outputs.")


def _source_address(visit: Visit) -> dict[str, str]:
    """Return the values of the address that say which outputs are being labelled."""
    return {name: visit.get(name) for name in ("file", "run", "phase")}


def _label(visit: Visit) -> Page:
    source, saved = _named_outputs(visit), label_file.read(visit.site.labels)
    if not source.size:
        raise NotFound(" ".join([f"There is no output to label in {source.name}.", *source.notes]))
    if not (number := visit.number("number")):
        number = _next_unlabelled(source, saved, visit.number("after")) or 1
    return _page(visit, source, number)


def _page(visit: Visit, source: Outputs, number: int, problem: InputError | None = None) -> Page:
    """With a `problem`, the form still holds what was typed."""
    if number > source.size:
        raise NotFound(f"There is no output {number:,}: {source.name} has {source.size:,}.")
    saved, output = label_file.read(visit.site.labels), source.get(number)
    verdict, start = saved.of(output.key), (number - 1) // _STRIP * _STRIP
    correction = output.correction if verdict.label is None else verdict.correction
    fields = {"note": verdict.note, "correction": "" if correction is None else as_text(correction)}
    values = {
        "source": source,
        "number": number,
        "output": output,
        "verdict": verdict,
        "fields": {name: visit.form.get(name, text) for name, text in fields.items()},
        "strip": list(enumerate(map(saved.of, source.keys(start, _STRIP)), start + 1)),
        "saved": saved,
        "held_out": output.case is not None and visit.shows([output.case]),
        "problem": problem and str(problem),
        "address": _source_address(visit),
    }
    status = 409 if isinstance(problem, Conflict | StaleLabel) else 400 if problem else 200
    return Page("label.html", f"Label {number:,} of {source.size:,}", values, status=status)


def _next_unlabelled(source: Outputs, saved: SavedLabels, after: int) -> int | None:
    """Return the number of the next output without a label. After the last, it starts from the first."""
    for offset in (*range(after, source.size, _STRIP), *range(0, min(after, source.size), _STRIP)):
        for number, key in enumerate(source.keys(offset, _STRIP), offset + 1):
            if saved.of(key).label is None:
                return number
    return None


def _save(visit: Visit) -> Redirect | Page:
    source, number, path = _named_outputs(visit), visit.number("number"), visit.site.labels
    if not 1 <= number <= source.size or (output := source.get(number)).key != visit.form.get("output"):
        raise Conflict(f"{source.name} changed after that page was loaded, so no label was saved.")
    if (word := visit.form.get("label", "")) not in _LABELS:
        raise InputError("A label is good or bad.")
    old = label_file.read(path).of(output.key)
    try:
        label_file.save(path, output, _verdict_sent(visit, output, old), visit.form.get("seen", ""))
    except InputError as problem:
        return _page(visit, source, number, problem)
    address = _source_address(visit)
    if not word:
        back = visit.url("label", number=number, **address) if any(address.values()) else visit.url("labels")
        return Redirect(back, "Cleared the label.")
    notice = f"Marked number {number:,} as {word}."
    if old.label is None:
        following = _next_unlabelled(source, label_file.read(path), number)
    else:  # Somebody who changes labels is going through them again.
        following = number + 1 if number < source.size else None
    if following is None:
        return Redirect(visit.url("labels"), f"{notice} That was the last one.")
    return Redirect(visit.url("label", number=following, **address), notice)


def _verdict_sent(visit: Visit, output: Output, old: Verdict) -> Verdict:
    label, text = _LABELS[visit.form.get("label", "")], visit.form.get("correction", "").strip()
    if label is None:
        return Verdict()
    verdict = Verdict(label, visit.form.get("note", "").strip(), _answer_in(text, output))
    for earlier in (old.correction, output.correction):
        if earlier is not None and text == as_text(earlier).strip():
            # An answer that turns out to be good does not keep the correction that the form started with.
            return replace(verdict, correction=None if label and old.label is not True else earlier)
    return verdict


def _answer_in(text: str, output: Output) -> Json:
    """Return a right answer as it was typed, or as JSON data where the agent answers with such."""
    if not isinstance(output.output, str | None):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=str)
    return text or None


ROUTES: list[Screen | Action] = [
    Screen("labels", "/labels", _labels, "Labels"),
    Screen("label", "/labels/output", _label, "Labels"),
    Action("save_label", "/labels/output", _save),
]
