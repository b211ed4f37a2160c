"""The entrants. Each learns through its own meter, and then answers the test cases."""

import contextlib
import json
import re
import shutil
import sqlite3
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unittest import mock

from meter import PATIENCE, Meter
from rivals import run_peer

import hardwon
from hardwon.cases.read import read_cases
from hardwon.core.data import as_text, digest
from hardwon.evaluation.defaults import default_scorer
from hardwon.evaluation.matching import MATCHERS
from hardwon.loops.learn.api import LEARNING_ROLES
from hardwon.models.local import backend, weights


@dataclass(frozen=True)
class Task:
    name: str
    instructions: str
    cases: list

    @classmethod
    def read(cls, folder):
        files = sorted(folder.glob("cases.*"))
        if len(files) != 1 or not (folder / "instructions.txt").exists():
            raise SystemExit(f"{folder} should hold instructions.txt and one file named cases.*.")
        return cls(folder.name, (folder / "instructions.txt").read_text("utf-8").strip(), read_cases(*files))

    @property
    def hash(self):
        return digest(self.instructions, [[case.input, case.expected, case.split] for case in self.cases])[
            :12
        ]

    @cached_property
    def scorer(self):
        """The name of the scorer that `learn` picks by default. It judges every entrant."""
        return default_scorer([case.expected for case in self.cases])[0]

    def score(self, expected, output):
        return MATCHERS[self.scorer](expected, output).value

    def scores(self, outputs):
        pairs = zip(self.split("test"), outputs, strict=True)
        return [self.score(case.expected, output) for case, output in pairs]

    def split(self, name):
        return [case for case in self.cases if case.split == name]

    def nearest(self, text, k):
        """Return training cases by plain BM25, the nearest first. It owes nothing to Hardwon's recall."""
        training = self.split("train")
        query = " OR ".join(f'"{word}"' for word in sorted(set(re.findall(r"\w+", text.lower())))) or '""'
        with contextlib.closing(sqlite3.connect(":memory:")) as index:
            index.execute("CREATE VIRTUAL TABLE cases USING fts5 (input, tokenize = 'porter unicode61')")
            inputs = enumerate(case.input for case in training)
            index.executemany("INSERT INTO cases (rowid, input) VALUES (?, ?)", inputs)
            rows = index.execute("SELECT rowid FROM cases WHERE cases MATCH ? ORDER BY rank", (query,))
            order = dict.fromkeys([*(row for (row,) in rows), *range(len(training))])
        return [training[row] for row in order][:k]


