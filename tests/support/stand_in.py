"""Stands in for `claude`, `codex` or `gemini`, with the JSON that each documents."""

import json
import os
import sys
from pathlib import Path

name, *arguments = sys.argv[1:]
prompt = sys.stdin.read()
seen = {"arguments": arguments, "prompt": prompt, "files": [str(path) for path in Path().rglob("*.*")]}
Path(os.environ["HOME"], "seen.json").write_text(json.dumps(seen))
limited = Path(os.environ["HOME"], "limited").exists()
if Path("calc.py").exists():
    Path("calc.py").write_text("def add(a, b):\n    return a + b\n")

if name == "claude":
    usage = {"input_tokens": 3, "cache_read_input_tokens": 4, "output_tokens": 2}
    said = "You've hit your limit · resets 3pm" if limited else "Paris"
    result = {"type": "result", "subtype": "success", "is_error": limited, "result": said}
    print(json.dumps(result | {"usage": usage, "total_cost_usd": 0.01}))
elif name == "codex":
    events = [{"type": "error", "message": "Reconnecting"}]
    events += [
        {"type": "item.completed", "item": {"type": "agent_message", "text": t}} for t in ("Hm.", "Paris")
    ]
    failed = {"type": "turn.failed", "error": {"message": "You've hit your usage limit."}}
    events.append(
        failed if limited else {"type": "turn.completed", "usage": {"input_tokens": 7, "output_tokens": 2}}
    )
    print("\n".join(map(json.dumps, events)))
else:
    stats = {"models": {"m": {"tokens": {"prompt": 7, "candidates": 1, "thoughts": 1}}}}
    result = {"error": {"message": "Quota limit reached", "code": 429}} if limited else {"response": "Paris"}
    print("Loaded cached credentials.\n" + json.dumps(result | {"stats": stats}, indent=2))
sys.exit(limited and name != "claude")
