"""Where the app listens, and who may use it."""

from dataclasses import dataclass

from speech.server.certificate import Certificate


@dataclass(frozen=True)
class Access:
    host: str
    port: int | None = None
    auth: tuple[str, str] | None = None  # the page's user and password
    api_key: str | None = None
    public: bool = False  # each visitor has their own voices and history
    certificate: Certificate | None = None
    share: bool = False  # through Gradio's tunnel
