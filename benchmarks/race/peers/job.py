"""A peer's side of the race. It runs in the peer's own environment, and reaches the models by the meter."""

import json
import random
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

job = SimpleNamespace(**json.load(sys.stdin))
random.Random(0).shuffle(job.train)


def grade(expected, output):
    """Return the score that all entrants are judged by, and feedback that names the right answer."""
    score = _post("score", [expected, output])
    wrong = f"Incorrect. The whole answer should be exactly: {expected}"
    return score, "Correct." if score == 1 else wrong


def out_of_tokens(*_):
    """Return whether the allowance is spent. A peer asks between its steps, so it finishes the last one."""
    spent = _post("spent", None)
    if spent is None:
        sys.exit("A model could not be reached.")
    return spent >= job.allowance


def student(url, refused=""):
    """Return a function from chat messages to the student's answer, or to `refused` for too long a prompt."""
    from openai import BadRequestError, OpenAI

    client = OpenAI(base_url=f"{url}/v1", api_key="none", timeout=job.patience)

    def answer(messages):
        try:
            reply = client.chat.completions.create(model="student", messages=messages)
        except BadRequestError:
            return refused
        return reply.choices[0].message.content or ""

    return answer


def chat(system, text):
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


def finish(answer, learned, packages, **details):
    """Save what the peer has learned, and its answers to the test inputs."""
    Path(job.folder, "learned.txt").write_text(learned)
    with ThreadPoolExecutor(job.threads) as pool:
        outputs = list(pool.map(answer, job.test_inputs))
    said = {"outputs": outputs, "versions": {name: version(name) for name in packages}, "details": details}
    Path(job.folder, "outputs.json").write_text(json.dumps(said))


def _post(route, value):
    with urllib.request.urlopen(f"{job.learning_url}/{route}", json.dumps(value).encode()) as response:
        return json.load(response)
