"""The tags with which a text directs a model. A model's `sound_tags` in the catalogue is a key here."""

import regex

_COSYVOICE3 = (
    r"\[(?:breath|quick_breath|noise|laughter|cough|clucking|accent|hissing|sigh|vocalized-noise|lipsmack|mn)\]"
    r"|</?(?:strong|laughter)>"
)
_VOXCPM2 = (
    r"\[(?i:laughing|laughter|sigh|uhm|shh|(?:question|surprise|confirmation|dissatisfaction)-[a-z]{1,5})\]"
)
_PHONEMES = r"\{(?:[a-zü]{1,6}[1-5]|[A-Z]{1,2}[012]?(?: [A-Z]{1,2}[012]?){0,40})\}"  # {ni3}, {HH AH0 L OW1}

SOUND_TAG = regex.compile(f"{_COSYVOICE3}|{_VOXCPM2}")  # of any model
KEPT = {
    "": regex.compile("(*FAIL)"),
    "cosyvoice3": regex.compile(_COSYVOICE3),
    "voxcpm2": regex.compile(f"{_VOXCPM2}|{_PHONEMES}"),
}
SPAN = regex.compile(r"<(strong|laughter)>[^<]*</\1>")
_SPAN_EDGE = regex.compile(r"<(/?)(strong|laughter)>")


def open_span(text: str) -> str | None:
    """The name of the span that the text ends in."""
    edges = _SPAN_EDGE.findall(text)
    return edges[-1][1] if edges and not edges[-1][0] else None


def unheard(text: str, sound_tags: str) -> str | None:
    """The first sound tag in the text that the model does not perform."""
    tags = (tag[0] for tag in SOUND_TAG.finditer(text))
    return next((tag for tag in tags if not KEPT[sound_tags].fullmatch(tag)), None)
