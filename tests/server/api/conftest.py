import io
import json
import socket
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import httpx
import jiwer
import openai
import pytest
import soundfile
import uvicorn
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.middleware import Middleware
from websockets.sync.client import connect

from speech.models.catalogue import CATALOGUE
from speech.server import api
from speech.server.guard import Guard
from tests.server.api import stand_ins
from tests.support import stand_ins as conversations
from tests.support.browser import wait_until

KEY = "sesame"
SENTENCE = "The weather is fine today, so we will walk to the market and buy some fresh bread."
PATIENCE_SECONDS = 180


class Server:
    """Clients for one address."""

    def __init__(self, url, key=KEY):
        self.url = url
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(
            base_url=url, headers=self.headers, trust_env=False, timeout=PATIENCE_SECONDS
        )
        self.openai = openai.OpenAI(
            base_url=f"{url}/v1",
            websocket_base_url=f"{url.replace('http', 'ws', 1)}/v1",
            api_key=key or "none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def connect(self, path, **options):
        url = self.url.replace("http", "ws", 1) + path
        return connect(url, additional_headers=self.headers, proxy=None, max_queue=None, **options)

    def begin(self, path, body=None, headers=None):
        """A POST whose reply is left unread."""
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=PATIENCE_SECONDS)
        connection.request("POST", path, body, self.headers | (headers or {}))
        return closing(connection)

    def speak(self, **fields):
        return self.http.post("/v1/audio/speech", json={"input": "Hello.", **fields})

    def add_voice(self, name, clip, **fields):
        form = {"name": name, "consent": "given", "ref_text": SENTENCE, **fields}
        return self.http.post("/v1/audio/voices", data=form, files={"audio_sample": wav(clip)})

    def voices(self):
        return [voice["name"] for voice in self.http.get("/v1/audio/voices").json()["uploaded_voices"]]

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").raise_for_status().text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        found = (sample.value for sample in self.samples() if (sample.name, sample.labels) == (name, labels))
        return next(found, None)

    def wait_until_idle(self):
        wait_until(lambda: self.metric("antiphon_streams") == 0)


@contextmanager
def served(engine, key=KEY, guests=None):
    """The API without the page, on a thread."""
    app = Starlette(routes=api.routes(engine, key), middleware=[Middleware(Guard, guests=guests)])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}", key)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def server(engine):
    with served(engine) as server:
        yield server


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch):
    for name, spec in (stand_ins.ENTRIES | conversations.ENTRIES).items():
        monkeypatch.setitem(CATALOGUE, name, spec)


def wav(clip):
    file = io.BytesIO()
    soundfile.write(file, clip.pcm, clip.sample_rate, format="WAV")
    return file.getvalue()


def says(text, expected):
    plain = jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation()])
    return jiwer.wer(plain(expected), plain(" ".join(text.split()))) <= 0.2


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def until(socket, *endings):
    """The events up to the first whose type ends like this."""
    events = [json.loads(socket.recv(PATIENCE_SECONDS))]
    while not events[-1]["type"].endswith(endings):
        assert events[-1]["type"] != "error", events[-1]
        events.append(json.loads(socket.recv(PATIENCE_SECONDS)))
    return events


def server_sent(response):
    return [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]
