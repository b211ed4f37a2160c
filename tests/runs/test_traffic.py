import gzip
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hardwon
from hardwon.evaluation.live import compare_live
from hardwon.runs.traffic import Traffic, read_traffic


def test_many_threads_record_into_the_state_folder_and_feedback_follows_by_id(playbook):
    lesson, recorder = playbook.add("Mind the card."), hardwon.Recorder()
    recorder.feedback(3, score=0, feedback="PASSWORD=hunter2")
    (file := playbook.state / "traffic.jsonl").write_text(file.read_text() + '{"half')
    with ThreadPoolExecutor(8) as threads:
        threads.map(
            lambda n: recorder.record("card " * 3000, {n}, playbook.recall("card", request_id=n)), range(40)
        )
    Path("log.gz").write_bytes(gzip.compress(file.read_bytes().replace(b'{"type', b'12:00 INFO {"type')))
    traffic = read_traffic([file])
    assert (len(traffic.episodes), traffic.other_lines, recorder.lost, read_traffic([Path("log.gz")])) == (
        40,
        1,
        0,
        traffic,
    )
    found = [traffic.episodes["3"][name] for name in ("score", "feedback", "lessons", "version")]
    assert found == [0, "PASSWORD=[secret]", [lesson.id], 1]


def test_recording_never_raises_and_writes_nothing_unredacted(caplog):
    Path("file").touch()
    (closed := io.StringIO()).close()
    kept, cycle = [], []
    cycle.append(cycle)
    recorders = [hardwon.Recorder(to) for to in ("file/state", closed, lambda record: 1 / 0, 5)]
    recorders += [hardwon.Recorder(kept.append, redact=redact) for redact in (int, lambda text: None)]
    assert [(one.record("a private text", "b", id=1), one.lost) for one in recorders] == [("1", 1)] * 6
    sound = hardwon.Recorder(kept.append)
    for arguments in ({"input": cycle}, {"score": 7}, {"guidance": "text"}):
        sound.record(**{"input": "a", "output": "b"} | arguments)
    assert (sound.lost, kept, len(caplog.records), "a private text'" in caplog.text) == (3, [], 7, False)


def test_a_hash_of_the_id_holds_out_the_stated_share(playbook):
    playbook.add("Mind the card.")
    held = [n for n in range(1000) if not playbook.recall("card", request_id=n, holdout=0.2)]
    assert 160 < len(held) < 240
    assert not any(playbook.recall("a card", request_id=str(n), holdout=0.3) for n in held)
    with pytest.raises(hardwon.InputError, match="request_id"):
        playbook.recall("card", holdout=0.2)


def simulated(draw, with_lessons, without, size=600, share=0.2):
    sides = [draw.random() < share for _ in range(size)]
    rows = [
        {"holdout": share, "held_out": held, "score": draw.random() < (without if held else with_lessons)}
        for held in sides
    ]
    return [row | {"at": str(share)} for row in rows]


def verdict(rows):
    return compare_live(Traffic(dict(enumerate(rows))), "default").verdict


def test_the_comparison_finds_a_planted_gain_and_claims_none_where_there_is_none():
    draw = random.Random(0)
    assert [verdict(simulated(draw, 0.8, 0.6)) for _ in range(20)].count("better") >= 18
    assert [verdict(simulated(draw, 0.6, 0.6)) for _ in range(100)].count("undecided") >= 95


def test_a_changed_share_is_not_taken_for_a_gain():
    draw = random.Random(0)
    assert (
        verdict(simulated(draw, 0.9, 0.9, share=0.05) + simulated(draw, 0.3, 0.3, share=0.5)) == "undecided"
    )


def test_a_file_from_a_newer_version_is_refused():
    Path("t.jsonl").write_text(json.dumps({"type": "episode", "id": 1, "format": 2}))
    with pytest.raises(hardwon.InputError, match="newer"):
        read_traffic([Path("t.jsonl")])
