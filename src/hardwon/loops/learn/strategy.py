"""What a way to learn has to do, and what it gets to work with."""

import itertools
from collections import deque
from collections.abc import Awaitable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import ClassVar

from hardwon.cases.case import Case
from hardwon.config import Config
from hardwon.core.data import Json, as_text, digest, input_key, is_chat, words_of
from hardwon.core.episode import Episode
from hardwon.core.images import without_images
from hardwon.core.lesson import FOLLOW_EXAMPLE, Recall, lesson_id
from hardwon.core.masking import mask, mask_data
from hardwon.core.templates import values_for
from hardwon.core.text import estimate_tokens, one_line
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.delivery import placeholders
from hardwon.evaluation.evaluator import Evaluator
from hardwon.evaluation.taught import hashes_to_remember
from hardwon.loops.learn.evidence import PromptLimits
from hardwon.loops.learn.guards import Guards, tidy
from hardwon.models.messages import Prompt, Turn
from hardwon.playbook import Delta, Draft, Example, Lesson, Purpose, RecallSettings, Rejection, Review
from hardwon.run import Run
from hardwon.runs.events import Notice, StepSkipped

_MOST_SUSPECTS = 3
LARGEST_EXAMPLE = RecallSettings.tokens * 3 // 4
LEARNED_TOKENS = 400
"""About how many tokens of lessons and examples the agent's prompt holds, on average over a run."""
_PASSES_KEPT, _FAILURES_KEPT = 200, 40
_MOST_CUES, _LONGEST_CUE = 5, 200


class Strategy:
    """One way to make a candidate from training episodes. Subclass it, and give it to `learn`.

    Each strategy's candidate competes on the validation cases, and only the winner is tested.
    """

    name: ClassVar[str]
    """What the log and the result call its candidate."""
    roles: ClassVar[Sequence[str]] = ()
    """The roles whose models it calls through `Training.ask`. Each is planned one call a batch."""
    needs_episodes: ClassVar[bool] = True
    """Whether the agent has to answer the training cases. If no strategy needs that, none is answered."""

    async def improve(self, candidate: Candidate, batch: "Batch", training: "Training") -> Candidate:
        """Return the candidate, changed by what one batch of failures teaches.

        The first call gets the playbook as it is, and each later one what the call before returned.
        """
        raise NotImplementedError

    def variants(self, candidate: Candidate, training: "Training") -> list[Candidate]:
        """Return other forms of the finished candidate, each with a name of its own, that should compete."""
        return []

    def continues(self, delta: Delta, training: "Training") -> bool:
        """Return whether to start with a delta that an earlier run left waiting."""
        return False


@dataclass(frozen=True)
class Batch:
    """Failures to learn from, and the episodes that passed meanwhile."""

    failures: list[Episode]
    """The episodes that scored less than 1."""
    passes: list[Episode]
    """The others."""
    with_passes: bool = True
    """Whether a role's prompt may show passes, of this batch or of earlier ones."""

    def passed_with(self, lesson_id: str) -> int:
        """Return how many episodes passed with this lesson in their prompt."""
        return sum(lesson_id in episode.lessons for episode in self.passes)

    def failed_with(self, lesson_id: str) -> int:
        """Return how many episodes failed with this lesson in their prompt."""
        return sum(lesson_id in episode.lessons for episode in self.failures)

    def suspects(self, draft: Draft) -> list[Lesson]:
        """Return the few lessons that were recalled for more failures than passes, worst first."""
        recalled = dict.fromkeys(id for episode in self.failures for id in episode.lessons)
        excess = {id: self.failed_with(id) - self.passed_with(id) for id in recalled}
        worst = sorted((id for id in excess if excess[id] > 0), key=lambda id: -excess[id])
        return [lesson for id in worst if (lesson := draft.get(id))][:_MOST_SUSPECTS]


