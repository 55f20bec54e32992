import subprocess
import sys
from pathlib import Path

import av
import jiwer
import pytest
import soundfile

import speech
from speech.audio.decode import read_audio
from speech.audio.encode import SYNTHETIC_TAG
from speech.events import Words
from speech.library.voices import VoiceLibrary
from speech.paths import home
from tests.support import jobs
from tests.support.cli import run_cli

ROOT = Path(__file__).parents[2]


def test_speech_from_a_file_says_the_words_and_is_tagged(capsys, tmp_path, engine):
    (tmp_path / "in.txt").write_text("# Good morning\r\nThe weather is **fine** today. 😀", encoding="utf-16")
    output = tmp_path / "out.mp3"
    flags = ("--model", "piper", "--seed", 1, "--style", "sad")
    outcome = run_cli(capsys, "speak", "--text-file", tmp_path / "in.txt", "-o", output, *flags)
    assert (outcome.code, outcome.out) == (0, "")
    assert "no style setting" in outcome.err
    with av.open(output) as file:
        assert file.metadata["comment"] == SYNTHETIC_TAG
    heard = [
        event for event in jobs.transcribe(engine, source=read_audio(output)) if isinstance(event, Words)
    ]
    words = jiwer.RemovePunctuation()("".join(word.text for event in heard for word in event.final).lower())
    assert jiwer.wer("good morning the weather is fine today", words) < 0.3


def test_one_letter_is_spoken_briefly(capsys, tmp_path):
    assert run_cli(capsys, "speak", "A", "--model", "piper", "--seed", 1, "-o", tmp_path / "a.wav").code == 0
    assert 0.1 < read_audio(tmp_path / "a.wav").duration < 2


def test_a_dry_run_prints_the_pieces_without_torch():
    script = (
        "import sys; from speech.cli.main import main; "
        "main(None, ['speak', 'It is 9:30. [pause 1s] Go', '--dry-run']); "
        "sys.exit('torch' in sys.modules or 'speech.models.piper.synthesizer' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert done.stdout == "It is nine thirty.\nGo\n"


def test_a_saved_voices_name_starts_its_turn(capsys, say):
    VoiceLibrary(home() / "voices").add("Ada", say("This is the clip that the saved voice is made from."))
    assert run_cli(capsys, "speak", "Ada: Hello.\nBob: Hi.", "--dry-run").out == "Hello.\nBob: Hi.\n"
    assert run_cli(capsys, "speak", "Ada: 2 <|a|>", "--dry-run", "--raw").out == "Ada: 2 <|a|>\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["🎉"], "nothing to speak"),
        (["--text-file", "absent.txt"], "absent.txt"),
        (["Hi", "--speed", "9"], "speed"),
        (["Hi", "--language", "English"], "language code"),
        (["Hi", "--ref-text", "words"], "--voice"),
        (["Hi", "--voice", "nobody"], "nobody"),
        (["Hi", "-o", "speech.doc"], ".wav"),
        (["Hi", "--text-file", "both.txt"], "not allowed"),
    ],
)
def test_a_mistake_gives_one_line_and_keeps_the_old_file(capsys, tmp_path, words, cause):
    (output := tmp_path / "out.wav").write_bytes(b"earlier")
    outcome = run_cli(capsys, "speak", "--model", "piper", "-o", output, *words)
    assert outcome.code == 2
    assert cause in outcome.err
    assert outcome.err.count("\n") == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_an_input_is_never_the_output(capsys, tmp_path, say):
    clip, text = tmp_path / "me.wav", tmp_path / "talk.vtt"
    soundfile.write(clip, say("Hello.").pcm, 22_050)
    text.write_text("Hello.")
    (tmp_path / "link.wav").symlink_to(clip)
    before = clip.read_bytes(), text.read_bytes()
    for words in (
        ["Hi", "--voice", clip, "-o", tmp_path / "link.wav"],
        ["--raw", "--text-file", text, "--subtitles", text, "-o", tmp_path / "a.wav"],
        ["--raw", "--text-file", text, "--subtitles", text],
    ):
        assert "would destroy the input" in run_cli(capsys, "speak", *words).err
    with speech.Antiphon() as app, pytest.raises(speech.AntiphonError, match="would destroy the input"):
        app.narrate("Hi", clip, voice=clip)
    assert (clip.read_bytes(), text.read_bytes()) == before


def test_what_a_typed_text_loses_is_named_and_can_be_included(capsys):
    text = "Run it.\n```sh\nmake all\n```\nDone."
    outcome = run_cli(capsys, "speak", text, "--dry-run")
    assert outcome.out == "Run it.\nDone.\n" and "left out: code" in outcome.err and "make all" in outcome.err
    assert (
        run_cli(capsys, "speak", text, "--dry-run", "--include", "code").out == "Run it.\nDone.\nmake all\n"
    )


@pytest.mark.parametrize("flags", [[], ["--raw"]])
def test_a_guessed_encoding_is_named(capsys, tmp_path, flags):
    (path := tmp_path / "a.txt").write_text("Le cœur a déjà été à côté de la fenêtre, très près.", "cp1252")
    assert "'a.txt' was read as" in run_cli(capsys, "speak", "--text-file", path, "--dry-run", *flags).err
