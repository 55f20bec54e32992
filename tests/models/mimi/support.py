import torch

from tests.support.cases import assert_within


def input_frames(tensors, prefix=""):
    """The recorded input, [F, 1920]."""
    loop, gain = tensors[f"{prefix}input.loop"], tensors[f"{prefix}input.gain"]
    samples = loop[torch.arange(len(gain) * 1920) % len(loop)].float() / 32768
    return samples.view(-1, 1920) * gain[:, None]


def assert_recorded_pcm(frames, tensors, facts, prefix=""):
    tolerance = facts["tolerance"]["pcm"]
    chosen = frames[tensors[f"{prefix}pcm.frame_index"].long()]
    assert_within(chosen, tensors[f"{prefix}pcm.frames"], tolerance)
    assert_within(frames.flatten()[:: facts["pcm_stride"]], tensors[f"{prefix}pcm.strided"], tolerance)
