"""`gepa.optimize` on the instructions, with its default adapter and settings, until its tokens are spent."""

import gepa
from gepa.adapters.default_adapter.default_adapter import EvaluationResult
from job import chat, finish, grade, job, out_of_tokens, student
from openai import OpenAI

client = OpenAI(base_url=f"{job.learning_url}/v1", api_key="none", timeout=job.patience)


def reflect(prompt):
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    return client.chat.completions.create(model="reflector", messages=messages).choices[0].message.content


def rows(cases):
    return [{"input": text, "answer": expected, "additional_context": {}} for text, expected in cases]


result = gepa.optimize(
    seed_candidate={"system_prompt": job.instructions},
    trainset=rows(job.train),
    valset=rows(job.validation),
    task_lm=student(job.learning_url),
    reflection_lm=reflect,
    evaluator=lambda row, output: EvaluationResult(*grade(row["answer"], output)),
    stop_callbacks=out_of_tokens,
    cache_evaluation=True,
)
best, answer = result.best_candidate["system_prompt"], student(job.test_url)
finish(
    lambda text: answer(chat(best, text)),
    best,
    ["gepa"],
    candidates=len(result.candidates),
    validation=result.val_aggregate_scores[result.best_idx],
)
