import pytest

from speech.models.voxtral.tokenizer import IncrementalDetokenizer, Vocabulary
from tests.models.voxtral.support import TINY


def write(pieces, start=0.0):
    writer = IncrementalDetokenizer(start)
    words = [word for k, piece in enumerate(pieces) for word in writer.add(piece, start + (k + 1) * 0.08)]
    return words + writer.finish()


@pytest.mark.parity
def test_recorded_texts():
    vocabulary = Vocabulary(TINY.case.folder / "tekken.json")
    for example in TINY.case.facts["decode_cases"]:
        words = write([vocabulary[token] for token in example["ids"]])
        assert "".join(word.text for word in words) == example["joined_bytes"]


def test_a_word_ends_at_its_marker_and_words_without_one_follow_in_order():
    words = write([b""] * 10 + [b" Hel", b"lo", b",", b" you", b"", b"", b"", b" too"])
    assert [(word.text, word.end) for word in words] == [(" Hello,", 0.8), (" you", 1.04), (" too", 1.36)]
    assert 0 < words[0].start < words[0].end == words[1].start < words[1].end <= words[2].start


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["你好", "世界", "。"], ["你好", "世界。"]),
        ([" in", " ", "1", "9"], [" in", " 19"]),
        ([" 안녕", "하세요"], [" 안녕하세요"]),
    ],
)
def test_where_words_are_split(pieces, expected):
    assert [word.text for word in write([piece.encode() for piece in pieces])] == expected


@pytest.mark.parametrize(("first", "expected"), [("So", " So"), (" So", " So"), ("好", "好")])
def test_a_later_run_does_not_stick_to_the_word_before(first, expected):
    assert write([b"", first.encode()], start=30.0)[0].text == expected
