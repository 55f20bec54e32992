"""The machine's own microphone and speakers, through PortAudio."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

from speech.audio.pcm import level_db
from speech.audio.resample import Resampler
from speech.errors import AntiphonError
from speech.events import Pcm

Kind: TypeAlias = Literal["input", "output"]

BLOCK_SECONDS = 0.02
JITTER_BUFFER_SECONDS = 0.08  # of live audio that is gathered before playback starts
SILENCE_DB = -50.0


def portaudio() -> ModuleType:
    try:
        import sounddevice
    except OSError as error:
        raise AntiphonError(
            "The microphone and speakers need PortAudio. Install it (Debian and Ubuntu: `sudo apt install "
            "libportaudio2`; Fedora: `sudo dnf install portaudio`), or use files or the page."
        ) from error
    return sounddevice


def listed(kind: Kind) -> list[dict[str, Any]]:
    """PortAudio's records, with a `label` that names the host API if there are several."""
    audio = portaudio()
    found = [device for device in audio.query_devices() if device[f"max_{kind}_channels"]]
    several = len({device["hostapi"] for device in found}) > 1
    apis = [f", {api['name']}" if several else "" for api in audio.query_hostapis()]
    return [{**device, "label": device["name"] + apis[device["hostapi"]]} for device in found]


def check(kind: Kind, device: str | None) -> None:
    """Fail now, rather than after a model has loaded."""
    with _explained(kind):
        portaudio().query_devices(_identifier(kind, device), kind)


@contextmanager
def microphone(
    send: Callable[[Pcm], None], end: Callable[[], None], sample_rate: int, device: str | None
) -> Iterator[None]:
    """Calls `send` from PortAudio's thread while the block lasts, and `end` when no more will come."""
    settings = _settings("input", device, sample_rate)
    resampler = Resampler(settings["samplerate"], sample_rate)

    def hear(block: np.ndarray, *_: object) -> None:
        send(resampler(block[:, 0].copy()))

    with _started("input", **settings, latency="low", callback=hear, finished_callback=end):
        yield


def play(chunks: Iterable[Pcm], sample_rate: int, device: str | None) -> None:
    """Play all of it, and return when it has been heard. Nothing is live, so the buffer stays large."""
    settings = _settings("output", device, sample_rate)
    resampler = Resampler(sample_rate, settings["samplerate"])

    def write(pcm: Pcm) -> None:
        with _explained("output"):
            for start in range(0, len(pcm), settings["blocksize"]):  # Ctrl-C gets through between writes
                stream.write(pcm[start : start + settings["blocksize"]])

    with _started("output", **settings) as stream:
        for pcm in chunks:
            write(resampler(pcm))
        write(resampler.flush())
        write(np.zeros(int(stream.latency * stream.samplerate), np.float32))  # pushes the end out


@contextmanager
def speaker(sample_rate: int, device: str | None) -> Iterator[Callable[[Pcm], None]]:
    """Gives a function that plays live frames and never waits. Delay that builds up is cut from silence."""
    settings = _settings("output", device, sample_rate)
    resampler = Resampler(sample_rate, settings["samplerate"])
    queue: deque[Pcm] = deque()
    rest: Pcm = np.zeros(0, np.float32)

    def fill(block: np.ndarray, samples: int, *_: object) -> None:
        nonlocal rest
        while len(rest) < samples and queue:
            rest = np.concatenate([rest, queue.popleft()])
        block[:, 0] = np.pad(rest[:samples], (0, max(samples - len(rest), 0)))
        rest = rest[samples:]

    def enqueue(pcm: Pcm) -> None:
        if not queue and not len(rest):
            queue.append(np.zeros(int(JITTER_BUFFER_SECONDS * settings["samplerate"]), np.float32))
        if len(queue) < 2 or level_db(pcm) > SILENCE_DB:
            queue.append(resampler(pcm))

    with _started("output", **settings, latency="low", callback=fill):
        yield enqueue


def _identifier(kind: Kind, device: str | None) -> int | str | None:
    """Windows lists a device under each of its host APIs: a name means the first API that has it."""
    if not device or device.isdecimal():
        return int(device) if device else None
    wanted = device.casefold()
    found = [each for each in listed(kind) if all(w in each["label"].casefold() for w in wanted.split())]
    found = [each for each in found if each["name"].casefold() == wanted] or found
    indices = [each["index"] for each in found if each["hostapi"] == found[0]["hostapi"]]
    return indices[0] if len(indices) == 1 else device  # then sounddevice says what is wrong with it


def _settings(kind: Kind, device: str | None, sample_rate: int) -> dict[str, Any]:
    """A mono stream at our rate if the device takes it, and else at its own."""
    audio, identifier = portaudio(), _identifier(kind, device)
    with _explained(kind):
        try:
            getattr(audio, f"check_{kind}_settings")(identifier, channels=1, samplerate=sample_rate)
        except audio.PortAudioError:
            sample_rate = int(audio.query_devices(identifier, kind)["default_samplerate"])
    blocksize = int(BLOCK_SECONDS * sample_rate)
    return {"device": identifier, "channels": 1, "samplerate": sample_rate, "blocksize": blocksize}


@contextmanager
def _started(kind: Kind, **settings: Any) -> Iterator[Any]:
    with ExitStack() as stack:
        with _explained(kind):
            stream = stack.enter_context(getattr(portaudio(), f"{kind.title()}Stream")(**settings))
        yield stream


@contextmanager
def _explained(kind: Kind) -> Iterator[None]:
    errors = (portaudio().PortAudioError, ValueError, OverflowError)
    try:
        yield
    except errors as error:
        cause = " ".join(str(error).split()).replace("Error querying device -1", "there is none")
        raise AntiphonError(
            f"The {kind} device cannot be used: {cause}. Give --{kind}-device one that `doctor` lists."
        ) from error
