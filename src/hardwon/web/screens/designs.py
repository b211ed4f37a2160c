"""The designs of an `evolve` run."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from hardwon.core.episode import Episode
from hardwon.core.gate import mean_interval
from hardwon.loops.evolve.archive import FOLDER, Archive, Entry, versions
from hardwon.loops.evolve.result import scored_designs
from hardwon.store.cases import Answer, StoredCase, change_of
from hardwon.store.runs import StoredRun
from hardwon.web.drawing import lay_out
from hardwon.web.screen import NotFound, Page, Screen, Visit
from hardwon.web.screens.opened_run import OpenedRun


def search(visit: Visit, run: StoredRun) -> Mapping[str, object]:
    """Return what the overview shows of a search. One that is running has its designs in the archive."""
    archive, result = _archive(visit, run), run.result or {}
    designs = result.get("designs", [])
    if archive and run.status == "running":
        designs = list(map(asdict, scored_designs(archive).values()))
    entries = _scored_entries(archive)
    return {
        "designs": designs,
        "entries": entries,
        "intervals": {id: mean_interval(archive.metrics(id).acc_list) for id in entries} if archive else {},
        "skips": archive.skips() if archive else [],
    }


def _design(visit: Visit) -> Page:
    opened = OpenedRun.of(visit)
    archive = _archive(visit, opened.run)
    entries = _scored_entries(archive)
    if not archive or (entry := entries.get(visit.get("design"))) is None:
        raise NotFound("The archive of this search holds no such design, or has been deleted.")
    parent, patch = entries.get(entry.parent or ""), archive.patch(entry.iter_id)
    metrics, cases = archive.metrics(entry.iter_id), _validation_cases(opened.run, archive, entry, parent)
    paging = visit.paging(len(cases))
    return opened.page(
        "design.html",
        entry.name,
        entry=entry,
        parent=parent,
        metrics=metrics,
        interval=mean_interval(metrics.acc_list),
        graph=lay_out(entry.graph_summary) if "nodes" in entry.graph_summary else None,
        patch=patch.read_text("utf-8", "replace") if patch.is_file() else "",
        cases=cases[paging.offset : paging.end],
        paging=paging,
    )


def _scored_entries(archive: Archive | None) -> dict[str, Entry]:
    return {entry.iter_id: entry for entry in archive.entries() if entry.fitness} if archive else {}


def _archive(visit: Visit, run: StoredRun) -> Archive | None:
    """Find it within the state folder, which may have been moved since the run."""
    searches = (visit.playbook.state or Path()) / FOLDER
    if run.status == "running" and "search" in run.options:
        return next(reversed(versions(searches / Path(run.options["search"]).name)), None)
    stored = Path((run.result or {}).get("archive", "")).parent
    found = (
        archive for archive in versions(searches / stored.parent.name) if archive.folder.name == stored.name
    )
    return next(found, None)


def _validation_cases(
    run: StoredRun, archive: Archive, entry: Entry, parent: Entry | None
) -> list[StoredCase]:
    """Return a design's answers, beside its parent's if both answered the same cases."""
    episodes = archive.episodes(entry.iter_id)
    earlier = archive.episodes(parent.iter_id) if parent else []
    paired = [episode.input for episode in earlier] == [episode.input for episode in episodes]

    def case(number: int, old: Episode | None, new: Episode) -> StoredCase:
        before, answers_before = (old.score, [Answer(**vars(old))]) if old else (None, [])
        change, answers = change_of(before, new.score), [Answer(**vars(new))]
        return StoredCase(run.id, "", number, change, answers_before, answers, before, new.score)

    return [case(place + 1, earlier[place] if paired else None, new) for place, new in enumerate(episodes)]


ROUTES = [Screen("design", "/runs/{run}/designs/{design}", _design, "Runs", saved=100)]
