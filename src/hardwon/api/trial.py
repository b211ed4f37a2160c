"""An agent, a scorer and cases: what `evaluate` and `learn` both put together."""

from collections.abc import Collection, Mapping, Sequence

from hardwon.agents.agent import Agent
from hardwon.agents.model import ModelAgent
from hardwon.agents.specs import outside_agent
from hardwon.api.session import Session
from hardwon.api.setup import code_identity
from hardwon.core.data import Json
from hardwon.core.masking import mask
from hardwon.core.text import one_line
from hardwon.evaluation.cases.case import Case
from hardwon.evaluation.runner import Runner
from hardwon.evaluation.scorers import build_scorer, choose_scorer, needs_judge
from hardwon.models.client import ModelClient
from hardwon.runs.run import Run

_HOSTED_JOBS = 8


class Answering:
    """The session's agent: the user's own program, or else the model with its instructions."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._instructions = session.setup.instructions
        spec = session.setup.agent
        self.outside = None if spec is None else outside_agent(spec, session.timeout)
        self.roles = [] if self.outside else ["agent"]

    @property
    def inputs(self) -> dict[str, Json]:
        return {"the instructions": self._instructions, "the agent": code_identity(self._session.setup.agent)}

    def describe(self) -> list[str]:
        models = self._session.describe_models()
        if self.outside is None:
            return models
        name = mask(self._session.setup.to_json()["agent"])
        return [f"Agent: {name} (what it spends is counted only if it reports it).", *models]

    def agent(self, models: Mapping[str, ModelClient]) -> Agent:
        return self.outside or ModelAgent(models["agent"], self._instructions, self._session.seed)


class Trial:
    def __init__(self, session: Session, cases: Sequence[Case], more_roles: Collection[str] = ()) -> None:
        self._session = session
        self._cases = cases
        self.answering = Answering(session)
        self._by_default = session.setup.score is None
        session.setup.score = choose_scorer(session.setup.score, cases)
        self._judged = needs_judge(session.setup.score)
        self._scorer = None if self._judged else build_scorer(session.setup.score, None, session.timeout)
        roles = [*self.answering.roles, *(["judge"] if self._judged else [])]
        self.calls_per_case = len(roles)
        session.cast([*roles, *more_roles], ["agent", "judge", *more_roles])
        self.scorer_name: str = session.setup.to_json()["score"]

    @property
    def inputs(self) -> dict[str, Json]:
        cases = [
            [case.input, case.expected, case.split, case.group, dict(case.extra)] for case in self._cases
        ]
        return {
            "the cases": cases,
            "the scorer": code_identity(self._session.setup.score),
            **self.answering.inputs,
        }

    def describe(self) -> list[str]:
        why = " (the default for these expected values; change it with --score)" if self._by_default else ""
        return [*self.answering.describe(), f"Scorer: {one_line(mask(self.scorer_name), 100)}{why}."]

    def runner(self, run: Run, models: Mapping[str, ModelClient]) -> Runner:
        session = self._session
        scorer = self._scorer or build_scorer(session.setup.score, models["judge"], session.timeout)
        # An outside agent may have side effects, and the embedded model answers one request at a time.
        embedded = not self.answering.outside and session.specs["agent"].provider == "local"
        jobs = session.setting("jobs") or (1 if self.answering.outside or embedded else _HOSTED_JOBS)
        # The embedded model cannot change during a run, and alternating prompts would empty its cache.
        return Runner(run, self.answering.agent(models), scorer, jobs, interleave=not embedded)
