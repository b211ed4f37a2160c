"""One lesson, with its cases and its history, and the forms that write, accept and reject it."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace

from hardwon.core.data import Json, input_key
from hardwon.core.errors import InputError
from hardwon.core.text import printable
from hardwon.playbook import Lesson
from hardwon.playbook.instructions import original_of
from hardwon.store.cases import CaseStore, Change, StoredCase, change_of
from hardwon.web.changes import changing, require_current, state_of
from hardwon.web.screen import Action, Conflict, NotFound, Page, Paging, Redirect, Screen, Visit

_MOST_CHANGES = 20
_CASES_ON_A_PAGE = 20
_CHANGED: dict[str, Change] = {"fixed": "fixed", "broken": "broken"}


@dataclass(frozen=True)
class _Fields:
    """What the form for a lesson holds."""

    tactic: str = ""
    section: str = "general"
    stage: str = ""
    always: bool = False

    @classmethod
    def of(cls, lesson: Lesson) -> "_Fields":
        return cls(lesson.tactic, lesson.section, lesson.stage or "", lesson.always)

    @classmethod
    def sent(cls, visit: Visit) -> "_Fields":
        form = visit.form
        section, stage = form.get("section", "").strip() or "general", form.get("stage", "").strip()
        return cls(form.get("tactic", ""), section, stage, "always" in form)


def _lesson(visit: Visit) -> Page:
    playbook, lesson = visit.playbook, _named(visit)
    history, store = playbook.history(), CaseStore(playbook.database)
    show, keys = visit.choice("cases", "taught", *_CHANGED), _keys_of_source_cases(lesson)
    changed = store.count_changed_with(lesson.id)
    counts = {"taught": len(keys), "fixed": changed["fixed"], "broken": changed["broken"]}
    paging = visit.paging(counts[show], _CASES_ON_A_PAGE)
    if show in _CHANGED:
        cases = store.changed_with(lesson.id, _CHANGED[show], paging.offset, paging.size)
    else:
        cases = list(_source_cases(store, lesson, keys, paging))
    cases = [case for case in cases if not visit.saved or case.run == visit.reported_run]
    visit.shows(cases)
    values = {
        "lesson": lesson,
        "original": lesson.replaces and original_of(lesson, history),
        "evidence": history.evidence(lesson, playbook.current_answerer()),
        "origin": {name: _listed(lesson, name) for name in ("when", "citations")},
        "runs": {run for run in _runs_of(lesson) if visit.runs.summary(run)},
        "draft_passed": _draft_passed(visit, lesson),
        "show": show,
        "counts": counts,
        "paging": paging,
        "cases": cases,
        "changes": playbook.catalogue().changes_to(lesson.id, _MOST_CHANGES),
        "seen": state_of(playbook, lesson),
    }
    return Page("lesson.html", f"{_noun(lesson).capitalize()} {lesson.id}", values)


def _named(visit: Visit) -> Lesson:
    if (lesson := visit.playbook.find(visit.get("id"))) is None:
        raise NotFound(
            f"The playbook {visit.playbook.name!r} has no lesson {visit.get('id')[:40]!r}. "
            "A lesson that a run only tried out is not stored."
        )
    return lesson


def _noun(lesson: Lesson) -> str:
    return "lesson" if lesson.replaces is None else "edited instructions"


def _listed(lesson: Lesson, name: str) -> list[Json]:
    """Return a part of the provenance as a list. An imported lesson may have anything there."""
    value = lesson.provenance.get(name)
    return value if isinstance(value, list) else [value] if value else []


def _runs_of(lesson: Lesson) -> list[str]:
    return [run for name in ("run", "edited") if isinstance(run := lesson.provenance.get(name), str)]


def _draft_passed(visit: Visit, lesson: Lesson) -> bool:
    """Return whether a proposal belongs to a draft that passed its test and was held back."""
    run = lesson.provenance.get("run")
    waits = lesson.status == "proposed" and isinstance(run, str)
    return waits and bool(visit.playbook.catalogue().draft_passed(str(run)))


def _keys_of_source_cases(lesson: Lesson) -> list[str]:
    keys = [*_listed(lesson, "case"), *_listed(lesson, "cases")]
    if not keys and lesson.example and _runs_of(lesson):
        keys = [input_key(lesson.example.input)]
    return list(dict.fromkeys(key for key in keys if isinstance(key, str)))


def _source_cases(store: CaseStore, lesson: Lesson, keys: list[str], paging: Paging) -> Iterator[StoredCase]:
    """Yield the cases that taught a lesson, as the agent first answered them in the run that learned it."""
    for key in keys[paging.offset : paging.end]:
        found = (store.first_with_input(run, key) for run in _runs_of(lesson))
        if case := next(filter(None, found), None):
            # Under `--online` it was part of a comparison, of which only this answer was studied.
            yield replace(case, change=change_of(None, case.score), answers_before=(), score_before=None)


def _new(visit: Visit) -> Page:
    return _form(visit, None, _Fields())


def _editor(visit: Visit) -> Page:
    lesson = _named(visit)
    return _form(visit, lesson, _Fields.of(lesson))


def _form(visit: Visit, lesson: Lesson | None, fields: _Fields, problem: InputError | None = None) -> Page:
    is_stale = isinstance(problem, Conflict)
    values = {
        "lesson": lesson,
        "fields": fields,
        "seen": lesson and state_of(visit.playbook, lesson),
        "problem": problem and str(problem),
        "is_stale": is_stale,
    }
    title = f"Edit {lesson.id}" if lesson else "New lesson"
    return Page("lesson_form.html", title, values, status=409 if is_stale else 400 if problem else 200)


def _add(visit: Visit) -> Redirect | Page:
    fields = _Fields.sent(visit)

    def add() -> Redirect:
        added = visit.playbook.add(
            fields.tactic, section=fields.section, always=fields.always, stage=fields.stage
        )
        return Redirect(visit.url("lesson", id=added.id), "Added the lesson. It is live.")

    try:
        return changing(visit, add)
    except InputError as problem:
        return _form(visit, None, fields, problem)


def _save(visit: Visit) -> Redirect | Page:
    fields = _Fields.sent(visit)

    def save() -> Redirect:
        require_current(visit, lesson := _named(visit))
        old, tactic = _Fields.of(lesson), _as_typed(fields.tactic, lesson.tactic)
        section, stage = _as_typed(fields.section, old.section), _as_typed(fields.stage, old.stage)
        new = (
            replace(old, tactic=tactic) if lesson.replaces else _Fields(tactic, section, stage, fields.always)
        )
        if new != old or not lesson.live:  # A proven lesson that is saved as it was stays proven.
            changed = {name: value for name, value in asdict(new).items() if value != getattr(old, name)}
            visit.playbook.edit(lesson.id, **changed)
        return Redirect(visit.url("lesson", id=lesson.id), f"Saved as version {visit.playbook.version}.")

    try:
        return changing(visit, save)
    except InputError as problem:
        return _form(visit, _named(visit), fields, problem)


def _as_typed(sent: str, stored: str) -> str:
    """Undo what the page and the browser did to a field's text: they change line ends and control codes."""
    if sent == printable(stored.replace("\r\n", "\n")):
        return stored
    return sent.replace("\n", "\r\n") if 2 * stored.count("\r\n") > stored.count("\n") else sent


