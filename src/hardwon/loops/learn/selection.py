"""Validation cases choose among the candidates. These rules are cheap, because they make no claim."""

import math
from collections.abc import Awaitable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean, pvariance

from rapidfuzz import fuzz

from hardwon.cases.case import Case
from hardwon.core.data import words_of
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import Comparison
from hardwon.loops.learn.credit import gains_by_delta, touched_by, with_counts
from hardwon.loops.learn.guards import HARMFUL
from hardwon.loops.learn.refused import screened, withdraw_bystanders
from hardwon.loops.learn.result import CandidateScore
from hardwon.loops.learn.strategy import Training
from hardwon.playbook import Delta
from hardwon.runs.events import Notice

_MOST_SUSPECTS = 6
"""How many deltas are tried for harm, one at a time, in a whole run."""

RECENT = 16
"""The fewest training scores that can show a strategy to be trailing."""

FIRST_ROUND = 20
_SCREENED = 3
FINALISTS = 3
_PLUS = " + "
_EQUAL = 0.25
"""Candidates whose summed scores differ by less than this are equals."""
_CLEAR = 1.5
"""The lead that ends a contest, in standard errors."""

_WEAK_TEACHER = (
    "The worked examples help, and this teacher is too small to beat them, so it writes no lessons. Give a "
    "large one with --teacher, or insist with --strategies lessons,examples."
)
_WEAK_STUDENT = (
    "The worked examples help, and a model this small follows them better than rules, so no lessons are "
    "written. To try those too, give --strategies lessons,examples,instructions."
)


@dataclass(frozen=True)
class _Entry:
    """A candidate in the contest, with its result on the largest sample that it has had."""

    candidate: Candidate
    parts: frozenset[int]
    """The strategies whose work it holds."""
    result: Comparison
    prompt_tokens: int


