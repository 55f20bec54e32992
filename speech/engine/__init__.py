"""The thread that runs every model, and the streams through which others use it."""

from speech.engine.engine import Engine
from speech.engine.fit import ModelSettings, Settings
from speech.engine.stream import Stream

__all__ = ["Engine", "ModelSettings", "Settings", "Stream"]
