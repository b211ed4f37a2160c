"""Hardwon beside its peers and three baselines: the test score for the tokens spent.

    python benchmarks/race DATA --teacher openai:NAME [--only ENTRANT ...] [--tasks TASK ...]
    python benchmarks/race --report [--results FOLDER]

DATA has a folder for each task, with `instructions.txt` and a `cases.*` file that has a split column. Stop
it at any time: the same command goes on from where it was. Several processes may share a state folder.
"""

import argparse
import asyncio
import contextlib
import json
import os
import secrets
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import results
import table
from entrants import Entry, Task
from meter import Endpoint, Meter, Rules, UpstreamFailed
from results import BASELINES, PEERS, Result
from rivals import WRAPPING, locked

from hardwon.core.errors import HardwonError
from hardwon.models.local.backend import serving
from hardwon.models.local.weights import find_weights
from hardwon.models.specs import OFFICIAL_HOSTS, Catalogue
from hardwon.playbook import embedding

ORDER = (*BASELINES, "learn", *PEERS, "quarter")
"""A peer's allowance follows from `learn`'s tokens, and the budget of `quarter` from the best peer's."""
TEACHER_REPLY = 16_384


def endpoint_of(name, key_variable):
    """Return the Chat Completions server of a model, such as `openai:NAME` or `openai:NAME@URL`."""
    spec = Catalogue().spec(name).model_copy(update={"api_key_env": key_variable})
    if spec.provider not in OFFICIAL_HOSTS:
        raise SystemExit(f"The peers speak Chat Completions, so give {name} as openai:NAME@URL.")
    home = (
        "http://localhost:11434" if spec.provider == "ollama" else f"https://{OFFICIAL_HOSTS[spec.provider]}"
    )
    return Endpoint((spec.base_url or f"{home}/v1").rstrip("/"), spec.api_key() or "no-key", spec.model)


@contextlib.contextmanager
def student_server(given):
    """Yield a function that returns the student's endpoint. The embedded model starts at its first call."""
    if given.student != "local":
        endpoint = endpoint_of(given.student, given.student_key_env)
        yield lambda: endpoint
        return
    if given.student_url:
        yield lambda: Endpoint(given.student_url.rstrip("/"), "no-key", "local")
        return
    key, lock, started = secrets.token_urlsafe(), threading.Lock(), []
    loop, stack = asyncio.new_event_loop(), contextlib.AsyncExitStack()

    def embedded():
        with lock:
            if not started:
                spec = Catalogue().spec("local")
                server = serving(find_weights(spec.model, note), key, spec.profile.context_tokens)
                started.append(loop.run_until_complete(stack.enter_async_context(server)))
        return Endpoint(f"{started[0]}/v1", key, "local")

    try:
        yield embedded
    finally:
        loop.run_until_complete(stack.aclose())
        loop.close()


def setup_of(given, task, teacher):
    """Return what an entrant's result depends on besides its own code, with no address or key."""
    hosted = given.student != "local"
    return {
        "cases": task.hash,
        "student": endpoint_of(given.student, given.student_key_env).model
        if hosted
        else "the embedded model",
        "student_server": "its provider" if hosted else "--student-url" if given.student_url else "Hardwon",
        "teacher": teacher and teacher.model,
        "teacher_host": teacher and urlsplit(teacher.url).hostname,
    }


def require_same_setup(folder, setup):
    """Stored replies are for one entrant to resume, and never for a race with other models or cases."""
    if not (file := folder / "setup.json").exists():
        file.write_text(json.dumps(setup), "utf-8")
    earlier = json.loads(file.read_text("utf-8"))
    if changed := [name for name in setup if setup[name] != earlier.get(name)]:
        raise SystemExit(f"{folder} is from a race with another {changed[0]}. Give another --state.")


