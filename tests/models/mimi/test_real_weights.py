import numpy as np
import pytest
import torch

from speech import Mimi
from speech.audio.resample import resample
from tests.support.cases import assert_within
from tests.support.needs import downloaded


@pytest.mark.real_weights
def test_frame_by_frame_it_equals_transformers_on_a_whole_clip(say):
    """The clip is under 10 s, beyond which the two differ by their attention windows."""
    folder = downloaded("mimi")
    from transformers import MimiModel

    clip = say("Each frame of this sentence goes through the codec by itself.")
    pcm = resample(clip.pcm, clip.sample_rate, Mimi.sample_rate)
    frames = torch.from_numpy(np.pad(pcm, (0, -len(pcm) % Mimi.frame_size))).view(-1, 1, Mimi.frame_size)
    stream, peer = Mimi.load(folder, "cpu").streaming_init(1), MimiModel.from_pretrained(folder)
    codes = torch.stack([stream.encode_frame(frame) for frame in frames], dim=-1)
    with torch.no_grad():
        expected = peer.encode(frames.view(1, 1, -1), num_quantizers=8).audio_codes
        assert (codes == expected).float().mean() > 0.98  # a near tie may fall either way
        assert_within(stream.decode_frames(codes), peer.decode(codes).audio_values[0], 2e-5)
