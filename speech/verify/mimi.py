"""Checks that need Mimi's real weights. PersonaPlex's checks run these too."""

from pathlib import Path

import numpy as np
import torch

from speech.audio.clip import Clip
from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.events import Pcm
from speech.models.mimi.codec import Mimi
from speech.models.mimi.config import SILENCE, SINE_HZ
from speech.runtime.context import Context
from speech.verify.checks import KNOWN_TEXT, Check, hear, same_words, say

SILENCE_FRAMES = 25
LOUDEST_SILENCE_DB = -45


async def checks(context: Context, mimi: Mimi, folder: Path) -> list[Check]:
    """Encoding is never compared with fixed codes: they depend on the position in the stream."""
    return [
        await context.step(_silence, mimi),
        await _sine(context, mimi),
        await _speech(context, mimi),
    ]


def _silence(mimi: Mimi) -> Check:
    frames = torch.tensor(SILENCE)[None, :, None].expand(-1, -1, SILENCE_FRAMES)
    level = level_db(mimi.streaming_init(1).decode_frames(frames)[0].cpu().numpy())
    detail = f"its codes decode to {level:.0f} dBFS (limit {LOUDEST_SILENCE_DB})"
    return Check("Mimi, silence", level <= LOUDEST_SILENCE_DB, detail)


async def _sine(context: Context, mimi: Mimi) -> Check:
    rate = mimi.sample_rate
    sine = 0.3 * np.sin(2 * np.pi * SINE_HZ * np.arange(2 * rate) / rate)
    last_second = (await round_trip(context, mimi, sine.astype(np.float32)))[-rate:]
    peak = int(np.abs(np.fft.rfft(last_second))[1:].argmax()) + 1  # one bin per hertz
    detail = f"{SINE_HZ} Hz comes back with its peak at {peak} Hz"
    return Check("Mimi, sine", abs(peak - SINE_HZ) <= 10, detail)


async def _speech(context: Context, mimi: Mimi) -> Check:
    clip = await say(context, KNOWN_TEXT)
    pcm = await context.work(resample, clip.pcm, clip.sample_rate, mimi.sample_rate)
    heard = await hear(context, Clip(await round_trip(context, mimi, pcm), mimi.sample_rate))
    return same_words("Mimi, encode then decode", KNOWN_TEXT, heard)


async def round_trip(context: Context, mimi: Mimi, pcm: Pcm) -> Pcm:
    stream = await context.step(mimi.streaming_init, 1)

    def through(frame: Pcm) -> Pcm:
        return stream.decode_frame(stream.encode_frame(frame))[0].cpu().numpy()

    frames = np.pad(pcm, (0, -len(pcm) % mimi.frame_size)).reshape(-1, 1, mimi.frame_size)
    return np.concatenate([await context.step(through, frame) for frame in frames])
