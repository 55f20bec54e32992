"""Calls, speech and transcription against one `serve` process, from clients that come, go and vanish.

The models are the light ones and PersonaPlex at its `tiny` seeded size. After each round the app is
left to fall idle and is measured, and one call alone gives the delay.
"""

import base64
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import httpx
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection

from benchmarks.soak_usage import DELAY, QUESTIONS, round_ends, spoken, watched_app
from speech.audio.clip import Clip
from speech.audio.encode import StreamEncoder
from speech.audio.opus import OggOpusDecoder
from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.engine.engine import TIDY_SECONDS
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.server.api.moshi import AUDIO, OPUS, READY
from speech.server.sockets import TRY_LATER
from tests.server.api.conftest import PATIENCE_SECONDS, Server, send, until, wav
from tests.support.cases import case

VANISHING = 0.3  # of the clients
CALL_SECONDS = 6
REST = 4  # a client's pause, in lengths of its last visit, on average

Visit = Callable[[Server, str, Clip, bool], object]


def frames(clip: Clip, seconds: float) -> Iterator[tuple[float, np.ndarray]]:
    """The clip and then silence, with the time at which each frame has been spoken."""
    count = round(seconds / FRAME_SECONDS)
    pcm = np.pad(clip.pcm, (0, count * CALL_FRAME))[: count * CALL_FRAME]
    return zip(
        time.monotonic() + FRAME_SECONDS * np.arange(1, count + 1), pcm.reshape(count, -1), strict=True
    )


def arriving(socket: ClientConnection, deadline: float) -> Iterator[bytes | str]:
    with suppress(TimeoutError):
        while True:
            yield socket.recv(max(0, deadline - time.monotonic()))


def call(model: str, server: Server, text: str, clip: Clip, vanish: bool) -> float:
    """The median time from a moment of the caller's audio to that moment of the agent's, in ms."""
    decode, heard, delays = OggOpusDecoder(CALL_RATE), 0, []

    def hear(message: bytes | str) -> None:
        nonlocal heard
        if isinstance(message, bytes) and message.startswith(AUDIO):
            delays.append(time.monotonic() - start - heard / CALL_RATE)
            heard += sum(map(len, decode(message[1:])))

    with server.connect(f"/api/chat?model={model}") as socket, StreamEncoder(OPUS, CALL_RATE) as encoder:
        assert socket.recv(PATIENCE_SECONDS) == READY
        start = time.monotonic()
        for due, frame in frames(clip, CALL_SECONDS / 2 if vanish else CALL_SECONDS):
            for message in arriving(socket, due):
                hear(message)
            socket.send(AUDIO + encoder.encode(frame))
        while not delays:
            hear(socket.recv(PATIENCE_SECONDS))
        if vanish:
            socket.close_socket()
    return statistics.median(delays) * 1000


def speech(server: Server, text: str, clip: Clip, vanish: bool) -> None:
    asked = {"input": f"{text} " * (50 if vanish else 3), "stream_format": "audio"}
    with server.http.stream("POST", "/v1/audio/speech", json=asked) as response:
        response.raise_for_status()
        assert next(response.iter_bytes()) if vanish else response.read()


def upload(server: Server, text: str, clip: Clip, vanish: bool) -> None:
    file = wav(Clip(np.tile(clip.pcm, 50 if vanish else 1), CALL_RATE))
    post = partial(server.http.post, "/v1/audio/transcriptions", files={"file": file})
    if vanish:
        with suppress(httpx.TimeoutException):
            post(timeout=0.3)
    else:
        assert post().raise_for_status().json()["text"]


def dictation(server: Server, text: str, clip: Clip, vanish: bool) -> None:
    with server.connect("/v1/realtime") as socket:
        send(socket, "session.update", model="whisper")
        send(socket, "input_audio_buffer.commit")
        for due, frame in frames(clip, clip.duration):
            time.sleep(max(0, due - time.monotonic()))
            audio = base64.b64encode(to_int16(resample(frame, CALL_RATE, 16_000)).tobytes())
            send(socket, "input_audio_buffer.append", audio=audio.decode())
        if vanish:
            socket.close_socket()
        else:
            send(socket, "input_audio_buffer.commit", final=True)
            assert until(socket, "done")[-1]["text"]


VISITS: dict[str, Visit] = {
    "PersonaPlex calls": partial(call, "personaplex"),
    "cascade calls": partial(call, "cascade"),
    "speech requests": speech,
    "uploads": upload,
    "dictations": dictation,
}


def client(server: Server, clips: Sequence[tuple[str, Clip]], deadline: float, seed: int) -> Counter[str]:
    chance, outcomes = random.Random(seed), Counter[str]()
    while (started := time.monotonic()) < deadline:
        name, vanish = chance.choice(list(VISITS)), chance.random() < VANISHING
        try:
            VISITS[name](server, *chance.choice(clips), vanish)
        except (AssertionError, ConnectionClosed, httpx.HTTPError, TimeoutError) as error:
            closed = isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.code == TRY_LATER
            busy = closed or "'cause': 'busy'" in str(error)  # `until` fails with the error event
            outcomes["refused as busy" if busy else f"FAILED {name}: {error!r}"] += 1
        else:
            outcomes.update([name, "of these vanished"] if vanish else [name])
        now = time.monotonic()
        time.sleep(max(0, min(chance.uniform(0, 2 * REST) * (now - started), deadline - now)))
    return outcomes


def main() -> None:
    ends, outcomes = round_ends(__doc__), Counter[str]()
    personaplex = f"personaplex={case('personaplex', 'tiny').folder}"
    with watched_app("--model-dir", personaplex, "--device", "cpu") as watch, ThreadPoolExecutor() as pool:
        server = Server(watch.app.url, key=None)
        clips = [(text, spoken(server, text)) for text in QUESTIONS]
        for visit in VISITS.values():
            visit(server, *clips[0], False)
        started = time.monotonic()
        for number, end in enumerate(ends):
            run = partial(client, server, clips, started + end)
            outcomes = sum(pool.map(run, range(3 * number, 3 * number + 3)), outcomes)
            server.wait_until_idle()
            delay = call("personaplex", server, *clips[0], False)
            server.wait_until_idle()
            time.sleep(2 * TIDY_SECONDS)
            used = server.metric("antiphon_slots", model="personaplex", state="used")
            watch.read({"Slots in use": used, DELAY: delay})
        watch.report()
    print(", ".join(f"{count} {name}" for name, count in sorted(outcomes.items(), key=_visits_first)))


def _visits_first(outcome: tuple[str, int]) -> bool:
    return outcome[0] not in VISITS


if __name__ == "__main__":
    main()
