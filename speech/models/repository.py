"""Which files hold the checkpoint in a repository that is known only by its name."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

SETTINGS = ("config.json", "generation_config.json", "preprocessor_config.json")
TOKENIZER = ("tokenizer.json", "tokenizer_config.json")
CHAT_TEMPLATE = "chat_template.jinja"
OLDER_TOKENIZER = ("vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json")
CTRANSLATE2_TOKENS = ("vocabulary.json", "vocabulary.txt")
WEIGHTS = ("model.safetensors", "pytorch_model.bin", "model.bin")  # by preference; the last is CTranslate2's
USUAL_FILES = (*SETTINGS, *TOKENIZER, WEIGHTS[0])


def checkpoint_files(names: Collection[str]) -> tuple[str, ...]:
    """Those that loading needs, or none if weights are missing. Weights come last, so they mark it whole."""
    weights = next(filter(None, (_with_shards(name, names) for name in WEIGHTS)), None)
    if not weights:
        return ()
    older = () if TOKENIZER[0] in names else OLDER_TOKENIZER
    return (
        *(
            name
            for name in (*SETTINGS, *TOKENIZER, CHAT_TEMPLATE, *older, *CTRANSLATE2_TOKENS)
            if name in names
        ),
        *weights,
    )


def _with_shards(weights: str, names: Collection[str]) -> list[str]:
    if weights in names:
        return [weights]
    stem, suffix = weights.split(".")
    shards = [
        match for name in sorted(names) if (match := re.fullmatch(rf"{stem}-\d+-of-(\d+)\.{suffix}", name))
    ]
    whole = shards and len(shards) == int(shards[0][1])
    return [f"{weights}.index.json", *(shard[0] for shard in shards)] if whole else []


@dataclass(frozen=True)
class RepositoryFiles(Sequence[str]):
    """Found on first reading, which blocks: in the cache if it has a whole checkpoint, else on the Hub."""

    repo: str

    @cached_property
    def _names(self) -> tuple[str, ...]:
        from huggingface_hub import HfApi  # here, since the catalogue imports this module

        from speech.hub import downloads

        if names := checkpoint_files(downloads.present(self.repo)):
            return names
        try:
            return checkpoint_files(HfApi().list_repo_files(self.repo)) or USUAL_FILES
        except Exception:  # the download meets the same failure, and explains it
            return USUAL_FILES

    def __getitem__(self, index: Any) -> Any:
        return self._names[index]

    def __len__(self) -> int:
        return len(self._names)
