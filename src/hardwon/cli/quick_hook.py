"""`hardwon hook`, without the time that click takes to load. Whatever happens, it exits with 0."""

import contextlib
import json
import os
import sys
import threading

_SECONDS = 3.0
_LONGEST_EVENT = 16 * 2**20


def answer(agent: str, options: dict[str, str]) -> None:
    """Read one hook event on stdin and print the response, or give up silently after a few seconds."""
    watchdog = threading.Timer(_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    try:
        from hardwon.connect.hook import respond

        if response := respond(agent, json.loads(sys.stdin.buffer.read(_LONGEST_EVENT)), options):
            sys.stdout.write(json.dumps(response) + "\n")
            sys.stdout.flush()
    except Exception as error:  # noqa: BLE001 - a hook must never break the agent
        with contextlib.suppress(OSError):
            sys.stderr.write(f"hardwon hook: {type(error).__name__}: {error}\n")
    watchdog.cancel()
