"""Projects as a release left them, with their runs finished or not.

Each is one JSON file, since a ledger has git ignore it and a project's code is not ours to lint. The database
is kept as SQL, so that the project's path can be taken out and put back.
"""

import contextlib
import errno
import hashlib
import json
import sqlite3
import threading
from pathlib import Path

from support.pins import scripts
from support.projects import write
from support.server import Refuses, Server
from support.shell import run, run_json, wait_until
from support.world import decision

STATE = ["--state", "state"]
DATABASE = Path("state/hardwon.db")
_PRAGMAS = ("application_id", "user_version", "journal_mode")
_OUTCOME = ("verdict", "committed", "added", "n", "score", "output", "approved", "status", "solved", "files")


class ServerAtFixedAddress(Server):
    """A model's address is part of what makes its answers reusable. This waits while the port is taken."""

    PORT = 28417

    def __init__(self):
        super().__init__()
        self._http.server_close()
        wait_until(self._bind)
        self._http.script = self
        self.url = self.options["base_url"] = self.flags[-1] = f"http://127.0.0.1:{self.PORT}/v1"

    def _bind(self):
        try:
            self._http = type(self._http)(("127.0.0.1", self.PORT), self._http.RequestHandlerClass)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True


def _hash(value):
    """Written out here, so that the recorded files do not depend on the code under test."""
    return hashlib.sha256(json.dumps([value], sort_keys=True).encode()).hexdigest()[:32]


def _placeholders():
    here = Path.cwd()
    return {"@HASH_OF_WORK@": _hash(str(here / "work")), "@PROJECT@": str(here)}


def _dump(database):
    """Python's `iterdump` cannot bring a full-text index back. This copies the tables behind one."""
    schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
    virtual = [name for _, name, sql in schema if sql.startswith("CREATE VIRTUAL")]
    yield "BEGIN;"
    for kind, name, sql in schema:
        behind_an_index = name not in virtual and name.rpartition("_")[0] in virtual
        yield f"DELETE FROM {name};" if behind_an_index else f"{sql};"
        if kind == "table" and name not in virtual:
            columns = database.execute("SELECT name FROM pragma_table_info(?)", [name])
            quoted = ", ".join(f'quote("{column}")' for [column] in columns)
            for row in database.execute(f"SELECT {quoted} FROM {name} NOT INDEXED"):
                yield f"INSERT INTO {name} VALUES ({', '.join(row)});"
    yield "COMMIT;"
    for name in _PRAGMAS:
        yield f"PRAGMA {name} = {database.execute(f'PRAGMA {name}').fetchone()[0]};"


def pack(**more):
    files = [file for file in sorted(Path().rglob("*")) if file.is_file() and "hardwon.db" not in file.name]
    with contextlib.closing(sqlite3.connect(DATABASE)) as database:
        dump = list(_dump(database))
    text = json.dumps(more | {"files": {str(file): file.read_text() for file in files}, "database": dump})
    for placeholder, value in _placeholders().items():
        text = text.replace(value, placeholder)
    return json.loads(text)


def unpack(file):
    """Put a project into the current folder."""
    text = file.read_text("utf-8")
    for placeholder, value in _placeholders().items():
        text = text.replace(placeholder, value)
    project = json.loads(text)
    DATABASE.parent.mkdir(mode=0o700)
    write(project["files"])
    with contextlib.closing(sqlite3.connect(DATABASE)) as database:
        database.executescript("\n".join(project["database"]))
    return project


def requests(seen, is_agent):
    """A hash of the text of each request, the agent's apart from the roles'."""
    found = {"agent": [], "roles": []}
    for one in seen:
        text = json.dumps([one.system, one.messages]).replace(str(Path.cwd()), "")
        found["agent" if is_agent(one) else "roles"].append(_hash(text)[:12])
    return found


def shown():
    return {
        one["id"]: run_json("runs", "show", one["id"], *STATE) for one in run_json("runs", "list", *STATE)
    }


def script(name, server):
    """Script the server as it was for a project. Do it before `unpack`, whose files then stand."""
    return getattr(scripts, name)(server)[1]


def _record(server, name, *flags, answered=None, expect=None, before=None):
    """Run a script's command, and let the provider fail after `answered` requests. Then resume it."""
    if before:
        before()
    words, is_agent = getattr(scripts, name)(server)
    command, replying, paid, lock = [*words, "--jobs", "1", *STATE], server.reply, [], threading.Lock()

    def failing(seen):
        with lock:
            if len(paid) == answered:
                return Refuses(401)
            paid.append(seen)
        return replying(seen)

    server.reply = failing
    kept = [flag for flag in flags if not flag.startswith("--max-calls")]
    run(*command, *flags, *server.flags, expect=expect or (0 if answered is None else 3))
    project = pack(script=name, command=[*command, *kept], paid=requests(paid, is_agent), shown=shown())
    server.reply = replying
    server.seen.clear()
    result = run_json(*command, *kept, "--resume", "last", *server.flags)
    left = requests(server.seen, is_agent)
    assert not any({*left[kind]} & {*project["paid"][kind]} for kind in left), "Stop it at another request."
    return {"left": left, "outcome": {name: result[name] for name in _OUTCOME if name in result}} | project


def _story(*arguments, **options):
    return lambda server: _record(server, *arguments, **options)


def _every_event(server):
    words, _ = scripts.learn(server)
    replying, flags = server.reply, [*STATE, *server.flags, "--jobs", "1"]
    turns = iter([{"decisions": [decision(99, "add")]}])

    def reply(seen):
        return next(turns, "Nonsense.") if seen.system.startswith("You keep") else replying(seen)

    server.reply = reply
    run(*words, *flags, "--max-calls", "30", expect=4)
    run(*scripts.refine(server)[0], *flags, "--max-iterations", "1", "--check", "true", expect=1)
    run("eval", "cases.jsonl", "--split", "validation", "--agent", "cmd:echo blue", *STATE)
    return pack(shown=shown())


def _lessons():
    scripts.lessons_to_audit("state")


PROJECTS = {
    "unfinished/learn": _story("learn", answered=12),
    "unfinished/learn-in-its-test": _story("learn", answered=34),
    "unfinished/learn-out-of-budget": _story("learn", "--max-calls=14", "--online", expect=4),
    "unfinished/learn-from": _story("learn_from", answered=8),
    "unfinished/eval": _story("evaluate", answered=5),
    "unfinished/eval-with-a-judge": _story("judged", answered=3),
    "unfinished/audit": _story("audit", answered=15, before=_lessons),
    "unfinished/refine": _story("refine", answered=3),
    "unfinished/reflect": _story("reflect", "--learn", answered=1, before=scripts.transcript),
    "unfinished/evolve": _story("evolve", answered=11),
    # Between two attempts, since a worker that was stopped in the middle of one starts it again.
    "unfinished/solve": _story("solve", answered=12),
    "finished/learn": _story("learn"),
    "finished/eval": _story("evaluate"),
    "finished/audit": _story("audit", before=_lessons),
    "finished/evolve": _story("evolve"),
    "finished/solve": _story("solve"),
    "events": _every_event,
}
