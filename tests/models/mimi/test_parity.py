import json
import re

import pytest
import torch
from safetensors.torch import load_file, save_file

import speech
from speech.layers.placement import Placement
from speech.models.mimi.checkpoint import CODEC_FILE, load_mimi
from tests.models.mimi.support import assert_recorded_pcm, input_frames
from tests.support.cases import assert_within, case
from tests.support.needs import DEVICES

pytestmark = pytest.mark.parity
CASES = ["tiny", pytest.param("published", marks=pytest.mark.slow)]


def assert_recorded_codes(codes, recorded):
    near_tie = recorded.tensors["margin"] < recorded.facts["tolerance"]["near_tie_margin"]
    differs = codes.cpu() != recorded.tensors["codes"]
    after_a_flip = (differs & near_tie)[:, 1:].cumsum(1) > 0
    assert not (differs[:, 0] & ~near_tie[:, 0]).any()
    assert not (differs[:, 1:] & ~after_a_flip).any()


def assert_round_trip(mimi, recorded):
    stream = mimi.streaming_init(1)
    codes = torch.cat([stream.encode_frame(frame[None]) for frame in input_frames(recorded.tensors)])
    assert_recorded_codes(codes, recorded)
    pcm = torch.cat([stream.decode_frame(frame[None]) for frame in recorded.tensors["codes"]])
    assert_recorded_pcm(pcm.cpu(), recorded.tensors, recorded.facts)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_codes_and_audio_frame_by_frame(name, device):
    recorded = case("mimi", name)
    assert_round_trip(speech.Mimi.load(recorded.folder, device=device), recorded)


@pytest.mark.parametrize("frames", [1, 7])
@pytest.mark.parametrize("name", CASES)
def test_latent_in_blocks_of_any_size(name, frames):
    recorded = case("mimi", name)
    network = load_mimi(recorded.folder, Placement.choose("cpu"))
    state = network.encoder.new_state(1, frames)
    blocks = input_frames(recorded.tensors).split(frames)
    latent = torch.cat([network.encoder(block.view(1, -1), state)[0] for block in blocks])
    assert_within(latent, recorded.tensors["latent"], recorded.facts["tolerance"]["latent"])
    quantized = network.quantizer.decode(recorded.tensors["codes"][None, :8].long())[0]
    assert_within(quantized, recorded.tensors["quantized"], recorded.facts["tolerance"]["quantized"])


@pytest.mark.parametrize("name", CASES)
def test_many_frames_decode_in_one_call(name):
    recorded = case("mimi", name)
    stream = speech.Mimi.load(recorded.folder, device="cpu").streaming_init(1)
    pcm = stream.decode_frames(recorded.tensors["codes"].T[None])
    assert_recorded_pcm(pcm.view(-1, 1920), recorded.tensors, recorded.facts)


def test_the_published_manifest_loads_strictly():
    stream = speech.Mimi.load(case("mimi", "published").hollow_folder, device="meta").streaming_init(2)
    assert stream.decode_frame(stream.encode_frame(torch.zeros(2, 1920))).shape == (2, 1920)


TO_TRANSFORMERS = [
    (r"^(encoder|decoder)\.model", r"\1.layers"),
    (r"(\.conv|\.convtr)+\.", ".conv."),
    (r"\.transformer\.layers", ".layers"),
    ("out_proj", "o_proj"),
    (r"linear(\d)", r"mlp.fc\1"),
    ("norm1", "input_layernorm"),
    ("norm2", "post_attention_layernorm"),
    ("layer_scale_1", "self_attn_layer_scale"),
    ("layer_scale_2", "mlp_layer_scale"),
    ("rvq_first", "semantic_residual_vector_quantizer"),
    ("rvq_rest", "acoustic_residual_vector_quantizer"),
    (r"vq\.(layers\.\d+)\._codebook\._?", r"\1.codebook."),
    ("embedding_sum", "embed_sum"),
]


def test_the_transformers_layout_gives_the_same(tmp_path):
    recorded = case("mimi", "tiny")
    sizes = json.loads((recorded.folder / "config.json").read_text())["mimi"]
    tensors = {}
    for name, tensor in load_file(recorded.folder / CODEC_FILE).items():
        for pattern, spelling in TO_TRANSFORMERS:
            name = re.sub(pattern, spelling, name)
        if not name.endswith("in_proj_weight"):
            tensors[name] = tensor
            continue
        for part, rows in zip("qkv", tensor.chunk(3), strict=True):
            halves = rows.view(sizes["num_heads"], -1, 2, sizes["dim"]).transpose(1, 2).reshape(rows.shape)
            tensors[name.replace("in_proj_weight", f"{part}_proj.weight")] = (
                rows.clone() if part == "v" else halves
            )
    save_file(tensors, tmp_path / "model.safetensors")
    config = {
        "model_type": "mimi",
        "hidden_size": sizes["dim"],
        "num_filters": sizes["n_filters"],
        "num_attention_heads": sizes["num_heads"],
        "num_hidden_layers": sizes["num_layers"],
        "intermediate_size": sizes["ffn_dim"],
        "sliding_window": sizes["context"],
        "codebook_dim": sizes["codebook_dim"],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_round_trip(speech.Mimi.load(tmp_path, device="cpu"), recorded)
