"""Reads single tensors from safetensors and `torch.save` files.

Both libraries' own readers map the whole file privately, which Linux refuses for a file larger than
memory and Windows charges in full. Here each tensor is read into its own buffer, with the GIL released.
"""

import errno
import json
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from speech.errors import ModelError

MAX_HEADER_BYTES = 10**8  # the format's own limit
_SAFETENSORS_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "I32": torch.int32,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}
_FORMAT_ERRORS = (pickle.UnpicklingError, tarfile.TarError, zlib.error, EOFError)
_CONTENT_ERRORS = (AttributeError, LookupError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    start: int  # the byte at which its storage begins
    layout: Tensor  # on the `meta` device: its dtype, shape, strides and offset in that storage

    @property
    def span(self) -> range:
        """The bytes of the file that hold it."""
        layout = self.layout
        last = sum((size - 1) * stride for size, stride in zip(layout.shape, layout.stride(), strict=True))
        first = self.start + int(layout.storage_offset()) * layout.itemsize
        return range(first, first + (last + 1) * layout.itemsize * bool(layout.numel()))

    def read(self) -> Tensor:
        with read_errors(self.path), self.path.open("rb") as file:
            values = torch.empty(len(self.span) // self.layout.itemsize, dtype=self.layout.dtype)
            file.seek(self.span.start)
            if file.readinto(values.view(torch.uint8).numpy().data) < values.nbytes:
                raise EOFError
        return values.as_strided(self.layout.shape, self.layout.stride())


def index_tensors(path: Path, key: str | None = None) -> dict[str, StoredTensor]:
    """A file's tensors by name, unread. In a `torch.save` file they are at the top or under `key`."""
    with read_errors(path):
        return _index_safetensors(path) if path.suffix == ".safetensors" else _index_pickle(path, key)


def _index_safetensors(path: Path) -> dict[str, StoredTensor]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, MAX_HEADER_BYTES)))
    header.pop("__metadata__", None)
    tensors, size = {}, path.stat().st_size
    for name, spec in header.items():
        if spec["dtype"] not in _SAFETENSORS_DTYPES:
            raise ModelError(f"{path} stores {name} as {spec['dtype']}, which is not supported.")
        layout = torch.empty(spec["shape"], dtype=_SAFETENSORS_DTYPES[spec["dtype"]], device="meta")
        start, stop = (8 + length + offset for offset in spec["data_offsets"])
        if stop - start != layout.nbytes or not 8 + length <= start <= stop <= size:
            raise EOFError
        tensors[name] = StoredTensor(path, start, layout)
    return tensors


def _index_pickle(path: Path, key: str | None) -> dict[str, StoredTensor]:
    """Loading onto `meta` reads no values, and torch notes where each storage lies in the file."""
    saved = torch.load(path, map_location="meta", weights_only=True)
    size = path.stat().st_size  # a tensor that was saved without values lies past the end
    return {
        name: StoredTensor(path, getattr(layout.untyped_storage(), "_checkpoint_offset", size), layout)
        for name, layout in saved.get(key, saved).items()
        if isinstance(layout, Tensor)
    }


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into an error that names its cause."""
    damaged = ModelError(f"{path} is damaged or cut short. Download it again.")
    try:
        with memory_errors(path.name):
            yield
    except FileNotFoundError:
        raise ModelError(f"{path} is missing.") from None
    except OSError as error:
        if error.errno in (None, errno.EINVAL):  # from a decompressor, or a seek that the file misdirected
            raise damaged from error
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from error
    except (*_FORMAT_ERRORS, *_CONTENT_ERRORS) as error:
        raise damaged from error


@contextmanager
def memory_errors(name: str) -> Iterator[None]:
    """Turn a failed allocation into an error that says so. On the CPU torch raises a plain RuntimeError."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        on_gpu = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
        on_host = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
        if not (on_gpu or on_host or "DefaultCPUAllocator" in str(error)):
            raise
        raise ModelError(
            f"There is not enough {'GPU ' * on_gpu}memory to load {name}. "
            "Close other programs, or choose a lighter model."
        ) from error
