import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.errors import InputError
from speech.events import Word, Words
from speech.library.documents.transcript import (
    Transcript,
    rename_speaker,
    replace_text,
    set_speaker,
    set_text,
    speakers_record,
    words_record,
)
from speech.library.journal import replay
from speech.text.subtitles import ROW_COLUMNS, columns


def spoken(text, start, speaker=None):
    return [Word(f" {word}", start + n, start + n + 0.5, speaker) for n, word in enumerate(text.split())]


class Journal:
    def __init__(self, words):
        self.records = [words_record(Words(tuple(words), (), 0, "en"))]

    @property
    def now(self):
        return Transcript.replay(json.loads(json.dumps(self.records)))

    def apply(self, correction, *arguments):
        self.records += correction(self.now, *arguments)
        return self.now


@pytest.fixture
def journal():
    return Journal(
        [
            *spoken("We met anti fon today.", 0, "Speaker 1"),
            *spoken("The cat sat.", 5, "Speaker 2"),
            *spoken("Good cats", 8, "Speaker 3"),
        ]
    )


def test_unchanged_words_keep_their_times_and_new_ones_take_those_they_replace(journal):
    before = journal.now.words
    words = journal.apply(set_text, 0, "We really met, Antiphon today.").words
    assert [(word.text, word.start, word.end) for word in words[:5]] == [
        (" We", 0, 0.5),
        (" really", 0.5, 1),
        (" met,", 1, 1.5),
        (" Antiphon", 2, 3.5),
        (" today.", 4, 4.5),
    ]
    assert words[5:] == before[5:]
    assert "Speaker 1: We really met, Antiphon today.\n" in journal.now.export("txt")


def test_chinese_words_keep_their_times():
    words = [Word("今天", 0, 1), Word("天汽", 1, 2), Word("很好。", 2, 3)]
    assert Journal(words).apply(set_text, 0, "今天天气很好。").words == (
        words[0],
        Word("天", 1, 1.5),
        Word("气", 1.5, 2),
        words[2],
    )


def test_an_emptied_line_leaves_the_exports_and_can_be_written_again(journal):
    emptied = journal.apply(set_text, 1, " ")
    assert [line.text for line in emptied.lines] == ["We met anti fon today.", "", "Good cats"]
    assert emptied.export("srt").count("-->") == len(json.loads(emptied.export("json"))["lines"]) == 2
    assert journal.apply(set_text, 1, "Yes.").words[5] == Word(" Yes.", 5, 7.5, "Speaker 2")


def test_speakers_are_changed_renamed_and_merged(journal):
    journal.apply(rename_speaker, "Speaker 1", " Ada\n")
    assert journal.apply(rename_speaker, "Speaker 3", "Speaker 2").speakers == ["Ada", "Speaker 2"]
    assert [line.speaker for line in journal.apply(set_speaker, 2, "Bo").lines] == ["Ada", "Speaker 2", "Bo"]


def test_replacing_takes_whole_words_in_any_case_and_the_text_literally(journal):
    assert journal.apply(replace_text, "CAT", r"\1 dog").text.endswith(r"The \1 dog sat. Good cats")
    assert replace_text(journal.now, "we", "I", match_case=True) == replace_text(journal.now, ".*", "") == []


def test_a_phrase_is_found_across_two_lines():
    journal = Journal([*spoken("We met anti", 0), *spoken("fon today.", 9)])
    assert [line.text for line in journal.apply(replace_text, "anti fon", "Antiphon").lines] == [
        "We met Antiphon",
        "today.",
    ]


def test_words_that_come_after_a_correction_start_a_line_and_can_be_relabelled(journal):
    journal.apply(set_text, 2, "Fine")
    journal.records += [
        words_record(Words(tuple(spoken("and more", 10)), (), 0)),
        speakers_record(["Bo"] * 2),
    ]
    assert [(line.speaker, line.text) for line in journal.now.lines[2:]] == [
        ("Speaker 3", "Fine"),
        ("Bo", "and more"),
    ]


@pytest.mark.parametrize(
    ("correction", "arguments", "cause"),
    [
        (set_text, (3, "x"), "no line 4"),
        (set_speaker, (-1, "x"), "no line 0"),
        (set_text, (0, "x" * 2001), "limit is 2,000"),
        (rename_speaker, ("Nobody", "x"), "no speaker named"),
        (rename_speaker, ("Speaker 1", " "), "Give the speaker a name"),
        (replace_text, (" ", "x"), "what to find"),
    ],
)
def test_a_bad_correction_names_its_cause(journal, correction, arguments, cause):
    with pytest.raises(InputError, match=cause):
        journal.apply(correction, *arguments)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.text("ab .,-\n你好\u0301", max_size=90)), max_size=4))
def test_no_edit_moves_a_line_loses_a_character_or_disorders_the_times(edits):
    journal = Journal([*spoken("a b ab", 0), *spoken("b, a", 5), *spoken("a a a.", 10)])
    expected = [line.text for line in journal.now.lines]
    for line, text in edits:
        expected[line] = " ".join(text.split())
        assert [line.text for line in journal.apply(set_text, line, text).lines] == expected
    times = [time for word in journal.now.words for time in (word.start, word.end)]
    assert times == sorted(times)


def test_the_public_constructor_and_words_without_speakers_still_work():
    transcript = Transcript((Word(" Hi.", 0, 1),), "en")
    assert Transcript.replay([{"type": "words", "words": [[" Hi.", 0, 1]], "language": "en"}]) == transcript
    assert replace(transcript, words=(Word(" Ho.", 0, 1),)).export("txt") == "Ho.\n"


@pytest.mark.parametrize(
    ("said", "new", "expected"),
    [
        ("Colour is nice. Colour, I said.", "color", "Color is nice. Color, I said."),
        ("We like Colour and colour.", "color", "We like color and color."),
        ("Colour is nice.", "iColor", "iColor is nice."),
    ],
)
def test_a_replaced_word_keeps_the_capital_of_its_sentence(said, new, expected):
    assert Journal(spoken(said, 0)).apply(replace_text, "colour", new).text == expected


@pytest.mark.parametrize("format", ["srt", "vtt"])
@pytest.mark.parametrize("text", ["and so on " * 30, "等等" * 90], ids=["spaced", "wide"])
def test_a_long_edit_or_name_gives_more_cues_and_no_longer_rows(journal, format, text):
    journal.apply(rename_speaker, "Speaker 2", name := "Maria de los Angeles")
    cues = journal.apply(set_text, 1, text).export(format).replace(f"<v {name}>", "").split("\n\n")
    rows = [cue.strip().split("\n")[2:] for cue in cues if " on" in cue or "等" in cue]
    assert all(len(two) <= 2 and max(map(columns, two)) <= ROW_COLUMNS for two in rows)
    assert "".join(" ".join(map(" ".join, rows)).replace(f"{name}:", "").split()) == "".join(text.split())


@pytest.mark.parametrize("word", [[None, 0, 1], [" a", None, 1], [" a", 0, "1"], [" a", 0, 1, 5], None])
@pytest.mark.parametrize("record", [{"type": "words", "language": "en"}, {"type": "line", "line": 0}])
def test_a_malformed_word_costs_only_its_record(journal, record, word):
    intact = journal.apply(set_text, 0, "Hello.")
    found = replay(Transcript, [*journal.records, {**record, "words": [word]}])
    assert found.damaged and found.document.export("srt") == intact.export("srt")
