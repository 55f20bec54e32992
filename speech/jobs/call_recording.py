"""Writes a call's audio and events to its recorder."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from speech.events import Audio, Event, Pcm, Ready, ResponseEnded, Said, Tokens, Truncated
from speech.jobs.recorder import Recorder
from speech.library.documents import Record
from speech.library.documents.call import Call, said_record, tokens_record, turn_record
from speech.runtime.context import CALL_RATE
from speech.text.turns import Turn

TOKEN_FRAMES = 12  # in one record, which is about a second


class CallRecording:
    """The `opening` records wait for `Ready`, so that a call that never began stays empty."""

    def __init__(self, recorder: Recorder[Call], opening: Iterable[Record]) -> None:
        self._recorder, self._opening = recorder, opening

    def hear(self, pcm: Pcm) -> None:
        """The user's audio."""

    def observe(self, event: Event) -> None:
        if isinstance(event, Ready):
            for record in self._opening:
                self._recorder.append(record)

    def flush(self) -> None:
        """The call has ended."""


class TextRecording(CallRecording):
    """For an unclocked call, whose sides share no timeline: only the words are recorded."""

    _response = ""
    _answer: Turn | None = None  # the latest waits here, as it may yet be truncated

    def observe(self, event: Event) -> None:
        super().observe(event)
        match event:
            case Said(speaker, text):
                self.flush()
                self._recorder.append(turn_record(Turn(0, speaker, text)))
            case ResponseEnded(response, text=text, sources=sources):
                self.flush()
                self._response, self._answer = response, Turn(0, "agent", text, sources=sources)
            case Truncated(self._response, text) if self._answer:
                self._answer = replace(self._answer, text=text)

    def flush(self) -> None:
        if self._answer and self._answer.text:
            self._recorder.append(turn_record(self._answer))
        self._answer = None


class StereoRecording(CallRecording):
    """Records the user on the left and the agent on the right, as far as both have come."""

    def __init__(self, recorder: Recorder[Call], opening: Iterable[Record]) -> None:
        super().__init__(recorder, opening)
        self._user = self._agent = np.zeros(0, np.float32)  # what is not recorded yet
        self._tokens: list[tuple[int, ...]] = []  # likewise
        self._began = False

    def hear(self, pcm: Pcm) -> None:
        self._user = np.concatenate([self._user, pcm])
        self._record(min(len(self._user), len(self._agent)))

    def observe(self, event: Event) -> None:
        super().observe(event)
        match event:
            case Ready():
                self._began = True
            case Audio(pcm):
                self._agent = np.concatenate([self._agent, pcm])
                self._record(min(len(self._user), len(self._agent)))
            case Said(text=text) if text:
                self._recorder.append(said_record(event))
            case Tokens(ids):
                self._tokens.append(ids)
                if len(self._tokens) == TOKEN_FRAMES:
                    self._record_tokens()

    def flush(self) -> None:
        if self._began:
            self._record(max(len(self._user), len(self._agent)))
        if self._tokens:
            self._record_tokens()

    def _record_tokens(self) -> None:
        tokens, self._tokens = self._tokens, []
        self._recorder.append(tokens_record(tokens))

    def _record(self, samples: int) -> None:
        sides = [
            np.pad(side[:samples], (0, max(samples - len(side), 0))) for side in (self._user, self._agent)
        ]
        self._user, self._agent = self._user[samples:], self._agent[samples:]
        self._recorder.write(np.stack(sides, axis=1), CALL_RATE)
