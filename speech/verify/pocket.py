"""That Pocket TTS clones. Its makers also publish weights that speak, but do not follow a clip."""

from pathlib import Path

import numpy as np

from speech.audio.clip import Clip
from speech.models.options import Reference, SpeakOptions
from speech.models.piper.match import median_pitch
from speech.models.piper.presets import HIGH_VOICE, LOW_VOICE
from speech.models.pocket.synthesizer import Pocket
from speech.runtime.context import Context
from speech.verify.checks import KNOWN_TEXT, REFERENCE_TEXT, Check, say

MAX_SEMITONES = 4  # the two voices lie about ten apart


async def checks(context: Context, model: Pocket, folder: Path) -> list[Check]:
    return [await _follows_pitch(context, model, voice) for voice in (HIGH_VOICE, LOW_VOICE)]


async def _follows_pitch(context: Context, model: Pocket, voice: str) -> Check:
    clip = await say(context, REFERENCE_TEXT, voice)
    options = SpeakOptions(Reference(clip.pcm, clip.sample_rate), seed=0)
    clone = Clip(
        np.concatenate([pcm async for pcm in model.speak(context, KNOWN_TEXT, options)]), model.sample_rate
    )
    wanted, found = [await context.work(median_pitch, each.pcm, each.sample_rate) for each in (clip, clone)]
    close = found > 0 and abs(12 * np.log2(found / wanted)) <= MAX_SEMITONES
    return Check(f"Clone {voice}", bool(close), f"pitch {found:.0f} Hz, from a clip at {wanted:.0f} Hz")
