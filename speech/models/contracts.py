"""The three kinds of model. Their methods are coroutines on the engine thread, one per stream."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from speech.events import Pcm, Words
from speech.models.options import SpeakOptions, TalkOptions, TranscribeOptions
from speech.runtime.context import Context
from speech.runtime.feed import Feed

if TYPE_CHECKING:
    from speech.layers.placement import Placement


class Loader(Protocol):
    """Each model's package has one, named in the catalogue."""

    async def __call__(self, context: Context, folder: Path, placement: Placement) -> Any: ...


class Conversation(Protocol):
    async def converse(self, context: Context, microphone: Feed, options: TalkOptions) -> None:
        """Emit `Ready`, then one `Audio` frame per frame of the microphone, and `Said` for both sides.

        After the end of a recording, go on over silence until the agent has finished.
        """


class Synthesizer(Protocol):
    sample_rate: int

    def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        """Speak one piece of text, yielding audio as it is made."""


class Transcriber(Protocol):
    sample_rate: int

    def transcribe(self, context: Context, audio: Feed, options: TranscribeOptions) -> AsyncGenerator[Words]:
        """Yield words as they are recognised. The last item leaves nothing tentative."""
