import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from speech.audio.clip import Clip
from speech.errors import InputError, ModelError
from speech.events import Audio
from speech.jobs.voice_model import model_for_voice
from speech.library.voices import VoiceLibrary
from speech.models.catalogue import CATALOGUE
from speech.models.options import Reference, SpeakOptions
from speech.models.pocket import network
from speech.verify.report import Report
from tests.support import jobs

RATE = 16_000


def tone(hertz, **more):
    return Reference(np.sin(np.arange(2 * RATE, dtype="f4") * (2 * np.pi * hertz / RATE)) / 2, RATE, **more)


def spoken(engine, voice, seed=0):
    events = jobs.speak(engine, "Hello there.", SpeakOptions(voice, seed=seed, raw=True), "pocket")
    return np.concatenate([event.pcm for event in events if isinstance(event, Audio)])


def same(one, other):
    return len(one) == len(other) and np.allclose(one, other, atol=1e-6)


def test_the_clip_and_the_seed_decide_the_sound_also_for_callers_at_once(engine, pocket):
    cases = [(tone(200), 0), (tone(900), 0), (tone(200), 1)]
    first, other_clip, other_seed = alone = [spoken(engine, *case) for case in cases]
    assert not same(first, other_clip) and not same(first, other_seed)
    with ThreadPoolExecutor(3) as pool:
        assert all(map(same, pool.map(lambda case: spoken(engine, *case), cases), alone))
    state = torch.get_rng_state()
    spoken(engine, tone(200))
    assert torch.equal(state, torch.get_rng_state())


def test_a_prepared_voice_is_read_back_whatever_its_transcript(engine, pocket, tmp_path, monkeypatch):
    first = spoken(engine, tone(300, cache=tmp_path))
    engine.unload("pocket")
    monkeypatch.delattr(network.Network, "prompt")
    assert same(spoken(engine, tone(300, cache=tmp_path, transcript="Words.")), first)


def test_a_caller_who_leaves_stops_the_package_and_frees_the_model(engine, pocket, monkeypatch):
    stops, speak = [], network.Network.speak
    monkeypatch.setattr(network.Network, "speak", lambda *given: stops.append(given[-1]) or speak(*given))
    with jobs.speak(engine, "Hello there. " * 300, SpeakOptions(tone(200), raw=True), "pocket") as stream:
        next(event for event in stream if isinstance(event, Audio))
    assert stops[0].wait(30)
    assert len(spoken(engine, tone(200)))


def test_missing_weights_are_an_error_and_never_those_that_cannot_clone(pocket, monkeypatch):
    from pocket_tts.utils import utils

    monkeypatch.setattr(utils, "hf_hub_download", lambda **asked: pytest.fail(f"It downloads {asked}"))
    with pytest.raises(ModelError, match="Cannot load Pocket TTS"):
        network.Network(pocket / "absent.safetensors", pocket / "languages/english/tokenizer.json")


def test_the_catalogue_names_the_files_that_the_package_does():
    spec, config = CATALOGUE["pocket"], network.published_config()
    named = [config["weights_path"], config["flow_lm"]["lookup_table"]["tokenizer_path"]]
    assert named == [
        f"hf://{each.repo}/{each.files[0]}@{each.revision}" for each in (spec, *spec.extra_files)
    ]


def test_it_needs_a_clip(engine, pocket):
    with pytest.raises(InputError, match="no voice of its own"):
        spoken(engine, None)


def test_a_voice_chooses_its_model_and_saved_ones_choose_pocket_once_it_is_there(engine, tmp_path, request):
    voices = VoiceLibrary(tmp_path)
    voices.add("Ada", Clip(tone(200).pcm, RATE))

    def chosen(*asked):
        return [model_for_voice(engine, voices, *each).name for each in asked]

    assert chosen(["af_heart"], ["de_DE-karlsson-low"], ["Ada"], [None]) == [
        "kokoro",
        "piper",
        "piper",
        "piper",
    ]
    assert model_for_voice(engine, voices, "Ada", default=CATALOGUE["kokoro"]).name == "piper"
    request.getfixturevalue("pocket")
    assert chosen(["ada"], [tone(200)], ["Ada", "piper"], [None]) == ["pocket", "pocket", "piper", "piper"]
    assert model_for_voice(engine, voices, "Ada", default=CATALOGUE["voxcpm2"]).name == "voxcpm2"


@pytest.mark.slow
def test_importing_it_leaves_torch_its_threads():
    code = "import torch; torch.set_num_threads(3); from speech.models.pocket import network; "
    code += "network.published_config(); print(torch.get_num_threads())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3\n"


@pytest.mark.slow
def test_verify_fails_weights_that_do_not_clone(engine, pocket):
    lines = list(Report(engine, [CATALOGUE["pocket"]]))
    assert any(line.startswith("pass     Load") for line in lines)
    assert any(line.startswith("FAIL     Clone en_US-john-medium: pitch") for line in lines)
    assert any(line.startswith("FAIL     Speak, then transcribe") for line in lines)
    assert lines[-1] == "FAIL: Pocket TTS"
