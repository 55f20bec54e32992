"""Mimi against Kyutai's `moshi`. Both run it in float32, whatever the dtype."""

import copy
import os
from pathlib import Path
from typing import Any

import torch

from benchmarks.peers.measure import Setup, Timing, Timings, noise, repeat, weight_bytes
from speech.layers.weights import read_config
from speech.models.mimi import Mimi
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from speech.models.mimi.network import FRAME_SAMPLES
from tests.support.cases import case

PEER = "moshi, without torch.compile"
CASES = ("published", "tiny")
FRAME = "encode and decode one frame"
TARGETS = {FRAME: 3}
WARM_UP, FRAMES = 5, 60


def prepare(size: str) -> Path:
    return case("mimi", size).folder


def both(setup: Setup) -> tuple[Timings, Timings]:
    """Ours and the peer's frames alternate, so that a change in the machine's speed affects both alike."""
    network, theirs = load_mimi(setup.folder, setup.placement), moshi_mimi(setup.folder)
    stream, pcm = Mimi(network).streaming_init(1), torch.from_numpy(noise(FRAME_SAMPLES))[None]
    frames = (
        lambda: stream.decode_frame(stream.encode_frame(pcm)),
        lambda: theirs.decode(theirs.encode(pcm[None])),
    )
    with theirs.streaming(1):  # each reads its whole cache, full or not
        pairs = [[repeat(frame, 1, warm_up=0)[0] for frame in frames] for _ in range(WARM_UP + FRAMES)]
    ours, peer = map(list, zip(*pairs[WARM_UP:], strict=True))
    return {FRAME: Timing(ours, weight_bytes(network))}, {FRAME: Timing(peer)}


def moshi_mimi(folder: Path) -> Any:
    os.environ["NO_TORCH_COMPILE"] = "1"  # on the CPU that needs a C++ compiler
    from moshi.models import loaders

    config = copy.deepcopy(loaders._mimi_config)
    stored = read_config(folder / "config.json") if (folder / "config.json").exists() else {}
    if sizes := stored.get("mimi"):
        dim = sizes["dim"]
        config["seanet"].update(dimension=dim, n_filters=sizes["n_filters"])
        config["quantizer"].update(
            dimension=sizes["codebook_dim"],
            n_q=sizes["stored_codebooks"],
            bins=sizes["codebook_size"],
            input_dimension=dim,
            output_dimension=dim,
        )
        config["transformer"].update(
            {name: sizes[name] for name in ("num_heads", "num_layers", "context")},
            d_model=dim,
            dim_feedforward=sizes["ffn_dim"],
            input_dimension=dim,
            output_dimensions=[dim],
        )
    return loaders.get_mimi(folder / CODEC_FILE, config)