def enter(given, task, name, student):
    """Run one entrant on one task, unless it has a result."""
    teacher = None if name in BASELINES else endpoint_of(given.teacher, given.teacher_key_env)
    folder, setup = given.state / task.name / name, setup_of(given, task, teacher)
    with locked(folder):
        require_same_setup(folder, setup)
        if name in (so_far := results.load(given.results, task.name)):
            return
        if teacher:
            model = teacher.model.replace("{task}", task.name).replace("{entrant}", name)
            teacher = Endpoint(teacher.url, teacher.key, model)
        allowance = allowance_of(name, so_far)
        rules = Rules(given.reply_tokens + WRAPPING.get(name, 0), TEACHER_REPLY, adapts=name not in PEERS)
        note(f"{task.name} {name} starts" + (f", with {allowance:,} tokens" if allowance else ""))
        with Meter(student, teacher, rules, task.score, folder / "replies.db") as meter:
            found = run(given, Entry(task, meter, folder, given.jobs), name, allowance)
        result = Result(task.name, name, setup, reply_limit=rules.student_reply, allowance=allowance, **found)
        result.save(given.results)
        note(f"{task.name} {name} scores {result.score:.1%}, after {result.tokens:,} tokens")


def allowance_of(name, so_far):
    if name != "quarter":
        return results.allowance(so_far) if name in PEERS else None
    if (best := results.best_peer(so_far)) is None:
        raise SystemExit("`quarter` gets a quarter of the best peer's tokens, so run the peers first.")
    return best.tokens // 4


def run(given, entry, name, allowance):
    if name in BASELINES:
        return entry.baseline(name)
    if name == "ace":  # Its skill manager would only log that it got no embeddings.
        embedding.load()
    if name in PEERS:
        return entry.peer(name, given.state / "peers", given.python, allowance)
    by_role = "{role}" in given.teacher
    return entry.learn(embedded=given.student == "local", by_role=by_role, max_tokens=allowance)


def report(given):
    found = {task: results.load(given.results, task) for task in given.tasks}
    print(table.markdown(found))
    if not any(found.values()):
        return
    try:
        import chart
    except ModuleNotFoundError as error:
        note(f"The chart needs the package {error.name}, which `make bench` installs.")
        return
    chart.draw(found, file := given.chart or given.results / "race.svg")
    note(f"The chart is in {file}")


def note(text):
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr)


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, path = parser.add_argument, lambda text: Path(text).absolute()
    add("data", nargs="?", type=path)
    add("--tasks", nargs="+", default=["banking", "timex"], metavar="TASK")
    add("--only", nargs="+", choices=ORDER, default=ORDER, metavar="ENTRANT", help=", ".join(ORDER))
    add("--teacher", help="openai:NAME[@URL] or anthropic:NAME; NAME may hold {task}, {entrant} and {role}")
    add("--teacher-key-env", metavar="VARIABLE", help="holds the key, if it is not the provider's usual one")
    add("--student", default="local", help="the embedded model, or a spec like the teacher's")
    add("--student-key-env", metavar="VARIABLE")
    add(
        "--student-url",
        metavar="URL",
        help="a server of your own with the embedded weights and 8k of context",
    )
    add("--reply-tokens", type=int, default=48, metavar="N", help="the student's limit for a bare answer")
    add("--jobs", type=int, help="answers at once, for a hosted student")
    add("--python", default="python3.12", help="for the peers; ace-framework needs 3.12")
    add("--state", type=path, default=Path(__file__).absolute().parents[1] / ".state/race")
    add("--results", type=path, help="by default, STATE/results")
    add("--chart", type=path, help="an .svg or .png file; by default, RESULTS/race.svg")
    add("--report", action="store_true", help="run nothing, and show the results so far")
    given = parser.parse_args()
    given.results = given.results or given.state / "results"
    if not given.report and not given.data:
        parser.error("give DATA, or --report")
    if not given.report and not given.teacher and set(given.only) - set(BASELINES):
        parser.error("give a --teacher, such as openai:NAME")
    if given.student_url and given.student != "local":
        parser.error("--student-url serves the embedded model; give another student as openai:NAME@URL")
    return given


def main():
    given = arguments()
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy', os.environ.get('NO_PROXY', ''))}"
    if not given.report:
        tasks = [Task.read(given.data / name) for name in given.tasks]
        if given.teacher:  # A missing key should not come to light after the baselines.
            endpoint_of(given.teacher, given.teacher_key_env)
        with student_server(given) as student:
            for task in tasks:
                for name in filter(given.only.__contains__, ORDER):
                    enter(given, task, name, student)
    report(given)


if __name__ == "__main__":
    try:
        main()
    except UpstreamFailed as error:
        sys.exit(f"{error}\nNothing counts against the entrant. The same command goes on from there.")
    except HardwonError as error:
        sys.exit(str(error))
