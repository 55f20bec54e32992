"""ONNX Runtime on the CPU, set up to share the machine with the other models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from speech.runtime import machine


def open_session(
    model: bytes | Path, arena: bool = False, optimise: bool = True, unsigned: bool = False
) -> onnxruntime.InferenceSession:
    """An `arena` reuses scratch memory within a run. `run_session` gives it back after each.

    `unsigned` turns signed 8-bit weights into unsigned ones, whose products are slower and never saturate.
    """
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = min(machine.MAX_THREADS, machine.cores())
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # others need the cores
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    # Neither the scratch memory of the largest input is kept, nor a plan for each length.
    options.enable_cpu_mem_arena, options.enable_mem_pattern = arena, False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_session(
    session: onnxruntime.InferenceSession, inputs: Mapping[str, NDArray[Any]]
) -> list[NDArray[Any]]:
    """The session takes what it needs from `inputs`."""
    options = onnxruntime.RunOptions()
    if session.get_session_options().enable_cpu_mem_arena:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return session.run(None, {value.name: inputs[value.name] for value in session.get_inputs()}, options)
