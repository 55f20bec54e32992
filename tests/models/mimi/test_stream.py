import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import speech
from speech.models.mimi.checkpoint import CODEC_FILE
from tests.models.mimi.support import input_frames
from tests.support.cases import assert_within, case


@pytest.fixture(scope="module")
def mimi():
    return speech.Mimi.load(case("mimi", "tiny").folder, device="cpu")


@pytest.fixture(scope="module")
def alone(mimi):
    frames = input_frames(case("mimi", "tiny").tensors)
    stream = mimi.streaming_init(1)
    codes = torch.cat([stream.encode_frame(frame[None]) for frame in frames])
    return frames, codes, stream.decode_frames(codes.T[None]).view(-1, 1920)


ACTIONS = st.sampled_from(["run"] * 12 + ["pause"] * 3 + ["reset"])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.tuples(ACTIONS, ACTIONS, ACTIONS), min_size=25, max_size=35))
def test_slots_pause_and_reset_without_touching_each_other(mimi, alone, script):
    frames, codes, pcm = alone
    stream = mimi.streaming_init(3)
    at = torch.zeros(3, dtype=torch.int64)
    for actions in script:
        for slot in (slot for slot, action in enumerate(actions) if action == "reset"):
            stream.reset_slot(slot)
            at[slot] = 0
        active = torch.tensor([action != "pause" for action in actions])
        encoded = stream.encode_frame(frames[at].where(active[:, None], torch.nan), active)
        decoded = stream.decode_frame(encoded.where(active[:, None], -1), active)
        assert torch.equal(encoded, codes[at] * active[:, None])
        assert_within(decoded, pcm[at] * active[:, None], 1e-5)
        at += active


def test_resetting_starts_every_slot_afresh(mimi, alone):
    frames, codes, _ = alone
    stream = mimi.streaming_init(2)
    stream.encode_frame(frames[5:7])
    stream.reset_streaming()
    assert torch.equal(stream.encode_frame(frames[[0, 0]].numpy()), codes[[0, 0]])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda stream: stream.encode_frame(torch.zeros(2, 960)), r"shape \[2, 1920\], not \[2, 960\]"),
        (lambda stream: stream.encode_frame(torch.zeros(2, 1920), [True]), "`active` must have shape"),
        (lambda stream: stream.decode_frame(torch.full((2, 8), 2048)), "between 0 and 2047"),
        (lambda stream: stream.reset_slot(2), "no slot 2"),
    ],
)
def test_bad_input_names_its_cause(mimi, call, cause):
    with pytest.raises(speech.AntiphonError, match=cause):
        call(mimi.streaming_init(2))


def test_a_damaged_or_foreign_checkpoint_names_its_cause(tmp_path):
    shutil.copytree(case("mimi", "tiny").folder, tmp_path, dirs_exist_ok=True)
    file = tmp_path / CODEC_FILE
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(speech.AntiphonError, match="cut short"):
        speech.Mimi.load(tmp_path)
    shutil.copyfile(case("personaplex", "tiny").folder / "model.safetensors", file)
    with pytest.raises(speech.AntiphonError, match="does not belong to this model"):
        speech.Mimi.load(tmp_path)
