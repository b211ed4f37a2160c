"""Recall by meaning, with a toy encoder in place of the model. `.ci/run` tries the real one."""

import sqlite3
from pathlib import Path

import numpy as np
import pytest
from support.projects import write

import hardwon
from hardwon.connect.hook import respond
from hardwon.playbook import embedding
from hardwon.playbook.forgetting import forget

SYNONYMS = {"amber": ("parcel", "package"), "blue": ("refund", "repayment"), "green": ("login", "password")}
CASES = [
    {"input": f"{words[split == 'test']} {split}{n}", "expected": desk, "split": split}
    for desk, words in SYNONYMS.items()
    for split in ("train", "test")
    for n in range(5)
]


@pytest.fixture
def encoded(monkeypatch):
    texts = []

    def encode(text):
        texts.append(text)
        topics = [any(word in text.lower() for word in words) for words in SYNONYMS.values()]
        return np.repeat([*topics, not any(topics)], 8).astype(float)

    monkeypatch.setattr(embedding, "_encoder", lambda: encode)
    monkeypatch.setattr(embedding, "is_available", lambda: True)
    yield texts
    embedding._embedded.cache_clear()


def copy_the_nearest(input, guidance):
    return guidance.specific[0].example.output if guidance else "?"


def learn(**options):
    return hardwon.learn(CASES, agent=copy_the_nearest, examples="only", **options)


def test_examples_that_share_no_word_are_recalled_tested_and_shipped(encoded, playbook):
    assert learn(playbook="by words").test.after == 1 / 3
    report = learn(recall="meaning")
    assert (report.committed, report.test.after) == (True, 1)
    Path("s.json").write_text(playbook.export_file(None, "snapshot").text)
    embedding._embedded.cache_clear()
    encoded.clear()
    recalled = playbook.recall("my password")
    assert [lesson.example.output for lesson in recalled.specific] == ["green"] * 4
    assert hardwon.Playbook.load("s.json").recall("my password").ids == recalled.ids
    assert encoded == ["my password"]


def test_a_lesson_needs_to_be_close_or_share_a_word_and_follows_its_edits(encoded, playbook, monkeypatch):
    learn(recall="meaning")
    lesson = playbook.add("A late parcel gets a voucher.")
    monkeypatch.setattr(embedding, "is_available", lambda: False)
    assert [lesson.id in playbook.recall(text, 900).ids for text in ("package", "voucher", "refund")] == [
        True,
        True,
        False,
    ]
    playbook.edit(lesson.id, "A refund takes a week.")
    assert [lesson.id in playbook.recall(text, 900).ids for text in ("package", "repayment")] == [False, True]


def test_forgetting_a_text_replaces_its_vector(encoded, playbook):
    learn(recall="meaning")
    forget(playbook.database, "parcel", erase=True)
    stored = sqlite3.connect(playbook.state / "hardwon.db").execute("SELECT vector FROM vectors").fetchall()
    assert (len(stored), (embedding.embed("parcel"),) in stored) == (15, False)


def test_vectors_outlive_work_without_the_model_and_a_write_adds_the_missing(encoded, playbook, monkeypatch):
    learn(recall="meaning")
    database = playbook.database
    with monkeypatch.context() as without:
        without.setattr(embedding, "is_available", lambda: False)
        forget(database, "parcel", erase=True)
    assert database.value("SELECT count(*) FROM vectors") == 10
    playbook.add("Be brief.")
    assert database.value("SELECT count(*) FROM vectors") == 16


def test_an_old_draft_neither_changes_the_recall_nor_repeats_a_live_lesson(encoded, playbook):
    first = learn(recall="meaning", commit=False, instructions="One.")
    second = learn(recall="relevant", commit=False, instructions="Two.")
    for report in (second, first):
        playbook.accept_draft(report.run)
    assert sum(lesson.live for lesson in playbook.lessons()) == 15
    assert not playbook.recall_settings.meaning


def test_the_hook_loads_no_model(encoded, playbook):
    learn(recall="meaning")
    encoded.clear()
    write({"CLAUDE.md": ""})
    said = respond("claude-code", {"hook_event_name": "UserPromptSubmit", "prompt": "login again"}, {})
    assert ("login train" in str(said), encoded) == (True, [])


def test_without_the_extra_nothing_is_spent(world, monkeypatch):
    monkeypatch.setattr(embedding, "_installed", lambda: False)
    with pytest.raises(hardwon.InputError, match=r"\.\[meaning\]"):
        world.learn(recall="meaning")
    assert world.server.seen == []
