import asyncio

import numpy as np
import pytest

from speech.models.cascade.conversation import end_of_turn_pause
from speech.models.cascade.playback import Playback
from speech.models.cascade.reply import KEPT_CHARACTERS, ChatHistory, clauses


def cut(text, size):
    async def pieces():
        for start in range(0, len(text), size):
            yield text[start : start + size]

    async def collect():
        return [clause async for clause in clauses(pieces())]

    return asyncio.run(collect())


@pytest.mark.parametrize("size", [1, 5, 1000])
@pytest.mark.parametrize(
    "expected",
    [
        ["Of course,", "Dr. Lee paid $1,250.50,", "or so, I think.", "Why?"],
        ["The tallest mountain on Earth is Everest", "in the Himalayas."],
        ["Two things:", "1. Eat.", "2. Sleep"],
    ],
)
def test_clauses_do_not_depend_on_how_the_text_arrives(expected, size):
    assert cut(" ".join(expected), size) == expected


def test_a_rambling_answer_ends_with_a_sentence():
    assert cut("This goes on and on. " * 40, 7) == ["This goes on and on."] * 14


def test_text_with_no_marks_is_still_cut_and_whole():
    found = cut("la " * 100, 3)
    assert len(found) > 2 and " ".join(found).split() == ["la"] * 100


@pytest.mark.parametrize(
    ("text", "unfinished"),
    [
        ("What is the capital of", True),
        ("Tell me about the.", True),
        ("Well...", True),
        ("What is it made of?", False),
    ],
)
def test_an_unfinished_sentence_is_noticed(text, unfinished):
    assert end_of_turn_pause(text) == (1.6 if unfinished else 0.88)


def test_history_is_bounded_and_keeps_the_persona_and_the_latest_turns():
    history = ChatHistory("You are Mira.")
    for turn in range(100):
        history = history.plus("user", f"question {turn} " * 9).plus("assistant", f"answer {turn} " * 9)
    system, first, *_, last = history.messages
    assert system["content"].startswith("You are Mira.")
    assert first["role"] == "user" and "answer 99" in last["content"]
    assert sum(len(turn["content"]) for turn in history.recent) <= KEPT_CHARACTERS


def test_an_unheard_answer_leaves_one_question():
    history = ChatHistory("").plus("user", "One.").plus("assistant", "").plus("user", "Two.")
    assert history.recent == ({"role": "user", "content": "One. Two."},)


def test_words_count_as_heard_when_their_middle_has_played():
    playback = Playback()
    playback.begin_clause("aaaa bbbb cccc")
    playback.add(np.ones(3 * 1920, np.float32))
    playback.end_clause()
    playback.begin_clause("🙂")
    playback.end_clause()
    assert [playback.next_frame()[1] for _ in range(4)] == [["aaaa"], ["bbbb"], ["cccc", "🙂"], []]
