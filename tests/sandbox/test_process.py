import asyncio
from pathlib import Path

import pytest
from support.shell import is_running, wait_until

from hardwon.sandbox.process import run_command

WITH_CHILD = "sleep 300 & echo $! > child.tmp; mv child.tmp child; "


def finish(command, stdin="", timeout=60, **options):
    return asyncio.run(run_command(command, stdin, timeout=timeout, **options))


def assert_child_ends():
    wait_until(lambda: not is_running(int(Path("child").read_text())))


def test_text_goes_through_untouched():
    text = "$(touch ran) `touch ran` 日本語\n" * 20_000
    assert finish("cat", text).stdout == text
    assert not Path("ran").exists()


def test_a_command_may_ignore_its_input():
    assert finish("echo hi", "x" * 2**20).stdout == "hi\n"


def test_a_failure_says_why_without_its_secrets():
    assert finish("echo PASSWORD=abc >&2; exit 3").problem == "exited with status 3: PASSWORD=[secret]"


def test_the_time_limit_ends_the_children_too():
    assert finish(WITH_CHILD + "wait", timeout=1).limit == "time"
    assert_child_ends()


def test_a_child_left_behind_neither_survives_nor_holds_up_the_result():
    assert finish(WITH_CHILD + "echo done").stdout == "done\n"
    assert_child_ends()


def test_endless_output_is_stopped():
    finished = finish("yes", max_output=1000)
    assert (finished.limit, len(finished.stdout)) == ("output", 1000)


@pytest.mark.parametrize("turns", [2, 3, 50])
def test_cancelling_ends_the_command_even_while_it_starts(turns):
    async def cancel_it():
        task = asyncio.create_task(run_command(WITH_CHILD + "wait", timeout=300))
        for _ in range(turns):
            await asyncio.sleep(0)
        wait_until(Path("child").exists)
        task.cancel()
        assert (await asyncio.wait([task], timeout=30))[0]

    asyncio.run(cancel_it())
    assert_child_ends()
