from socket import create_connection, gethostname
from urllib.parse import urlsplit

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from speech.audio.decode import MAX_BYTES
from speech.hub import downloads
from speech.server import gate, sockets
from speech.server.access import Access
from speech.server.api import http as exchanges
from speech.server.guard import KEY_PROTOCOL
from speech.server.sockets import TRY_LATER
from tests.server.api.conftest import KEY, Server, send, served, until
from tests.server.api.test_transcriptions import STEPS
from tests.support.browser import free_port, running_app
from ui.serve import serving

GUARDED = [
    ("POST", "/v1/audio/speech"),
    ("POST", "/v1/audio/transcriptions"),
    ("POST", "/v1/audio/minutes"),
    ("GET", "/v1/audio/voices"),
    ("POST", "/v1/audio/voices"),
    ("DELETE", "/v1/audio/voices/Ada"),
    ("GET", "/v1/models"),
    ("GET", "/v1/models/piper"),
    ("GET", "/metrics"),
]
SOCKETS = ["/v1/realtime", "/api/chat?model=echo"]
FOREIGN = "https://other.example"


def assert_shut(server, status, origin=None):
    headers = {"Origin": origin} if origin else {}
    assert {server.http.request(*route, headers=headers).status_code for route in GUARDED} == {status}
    for path in SOCKETS:
        with pytest.raises(InvalidStatus, match="403"), server.connect(path, origin=origin):
            pass


@pytest.mark.parametrize("key", [None, "wrong"])
def test_the_key_guards_all_but_health(server, key):
    stranger = Server(server.url, key)
    assert_shut(stranger, 401)
    assert stranger.http.get("/health").json() == {"status": "ok"}
    with pytest.raises(openai.AuthenticationError, match="API key"):
        stranger.openai.models.list()
    if key is None:
        with stranger.connect(f"/v1/realtime?api_key={KEY}") as socket:
            until(socket, "session.created")


def test_another_sites_page_is_turned_away(keyless, server):
    assert_shut(Server(server.url, "wrong"), 403, origin=FOREIGN)
    assert server.http.get("/v1/models", headers={"Origin": server.url}).is_success
    assert_shut(Server(keyless.url, "any"), 403, origin=FOREIGN)
    assert not preflight(keyless, "/v1/audio/speech")


def preflight(server, path):
    """Whether a browser would go on to send another site's request."""
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    allowed = Server(server.url, key=None).http.options(path, headers={"Origin": FOREIGN, **asked}).headers
    return [allowed.get(f"access-control-allow-{name}") for name in ("origin", "headers")] == [
        "*",
        "authorization",
    ]


def assert_open_to_other_sites(server):
    assert preflight(server, "/v1/audio/speech")
    reply = server.http.get("/v1/models", headers={"Origin": FOREIGN})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, "*")
    browser = Server(server.url, key=None)
    with browser.connect(
        "/v1/realtime", origin=FOREIGN, subprotocols=["realtime", KEY_PROTOCOL + KEY]
    ) as socket:
        assert socket.subprotocol == "realtime"
        until(socket, "session.created")
    with pytest.raises(InvalidStatus), browser.connect("/v1/realtime", subprotocols=[KEY_PROTOCOL + "wrong"]):
        pass


def test_the_key_opens_the_api_to_other_sites(server):
    assert_open_to_other_sites(server)


@pytest.mark.parametrize(
    ("host", "answered"),
    [
        *(
            (name, True)
            for name in ("localhost:7860", "LOCALHOST.", "[::1]:80", "192.168.1.20", gethostname())
        ),
        *((name, True) for name in ("host.docker.internal:7860", "speech.example.org", "a.lab.example:8443")),
        *((name, False) for name in ("other.example:7860", "localhost.other.example", "127.0.0.1.example")),
        *((name, False) for name in ("lab.example", "[", "*")),
    ],
)
def test_without_a_login_only_our_own_names_and_listed_ones_are_answered(
    keyless, monkeypatch, host, answered
):
    monkeypatch.setenv("GRADIO_TRUSTED_ORIGINS", "https://speech.example.org, https://*.lab.example:8443")
    for headers in ({"Host": host}, {"Host": host, "Origin": f"http://{host}"}):
        assert keyless.http.get("/v1/audio/voices", headers=headers).status_code == (200 if answered else 403)


def test_a_foreign_name_gets_no_socket_and_is_told_the_remedy_unless_it_has_the_key(keyless, server):
    foreign = {"Host": "other.example"}
    assert "GRADIO_TRUSTED_ORIGINS" in keyless.http.get("/v1/models", headers=foreign).text
    assert keyless.http.get("/health", headers=foreign).is_success
    assert server.http.get("/v1/models", headers=foreign).is_success
    with (
        create_connection(("127.0.0.1", urlsplit(keyless.url).port)) as loopback,
        pytest.raises(InvalidStatus, match="403"),
        connect("ws://other.example/v1/realtime", sock=loopback, origin="http://other.example"),
    ):
        pass


@pytest.fixture(scope="module")
def keyless(engine):
    with served(engine, key=None) as server:
        yield server


@pytest.fixture(scope="module")
def behind_a_login(engine):
    """The real app's address."""
    with serving(engine, Access("127.0.0.1", free_port(), ("ada", "pw"))) as url:
        yield url.rstrip("/")


