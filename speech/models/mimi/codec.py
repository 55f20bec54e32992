"""The public `Mimi` and its streams, which check their arguments."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from speech.errors import GatedError, InputError, ModelError
from speech.layers.placement import Placement
from speech.layers.weights import read_config
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.mimi.network import CODEBOOKS, FRAME_SAMPLES, MimiNetwork
from speech.runtime.context import Context

_BLOCK_FRAMES = 8  # that `decode_frames` takes in one pass


class Mimi:
    """The weights, which any number of streams may share."""

    sample_rate = 24_000
    frame_size = FRAME_SAMPLES

    def __init__(self, network: MimiNetwork) -> None:
        self._network = network

    @classmethod
    def load(cls, folder_or_repo: str | os.PathLike[str], device: str | torch.device | None = None) -> "Mimi":
        """From PersonaPlex's codec file or the `kyutai/mimi` layout; by default onto the best device."""
        placement = Placement.choose(device)
        path = Path(folder_or_repo)
        return cls(load_mimi(path if path.exists() else _fetch(folder_or_repo), placement))

    def streaming_init(self, batch_size: int) -> "MimiStream":
        if batch_size < 1:
            raise InputError(f"The batch size must be 1 or more, not {batch_size}.")
        return MimiStream(self._network, batch_size)


class MimiStream:
    """B independent slots, each with an encoder's and a decoder's state.

    Slots where `active` [B] is false are paused: their input is ignored and their output is zero.
    """

    def __init__(self, network: MimiNetwork, batch_size: int) -> None:
        self._network = network
        self._slots = batch_size
        self._device = network.quantizer.codebooks.device
        with torch.inference_mode(False):  # so that the state may be written in any mode
            self._encoder = network.encoder.new_state(batch_size)
            self._decoder = network.decoder.new_state(batch_size, _BLOCK_FRAMES)

    def encode_frame(self, pcm: Tensor | ArrayLike, active: Tensor | ArrayLike | None = None) -> Tensor:
        """Samples [B, 1920] to codes [B, 8]."""
        running = self._running(active)
        samples = self._checked("pcm", pcm, torch.float32, [self._slots, FRAME_SAMPLES])
        with torch.inference_mode():
            codes = self._network.encode(samples.where(running[:, None], 0), self._encoder, running)
        return codes[:, 0].where(running[:, None], 0)

    def decode_frame(self, codes: Tensor | ArrayLike, active: Tensor | ArrayLike | None = None) -> Tensor:
        """Codes [B, 8] to samples [B, 1920]."""
        frame = self._checked("codes", codes, torch.int64, [self._slots, CODEBOOKS])
        return self.decode_frames(frame[..., None], active)

    def decode_frames(self, codes: Tensor | ArrayLike, active: Tensor | ArrayLike | None = None) -> Tensor:
        """Codes [B, 8, F] to samples [B, F * 1920], as F calls of `decode_frame` would give."""
        running = self._running(active)
        frames = self._checked("codes", codes, torch.int64, [self._slots, CODEBOOKS, "F"])
        frames = frames.where(running[:, None, None], 0).transpose(1, 2)
        size = self._network.config.codebook_size
        if not frames.is_meta and ((frames < 0) | (frames >= size)).any():
            raise InputError(f"Codes must be between 0 and {size - 1}.")
        if not frames.shape[1]:
            return torch.zeros(self._slots, 0, device=self._device)
        with torch.inference_mode():
            blocks = [
                self._network.decode(block, self._decoder, running)
                for block in frames.split(_BLOCK_FRAMES, 1)
            ]
        return torch.cat(blocks, dim=1).where(running[:, None], 0)

    def reset_slot(self, b: int) -> None:
        if not 0 <= b < self._slots:
            raise InputError(f"There is no slot {b} in a batch of {self._slots}.")
        self._encoder.row(b).reset()
        self._decoder.row(b).reset()

    def reset_streaming(self) -> None:
        self._encoder.reset()
        self._decoder.reset()

    def _running(self, active: Tensor | ArrayLike | None) -> Tensor:
        if active is None:
            return torch.ones(self._slots, dtype=torch.bool, device=self._device)
        return self._checked("active", active, torch.bool, [self._slots])

    def _checked(
        self, name: str, value: Tensor | ArrayLike, dtype: torch.dtype, shape: Sequence[int | str]
    ) -> Tensor:
        tensor = torch.as_tensor(value).to(self._device, dtype)
        sizes = zip(tensor.shape, shape, strict=False)
        if tensor.ndim != len(shape) or any(wanted not in (size, "F") for size, wanted in sizes):
            raise InputError(
                f"`{name}` must have shape [{', '.join(map(str, shape))}], not {list(tensor.shape)}."
            )
        return tensor


async def load(context: Context, folder: Path, placement: Placement) -> Mimi:
    return Mimi(await context.work(load_mimi, folder, placement))


def _fetch(repo: str | os.PathLike[str]) -> Path:
    from speech.hub import downloads  # here, so that the network imports with torch alone
    from speech.models import catalogue

    if not (isinstance(repo, str) and catalogue.REPOSITORY.fullmatch(repo)):
        raise ModelError(f"{Path(repo)} is neither a folder nor the name of a Hugging Face repository.")
    files = catalogue.find("mimi").files
    if folder := downloads.cached(repo, [CODEC_FILE]) or downloads.cached(repo, files):
        return folder
    try:
        return downloads.download(repo, [CODEC_FILE])
    except GatedError:
        raise
    except ModelError:
        # The small file first: another model's weights could be very large.
        config = read_config(downloads.download(repo, ["config.json"]) / "config.json")
        if config.get("model_type") != "mimi":
            raise
        return downloads.download(repo, files)
