"""The app's temporary files, in folders that the next start deletes if the app is killed."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PREFIX = "antiphon-scratch-"
_UPLOADS = "GRADIO_TEMP_DIR"


@contextmanager
def own_temporary_folders() -> Iterator[None]:
    """Within the block, every temporary file of the process and every upload lies in a scratch folder."""
    temporary, uploads = tempfile.gettempdir(), os.environ.get(_UPLOADS)
    with ExitStack() as stack:
        tempfile.tempdir = str(stack.enter_context(scratch_folder(Path(temporary))))
        stack.callback(setattr, tempfile, "tempdir", temporary)
        # Gradio serves every file in this one, so it holds nothing else.
        os.environ[_UPLOADS] = str(stack.enter_context(scratch_folder(Path(uploads or temporary).resolve())))
        stack.callback(
            lambda: os.environ.update({_UPLOADS: uploads}) if uploads else os.environ.pop(_UPLOADS)
        )
        yield


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder, beside a lock that shows it to be in use. Those whose lock is free are deleted."""
    for lock in parent.glob(f"{_PREFIX}*.lock"):
        with suppress(Timeout, OSError), _holding(lock.with_suffix("")):  # the latter: another user's
            pass
    with _holding(folder := parent / f"{_PREFIX}{uuid.uuid4().hex}", timeout=-1):
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def _holding(folder: Path, timeout: float = 0) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # Windows deletes it on release
                lock.unlink()
