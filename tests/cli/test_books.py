"""A book becomes an audiobook, also after a kill."""

import io
import os
import re
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

import speech
from speech.audio.decode import read_audio
from speech.cli import doctor
from speech.engine import Engine
from speech.errors import ModelError
from speech.library.shelf import Shelf
from speech.models.piper.synthesizer import Piper
from speech.paths import home
from speech.text.books.book import Book, Chapter, LeftOut
from tests.support.browser import ROOT, wait_until
from tests.support.cli import run_cli
from tests.text.test_books import epub

OPENING = ["Ebb", "It ended there.", "Still ebbing.", "The Flood"]


def book(folder, sentences):
    Image.new("RGB", (31, 47), "teal").save(picture := io.BytesIO(), "PNG")
    flood = f'<html><body><p>Still ebbing.<p id="f">The Flood<p>{" ".join(sentences)}</body></html>'
    return epub(folder / "tides.epub", **{"OPS/art.png": picture.getvalue(), "OPS/a.xhtml": flood})


def cues(path):
    return re.findall(r"--> .*\n(.*)\n", path.read_text())


def assert_is_the_book(path):
    with av.open(path) as file:
        assert (file.metadata["title"], file.metadata["artist"]) == ("Tides", "Ada Li")
        assert [chapter["metadata"]["title"] for chapter in file.chapters()] == ["Ebb", "The Flood"]
        cover = file.streams.video[0]
        assert (cover.width, cover.height, cover.disposition.name) == (31, 47, "attached_pic")
        second = float(file.chapters()[1]["start"] * file.chapters()[1]["time_base"])
    clip = read_audio(path)
    mark, half = round(second * clip.sample_rate), clip.sample_rate // 2
    assert np.abs(clip.pcm[mark - half : mark + half // 2]).max() < 0.001 < clip.pcm[mark:][: 3 * half].std()
    assert np.abs(clip.pcm).max() < 10 ** (-1 / 20)
    return clip


@pytest.fixture
def shared_engine(engine, monkeypatch):
    """The command line and Python get the engine that has Piper loaded."""
    monkeypatch.setattr("speech.cli.speak.open_engine", lambda *_: engine)
    monkeypatch.setattr("speech.client.Engine", lambda settings: engine)
    monkeypatch.setattr(engine, "close", lambda: None)


def test_a_failed_run_goes_on_by_the_same_command(capsys, tmp_path, monkeypatch, shared_engine):
    source, made, original = book(tmp_path, ["It costs $5.", "Ask Ng."]), [], Piper.speak

    async def failing_once(self, context, text, options):
        made.append(text)
        async for pcm in original(self, context, text, options):
            yield pcm
            if made.count("Ask Ing.") == 1:
                raise ModelError("It broke.")

    monkeypatch.setattr(Piper, "speak", failing_once)
    words = ["speak", "--text-file", source, "-o", tmp_path / "a.m4b", "--subtitles", tmp_path / "a.srt"]
    assert run_cli(capsys, *words, "--say", "Ng=Ing").code == 2
    assert list(tmp_path.iterdir()) == [source]
    assert run_cli(capsys, *words, "--say", "Ng=Ing").code == 0
    assert made[-3:] == ["It costs five dollars.", "Ask Ing.", "Ask Ing."]
    assert cues(tmp_path / "a.srt") == [*OPENING, "It costs $5.", "Ask Ng."]
    assert_is_the_book(tmp_path / "a.m4b")
    assert len(list(tmp_path.iterdir())) == 3 and not list(home().iterdir())


@pytest.mark.slow
def test_a_killed_run_ends_in_the_same_audiobook_as_an_unbroken_one(capsys, tmp_path, shared_engine):
    sentences = [f"Boat {number} is in." for number in range(40)]
    words = ["speak", "--text-file", book(tmp_path, sentences), "--model", "piper", "--seed", 3]
    killed = [*words, "-o", tmp_path / "a.m4b", "--subtitles", tmp_path / "a.srt"]
    with subprocess.Popen([sys.executable, "app.py", *map(str, killed)], cwd=ROOT) as process:
        wait_until(
            lambda: any(path.read_text().count("\n") > 8 for path in home().glob("*/*/2*/journal.jsonl"))
        )
        process.kill()
    assert not (tmp_path / "a.m4b").exists()
    assert "Going on after piece" in run_cli(capsys, *killed).err
    assert run_cli(capsys, *words, "-o", tmp_path / "b.m4b").code == 0
    assert cues(tmp_path / "a.srt") == [*OPENING, *sentences]
    np.testing.assert_array_equal(
        assert_is_the_book(tmp_path / "a.m4b").pcm, read_audio(tmp_path / "b.m4b").pcm
    )
    assert not list(home().iterdir())


def test_python_writes_one_file_for_each_chapter(tmp_path, shared_engine):
    speech.Antiphon().narrate(book(tmp_path, []), tmp_path / "tides.mp3", per_chapter=True)
    files = sorted((tmp_path / "tides").iterdir())
    assert [path.name for path in files] == ["01-Ebb.mp3", "02-The-Flood.mp3"]
    with av.open(files[1]) as file:
        assert [file.metadata[name] for name in ("title", "album", "track")] == ["The Flood", "Tides", "2/2"]
    assert 0.5 < read_audio(files[1]).duration < 2 < read_audio(files[0]).duration


def test_chapters_keep_their_numbers_and_what_was_left_out_is_listed_and_can_be_spoken(
    capsys, tmp_path, monkeypatch, shared_engine
):
    chapters = tuple(Chapter(title, f"{title}.") for title in ("One", "Two", "Three"))
    left_out = (LeftOut("licence", "Terms", "Free.", 0), LeftOut("notes", "Notes", "See above.", 2))
    for reader in ("speech.cli.speak.read_book", "speech.client.read_book"):
        monkeypatch.setattr(reader, lambda path: Book("Tides", chapters, left_out=left_out))
    words = ["speak", "--text-file", tmp_path / "tides.epub", "--chapters", "2-3"]
    outcome = run_cli(capsys, *words, "--include", "notes", "--dry-run")
    assert outcome.out == "Two.\nSee above.\nThree.\n"
    assert re.search(r"1  Terms \(licence, at the start, \d s\): Free.\n +2  Notes .*included", outcome.err)
    assert "1 (licence), 2 (notes)" in run_cli(capsys, *words, "--include", "3", "--dry-run").err

    assert run_cli(capsys, *words, "--per-chapter", "-o", tmp_path / "a.mp3").code == 0
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == ["02-Two.mp3", "03-Three.mp3"]
    with av.open(tmp_path / "a/02-Two.mp3") as file:
        assert file.metadata["track"] == "2/3"
    speech.Antiphon().narrate(words[2], tmp_path / "b.wav", per_chapter=True, chapters=[2], include="all")
    names = sorted(path.name for path in (tmp_path / "b").iterdir())
    assert names == ["00x0-Terms.wav", "02-Two.wav", "02x3-Notes.wav"]


def test_paused_and_opened_books_are_kept_and_doctor_says_what_they_take(capsys, tmp_path, shared_engine):
    (paused := home() / "unfinished" / "run").mkdir(parents=True)
    (paused / "audio.wav").write_bytes(bytes(2 * 10**6))
    os.utime(paused, (0, 0))
    shelf = Shelf(home() / "books")
    books = [Book(f"Book {number}", (Chapter("One", "Typo."),)) for number in range(7)]
    shelf.change(first := shelf.add(books[0]), {0: {"text": "Mended."}})
    ids = [shelf.add(each) for each in books]
    assert ids[0] == first != shelf.add(books[0], exactly=True)
    assert run_cli(capsys, "speak", "Hi.", "-o", tmp_path / "a.wav").code == 0
    assert (paused.exists(), shelf.get(first).text, len(shelf.titles())) == (True, "Mended.", 8)
    report = " ".join(finding.state for finding in doctor._stored_work())
    assert "2.0 MB of unfinished runs" in report and "opened books (8)" in report


def test_a_dry_run_lists_the_chapters_and_uses_the_pronunciations(capsys, tmp_path):
    assert run_cli(capsys, "voices", "say", "Ng=Wrong", "flood=tide", "x=y").code == 0
    assert run_cli(capsys, "voices", "say", "--remove", "x").out == "flood=tide\nNg=Wrong\n"
    source = book(tmp_path, ["Ask Ng."])
    outcome = run_cli(
        capsys, "speak", "--text-file", source, "--chapters", "2-", "--say", "Ng=Ing", "--dry-run"
    )
    assert outcome.out == "The tide\nAsk Ing.\n"
    assert re.search(r"1  Ebb \(left out\)\n +2  The Flood \(\d s\)", outcome.err)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--chapters", "1,3"], "no chapter 3"),
        (["--chapters", "2-1"], "1,3-5"),
        (["--say", "Ng"], "WORD=SPOKEN"),
        (["--subtitles", "a.txt"], ".srt"),
        (["-o", "tides.epub/a.m4b"], "no folder"),
    ],
)
def test_a_mistake_is_named_before_any_model_loads(capsys, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(Engine, "run")
    outcome = run_cli(capsys, "speak", "--text-file", book(tmp_path, []), "-o", "a.m4b", *words)
    assert outcome.code == 2 and cause in outcome.err
