"""The loopback server that one entrant talks to. It counts tokens, scores, and passes requests on.

It stores the entrant's replies, so that a stopped entrant replays what it had got and counts it again.
"""

import json
import sqlite3
import threading
import time
import urllib.error
import urllib.request
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hardwon.core.data import digest
from hardwon.core.errors import HardwonError
from hardwon.core.masking import mask
from hardwon.playbook import embedding

PATIENCE = 2 * 3600
"""The seconds that one reply may take."""
RETRY_WAITS = (2, 10, 60, 300)
STUDENT_MODELS = ("student", "local")
"""What entrants call the student. Any other name is a role of the teacher."""


@dataclass(frozen=True)
class Endpoint:
    """A Chat Completions server, and the name of a model there. The name may hold `{role}`."""

    url: str
    key: str
    model: str


@dataclass(frozen=True)
class Call:
    """One answered request."""

    phase: str
    role: str
    prompt_tokens: int
    tokens: int
    cut_off: bool
    asked: object
    """The last message."""


@dataclass(frozen=True)
class Rules:
    """How the meter treats one entrant's requests."""

    student_reply: int
    teacher_reply: int
    adapts: bool = False
    """Whether the entrant may lower a reply limit to keep its budget, and handles a refused setting."""


class UpstreamFailed(Exception):
    """A model could not be reached, which must not count against the entrant."""


class Meter(ThreadingHTTPServer):
    """Its routes, under /PHASE, are v1/chat/completions, v1/embeddings, score and spent."""

    request_queue_size = 128

    def __init__(self, student: Callable[[], Endpoint], teacher: Endpoint | None, rules, score, store):
        super().__init__(("127.0.0.1", 0), Handler)
        self.score = score
        self.calls: list[Call] = []
        self.refused = Counter()
        """By phase, the requests that the student's server turned down, such as a prompt that is too long."""
        self.failure: str | None = None
        self._student, self._teacher, self._rules = student, teacher, rules
        self._lock = threading.Lock()
        self._draws = Counter()
        self._replies = sqlite3.connect(store, isolation_level=None, check_same_thread=False)
        self._replies.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, body BLOB)")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self.shutdown()
        self.server_close()
        self._replies.close()
        if self.failure and kind is not KeyboardInterrupt:
            raise UpstreamFailed(self.failure)

    def url(self, phase):
        return f"http://127.0.0.1:{self.server_port}/{phase}"

    def spent(self):
        """Return the tokens of learning so far, or None if there is no point in going on."""
        return None if self.failure else sum(call.tokens for call in self.calls if call.phase == "learning")

    def complete(self, phase, request):
        """Return the status and the body of the reply to a Chat Completions request."""
        name = request["model"].rpartition("/")[2]
        role = "student" if name in STUDENT_MODELS else name
        request = self._within_the_rules(request | {"model": role})
        key = self._key(request)
        with self._lock:
            stored = self._replies.execute("SELECT body FROM replies WHERE key = ?", (key,)).fetchone()
        status, body = (200, stored[0]) if stored else self._ask(role, request)
        if status != 200:
            self.refused[phase] += role == "student"
            return status, body
        reply = json.loads(body)
        used, cut_off = reply["usage"], reply["choices"][0].get("finish_reason") == "length"
        tokens, asked = used["prompt_tokens"] + used["completion_tokens"], request["messages"][-1]
        with self._lock:
            self._replies.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, body))
            self.calls.append(Call(phase, role, used["prompt_tokens"], tokens, cut_off, asked.get("content")))
        return 200, body

    def _within_the_rules(self, request):
        is_student = request["model"] == "student"
        limit = self._rules.student_reply if is_student else self._rules.teacher_reply
        asked = [request.pop(name, None) for name in ("max_tokens", "max_completion_tokens")]
        if self._rules.adapts:
            limit = min(filter(None, [*asked, limit]))
        return request | {"stream": False, "max_tokens": limit} | ({"temperature": 0} if is_student else {})

    def _key(self, request):
        """Equal requests share a reply only at temperature 0. Samples are told apart by their number."""
        key = digest(request)
        if request.get("temperature") == 0:
            return key
        with self._lock:
            self._draws[key] += 1
            return digest(key, self._draws[key])

    def _ask(self, role, request):
        if self.failure:
            return _refusal(self.failure)
        try:
            endpoint = self._student() if role == "student" else self._teacher
        except HardwonError as error:
            self.failure = str(error)
            return _refusal(self.failure)
        for wait in (0, *RETRY_WAITS):
            time.sleep(wait)
            status, body = _post(endpoint, request | {"model": endpoint.model.replace("{role}", role)})
            if status == 200 and _is_completion(body):
                return status, body
            if status == 400 and (role == "student" or self._rules.adapts):
                return 400, body
            # llama.cpp may answer 500 to a prompt that is too long, or to a reply that it cannot parse.
            if status == 500 and endpoint.model == "local":
                return 400, body
            if status < 500 and status not in (200, 408, 429):
                break
        said = mask(body.decode(errors="replace")[:400]).replace(endpoint.key, "KEY")
        self.failure = f"The {role}'s server gave no reply with token counts (HTTP {status}): {said}"
        return _refusal(self.failure)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        _, phase, route = self.path.split("/", 2)
        match route:
            case "v1/chat/completions":
                status, body = self.server.complete(phase, request)
            case "v1/embeddings":
                status, body = 200, json.dumps(_embeddings(request["input"])).encode()
            case "score":
                status, body = 200, json.dumps(self.server.score(*request)).encode()
            case "spent":
                status, body = 200, json.dumps(self.server.spent()).encode()
            case _:
                status, body = _refusal(f"The meter has no route {route}.")
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _post(endpoint, request):
    if "//api.openai.com/" in endpoint.url:
        request["max_completion_tokens"] = request.pop("max_tokens")
    headers = {"authorization": f"Bearer {endpoint.key}", "content-type": "application/json"}
    sent = urllib.request.Request(f"{endpoint.url}/chat/completions", json.dumps(request).encode(), headers)
    try:
        with urllib.request.urlopen(sent, timeout=PATIENCE) as response:
            return 200, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except (OSError, HTTPException) as error:
        return 502, str(error).encode()


def _is_completion(body):
    try:
        reply = json.loads(body)
        return bool(reply["choices"]) and {"prompt_tokens", "completion_tokens"} <= reply["usage"].keys()
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def _refusal(message):
    return 400, json.dumps({"error": {"message": message}}).encode()


def _embeddings(texts):
    """A teacher need not offer embeddings, so a peer that wants them gets Hardwon's, free of charge."""
    rows = [
        {"object": "embedding", "index": index, "embedding": list(map(float, array("b", vector)))}
        for index, vector in enumerate(map(embedding.embed, texts))
    ]
    usage = {"prompt_tokens": 0, "total_tokens": 0}
    return {"object": "list", "model": embedding.REPOSITORY, "data": rows, "usage": usage}
