"""What `--quantize` costs a real language model: SmolLM2-360M's perplexity, with its blocks quantised.

The text is the start of Python's own language reference, which every installation has.
"""

import copy
import math
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from speech.hub import downloads
from speech.layers.linear import PLANES, QuantizedLinear
from speech.models import catalogue

PASSAGES = ("assignment", "exceptions", "naming", "objects")
TOKENS = 256  # of each


def quantized(model: torch.nn.Module, planes: int) -> torch.nn.Module:
    model = copy.deepcopy(model)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, torch.nn.Linear) and ".layers." in name:
            model.set_submodule(name, QuantizedLinear(layer.weight, layer.bias, planes))
    return model


@torch.no_grad()
def main() -> None:
    entry = catalogue.find("smollm2")
    folder = downloads.download(entry.repo, entry.files)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(" ".join(topics[name].split()))[:TOKENS] for name in PASSAGES])
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    plain = math.exp(model(ids, labels=ids).loss)
    print(f"float32: perplexity {plain:.2f} on {ids.numel()} tokens")
    for kind in ("int8", "int4"):
        perplexity = math.exp(quantized(model, PLANES[kind])(ids, labels=ids).loss)
        print(f"{kind}: perplexity {perplexity:.2f} ({perplexity / plain - 1:+.1%})")


if __name__ == "__main__":
    main()
