"""A replica. It reads `{"id": ..., "ticket": ...}` or `{"id": ..., "desk": ...}` from each line of stdin.

A ticket is answered on stderr. `desk` says later where it really belonged. Records go to stdout, so
nothing is written to disk.
"""

import json
import sys

from bot import answer
from privacy import redact

import hardwon

playbook = hardwon.Playbook.load("playbook.snapshot.json")
recorder = hardwon.Recorder(sys.stdout, redact=redact)
answered = {}

for request in map(json.loads, sys.stdin):
    if "ticket" in request:
        guidance = playbook.recall(request["ticket"], request_id=request["id"], holdout=0.1)
        desk = answered[request["id"]] = answer(request["ticket"], guidance)
        recorder.record(request["ticket"], desk, guidance)
        print(request["id"], desk, file=sys.stderr)
    else:
        right = answered.pop(request["id"], None) == request["desk"]
        recorder.feedback(request["id"], score=right, expected=request["desk"])
