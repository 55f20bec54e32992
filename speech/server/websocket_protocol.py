"""uvicorn's WebSocket protocol, changed so that the sender of an oversized message learns the reason."""

from uvicorn import Config
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

MAX_MESSAGE_BYTES = 32 * 2**20  # above each handler's own limit, which need not end the socket
LINGER_SECONDS = 30


class LingeringProtocol(WebSocketsSansIOProtocol):
    """Closing while data still arrives resets the connection, and the closing frame is lost.

    So the rest of the message is discarded first, until the client closes or its time is up.
    """

    def handle_parser_exception(self) -> None:
        if self.close_sent or not (close := self.conn.close_sent):
            return
        self.close_sent = True
        self.stop_keepalive()
        self.queue.put_nowait({"type": "websocket.disconnect", "code": close.code, "reason": close.reason})
        self.transport.write(b"".join(self.conn.data_to_send()))
        if self.transport.can_write_eof():  # TLS cannot
            self.transport.write_eof()
        self.close_timer = self.loop.call_later(LINGER_SECONDS, self.transport.close)


def configure(config: Config) -> None:
    """For the sockets that a running server accepts from now on."""
    config.ws_max_size, config.ws_protocol_class = MAX_MESSAGE_BYTES, LingeringProtocol
