"""The process that `checkpoint` starts: `python converter.py CHECKPOINT OUTPUT`.

The last line of its output names the cause of a failure.
"""

import sys
from typing import Any

from ctranslate2.converters import TransformersConverter


class StrictConverter(TransformersConverter):
    """Refuses a checkpoint that lacks tensors, which transformers would fill with random numbers."""

    def load_model(self, model_class: Any, model_name_or_path: str, **kwargs: Any) -> Any:
        model, report = model_class.from_pretrained(model_name_or_path, output_loading_info=True, **kwargs)
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"it lacks {len(missing)} of its tensors, such as {missing[0]}")
        return model


def main(checkpoint: str, output: str) -> int:
    try:
        StrictConverter(checkpoint).convert(output, quantization="int8", force=True)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        print(first_line.partition(" (supported configurations")[0] or type(error).__name__)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
