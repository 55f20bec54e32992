"""A LiveKit agent, with a clocked microphone and speaker in place of a room. It prints what it saw.

Arguments: the API's address, a file of instructions, and three files of 16-bit audio at 24 kHz.
"""

import asyncio
import json
import logging
import sys
import time
from pathlib import Path

import aiohttp
from livekit import rtc
from livekit.agents import Agent, AgentSession, function_tool
from livekit.agents.voice import io
from livekit.plugins.openai.realtime import RealtimeModel

RATE = 24_000
FRAME_SAMPLES = 480
cities, errors = [], []


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="files")
        self.waiting = b""

    async def __anext__(self):
        await asyncio.sleep(FRAME_SAMPLES / RATE)
        size = 2 * FRAME_SAMPLES
        frame, self.waiting = self.waiting[:size], self.waiting[size:]
        return rtc.AudioFrame(frame.ljust(size, b"\0"), RATE, 1, FRAME_SAMPLES)


class Speaker(io.AudioOutput):
    def __init__(self):
        super().__init__(label="clock", capabilities=io.AudioOutputCapabilities(pause=False))
        self.began, self.seconds, self.timer, self.interruptions = None, 0.0, None, []

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if self.began is None:
            self.began, self.seconds = time.time(), 0.0
            self.on_playback_started(created_at=self.began)
        self.seconds += frame.duration

    def flush(self):
        super().flush()
        if self.began is not None and self.timer is None:
            left = self.began + self.seconds - time.time()
            self.timer = asyncio.get_running_loop().call_later(left, self.finish, False)

    def clear_buffer(self):
        if self.began is not None:
            self.finish(True)

    def finish(self, interrupted):
        played = min(time.time() - self.began, self.seconds)
        if self.timer:
            self.timer.cancel()
        self.began = self.timer = None
        self.interruptions.append(interrupted)
        self.on_playback_finished(playback_position=played, interrupted=interrupted)


class Complaints(logging.Handler):
    def emit(self, record):
        if record.module == "openai":  # LiveKit's Realtime client
            errors.append(f"{record.getMessage()} {getattr(record, 'errors', '')}")


@function_tool
async def get_weather(city: str) -> str:
    """The weather in a city."""
    cities.append(city)
    return f"Rain in {city}."


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def described(item):
    return item.text_content if item.type == "message" else getattr(item, "output", None) or item.arguments


async def main(address, instructions, *clips):
    logging.getLogger("livekit").addHandler(Complaints(logging.WARNING))
    story, weather, goodbye = (Path(clip).read_bytes() for clip in clips)
    async with aiohttp.ClientSession() as http:
        model = RealtimeModel(base_url=address, api_key="sesame", http_session=http)
        handling = {"turn_detection": "realtime_llm"}
        session = AgentSession(llm=model, vad=None, turn_handling=handling, aec_warmup_duration=None)
        session.input.audio, session.output.audio = microphone, speaker = Microphone(), Speaker()
        session.on("error", lambda event: errors.append(str(event.error)))
        agent = Agent(instructions=Path(instructions).read_text(), tools=[get_weather])
        await session.start(agent, record=False)

        microphone.waiting = story
        await until(lambda: speaker.began and time.time() - speaker.began > 1)
        microphone.waiting = weather
        await until(lambda: False in speaker.interruptions)

        # LiveKit corrects a turn by deleting it and creating it again in its place.
        history = agent.realtime_llm_session.chat_ctx.copy()
        first = history.items[0]
        history.items[0] = first.model_copy(update={"content": [f"{first.text_content} Corrected."]})
        await agent.realtime_llm_session.update_chat_ctx(history)

        microphone.waiting = goodbye
        await until(lambda: speaker.interruptions.count(False) == 2)
        items = [[item.type, described(item)] for item in agent.realtime_llm_session.chat_ctx.items]
        print(json.dumps({"errors": errors, "cities": cities, "cut": speaker.interruptions, "items": items}))
        await session.aclose()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
