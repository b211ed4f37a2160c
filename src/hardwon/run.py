"""A run: an id, one frozen `Config`, models, a budget, a journal and events.

Every loop starts in the same way. `open_playbook` completes its options, it checks its inputs and writes a
`RunPlan`, and only then does `start_run` store or spend anything.
"""

import contextlib
import secrets
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from hardwon.config import DEFAULT_MAX_CALLS, Config
from hardwon.core.agreement import JudgeCheck
from hardwon.core.data import Json, digest
from hardwon.core.errors import BudgetExhausted, CaseFault, HardwonError, InputError, TooManyRefusals
from hardwon.core.redaction import NO_REDACTION, WITHHELD, Redactor
from hardwon.core.text import count
from hardwon.core.usage import NOTHING, Usage
from hardwon.models.estimate import Demand, Estimate
from hardwon.models.model import Model
from hardwon.models.prompts import redacting
from hardwon.models.roles import Roles, open_models
from hardwon.models.user_calls import UserCalls
from hardwon.playbook import KNOWS_NEAR_COPIES, Playbook
from hardwon.playbook.remembered import guarded, trust_own_setup
from hardwon.runs.budget import Budget, Limits
from hardwon.runs.event_log import EventLog
from hardwon.runs.events import CaseShown, Caution, Event, Handler, Notice, Planned, RunEnded, RunStarted
from hardwon.runs.journal import Journal
from hardwon.runs.refusals import Refusals
from hardwon.runs.tracing import Tracing
from hardwon.sandbox.sandbox import Sandbox
from hardwon.store.runs import RunLock, RunStore
from hardwon.user_code import loaded_code, redact_function, redact_spec, stored_name

Result = TypeVar("Result")

_LIMITS = ("max_calls", "max_tokens", "max_cost", "max_time")
_FUNCTIONS = ("agent", "score", "worker", "actor", "critic", "check", "critic_prompt", "retry_prompt")
_ANSWERING = ("ask", "refine", "solve")
"""The commands that work for the user and study nothing. Their models get the text as it is."""


@dataclass(frozen=True)
class RunPlan:
    """What a run is about to do. It is made before anything is spent or stored."""

    roles: Roles = field(default_factory=Roles)
    """The model of each role that the run calls."""
    calls: int = 0
    """About how many model calls it will make."""
    summary: Sequence[str] = ()
    """The plan in words."""
    inputs: Mapping[str, Json] = field(default_factory=dict)
    """By label, what has to stay the same for the run to resume, besides its models and its seed."""
    setup: Mapping[str, Json] = field(default_factory=dict)
    """Its instructions, agent and scorer, from which a resumed run or a playbook takes its defaults."""
    options: Mapping[str, Json] = field(default_factory=dict)
    """What else to store with the run. `Config.earlier` reads it when the run is resumed."""
    details: Mapping[str, Json] = field(default_factory=dict)
    """More fields for `--dry-run --json`."""
    sent_columns: Sequence[str] = ()
    """The columns that a model gets as tools, or in its instructions."""
    dry_run_lines: Sequence[str] = ()
    """Lines that only `--dry-run` prints."""
    example: str = ""
    """One case's input, masked and redacted. It is shown, but not stored."""
    demands: Mapping[str, Demand] = field(default_factory=dict)
    """By role, the size and the number of its calls, from which the cost is estimated."""
    judge: JudgeCheck | None = None
    """If a judge gives its scores, whether that has been checked against people's labels."""

    @property
    def estimate(self) -> Estimate:
        """What its calls are likely to cost."""
        return Estimate.of(self.roles.specs, self.calls, self.demands)

    def with_lessons(self, roles: Iterable[str], tokens: int) -> "RunPlan":
        """Return a plan in which the prompts of these roles also hold so many tokens of lessons."""
        demands = {role: self.demands[role] for role in roles}
        return self.extended(
            demands={
                role: replace(demand, prompt_tokens=demand.prompt_tokens + tokens)
                for role, demand in demands.items()
            }
        )

    def extended(self, *lines: str, inputs: Mapping[str, Json] | None = None, **changes: Any) -> "RunPlan":
        """Return a plan with more lines, inputs, details and demands, and with other fields replaced."""
        changes["details"] = {**self.details, **changes.get("details", {})}
        changes["demands"] = {**self.demands, **changes.get("demands", {})}
        return replace(
            self, summary=[*self.summary, *lines], inputs={**self.inputs, **(inputs or {})}, **changes
        )


