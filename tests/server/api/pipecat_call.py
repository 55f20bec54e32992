"""A Pipecat bot that is given only our address, with a caller who speaks three clips and interrupts once.

Run by Pipecat's own Python as `pipecat_call.py ADDRESS CLIP CLIP CLIP`, each raw PCM16 at 24 kHz. It prints
what Pipecat saw, as JSON.
"""

import asyncio
import json
import sys
from pathlib import Path


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        assert host == "127.0.0.1", f"Pipecat reached for {host}"


sys.addaudithook(only_loopback)

from pipecat.frames import frames  # noqa: E402
from pipecat.pipeline.pipeline import Pipeline  # noqa: E402
from pipecat.pipeline.worker import PipelineParams, PipelineWorker  # noqa: E402
from pipecat.processors.aggregators.llm_context import LLMContext  # noqa: E402
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair  # noqa: E402
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService  # noqa: E402
from pipecat.transports.base_output import BaseOutputTransport  # noqa: E402
from pipecat.transports.base_transport import TransportParams  # noqa: E402
from pipecat.workers.runner import WorkerRunner  # noqa: E402

RATE, FRAME_BYTES = 24_000, 1920
seen = {"cities": [], "errors": [], "played": []}  # the last: seconds of each answer


class Loudspeaker(BaseOutputTransport):
    speaking = False

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def push_frame(self, frame, *args, **kwargs):
        if isinstance(frame, frames.BotStartedSpeakingFrame) and not self.speaking:
            self.speaking = True
            seen["played"].append(0.0)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self.speaking = False
        await super().push_frame(frame, *args, **kwargs)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(seconds := len(frame.audio) / 2 / RATE)
        if self.speaking:
            seen["played"][-1] += seconds
        return True


async def get_weather(params, city: str):
    """The weather now.

    Args:
        city: A city's name.
    """
    seen["cities"].append(city)
    await params.result_callback({"sky": "rain"})


async def main(address, *clips):
    llm = OpenAIRealtimeLLMService(api_key="sesame", base_url=address)
    context = LLMContext([{"role": "user", "content": "Greet me."}], tools=[get_weather])
    user, assistant = LLMContextAggregatorPair(context)
    speaker = Loudspeaker(TransportParams(audio_out_enabled=True))
    rates = PipelineParams(audio_in_sample_rate=RATE, audio_out_sample_rate=RATE)
    worker = PipelineWorker(Pipeline([user, llm, speaker, assistant]), params=rates, enable_tracing=False)
    worker.add_event_handler("on_pipeline_error", lambda _, frame: seen["errors"].append(frame.error))

    async def say(pcm):
        for at in range(0, len(pcm), FRAME_BYTES):
            await worker.queue_frame(frames.InputAudioRawFrame(pcm[at : at + FRAME_BYTES], RATE, 1))
            await asyncio.sleep(FRAME_BYTES / 2 / RATE)

    async def listen(answer, seconds=None):
        """To the end of that answer, or to so much of it."""
        played = seen["played"]
        while len(played) < answer or (played[-1] < seconds if seconds else speaker.speaking):
            assert not seen["errors"], seen
            await say(bytes(FRAME_BYTES))

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await worker.queue_frame(frames.LLMRunFrame())
    await listen(1)
    for answer, (clip, seconds) in enumerate(zip(clips, (1.5, None, None), strict=True), 2):
        await say(Path(clip).read_bytes())
        await listen(answer, seconds)
    await worker.stop_when_done()
    await running
    print(json.dumps(seen | {"messages": context.get_messages()}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
