import re

import av
import numpy as np
import pytest
import soundfile

from speech.audio.decode import read_audio
from speech.audio.effects import Limiter
from speech.audio.encode import FORMATS, SYNTHETIC_TAG, AudioWriter, Tags, wav_header, write_speech
from speech.audio.growing import GrowingWav
from speech.errors import InputError
from tests.audio.media import likeness, sweep


@pytest.mark.parametrize("synthetic", [True, False])
@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_holds_the_sound_and_says_whether_it_is_synthetic(tmp_path, suffix, synthetic):
    sound, path = sweep(1, 22_050), tmp_path / f"a.{suffix.upper()}"
    with AudioWriter(path, 22_050, synthetic=synthetic) as writer:
        for chunk in np.split(sound, [0, 1, 777, 20_000]):
            writer.write(chunk)
    clip = read_audio(path, 22_050)
    padding = 1024 / 22_050 if suffix == "m4b" else 0.001  # AAC fills up its last frame
    assert (clip.duration, clip.warnings) == (pytest.approx(1, abs=padding), [])
    assert likeness(clip.pcm[: len(sound)], sound) > 0.99
    with av.open(path) as file:
        tags = file.metadata | file.streams.audio[0].metadata
    assert (SYNTHETIC_TAG in tags.values()) == synthetic


def test_writing_rounds_and_clips_and_keeps_channels_apart(tmp_path):
    left = np.array([0.6 / 32768, -0.6 / 32768, 1, -1, 7, -7, np.nan], np.float32)
    with AudioWriter(tmp_path / "a.wav", 24_000, channels=2) as writer:
        writer.write(np.stack([left, np.full_like(left, 0.5)], axis=1))
    samples, rate = soundfile.read(tmp_path / "a.wav", dtype="int16")
    assert rate == 24_000
    assert samples.T.tolist() == [[1, -1, 32767, -32768, 32767, -32768, 0], [16384] * 7]


@pytest.mark.parametrize(("name", "cause"), [("a.txt", r"\.wav, \.flac"), ("no/a.wav", "No such file")])
def test_an_unwritable_name_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        AudioWriter(tmp_path / name, 24_000)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["mp3", "opus", "m4b"])
def test_limited_speech_stays_under_minus_1_dbfs_in_a_lossy_format(tmp_path, say, suffix):
    clip = say("Peter picked a big box of tacks, and put it back.")
    write_speech(path := tmp_path / f"a.{suffix}", 22_050, [Limiter(22_050)(4 * clip.pcm, last=True)])
    assert 0.6 < np.abs(read_audio(path).pcm).max() < 10 ** (-1 / 20)


def test_a_growing_wav_goes_past_4_gib(tmp_path):
    AudioWriter(path := tmp_path / "a.wav", 22_050, synthetic=True, long=True).close()
    wav = GrowingWav(path)
    with wav.file:
        wav.file.truncate(wav.file.tell() + 2**32)  # sparse
        wav.write(np.full(10, 0.5, np.float32))
    assert soundfile.read(path, start=2**31 - 1)[0].tolist() == [0] + [0.5] * 10
    with av.open(path) as file:
        assert file.streams.audio[0].duration == 2**31 + 10


def write_chapters(path, count):
    chapters = [(f"Chapter {number} ✓", number / 10, (number + 1) / 10) for number in range(count)]
    with AudioWriter(path, 16_000, tags=Tags({"title": "Tides"}, chapters)) as writer:
        writer.write(sweep(count / 10, 16_000))
    with av.open(path) as file:
        found = [(mark["metadata"]["title"], mark["start"] * mark["time_base"]) for mark in file.chapters()]
        assert found == [(title, pytest.approx(start)) for title, start, _ in chapters]
        return file.metadata


@pytest.mark.parametrize("count", [2, 255, 300])
def test_the_tables_of_an_mp3_lead_to_every_chapter(tmp_path, count):
    path = tmp_path / "a.mp3"
    assert write_chapters(path, count)["title"] == "Tides"
    tables = {
        table[1]: table.string[table.end() :].split(b"\0")[: table[2][0]]
        for table in re.finditer(rb"(?s)CTOC.{6}(\w+)\0.(.)", path.read_bytes())
    }

    def leaves(name):
        return [leaf for child in tables[name] for leaf in leaves(child)] if name in tables else [name]

    assert leaves(b"toc") == [b"ch%d" % number for number in range(count)]


def test_an_m4b_is_tagged_as_an_audiobook_and_has_its_index_first(tmp_path):
    path = tmp_path / "a: b.m4b"
    assert write_chapters(path, 300)["media_type"] == "2"
    content = path.read_bytes()
    assert content.index(b"moov") < content.index(b"mdat") and b"chpl" not in content
    assert likeness(read_audio(path).pcm[: 30 * 16_000], sweep(30, 16_000)) > 0.99


def test_a_wav_header_is_that_of_the_written_file(tmp_path):
    write_speech(path := tmp_path / "a.wav", 24_000, [np.zeros(99, np.float32)])
    assert path.read_bytes() == wav_header(24_000, 99) + bytes(2 * 99)
