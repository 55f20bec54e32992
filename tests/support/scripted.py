"""Parts for the cascade that need no weights. Speech is a steady level, which stands for its words."""

import numpy as np

from speech.audio import vad
from speech.events import Word, Words
from speech.models.catalogue import CATALOGUE
from speech.models.spec import ModelSpec
from speech.runtime.context import CALL_RATE

PARTS = {"model": "cascade", "transcriber": "scripted-ears", "synthesizer": "scripted-voice"}
WORD_SECONDS = 0.32  # of the scripted voice
LEVEL_STEP = 0.02
_texts = []
heard_in, spoken = [], []  # the language of each transcription, and each text with its options


def speech(text, seconds=1.0):
    if text not in _texts:
        _texts.append(text)
    return np.full(round(seconds * CALL_RATE), (_texts.index(text) + 2) * LEVEL_STEP, np.float32)


def silence(seconds):
    return np.zeros(round(seconds * CALL_RATE), np.float32)


class Activity:
    def __init__(self, amplify=False):
        self._pending = silence(0)

    def __call__(self, pcm):
        pcm = np.concatenate([self._pending, pcm])
        whole, self._pending = np.split(pcm, [len(pcm) // vad.WINDOW * vad.WINDOW])
        return (whole.reshape(-1, vad.WINDOW).mean(axis=1) > LEVEL_STEP).astype(np.float32)


class Ears:
    sample_rate = CALL_RATE

    async def transcribe(self, context, audio, options):
        heard_in.append(options.language)
        steps = np.round(await audio.read(audio.backlog) / LEVEL_STEP).astype(int)
        levels, first, counts = np.unique(steps, return_index=True, return_counts=True)
        held = sorted(zip(first, levels, counts, strict=True))
        texts = [_texts[level - 2] for _, level, count in held if level > 1 and count > 1000]
        yield Words(tuple(Word(f" {text}", 0, 0) for text in texts), (), 0)


class Voice:
    sample_rate = CALL_RATE

    async def speak(self, context, text, options):
        spoken.append((text, options))
        yield np.full(round(len(text.split()) * WORD_SECONDS * CALL_RATE), 0.5, np.float32)


async def load_ears(context, folder, placement):
    return Ears()


async def load_voice(context, folder, placement):
    return Voice()


def install(monkeypatch):
    voices = {"voices": CATALOGUE["piper"].voices, "phonemizes": True}
    for spec in (
        ModelSpec("scripted-ears", "transcribe", "Ears", f"{__name__}:load_ears", "MIT"),
        ModelSpec("scripted-voice", "speak", "Voice", f"{__name__}:load_voice", "MIT", **voices),
    ):
        monkeypatch.setitem(CATALOGUE, spec.name, spec)
    monkeypatch.setattr(vad, "VoiceActivity", Activity)
    monkeypatch.setattr("speech.jobs.talk._has_smart_turn", lambda engine: False)
    for notes in (_texts, heard_in, spoken):
        notes.clear()
