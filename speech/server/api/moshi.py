"""`/api/chat`: the conversation socket of Moshi and PersonaPlex. A frame's first byte says what it is."""

import logging
from functools import partial

import numpy as np

from speech.audio.encode import Format, StreamEncoder
from speech.audio.opus import OggOpusDecoder
from speech.engine import Stream
from speech.engine.intake import MAX_BACKLOG_SECONDS
from speech.errors import AntiphonError, InputError
from speech.events import Audio, Notice, Pcm, Ready, Said
from speech.jobs.talk import TalkRequest, talk
from speech.models.catalogue import CATALOGUE
from speech.models.piper.presets import base_voice
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE
from speech.server.api.names import listed_chat, listed_parts, model_for, named
from speech.server.sockets import Client
from speech.server.tasks import in_thread, race
from speech.server.validation import Name, checked, given_options, option_fields

READY, AUDIO, TEXT, ERROR = b"\x00", b"\x01", b"\x02", b"\x05"
MAX_FRAME_BYTES = 4 * 2**20
OPUS = Format("ogg", "libopus", (CALL_RATE,), 48_000)

log = logging.getLogger(__name__)


class CallQuery(option_fields(TalkRequest)):  # type: ignore[misc]
    model: Name | None = None
    chat_model: Name | None = None
    voice_prompt: Name = ""
    persona: str | None = named("text_prompt", "persona")
    text_top_k: int | None = named("text_topk", "text_top_k")
    audio_top_k: int | None = named("audio_topk", "audio_top_k")


async def serve(client: Client) -> None:
    asked = checked(CallQuery, dict(client.query))
    options = given_options(asked, TalkRequest)
    if asked.seed == -1:  # for a random one
        del options["seed"]
    options |= await listed_parts(client.engine, options)
    # A value out of range is refused here, even for a model that does not support it.
    given = await in_thread(partial(TalkRequest.of, client.caller.visitor, **options))
    spec = await model_for(client.engine, "talk", asked.model or given.model)
    options = given.values()
    if spec.name == "personaplex":  # the protocol has no place for the user's words
        options["transcriber"] = None
    voice = _voice(spec, asked.voice_prompt.removesuffix(".pt")) or given.voice
    options = TalkRequest.supported_options(spec, options)
    request = TalkRequest(
        model=spec.name, voice=voice, notes=given.notes, chat=listed_chat(asked.chat_model), **options
    )
    with talk(client.engine, request, client.caller) as stream:
        await _Relay(client, stream).run()


def _voice(spec: ModelSpec, name: str) -> str | None:
    """Clients offer only PersonaPlex's presets, such as NATF2 and NATM0. Piper takes their register."""
    if spec.name == "cascade" and name.upper() in CATALOGUE["personaplex"].presets:
        return base_voice(low=name.upper()[-2] == "M")
    return name or None


class _Relay:
    def __init__(self, client: Client, stream: Stream) -> None:
        self._client = client
        self._stream = stream
        self._decoder = OggOpusDecoder(CALL_RATE)
        self._ready = False

    async def run(self) -> None:
        try:
            await race(self._listen(), self._answer())
        except AntiphonError as error:
            if self._ready:
                await self._client.send(ERROR + str(error).encode())
            raise

    async def _listen(self) -> None:
        async for frame in self._client:
            if len(frame) > MAX_FRAME_BYTES:
                raise InputError(f"A frame was larger than the limit of {MAX_FRAME_BYTES // 2**20} MiB.")
            if isinstance(frame, bytes) and frame.startswith(AUDIO):
                pcm = await in_thread(self._decode, frame[1:])
                if self._ready:  # earlier audio would delay the whole call, but its headers are needed
                    self._stream.send(pcm)

    def _decode(self, data: bytes) -> Pcm:
        chunks, samples = [np.zeros(0, np.float32)], 0
        for chunk in self._decoder(data):
            chunks.append(chunk)
            if (samples := samples + len(chunk)) > MAX_BACKLOG_SECONDS * CALL_RATE:
                raise InputError(f"A frame held more than the limit of {MAX_BACKLOG_SECONDS} s of audio.")
        return np.concatenate(chunks)

    async def _answer(self) -> None:
        with StreamEncoder(OPUS, CALL_RATE) as encoder:
            async for event in self._stream:
                match event:
                    case Ready():
                        self._ready = True
                        await self._client.send(READY)
                    case Audio(pcm) if pages := await in_thread(encoder.encode, pcm):
                        await self._client.send(AUDIO + pages)
                    case Said("agent", text) if text:
                        await self._client.send(TEXT + text.encode())
                    case Notice(text, warning=True):
                        log.warning("/api/chat: %s", text)
