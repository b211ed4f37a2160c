"""Which cases have taught a playbook, or are near-copies of such, and so cannot test it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from hardwon.cases.case import Case
from hardwon.cases.near_copies import connected, find_copies
from hardwon.cases.splits import Used, all_fingerprints, equal_groups, fingerprints
from hardwon.config import Config
from hardwon.core.lesson import is_synthetic
from hardwon.core.masking import Redact, redacted
from hardwon.playbook import KNOWS_NEAR_COPIES, Playbook
from hardwon.user_code import redact_function


def have_taught(config: Config, playbook: Playbook, cases: Sequence[Case]) -> list[bool]:
    """Return, for each case, whether it or a near-copy of it has taught the playbook.

    Give all the cases of a file at once, because a template is recognised by its many cases.
    """
    return list(map(learned_from(config, playbook, cases).has_taught, cases))


def learned_from(
    config: Config, playbook: Playbook, cases: Sequence[Case], teaching: Sequence[Case] = ()
) -> Used:
    """Return what the playbook's other runs did with these cases. Those of `teaching` count as taught too."""
    run = config.resumed.id if config.resumed else ""
    history = playbook.history(run)
    taught = {*history.case_uses("learning"), *all_fingerprints(teaching)}
    # A case that has left the file may live on in a worked example, or among the scores of its run.
    examples = (
        Case(lesson.example.input, lesson.example.output)
        for lesson in playbook.lessons(retired=True)
        if lesson.example and lesson.provenance.get("run") != run and not is_synthetic(lesson)
    )
    sources = [*teaching, *examples, *(Case(*scored) for scored in history.scored_in_training())]
    copies: set[str] = set()
    if taught or sources:
        copies = {cases[index].key for index in _like_taught(cases, sources, taught)}
        # What is stored is redacted, and a case is whole.
        if redact := redact_function(config):
            hidden = _redacted(cases, redact)
            taught |= {case.key for case, twin in zip(cases, hidden, strict=True) if twin.key in taught}
            copies |= {cases[index].key for index in _like_taught(hidden, sources, taught)}
    resumes_old_run = config.resumed is not None and not config.earlier(KNOWS_NEAR_COPIES)
    return Used(taught, copies, history.used_before_near_copies(), resumes_old_run)


def hashes_to_remember(config: Config, cases: Sequence[Case]) -> list[str]:
    """Return the hashes by which a later run will know these cases and their near-copies."""
    copies = find_copies(_redacted(cases, redact_function(config)))
    return [*all_fingerprints(cases), *(hashed for found in copies for hashed in found.hashes)]


def _like_taught(cases: Sequence[Case], sources: Iterable[Case], taught: set[str]) -> list[int]:
    """Return the positions of the cases that are related to one of `sources`, or to a hash of `taught`."""
    by_key = {source.key: source for source in sources}
    present = {case.key for case in cases}
    together = [*cases, *(source for key, source in by_key.items() if key not in present)]
    copies = list(find_copies(together))
    known = {
        index
        for index, case in enumerate(together)
        if case.key in by_key or not taught.isdisjoint(fingerprints(case))
    }
    known.update(found.positions[0] for found in copies if not taught.isdisjoint(found.hashes))
    groups = connected(len(together), [*equal_groups(together), *(found.positions for found in copies)])
    return [index for group in groups if not known.isdisjoint(group) for index in group if index < len(cases)]


def _redacted(cases: Sequence[Case], redact: Redact | None) -> list[Case]:
    return [
        replace(case, input=redacted(case.input, redact), expected=redacted(case.expected, redact))
        for case in cases
    ]
