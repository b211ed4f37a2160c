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

for request in map(json.loads, sys.stdin):
    if "ticket" in request:
        guidance = playbook.recall(request["ticket"], request_id=request["id"], holdout=0.1)
        desk = answer(request["ticket"], guidance)
        recorder.record(request["ticket"], desk, guidance)
        print(request["id"], desk, file=sys.stderr)
    else:
        recorder.feedback(request["id"], expected=request["desk"])
