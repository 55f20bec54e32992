"""The `pocket-tts` package, held to local files and to one generation at a time. Every call blocks."""

import tempfile
import threading
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import yaml

from speech.errors import ModelError
from speech.events import Pcm
from speech.models.options import Arrays


def published_config() -> dict[str, Any]:
    return yaml.safe_load((files(_package()) / "config" / "english.yaml").read_text(encoding="utf-8"))


def _package() -> Any:
    """Importing it sets torch to one thread, which would slow every other model."""
    threads = torch.get_num_threads()
    try:
        return import_module("pocket_tts")
    finally:
        torch.set_num_threads(threads)


class Network:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        config = published_config()
        config["weights_path"] = str(weights)
        config["weights_path_without_voice_cloning"] = None  # which it would fall back on without a word
        config["flow_lm"]["lookup_table"]["tokenizer_path"] = str(tokenizer)
        try:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder) / "config.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
                self._model = _package().TTSModel.load_model(config=path)
        except Exception as error:  # safetensors, tokenizers and torch share no narrower base
            raise ModelError(f"Cannot load Pocket TTS: {error}") from error
        self.sample_rate: int = self._model.sample_rate
        self._lock = threading.Lock()  # the package is not thread-safe, and draws from torch's global seed

    def prompt(self, pcm: Pcm) -> Arrays:
        """The model's state after it has heard a clip at `sample_rate`."""
        with self._lock:
            state = self._model.get_state_for_audio_prompt(torch.tensor(pcm)[None])
        return {
            f"{module}/{name}": tensor.numpy()
            for module, tensors in state.items()
            for name, tensor in tensors.items()
        }

    def speak(
        self,
        prompt: Arrays,
        text: str,
        seed: int | None,
        deliver: Callable[[Pcm], object],
        stop: threading.Event,
    ) -> None:
        """Returns once the package's own threads have ended. Setting `stop` ends them within a frame."""
        state: dict[str, dict[str, torch.Tensor]] = {}
        for key, array in prompt.items():
            module, _, name = key.partition("/")
            state.setdefault(module, {})[name] = torch.from_numpy(array)
        with self._lock, torch.random.fork_rng(devices=[], enabled=seed is not None):
            if seed is not None:
                torch.default_generator.manual_seed(seed)
            for chunk in self._model.generate_audio_stream(state, text, stop=stop):  # it copies the state
                deliver(chunk.numpy())