def logged_in(url):
    server = Server(url, key=None)
    server.http.post("/login", data={"username": "Ada", "password": "pw"}).raise_for_status()
    server.headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in server.http.cookies.items())}
    return server


def test_a_login_without_a_key_shuts_the_api(behind_a_login):
    assert_shut(Server(behind_a_login, key=None), 401)
    for user, password in (("ada", "PW"), ("ada", "pö"), ("bob", "pw")):
        tried = Server(behind_a_login).http.post("/login", data={"username": user, "password": password})
        assert tried.status_code == 400
    assert logged_in(behind_a_login).http.get("/v1/models").is_success
    assert Server(behind_a_login, key=None).http.get("/", headers={"Host": "any.example"}).is_success


def test_logging_out_ends_an_open_socket(behind_a_login, monkeypatch):
    monkeypatch.setattr(sockets, "ACCESS_CHECK_SECONDS", 0.02)
    server = logged_in(behind_a_login)
    with server.connect("/v1/realtime") as socket:
        until(socket, "session.created")
        Server(behind_a_login, key=None).http.get("/logout?all_session=false", headers=server.headers)
        with pytest.raises(ConnectionClosed, match="needs a login"):
            socket.recv(60)
    assert server.http.get("/v1/models").status_code == 401


def test_an_oversized_append_is_told_the_limit(behind_a_login):
    with logged_in(behind_a_login).connect("/v1/realtime?intent=transcription", compression=None) as socket:
        send(socket, "input_audio_buffer.append", audio="A" * 21 * 2**20)
        assert "15 MiB" in until(socket, "error")[-1]["error"]["message"]
        with pytest.raises(ConnectionClosed, match=r"1009.*exceeds limit"):
            send(socket, "input_audio_buffer.append", audio="A" * 60 * 2**20)
            socket.recv(60)


@pytest.mark.slow
def test_serve_offers_the_api_on_its_own_port(tmp_path):
    with running_app(tmp_path, "--auth", "ada:pw", environment={"ANTIPHON_API_KEY": KEY}) as app:
        assert_shut(Server(app.url, key=None), 401)
        server = Server(app.url)
        spoken = server.openai.audio.speech.create(model="tts-1", voice="alloy", input="Hello.")
        assert spoken.content.startswith(b"ID3")
        with server.connect("/v1/realtime") as socket:
            until(socket, "session.created")
        assert server.metric("antiphon_model_loaded", model="piper") == 1
        assert_open_to_other_sites(server)
        assert server.http.get("/", headers={"Origin": FOREIGN}).status_code == 403
        assert not preflight(server, "/gradio_api/upload")


def test_models_are_listed_and_found_by_their_repository(server):
    assert {"piper", "whisper", "voxtral", "personaplex"} <= {
        model.id for model in server.openai.models.list()
    }
    assert server.openai.models.retrieve("openbmb/VoxCPM2").id == "voxcpm2"
    with pytest.raises(openai.NotFoundError, match="no model named"):
        server.openai.models.retrieve("nothing")
    with pytest.raises(openai.NotFoundError, match="does not speak"):
        server.openai.audio.speech.create(model="whisper", voice="alloy", input="Hi.")
    with pytest.raises(openai.NotFoundError, match="has no POST"):
        server.openai.embeddings.create(model="any", input="Hi.")


def test_no_client_starts_a_large_or_unlisted_download(engine, server, monkeypatch):
    engine.download("whisper").result()
    asked = []
    for name in ("download", "download_size"):
        monkeypatch.setattr(downloads, name, lambda repo, *_: asked.append(repo))
    reply = server.speak(model="huge-speak")
    assert "`models download huge-speak`" in reply.json()["error"]["message"]
    assert (reply.status_code, reply.headers["x-should-retry"]) == (503, "false")

    reply = server.http.post(
        "/v1/audio/transcriptions", data={"model": "someone/else"}, files={"file": STEPS}
    )
    assert reply.headers["x-model"] == "whisper"
    with server.connect("/v1/realtime") as socket:
        send(socket, "session.update", model="someone/else")
        send(socket, "input_audio_buffer.commit", final=True)
        until(socket, "done")
    assert not asked


def test_an_oversized_upload_is_refused_before_it_is_sent(server):
    with server.begin("/v1/audio/transcriptions", headers={"Content-Length": 2 * MAX_BYTES}) as connection:
        reply = connection.getresponse()
        assert (reply.status, b"2 GiB" in reply.read()) == (413, True)


def test_a_body_of_unstated_length_meets_the_limit_too(server, monkeypatch):
    monkeypatch.setattr(exchanges, "MAX_JSON_BYTES", 1000)
    assert server.http.post("/v1/audio/speech", content=iter([b" " * 600] * 2)).status_code == 413


def test_one_request_too_many_is_told_to_retry(engine, monkeypatch):
    monkeypatch.setattr(gate, "MAX_OPEN", 1)
    with served(engine) as server, server.connect("/v1/realtime") as first:
        until(first, "session.created")
        reply = server.http.get("/v1/models")
        assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
        assert server.http.get("/health").is_success and server.http.get("/metrics").is_success
        with server.connect("/v1/realtime") as second, pytest.raises(ConnectionClosed, match="limit of 1"):
            second.recv()
        assert second.close_code == TRY_LATER
