"""Calls, as stages around the models. `duplex` wraps a model that listens and speaks at once.

The rest is the cascade, a turn-based call built from a transcriber, a chat model and a synthesizer:

    transport -> user_turns -> stt -> llm_context -> llm -> text_aggregator -> tts -> playback -> transport

`cascade` assembles the stages, and `task` passes each one's results to the next. A stage changes only its own
state. The names follow Pipecat's.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from speech.runtime.feed import Feed

Run: TypeAlias = Callable[[Feed], Awaitable[None]]  # runs an opened call on the user's audio