class Selection:
    """The contest between the candidates, alone and combined."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._tried: set[str] = set()
        self._dropped: list[str] = []
        self._early: Comparison | None = None
        self._entries: dict[str, _Entry] = {}
        self._has_had_a_round = False
        self.leader: Candidate | None = None
        """The candidate that is ahead so far, for a run whose budget ends before its test does."""

    async def choose(self, entrants: Sequence[Sequence[Candidate]], cases: Sequence[Case]) -> None:
        """Make the best candidate the `leader`, less its harmful deltas. If none gains, the playbook leads.

        `entrants` has each strategy's candidate and its variants. The samples grow, and those that are behind
        drop out. Variants and combinations enter only once the leader has left a case to gain.
        """
        training = self._training
        training.enter("validation")
        training.note_use("learning", cases if entrants else ())
        if not entrants or not cases:
            self.leader = combine([forms[0] for forms in entrants]) if entrants else training.current
            self.leader = await screened(training, self.leader)
            return
        left, complete = [(forms[0], frozenset([part])) for part, forms in enumerate(entrants)], False
        for sample in _rounds(cases):
            entries = await self._score(left, sample)
            if not complete and not any(_is_perfect(entry) for entry in entries):
                variants = [
                    (form, frozenset([part])) for part, forms in enumerate(entrants) for form in forms[1:]
                ]
                entries += await self._score(variants, sample)
                entries += await self._score(self._combinations(), sample)
                complete = True
            if not entries:
                self.leader, self._has_had_a_round = training.current, True
                return
            best = _best(entries)
            self.leader, self._has_had_a_round = self._if_it_gains(best), True
            self._tell(entries)
            close = [
                entry
                for entry in entries
                if entry is not best and not _clearly_behind(entry.result, best.result)
            ]
            close.sort(key=lambda entry: (-sum(entry.result.gains), entry.prompt_tokens))
            left = [(entry.candidate, entry.parts) for entry in [best, *close[: FINALISTS - 1]]]
            if len(left) == 1 and best.result.verdict == "better" and (complete or len(entrants) == 1):
                break
        self.leader = self._if_it_gains(await self._break_tie(entries) or best)

    def standings(self, chosen: Candidate, cases: Sequence[Case]) -> list[CandidateScore]:
        """Return how the current playbook and each candidate did. `cases` serve to measure their prompts."""
        training, entries = self._training, self._entries.values()
        longest = max((entry.result.pairs for entry in entries), key=len, default=())
        before = fmean(pair.before.score for pair in longest) if longest else None
        size = training.evaluator.prompt_tokens(training.current, cases)
        scores = [CandidateScore(training.current.name, before, len(longest), size, not chosen.changed, {})]
        for entry in entries:
            pairs, is_chosen = entry.result.pairs, entry.candidate.name == chosen.name and chosen.changed
            score = fmean(pair.after.score for pair in pairs)
            added = self._added_by_each_part(entry)
            scores.append(
                CandidateScore(entry.candidate.name, score, len(pairs), entry.prompt_tokens, is_chosen, added)
            )
        if chosen.changed and chosen.name not in self._entries:
            scores.append(
                CandidateScore(
                    chosen.name, None, 0, training.evaluator.prompt_tokens(chosen, cases), True, {}
                )
            )
        return scores

    async def is_proven(self, candidate: Candidate, cases: Sequence[Case]) -> bool:
        """Return whether the worked examples already gain clearly on the first validation cases."""
        gains = (await self._early_result(candidate, cases)).gains if candidate.changed else []
        if proven := _clearly_negative([-gain for gain in gains]):
            self.leader = candidate
            weak_teacher = self._training.is_weak("generator")
            self._training.run.emit(Notice(_WEAK_TEACHER if weak_teacher else _WEAK_STUDENT))
        return proven

    def best_so_far(self) -> Candidate | None:
        """Return the winner, or the candidate that was ahead when the contest was cut short, if any."""
        if self._has_had_a_round or not self._entries:
            return self.leader
        return self._if_it_gains(_best(list(self._entries.values())))

    async def leads(self, rival: Candidate, cases: Sequence[Case], *, recent_scores: Sequence[float]) -> bool:
        """Return whether a rival clearly beats the recent training scores, and has gained twice as much."""
        if len(pairs := (await self._early_result(rival, cases)).pairs) < RECENT:
            return False
        scores = [pair.after.score for pair in pairs]
        before, own, theirs = fmean(pair.before.score for pair in pairs), fmean(scores), fmean(recent_scores)
        error = math.sqrt(sum(pvariance(sample) / len(sample) for sample in (scores, recent_scores)))
        if ahead := own - theirs > max(_CLEAR * error, theirs - before) and own > before:
            self.leader = rival
            standing = f"the roles' lessons score {theirs:.0%}, and the {rival.name} {own:.0%}"
            self._training.run.emit(Notice(f"Training ends early: {standing}."))
        return ahead

    def _if_it_gains(self, entry: _Entry) -> Candidate:
        gains = sum(entry.result.gains) >= 0
        return with_counts(entry.candidate, entry.result) if gains else self._training.current

    async def _early_result(self, candidate: Candidate, cases: Sequence[Case]) -> Comparison:
        """Score a candidate during training. The contest starts on the same cases, and reuses the scores."""
        self._training.enter("validation")
        self._training.note_use("learning", cases)
        if self._early is None:
            result = await self._compare(candidate, sample := next(_rounds(cases)))
            _, self._early = await self._without_refused_examples(candidate, result, sample)
        self._training.enter("training")
        return self._early

    async def _score(
        self, candidates: Sequence[tuple[Candidate, frozenset[int]]], cases: Sequence[Case]
    ) -> list[_Entry]:
        """Return the entries of those candidates that still change something and do no clear harm."""
        entries = []
        for candidate, parts in candidates:
            pruned, result = await self._without_harmful_deltas(candidate.without(*self._dropped), cases)
            entry = _Entry(pruned, parts, result, self._training.evaluator.prompt_tokens(pruned, cases))
            self._entries[pruned.name] = entry
            if _clearly_negative(result.gains):
                self._bar(entry)
            elif pruned.changed:
                entries.append(entry)
        return entries

    async def _break_tie(self, entries: Sequence[_Entry]) -> _Entry | None:
        """Among equals, prefer what still fixes more of the training failures, and only then the shorter.

        A few validation cases may hold none of a rare kind that training did. Worked examples would
        just repeat those cases' answers, so this is for written text only.
        """
        equals, failures = _equals(entries), list(self._training.failures)
        deltas = (delta for entry in equals for delta in entry.candidate.draft.deltas.values())
        if len(equals) < 2 or not failures or any(delta.after.example for delta in deltas):
            return None
        attempts = [(entry.candidate, failure) for failure in failures for entry in equals]
        answers = await self._training.answer(attempts, "equal candidates on the training failures")
        totals = [
            sum(answer.score for answer in answers[place :: len(equals)]) for place in range(len(equals))
        ]
        return _best(
            [entry for entry, total in zip(equals, totals, strict=True) if total > max(totals) - _EQUAL]
        )

    def _combinations(self) -> list[tuple[Candidate, frozenset[int]]]:
        """Return the best forms of all strategies together, and together but for one."""
        usable = [
            e for e in self._entries.values() if e.candidate.changed and not _clearly_negative(e.result.gains)
        ]
        parts = sorted({part for entry in usable for part in entry.parts})
        best = {part: self._best_form(part, usable).candidate for part in parts}
        groups = [
            group for size in (len(parts) - 1, len(parts)) if size > 1 for group in combinations(parts, size)
        ]
        return [(combine([best[part] for part in group]), frozenset(group)) for group in groups]

    def _best_form(self, part: int, entries: Sequence[_Entry]) -> _Entry:
        forms = [entry for entry in entries if entry.parts == {part}]
        most = max(len(entry.result.pairs) for entry in forms)
        return _best([entry for entry in forms if len(entry.result.pairs) == most])

    def _added_by_each_part(self, entry: _Entry) -> dict[str, float]:
        """Compare a candidate with itself without each part, on the cases that both have had."""
        names, added = entry.candidate.name.split(_PLUS), {}
        for name in names:
            rest = self._entries.get(_PLUS.join(other for other in names if other != name))
            if rest or len(names) == 1:
                others = rest.result.gains if rest else [0.0] * len(entry.result.pairs)
                added[name] = fmean(
                    own - other for own, other in zip(entry.result.gains, others, strict=False)
                )
        return added

    def _compare(self, candidate: Candidate, cases: Sequence[Case]) -> Awaitable[Comparison]:
        phase = f"validation of {candidate.name}"
        return self._training.evaluator.compare(self._training.current, candidate, cases, phase)

    def _bar(self, loser: _Entry) -> None:
        """What a strategy wrote is not proposed again if it clearly loses by itself."""
        for delta in loser.candidate.draft.deltas.values() if len(loser.parts) == 1 else ():
            if not delta.after.example_only:  # A right answer is not made wrong by its company.
                self._training.guards.bar(delta, HARMFUL)

    async def _without_refused_examples(
        self, candidate: Candidate, result: Comparison, cases: Sequence[Case]
    ) -> tuple[Candidate, Comparison]:
        """Score a candidate again if `result` has shown that it holds an example which a provider refuses."""
        if (lighter := await screened(self._training, candidate)) is candidate:
            return candidate, result
        again = await self._compare(lighter, cases)
        withdraw_bystanders(self._training, result, again)
        return lighter, again

    async def _without_harmful_deltas(
        self, candidate: Candidate, cases: Sequence[Case]
    ) -> tuple[Candidate, Comparison]:
        """Try the candidate without each suspect delta, and drop a delta when the score rises without it."""
        candidate = await screened(self._training, candidate)
        result = await self._compare(candidate, cases)
        candidate, result = await self._without_refused_examples(candidate, result, cases)
        while len(self._tried) < _MOST_SUSPECTS and (suspect := self._worst_suspect(candidate, result)):
            self._tried.add(suspect.id)
            touched = [pair for pair in result.pairs if touched_by(pair, suspect)]
            worst = sorted(touched, key=lambda pair: (pair.gain, pair.after.score))[:_SCREENED]
            lighter = candidate.without(suspect.id)
            # The smallest sample clears most suspects. The last is all cases, since a removal shifts recall.
            for pairs in (worst, touched, result.pairs):
                sample, phase = [pair.case for pair in pairs], "validation without a suspect lesson"
                episodes = await self._training.evaluator.run(lighter, sample, phase)
                known = [
                    (pair, new) for pair, new in zip(pairs, episodes, strict=True) if not pair.before.refused
                ]
                if sum(new.score for _, new in known) <= sum(pair.after.score for pair, _ in known):
                    break
            else:
                self._training.guards.bar(suspect, HARMFUL)
                self._dropped.append(suspect.id)
                candidate, result = lighter, await self._compare(lighter, cases)
        return candidate, result

    def _worst_suspect(self, candidate: Candidate, result: Comparison) -> Delta | None:
        """Return a delta that was in the prompt when cases got worse, if its gains do not outweigh that."""
        deltas, harm = candidate.draft.deltas, {}
        for id, gains in gains_by_delta(candidate, result).items():
            if id not in self._tried and min(gains) < 0:
                # Where a lesson is there for every case, the others' gains can hide its harm.
                everywhere = len(gains) == len(result.pairs) and not deltas[id].after.example_only
                harm[id] = -sum(gain for gain in gains if gain < 0 or not everywhere)
        # Lessons that every case gets are equally suspect, so the one worded most like the losses is first.
        losses = words_of([[pair.after.input, pair.after.output] for pair in result.pairs if pair.gain < 0])[
            :2000
        ]

        def suspicion(id: str) -> tuple[float, bool, float]:
            return harm[id], deltas[id].after.always, fuzz.token_set_ratio(deltas[id].after.tactic, losses)

        worst = max(harm, key=suspicion, default=None)
        return deltas[worst] if worst and harm[worst] >= 0 else None

    def _tell(self, entries: Sequence[_Entry]) -> None:
        pairs = entries[0].result.pairs
        scores = [
            f"{fmean(pair.after.score for pair in entry.result.pairs):.0%} with {entry.candidate.name}"
            for entry in entries
        ]
        before = fmean(pair.before.score for pair in pairs)
        self._training.run.emit(
            Notice(f"On {len(pairs)} validation cases: {before:.0%} before, {', '.join(scores)}.")
        )


def combine(candidates: Sequence[Candidate]) -> Candidate:
    """Return candidates as one. A worked example that two of them hold is shown once."""
    merged, *others = [candidate for candidate in candidates if candidate.changed] or candidates[:1]
    for other in others:
        holders = {
            repr(delta.after.example): delta.after
            for delta in merged.draft.deltas.values()
            if delta.after.example
        }
        deltas = []
        for delta in other.draft.deltas.values():
            holder = holders.get(repr(delta.after.example))
            if holder and holder.recall == "all":  # It is given anyway, so the example goes its own way.
                deltas += [Delta(None, replace(holder, example=None)), delta]
            elif holder is None:
                deltas.append(delta)
        merged = replace(merged.apply(deltas), name=merged.name + _PLUS + other.name)
    return merged


def _best(entries: Sequence[_Entry]) -> _Entry:
    """Among equals the shorter prompt wins, since the user pays for it on every call."""
    return min(_equals(entries), key=lambda entry: entry.prompt_tokens)


def _equals(entries: Sequence[_Entry]) -> list[_Entry]:
    top = max(sum(entry.result.gains) for entry in entries)
    return [entry for entry in entries if sum(entry.result.gains) > top - _EQUAL]


def _is_perfect(entry: _Entry) -> bool:
    return all(pair.after.passed or pair.before.refused for pair in entry.result.pairs)


def _rounds(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    """Yield ever larger samples. Each holds the last, whose scores are reused."""
    size = FIRST_ROUND
    while size * 1.25 < len(cases):
        yield cases[:size]
        size *= 2
    if cases:
        yield cases


def _clearly_behind(result: Comparison, leader: Comparison) -> bool:
    return _clearly_negative([own - best for own, best in zip(result.gains, leader.gains, strict=True)])


def _clearly_negative(differences: Sequence[float]) -> bool:
    return sum(differences) < -_CLEAR * math.hypot(*differences)
