"""What models derive from a reference clip: its transcript, and arrays kept beside the saved voice."""

import hashlib
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from speech.audio.clip import Clip
from speech.audio.resample import resample
from speech.events import Progress, text_of
from speech.models.contracts import Transcriber
from speech.models.options import Arrays, Reference, TranscribeOptions
from speech.paths import atomic_path
from speech.runtime.context import Context
from speech.runtime.feed import Feed
from speech.runtime.lru import LruCache

VOICES_IN_MEMORY = 16

logger = logging.getLogger(__name__)


async def transcript_of(context: Context, reference: Reference) -> str:
    """The transcript that came with the clip, or else the light transcriber's, which may be empty."""
    if reference.transcript:
        return reference.transcript
    async with context.borrow(await context.light_default("transcribe"), Transcriber) as model:
        await context.emit(Progress("Transcribing the reference"))
        return await words_in(context, model, Clip(reference.pcm, reference.sample_rate))


async def words_in(
    context: Context, transcriber: Transcriber, clip: Clip, language: str | None = None
) -> str:
    pcm = await context.work(resample, clip.pcm, clip.sample_rate, transcriber.sample_rate)
    feed, options = Feed.of(pcm, transcriber.sample_rate), TranscribeOptions(language, word_times=False)
    async with aclosing(transcriber.transcribe(context, feed, options)) as updates:
        return "".join([text_of(words.final) async for words in updates]).strip()


class VoiceCache:
    """One loaded model's cache. Callers share the arrays, so they must not write to them.

    `name` names the file in a voice's cache folder. `sources` are the model's files, or its folder.
    `variant` is whatever else the result depends on, such as a precision or a version of the recipe.
    """

    def __init__(self, name: str, *sources: Path, variant: str = "") -> None:
        self._file = f"{name}.safetensors"
        self._model = f"{_signature(sources)} {variant}"
        self._memory: LruCache[Arrays] = LruCache(VOICES_IN_MEMORY)

    async def get(
        self, context: Context, reference: Reference, derive: Callable[[], Awaitable[Arrays]]
    ) -> Arrays:
        """From memory, else from the voice's folder, else from `derive`."""
        key = f"{self._model} {reference.fingerprint}"

        async def read_or_derive() -> Arrays:
            if reference.cache and (arrays := await context.work(_read, reference.cache / self._file, key)):
                return arrays
            arrays = {name: np.asarray(array, order="C") for name, array in (await derive()).items()}
            if reference.cache:
                await context.work(_write, reference.cache / self._file, key, arrays)
            return arrays

        return await self._memory.get(key, read_or_derive)


def _signature(sources: Iterable[Path]) -> str:
    """Changes when any file does, without reading gigabytes of weights."""
    files = sorted(file for source in sources for file in (source, *source.rglob("*")) if file.is_file())
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


def _seal(key: str, arrays: Arrays) -> str:
    """Ties the arrays to their key, so that one comparison finds both a stale and a damaged file."""
    digest = hashlib.sha256(key.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _read(path: Path, key: str) -> Arrays | None:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            seal = (file.metadata() or {}).get("seal")
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (OSError, TypeError, safetensors.SafetensorError):
        return None
    return arrays if seal == _seal(key, arrays) else None


def _write(path: Path, key: str, arrays: Arrays) -> None:
    try:
        path.parent.mkdir(exist_ok=True)  # without parents, so that a deleted voice stays deleted
        with atomic_path(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save(arrays, {"seal": _seal(key, arrays)}))
    except OSError as error:
        logger.warning("A voice's cache was not saved: %s", error)
