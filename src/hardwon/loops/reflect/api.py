"""`hardwon.reflect`: from options to a run. `loop.py` has the method."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from hardwon.config import COMMANDS, UNNAMED, Config
from hardwon.core.tasks import in_thread, run_to_end
from hardwon.keywords import FilePath, ModelLike, RunOptions, async_twin
from hardwon.loops.learn.api import run_learn
from hardwon.loops.learn.lessons import REVIEWERS
from hardwon.loops.reflect.distiller import ROLE
from hardwon.loops.reflect.insights import InsightLog
from hardwon.loops.reflect.loop import Reflection
from hardwon.loops.reflect.occurrences import record_occurrences
from hardwon.loops.reflect.plan import choose_reading, is_in_depth, make_plan
from hardwon.loops.reflect.reading import Transcripts
from hardwon.loops.reflect.result import Problem, ReflectReport
from hardwon.models.roles import given_roles, resolve_models
from hardwon.playbook import Playbook
from hardwon.playbook.observations import recurrences
from hardwon.playbook.remembered import guarded
from hardwon.run import Run, open_playbook, start_run, stop_if_dry_run
from hardwon.runs.events import Caution
from hardwon.store.runs import RunStore
from hardwon.user_code import redact_spec

_RUNS_SEARCHED = 100


def reflect(
    transcripts: FilePath | Iterable[FilePath] = (),
    *,
    model: ModelLike | None = None,
    use_model: bool = Config.use_model.default,
    learn: bool = Config.learn.default,
    top: int = Config.top.default,
    more: bool = Config.more.default,
    again: bool = Config.again.default,
    state_root: FilePath | None = None,
    **options: Unpack[RunOptions],
) -> ReflectReport:
    """Find what went wrong in agents' transcripts, and append it to `learnings.jsonl` as insights.

    Args:
        transcripts: Files, folders or globs, each perhaps as `STAGE=PATH`. By default, this project's
            transcripts are read from where each coding agent stores them.
        model: The model that reads the transcripts, words the findings, and with `learn` reviews the
            lessons. By default it is that of the last `reflect`.
        use_model: With False, no model is called, and the insights only describe what happened.
        learn: Go on to propose lessons from the insights. No agent sees them until they are accepted.
        top: How many new findings to turn into insights. The others are left out until they recur.
        more: Go on with the findings and the passages that earlier runs left out.
        again: Have the model word the top findings again, for example because it is a better one.
        state_root: Write to `workspace/learnings.jsonl` in this Mantis folder, not to the state folder.
    """
    return run_to_end(run_reflect(Config.from_keywords("reflect", locals())))


async def run_reflect(config: Config) -> ReflectReport:
    """Read the transcripts, select the worst new findings, write them as insights, and perhaps learn."""
    config, playbook = _with_remembered_model(config)
    roles = resolve_models(config, [ROLE] if config.use_model else [], [ROLE, *REVIEWERS])
    transcripts = await in_thread(Transcripts, playbook, _sources(config), config)
    log = await in_thread(InsightLog, config, playbook)
    in_depth = is_in_depth(config, roles)
    reading = await in_thread(choose_reading, config, roles, transcripts) if in_depth else []
    findings = transcripts.findings()
    plan = await in_thread(
        make_plan, config, roles, transcripts, reading, log.select(findings), log.file.path
    )
    stop_if_dry_run(config, plan)
    transcripts.save()
    log.append(transcripts.gaps)  # This comes before the models are opened, since that can fail.
    async with start_run(config, playbook, plan) as run:
        for warning in transcripts.warnings():
            run.emit(Caution(warning))
        reflection = Reflection(run, transcripts, log, findings, in_depth)
        await reflection.write_insights(reading)
        await in_thread(record_occurrences, playbook, log, reflection.findings, transcripts.readings.values())
        report, stopped = _report(reflection), reflection.stopped
        run.finish(_to_store(report), status="out of budget" if stopped else "done")
    return await _with_lessons(report, run, log) if config.learn and not stopped else report


areflect = async_twin(reflect, "reflect", run_reflect)


def _sources(config: Config) -> list[str]:
    given = config.given.get("transcripts", ())
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def _with_remembered_model(config: Config) -> tuple[Config, Playbook]:
    """Open the playbook. Unless a model is named, the run takes that of the last `reflect` that had one."""
    config, playbook = open_playbook(config, remember=False)
    if config.resumed or not config.use_model or config.stated("model") is not None:
        return config, playbook
    runs = RunStore(playbook.database)
    earlier = (
        stored
        for stored in runs.latest(_RUNS_SEARCHED, playbook.name)
        if stored.command == "reflect" and (stored.setup.get("model") or stored.setup.get("roles"))
    )
    # A model that never answered may have been a slip, and a Python object cannot be made again.
    last = next(
        (stored for stored in earlier if stored.status == "done" or runs.usage(stored.id).tokens), None
    )
    if last is None:
        return config, playbook
    models = {name: value for name, value in last.setup.items() if name != "redact"}
    if any(str(name).startswith(UNNAMED) for name in (models.get("model"), *models["roles"].values())):
        return config, playbook
    return replace(config, remembered=guarded(models, playbook, config.settings.project, last.id)), playbook


def _to_store(report: ReflectReport) -> dict[str, object]:
    """Return a report's counts, and its first insights for the run's page. The file has all of them."""
    names = "added", "duplicates", "missing", "path", "transcripts"
    insights = [
        {"finding": insight.finding, "about": insight.target_entity, "text": insight.insight}
        for insight in report.insights[:300]
    ]
    return {name: getattr(report, name) for name in names} | {"insights": insights}


def _report(reflection: Reflection) -> ReflectReport:
    run, transcripts, log = reflection.run, reflection.transcripts, reflection.log
    notes = list(map(log.note, reflection.findings))
    return ReflectReport(
        run=run.id,
        added=len(log.added),
        duplicates=log.duplicates,
        missing=len(transcripts.gaps),
        path=str(log.file.path),
        insights=log.added,
        problems=[Problem.of(finding) for finding in reflection.findings if finding.moment.went_wrong],
        transcripts=len(transcripts.readings),
        steps=transcripts.steps,
        new_steps=transcripts.new_steps,
        bad_lines=sum(reading.bad_lines for reading in transcripts.readings.values()),
        left_out=sum(note is not None and note.state == "left out" for note in notes),
        dropped=reflection.dropped,
        looked_in=transcripts.looked_in,
        usage=run.usage,
        stopped=reflection.stopped,
        returns=recurrences(run.playbook, run.playbook.lessons()),
        refused=run.refusals.cases,
        unknown_records=sum(sum(reading.unknown.values()) for reading in transcripts.readings.values()),
        blind_spots=transcripts.blind_spots() if transcripts.readings else [],
        unread=transcripts.left_unread,
    )


async def _with_lessons(report: ReflectReport, run: Run, log: InsightLog) -> ReflectReport:
    """Start a `learn` run with what is left of the budget. Resuming `reflect` resumes that run too."""
    config, left = run.config, run.budget.left()
    unfinished = (stored for stored in run.store.latest(_RUNS_SEARCHED) if stored.status != "done")
    remembered = config.remembered if config.stated("model") is None and not config.resumed else {}
    roles = {**remembered.get("roles", {}), **given_roles(config)}
    given = {
        **{name: value for name, value in config.given.items() if name in COMMANDS["learn"]},
        **{f"max_{name}": getattr(left, name) for name in ("calls", "tokens", "cost", "time")},
        "redact": redact_spec(config),
        **{name: run.setup.get(name) for name in ("model", "base_url", "api_key_env") if remembered},
        "from_": log.file.known(),
        "roles": {role: spec for role, spec in roles.items() if role != ROLE},
        "resume": next((stored.id for stored in unfinished if stored.options.get("after") == run.id), None),
    }
    learned = await run_learn(Config("learn", given), after=run.id, with_model=config.use_model)
    return replace(report, learned=learned, usage=report.usage + learned.usage, stopped=learned.stopped)
