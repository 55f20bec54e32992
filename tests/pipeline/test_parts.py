import asyncio

import numpy as np
import pytest

from speech.events import text_of
from speech.pipeline.llm_context import ContextItem, LLMContext
from speech.pipeline.playback import Playback
from speech.pipeline.text_aggregator import clauses, without_markdown
from speech.pipeline.turn_strategies import (
    end_of_turn_pause,
    is_backchannel,
    is_garbled_grunt,
    is_stop_command,
)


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


@pytest.mark.parametrize(
    ("text", "over", "pause"),
    [("Why?", 0.95, 0.5), ("Why?", 0.5, 0.88), ("Why?", 0.05, 1.6), ("Tell me about the", 0.99, 1.6)],
)
def test_smart_turn_shortens_or_lengthens_the_wait(text, over, pause):
    assert end_of_turn_pause(text, over) == pause


@pytest.mark.parametrize(
    ("text", "seconds", "backchannel"),
    [
        ("Uh-huh.", 0.4, True),
        ("Mm-hmm, okay, yeah.", 1.3, True),
        ("", 1.0, True),
        ("Thank you.", 0.3, True),  # Whisper's words for a cough
        ("Stop.", 0.3, False),
        ("Okay, wait.", 0.6, False),
        ("Why?", 0.3, False),
        ("Is it?", 0.4, False),
        ("Nein!", 0.3, False),
        ("Tell me a joke.", 0.9, False),
        ("ah " * 200 + "x", 1.0, False),
        *((word, 0.4, False) for word in ("Yes.", "Cancel.", "Help!", "Tuesday.")),
    ],
)
def test_a_backchannel_is_told_from_an_interruption(text, seconds, backchannel):
    assert is_backchannel(text, seconds) == backchannel


def test_only_a_brief_sound_that_is_no_word_counts_as_a_garbled_grunt():
    assert is_garbled_grunt("Maha.", 0.5) and is_garbled_grunt("Bahé", 0.5)
    assert not is_garbled_grunt("Maha.", 0.9)
    assert not any(is_garbled_grunt(text, 0.5) for text in ("Cancel.", "Tuesday.", "42", "Don’t!", "Stopp"))


@pytest.mark.parametrize(
    "text",
    [
        *("Stop.", "Be quiet!", "That’s enough, thanks.", "Okay, okay, stop talking please.", "Shut up."),
        *("Can you stop?", "No, stop it, stop.", "Hold on a second.", "Never mind.", "Hör auf, bitte.", "停"),
    ],
)
def test_a_stop_command_is_known(text):
    assert is_stop_command(text)


@pytest.mark.parametrize(
    "text",
    ["Stop my order.", "Where is the bus stop?", "Cancel.", "No.", "Is that enough?", "Wait, why?", ""],
)
def test_other_words_are_no_stop_command(text):
    assert not is_stop_command(text)


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (
            "# Tea\n- **Boil** the water, *then wait*.\n- Add `tea`.\n\n---\n",
            "Tea Boil the water, then wait. Add tea.",
        ),
        (
            "See [the long list of teas in the shop](https://x.example/a).",
            "See the long list of teas in the shop.",
        ),
        ("__Yes__, 2 * 3 or 2*3 is my_sum [laughs].", "Yes, 2 * 3 or 2*3 is my_sum [laughs]."),
    ],
)
def test_markdown_is_removed_from_each_clause(answer, shown):
    assert " ".join(map(without_markdown, cut(answer, 3))).split() == shown.split()


def test_history_is_bounded_and_keeps_the_persona_and_the_latest_turns():
    history = LLMContext(2400)
    for turn in range(100):
        history = history.plus(ContextItem("user", f"question {turn} " * 9))
        history = history.plus(ContextItem("assistant", f"answer {turn} " * 9))
    system, *recent = history.messages("You are Mira.")
    assert system["content"].startswith("You are Mira.")
    assert recent[0]["role"] == "user" and "answer 99" in recent[-1]["content"]
    assert sum(len(turn["content"]) for turn in recent) <= 2400


def test_an_unheard_answer_leaves_one_question():
    history = LLMContext(
        2400, (ContextItem("user", "One."), ContextItem("assistant", ""), ContextItem("user", "Two."))
    )
    assert history.messages("")[1:] == [{"role": "user", "content": "One. Two."}]


def test_words_count_as_heard_when_their_middle_has_played():
    playback = Playback()
    playback.begin_clause("aaaa bbbb cccc")
    playback.add(np.ones(3 * 1920, np.float32))
    playback.end_clause()
    playback.begin_clause("🙂")
    playback.end_clause()
    assert [text_of(playback.take(1920)[1]) for _ in range(4)] == [" aaaa", " bbbb", " cccc 🙂", ""]
