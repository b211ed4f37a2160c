"""Everything that `hardwon doctor` checks, in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from hardwon.config import Config
from hardwon.core.errors import HardwonError
from hardwon.core.masking import mask
from hardwon.core.usage import NOTHING, Usage
from hardwon.doctor.coding_agents import check_coding_agents
from hardwon.doctor.findings import Finding
from hardwon.doctor.models import ModelChecks
from hardwon.doctor.project import check_project
from hardwon.models.messages import Backend
from hardwon.models.probe import fresh_backend
from hardwon.models.roles import given_roles, resolve_models, teacher_of
from hardwon.models.specs import ModelSpec
from hardwon.playbook import Playbook
from hardwon.run import open_playbook

LOCAL_CHECKS: Sequence[Callable[[Config], Iterator[Finding]]] = (check_project, check_coding_agents)
"""The checks that call no model. Each yields the findings of its own subjects."""

_TIMEOUT = 120.0
_NO_MODEL = "None is named or configured, so runs use `local`. Check that one with `hardwon doctor local`."


@dataclass(frozen=True)
class Examination:
    """All the findings, and what the calls for them have used."""

    findings: list[Finding]
    usage: Usage

    @property
    def ok(self) -> bool:
        """Whether no check has failed."""
        return all(finding.status != "failed" for finding in self.findings)


async def examine(config: Config, names: Sequence[str], tell: Callable[[str], None]) -> Examination:
    """Check the project, and the models that the user names, or else those that are configured."""
    findings = [finding for check in LOCAL_CHECKS for finding in check(config)]
    specs: list[ModelSpec] = []
    for choose in _choices(config, names):
        try:
            for spec in choose():
                if not any(map(spec.same_as, specs)):
                    specs.append(spec)
        except HardwonError as error:
            finding = Finding("models", "choice", "failed", str(error), "Correct that, and check again.")
            if finding not in findings:
                findings.append(finding)
    if not specs and findings[-1].subject != "models":
        findings.append(Finding("models", "choice", "skipped", _NO_MODEL))
    usage = NOTHING
    for number, spec in enumerate(specs):
        earlier = sum(str(other) == str(spec) for other in specs[:number])
        subject = f"{spec} ({earlier + 1})" if earlier else str(spec)
        tell(f"Checking {subject}.")
        checks = ModelChecks(subject, spec, partial(_backend, config, spec, tell))
        findings += [finding async for finding in checks.findings()]
        usage += checks.usage
    return Examination([replace(finding, detail=mask(finding.detail)) for finding in findings], usage)


def _backend(config: Config, spec: ModelSpec, tell: Callable[[str], None]) -> Backend:
    state, timeout = config.given.get("state"), config.stated("timeout") or _TIMEOUT
    return fresh_backend(spec, lambda: Playbook.open(state).database, timeout, tell)


def _choices(config: Config, names: Sequence[str]) -> Iterator[Callable[[], list[ModelSpec]]]:
    """Yield functions that each find some of the models, so that one mistake hides no other model."""
    for name in names:
        yield partial(_resolved, config.with_given(model=name), ["model"])
    if flags := [name for name in ("model", "teacher", "roles") if config.given.get(name)]:
        yield lambda: _resolved(config, [*(name for name in flags if name != "roles"), *given_roles(config)])
    elif not names:
        yield partial(_configured, config)
        with suppress(HardwonError):  # The check of the settings has reported it.
            for name in config.models:
                yield partial(_resolved, config.with_given(model=name), ["model"])


def _configured(config: Config) -> list[ModelSpec]:
    """Return the models that a run would take from the settings, or from the playbook's memory."""
    config, _ = open_playbook(config)
    stated = config.stated("model")
    remembered = {} if stated else config.remembered
    # A playbook also remembers the default, which nobody chose and whose check may download a gigabyte.
    roles = ["model"] if stated or remembered.get("model") not in (None, Config.model.default) else []
    if teacher_of(config):
        roles.append("teacher")
    return _resolved(config, [*roles, *(config.stated("roles") or {}), *remembered.get("roles", {})])


def _resolved(config: Config, roles: Sequence[str]) -> list[ModelSpec]:
    """Choose as a run does. `model` and `teacher` stand for the roles that those options play."""
    known = [*roles, *given_roles(config)]
    teaching = [role for role in roles if role == "teacher"]
    return list(resolve_models(config, roles, known, teaching).specs.values())
