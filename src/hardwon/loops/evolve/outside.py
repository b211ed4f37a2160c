"""`--evaluator`: a user's command that scores a design on a whole split, in place of our own evaluator."""

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from hardwon.agents.graph.agent import GraphAgent
from hardwon.agents.graph.design import Design
from hardwon.cases.assertions import plain_answer
from hardwon.cases.case import Case
from hardwon.core.data import Json
from hardwon.core.decoding import log_encoding
from hardwon.core.episode import Episode
from hardwon.core.errors import Fault, UnusableReply
from hardwon.core.masking import mask_data
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.comparison import Comparison, Pair
from hardwon.loops.evolve.archive import write_files
from hardwon.loops.evolve.metrics import Metrics, NotScored
from hardwon.models.replies import final_object
from hardwon.models.specs import describe_problems
from hardwon.run import Run
from hardwon.sandbox.process import MAX_OUTPUT, require_runnable, run_command

_TEMPORARY_FAILURE = 75
"""The exit code with which the command reports a fault that is not the design's."""


@dataclass(frozen=True)
class OutsideEvaluator:
    """The command that a run's `evaluator` option names."""

    run: Run

    async def score(
        self, candidate: Candidate, cases: Sequence[Case], split: str
    ) -> tuple[Metrics, list[Episode]]:
        """Return the command's metrics, and an episode for each case. Raises `NotScored`."""
        assert isinstance(candidate.design, GraphAgent)
        design = candidate.design.graph.design
        self.run.budget.unmetered = True
        async with self.run.journal.step(["evaluator", design.id, split]) as step:
            if not step.done:
                step.save(self._redacted(await self._call(design, cases, split)))
                if isinstance(step.result, str) and split == "test":  # A resumed run tries again.
                    raise Fault(f"The test split could not be scored. The evaluator {step.result}.")
        if isinstance(step.result, str):
            raise NotScored(f"The evaluator {step.result}.")
        metrics = Metrics.model_validate(step.result)
        return metrics, [
            Episode(case.input, None, score, expected=plain_answer(case)).redacted(self.run.redact)
            for case, score in zip(cases, metrics.acc_list, strict=True)
        ]

    async def test(self, before: Candidate, after: Candidate, cases: Sequence[Case]) -> Comparison:
        """Score both designs on the test cases, and alternate which goes first if there are `--repeats`.

        The command takes a split whole, so single cases cannot be interleaved.
        """
        pairs: list[Pair] = []
        for repeat in range(self.run.config.repeats):
            order = -1 if repeat % 2 else 1
            sides = [(await self.score(side, cases, "test"))[1] for side in (before, after)[::order]]
            pairs += map(Pair, cases, *sides[::order])
        return Comparison.of_repeats(pairs, len(cases))

    def _redacted(self, outcome: dict[str, Json] | str) -> Json:
        """Redact the command's error, or the fields that it added to the metrics. Both may quote cases."""
        if isinstance(outcome, str):
            return self.run.redact(outcome)
        added = {name: value for name, value in outcome.items() if name != "run_id"}
        return outcome | self.run.redact.data(added)

    async def _call(self, design: Design, cases: Sequence[Case], split: str) -> dict[str, Json] | str:
        """Run the command. Returns its metrics, or the end of a sentence that says what went wrong."""
        config, command = self.run.config, self.run.config.evaluator or ""
        with tempfile.TemporaryDirectory(prefix="hardwon-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            rows = ({**case.extra, "input": case.input, "expected": case.expected} for case in cases)
            lines = "".join(f"{json.dumps(row)}\n" for row in rows)
            write_files(folder, {"cases.jsonl": lines, "instructions.txt": config.instructions})
            write_files(folder / "workspace", design.files)
            file = folder / "metrics.json"
            request = {
                "instructions_file": str(folder / "instructions.txt"),
                "graph": str(folder / "workspace" / design.graph_file),
                "workspace": str(folder / "workspace"),
                "cases": str(folder / "cases.jsonl"),
                "split": split,
                "metrics": str(file),
            }
            variables = {**os.environ, **{f"HARDWON_{key.upper()}": value for key, value in request.items()}}
            finished = await run_command(
                command, f"{json.dumps(request)}\n", timeout=config.timeout, env=variables
            )
            require_runnable(command, finished)
            if finished.status == _TEMPORARY_FAILURE:
                raise Fault(f"The evaluator {finished.problem}.")
            text = finished.stdout
            if file.is_file() and file.stat().st_size <= MAX_OUTPUT:
                content = file.read_bytes()
                text = content.decode(log_encoding(content, file.name), "replace").removeprefix("\ufeff")
        return finished.problem or self._parse(text, len(cases))

    def _parse(self, text: str, cases: int) -> dict[str, Json] | str:
        try:
            metrics = Metrics.model_validate(
                {"run_id": self.run.id, "episode_count": cases} | final_object(text)
            )
        except UnusableReply:
            return "wrote no metrics.json, to $HARDWON_METRICS or to its stdout"
        except ValidationError as error:
            return f"wrote a metrics.json that cannot be used ({describe_problems(error)})"
        if {len(metrics.acc_list), metrics.episode_count} != {cases}:
            return f"has to give a score for each of the {cases} cases, in acc_list and in episode_count"
        return dict(mask_data(metrics.model_dump()))
