"""The four kinds of work, run on a real app as its page would run them, but without a browser."""

import io
import json
import threading
import time
from contextlib import suppress

import httpx
import numpy as np
import soundfile
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.runtime.context import CALL_FRAME, CALL_RATE, FRAME_SECONDS
from speech.server.page.routes import PREFIX
from tests.support.browser import PATIENCE_SECONDS

KINDS = ("talk", "captions", "transcribe", "speak")  # the names of the page's jobs
PROMISED_SECONDS = 5
TEXT = "The meeting starts in the garden. We planted potatoes this year. What is the capital of France?"
FILE_REPEATS = 100


def first_message(url, kind, clip):
    if kind == "transcribe":
        files = {"files": ("meeting.wav", wav_bytes(np.tile(clip.pcm, FILE_REPEATS), clip.sample_rate))}
        answer = httpx.post(
            f"{url}/gradio_api/upload", files=files, trust_env=False, timeout=PATIENCE_SECONDS
        )
        return {"job": kind, "options": {"path": answer.json()[0]}}
    return {"job": kind, "options": {"text": f"{TEXT} " * 1000} if kind == "speak" else {}}


def wav_bytes(pcm, rate):
    soundfile.write(wav := io.BytesIO(), pcm, rate, format="WAV")
    return wav.getvalue()


class Work:
    """Runs until the app ends it, and notes when each second of audio and each word went by."""

    def __init__(self, app, kind, clip):
        self.kind, self.entry, self.error = kind, None, None
        self.seconds = []  # of audio sent or played, each with its time on the monotonic clock
        self.words = []  # how many were shown as final, likewise
        self._app = app
        self._shown, self._played = {}, 0
        self._microphone = np.concatenate(
            [resample(clip.pcm, clip.sample_rate, CALL_RATE), np.zeros(4 * CALL_RATE, np.float32)]
        )
        self._url = f"ws{app.url[4:]}{PREFIX}/socket"
        self._start = first_message(app.url, kind, clip)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def under_way(self):
        assert self._thread.is_alive(), f"{self.kind} ended too soon: {self.error}"
        return bool(self.seconds)

    def stored(self):
        self._thread.join(PATIENCE_SECONDS)
        return self._app.history.get(self.entry) if self.entry in self._app.history else None

    def loss(self, killed_at):
        """The age at the kill, in seconds, of the oldest audio or word that History lacks."""
        entry = self.stored()
        seconds = sum(map(len, entry.samples())) / entry.sample_rate if entry and entry.seconds else 0
        words = len(entry.text.split()) if entry else 0
        if entry and self.kind == "talk":
            words -= len(entry.text.splitlines())  # each begins with its speaker
        lost = [at for at, count in self.seconds if count > seconds + 0.001]
        lost += [at for at, count in self.words if count > words]
        return max(killed_at - min(lost, default=killed_at), 0)

    def _run(self):
        with suppress(ConnectionClosed), connect(self._url, proxy=None, max_queue=None) as socket:
            socket.send(json.dumps(self._start))
            for data in socket:
                if isinstance(data, str):
                    self._note(socket, json.loads(data))
                elif self.kind == "speak":
                    self._played += len(data) / 2 / CALL_RATE

    def _note(self, socket, message):
        match message["type"]:
            case "stored":
                self.entry = message["entry"]
            case "spoken":  # speech is stored a sentence at a time
                self.seconds.append((time.monotonic(), self._played))
            case "error":
                self.error = message["text"]
            case "ready" if self.kind in ("talk", "captions"):
                if self.kind == "captions":  # or the app would read no faster than its model hears
                    socket.send(json.dumps({"type": "realtime"}))
                threading.Thread(target=self._speak, args=(socket,), daemon=True).start()
            case "turn":
                self._shown[message["id"]] = message["text"]
            case "lines":
                self._shown |= {n: line["text"] for n, line in enumerate(message["lines"], message["first"])}
                if self.kind == "transcribe":
                    self.seconds.append((time.monotonic(), message["heard"]))
        if self._shown:
            self.words.append((time.monotonic(), len(" ".join(self._shown.values()).split())))

    def _speak(self, socket):
        started, frames = time.monotonic(), 0
        with suppress(ConnectionClosed):
            while True:
                indices = np.arange(frames * CALL_FRAME, (frames + 1) * CALL_FRAME)
                frames += 1
                time.sleep(max(started + frames * FRAME_SECONDS - time.monotonic(), 0))
                socket.send(to_int16(self._microphone.take(indices, mode="wrap")).tobytes())
                self.seconds.append((time.monotonic(), frames * FRAME_SECONDS))


def leftovers(home, temporary):
    """Drafts, locks, and temporary files and folders. ONNX Runtime's hidden ones are not the app's."""
    files = [path for path in temporary.rglob("[!.]*") if path.is_file()]
    return [*home.rglob(".*"), *temporary.glob("antiphon-*"), *files]
