"""Stand-ins for remote servers, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextmanager
def serving(handler):
    """Gives the server's address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def events(*chunks):
    """Server-sent events. A string is a piece of content, and a dict a whole chunk."""
    whole = [delta(content=chunk) if isinstance(chunk, str) else chunk for chunk in chunks]
    return "".join(f"data: {line}\n\n" for line in [*map(json.dumps, whole), "[DONE]"]).encode()


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def function_call(name, arguments, call="call_1"):
    """The events of an answer that calls a function."""
    first = {"index": 0, "id": call, "function": {"name": name, "arguments": ""}}
    pieces = [{"index": 0, "function": {"arguments": character}} for character in json.dumps(arguments)]
    return events(*(delta(tool_calls=[piece]) for piece in (first, *pieces)))


@contextmanager
def chat_server(answer, models=("any", "llama")):
    """An OpenAI chat endpoint. Gives its address, and the requests for completions that it got.

    `answer` is words to stream, a body in bytes, a status with its body, or a function from the request
    to one of these.
    """
    requests = []

    class Chat(Handler):
        def do_GET(self):
            if self.path != "/v1/models" or models is None:
                return self.answer(404, b"no such route")
            return self.answer(200, json.dumps({"data": [{"id": name} for name in models]}).encode())

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/chat/completions":
                return self.answer(404, b"no such route")
            requests.append(request | {"authorization": self.headers["Authorization"]})
            reply = answer(request) if callable(answer) else answer
            if isinstance(reply, str):
                reply = events(*(f" {word}" for word in reply.split()))
            return self.answer(*reply) if isinstance(reply, tuple) else self.answer(200, reply)

    with serving(Chat) as address:
        yield f"{address}/v1", requests
