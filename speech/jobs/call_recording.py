"""Writes a call's audio and events to its recorder."""

import numpy as np

from speech.events import Audio, Event, Pcm, ResponseEnded, Said, Truncated
from speech.jobs.recorder import Recorder
from speech.library.documents.call import Call, said_record, turn_record
from speech.runtime.context import CALL_RATE
from speech.text.turns import Turn


class TextRecording:
    """For an unclocked call, whose sides share no timeline: only the words are recorded."""

    def __init__(self, recorder: Recorder[Call]) -> None:
        self._recorder = recorder
        self._response = self._text = ""  # the latest answer waits here, as it may yet be truncated

    def hear(self, pcm: Pcm) -> None:
        pass

    def observe(self, event: Event) -> None:
        match event:
            case Said(speaker, text):
                self.flush()
                self._recorder.append(turn_record(Turn(0, speaker, text)))
            case ResponseEnded(response, text=text):
                self.flush()
                self._response, self._text = response, text
            case Truncated(self._response, text):
                self._text = text

    def flush(self) -> None:
        if self._text:
            self._recorder.append(turn_record(Turn(0, "agent", self._text)))
        self._response = self._text = ""


class StereoRecording:
    """Records the user on the left and the agent on the right, as far as both have come."""

    def __init__(self, recorder: Recorder[Call]) -> None:
        self._recorder = recorder
        self._user = self._agent = np.zeros(0, np.float32)  # what is not recorded yet

    def hear(self, pcm: Pcm) -> None:
        self._user = np.concatenate([self._user, pcm])
        self._record(min(len(self._user), len(self._agent)))

    def observe(self, event: Event) -> None:
        if isinstance(event, Audio):
            self._agent = np.concatenate([self._agent, event.pcm])
            self._record(min(len(self._user), len(self._agent)))
        elif isinstance(event, Said) and event.text:
            self._recorder.append(said_record(event))

    def flush(self) -> None:
        self._record(max(len(self._user), len(self._agent)))

    def _record(self, samples: int) -> None:
        sides = [
            np.pad(side[:samples], (0, max(samples - len(side), 0))) for side in (self._user, self._agent)
        ]
        self._user, self._agent = self._user[samples:], self._agent[samples:]
        self._recorder.write(np.stack(sides, axis=1), CALL_RATE)
