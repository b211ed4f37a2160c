"""Splitting cases into training, validation and test sets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

from hardwon.cases.case import Case, Split
from hardwon.cases.near_copies import connected, find_copies
from hardwon.core.data import digest, normalise
from hardwon.core.text import count

_ORDER: tuple[Split, ...] = ("train", "validation", "test")
_TRAIN, _VALIDATION, _TEST = 0.40, 0.25, 0.35


@dataclass(frozen=True)
class Used:
    """What earlier runs on a playbook did with some cases. Each set holds `fingerprints`."""

    taught: Set[str] = frozenset()
    """The cases that have fed a lesson, or helped to choose one."""
    copies: Set[str] = frozenset()
    """The near-copies of those."""
    settled: Set[str] = frozenset()
    """The cases that release 0.1.0 used, which knew no near-copies. They keep their splits."""
    resumes_old_run: bool = False
    """Whether the run to resume is one of that release, whose splits must not change either."""

    def has_taught(self, case: Case) -> bool:
        """Whether the case or a near-copy of it has taught, so that it cannot be a test case."""
        return case.key in self.copies or not self.taught.isdisjoint(fingerprints(case))

    def untaught(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases that can still test the playbook."""
        return [case for case in cases if not self.has_taught(case)]

    def planned(self, cases: Sequence[Case]) -> list[Case]:
        """Return the `untaught` cases as the run first chose them. It resumes only if they are the same."""
        return (replace(self, copies=frozenset()) if self.resumes_old_run else self).untaught(cases)


@dataclass(frozen=True)
class Splits:
    """The cases of each split, in their original order."""

    train: list[Case]
    """The cases that lessons are learned from."""
    validation: list[Case]
    """The cases that choose among candidates."""
    test: list[Case]
    """The held-out cases, which only the gate sees."""
    notes: list[str]
    """Sentences for the user about cases that are not where their column or their hash would put them."""
    old_test: list[Case] | None = None
    """The test cases that a resumed run of release 0.1.0 started with, near-copies included."""

    @property
    def sizes(self) -> dict[str, int]:
        """The number of cases in each split."""
        return {split: len(getattr(self, split)) for split in _ORDER}

    @property
    def planned_test(self) -> list[Case]:
        """The test cases as the run first chose them. It resumes only if they are the same."""
        return self.test if self.old_test is None else self.old_test


def split_cases(cases: Sequence[Case], used: Used | None = None, test_share: float = _TEST) -> Splits:
    """Split cases by their `split` column, or else by a hash, and keep related cases together."""
    used = used or Used()
    groups = related_groups(cases)
    if used.resumes_old_run:
        return _as_first_split(cases, groups, used)
    placed: dict[int, Split] = {}
    for group in groups:
        placed.update(zip(group, _place([cases[index] for index in group], used, test_share), strict=True))
    notes = copies_note(cases, groups)
    if test_share != _TEST and all(case.split for case in cases):
        notes.append("--test-share moves no case, because each names its own split.")
    return _collect(cases, groups, placed, used, notes)


def related_groups(cases: Sequence[Case]) -> list[list[int]]:
    """Group the positions of cases that share an input or a group or are near-copies, also through others.

    Each group stays in one split, and the gate counts it as one piece of evidence.
    """
    copies = [found.positions for found in find_copies(cases)]
    return connected(len(cases), [*equal_groups(cases), *copies])


def equal_groups(cases: Sequence[Case]) -> list[list[int]]:
    """Group the positions of cases that share an input or a group, directly or through others."""
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        for fingerprint in fingerprints(case):
            positions[fingerprint].append(index)
    return connected(len(cases), positions.values())


def copies_note(cases: Sequence[Case], groups: Sequence[Sequence[int]] | None = None) -> list[str]:
    """Return a sentence for the plan if some cases are near-copies. `groups` are their `related_groups`."""
    groups = related_groups(cases) if groups is None else groups
    if not (copies := len(equal_groups(cases)) - len(groups)):
        return []
    return [
        f"Near-copies: {count(copies, 'case')} can be told from another only by an id, a date, a greeting, "
        f"a signature or a typo. Such cases stay in one split and count once, so these {len(cases):,} "
        f"count as {len(groups):,}."
    ]


def all_fingerprints(cases: Iterable[Case]) -> list[str]:
    """Return the `fingerprints` of all these cases in one list."""
    return [fingerprint for case in cases for fingerprint in fingerprints(case)]


