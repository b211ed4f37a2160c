"""Writers for test_durability.py. They are forked from one clean process, which keeps 200 of them quick."""

import os
import random
import signal
import sys
import time

from hardwon import Playbook


def write(name, rounds, acknowledge):
    """Each round adds two lessons, and retires both in one version."""
    playbook = Playbook.open("state")
    for number in range(rounds):
        first = playbook.add(f"kept {name} {number}")
        os.write(acknowledge, f"{first.id}\n".encode())
        pair = [playbook.remove(playbook.add(f"pair {name} {number} {half}").id).id for half in "ab"]
        playbook.accept(*pair)


def fork(name, rounds):
    if child := os.fork():
        return child
    try:
        write(name, rounds, sys.stdout.fileno())
    except BaseException as error:  # noqa: BLE001 - a child must never return into the parent's loop
        print(repr(error), file=sys.stderr)
        os._exit(1)
    os._exit(0)


def together():
    children = [fork(f"w{number}", 15) for number in range(8)]
    return max(os.waitpid(child, 0)[1] for child in children)


def killed():
    chance = random.Random(0)
    for number in range(100):
        children = [fork(f"k{number}{half}", 10**6) for half in "ab"]
        for child in children:
            time.sleep(chance.uniform(0, 0.02))
            os.kill(child, signal.SIGKILL)
        if any(os.waitpid(child, 0)[1] != signal.SIGKILL for child in children):
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(bool({"together": together, "killed": killed}[sys.argv[1]]()))
