from argparse import Namespace

import numpy as np
import pytest

from speech.audio.decode import read_audio
from speech.audio.encode import AudioWriter
from speech.cli.arguments import given_voice
from speech.cli.console import Running
from speech.errors import InputError
from speech.jobs.speak import SpeakRequest, preview
from tests.support.cli import run_cli


@pytest.mark.slow
def test_add_list_export_remove_import(capsys, recording, tmp_path, library):
    added = run_cli(capsys, "voices", "add", "Ada", recording)
    assert added.code == 0
    assert "left the station" in library.get("Ada").transcript
    prepared = library.get("Ada").folder / "cache" / "piper.safetensors"
    assert prepared.exists()
    again = run_cli(capsys, "voices", "add", "ada", recording)
    assert again.code == 2 and "--overwrite" in again.err
    assert library.resolve("Ada").transcript is None and "voices accept Ada" in added.err
    assert run_cli(capsys, "voices", "accept", "Ada").code == 0
    assert "left the station" in library.resolve("Ada").transcript
    listed = run_cli(capsys, "voices", "list").out
    assert listed.startswith("Ada\t")

    assert run_cli(capsys, "voices", "export", "Ada", "-o", tmp_path / "ada").code == 0
    assert run_cli(capsys, "voices", "remove", "Ada").code == 0
    assert run_cli(capsys, "voices", "list").out == ""
    assert run_cli(capsys, "voices", "import", tmp_path / "ada").code == 0
    assert run_cli(capsys, "voices", "list").out == listed
    assert (library.get("Ada").folder / "cache" / prepared.name).exists()


def test_the_presets_are_listed_with_their_models(capsys):
    assert "bf_emma\tEmma\tBritish English, female\tkokoro\n" in run_cli(capsys, "voices", "presets").out


def test_a_mistake_is_one_line(capsys):
    outcome = run_cli(capsys, "voices", "remove", "Nobody")
    assert (outcome.code, outcome.err) == (2, "error: There is no saved voice named 'Nobody'.\n")


def test_a_damaged_voice_is_a_warning(capsys, library, clip):
    library.add("Ada", clip).clip_path.unlink()
    outcome = run_cli(capsys, "voices", "list")
    assert (outcome.code, outcome.out) == (0, "")
    assert "warning: The voice 'Ada' cannot be used" in outcome.err


def voice_argument(engine, voice, ref_text=None, raw=False):
    """The voice that `speak` would use."""
    given = given_voice(Namespace(voice=voice, ref_text=ref_text))
    request = SpeakRequest(text="Hi.", ref_text=ref_text, raw=raw, **given)
    return Running(preview, engine, request).result().pieces[0].performer.voice


def test_voice_means_a_saved_voice_a_file_or_a_preset(engine, library, clip, recording):
    library.add("Dr. Ada", clip, "Saved words.")
    assert voice_argument(engine, "Dr. Ada").transcript == "Saved words."
    assert voice_argument(engine, "Dr. Ada", "Other words.").transcript == "Other words."
    assert voice_argument(engine, str(recording), "Typed words.").transcript == "Typed words."
    assert voice_argument(engine, "NATF2") == "NATF2"
    with pytest.raises(InputError, match="No such file"):
        voice_argument(engine, "missing.wav")
    with pytest.raises(InputError, match="--ref-text"):
        voice_argument(engine, "NATF2", "Words.")


def test_a_long_file_is_cut_and_loses_its_transcript_unless_raw(engine, capsys, speech, tmp_path):
    path = tmp_path / "long.wav"
    with AudioWriter(path, speech.sample_rate) as writer:
        writer.write(np.tile(speech.pcm, 5))
    raw = voice_argument(engine, str(path), "All the words.", raw=True)
    np.testing.assert_array_equal(raw.pcm, read_audio(path).pcm)
    assert (raw.transcript, capsys.readouterr().err) == ("All the words.", "")

    cut = voice_argument(engine, str(path), "All the words.")
    assert len(cut.pcm) <= 30 * cut.sample_rate
    assert cut.transcript is None
    assert "The transcript was not used" in capsys.readouterr().err
