"""Triton kernels that run a transformer block in five or six launches.

Only this package imports Triton. No launch depends on a value on the device, so a CUDA graph can replay
them. Sizes whose names begin with B are a tile's.
"""

from speech.layers.kernels.attention import attend, attend_block, rotations
from speech.layers.kernels.launch import recording
from speech.layers.kernels.product import linear
from speech.layers.kernels.sampling import sample

__all__ = ["attend", "attend_block", "linear", "recording", "rotations", "sample"]
