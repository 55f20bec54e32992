from itertools import pairwise

import numpy as np
import pytest
import torch

from speech.models.cosyvoice3.batch import SILENT_TOKENS, Prompt, TalkerSequence, Token2Wav, shorten_silences
from speech.models.cosyvoice3.config import END, FILL, FIRST_TEXT, SPEECH_TOKENS, TASK
from speech.models.cosyvoice3.network import Talker
from speech.models.options import SpeakOptions
from tests.models.cosyvoice3.conftest import NO_GPU
from tests.models.cosyvoice3.tiny import END_OF_PROMPT, TINY, loaded, one_by_one, recorded_ids, reference
from tests.support.cases import assert_within


@pytest.fixture
def fed(monkeypatch):
    """Every id that the talker reads while a single request runs."""
    ids, embed = [], Talker.embed

    def spy(talker, batch):
        ids.extend(batch[0].tolist())
        return embed(talker, batch)

    monkeypatch.setattr(Talker, "embed", spy)
    return ids


@pytest.fixture
def drawn(monkeypatch):
    """Makes `speak` yield the talker's tokens instead of their audio."""
    monkeypatch.setattr(Token2Wav, "audio", lambda self, speech, speed, streamed: speech)


def script_draws(monkeypatch, tokens):
    """Replace the draws, and return the logits that each was offered."""
    script, offered = iter(tokens), []

    def scripted(talker, logits, recent, uniform):
        offered.append(logits[0])
        return torch.tensor([next(script)])

    monkeypatch.setattr(Talker, "sample", scripted)
    return offered


def request_for(mode):
    """The text and options that a user gives to get one of the recorded modes."""
    facts = TINY.facts["modes"][mode]
    instruction = facts.get("prompt_text", "").split(END_OF_PROMPT)[0]
    options = SpeakOptions(
        voice=reference(),
        style=instruction.partition(". ")[2],
        language="de" if mode == "cross_lingual" else None,
    )
    return facts["text"].split(END_OF_PROMPT)[-1], options


@pytest.mark.parity
def test_logits(each):
    recording, running = each
    talker, expected = running.model.generator.talker.talker, recording.tensors
    for mode in recording.facts["modes"]:
        cache, logits = talker.stack.new_cache(1, length=64), []
        for ids in [recorded_ids(recording, f"talker.{mode}"), *expected["talker.forced"][:, None].tolist()]:
            hidden = talker.stack(talker.embed(torch.tensor([ids], device=cache.position.device)), cache)
            logits.append(talker.head(hidden[0, -1]))
        assert_within(
            torch.stack(logits)[:, expected["talker.columns"]], expected[f"talker.{mode}.logits"], 2e-4
        )


@pytest.mark.parity
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
def test_each_mode_gives_the_recorded_greedy_tokens(greedy_folder, device, drawn):
    with loaded(greedy_folder, device=device) as running:
        for mode in TINY.facts["modes"]:
            text, options = request_for(mode)
            tokens = running.collect(lambda context: running.model.speak(context, text, options))  # noqa: B023
            assert tokens == TINY.tensors[f"talker.{mode}.greedy"].tolist()


@pytest.mark.parity
@pytest.mark.parametrize("mode", TINY.facts["modes"])
def test_each_mode_has_the_recorded_layout_and_limits(tiny, mode, fed, drawn, monkeypatch):
    text, options = request_for(mode)
    facts, layout = TINY.facts["modes"][mode], recorded_ids(TINY, f"talker.{mode}")
    offered = script_draws(monkeypatch, [7] * 1000)
    tokens = tiny.collect(lambda context: tiny.model.speak(context, text, options))
    assert fed[: len(layout) + 1] == [*layout, 7]
    assert len(tokens) == facts["max_len"]
    can_stop = [bool(logits[SPEECH_TOKENS:].isfinite().any()) for logits in offered]
    assert can_stop.index(True) == facts["min_len"]


def test_another_language_than_the_references_is_spoken_without_the_example(tiny, fed, drawn):
    tiny.collect(lambda context: tiny.model.speak(context, "你好", SpeakOptions(voice=reference(), seed=1)))
    text = tiny.model.tokenizer.instruction("") + tiny.model.tokenizer.words("你好")
    assert fed[1 : len(text) + 2] == [*text, TASK]


