"""ONNX Runtime on the CPU, set up to share the machine with the other models."""

from pathlib import Path

import onnxruntime

from speech.runtime import machine

MAX_THREADS = 4  # memory limits the speed beyond that


def open_session(model: bytes | Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(MAX_THREADS, machine.cores())
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # others need the cores
    # Neither the scratch memory of the largest input is kept, nor a plan for each length.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
