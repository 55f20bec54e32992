import json
import uuid
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import httpx
import pytest
from pydantic import BaseModel
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from speech.jobs.talk import TalkRequest, talk
from speech.library.visitors import Guests
from speech.models.catalogue import CATALOGUE
from speech.server.access import Access
from speech.server.page.call import CallView
from speech.server.page.jobs import JOBS
from speech.server.page.routes import PREFIX
from speech.server.page.session import Session
from tests.support import stand_ins
from tests.support.browser import free_port
from ui.serve import serving

LOGIN = ("ada", "open sesame")


class NoOptions(BaseModel):
    pass


class Site:
    """The real page, served in this process, and a client."""

    def __init__(self, url):
        self.url = url.rstrip("/")
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def offer(self, session):
        """The name of a new job, which runs this session."""
        JOBS[name := uuid.uuid4().hex] = NoOptions, lambda engine, visitor, options: session
        return name

    @contextmanager
    def connect(self, job, options=None, *, logged_in=True, rate=24_000, **settings):
        cookies = "; ".join(f"{name}={value}" for name, value in self.http.cookies.items())
        with connect(
            f"{self.url.replace('http', 'ws', 1)}{PREFIX}/socket",
            additional_headers={"Cookie": cookies} if logged_in else {},
            proxy=None,
            max_queue=None,
            **settings,
        ) as socket:
            with suppress(ConnectionClosed):  # a refusal does not wait for it
                socket.send(json.dumps({"job": job, "options": options or {}, "rate": rate}))
            yield socket


@contextmanager
def served(engine, auth=None, guests=None):
    with serving(engine, Access("127.0.0.1", free_port(), auth), guests) as url:
        site = Site(url)
        with closing(site.http):
            yield site


@pytest.fixture(scope="package")
def site(engine):
    """Behind a login, which its client has passed."""
    with served(engine, auth=LOGIN) as site:
        site.http.post("/login", data={"username": LOGIN[0], "password": LOGIN[1]}).raise_for_status()
        yield site


@pytest.fixture(scope="package")
def public_site(engine):
    with closing(Guests()) as guests, served(engine, guests=guests) as site:
        yield site


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch):
    for name, entry in stand_ins.ENTRIES.items():
        monkeypatch.setitem(CATALOGUE, name, entry)


def call_session(engine, visitor=None, **fields):
    """It is kept in the history of this `visitor`, or else in that of the socket's."""

    def start(caller):
        return talk(engine, TalkRequest(**fields), replace(caller, visitor=visitor or caller.visitor))

    return Session(start, CallView(), listens=True)


def entry_path(messages):
    """Of the history entry that a session has announced."""
    return f"{PREFIX}/history/{of_type(messages, 'stored')[0]['entry']}"


def until(socket, kind):
    """The messages up to the first of this type, with audio as bytes."""
    messages = []
    while True:
        data = socket.recv(timeout=120)
        messages.append(data if isinstance(data, bytes) else json.loads(data))
        if isinstance(data, str) and messages[-1]["type"] == kind:
            return messages


def of_type(messages, kind):
    return [message for message in messages if isinstance(message, dict) and message["type"] == kind]
