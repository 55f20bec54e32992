"""Errors whose message is written for the user: one line that names the cause and what to do."""


class AntiphonError(Exception):
    """The base of every error that the app raises on purpose."""

    code = "failed"


class InputError(AntiphonError, ValueError):
    """The audio, text, voice or option cannot be used."""

    code = "input"


class ModelError(AntiphonError):
    """A model cannot be fetched, loaded or run."""

    code = "model"


class ConsentError(ModelError):
    """A large download is needed, and nobody has agreed to it yet."""

    code = "consent"

    def __init__(self, model: str, size: int, title: str = "", fit: str = "") -> None:
        """`fit` is a sentence on whether the model fits in memory."""
        self.size = size
        self.situation = f"{title or model} needs a download of {size / 1e9:.1f} GB. {fit}".strip()
        super().__init__(f"{self.situation} Fetch it with `models download {model}`.")


class NonFiniteError(ModelError):
    """A step overflowed. Its slot must be wiped, as a NaN in a cache passes through any mask."""

    def __init__(self, model: str) -> None:
        super().__init__(f"{model} gave values that are not numbers. It needs another precision (dtype).")


class GatedError(ModelError):
    """The publisher's repository refused access."""

    code = "gated"


class StorageError(AntiphonError):
    """The user's work cannot be written."""

    code = "storage"


class BusyError(AntiphonError):
    """One more stream would make the running ones late."""

    code = "busy"
