from types import SimpleNamespace

from speech.events import Word, Words, text_of
from speech.jobs.captions import Captions, Channel


def heard(until, *words):
    return Words(tuple(Word(f" {text}", start, start + 0.4) for text, start in words), (), until)


def test_one_channel_passes_straight_through():
    update = Words((Word(" a", 0, 1),), (Word(" b", 1, 2),), 2.0, "en")
    assert Captions([Channel()]).add(0, update) == update


def test_two_who_speak_at_once_keep_their_sentences_whole_and_in_time_order():
    captions = Captions([Channel("You"), Channel("Others")])
    early = captions.add(1, heard(3, ("Right", 0.5), ("so.", 1)))
    assert (early.final, text_of(early.tentative), early.heard) == ((), " Right so.", 0)
    assert text_of(captions.add(0, heard(2, ("I", 0), ("was", 0.7))).final) == " I was"
    words = captions.add(0, heard(4, ("saying.", 1.4), ("Yes.", 3))).final
    assert [(word.text, word.speaker) for word in words] == [
        (" saying.", "You"),
        (" Right", "Others"),
        (" so.", "Others"),
    ]
    assert text_of(captions.end(0, 1).final) == " Yes."


def test_neither_silence_nor_an_endless_sentence_holds_the_other_side_back():
    captions = Captions([Channel(), Channel()])
    captions.add(1, heard(2))
    assert text_of(captions.add(0, heard(2, ("on", 0))).final) == " on"
    captions.add(1, heard(30, ("Stop.", 1)))
    words = captions.add(0, heard(30, *(("on", second) for second in range(1, 29)))).final
    assert [word.channel for word in words].index(1) == 11


def test_a_word_waits_for_its_label():
    diarizer = SimpleNamespace(
        settled=1.0, speakers=lambda words: [7 if word.start < 1 else "Ada" for word in words]
    )
    captions = Captions([Channel(None, diarizer)])
    update = captions.add(0, heard(3, ("a", 0), ("b", 2)))
    assert ([word.speaker for word in update.final], text_of(update.tentative)) == (["Speaker 1"], " b")
    assert [word.speaker for word in captions.end(0).final] == ["Ada"]
