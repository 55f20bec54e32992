"""More work than `serve` can do at once, with the light models: what comes of it, and what should."""

import argparse
import base64
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache

import httpx
import jiwer
import numpy as np
import psutil
from websockets.exceptions import ConnectionClosed

from benchmarks.soak import arriving, frames
from benchmarks.soak_usage import spoken
from speech.audio.clip import Clip
from speech.audio.encode import StreamEncoder
from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.runtime.context import CALL_RATE
from speech.server.api.moshi import AUDIO, OPUS, READY, TEXT
from speech.server.gate import MAX_OPEN
from speech.server.sockets import TRY_LATER
from tests.server.api.conftest import PATIENCE_SECONDS, SENTENCE, Server, send, until, wav
from tests.support.browser import running_app, wait_until

QUESTION = "What is the capital of France?"
ANSWER_SECONDS = 20  # that a caller waits
IDLE_PERCENT = 20  # of a core
PLAIN = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation()])

Row = tuple[str, str, str]  # the steps, what came of them, and what is expected


class App:
    def __init__(self, url: str, pid: int, seconds: float) -> None:
        self.server, self.process = Server(url, key=None), psutil.Process(pid)
        sentence = spoken(self.server, SENTENCE)
        self.sentence = Clip(np.pad(sentence.pcm, (0, CALL_RATE // 2)), CALL_RATE)
        self.repeats = max(round(seconds / self.sentence.duration), 1)  # in a live stream

    def sentences(self, count: int) -> Clip:
        return Clip(np.tile(self.sentence.pcm, count), CALL_RATE)

    def settle(self) -> None:
        """The last step of abandoned work outlasts its stream."""
        self.server.wait_until_idle()
        wait_until(lambda: self.process.cpu_percent(0.3) < IDLE_PERCENT)

    def visitor(self) -> Server:
        """A client that sends its cookie, on sockets too."""
        client = Server(self.server.url, key=None)
        client.headers = {"Cookie": client.http.get("/health").headers["set-cookie"].partition(";")[0]}
        return client


def at_once(count: int, call: Callable[[], object]) -> list:
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def timed(request: Callable[[], httpx.Response]) -> float:
    started = time.monotonic()
    request().raise_for_status()
    return time.monotonic() - started


def span(values: list[float], digits: int = 1) -> str:
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"


def caption(app: App, repeats: int) -> tuple[int, float, int] | None:
    """Words lost, seconds from the last audio to the last word, and warnings. None if it is refused."""
    clip, events = app.sentences(repeats), []
    with app.server.connect("/v1/realtime") as socket:
        send(socket, "session.update", model="whisper")
        send(socket, "input_audio_buffer.commit")
        for due, frame in frames(clip, clip.duration):
            events += map(json.loads, arriving(socket, due))
            if errors := [event["error"] for event in events if event["type"] == "error"]:
                assert "full with live streams" in errors[0], errors
                return None
            audio = base64.b64encode(to_int16(resample(frame, CALL_RATE, 16_000)).tobytes())
            send(socket, "input_audio_buffer.append", audio=audio.decode())
        send(socket, "input_audio_buffer.commit", final=True)
        ended, done = time.monotonic(), until(socket, "done")[-1]
    lost = jiwer.process_words(PLAIN(" ".join([SENTENCE] * repeats)), PLAIN(done["text"])).deletions
    return lost, time.monotonic() - ended, len(done["warnings"])


def call(server: Server, question: Clip) -> float | None:
    """Seconds from the end of the question to the first word of the answer. None if it is refused."""
    with server.connect("/api/chat?model=cascade") as socket, StreamEncoder(OPUS, CALL_RATE) as encoder:
        try:
            assert socket.recv(PATIENCE_SECONDS) == READY
        except ConnectionClosed as closed:
            assert closed.rcvd and closed.rcvd.code == TRY_LATER, closed
            return None
        asked = time.monotonic() + question.duration
        for due, frame in frames(question, question.duration + ANSWER_SECONDS):
            if any(message[:1] == TEXT for message in arriving(socket, due)):
                break
            socket.send(AUDIO + encoder.encode(frame))
        return time.monotonic() - asked


def transcribe(app: App, file: bytes, patience: float = PATIENCE_SECONDS) -> httpx.Response:
    return app.server.http.post("/v1/audio/transcriptions", files={"file": file}, timeout=patience)


def abandon(app: App, file: bytes, seconds: float) -> None:
    with suppress(httpx.TimeoutException):
        transcribe(app, file, seconds)


def streams(app: App) -> Iterator[Row]:
    caption(app, 1)
    admitted = [result for result in at_once(16, lambda: caption(app, app.repeats)) if result]
    lost, late, warnings = map(list, zip(*admitted, strict=True))
    words = app.repeats * len(SENTENCE.split())
    got = (
        f"{len(admitted)} admitted, the rest refused; {span(lost, 0)} of {words} words lost; "
        f"they end {span(late)} s late; {sum(warnings)} warnings"
    )
    yield "16 live streams", got, "those too many are refused with a reason, and the others lose no word"


def calls(app: App) -> Iterator[Row]:
    question = spoken(app.server, QUESTION)
    alone = call(app.server, question)
    app.settle()
    waits = [wait for wait in at_once(8, lambda: call(app.server, question)) if wait is not None]
    got = f"{len(waits)} admitted, the rest refused; answers after {span(waits)} s, and {alone:.1f} s alone"
    yield "8 cascade calls", got, "those too many are refused with a reason"


def files(app: App) -> Iterator[Row]:
    alone, file = caption(app, 1), wav(app.sentences(round(600 / app.sentence.duration)))
    with ThreadPoolExecutor() as pool:
        for _ in range(4):
            pool.submit(abandon, app, file, app.repeats * app.sentence.duration + 12)
        time.sleep(2)
        beside, short = caption(app, app.repeats), timed(app.server.speak)
    assert alone and beside
    got = f"it ends {beside[1]:.1f} s late, and {alone[1]:.1f} s alone; {beside[0]} words lost"
    yield "A live stream beside four 10-minute files", got, "live work goes first"
    yield "A short text beside them", f"spoken after {short:.1f} s", "it does not wait for their end"


def speech(app: App) -> Iterator[Row]:
    alone = min(timed(lambda: app.server.speak(input=SENTENCE)) for _ in range(3))
    before = peak = app.process.memory_info().rss
    with ThreadPoolExecutor(MAX_OPEN) as pool:
        waits = [pool.submit(timed, lambda: app.server.speak(input=SENTENCE)) for _ in range(MAX_OPEN)]
        while not all(wait.done() for wait in waits):
            peak = max(peak, app.process.memory_info().rss)
            time.sleep(0.05)
    first, median, last = np.percentile([wait.result() for wait in waits], [0, 50, 100])
    got = (
        f"one alone takes {alone:.1f} s; "
        f"the first ends after {first:.1f} s, half after {median:.1f} s and the last after {last:.1f} s; "
        f"memory goes from {before / 1e6:.0f} to {peak / 1e6:.0f} MB"
    )
    yield f"{MAX_OPEN} short texts at once", got, "the first at once and the rest in a queue, in flat memory"


def dropped(app: App) -> Iterator[Row]:
    short, long = wav(app.sentence), wav(app.sentences(5))
    alone = min(timed(lambda: transcribe(app, short)) for _ in range(2))
    at_once(50, lambda: abandon(app, long, 1.5))
    got = f"the next takes {timed(lambda: transcribe(app, short)):.1f} s, and {alone:.1f} s alone"
    yield "50 transcriptions are dropped", got, "abandoned work leaves the queue"


def sockets(app: App) -> Iterator[Row]:
    with ExitStack() as stack:
        *_, last = (stack.enter_context(app.server.connect("/v1/realtime")) for _ in range(MAX_OPEN + 1))
        with suppress(ConnectionClosed):
            last.recv(PATIENCE_SECONDS)
        got = f"closed with {last.close_code}, {last.close_reason!r}"
    yield f"A socket past the limit of {MAX_OPEN}", got, f"{TRY_LATER}, with the reason"


def voices(app: App) -> Iterator[Row]:
    for _ in range(10):
        at_once(2, lambda: app.server.add_voice("Ada", app.sentence, overwrite="true").raise_for_status())
    yield "Two requests replace one voice, 10 times", f"left: {app.server.voices()}", "Ada alone"


def public_texts(app: App) -> Iterator[Row]:
    greedy, other = app.visitor(), app.visitor()
    for characters in (200_000, 20_000):
        body = json.dumps({"input": (f"{SENTENCE} " * characters)[:characters]})
        with ExitStack() as stack:
            sent = [stack.enter_context(greedy.begin("/v1/audio/speech", body)) for _ in range(60)]
            wait = timed(other.speak)
            statuses = Counter(connection.getresponse().status for connection in sent)
        app.settle()
        got = f"another's sentence takes {wait:.1f} s; the statuses of the 60: {dict(statuses)}"
        yield f"One visitor sends 60 texts of {characters:,} characters", got, "a share for each visitor"


def public_sockets(app: App) -> Iterator[Row]:
    greedy, other = app.visitor(), app.visitor()
    with ExitStack() as stack:
        for path in ["/api/chat?model=cascade"] * 4 + ["/v1/realtime"] * MAX_OPEN:
            with suppress(ConnectionClosed):
                stack.enter_context(greedy.connect(path)).recv(PATIENCE_SECONDS)
        statuses = [other.speak().status_code, other.http.get("/metrics").status_code]
        wait = call(other, spoken(other, QUESTION))
    answer = "refused" if wait is None else f"answered after {wait:.1f} s"
    got = f"another's speech and /metrics get {statuses}, and their call is {answer}"
    yield f"One visitor opens 4 calls and {MAX_OPEN} sockets, and sends nothing", got, "the other is served"


ROWS = {
    row.__name__: row
    for row in (streams, calls, files, speech, dropped, sockets, voices, public_texts, public_sockets)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--seconds", type=float, default=60, help="of a live stream")
    asked = parser.parse_args()
    if unknown := set(asked.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:

        @cache
        def serving(*flags: str) -> App:
            running = stack.enter_context(running_app(home, *flags))
            return App(running.url, running.process.pid, asked.seconds)

        for name in asked.rows or ROWS:
            app = serving("--public") if name.startswith("public") else serving()
            for steps, got, expected in ROWS[name](app):
                print(f"{steps}\n  got: {got}\n  expected: {expected}", flush=True)
            app.settle()


if __name__ == "__main__":
    main()
