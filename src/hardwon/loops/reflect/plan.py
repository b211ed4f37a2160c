"""What a run of `reflect` is about to send, and how much of the transcripts its budget lets it read."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from hardwon.config import Config
from hardwon.core.data import Json
from hardwon.core.text import count
from hardwon.loops.reflect import distiller, examiner, reader
from hardwon.loops.reflect.distiller import ROLE, in_batches
from hardwon.loops.reflect.findings import Finding
from hardwon.loops.reflect.reader import Part
from hardwon.loops.reflect.reading import Transcripts
from hardwon.models.estimate import Demand, Estimate
from hardwon.models.messages import Prompt
from hardwon.models.roles import Roles
from hardwon.run import RunPlan

_IN_DEPTH = "in_depth"
_CHARS_PER_INSIGHT = 15_000
"""How much of the transcripts a model reads for each insight that is asked for."""
_CHARS_PER_TOKEN = 3
_READING_SHARE = 0.4
"""The most of a limit on calls, tokens or cost that reading may take. The rest is for the insights."""
_RANKING_TOKENS = 5000
_REPLY_TOKENS = 1000


def is_in_depth(config: Config, roles: Roles) -> bool:
    """Return whether the model is shown the steps. A run that started without them resumes without them."""
    spec = roles.specs.get(ROLE)
    return bool(spec and spec.profile.strong and (config.earlier(_IN_DEPTH) or not config.resumed))


def choose_reading(config: Config, roles: Roles, transcripts: Transcripts) -> list[list[Part]]:
    """Return the passages for each call of the reader, as far as `--top` and the budget allow."""
    transcripts.cut_into_passages()
    tokens = float(config.top * _CHARS_PER_INSIGHT // _CHARS_PER_TOKEN)
    if config.max_tokens is not None:
        tokens = min(tokens, _READING_SHARE * config.max_tokens)
    demand = Demand(10_000, _REPLY_TOKENS, calls=1)
    if config.max_cost is not None and (cost := Estimate.of(roles.specs, 1, {ROLE: demand}).known):
        tokens = min(tokens, _READING_SHARE * config.max_cost / cost * demand.prompt_tokens)
    calls = None if config.max_calls is None else int(_READING_SHARE * config.max_calls)
    return reader.plan_reading(transcripts, roles.specs[ROLE].profile, int(tokens * _CHARS_PER_TOKEN), calls)


def make_plan(
    config: Config,
    roles: Roles,
    transcripts: Transcripts,
    reading: Sequence[Sequence[Part]],
    selected: Sequence[Finding],
    path: Path,
) -> RunPlan:
    """Return the plan. Transcripts are private, so a dry run shows every prompt that is known beforehand."""
    in_depth, spec = is_in_depth(config, roles), roles.specs.get(ROLE)
    if not selected and not reading:  # With nothing to ask, a missing key must not matter.
        roles = replace(roles, specs={})
    reply: type[BaseModel] = distiller.Insights
    if spec is None:
        prompts = []
    elif reading:
        prompts, reply = list(map(reader.reader_prompt, reading)), reader.Notes
    elif in_depth:
        subjects = list(examiner.gather_steps(transcripts, selected, spec.profile).values())
        prompts, reply = list(map(examiner.examiner_prompt, in_batches(subjects, spec))), examiner.Insights
    else:
        prompts = list(map(distiller.distiller_prompt, in_batches(selected, spec)))
    calls, tokens = len(prompts), sum(prompt.tokens for prompt in prompts)
    summary = [*roles.describe(), *transcripts.summary()]
    if spec and reading:
        passages = sum(len(part.passages) for parts in reading for part in parts)
        expected = min(config.top, len(selected) + passages)
        later = 1 + len(in_batches(range(expected), spec))
        summary.append(
            f"Planned: {count(calls, 'model call')} to read {count(passages, 'passage')}, and about "
            f"{later} to rank and word up to {count(config.top, 'finding')}."
        )
        calls += later
        tokens += _RANKING_TOKENS + expected * examiner.chars_per_finding(spec.profile) // _CHARS_PER_TOKEN
    else:
        summary.append(f"Planned: {count(calls, 'model call')} for {count(len(selected), 'new finding')}.")
    if config.learn and config.use_model:
        size = Config.batch_size.default
        summary.append(f"Then 2 calls, to the Reflector and the Curator, for each {size} new insights.")
    shown = [*transcripts.warnings(), *_written_out(prompts, reply)]
    if in_depth and prompts:
        shown.append("Later calls depend on the replies. They can hold any step of these transcripts.")
    return RunPlan(
        roles,
        calls,
        summary,
        {"the transcripts": transcripts.sources},
        options={_IN_DEPTH: True} if in_depth else {},
        details={"prompts": list(map(_as_json, prompts)), "path": str(path)},
        dry_run_lines=shown,
        demands={ROLE: Demand(tokens // (calls or 1), _REPLY_TOKENS if reading else 500, calls=calls)},
    )


def _written_out(prompts: Sequence[Prompt], reply: type[BaseModel]) -> list[str]:
    lines = []
    for number, prompt in enumerate(prompts, 1):
        if number == 1:
            lines.append(f"\nEach call starts with:\n\n{replace(prompt, turns=prompt.turns[:-1]).text}")
            lines.append(f"\nThe reply has to fit: {json.dumps(reply.model_json_schema())}")
        lines.append(f"\nCall {number} goes on:\n\n{prompt.turns[-1].text}\n")
    return lines


def _as_json(prompt: Prompt) -> Json:
    return {
        "system": prompt.stable,
        "messages": [{"role": turn.role, "text": turn.text} for turn in prompt.turns],
    }
