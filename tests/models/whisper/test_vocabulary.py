import numpy as np
import pytest

from speech.models.options import TranscribeOptions
from speech.models.whisper.vocabulary import Vocabulary
from tests.models.whisper.support import heard, in_lockstep, notices, plain, recorded, silence

TERMS = "Kathryn Smythe\nKubernetes, 晓雪"
TEXT = "Please send the report to Kathryn Smythe."


def test_a_name_is_mended_in_each_excerpt_of_a_recording(engine, speech):
    assert not {"kathryn", "smythe"} <= set(heard(recorded(engine, speech(TEXT))))
    pcm = np.concatenate([speech(TEXT), silence(35), speech(TEXT)])
    assert heard(recorded(engine, pcm, TranscribeOptions(vocabulary=TERMS))) == 2 * plain(TEXT)


def test_a_name_is_mended_live(engine, speech):
    events = in_lockstep(engine, speech(TEXT), TranscribeOptions(vocabulary=TERMS), step_seconds=2)
    assert heard(events) == plain(TEXT)


@pytest.mark.parametrize(
    ("unprompted", "prompted", "taken"),
    [
        (" Ask Catherine Smith's team.", " ask Kathryn Smythe's team", " Ask Kathryn Smythe's team."),
        (" Cooper Netties.", " Kubernetes.", " Kubernetes."),
        ("小学来了", "晓雪来了", "晓雪来了"),
        (" Thank you.", " Kubernetes.", None),
        ("", " Kathryn Smythe, Kubernetes.", None),
        (" It is done.", " It is done. Kubernetes.", None),
        (" Kubernetes is down.", " is down.", None),
        (" Ask Catherine about the other servers today.", " Ask Kathryn today.", None),
    ],
    ids=["name", "alone", "homophones", "noise", "silence", "recited", "skipped", "skipped beside a name"],
)
def test_only_respellings_are_taken_from_the_prompted_text(network, unprompted, prompted, taken):
    tokenizer = network.tokenizer
    tokens = Vocabulary(tokenizer, TERMS).respell(tokenizer.encode(unprompted), tokenizer.encode(prompted))
    assert tokenizer.decode(tokens) == (taken or unprompted)


def test_a_long_vocabulary_keeps_its_end_and_says_so(engine, speech):
    terms = ", ".join(f"Item{number}" for number in range(200)) + ", <|endoftext|> Kathryn Smythe"
    events = recorded(engine, speech(TEXT), TranscribeOptions(vocabulary=terms))
    assert "kathryn" in heard(events)
    assert [notice.code for notice in notices(events)] == ["vocabulary_too_long"]
