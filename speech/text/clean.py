"""From text as people paste it to plain paragraphs: no markup, emoji or control tokens."""

import unicodedata
from collections.abc import Iterator

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

_SOUNDS = "breath|quick_breath|noise|laughter|cough|clucking|accent|hissing|sigh|vocalized-noise|lipsmack|mn"
SOUND_TAG = regex.compile(rf"\[(?:{_SOUNDS})\]|</?(?:strong|laughter)>")  # CosyVoice3's

# Indented text is prose, and the words inside HTML are wanted.
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["code", "html_block"])
_LINE_END = regex.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_BULLET = regex.compile(r"(?m)^ *[•◦‣⁃●] ?")
_TIMES = regex.compile(r"(?<=\d)( ?)\*\1(?=\d)")  # which Markdown would take for emphasis
# After a long line that ends mid-sentence, a dash or a number is hard-wrapped prose and starts no list.
_WRAP_BEFORE_MARK = regex.compile(
    r"\n(?=[-+*] |1[.)] )(?<=^(?![-+*#|\s]|\d+[.)] ).{29,200}[^.:!?*\n]\n)", regex.M
)
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー、。，！？]"
_PICTURE = r"\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}"
_INVISIBLE = r"\p{Cc}\p{Cf}\p{Cs}\p{Co}\ufe00-\ufe0f\u20e3\ufffc\ufffd"
_CONTROL = r"<[|/]+|\|+>|<(?=\p{L})|(?<=\p{L})>|\[{2,}|\]{2,}|[|_]"
_PRINT_FORM = regex.compile(r"[\ufb00-\ufb06\uff10-\uff19℃℉\u3380-\u33df]")  # ligatures, wide digits, units
_HTML = "a|b|i|u|s|p|em|br|hr|ul|ol|li|h[1-6]|div|span|code|pre|sub|sup|img|blockquote"
_REPLACEMENTS = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (rf"[{_PICTURE}][{_PICTURE}\u200d\ufe0f]*", " "),
        (r"\x1b\[[\d;]{0,20}m", ""),  # a terminal's colours
        # The two zero-width joiners stay inside words: Persian and the Indic scripts spell with them.
        (rf"(?![\n\t]|(?<=[\p{{L}}\p{{M}}])[\u200c\u200d])[{_INVISIBLE}]", ""),
        (rf"(?<={_UNSPACED})\n(?={_UNSPACED})|(?<=\w-)\n|\bhttps?://(?:www\.)?|^\[[ xX]\] ", ""),
        (rf"</?(?:{_HTML})(?: [\w-]{{1,30}}=[^<>]{{0,300}})? ?/?>", " "),
        (r"[*`]", ""),
        # `<|name|>` and `<name>` steer the large models, and `[[...]]` is read as phonemes by Piper.
        (rf"(?:{SOUND_TAG.pattern})(*SKIP)(*FAIL)|{_CONTROL}", " "),
    )
]  # fmt: skip
_LOOSE_MARK = regex.compile(r" (?=[,.!?](?: |$))")


def paragraphs(text: str, *, sound_tags: bool = False) -> list[str]:
    """The words of each paragraph, heading, list item and table row, on one line each."""
    text = _TIMES.sub(" × ", _BULLET.sub("- ", _LINE_END.sub("\n", text)))
    blocks = _blocks(_MARKDOWN.parse(_WRAP_BEFORE_MARK.sub(" ", text)))
    return [plain for block in blocks if (plain := _plain(block, sound_tags))]


def _blocks(tokens: list[Token]) -> Iterator[str]:
    number, cells = "", []
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            number = f"{token.info}{token.markup} "
        elif token.type in ("inline", "fence"):
            cells.append(_words(token))
        if token.type in ("paragraph_close", "heading_close", "tr_close", "list_item_close", "fence"):
            yield number + ", ".join(filter(None, cells))
            number, cells = "", []


def _words(token: Token) -> str:
    if token.children is not None:
        return "".join(map(_words, token.children))
    return "\n" if token.type.endswith("break") else token.content


def _plain(block: str, sound_tags: bool) -> str:
    block = unicodedata.normalize(
        "NFC", _PRINT_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), block)
    )
    for pattern, replacement in _REPLACEMENTS:
        block = pattern.sub(replacement, block)
    return _LOOSE_MARK.sub("", " ".join((block if sound_tags else SOUND_TAG.sub(" ", block)).split()))
