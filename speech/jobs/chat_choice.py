"""Which chat model answers in a call and writes minutes, and how far it can be trusted."""

import math
from dataclasses import dataclass

from speech.engine import Engine
from speech.engine.fit import chat_model
from speech.jobs.request import Caller
from speech.library import chat_server
from speech.models import catalogue
from speech.models.chat import PARAPHRASES_FROM, SUMMARISES_FROM, ChatChoice
from speech.models.chat.remote import destination


def choose_chat(engine: Engine, caller: Caller, asked: ChatChoice | None = None) -> ChatChoice:
    """That of the request, else of the flags, else of the page, else the default. Blocks.

    A public app's visitors never get the server that was saved in the page, whose key its owner pays for.
    """
    public = caller.visitor.identity is not None
    choice = asked or engine.settings.chat or (None if public else chat_server.chosen())
    return chat_model(choice, engine.settings).name if isinstance(choice, str | None) else choice


@dataclass(frozen=True)
class ChatFacts:
    """What a user is told of a chat model before it is used."""

    title: str
    parameters: float  # 0 for a repository that has not been read
    english_only: bool = False
    sent_to: str = ""  # the host, if text leaves this machine

    @classmethod
    def of(cls, choice: ChatChoice) -> "ChatFacts":
        if isinstance(choice, str):
            spec = catalogue.find(choice, "chat")
            return cls(spec.title, spec.parameters, spec.languages == {"en"})
        return cls(choice.model, math.inf, sent_to=destination(choice))

    @property
    def writes_minutes(self) -> bool:
        """A repository may yet turn out to be too small."""
        return not 0 < self.parameters < SUMMARISES_FROM

    @property
    def trust(self) -> str:
        if not self.parameters:
            text = "The app has not tested this model. Check what it says."
        elif self.parameters < SUMMARISES_FROM:
            text = "Quick, but it makes facts up. From notes it only quotes, and it writes no minutes."
        elif self.parameters < PARAPHRASES_FROM:
            text = "Fair at everyday talk, but often wrong on facts. From notes it only quotes."
        elif self.parameters < math.inf:
            text = "Capable, though it can be wrong. It answers from notes in its own words."
        else:
            text = "As reliable as the server's model is. It answers from notes in its own words."
        text += " It speaks only English." * self.english_only
        return text + f" What is said, and passages of notes, go to {self.sent_to}." * bool(self.sent_to)
