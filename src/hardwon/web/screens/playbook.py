"""A playbook's lessons, its instructions, and what has been observed of its lessons."""

from collections.abc import Callable
from functools import partial

from hardwon.playbook import STANDINGS, Lesson, standing_of
from hardwon.playbook.instructions import original_of
from hardwon.playbook.observations import CAVEAT, recurrences
from hardwon.playbook.staleness import stale_lessons
from hardwon.store.project import Project
from hardwon.web.changes import state_of
from hardwon.web.screen import PAGE_SIZE, Page, Paging, Screen, Visit


def _lessons(visit: Visit) -> Page:
    playbook, words = visit.playbook, visit.get("q").strip()
    standing = visit.choice("show", *STANDINGS)
    with playbook.database.reading():
        catalogue = playbook.catalogue()
        counts = catalogue.counts()
        if words:
            lessons, paging = _page_of_search(visit, partial(catalogue.search, standing, words))
        else:
            paging = visit.paging(counts[standing])
            lessons = catalogue.lessons(standing, paging.offset, paging.size)
        values = {
            "standing": standing,
            "counts": counts,
            "paging": paging,
            "lessons": lessons,
            "edits": {standing_of(edit) for edit in playbook.instruction_edits()},
            "state_of": partial(state_of, playbook),
        }
    return Page("lessons.html", "Playbook", values)


def _page_of_search(
    visit: Visit, search: Callable[[int, int], tuple[list[Lesson], int]]
) -> tuple[list[Lesson], Paging]:
    """A search also counts its results, so it is repeated only if the address names a page past the end."""
    offset = max(0, visit.number("page", 1) - 1) * PAGE_SIZE
    lessons, total = search(offset, PAGE_SIZE)
    paging = visit.paging(total)
    if paging.offset != offset:
        lessons, _ = search(paging.offset, PAGE_SIZE)
    return lessons, paging


def _instructions(visit: Visit) -> Page:
    playbook = visit.playbook
    history = playbook.history()
    edits = sorted(
        playbook.instruction_edits(retired=True), key=lambda edit: STANDINGS.index(standing_of(edit))
    )
    values = {
        "own": history.setup().get("instructions"),
        "edits": edits,
        "original_of": partial(original_of, history=history),
    }
    return Page("instructions.html", "Instructions", values)


def _observations(visit: Visit) -> Page:
    playbook = visit.playbook
    lessons = playbook.catalogue().remembered("lessons", playbook.lessons)
    counted, stale = recurrences(playbook, lessons), stale_lessons(playbook, lessons, Project.find().root)
    paging = visit.paging(max(len(counted), len(stale)))
    rows = slice(paging.offset, paging.end)
    values = {"recurrences": counted[rows], "stale": stale[rows], "caveat": CAVEAT, "paging": paging}
    return Page("observations.html", "Observations", values)


ROUTES = [
    Screen("playbook", "/playbook", _lessons, "Playbook", saved=12),
    Screen("instructions", "/playbook/instructions", _instructions, "Playbook", saved=1),
    Screen("observations", "/playbook/observations", _observations, "Playbook", saved=6),
]
