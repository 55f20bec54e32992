"""CosyVoice3 as a `Synthesizer`: loading, a request's voice and mode, and its way through the networks."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path

import numpy as np

from speech.errors import InputError
from speech.events import Pcm, Progress
from speech.layers.placement import Placement
from speech.models.cosyvoice3.config import QWEN_FOLDER, Config
from speech.models.cosyvoice3.flow import load_flow
from speech.models.cosyvoice3.listener import Listener
from speech.models.cosyvoice3.rendering import Rendition
from speech.models.cosyvoice3.solver import FlowSlots, VoicePrompt
from speech.models.cosyvoice3.talker import load_talker
from speech.models.cosyvoice3.talking import Prompt, TalkerSlots, Utterance, shorten_silences
from speech.models.cosyvoice3.tokenizer import TextTokenizer
from speech.models.cosyvoice3.vocoder import load_vocoder
from speech.models.cosyvoice3.waveform import VocoderSlots
from speech.models.options import Arrays, Reference, SpeakOptions
from speech.models.references import VoiceCache, transcript_of
from speech.runtime.context import Context
from speech.runtime.slots import Slots
from speech.text.language import UNKNOWN, detect_language, language_code

MAX_SLOTS = 8


class Voices:
    """What the model needs of a reference, each part worked out once."""

    def __init__(self, folder: Path) -> None:
        self._listener = Listener(folder)
        self._prompts = VoiceCache("cosyvoice3", *self._listener.files)
        self._transcripts = VoiceCache("cosyvoice3-transcript")

    async def prompt(self, context: Context, reference: Reference) -> VoicePrompt:
        async def listen() -> Arrays:
            await context.emit(Progress("Preparing the voice"))
            return await context.work(self._listener.listen, reference.pcm, reference.sample_rate)

        arrays = await self._prompts.get(context, reference, listen)
        return VoicePrompt(reference.fingerprint, arrays["tokens"].tolist(), arrays["mel"], arrays["speaker"])

    async def transcript(self, context: Context, reference: Reference) -> str:
        async def transcribe() -> Arrays:
            return {"utf8": np.array(list((await transcript_of(context, reference)).encode()), np.uint8)}

        if reference.transcript:
            return reference.transcript.strip()
        return (await self._transcripts.get(context, reference, transcribe))["utf8"].tobytes().decode()


class CosyVoice3:
    def __init__(
        self,
        tokenizer: TextTokenizer,
        voices: Voices,
        talker: TalkerSlots,
        flow: FlowSlots,
        vocoder: VocoderSlots,
        slots: Slots,
    ) -> None:
        self.tokenizer, self.voices, self.slots = tokenizer, voices, slots
        self.talker, self.flow, self.vocoder = talker, flow, vocoder
        self.slot_pools = (slots,)
        self.sample_rate = vocoder.vocoder.config.sample_rate

    async def speak(self, context: Context, text: str, options: SpeakOptions) -> AsyncGenerator[Pcm]:
        if not text.strip():
            raise InputError("There is no text to speak.")
        ids = await context.work(self.tokenizer.words, text)
        voice, prompt = await self._prepare(context, options, detect_language(text))
        talk = partial(Utterance.of_text, prompt=prompt, text=ids)
        async with aclosing(self._perform(context, talk, voice, options)) as chunks:
            async for pcm in chunks:
                yield pcm

    async def speak_pieces(
        self, context: Context, pieces: AsyncIterable[str], options: SpeakOptions
    ) -> AsyncGenerator[Pcm]:
        """Speak one text while it is still being written. Pieces should end between words."""
        voice, prompt = await self._prepare(context, options, None)
        ids = (await context.work(self.tokenizer.words, piece) async for piece in pieces)
        talk = partial(Utterance.of_pieces, prompt=prompt, pieces=ids)
        async with aclosing(self._perform(context, talk, voice, options)) as chunks:
            async for pcm in chunks:
                yield pcm

    async def _prepare(
        self, context: Context, options: SpeakOptions, detected: str | None
    ) -> tuple[VoicePrompt, Prompt]:
        """The flow always hears the reference. The talker does only if it can go on in the same manner."""
        reference, style = options.voice, (options.style or "").strip()
        if not isinstance(reference, Reference):
            raise InputError(
                "CosyVoice3 has no built-in voice. Choose a saved voice, or give a clip to clone."
            )
        instruction = self.tokenizer.instruction(style)
        voice = await self.voices.prompt(context, reference)
        if style:
            return voice, Prompt(instruction)
        transcript = await self.voices.transcript(context, reference)
        wanted = language_code(options.language) if options.language else detected
        if not transcript or len({wanted, detect_language(transcript)} - {None, UNKNOWN}) > 1:
            return voice, Prompt(instruction, counted=len(instruction))
        return voice, Prompt(instruction, self.tokenizer.words(transcript, "transcript"), voice.tokens)

    async def _perform(
        self,
        context: Context,
        talk: Callable[[Utterance], AsyncGenerator[int]],
        voice: VoicePrompt,
        options: SpeakOptions,
    ) -> AsyncGenerator[Pcm]:
        async with self.slots.take(wait=True) as slot:
            speech = shorten_silences(talk(Utterance(context, self.talker, slot, options.seed)))
            audio = Rendition(context, self.flow, self.vocoder, slot, voice).audio(speech, options.speed)
            async with aclosing(speech), aclosing(audio):
                async for pcm in audio:
                    yield pcm


async def load(
    context: Context, folder: Path, placement: Placement, talker_file: str = "llm.pt"
) -> CosyVoice3:
    config = await context.work(Config.read, folder)
    tokenizer = await context.work(TextTokenizer, folder / QWEN_FOLDER)
    voices = await context.work(Voices, folder)
    talker = await context.work(load_talker, folder / talker_file, config.talker, placement)
    flow = await context.work(load_flow, folder / "flow.pt", config.flow, placement)
    vocoder = await context.work(load_vocoder, folder / "hift.pt", config.vocoder, placement)
    slots = await context.step(placement.count_slots, FlowSlots.slot_bytes(flow), MAX_SLOTS)
    model = CosyVoice3(
        tokenizer,
        voices,
        await context.step(TalkerSlots, talker, slots),
        await context.step(FlowSlots, flow, slots),
        await context.step(VocoderSlots, vocoder, slots, config.flow.chunk_frames),
        Slots(slots),
    )
    for part in (model.talker, model.flow, model.vocoder):
        for capture in part.captures():
            await context.step(capture)
    return model


async def load_rl(context: Context, folder: Path, placement: Placement) -> CosyVoice3:
    """With the talker that the publisher tuned by reinforcement learning."""
    return await load(context, folder, placement, "llm.rl.pt")
