"""CosyVoice3 as a `Synthesizer`: loads it, chooses a request's mode, and runs the three networks."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from functools import partial
from pathlib import Path

from speech.errors import InputError
from speech.events import Pcm, Progress
from speech.layers.placement import Placement
from speech.models.cosyvoice3.batch import Generator, Prompt, TalkerSequence, Token2Wav, shorten_silences
from speech.models.cosyvoice3.checkpoint import QWEN_FOLDER, load_config
from speech.models.cosyvoice3.flow import VoicePrompt
from speech.models.cosyvoice3.frontend import Frontend
from speech.models.cosyvoice3.tokenizer import TextTokenizer
from speech.models.options import Arrays, Reference, SpeakOptions
from speech.models.references import VoiceCache
from speech.runtime.context import Context
from speech.text.language import UNKNOWN, detect_language, language_code


class Voices:
    """Each reference's prompt, cached in memory and with a saved voice."""

    def __init__(self, folder: Path) -> None:
        self._frontend = Frontend(folder)
        self._prompts = VoiceCache("cosyvoice3", *self._frontend.files)

    async def prompt(self, context: Context, reference: Reference) -> VoicePrompt:
        async def extract() -> Arrays:
            await context.emit(Progress("Preparing the voice"))
            return await context.work(self._frontend.extract, reference.pcm, reference.sample_rate)

        arrays = await self._prompts.get(context, reference, extract)
        return VoicePrompt(reference.fingerprint, arrays["tokens"].tolist(), arrays["mel"], arrays["speaker"])


class CosyVoice3:
    def __init__(self, tokenizer: TextTokenizer, voices: Voices, generator: Generator) -> None:
        self.tokenizer, self.voices, self.generator = tokenizer, voices, generator
        self.slot_pools, self.runners = (generator.slots,), generator.runners
        self.sample_rate = generator.vocoder.vocoder.config.sample_rate

    async def speak(
        self, context: Context, text: str | AsyncIterable[str], options: SpeakOptions
    ) -> AsyncGenerator[Pcm]:
        """Speak a whole text, or one that is still being written. Pieces should end between words."""
        if isinstance(text, str):
            if not text.strip():
                raise InputError("There is no text to speak.")
            ids = await context.work(self.tokenizer.words, text)
            talk, language = (
                partial(TalkerSequence.of_text, text=ids),
                options.language or detect_language(text),
            )
        else:
            pieces = (await context.work(self.tokenizer.words, piece) async for piece in text)
            talk, language = partial(TalkerSequence.of_pieces, pieces=pieces), options.language
        voice, prompt = await self._prepare(context, options, language)
        async with self.generator.slots.take(wait=True) as slot:
            sequence = TalkerSequence(context, self.generator.talker, slot, options.seed)
            speech = shorten_silences(talk(sequence, prompt))
            streamed = options.live or options.raw
            audio = Token2Wav(context, self.generator, slot, voice).audio(speech, options.speed, streamed)
            async with aclosing(speech), aclosing(audio):
                async for pcm in audio:
                    yield pcm

    async def _prepare(
        self, context: Context, options: SpeakOptions, language: str | None
    ) -> tuple[VoicePrompt, Prompt]:
        """The flow always gets the reference; the talker only without a style, in the same language."""
        reference, style = options.voice, (options.style or "").strip()
        if not isinstance(reference, Reference):
            raise InputError(
                "CosyVoice3 has no built-in voice. Choose a saved voice, or give a clip to clone."
            )
        instruction = self.tokenizer.instruction(style)
        voice = await self.voices.prompt(context, reference)
        if style:
            return voice, Prompt(instruction)
        transcript = (reference.transcript or "").strip()
        wanted = language_code(language) if language else None
        if not transcript or len({wanted, detect_language(transcript)} - {None, UNKNOWN}) > 1:
            return voice, Prompt(instruction, counted=len(instruction))
        return voice, Prompt(instruction, self.tokenizer.words(transcript, "transcript"), voice.tokens)


async def load(
    context: Context, folder: Path, placement: Placement, talker_file: str = "llm.pt"
) -> CosyVoice3:
    config = await context.work(load_config, folder)
    tokenizer = await context.work(TextTokenizer, folder / QWEN_FOLDER)
    voices = await context.work(Voices, folder)
    generator = await Generator.load(context, folder / talker_file, config, placement)
    return CosyVoice3(tokenizer, voices, generator)


async def load_rl(context: Context, folder: Path, placement: Placement) -> CosyVoice3:
    """With the talker that the publisher tuned by reinforcement learning."""
    return await load(context, folder, placement, "llm.rl.pt")
