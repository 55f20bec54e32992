import signal
import socket

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from speech.audio.encode import StreamEncoder
from speech.runtime.context import CALL_RATE
from speech.server.api.moshi import AUDIO, OPUS, READY
from tests.server.api.conftest import PATIENCE_SECONDS, Server
from tests.support import stand_ins
from tests.support.browser import running_app


@pytest.mark.slow
def test_ctrl_c_stops_the_app_whatever_its_clients_are_doing(tmp_path):
    with running_app(tmp_path, program=stand_ins.PROGRAM) as app:
        server = Server(app.url, key=None)
        long_speech = {"input": "Nobody reads this. " * 5000, "stream_format": "audio"}
        with (
            server.connect("/api/chat?model=echo") as call,
            StreamEncoder(OPUS, CALL_RATE) as encoder,
            server.http.stream("POST", "/v1/audio/speech", json=long_speech) as unread,
            socket.create_connection(("127.0.0.1", server.http.base_url.port)) as unfinished,
        ):
            unfinished.sendall(
                b"POST /v1/audio/speech HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 99\r\n\r\n{"
            )
            assert unread.is_success and call.recv(PATIENCE_SECONDS) == READY
            call.send(AUDIO + encoder.encode(np.zeros(CALL_RATE, np.float32)))
            app.process.send_signal(signal.SIGINT)
            assert app.process.wait(30) == 0
            with pytest.raises(ConnectionClosed):
                list(call)
