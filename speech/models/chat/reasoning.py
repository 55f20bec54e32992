"""Keeps a model's reasoning out of its answer."""

import re

THINK_TAGS = ("<think>", "</think>", "<thinking>", "</thinking>")

_THINK_TAG = re.compile(f"({'|'.join(THINK_TAGS)})")


class ThinkFilter:
    """Takes what stands between <think> tags out of a text that arrives in pieces.

    Some chat templates hold the opening tag, so that only the closing one arrives. `may_be_open` allows
    for that: the text is then held back until its first tag or its end.
    """

    def __init__(self, may_be_open: bool = False) -> None:
        self.was_open: bool | None = None if may_be_open else False  # None until it is known
        self._undecided: list[str] = []
        self._tag_start = ""  # an end of the text that may become a tag
        self._thinking = False

    def __call__(self, delta: str) -> str:
        text = self._tag_start + delta
        tail = text[text.rfind("<") :]
        self._tag_start = tail if any(tag.startswith(tail) and tag != tail for tag in THINK_TAGS) else ""
        spoken = ""
        for part in _THINK_TAG.split(text.removesuffix(self._tag_start)):
            if part in THINK_TAGS:
                self._thinking = not part.startswith("</")
                if self.was_open is None:
                    self.was_open = not self._thinking
                    spoken += "" if self.was_open else "".join(self._undecided)
            elif self.was_open is None:
                self._undecided.append(part)
            elif not self._thinking:
                spoken += part
        return spoken

    def flush(self) -> str:
        """The rest, at the end of the text."""
        undecided = "".join(self._undecided) if self.was_open is None else ""
        return "" if self._thinking else undecided + self._tag_start