@dataclass(frozen=True)
class Entry:
    """One entrant on one task. Its methods return their part of a `Result`."""

    task: Task
    meter: Meter
    folder: Path
    jobs: int | None

    def learn(self, *, embedded, by_role, max_tokens):
        """Run `learn` with its default options, and score the playbook that is live afterwards."""
        # A resume starts again on the meter's replies, so that each token is counted exactly once.
        shutil.rmtree(state := self.folder / "hardwon", ignore_errors=True)
        playbook, teacher = hardwon.Playbook.open(state), f"@{self.meter.url('learning')}/v1"
        options = {"instructions": self.task.instructions, "playbook": playbook, "jobs": self.jobs}
        options |= {"timeout": PATIENCE, "on_event": self._show}
        with self._student("learning", embedded) as model:
            report = hardwon.learn(
                self.task.cases,
                model=model,
                teacher=f"openai:teacher{teacher}",
                roles={role: f"openai:{role}{teacher}" for role in LEARNING_ROLES} if by_role else None,
                max_tokens=max_tokens,
                **options,
            )
        with self._student("test", embedded) as model:
            tested = hardwon.evaluate(
                self.task.split("test"), model=model, score=self.task.scorer, reuse=False, **options
            )
        profile = self._profile(report)
        details = {
            "verdict": report.verdict,
            "live": report.committed,
            "stopped": report.stopped,
            "chosen": next((candidate.name for candidate in report.candidates if candidate.chosen), None),
            "at_the_gate": report.test and [report.test.n, report.test.before, report.test.after],
        }
        facts = {"versions": {"hardwon": hardwon.__version__}, "profile": profile, "details": details}
        return {"scores": [episode.score for episode in tested.cases], **self._counts()} | facts

    def peer(self, name, home, python, allowance):
        said = run_peer(name, home, python, self._job(allowance), self.folder)
        facts = {"versions": said["versions"], "details": said["details"]}
        return {"scores": self.task.scores(said["outputs"]), **self._counts()} | facts

    def baseline(self, name):
        inputs = [case.input for case in self.task.split("test")]
        if name == "copied":
            outputs = [self.task.nearest(text, 1)[0].expected for text in inputs]
        else:
            outputs = self._answers([self._chat(text, 3 if name == "nearest" else 0) for text in inputs])
        return {"scores": self.task.scores(outputs), "versions": {}, **self._counts()}

    @contextlib.contextmanager
    def _student(self, phase, embedded):
        """Yield the student's spec. The embedded one stays `local`, with the meter as its server."""
        url = self.meter.url(phase)
        if not embedded:
            yield f"openai:student@{url}/v1"
            return
        with (
            mock.patch.object(weights, "find_weights"),
            mock.patch.object(backend, "serving", return_value=contextlib.nullcontext(url)),
        ):
            yield "local"

    def _show(self, event):
        if event.stored and event.kind != "delta_rejected":
            print(time.strftime("%H:%M:%S"), self.task.name, self.folder.name, event, file=sys.stderr)

    def _job(self, allowance):
        """Return what a peer is told. It never sees the answers of the test cases."""
        return {
            "instructions": self.task.instructions,
            "train": [[case.input, as_text(case.expected)] for case in self.task.split("train")],
            "validation": [[case.input, as_text(case.expected)] for case in self.task.split("validation")],
            "test_inputs": [case.input for case in self.task.split("test")],
            "allowance": allowance,
            "threads": self.jobs or 1,
            "patience": PATIENCE,
            "learning_url": self.meter.url("learning"),
            "test_url": self.meter.url("test"),
        }

    def _chat(self, text, examples):
        turns = [("system", self.task.instructions)]
        for case in reversed(self.task.nearest(text, examples)):
            turns += [("user", case.input), ("assistant", as_text(case.expected))]
        return (*turns, ("user", text))

    def _answers(self, chats):
        def answer(chat):
            request = {"model": "student", "messages": [{"role": r, "content": text} for r, text in chat]}
            url = f"{self.meter.url('test')}/v1/chat/completions"
            with urllib.request.urlopen(url, json.dumps(request).encode()) as response:
                return json.load(response)["choices"][0]["message"]["content"] or ""

        ordered = sorted(chats)  # Equal prefixes come together, for the server's cache.
        with ThreadPoolExecutor(self.jobs or 1) as pool:
            answers = dict(zip(ordered, pool.map(answer, ordered), strict=True))
        return [answers[chat] for chat in chats]

    def _learning(self):
        """Return the calls of learning: the teacher's, and the student's by the split of their case."""
        splits = {case.input: case.split for case in self.task.cases}
        groups = {"train": [], "validation": [], "test": [], "other": [], "teacher": []}
        for call in self.meter.calls:
            if call.phase == "learning":
                split = splits.get(as_text(call.asked), "other")
                groups[split if call.role == "student" else "teacher"].append(call)
        return groups

    def _counts(self):
        learning = self._learning()
        test = [call for call in self.meter.calls if call.phase == "test"]
        return {
            "student": _total(learning["train"] + learning["validation"] + learning["other"]),
            "teacher": _total(learning["teacher"]),
            "gate": _total(learning["test"]),
            "prompt_tokens": round(
                sum(call.prompt_tokens for call in test) / len(self.task.split("test")), 1
            ),
            "cut_off": sum(call.cut_off for call in test),
            "refused": self.meter.refused["test"],
        }

    def _profile(self, report):
        learning = self._learning()
        phases = {"train": "training", "other": "other inputs", "validation": "validation", "test": "gate"}
        profile = {f"student, {phase}": _total(learning[split]) for split, phase in phases.items()}
        for role, used in sorted(report.usage.by_role.items()):
            if role != "agent":
                profile[f"teacher, {role}"] = {"calls": used.calls, "tokens": used.tokens}
        return {name: used for name, used in profile.items() if used["calls"]}


def _total(calls):
    return {"calls": len(calls), "tokens": sum(call.tokens for call in calls)}