class DryRun(Exception):
    """Raised in place of starting a run under `--dry-run`."""

    def __init__(self, plan: RunPlan) -> None:
        self.plan = plan


class Run:
    """What every loop works with."""

    def __init__(self, id: str, config: Config, playbook: Playbook, plan: RunPlan, limits: Limits) -> None:
        self.id = id
        self.config = config
        self.playbook = playbook
        self.setup: dict[str, Json] = {**plan.setup, **plan.roles.setup}
        """Its instructions, agent, models and scorer, as they are stored."""
        self.judge = plan.judge
        """If a judge gives its scores, whether that has been checked against people's labels."""
        self.redact, self.why_withheld = _redactor(config)
        """What redacts all that the run stores or studies; and if it withholds every text, the reason."""
        if not self.why_withheld and (spec := redact_spec(config)):
            self.setup["redact"] = stored_name(spec)  # So that a bare --resume still redacts.
        self.database = playbook.database
        self.store = RunStore(self.database, self.redact)
        self.events = EventLog(self.store, id, _handlers(config, plan.roles), self.redact)
        earlier = (self.store.usage(id), config.resumed.seconds) if config.resumed else (NOTHING, 0.0)
        self.budget = Budget(limits, self.emit, self._save_usage, *earlier)
        self.journal = Journal(
            self.store,
            id,
            playbook.name,
            self.budget,
            self.redact,
            reuse=config.reuse,
            raw=config.command in _ANSWERING,
        )
        self.refusals = Refusals(self.emit)
        self.models: Mapping[str, Model] = {}
        """The model of each role."""
        self.user_calls = UserCalls(config.jobs, self.emit)
        """Waits out the rate limits and outages that the user's own agent or scorer meets."""
        self.status = "running"

    @property
    def usage(self) -> Usage:
        """What the run has spent, over all its attempts."""
        return self.budget.usage

    @property
    def has_unchecked_judge(self) -> bool:
        """Whether its scores come from a judge that has not been checked against people's labels."""
        return self.judge is not None and not self.judge.checked

    def emit(self, event: Event) -> None:
        """Tell those who watch the run what has happened."""
        self.events.emit(event)

    async def once(
        self, identity: Json, work: Callable[[], Awaitable[Json]], *, share: str | None = None
    ) -> Json:
        """Do `work`, unless this run did it before it was stopped. See `Journal.step`."""
        return await self.journal.once(identity, work, share=share)

    @contextlib.contextmanager
    def unredacted(self) -> Iterator[None]:
        """Let an agent and its scorer work on a case as it is. Under redaction, no step inside is stored."""
        with (
            self.journal.saving_nothing() if self.redact else contextlib.nullcontext(),
            redacting(NO_REDACTION),
        ):
            yield

    def jobs(self, role: str) -> int:
        """Return how many calls of a role to make at once. That changes with how its server keeps up."""
        return self.models[role].concurrency

    def finish(self, result: Json, *, status: str = "done") -> None:
        """Store the result. Inside `database.writing()`, it lands together with the run's other writes."""
        self.set_status(status)
        self.store.save_result(self.id, result)

    def set_status(self, status: str) -> None:
        """Store how the run has ended."""
        self.status = status
        self.store.save_status(self.id, status, self.budget.seconds)

    def connect(self, roles: Roles) -> contextlib.AbstractAsyncContextManager[dict[str, Model]]:
        """Open the models of these roles, so that their calls use this run's budget and journal."""
        return open_models(roles, self.config, self.database, self.budget, self.journal, self.emit)

    def _save_usage(self, role: str, usage: Usage) -> None:
        self.store.save_usage(self.id, role, usage, self.budget.seconds)


