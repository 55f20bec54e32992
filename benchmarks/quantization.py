"""What `--quantize` and `--cache-dtype` cost a real language model: SmolLM2-360M's perplexity on our layers.

The text is the start of Python's own language reference, which every installation has.
"""

import math
from dataclasses import replace
from pathlib import Path
from pydoc_data.topics import topics

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from speech.hub import downloads
from speech.layers.placement import Placement
from speech.layers.transformer import Transformer, TransformerConfig, llama_weights
from speech.layers.weights import Checkpoint, Weights, copied, load_network, prefixed, read_config
from speech.models import catalogue

PASSAGES = ("assignment", "exceptions", "naming", "objects")
TOKENS = 256  # of each
FLOAT32 = Placement(torch.device("cpu"))
EIGHT_BITS = replace(FLOAT32, quantize="int8", cache_dtype=torch.float8_e4m3fn)
VARIANTS = {
    "int8 weights": replace(FLOAT32, quantize="int8"),
    "float8 cache": replace(FLOAT32, cache_dtype=torch.float8_e4m3fn),
    "int8 weights and float8 cache": EIGHT_BITS,
    "int4 weights": replace(FLOAT32, quantize="int4"),
}


class SmolLm(nn.Module):
    def __init__(self, config: TransformerConfig, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, config.dim)  # also the head
        self.stack = Transformer(config)

    @classmethod
    def load(cls, folder: Path, placement: Placement) -> "SmolLm":
        sizes = read_config(folder / "config.json")
        dim, heads = sizes["hidden_size"], sizes["num_attention_heads"]
        config = TransformerConfig(
            *(dim, sizes["num_hidden_layers"], heads, sizes["num_key_value_heads"], dim // heads),
            *(sizes["intermediate_size"], sizes["rms_norm_eps"]),
            rope_base=sizes["rope_theta"],
        )
        checkpoint = Checkpoint.open(folder / "model.safetensors")

        def weights() -> Weights:
            yield from copied(checkpoint, "model.embed_tokens", "embedding")
            yield from prefixed("stack", llama_weights(checkpoint, "model", config))

        return load_network(lambda: cls(config, sizes["vocab_size"]), checkpoint, weights(), placement)

    def forward(self, ids: Tensor) -> Tensor:
        """Tokens [B, T] to logits [B, T, vocabulary]. Attention reads every key and value from the cache."""
        cache = self.stack.new_cache(len(ids), length=ids.shape[1])
        return self.stack(self.embedding(ids), cache) @ self.embedding.weight.T


def download() -> Path:
    spec = catalogue.find("smollm2")
    return downloads.download(spec.repo, spec.files)


def passages(folder: Path) -> Tensor:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return torch.tensor([tokenizer.encode(" ".join(topics[name].split())).ids[:TOKENS] for name in PASSAGES])


def perplexity(logits: Tensor, ids: Tensor) -> float:
    return math.exp(functional.cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten()))


def main() -> None:
    folder = download()
    ids = passages(folder)
    exact = perplexity(SmolLm.load(folder, FLOAT32)(ids), ids)
    print(f"float32: perplexity {exact:.2f} on {ids.numel()} tokens")
    for name, placement in VARIANTS.items():
        rounded = perplexity(SmolLm.load(folder, placement)(ids), ids)
        print(f"{name}: perplexity {rounded:.2f} ({rounded / exact - 1:+.2%})", flush=True)


if __name__ == "__main__":
    main()
