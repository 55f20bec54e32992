"""Each streaming layer against the plain, whole-sequence operation."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from speech.layers.conv import CausalConv, CausalUpsample, ConvState
from speech.layers.rope import Rope
from speech.layers.sampling import sample_top_k
from speech.layers.transformer import Transformer, TransformerConfig
from tests.support.cases import assert_within

quick = settings(max_examples=10, deadline=None, derandomize=True)
chunkings = st.lists(st.integers(1, 5), min_size=4, max_size=10)


def seeded(layer):
    generator = torch.manual_seed(0)
    for parameter in layer.requires_grad_(False).parameters():
        parameter.normal_(0, 0.3, generator=generator)
    return layer


def streamed(layer, x, sizes):
    conv_state = ConvState.of(layer, len(x))
    return torch.cat([layer(chunk, conv_state) for chunk in x.split(sizes, dim=1)], dim=1).transpose(1, 2)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "groups"), [(7, 1, 1, 1), (6, 3, 1, 1), (3, 1, 4, 1), (7, 1, 3, 4)]
)
@quick
@given(sizes=chunkings)
def test_a_chunked_convolution_equals_the_whole(kernel, stride, dilation, groups, sizes):
    conv = seeded(CausalConv(4, 8, kernel, stride=stride, dilation=dilation, groups=groups))
    x = torch.randn(2, sum(sizes) * stride, 4)
    padded = functional.pad(x.transpose(1, 2), ((kernel - 1) * dilation + 1 - stride, 0))
    whole = functional.conv1d(padded, conv.weight, conv.bias, stride, 0, dilation, groups)
    assert_within(streamed(conv, x, [size * stride for size in sizes]), whole, 1e-5)


@pytest.mark.parametrize("depthwise", [False, True])
@quick
@given(sizes=chunkings)
def test_a_chunked_transposed_convolution_equals_the_whole(depthwise, sizes):
    conv = seeded(CausalUpsample(4, 4, 3, depthwise=depthwise))
    x = torch.randn(2, sum(sizes), 4)
    whole = functional.conv_transpose1d(
        x.transpose(1, 2), conv.weight, conv.bias, 3, groups=4 if depthwise else 1
    )
    assert_within(streamed(conv, x, sizes), whole[..., :-3], 1e-5)


@quick
@given(sizes=chunkings)
def test_a_wrapping_ring_equals_one_pass_and_a_pause_leaves_no_trace(sizes):
    stack = seeded(Transformer(TransformerConfig(16, 2, 4, 2, 4, 24, 1e-5, rope_base=100, window=6)))
    x = torch.randn(1, sum(sizes), 16)
    whole = stack(x, stack.new_cache(1, block=sum(sizes)))
    cache, parts = stack.new_cache(1, block=5), []
    for chunk in x.split(sizes, dim=1):
        stack(torch.randn(1, 5, 16), cache, active=torch.tensor([False]))
        parts.append(stack(chunk, cache, kv_len=int(cache.position) + chunk.shape[1]))
    assert_within(torch.cat(parts, dim=1), whole, 1e-5)


def recomputed(stack, x, pinned):
    """The pinned prompt's rule for the last of x [T, dim], with no cache. A one-block stack allows this.

    The prompt and the latest positions fill the window, and are numbered as if nothing lay between them.
    """
    kept = torch.cat([x[:pinned], x[pinned:][pinned - stack.config.window :]])[None]
    return stack(kept, stack.new_cache(1, length=kept.shape[1]))[0, -1]


@pytest.mark.parametrize("block", [1, 3])
def test_pinned_prompts_of_any_length_follow_the_rule_for_several_windows(block):
    config = TransformerConfig(16, 1, 4, 2, 4, 24, 1e-5, rope_base=100, window=12, pins_prompt=True)
    stack, pinned, x = seeded(Transformer(config)), [0, 2, 9], torch.randn(3, 48, 16)
    cache = stack.new_cache(3, block=block)
    stack(x[:, :9], cache)
    cache.pinned.copy_(torch.tensor(pinned))
    for stop in range(9 + block, 49, block):
        stack(torch.randn(3, block, 16), cache, active=torch.zeros(3, dtype=torch.bool))
        ours = stack(x[:, stop - block : stop], cache, kv_len=stop)[:, -1]
        expected = [recomputed(stack, row[:stop], length) for row, length in zip(x, pinned, strict=True)]
        assert_within(ours, torch.stack(expected), 1e-5)


def test_a_float8_cache_takes_a_quarter_of_float32_and_survives_large_values():
    stack = seeded(Transformer(TransformerConfig(16, 2, 4, 2, 4, 24, 1e-5, rope_base=100, window=6)))
    x, exact = torch.randn(1, 6, 16), stack.new_cache(1)
    stack.cache_dtype = torch.float8_e4m3fn
    small = stack.new_cache(1)
    assert 4 * small.layers[0].nbytes == exact.layers[0].nbytes
    assert_within(stack(x, small), stack(x, exact), 0.05)
    exact.layers[0] *= 1e4
    small.adopt(exact, 6)
    assert small.layers[0].float().abs().max() == 448


def test_rotations_are_exact_after_a_day():
    positions = torch.tensor([[3, 24 * 3600 * 50]])
    angles = positions[..., None, None] * 1e6 ** (-torch.arange(0, 64, 2, dtype=torch.float64) / 64)
    assert_within(
        Rope(64, 1e6)(positions), torch.polar(torch.ones_like(angles), angles).to(torch.complex64), 2e-6
    )


@pytest.mark.parametrize(("temperature", "top_k"), [(1.0, 4), (0.5, 4), (2.0, 2), (1e-30, 4)])
def test_sampling_follows_the_tempered_distribution_of_the_top_k(temperature, top_k):
    logits, draws = torch.tensor([0.0, 2.0, -1.0, 1.0]), 2000
    uniform = torch.arange(draws) / draws
    tokens = sample_top_k(
        logits.expand(draws, -1), torch.tensor([temperature]), torch.tensor([top_k]), uniform, 4
    )
    kept = logits.where(logits >= logits.topk(top_k).values[-1], -torch.inf)
    assert_within(tokens.bincount(minlength=4) / draws, (kept / temperature).softmax(0), 1e-3)
