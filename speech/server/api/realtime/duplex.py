"""Finds turns and responses in the call of a model that listens and speaks at once, and so has none."""

from collections.abc import Iterator

from speech.audio.pcm import level_db
from speech.events import Audio, Event, ResponseBegan, ResponseEnded, ResponseText, Said, TurnCommitted
from speech.server.api.realtime.openai import new_id

SOUND_DB = -42.0  # a louder frame is speech
RESPONSE_PAUSE = 1.0  # seconds without the agent's words or sound, which end a response
TURN_PAUSE = 2.0  # seconds without the user's words, which a transcriber gives in bursts


class DuplexTurns:
    """The agent's frames are the clock. Those between two responses are silent, and are left out."""

    def __init__(self) -> None:
        self._now = self._spoke_at = self._heard_at = 0.0
        self._response = self._spoken = self._heard = ""

    def __call__(self, event: Event) -> Iterator[Event]:
        match event:
            case Said("user", turn=turn) if turn:  # typed, so the client has its item already
                pass
            case Said("user", text):
                self._heard, self._heard_at = self._heard + text, self._now
            case Said("agent", text):
                yield from self._speaks()
                self._spoken += text
                yield ResponseText(self._response, text)
            case Audio(pcm, sample_rate):
                self._now += len(pcm) / sample_rate
                if level_db(pcm) > SOUND_DB:
                    yield from self._speaks()
                if self._response:
                    yield event
                yield from self._after_pauses()
            case _:
                yield event

    def _speaks(self) -> Iterator[Event]:
        self._spoke_at = self._now
        if not self._response:
            self._response, self._spoken = new_id("resp"), ""
            yield ResponseBegan(self._response)

    def _after_pauses(self) -> Iterator[Event]:
        if self._heard and self._now - self._heard_at >= TURN_PAUSE:
            yield TurnCommitted(new_id("item"), self._heard.strip())
            self._heard = ""
        if self._response and self._now - self._spoke_at >= RESPONSE_PAUSE:
            yield ResponseEnded(self._response, "completed", self._spoken.strip())
            self._response = ""
