"""A tiny seeded checkpoint, converted and compared with transformers."""

import numpy as np
import pytest
import torch

from speech.errors import ModelError
from speech.hub import conversion
from speech.models.parakeet.network import Network, log_mel
from tests.models.whisper.support import RATE, noise

BLANK = 31


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The publisher's network, and ours."""
    from transformers import ParakeetForTDT, ParakeetTDTConfig

    torch.manual_seed(0)
    encoder = {
        "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 4, "num_mel_bins": 128, "subsampling_conv_channels": 8, "scale_input": False,
    }  # fmt: skip
    config = ParakeetTDTConfig(
        encoder_config=encoder, vocab_size=BLANK + 1, blank_token_id=BLANK, decoder_hidden_size=32
    )
    model = ParakeetForTDT(config).eval()
    for name, tensor in model.state_dict().items():  # as initialised, most would have no effect
        if name.endswith("running_var") or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.dim() > 1 else 0.2)
    model.decoder.embedding.weight.data *= 16
    model.save_pretrained(folder := tmp_path_factory.mktemp("parakeet"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversion, "cache_folder", lambda: folder / "cache")
        return model, Network(folder)


def sweep(seconds):
    time = np.arange(int(seconds * RATE), dtype=np.float32) / RATE
    return noise(seconds, 0.01) + 0.3 * np.sin(2 * np.pi * 900 * time**2 / seconds)


def test_the_spectrogram_is_the_publishers():
    """transformers takes its filters from librosa, which is not installed, so the steps are spelt out."""
    from transformers.audio_utils import mel_filter_bank

    pcm = torch.from_numpy(sweep(1.234))
    emphasised = torch.cat([pcm[:1], pcm[1:] - 0.97 * pcm[:-1]])
    window = torch.hann_window(400, periodic=False)
    spectrum = torch.stft(emphasised, 512, 160, 400, window, pad_mode="constant", return_complex=True)
    filters = torch.from_numpy(mel_filter_bank(257, 128, 0, 8000, RATE, "slaney", "slaney")).float()
    mel = torch.log(spectrum.abs().square().T @ filters + 2**-24)[: len(pcm) // 160]
    expected = (mel - mel.mean(0)) / (mel.std(0) + 1e-5)
    np.testing.assert_allclose(log_mel(pcm.numpy(), 128), expected, atol=2e-3)


@pytest.mark.parametrize("seconds", [0.1, 2.345, 30.3])
def test_the_encoder_agrees_with_transformers_within_its_rounding(tiny, seconds):
    model, network = tiny
    features = torch.from_numpy(log_mel(pcm := sweep(seconds), 128))[None]
    with torch.no_grad():
        expected = model.encoder_projector(model.encoder(features).last_hidden_state)[0].numpy()
    frames = network.encode(pcm)
    assert frames.shape == expected.shape
    assert np.linalg.norm(frames - expected) < 0.03 * np.linalg.norm(expected)


def test_each_token_and_duration_is_the_likeliest_by_transformers(tiny):
    model, network = tiny
    frames = np.random.default_rng(0).normal(size=(60, 32)).astype(np.float32)
    tokens = network.decode(frames)
    assert len({token.id for token in tokens}) > 5 and len({token.frames for token in tokens}) > 1
    with torch.no_grad():
        states = model.decoder(torch.tensor([[BLANK, *(token.id for token in tokens)]]))[0]
        for token, state in zip(tokens, states, strict=False):
            scores = model.joint(state, torch.from_numpy(frames[token.frame]))
            assert scores[token.id] > scores[: BLANK + 1].max() - 0.05
            assert scores[BLANK + 1 + token.frames] > scores[BLANK + 1 :].max() - 0.05
            assert token.probability == pytest.approx(scores[:BLANK].softmax(0)[token.id].item(), abs=0.01)


def test_a_search_goes_on_from_a_prefix_as_if_it_had_written_it(tiny):
    _, network = tiny
    frames = np.random.default_rng(1).normal(size=(60, 32)).astype(np.float32)
    tokens = network.decode(frames)
    cut = next(index for index in range(5, len(tokens)) if tokens[index - 1].frames)
    assert network.decode(frames, [token.id for token in tokens[:cut]], tokens[cut].frame) == tokens[cut:]


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "whisper"}')
    with pytest.raises(ModelError, match="does not hold a Parakeet TDT model"):
        Network(tmp_path)
