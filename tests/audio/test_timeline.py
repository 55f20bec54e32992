"""Times on the player's clock, sound tracks, and what counts as damage."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from speech.audio import decode
from speech.audio.decode import AudioFile, read_audio
from speech.audio.timeline import with_gaps
from speech.errors import InputError
from tests.audio.media import likeness, sweep, tone, write_media, write_tracks

RATE = 16_000
SECOND = tone(1, RATE)


def sounding(clip):
    """The times at which sound starts and stops."""
    loud = np.abs(clip.pcm[: len(clip.pcm) // 160 * 160]).reshape(-1, 160).max(axis=1) > 0.1
    return list(np.flatnonzero(np.diff([False, *loud, False])) / 100)


@pytest.mark.parametrize(
    ("container", "zero"), [("mp4", 0), ("matroska", 0), ("mpegts", 0), ("mpegts", 5000)]
)
def test_a_late_start_and_a_gap_are_where_a_player_has_them(tmp_path, container, zero):
    pieces = [(zero + 1.4, SECOND), (zero + 12.4, SECOND)]
    clip = read_audio(
        write_tracks(tmp_path / "a", container, [(pieces, "eng", True)], RATE, picture_from=zero)
    )
    slack = 0.4 if container == "mpegts" else 0.15  # it stamps only each bundle of packets
    assert sounding(clip) == pytest.approx([1.4, 2.4, 12.4, 13.4], abs=slack)
    assert clip.warnings == []


@pytest.mark.parametrize(
    ("container", "codec", "rate"), [("matroska", "aac", RATE), ("ogg", "libopus", 48_000)]
)
def test_a_pause_in_a_recording_is_no_damage(tmp_path, container, codec, rate):
    pieces = [(0, tone(2, rate)), (5, tone(2, rate))]
    clip = read_audio(write_tracks(tmp_path / "a", container, [(pieces, "eng", True)], rate, codec))
    assert (clip.duration, clip.warnings) == (pytest.approx(7, abs=0.15), [])


@pytest.mark.parametrize(
    ("format", "errors", "gaps"),
    [
        ("matroska", np.random.default_rng(0).uniform(-0.15, 0.15, 200), []),
        ("matroska", [0] * 50 + [900] + [0] * 50, []),
        ("matroska", [0] * 50 + [900] * 50, [900]),
        ("mpegts", [0] * 50 + [900] * 50 + [903] * 50, [3]),
        ("mpegts", [0] * 50 + [-900] * 50 + [-897] * 50, [3]),
        ("matroska", np.arange(100) // 20 * 0.04, [0.12]),
    ],
    ids=["jitter", "a stray", "a long gap", "a new clock", "a clock set back", "lost packets"],
)
def test_only_a_lasting_jump_is_a_gap(format, errors, gaps):
    container = SimpleNamespace(format=SimpleNamespace(name=format), start_time=0)
    frames = [
        SimpleNamespace(time=n * 0.02 + off, samples=320, sample_rate=RATE) for n, off in enumerate(errors)
    ]
    placed = list(with_gaps(container, frames))
    assert [item for item in placed if isinstance(item, float)] == pytest.approx(gaps)
    assert [item for item in placed if not isinstance(item, float)] == frames


def test_the_default_track_is_used_and_the_others_are_named(tmp_path):
    sounds = [tone(1, RATE, hz) for hz in (300, 500, 700)]
    tracks = [
        ([(0, pcm)], language, language == "eng")
        for pcm, language in zip(sounds, ("ger", "eng", "und"), strict=True)
    ]
    file = AudioFile(write_tracks(tmp_path / "a", "matroska", tracks, RATE))
    assert likeness(np.concatenate(list(file)), sounds[1]) > 0.95
    assert file.track_note.startswith("Using track 2 (eng) of 'a'. It also has track 1 (ger), track 3")
    assert likeness(np.concatenate(list(file.on_track(3))), sounds[2]) > 0.95
    with pytest.raises(InputError, match="no sound track 4: it has 3"):
        file.on_track(4)


def id3(body):
    return b"ID3\x04\0\0" + bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0)) + body


@pytest.mark.parametrize(
    "between",
    [b"", b"TAG" + bytes(125), id3(np.random.default_rng(0).bytes(60_000))],
    ids=["their own tags", "a closing tag", "a cover picture"],
)
def test_joined_mp3s_are_whole(tmp_path, between):
    first = write_media(tmp_path / "a", tone(2, RATE), RATE, "mp3", "libmp3lame").read_bytes()
    second = write_media(tmp_path / "b", tone(2, 44_100), 44_100, "mp3", "libmp3lame").read_bytes()
    (tmp_path / "joined").write_bytes(first + between + second)
    clip = read_audio(tmp_path / "joined")
    assert (clip.duration, clip.warnings) == (pytest.approx(4, abs=0.2), [])


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mp3", "libmp3lame"), ("ogg", "libopus"), ("webm", "libopus"), ("flac", "flac"), ("ipod", "aac")],
)
def test_real_damage_still_warns(tmp_path, container, codec):
    content = bytearray(write_media(tmp_path / "a", sweep(12, 48_000), 48_000, container, codec).read_bytes())
    content[len(content) // 3 : len(content) // 3 + 5000] = np.random.default_rng(0).bytes(5000)
    (tmp_path / "a").write_bytes(content)
    assert "damaged" in read_audio(tmp_path / "a").warnings[0]


@pytest.mark.parametrize("late", [1, 8])
@pytest.mark.parametrize(
    ("container", "codec"),
    [("matroska", "aac"), ("flv", "aac"), ("asf", "wmav2"), ("mp4", "aac"), ("mpegts", "aac")],
)
def test_sound_may_end_before_the_picture(tmp_path, container, codec, late):
    with av.open(str(tmp_path / "a"), "w", format=container) as file:
        picture = file.add_stream("flv" if container == "flv" else "mpeg4", 5, width=32, height=32)
        sound = file.add_stream(codec, RATE, layout="mono", bit_rate=32_000)
        for _ in range(75):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
        frame = av.AudioFrame.from_ndarray(SECOND[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, late * RATE
        file.mux([*sound.encode(frame), *sound.encode(None), *picture.encode(None)])
    clip = read_audio(tmp_path / "a")
    assert (clip.duration, clip.warnings) == (pytest.approx(late + 1, abs=0.3), [])


def test_packets_that_a_broadcast_bundles_are_no_damage(tmp_path):
    clip = read_audio(write_media(tmp_path / "a", sweep(6, RATE), RATE, "mpegts", "aac", max_delay="700000"))
    assert (clip.duration, clip.warnings) == (pytest.approx(6, abs=0.2), [])


@pytest.mark.parametrize("container", ["matroska", "flv", "asf"])
def test_a_cut_off_video_warns(tmp_path, container):
    content = write_media(tmp_path / "a", sweep(12, RATE), RATE, container, "aac", video=True).read_bytes()
    assert not read_audio(tmp_path / "a").warnings
    (tmp_path / "a").write_bytes(content[: len(content) // 2])
    assert "cut off" in read_audio(tmp_path / "a").warnings[-1]


def test_a_length_that_no_header_states_is_found_without_decoding(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.flac", np.zeros(1200 * 8000, np.int16), 8000)
    content = bytearray((tmp_path / "a.flac").read_bytes())
    content[22:26] = bytes(4)  # STREAMINFO's count of samples
    (tmp_path / "a.flac").write_bytes(content)
    file = AudioFile(tmp_path / "a.flac")
    assert file.duration is None
    assert 0.5 < list(file.measure())[-1] <= 1
    assert file.duration == pytest.approx(1200, abs=1)
    monkeypatch.setattr(decode, "MAX_SECONDS", 1100)
    with pytest.raises(InputError, match="longer than the limit"):
        list(file.measure())
