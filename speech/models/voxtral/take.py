"""One run of the model from its prompt: what it is fed, what it wrote, and whether it has to start again."""

from collections import deque
from dataclasses import replace

import numpy as np

from speech.audio.spans import speech_spans
from speech.errors import NonFiniteError
from speech.events import Word
from speech.models.voxtral.config import END, INVALID, LEFT_PAD, SILENT_STEPS, WAIT
from speech.models.voxtral.frames import Frame
from speech.models.voxtral.words import Vocabulary, WordWriter
from speech.runtime.context import Context

MUTE_SECONDS = 5  # of speech without any text
CHECK_FRAMES = 50  # without text, between two looks for speech
REPLAY_FRAMES = 250  # the most that a new take hears again


class Take:
    def __init__(self, vocabulary: Vocabulary, delay: int, start: float) -> None:
        self.position = SILENT_STEPS
        self.token = WAIT  # the next step's input
        self.words = WordWriter(start)
        self._vocabulary = vocabulary
        self._delay = delay
        self._unwritten: deque[Frame] = deque(maxlen=REPLAY_FRAMES)  # heard since the last text
        self._unchecked = 0  # frames
        self._missed_speech = 0.0  # seconds

    def add(self, frame: Frame, output: int) -> list[Word]:
        """Record the step that heard `frame`, and return the words that it completed."""
        if output == INVALID:
            raise NonFiniteError("Voxtral")
        self._unwritten.append(frame)
        self.position += 1
        if self.position <= LEFT_PAD + self._delay:  # the prompt goes on
            return []
        self.token = output
        time = self._unwritten[-1 - self._delay].end
        piece = self._vocabulary[output]
        self._unchecked += 1
        if piece:
            self._unchecked, self._missed_speech = 0, 0.0
            while len(self._unwritten) > self._delay:
                self._unwritten.popleft()
        return self.words.add(piece, time)

    @property
    def mute(self) -> bool:
        return self._missed_speech >= MUTE_SECONDS

    async def has_stopped(self, context: Context) -> bool:
        """Whether the model has ended its text, or has locked into waiting while someone speaks."""
        if self._unchecked >= CHECK_FRAMES:
            due = list(self._unwritten)[-self._delay - self._unchecked : -self._delay]
            self._unchecked = 0
            spans = await context.work(speech_spans, np.concatenate([frame.pcm for frame in due]))
            self._missed_speech += sum(span.seconds for span in spans)
        return self.token == END or self.mute

    def replay(self) -> list[Frame]:
        """What the next take starts with: the padding's last frame, then the audio since the last text.

        No frame is replayed twice, so a model that stops every time still gets to the end.
        """
        missed = [replace(frame, replayable=False) for frame in self._unwritten if frame.replayable]
        first = missed[0] if missed else self._unwritten[-1]
        return [Frame(np.zeros_like(first.pcm), first.end, replayable=False), *missed]
