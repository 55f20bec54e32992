"""Test signals, and files in any container."""

import av
import numpy as np


def tone(seconds, rate, hz=440.0, amplitude=0.4):
    return (amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def sweep(seconds, rate):
    """It never repeats, so a shifted or shortened copy does not match it."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 150 * time) * time)).astype(np.float32)


def write_media(path, pcm, rate, container, codec, *, video=False, **options):
    """With `pcm` None, the file has no sound track."""
    with av.open(str(path), "w", format=container, options=options) as file:
        sound = None if pcm is None else file.add_stream(codec, rate, layout="mono")
        if video:
            picture = file.add_stream("flv" if container == "flv" else "mpeg4", 5, width=32, height=32)
            for _ in range(25):
                file.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            file.mux(picture.encode(None))
        if sound:
            frame = av.AudioFrame.from_ndarray(pcm[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, 0
            file.mux(sound.encode(frame))
            file.mux(sound.encode(None))
    return path


def likeness(decoded, original):
    """Their correlation, at the best of the delays that a codec may add."""
    size = len(decoded) + len(original)
    products = np.fft.irfft(np.fft.rfft(decoded, size) * np.fft.rfft(original, size).conj())
    return products.max() / np.linalg.norm(decoded) / np.linalg.norm(original)


def write_tracks(path, container, tracks, rate, codec="aac", *, picture_from=None):
    """Each track is `(pieces, language, is_default)`, and each piece `(its timestamp in seconds, pcm)`."""
    with av.open(str(path), "w", format=container) as file:
        streams = [file.add_stream(codec, rate, layout="mono") for _ in tracks]
        for stream, (_, language, is_default) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language
            stream.disposition = av.stream.Disposition.default.value * is_default
        if picture_from is not None:
            picture = file.add_stream("mpeg4", 5, width=32, height=32)
            for number in range(10):
                frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
                frame.pts = round(picture_from * 5) + number
                file.mux(picture.encode(frame))
            file.mux(picture.encode(None))
        for stream, (pieces, _, _) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(
                np.concatenate([pcm for _, pcm in pieces])[None], "flt", "mono"
            )
            frame.sample_rate, frame.pts = rate, 0
            firsts = np.cumsum([0, *(len(pcm) for _, pcm in pieces[:-1])])
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                piece = max(np.searchsorted(firsts, packet.pts * packet.time_base * rate, "right") - 1, 0)
                shift = round((pieces[piece][0] - firsts[piece] / rate) / packet.time_base)
                packet.pts = packet.dts = packet.pts + shift
                file.mux(packet)
    return path
