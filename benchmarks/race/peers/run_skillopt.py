"""SkillOpt's trainer with its default settings, on an environment made as its guide to new benchmarks says.

The skill starts as the instructions, and is the student's system prompt. It trains whole epochs until the
allowance is spent.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import skillopt
from job import chat, finish, grade, job, out_of_tokens, student
from skillopt.config import flatten_config, load_config
from skillopt.datasets.base import SplitDataLoader
from skillopt.engine.trainer import ReflACTTrainer
from skillopt.envs.base import EnvAdapter
from skillopt.model.azure_openai import get_optimizer_client

DEFAULTS = flatten_config(load_config(Path(skillopt.__file__).parents[1] / "configs/_base_/default.yaml"))
FEWEST_TOKENS_AN_EPOCH = 100_000


class SpentError(Exception):
    """The allowance is spent, after the number of epochs that this holds."""


class Cases(SplitDataLoader):
    def plan_train_epoch(self, *, epoch, **options):
        if epoch > finished and out_of_tokens():
            raise SpentError(epoch - 1)
        return super().plan_train_epoch(epoch=epoch, **options)


class Environment(EnvAdapter):
    def __init__(self):
        self.cases, self.answer = Cases(split_dir="cases", split_mode="split_dir"), student(job.learning_url)
        for name in ("analyst_workers", "failure_only", "minibatch_size", "edit_budget"):
            setattr(self, name, DEFAULTS[name])

    def setup(self, cfg):
        super().setup(cfg)
        self.cases.setup(cfg)

    def get_dataloader(self):
        return self.cases

    def get_task_types(self):
        return ["task"]

    def build_env_from_batch(self, batch, **_):
        return list(batch.payload or [])

    def build_train_env(self, batch_size, seed, **_):
        return self.build_env_from_batch(self.cases.build_train_batch(batch_size, seed))

    def build_eval_env(self, env_num, split, seed, **_):
        return self.build_env_from_batch(self.cases.build_eval_batch(env_num, split, seed))

    def rollout(self, items, skill, out_dir, **_):
        with ThreadPoolExecutor(job.threads) as pool:
            return list(pool.map(lambda item: self.episode(item, skill, Path(out_dir)), items))

    def episode(self, item, skill, folder):
        output = self.answer(chat(skill, item["question"]))
        score, feedback = grade(item["expected"], output)
        turns = [("user", item["question"]), ("assistant", output), ("system", feedback)]
        conversation = [{"role": role, "content": text} for role, text in turns]
        save(folder / "predictions" / item["id"] / "conversation.json", conversation)
        return item | {
            "hard": int(score == 1),
            "soft": score,
            "predicted_answer": output,
            "fail_reason": "" if score == 1 else feedback,
            "task_description": item["question"],
            "n_turns": 1,
        }

    def reflect(self, *arguments, **options):
        get_optimizer_client().timeout = job.patience
        # The patches come in the order of their replies, and a resume has to merge them in the same one.
        return sorted(super().reflect(*arguments, **options), key=json.dumps)


def save(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value))


def train(epochs):
    """Train, or go on training. Its own test is empty, but comes with its last choice on validation."""
    settings = {
        "num_epochs": epochs,
        "skill_init": "skill.md",
        "out_root": "run",
        "optimizer_model": "optimizer",
        "azure_openai_endpoint": f"{job.learning_url}/v1",
        "azure_openai_auth_mode": "openai_compatible",
        "reasoning_effort": "",  # Like every entrant, it gets the teacher's default.
    }
    return ReflACTTrainer(DEFAULTS | settings, Environment()).train()


Path("skill.md").write_text(job.instructions)
for split, cases in {"train": job.train, "val": job.validation, "test": []}.items():
    items = [
        {"id": f"{split}{number}", "question": text, "expected": expected, "task_type": "task"}
        for number, (text, expected) in enumerate(cases)
    ]
    save(Path("cases", split, "items.json"), items)

finished = 0
try:
    summary = train(max(DEFAULTS["num_epochs"], job.allowance // FEWEST_TOKENS_AN_EPOCH))
except SpentError as spent:
    [finished] = spent.args
    summary = train(finished)
best, answer = Path("run/best_skill.md").read_text(), student(job.test_url)
finish(
    lambda text: answer(chat(best, text)),
    best,
    ["skillopt"],
    epochs=len(summary["epoch_stats"]),
    steps=summary["total_steps"],
    accepted_steps=summary["total_accepts"],
    steps_without_patches=summary["total_skips"],
    validation=summary["best_selection_hard"],
)