def _accept(visit: Visit) -> Redirect:
    return _decide(visit, visit.playbook.accept, {"proposed": "Accepted", "retired": "Brought back"})


def _reject(visit: Visit) -> Redirect:
    return _decide(visit, visit.playbook.remove, {"proposed": "Rejected"})


def _decide(visit: Visit, decide: Callable[[str], object], words: dict[str, str]) -> Redirect:
    """After a proposal, the browser goes on to the next one."""

    def change() -> Redirect:
        require_current(visit, lesson := _named(visit))
        is_proposal = lesson.status == "proposed" and lesson.replaces is None
        following = visit.playbook.catalogue().next_proposed(lesson.id) if is_proposal else None
        decide(lesson.id)
        notice = f"{words.get(lesson.status, 'Removed')} the {_noun(lesson)} {lesson.id}."
        if "from_list" in visit.form or (is_proposal and following is None):
            show = "proposed" if following else None
            return Redirect(
                visit.url("playbook", show=show, q=visit.get("q"), page=visit.get("page")), notice
            )
        if following:
            return Redirect(visit.url("lesson", id=following.id), f"{notice} This is the next proposal.")
        return Redirect(visit.url("lesson", id=lesson.id), notice)

    return changing(visit, change)


ROUTES: list[Screen | Action] = [
    Screen("lesson", "/playbook/lessons/{id}", _lesson, "Playbook", saved=300),
    Screen("edit_lesson", "/playbook/lessons/{id}/edit", _editor, "Playbook"),
    Screen("new_lesson", "/playbook/new", _new, "Playbook"),
    Action("add_lesson", "/playbook/new", _add),
    Action("save_lesson", "/playbook/lessons/{id}/edit", _save),
    Action("accept", "/playbook/lessons/{id}/accept", _accept),
    Action("reject", "/playbook/lessons/{id}/reject", _reject),
]
