"""The table of all options. The flags, `hardwon.toml`, the environment and the keywords all come from it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, overload

from hardwon.core import values
from hardwon.core.data import Json
from hardwon.core.errors import InputError

Value = TypeVar("Value")

PLAIN_SCORERS = ("exact", "any", "contains", "number", "json", "json-ordered", "assert")
"""The scorers that neither run a program nor call a model, and so need no trust."""
DEFAULT_MAX_CALLS = 5000
"""The limit on a run's calls when any of its models may cost money."""
TEACHERS_BATCH = 32
"""The default of `--batch-size` with a teacher."""


class Unstated(int):
    """A default that a function's signature shows, and that can be told from the same number given."""


def _always(value: Any) -> bool:
    return True


def _never(value: Any) -> bool:
    return False


@dataclass(eq=False)
class Option(Generic[Value]):
    """One row of the table. Read from a `Config`, it gives the option's value for that run."""

    metavar: str | tuple[str, ...] | None
    """What the flag takes: a placeholder, a tuple of choices, or None for a switch."""
    help: str | Mapping[str, str]
    """What it does, perhaps by command."""
    parse: Callable[[Any], Any] = values.anything
    default: Any = None
    shown_default: str = ""
    """How the help describes a default that depends on other things."""
    flag: str | None = ""
    """The flag, where it is not `--NAME`. It is None for an option that only Python and settings have."""
    repeats: bool = False
    setting: Callable[[Any], bool] | None = None
    """Set if `hardwon.toml` and the environment can give it. It says which values need `hardwon trust`."""
    remembered: bool = False
    """Whether a playbook, or a run that is resumed, supplies it."""
    takes_objects: bool = False
    """Whether a Python caller may give an object where the others give text."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.flag = f"--{name.strip('_').replace('_', '-')}" if self.flag == "" else self.flag

    @overload
    def __get__(self, options: None, owner: type) -> Self: ...
    @overload
    def __get__(self, options: "Options", owner: type) -> Value: ...
    def __get__(self, options: "Options | None", owner: type) -> Any:
        # Each is looked up when it is needed, so an untrusted setting that is not used stops nothing.
        return self if options is None else vars(options).setdefault(self.name, options.value_of(self))

    def checked(self, value: object, source: str | None = None) -> Any:
        """Return the parsed value, or refuse it. `source` says where it came from; by default, the flag."""
        try:
            if isinstance(self.metavar, tuple) and value not in self.metavar:
                raise ValueError(f"{', '.join(self.metavar[:-1])} or {self.metavar[-1]}")
            return self.parse(value)
        except ValueError as error:
            raise InputError(f"{source or self.flag or self.name} must be {error}, not {value!r}.") from None


_SPEC: dict[str, Any] = {"parse": values.text, "setting": _always, "takes_objects": True}
_SEVERAL: dict[str, Any] = {"parse": values.several, "default": (), "repeats": True}
_TIMEOUT = 600.0


class Options(ABC):
    """Every option, as an attribute. `Config` gives them their values."""

    @abstractmethod
    def value_of(self, option: Option[Any]) -> Any:
        """Return the value that an option has."""

    # The agent
    instructions = Option[str](
        "TEXT",
        "Text, @FILE, or - for stdin.",
        values.text,
        "",
        setting=lambda text: text.startswith("@"),
        remembered=True,
    )
    agent = Option[Any](
        "SPEC",
        "py:MODULE:NAME, cmd:COMMAND, acp:COMMAND, graph:FILE, claude-code, codex or gemini-cli.",
        shown_default="the model",
        remembered=True,
        **_SPEC,
    )
    lessons = Option[bool](None, "Give the agent no lessons.", default=True, flag="--no-playbook")
    sandbox = Option[str | None](
        "KIND", "bubblewrap, none, or a command prefix.", values.text, None, "bubblewrap", setting=_always
    )
    mount = Option[tuple[str, ...]]("PATH", "One more path that the sandbox may read.", **_SEVERAL)
    env = Option[tuple[str, ...]]("NAME", "One more environment variable that the sandbox gets.", **_SEVERAL)

    # Cases and scores
    score = Option[Any](
        "SPEC",
        defaultdict(
            lambda: f"{', '.join(PLAIN_SCORERS)}, check, judge:RUBRIC, py:MODULE:NAME or cmd:COMMAND.",
            calibrate="The judge, as judge:RUBRIC or judge:@FILE.",
        ),
        values.text,
        setting=lambda spec: spec not in PLAIN_SCORERS,
        remembered=True,
        takes_objects=True,
    )
    input = Option[tuple[str, ...]]("COLUMN", "The input. Repeat it to give an object.", **_SEVERAL)
    expected = Option[str | None]("COLUMN", "The expected answer.")
    group = Option[str | None]("COLUMN", "Keep a customer or conversation in one split.")
    sheet = Option[str | None]("NAME", "The sheet of an xlsx file.")
    encoding = Option[str | None](
        "NAME", "The encoding of the files that you name.", shown_default="detected"
    )
    reuse = Option[bool](
        None, "Reuse earlier runs' answers where nothing changed.", default=True, flag="--reuse/--no-reuse"
    )
    repeats = Option[int](
        "N", "Answer each test case this many times, and average the scores.", values.whole_number(1, 100), 1
    )
    redact = Option[Any](
        "py:MODULE:NAME", "Runs on text before it is stored or studied; or `none`.", remembered=True, **_SPEC
    )
    cluster = Option[str | None](
        "ADDRESS", "Run the cases on the workers of this Dask scheduler.", values.text, setting=_always
    )

    # Models
    model = Option[Any](
        "SPEC",
        "openai:NAME, anthropic:NAME, ollama:NAME, PROVIDER:NAME, local, local:REPO_OR_FILE, cmd:COMMAND, "
        "claude-code, codex, gemini-cli, or a [models.NAME] table. NAME@URL gives one model its own server.",
        default="local",
        remembered=True,
        **_SPEC,
    )
    teacher = Option[Any](
        "SPEC",
        "One model, usually a larger one, for all the learning roles.",
        shown_default="--model",
        **_SPEC,
    )
    roles = Option[Mapping[str, Any]](
        "ROLE=SPEC",
        {
            command: f"Another model for: {roles}."
            for command, roles in {
                "learn": "agent, generator, reflector, curator, editor, judge",
                "eval": "agent, judge",
                "compare": "agent, judge",
                "calibrate": "judge, generator, reflector, curator, editor",
                "ask": "agent",
                "audit": "agent, judge",
                "refine": "actor, critic",
                "solve": "planner, ideator, tester, worker (up to three times, for racers), manager, judge",
                "reflect": "distiller, reflector, curator",
                "evolve": "agent, proposer, implementer, judge",
                "propose": "proposer",
            }.items()
        },
        values.roles,
        {},
        flag="--role",
        repeats=True,
        setting=_always,
    )
    models = Option[Mapping[str, Json]](
        "TABLE", "Named models, as [models.NAME] tables.", values.table, {}, flag=None, setting=_always
    )
    model_settings = Option[Mapping[str, Any]](
        "TABLE",
        "pydantic-ai's settings for every role, such as `temperature`.",
        lambda settings: values.table(settings or {}),
        {},
        flag=None,
    )
    base_url = Option[str | None](
        "URL", "Send openai:NAME to any Chat Completions server.", values.text, setting=_always
    )
    api_key_env = Option[str | None](
        "NAME", "The variable that holds that server's key.", values.text, setting=_always
    )

    # The run
    max_calls = Option[int | None](
        "N",
        "The most model calls that the run may make.",
        values.whole_number(0),
        shown_default=f"{DEFAULT_MAX_CALLS}, none for local",
        setting=lambda calls: calls > DEFAULT_MAX_CALLS,
    )
    max_tokens = Option[int | None](
        "N", "The most tokens that the run may use, in and out.", values.whole_number(0), setting=_never
    )
    max_cost = Option[float | None](
        "USD",
        "The most that the run may cost.",
        values.amount("an amount of US dollars, such as 2.50"),
        setting=_never,
    )
    max_time = Option[float | None](
        "TIME", "The longest that the run may take: seconds, 15m or 2h.", values.seconds, setting=_never
    )
    warn_at = Option[float]("SHARE", "Warn once at this share of a limit.", values.share, 0.8, setting=_never)
    timeout = Option[float](
        "TIME",
        "The longest that one request, answer or score may take.",
        lambda value: values.seconds(value) or _TIMEOUT,
        _TIMEOUT,
        "10m",
        setting=_never,
    )
    jobs = Option[int | None](
        "N",
        "The most cases or calls that run at once.",
        values.whole_number(1),
        shown_default="as many as the model keeps up with; 1 for your own --agent",
        setting=_never,
    )
    seed = Option[int | None](
        "N", "Fixes the order of cases and the models' sampling.", values.whole_number(0), setting=_never
    )
    resume = Option[str | None]("RUN", "Continue a run; `last` works.")
    otel = Option[bool](None, "Export OpenTelemetry spans.", values.switch, False, setting=_always)
    on_event = Option[Any]("FUNCTION", "Gets each event of the run.", flag=None)
    dry_run = Option[bool](None, "Say what would be called, and stop.", default=False)
    state = Option[str | None](
        "DIR", "The state folder.", values.text, None, ".git/hardwon, or .hardwon", setting=_always
    )
    playbook = Option[Any](
        "NAME", "One of several playbooks.", values.text, "default", setting=_never, takes_objects=True
    )

    # learn
    from_ = Option[Any]("FILE", "Insights, traffic, a trace export or `runs`, in place of CASES.")
    validate = Option[Any]("CASES", "With --from: put its lessons through the gate on these.")
    strategies = Option[tuple[Any, ...] | None](
        "LIST",
        "The ways to learn that compete: any of lessons, examples and instructions, joined by commas.",
        lambda given: values.several(map(str.strip, given.split(",")) if isinstance(given, str) else given),
        shown_default="the first two, and with --teacher all three",
    )
    test_share = Option[float](
        "X", "The share of the hashed cases that goes to the test.", values.part, 0.35, setting=_never
    )
    online = Option[bool](None, "No splits: score each case both ways before it teaches.", default=False)
    in_order = Option[bool](None, "With --online: the file's order is time, so keep it.", default=False)
    examples = Option[str](
        ("attach", "only", "none"),
        "Worked examples hold case text. `none` keeps it out; `only` skips training and validation.",
        default="attach",
    )
    synthetic = Option[bool | None](
        None,
        "Have the teacher write more worked examples like the training cases.",
        shown_default="for a small student with a strong teacher",
        flag="--synthetic/--no-synthetic",
    )
    epochs = Option[int]("N", "Passes over the training cases.", values.whole_number(1), 1)
    batch_size = Option[int](
        "N",
        "Failures in each batch.",
        values.whole_number(1, 64),
        Unstated(8),
        f"8, or {TEACHERS_BATCH} with --teacher",
    )
    recall = Option[str | None](
        ("relevant", "meaning", "all"),
        "An input gets the lessons that share its words (`relevant`), are close in `meaning`, or `all`.",
        shown_default="the playbook's",
    )
    reflector = Option[bool](
        None,
        "Without it, proposals go straight to the Curator.",
        default=True,
        flag="--reflector/--no-reflector",
    )
    prompts = Option[str | None](
        "DIR",
        "Your own generator.jinja, reflector.jinja, curator.jinja, editor.jinja or synthetic.jinja.",
        values.optional_path,
    )
    commit = Option[bool](None, "Leave even a better draft waiting.", default=True, flag="--no-commit")

    # eval and audit
    split = Option[Any](("train", "validation", "test"), "Score one split only.", shown_default="all cases")
    snapshot = Option[str | None]("FILE", "Take the lessons from this snapshot.", values.optional_path)
    guidance = Option[str | None](
        "FILE", "An AGENTS.md or the like, in place of the playbook.", values.optional_path
    )
    apply = Option[bool](
        None,
        {
            "audit": "Promote what is shown to help, and retire what harms.",
            "solve": "Apply the patch to the project, if it was verified.",
        },
        default=False,
    )

    # compare
    vs = Option[Mapping[str, Any]](
        "KEY=VALUE",
        "What differs on the other side: model, instructions (text or @FILE), agent, playbook or snapshot.",
        values.changes("model", "instructions", "agent", "playbook", "snapshot"),
        {},
        repeats=True,
    )
    margin = Option[float | None](
        "POINTS", "Also find out whether the other side is less than this much worse.", values.points
    )

    # calibrate
    output = Option[str | None]("COLUMN", "The answer that was labelled.")
    label = Option[str | None]("COLUMN", "The person's verdict: good, bad or a score.")
    good_from = Option[float](
        "X", "The score, from 0 to 1, from which an output counts as good.", values.share, 0.5
    )
    teach = Option[bool](None, "Only measure the judge.", default=True, flag="--no-teach")

    # refine
    actor = Option[Any]("TEXT", "The actor's instructions, or an agent as py:… or cmd:….")
    critic = Option[Any]("TEXT", "What the critic looks for, or an agent as py:… or cmd:….")
    check = Option[Any](
        "CMD",
        {
            "refine": "Gets the draft on stdin. If it fails, its output is the feedback.",
            "solve": "A shell command that passes once the task is done.",
        },
    )
    max_iterations = Option[int]("N", "The most rounds.", values.whole_number(1), 3)
    name = Option[str | None]("TEXT", "A name for the run, in the log and in `runs list`.")
    trailer = Option[str | bool | None]("TEXT", "Replaces the request for a verdict in the critic's prompt.")
    approve_keyword = Option[str]("TEXT", "The critic's word for approval.", default="APPROVED")
    revise_keyword = Option[str]("TEXT", "The critic's words for another round.", default="REVISION NEEDED")
    output_type = Option[Any]("MODEL", "A pydantic model that each draft has to fit.", flag=None)
    critic_prompt = Option[Any]("FUNCTION", "Builds the critic's prompt.", flag=None)
    retry_prompt = Option[Any]("FUNCTION", "Builds the actor's prompt for another round.", flag=None)

    # solve
    dir = Option[str | None](
        "DIR", "The project.", values.text, None, "this repository, or the current folder"
    )
    worker = Option[Any](
        "SPEC",
        "claude-code, codex, gemini-cli, cmd:COMMAND, acp:COMMAND or py:MODULE:NAME.",
        shown_default="the built-in editor",
        **_SPEC,
    )
    difficulty = Option[Any](
        ("easy", "medium", "hard"), "How much effort the task gets.", shown_default="the planner says"
    )
    protect = Option[tuple[str, ...]](
        "GLOB", "More files that stay as they are; !GLOB frees some.", **_SEVERAL
    )

    # reflect
    state_root = Option[str | None]("DIR", "Write to Mantis's DIR/workspace/learnings.jsonl.", values.text)
    use_model = Option[bool](
        None, "Call no model, and only describe what happened.", default=True, flag="--no-model"
    )
    learn = Option[bool](None, "Go on to propose lessons, as `learn --from` does.", default=False)
    top = Option[int]("N", "How many new findings to turn into insights.", values.whole_number(1), 20)
    more = Option[bool](None, "Go on with findings and passages that earlier runs left out.", default=False)
    again = Option[bool](None, "Have the model word the top findings again.", default=False)

    # evolve
    edit = Option[tuple[str, ...]]("GLOB", "Files of your own agent that may change.", **_SEVERAL)
    iterations = Option[int]("N", "Designs to try in this run.", values.whole_number(0), 5)
    parent = Option[Any](("best", "last"), "The design to change.", default="best")
    score_references = Option[bool](None, "Score the seven reference designs too.", default=False)
    temperature = Option[float | None]("T", "For every call of every design.", values.temperature)
    evaluator = Option[str | None]("CMD", "An outside benchmark that returns metrics.json.")


OPTIONS: dict[str, Option[Any]] = {
    name: row for name, row in vars(Options).items() if isinstance(row, Option)
}

_RUN = (
    "model roles model_settings base_url api_key_env max_calls max_tokens max_cost max_time warn_at timeout "
    "jobs seed resume otel on_event dry_run state playbook"
)
_SANDBOX = "sandbox mount env"
_CASES = "score input expected group sheet encoding reuse redact cluster"
COMMANDS = {
    command: tuple(f"{names} {_RUN}".split())
    for command, names in {
        "learn": f"teacher from_ validate instructions agent {_SANDBOX} {_CASES} strategies test_share "
        "online in_order examples synthetic epochs repeats batch_size recall reflector prompts commit",
        "eval": f"instructions agent {_SANDBOX} {_CASES} split test_share lessons snapshot",
        "compare": f"vs margin repeats instructions agent {_SANDBOX} {_CASES} split test_share lessons "
        "snapshot",
        "calibrate": "score teacher instructions input output label expected group sheet encoding good_from "
        "teach strategies test_share examples epochs batch_size commit reuse redact cluster",
        "ask": f"instructions agent {_SANDBOX} lessons encoding redact",
        "audit": f"guidance apply instructions agent {_SANDBOX} {_CASES}",
        "refine": "actor critic check max_iterations name trailer approve_keyword revise_keyword lessons "
        "output_type critic_prompt retry_prompt encoding redact",
        "solve": f"check dir worker difficulty protect apply lessons {_SANDBOX} encoding redact",
        "reflect": "state_root use_model learn top more again encoding redact",
        "evolve": "edit worker repeats iterations parent test_share score_references temperature evaluator "
        f"lessons instructions {_CASES} {_SANDBOX}",
        "propose": "parent",
    }.items()
}
"""The options of each command that calls a model, in the order of its help."""
IGNORED = {"ask": ("jobs",), "refine": ("jobs",), "propose": ("jobs",)}
"""The options that a command accepts although it has no use for them. It warns when they are given."""