def fingerprints(case: Case) -> Iterator[str]:
    """Yield the hashes of a case's input and of its group. The last one chooses its split."""
    yield case.key
    if case.group is not None:
        yield digest("group", normalise(case.group))


def _place(group: Sequence[Case], used: Used, test_share: float) -> list[Split]:
    """Return the split of each case in a group of related ones."""
    units = [(unit, [group[index] for index in unit]) for unit in equal_groups(group)]
    taught = any(map(used.has_taught, group))
    settled = {
        index: _split_of(members, _TEST)
        for unit, members in units
        if not used.settled.isdisjoint(all_fingerprints(members))
        for index in unit
    }
    # One hash decides for all near-copies. The earliest of theirs would leave hardly any for the test.
    _, representative = min(units, key=lambda unit: min(case.key[8:] for case in unit[1]))
    if named := [case.split for case in group if case.split]:
        split = _earliest(named)
    elif taught:
        split = _earliest(
            settled.values() or [_split_of(representative, test_share), _split_of(representative, _TEST)]
        )
    else:
        split = "test" if "test" in settled.values() else _split_of(representative, test_share)
    stays = {index: old for index, old in settled.items() if taught and old != "test"}
    return [stays.get(index, split) for index in range(len(group))]


def _as_first_split(cases: Sequence[Case], groups: Sequence[Sequence[int]], used: Used) -> Splits:
    """Split as release 0.1.0 did, and then leave the near-copies of what teaches out of the test."""
    placed: dict[int, Split] = {}
    for unit in (units := equal_groups(cases)):
        placed.update(dict.fromkeys(unit, _split_of([cases[index] for index in unit], _TEST)))
    splits = _collect(cases, units, placed, replace(used, copies=frozenset()), [])
    leaked = {
        cases[index].key
        for group in groups
        if any(placed[index] != "test" or used.has_taught(cases[index]) for index in group)
        for index in group
    }
    test, notes = [case for case in splits.test if case.key not in leaked], splits.notes
    if left_out := len(splits.test) - len(test):
        notes = [*notes, f"The test leaves out {count(left_out, 'case')} whose near-copy teaches."]
    return replace(splits, test=test, notes=notes, old_test=splits.test)


def _collect(
    cases: Sequence[Case],
    groups: Sequence[Sequence[int]],
    placed: dict[int, Split],
    used: Used,
    notes: list[str],
) -> Splits:
    """Move what has taught out of the test, and say which cases have moved."""
    straddling = sum(case.split not in (None, placed[index]) for index, case in enumerate(cases))
    learned = [
        index
        for group in groups
        if any(used.has_taught(cases[index]) for index in group)
        for index in group
        if placed[index] == "test"
    ]
    final, taught = placed | dict.fromkeys(learned, "train"), len(learned)
    moves = {
        "to an earlier split, to stay with the same input or group, or with a near-copy": straddling,
        "from test to training, because this playbook has learned from them or their near-copies": taught,
    }
    notes = [
        *notes,
        *(f"{count(number, 'case')} moved {where}." for where, number in moves.items() if number),
    ]
    train, validation, test = (
        [case for i, case in enumerate(cases) if final[i] == split] for split in _ORDER
    )
    return Splits(train, validation, test, notes)


def _split_of(unit: Sequence[Case], test_share: float) -> Split:
    named = [case.split for case in unit if case.split]
    return _earliest(named or [_split_by_hash(case, test_share) for case in unit])


def _earliest(splits: Iterable[Split]) -> Split:
    """The earliest split wins, because what was trained on can never be held out."""
    return min(splits, key=_ORDER.index)


def _split_by_hash(case: Case, test_share: float) -> Split:
    """Another share moves cases into the test or out of it, and never between the other two splits."""
    *_, fingerprint = fingerprints(case)
    place, rest = int(fingerprint[:8], 16) / 16**8, _TRAIN + _VALIDATION
    if place >= rest:
        if (place - rest) >= _TEST - test_share:
            return "test"
        return "train" if (place - rest) / (_TEST - test_share) < _TRAIN / rest else "validation"
    within = place / _TRAIN if place < _TRAIN else (place - _TRAIN) / _VALIDATION
    if test_share > _TEST and within >= (1 - test_share) / rest:
        return "test"
    return "train" if place < _TRAIN else "validation"