def open_playbook(config: Config, *, remember: bool | str = True) -> tuple[Config, Playbook]:
    """Open the run's playbook, and complete its options with what is remembered there.

    A resumed run remembers its own setup. For a new run, `remember` chooses: True for the playbook's setup,
    a run's id for that run's, and False for none.
    """
    given = config.given.get("playbook")
    playbook = given if isinstance(given, Playbook) else Playbook.open(config.given.get("state"), given)
    if playbook.snapshot:
        raise InputError("A snapshot holds no runs. Give its path to `evaluate` as `snapshot`.")
    runs = RunStore(playbook.database)
    resumed = runs.find(config.resume, config.command, playbook.name) if config.resume else None
    playbook_setup = guarded(playbook.history().setup(), playbook, config.settings.project)
    if source := resumed.id if resumed else remember if isinstance(remember, str) else None:
        remembered = guarded(runs.setup_of(source), playbook, config.settings.project, source)
    else:
        remembered = playbook_setup if remember else {}
    return replace(config, remembered=remembered, playbook_setup=playbook_setup, resumed=resumed), playbook


def choose_sandbox(config: Config, playbook: Playbook, *hidden: Path) -> Sandbox:
    """Return the sandbox that the options ask for. It hides the state folder and the paths of `hidden`."""
    return Sandbox.choose(
        config.sandbox, config.mount, [*filter(None, [playbook.state]), *hidden], config.env
    )


def stop_if_dry_run(config: Config, plan: RunPlan) -> None:
    """End a dry run here. `start_run` does so too, but a loop may have something to store before that."""
    if config.dry_run:
        _redactor(config)  # A function that cannot be imported is refused now.
        raise DryRun(plan.extended(*_overruns(plan, limits_of(config, plan))))


def finished_result(config: Config, playbook: Playbook, plan: RunPlan, kind: type[Result]) -> Result | None:
    """Return the stored result of the run to resume, if that run has nothing left to do."""
    stop_if_dry_run(config, plan)
    if config.resumed is None or config.resumed.status != "done":
        return None
    _require_resumable(config, playbook, _input_hashes(config, plan))
    return TypeAdapter(kind).validate_python(config.resumed.result)


@contextlib.asynccontextmanager
async def start_run(config: Config, playbook: Playbook, plan: RunPlan) -> AsyncIterator[Run]:
    """Start or resume a run with its models open, and record how it ends."""
    stop_if_dry_run(config, plan)
    inputs, stored_options = _input_hashes(config, plan), _stored_options(config, plan)
    _require_resumable(config, playbook, inputs)
    new_id = f"{time.strftime('%Y%m%d', time.gmtime())}-{secrets.token_hex(5)}"
    limits = limits_of(config, plan)
    run = Run(config.resumed.id if config.resumed else new_id, config, playbook, plan, limits)
    with contextlib.ExitStack() as stack:
        with run.database.writing():
            stack.enter_context(RunLock(run.database, run.id))
            run.store.start(run.id, config.command, playbook.name, inputs, run.setup, stored_options)
        try:
            run.emit(RunStarted(run.id, config.command, config.resumed is not None))
            async with run.connect(plan.roles) as run.models:
                trust_own_setup(run.setup, playbook, config.settings.project)
                _announce(run, plan)
                with redacting(NO_REDACTION if config.command in _ANSWERING else run.redact):
                    yield run
        except BaseException as error:
            _record_failure(run, error)
            raise
        finally:
            await run.events.close(RunEnded(run.status, run.usage, run.budget.seconds))


def _redactor(config: Config) -> tuple[Redactor, str | None]:
    """Return the run's redactor, and if it withholds every text, the reason.

    If a remembered function cannot be loaded, a command that only answers still runs, but stores no text.
    """
    stated = config.stated("redact")
    try:
        return Redactor(redact_function(config)), None
    except InputError as error:
        if stated or config.command not in _ANSWERING:
            raise
        return Redactor(lambda text: text and WITHHELD), str(error)


def _input_hashes(config: Config, plan: RunPlan) -> dict[str, str]:
    models = {f"the {role}'s model": spec.identity_anywhere for role, spec in plan.roles.specs.items()}
    inputs = {**plan.inputs, **models, "--seed": config.seed}
    code = {label: hashed for label, hashed in _code_hashes(config).items() if hashed}
    return {label: digest(value) for label, value in inputs.items()} | code


def _code_hashes(config: Config) -> dict[str, str | None]:
    """Hash the functions that a program passed in. Each version of Python compiles them in its own way."""
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    given = {name: config.given.get(name) for name in _FUNCTIONS}
    return {
        f"the code of `{name}` ({python})": loaded_code(value)
        for name, value in given.items()
        if not isinstance(value, str | None)
    }