@pytest.mark.parity
@pytest.mark.parametrize("shape", ["flat", "peaked"])
def test_sampling_distributions(tiny, shape):
    talker, logits = tiny.model.generator.talker.talker, TINY.tensors[f"ras.{shape}.logp"][None]
    first = talker.nucleus(logits)
    assert_within(first[0] / first.sum(), TINY.tensors[f"ras.{shape}.first"], 1e-6)
    assert_within(talker.without(logits, logits.argmax(1))[0], TINY.tensors[f"ras.{shape}.redraw"], 1e-6)


def test_only_a_recent_token_is_drawn_again(tiny):
    talker, expected, count = tiny.model.generator.talker.talker, TINY.tensors, 20_000
    logits, first = expected["ras.peaked.logp"], expected["ras.peaked.first"]
    top = logits.argmax()
    recent = torch.full((count, talker.config.repeat_window), -1)
    recent[:, 0] = top
    uniform = torch.rand(count, 2, generator=torch.Generator().manual_seed(0))
    shares = talker.sample(logits.expand(count, -1), recent, uniform).bincount(minlength=len(logits)) / count
    assert shares[top] == 0
    assert_within(shares, first.index_fill(0, top, 0) + first[top] * expected["ras.peaked.redraw"], 0.01)


@pytest.mark.parity
def test_long_silences_are_shortened(tiny):
    kept = tiny.collect(lambda _: shorten_silences(one_by_one(TINY.tensors["silence.raw"].tolist())))
    assert kept == TINY.tensors["silence.kept"].tolist()
    assert sorted(SILENT_TOKENS) == TINY.facts["silent_tokens"]


def talk_in_pieces(tiny, speech, pieces):
    tokenizer = tiny.model.tokenizer
    transcript = tokenizer.words(TINY.facts["bistream"]["prompt_text"].split(END_OF_PROMPT)[1])
    prompt, ids = Prompt(tokenizer.instruction(""), transcript, speech), map(tokenizer.words, pieces)
    return tiny.collect(
        lambda context: TalkerSequence(context, tiny.model.generator.talker, 0, 0).of_pieces(
            prompt, one_by_one(ids)
        )
    )


@pytest.mark.parity
def test_text_in_pieces_has_the_recorded_layout_without_the_token_fed_twice(tiny, fed, monkeypatch):
    script, recorded = TINY.tensors["bistream.script"].tolist(), recorded_ids(TINY, "bistream")
    (twice,) = (index for index, (one, other) in enumerate(pairwise(recorded)) if one == other)
    script_draws(monkeypatch, [*script, END])
    speech = TINY.tensors["bistream.prompt_tokens"][0].tolist()
    assert talk_in_pieces(tiny, speech, TINY.facts["bistream"]["pieces"]) == script
    assert fed == recorded[:twice] + recorded[twice + 1 :]

    talker = tiny.model.generator.talker.talker
    hidden = talker.stack(talker.embed(torch.tensor([recorded])), talker.stack.new_cache(1, length=256))
    logits = talker.head(hidden[0, -1])[TINY.tensors["talker.columns"]]
    assert_within(logits, TINY.tensors["bistream.last_logits"], 2e-4)


def test_an_early_fill_asks_for_text_and_is_not_fed(tiny, fed, monkeypatch):
    offered = script_draws(monkeypatch, [7, FILL, 8, FILL, 9, END])
    assert talk_in_pieces(tiny, [], ["x"]) == [7, 8, 9]
    layout = "".join("T" if token >= FIRST_TEXT else "." for token in fed)
    assert layout.endswith("TTTTT.TTTTT.T..")
    assert FILL not in fed
    assert np.flatnonzero(offered[0].isfinite())[-2:].tolist() == [SPEECH_TOKENS - 1, FILL]


def test_the_part_of_the_example_that_no_group_took_follows_the_task_mark(tiny, fed, monkeypatch):
    script_draws(monkeypatch, [END])
    talk_in_pieces(tiny, list(range(100, 140)), ["x"])
    assert fed[-11:] == [TASK, *range(130, 140)]