class Training:
    """What the strategies of one `learn` run share."""

    def __init__(
        self,
        run: Run,
        evaluator: Evaluator | None,
        strategies: Sequence[Strategy],
        playbook: Draft,
        cases: Sequence[Case] = (),
    ) -> None:
        self.run = run
        """The run, with its models and its options."""
        self.strategies = strategies
        self.current = Candidate(draft=playbook)
        """The playbook as it was when the run started."""
        self.in_use = self.current
        """The candidate with which the agent answers the training cases."""
        self.cases = cases
        """The training cases."""
        self.history = run.playbook.history(run.id)
        self.reviews: list[Review] = []
        self.skipped = 0
        self.calls = {"training": 0, **({} if self.from_records else {"validation": 0}), "test": 0}
        self.phase = "training"
        self.scores: list[float] = []
        """The scores of the training cases."""
        self.passes: deque[Episode] = deque(maxlen=_PASSES_KEPT)
        """The latest training episodes that passed."""
        self.failures: deque[Episode] = deque(maxlen=_FAILURES_KEPT)
        """The latest that failed."""
        self.oversized_examples = 0
        self._evaluator = evaluator
        self._cases_by_episode: dict[int, tuple[Episode, Case]] = {}
        self._cases_by_columns: dict[tuple[str, ...], Case] = {}
        self._notes: set[str] = set()
        self._serial = itertools.count()  # With the run's id it makes lesson ids that a resumed run repeats.
        start = run.journal.remember("start", self._read_history)
        self.carried = [Delta.from_json(delta) for delta in start["carried"]]
        self.carried_from: str | None = start["carried_from"]
        self.earlier_reviews = [Review(**review) for review in start["reviews"]]
        self.guards = Guards(
            [Rejection(**fields) for fields in start["rejections"]], _scope(run.setup), run.emit
        )

    @property
    def evaluator(self) -> Evaluator:
        """The run's evaluator."""
        assert self._evaluator is not None, "There is no agent to run in `learn --from` without --validate."
        return self._evaluator

    @property
    def has_an_agent(self) -> bool:
        """Whether there is an agent to run, as there is except in `learn --from` without `--validate`."""
        return self._evaluator is not None

    @property
    def from_records(self) -> bool:
        """Whether the run learns with `--from`, and so has no training cases."""
        return self.run.config.from_ is not None

    @property
    def instructions(self) -> str:
        """The agent's instructions."""
        return self.run.setup.get("instructions") or ""

    @property
    def placeholders(self) -> list[str]:
        """What the cases' columns fill in the instructions, and an edit has to keep."""
        return placeholders(self.instructions, list(self._cases_by_columns.values()))

    @property
    def with_examples(self) -> bool:
        """Whether lessons may carry worked examples."""
        wanted = any(strategy.name == "examples" for strategy in self.strategies)
        return wanted and self.run.config.examples != "none"

    @property
    def tries_lessons(self) -> bool:
        """Whether lessons are tried on training cases. A weak teacher could not use the results."""
        return not self.from_records and self.run.models["generator"].profile.strong

    def is_weak(self, role: str) -> bool:
        """Return whether a model plays this role, and is known not to be a strong one."""
        return role in self.run.models and not self.run.models[role].profile.strong

    def prompt_limits(self, role: str) -> PromptLimits:
        """Return how much evidence a role's prompt holds."""
        return PromptLimits.of(self.run.models[role].profile)

    def note_once(self, text: str) -> None:
        """Tell the user something, unless this run has done so."""
        if text not in self._notes:
            self._notes.add(text)
            self.run.emit(Notice(text))

    def skip(self, reason: str) -> None:
        """Count a step that has taught nothing, and tell the user why."""
        self.skipped += 1
        self.run.emit(StepSkipped(reason))

    def remember_cases(self, episodes: Sequence[Episode], cases: Sequence[Case]) -> None:
        """Note which case each episode came from, since an episode holds it only redacted."""
        self._cases_by_episode |= {
            id(episode): (episode, case) for episode, case in zip(episodes, cases, strict=True)
        }
        self._cases_by_columns |= {tuple(case.columns): case for case in cases}

    def case_of(self, episode: Episode) -> Case:
        """Return the case that an episode came from, unredacted."""
        return self._cases_by_episode.get(id(episode), (episode, Case(episode.input)))[1]

    def filled_in(self, episode: Episode) -> Json:
        """Return what an episode's case puts into the instructions besides its input."""
        case = self.case_of(episode)
        values = values_for(self.instructions, case.columns)
        return {name: value for name, value in values.items() if name in case.extra}

    def as_shown(self, episode: Episode) -> Episode:
        """Return an episode whose input also holds what is `filled_in`, since a prompt shows both."""
        values = self.filled_in(episode)
        return replace(episode, input={"input": episode.input, "filled": values}) if values else episode

    def answer(self, attempts: Sequence[tuple[Candidate, Episode]], phase: str) -> Awaitable[list[Episode]]:
        """Have the agent answer the case of each training episode again, each with its own candidate."""
        again = [(candidate, self._cases_by_episode[id(episode)][1]) for candidate, episode in attempts]
        return self.evaluator.run_each(again, phase)

    def add_lesson(self, candidate: Candidate, tactic: str, *, always: bool = False) -> Candidate:
        """Return the candidate with one more lesson, unless a guard refuses it. `always` makes it general."""
        lesson = replace(self.written_lesson(tactic, "strategies", always, [], None), always=always)
        return replace(candidate, draft=self.guards.admit([Delta(None, lesson)], candidate.draft))

    async def ask(self, role: str, instructions: str, text: str) -> str:
        """Return the reply of a model that plays one of the strategy's `roles`, within the run's budget."""
        return await self.run.models[role].text(Prompt(instructions, (Turn("user", self.run.redact(text)),)))

    async def try_out(self, candidate: Candidate, cases: Sequence[Case]) -> list[Episode]:
        """Have the agent answer some of the training `cases` with a candidate, and return the episodes.

        The score of an episode that is `refused` says nothing about the candidate.
        """
        self.note_use("learning", cases)
        return await self.evaluator.run(candidate, cases, f"trial of the {candidate.name}")

    def written_lesson(
        self, tactic: str, section: str, general: bool, taught_by: Sequence[Episode], stage: str | None
    ) -> Lesson:
        """Make a lesson that is given for every input while all fit, and else found by its cases."""
        config, source = self.run.config, next(iter(taught_by), None)
        # A run that 0.1.0 started goes on as it began, so that its answers can be reused.
        by_relevance = config.recall == "relevant" or started_by_0_1(config)
        lesson = self.new_lesson(tactic, section, general and by_relevance, source)
        cues = {"cases": [input_key(episode.input) for episode in taught_by]} if taught_by else {}
        if taught_by and config.examples != "none" and not started_by_0_1(config):
            cues["when"] = [
                one_line(mask(words_of(episode.input)), _LONGEST_CUE) for episode in taught_by[:_MOST_CUES]
            ]
        # A worked example ends in the final answer, which only the last stage gives.
        example = lesson.example if not source or not source.stages or stage == source.stages[-1] else None
        recall: Recall = "relevant" if by_relevance else "all"
        return replace(
            lesson, example=example, provenance={**lesson.provenance, **cues}, stage=stage, recall=recall
        )

    def new_lesson(self, tactic: str, section: str, always: bool, source: Case | Episode | None) -> Lesson:
        """Make a lesson. Code attaches the worked example of its `source`, so no model can invent one."""
        if source:
            self.guards.note_answer(
                getattr(source, "output", None) if source.expected is None else source.expected
            )
        generator = self.run.models.get("generator")
        provenance = {"source": "learn", "run": self.run.id, "model": generator and str(generator.spec)}
        return Lesson(
            lesson_id(f"{self.run.id}/{next(self._serial)}"),
            tidy(tactic if tactic == FOLLOW_EXAMPLE else self.run.redact(tactic)),
            section,
            always=always,
            example=self._example(source) if source and self.with_examples else None,
            provenance=provenance | ({"case": input_key(source.input)} if source else {}),
        )

    def shuffled(self, cases: Sequence[Case], epoch: int = 0) -> list[Case]:
        """Return cases in this run's order."""
        return shuffled(cases, self.run.config, epoch)

    def note_use(self, purpose: Purpose, cases: Sequence[Case]) -> None:
        """Record the use of cases. Do so first, so that a run that is killed in the middle still counts."""
        self.history.save_case_uses(purpose, hashes_to_remember(self.run.config, cases))

    def enter(self, phase: str) -> None:
        """Count the calls of the phase that ends, and start another."""
        # The count is journalled, because a resumed run starts with the calls of all its phases spent.
        self.count_calls(self.run.journal.remember(self.phase, lambda: self.run.usage.calls))
        self.phase = phase

    def count_calls(self, so_far: int) -> None:
        """Give the current phase the calls that no phase has yet."""
        self.calls[self.phase] += so_far - sum(self.calls.values())

    def _example(self, source: Case | Episode) -> Example | None:
        # An answer is shown whole or not at all: a masked or clipped one would teach just that.
        if source.expected is None or mask_data(source.expected) != source.expected:
            return None
        shown = source.input
        if is_chat(shown):  # An example is given without its system text, which is usually every case's.
            shown = [
                turn
                for turn in shown
                if isinstance(turn, dict) and turn["role"] not in ("system", "developer")
            ]
        example = Example(mask_data(shown), source.expected)
        if (
            estimate_tokens(as_text(without_images(example.input)) + as_text(example.output))
            <= LARGEST_EXAMPLE
        ):
            return example
        self.oversized_examples += 1
        self.note_once(
            f"A case of more than {LARGEST_EXAMPLE} tokens gives no worked example, and some are that long."
        )
        return None

    def _read_history(self) -> Json:
        # A draft from `learn --from` belongs to no agent, and only the next such run builds on it.
        agent = None if self.from_records else _agent_of(self.run.setup)
        waiting = [draft for draft in self.history.waiting_drafts() if _agent_of(draft.setup) == agent][-1:]
        deltas = waiting[0].deltas if waiting else ()
        # A draft of which this run would try only a part stays waiting, whole.
        if not all(any(strategy.continues(delta, self) for strategy in self.strategies) for delta in deltas):
            waiting, deltas = [], ()
        redact = self.run.redact  # Earlier runs may have had no redaction.
        return {
            "carried": [redact.delta(delta).to_json() for delta in deltas],
            "carried_from": waiting[0].run if waiting else None,
            "rejections": [
                asdict(replace(old, tactic=redact(old.tactic)))
                for old in self.history.rejections()
                if old.key
            ],
            "reviews": [redact.record(asdict(review)) for review in self.history.reviews()],
        }


def shuffled(cases: Sequence[Case], config: Config, epoch: int = 0) -> list[Case]:
    """Return cases in an order that the seed fixes, since files are often sorted by answer."""
    return sorted(cases, key=lambda case: digest(config.seed or 0, epoch, case.key))


def learns_by_default(config: Config) -> bool:
    """Return whether the user allows worked examples, and has not said how the run should learn."""
    stated = config.strategies or config.epochs > 1 or config.online or config.examples in ("none", "only")
    return not (stated or started_by_0_1(config))


def started_by_0_1(config: Config) -> bool:
    """Return whether the run is resumed, and was started by release 0.1.0."""
    return config.resumed is not None and "strategies" not in config.earlier("method", {})


def _agent_of(setup: dict[str, Json]) -> Json:
    """Return what two runs have to share for one to build on the other's draft."""
    return [setup.get(name) for name in ("instructions", "agent")] if setup.keys() - {"tested_with"} else None


def _scope(setup: dict[str, Json]) -> str:
    """Return a hash of the setup under which a rejection holds."""
    names = [
        "instructions",
        "agent",
        "model",
        "roles",
        "score",
        *(name for name in ("recall", "teacher", "judge") if setup.get(name)),
    ]
    return digest([setup.get(name) for name in names])
