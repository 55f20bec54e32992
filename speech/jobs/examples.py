"""Recordings to transcribe or to save as a voice. Piper speaks them on demand, so none is shipped."""

from dataclasses import dataclass

import numpy as np

from speech.audio.clip import Clip
from speech.events import Progress
from speech.models.catalogue import CATALOGUE
from speech.models.contracts import Synthesizer
from speech.models.options import SpeakOptions
from speech.runtime.context import Context

PAUSE_SECONDS = 0.6  # after each turn
_WOMAN, _MAN = CATALOGUE["piper"].presets[:2]


@dataclass(frozen=True)
class Example:
    title: str
    turns: tuple[tuple[str, str], ...]  # a preset of Piper's, and its text

    @property
    def has_speakers(self) -> bool:
        return len({voice for voice, _ in self.turns}) > 1

    @property
    def text(self) -> str:
        return " ".join(text for _, text in self.turns)

    async def record(self, context: Context) -> Clip:
        chunks = []
        async with context.borrow("piper", Synthesizer) as piper:
            for done, (voice, text) in enumerate(self.turns):
                await context.emit(Progress("Recording the example with Piper", done / len(self.turns)))
                chunks += [pcm async for pcm in piper.speak(context, text, SpeakOptions(voice, seed=0))]
                chunks.append(np.zeros(round(PAUSE_SECONDS * piper.sample_rate), np.float32))
            return Clip(np.concatenate(chunks), piper.sample_rate)


_HARBOUR = (
    "Early in the morning, the harbour is quiet and the water lies still. A few boats go out to fish, "
    "and by noon they are back, with the gulls following close behind them."
)
VOICE = Example("Sample (synthetic)", ((_MAN, _HARBOUR),))  # "Example:" would switch to it in any text
MEMO = Example(
    "A short memo",
    ((_MAN, "A note for tomorrow. Call the printer before ten, and ask whether the posters are ready."),),
)
MEETING = Example(
    "A meeting of two",
    (
        (
            _WOMAN,
            "Good morning. We have one thing to decide today, and that is the date of the summer party.",
        ),
        (_MAN, "I would choose the last Friday in June, because most of the team will be away in July."),
        (_WOMAN, "That works for me. Could you book the garden and ask about the food?"),
        (_MAN, "Yes, I will call them this afternoon and send everyone the prices."),
    ),
)
