"""Runs one Python node inside the sandbox. It imports nothing of Hardwon, and talks in lines of JSON."""

import importlib.util
import json
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import Any


def main() -> None:
    incoming, outgoing = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What the node prints is no message.
    turn = threading.Lock()

    def send(**message: Any) -> None:
        outgoing.write(json.dumps(message, allow_nan=False) + "\n")
        outgoing.flush()

    def llm(prompt: str | list[str], system: str = "", temperature: float | None = None) -> Any:
        several = not isinstance(prompt, str)
        with turn:
            send(prompts=list(prompt) if several else [prompt], system=system, temperature=temperature)
            replies = json.loads(incoming.readline())
        return replies if several else replies[0]

    send(ready=True)
    job = json.loads(incoming.readline())
    try:
        send(result=_call(job, {"llm": llm} if job["llm"] else {}))
    except BaseException as error:  # noqa: BLE001 - the parent reports it
        ours = [one for one in traceback.extract_tb(error.__traceback__) if "nodesets/" in one.filename]
        where = f" ({Path(ours[-1].filename).name}, line {ours[-1].lineno})" if ours else ""
        send(error=f"{type(error).__name__}: {error}{where}")
    os._exit(0)


def _call(job: dict[str, Any], more: dict[str, Any]) -> Any:
    folder = Path("nodesets").absolute()
    sys.path.append(str(folder))
    # By its path, since a nodeset may well be called `math`.
    spec = importlib.util.spec_from_file_location("_nodeset", folder / f"{job['nodeset']}.py")
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    result = getattr(module, job["function"])(**job["arguments"], **more)
    return importlib.import_module("asyncio").run(result) if hasattr(result, "cr_frame") else result


if __name__ == "__main__":
    main()
