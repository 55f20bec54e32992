import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.errors import InputError
from speech.events import Word
from speech.text.subtitles import Line, LineBuilder, lines, running_text, write_transcript


def timed(texts, start=0.0, each=0.25):
    return [Word(text, start + n * each, start + (n + 1) * each) for n, text in enumerate(texts)]


def spoken(text, start=0.0, each=0.25):
    return timed([f" {word}" for word in text.split()], start, each)


def rows(srt):
    return [row for cue in srt.strip().split("\n\n") for row in cue.splitlines()[2:]]


TWO_LINES = spoken("Hello there.", 0.5) + spoken("How are you?", 3661.0, 0.5)


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("txt", "Hello there.\nHow are you?\n"),
        (
            "srt",
            "1\n00:00:00,500 --> 00:00:01,500\nHello there.\n\n"
            "2\n01:01:01,000 --> 01:01:02,500\nHow are you?\n\n",
        ),
        (
            "vtt",
            "WEBVTT\n\n1\n00:00:00.500 --> 00:00:01.500\nHello there.\n\n"
            "2\n01:01:01.000 --> 01:01:02.500\nHow are you?\n",
        ),
    ],
)
def test_each_format(format, expected):
    assert write_transcript(TWO_LINES, format) == expected


def test_json_holds_the_language_the_lines_and_the_words():
    transcript = json.loads(write_transcript(TWO_LINES, "json", "en"))
    assert (transcript["text"], transcript["language"]) == ("Hello there. How are you?", "en")
    assert transcript["lines"][0] == {"text": "Hello there.", "start": 0.5, "end": 1.0}
    assert transcript["words"][1] == {"text": " there.", "start": 0.75, "end": 1.0}


def test_no_words_make_valid_empty_files():
    assert [write_transcript([], format) for format in ("txt", "srt", "vtt")] == ["", "", "WEBVTT\n"]


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="txt, srt, vtt, json"):
        write_transcript([], "doc")


def test_a_sentence_ends_a_line_but_a_title_does_not():
    words = spoken("We went to see Dr. Brown and J. Smith. They were out.")
    assert [line.text for line in lines(words)] == [
        "We went to see Dr. Brown and J. Smith.",
        "They were out.",
    ]


def test_a_late_closing_mark_stays_with_its_word():
    assert lines([Word(" Well", 0, 1), Word("?", 4, 4)]) == [Line("Well?", 0, 4)]


def test_long_speech_has_short_rows():
    text = "the quick brown fox jumps over the lazy dog " * 10
    written = rows(write_transcript(spoken(text), "srt"))
    assert " ".join(written) == text.strip()
    assert max(map(len, written)) <= 42


def test_chinese_has_rows_half_as_long_that_start_with_no_mark():
    text = "桥下垂直净空十五米，该项目于八月完工但直到三月才开始通车而且没有任何停顿地继续说下去。" * 3
    written = rows(write_transcript(timed(text, each=0.1), "srt"))
    assert "".join(written) == text
    assert all(len(row) <= 21 and row[0].isalnum() for row in written)


def test_markup_stays_text():
    words = timed([" <b>a&b</b>", " -->", "\n\n2\n", " {\\an8}"])
    vtt, srt = write_transcript(words, "vtt"), write_transcript(words, "srt")
    assert vtt.splitlines()[-1] == "&lt;b&gt;a&amp;b&lt;/b&gt; --&gt; 2 {\\an8}"
    (row,) = rows(srt)
    assert row.replace("\u2060", "") == "<b>a&b</b> --> 2 {\\an8}"
    assert not re.search(r"</?b|-->|\{\\", row)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([" a", " longer,", " sentence.", "字", "。"]), st.floats(0, 3))),
    st.integers(0, 20),
)
def test_words_added_in_parts_give_the_same_text_and_lines(gaps, split):
    words, now = [], 0.0
    for text, gap in gaps:
        words.append(Word(text, now + gap, now := now + gap + 0.2))
    early, late = words[:split], words[split:]
    builder = LineBuilder()
    assert builder.add(early) + builder.add(late) + builder.finish() == lines(words)
    assert running_text(early) + running_text(late, after=early[-1] if early else None) == running_text(words)
    assert "".join(line.text for line in lines(words)).replace(" ", "") == "".join(
        running_text(words).split()
    )


DIALOGUE = [Word(" So", 0, 1, "Ada"), Word(" yes", 1, 2, "<b>Bo"), Word(" no", 2, 3, "<b>Bo")]


@pytest.mark.parametrize(
    ("format", "parts"),
    [
        ("txt", ["Ada: So\n<b>Bo: yes no\n"]),
        ("srt", ["01,000\nAda: So\n", "03,000\n<\u2060b>Bo: yes no\n"]),
        ("vtt", ["01.000\n<v Ada>So\n", "03.000\n<v &lt;b&gt;Bo>yes no\n"]),
    ],
)
def test_every_export_names_the_speakers_and_no_cue_mixes_two(format, parts):
    assert all(part in write_transcript(DIALOGUE, format) for part in parts)


def test_json_has_speakers_only_if_there_are_any():
    exported = json.loads(write_transcript(DIALOGUE, "json"))
    assert [item["speaker"] for item in exported["lines"] + exported["words"][:1]] == ["Ada", "<b>Bo", "Ada"]
    assert "speaker" not in write_transcript([Word(" So", 0, 1)], "json")


def test_cues_of_two_channels_may_overlap_and_are_in_time_order():
    words = [Word(" One", 0, 3), Word(" two", 5, 6), Word(" Other", 1, 2, channel=1)]
    times = [row[6:8] + row[23:25] for row in write_transcript(words, "srt").splitlines() if "-->" in row]
    assert times == ["0003", "0102", "0506"]