def _stored_options(config: Config, plan: RunPlan) -> dict[str, Json]:
    """Return the options to store with the run, so that a bare --resume has the limits of the first try."""
    stored = dict(config.resumed.options) if config.resumed else {KNOWS_NEAR_COPIES: True}
    # After the budget ran out, a limit that is left out is one that the user has lifted.
    afresh = not config.resumed or config.resumed.status == "out of budget"
    stored |= {name: limit for name in _LIMITS if (limit := getattr(config, name)) is not None or afresh}
    return {**stored, "seed": config.seed, **plan.options}


def limits_of(config: Config, plan: RunPlan) -> Limits:
    """Return the limits that a run with this plan has, by the options or by default."""
    calls, tokens, cost, seconds = map(_stored_options(config, plan).get, _LIMITS)
    if calls is None and not all(spec.profile.free for spec in plan.roles.specs.values()):
        calls = DEFAULT_MAX_CALLS
    return Limits(calls, tokens, cost, seconds, config.warn_at)


def _require_resumable(config: Config, playbook: Playbook, inputs: Mapping[str, str]) -> None:
    if (earlier := config.resumed) is None:
        return
    if (earlier.command, earlier.playbook) != (config.command, playbook.name):
        raise InputError(
            f"Run {earlier.id} is a run of `{earlier.command}` on the playbook {earlier.playbook!r}. "
            "Resume it with that command and playbook."
        )
    unknown = _code_hashes(config).keys() - earlier.inputs.keys()
    known = {label: hashed for label, hashed in inputs.items() if label not in unknown}
    if changed := [label for label, hashed in known.items() if hashed != earlier.inputs.get(label)]:
        raise InputError(
            f"Cannot resume run {earlier.id}, because these have changed since it started: "
            f"{', '.join(changed)}. Put them back, or start a new run without --resume."
        )


def _handlers(config: Config, roles: Roles) -> list[Handler]:
    handlers = [Tracing(roles.names_for_tracing())] if config.otel else []
    return [*handlers, *filter(None, [config.on_event])]


def _announce(run: Run, plan: RunPlan) -> None:
    estimate = plan.estimate
    run.emit(Planned(plan.calls, "\n".join([*plan.summary, *estimate.describe()]), estimate.total))
    if plan.example:
        run.emit(CaseShown(plan.example))
    for note in plan.roles.notes():
        run.emit(Notice(note))
    for label, hashed in _code_hashes(run.config).items():
        if (earlier := run.config.resumed) and not (hashed and label in earlier.inputs):
            unknown = f"Hardwon cannot tell whether {label} has changed since the run started."
            run.emit(Caution(f"{unknown} If it has, start a new run, or the results will mix both versions."))
    if run.why_withheld:
        run.emit(Caution(f"This run stores no text, because it cannot redact it. {run.why_withheld}"))
    for flag in run.config.ignored:
        run.emit(Caution(f"{flag} has no effect on `{run.config.command}`."))
    for warning in _overruns(plan, run.budget.limits):
        run.emit(Caution(warning))


def _overruns(plan: RunPlan, limits: Limits) -> Iterator[str]:
    if limits.calls is not None and plan.calls > limits.calls:
        yield f"The plan may not fit the limit of {count(limits.calls, 'call')}. Raise it with --max-calls."
    if limits.cost is not None and plan.estimate.known > limits.cost:
        yield f"The plan may not fit the limit of ${limits.cost:.10g}. Raise it with --max-cost."


def _record_failure(run: Run, error: BaseException) -> None:
    status = "failed" if isinstance(error, Exception) else "interrupted"
    # A resume would only be refused again, so none is advised. It does ask again, for a changed server.
    refused = isinstance(error, CaseFault | TooManyRefusals)
    if isinstance(error, HardwonError) and not refused:
        error.run = run.id
    with contextlib.suppress(HardwonError):  # The store or the redact function may be what failed.
        run.set_status("out of budget" if isinstance(error, BudgetExhausted) else status)
        if refused:
            run.journal.forget_refusals()
        if isinstance(error, HardwonError):
            run.store.save_event(run.id, "error", run.redact(str(error)))
