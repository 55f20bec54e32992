"""The process that `checkpoint` starts: `python converter.py CHECKPOINT OUTPUT`.

The last line of its output names the cause of a failure.
"""

import re
import sys
from pathlib import Path
from typing import Any

from ctranslate2.converters import TransformersConverter


class StrictConverter(TransformersConverter):
    """Refuses a checkpoint that lacks tensors or tokens, and mends the settings that fine-tunes get wrong."""

    def load_model(self, model_class: Any, model_name_or_path: str, **kwargs: Any) -> Any:
        model, report = model_class.from_pretrained(model_name_or_path, output_loading_info=True, **kwargs)
        if missing := sorted(report["missing_keys"]):  # which transformers fills with random numbers
            raise ValueError(f"it lacks {len(missing)} of its tensors, such as {missing[0]}")
        self.settings = settings = model.generation_config
        # A distilled model may list its teacher's heads. With none, the later half of its layers is used.
        layers, heads = model.config.decoder_layers, model.config.decoder_attention_heads
        if any(
            layer >= layers or head >= heads
            for layer, head in getattr(settings, "alignment_heads", None) or ()
        ):
            settings.alignment_heads = None
        return model

    def load_tokenizer(self, tokenizer_class: Any, model_name_or_path: str, **kwargs: Any) -> Any:
        self.tokenizer = tokenizer_class.from_pretrained(model_name_or_path, **kwargs)
        tokens = self.tokenizer.get_vocab()
        if "<|notimestamps|>" not in tokens:
            raise ValueError(
                "it has no tokenizer: copy tokenizer.json from the model that it was trained from"
            )
        if not getattr(self.settings, "lang_to_id", None):
            self.settings.lang_to_id = {
                t: id for t, id in tokens.items() if re.fullmatch(r"<\|[a-z]{2,3}\|>", t)
            }
        return self.tokenizer


def main(checkpoint: str, output: str) -> int:
    try:
        converter = StrictConverter(checkpoint)
        converter.convert(output, quantization="int8", force=True)
        converter.tokenizer.backend_tokenizer.save(str(Path(output, "tokenizer.json")))
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        print(first_line.partition(" (supported configurations")[0] or type(error).__name__)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
