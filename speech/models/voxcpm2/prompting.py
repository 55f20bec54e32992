"""Chooses the mode from a request's options, and builds its prompt.

| Voice                  | Without a style            | With one  |
| ---------------------- | -------------------------- | --------- |
| None                   | plain                      | design    |
| A clip                 | reference and continuation | reference |
| A clip, raw            | reference                  | reference |
| A clip with words, raw | continuation               | reference |

A continuation would read the style aloud, which is why a style rules it out.
"""

import re
from pathlib import Path

import numpy as np

from speech.audio.resample import resample
from speech.errors import InputError
from speech.events import Pcm
from speech.models.options import Arrays, Reference, SpeakOptions
from speech.models.references import VoiceCache, transcript_of
from speech.models.voxcpm2.generator import Generator, Prompt
from speech.models.voxcpm2.tokenizer import Tokenizer
from speech.runtime.context import Context

_BRACKETS = re.compile(r"[()（）]")
_OPENING_ASIDE = re.compile(r"^(?:[(（][^()（）]*[)）]\s*)+")
_UNSPACED_SCRIPT = re.compile(r"[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


def styled(text: str, options: SpeakOptions) -> tuple[str, str]:
    """The style in the brackets that the model knows it by, or nothing; and the text to speak."""
    text = re.sub(r"\s+", " ", text).lstrip()
    if not options.raw:  # an aside at the very start would pass for a style, and go unspoken
        text = _OPENING_ASIDE.sub(lambda aside: _without_brackets(aside[0]) + " ", text).strip()
    if not text:
        raise InputError("There is no text to speak.")
    style = _without_brackets(options.style or "")
    return f"({style})" if style else "", text


def _without_brackets(text: str) -> str:
    return " ".join(_BRACKETS.sub(" ", text).split())


def joined(transcript: str, text: str) -> str:
    """A clip's words and the text that continues them, with a space where the script has one."""
    transcript = " ".join(transcript.split())
    return transcript + ("" if _UNSPACED_SCRIPT.match(transcript[-1]) else " ") + text


class Prompter:
    def __init__(self, generator: Generator, tokenizer: Tokenizer, folder: Path, precision: str) -> None:
        self._generator, self._tokenizer = generator, tokenizer
        self._references = VoiceCache("voxcpm2-reference", folder, variant=precision)
        self._continued = VoiceCache("voxcpm2-continued", folder, variant=precision)

    async def prompt(self, context: Context, style: str, text: str, options: SpeakOptions) -> Prompt:
        voice, encode = options.voice, self._tokenizer.encode
        if voice is None:
            return Prompt(encode(style + text))
        if isinstance(voice, str):
            raise InputError(f"VoxCPM2 has no voice named {voice!r}. Give a saved voice, a clip or a style.")
        has_words = bool(voice.transcript and voice.transcript.strip())
        if style or (options.raw and not has_words):
            return Prompt(encode(style + text), await self._as_reference(context, voice))
        continued = await self._as_continued(context, voice)
        transcript = continued["transcript"].tobytes().decode()
        if options.raw:
            return Prompt(encode(transcript.lstrip(" ") + text), continued=continued)
        reference = await self._as_reference(context, voice)
        if not transcript.strip():
            return Prompt(encode(text), reference)
        return Prompt(encode(joined(transcript, text)), reference, continued)

    async def _as_reference(self, context: Context, voice: Reference) -> Arrays:
        async def derive() -> Arrays:
            return await self._generator.read_reference(context, await self._resampled(context, voice))

        return await self._references.get(context, voice, derive)

    async def _as_continued(self, context: Context, voice: Reference) -> Arrays:
        async def derive() -> Arrays:
            arrays = await self._generator.read_continued(context, await self._resampled(context, voice))
            transcript = await transcript_of(context, voice)
            return {**arrays, "transcript": np.frombuffer(transcript.encode(), np.uint8)}

        return await self._continued.get(context, voice, derive)

    async def _resampled(self, context: Context, voice: Reference) -> Pcm:
        return await context.work(
            resample, voice.pcm, voice.sample_rate, self._generator.config.vae.input_rate
        )
