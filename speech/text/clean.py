"""From text as people paste it to the paragraphs that they meant: no markup, emoji or footnote marks."""

import unicodedata
from collections.abc import Container, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

from speech.text.formulas import with_plain_formulas
from speech.text.tags import SOUND_TAG
from speech.text.wrapping import dehyphenated, unwrapped, vocabulary

Unspoken: TypeAlias = Literal["reasoning", "code", "notes"]
MAX_NESTING = 60  # the parser drops what lies deeper, so `flattened` keeps a text well above it


class Paragraph(NamedTuple):
    text: str  # on one line
    heading: bool


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Only an address makes a link, so that "[Ada]: Hello" and "[sighs](softly)" keep their words."""
        return bool(regex.search(r"[/#:]|\.\w|^$", url))


# Indented text is prose, and the words inside HTML are wanted.
_MARKDOWN = (
    _Markdown("commonmark", {"maxNesting": MAX_NESTING})
    .enable(["table", "strikethrough"])
    .disable(["code", "html_block"])
)
# The parser gets a long text in stretches: its tokens are large, and a paragraph's time is not linear.
_STRETCH = regex.compile(r"(?s).{1,20000}\Z|.{1,20000}\n\n|.{1,20000}\n(?=[-*+#]|\d+\. )|.+?(?:\n\n|\Z)")
_INLINE_STRETCH = regex.compile(r"(?s).{1,8000}\Z|.{1,8000}\n|.{1,8000}[.>] |.{1,8000} |.{1,8000}")

_LINE_END = regex.compile(r"\r\n|[\r\v\f\x85\u2028\u2029]")
_BREAK, _CELL, _HEADING = "\f", "\v", "\x85"  # stand for HTML's structure; `_LINE_END` has freed them
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_BEFORE_PARSING: list[tuple[regex.Pattern[str], Any]] = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?is)(?<!\\)<(script|style|head)\b[^<>]*>(?:(?!<\1\b).)*?</\1>", ""),
        (r"(?<!\\)</?(?:[ovw]|st\d):\w+(?: [^<>]*)?>", ""),  # Word's own tags
        (r"(?s)(?<!\\)<!--(?:(?!<!--).)*?-->", ""),
        (r"(?i)(?<!\\)<sup\b[^<>]*>(?:<a [^<>]*>)?([^<>]{0,20})(?:</a>)?</sup>", lambda sup: raised(sup[1])),
        (r"(?m)^ *[•◦‣⁃●] ?", "- "),
        (r"(?<=\d)( ?)\*\1(?=\d)", " × "),  # which Markdown would take for emphasis
        # After a long line that ends mid-sentence, a dash or a number is wrapped prose and starts no list.
        (r"(?m)\n(?=[-+*] |1[.)] )(?<=^(?![-+*#|\s]|\d+[.)] ).{29,200}[^.:!?*\n]\n)", " "),
    )
]

UNSPOKEN = regex.compile(
    r"(?P<reasoning>(?<!\\)<(?P<tag>think|thinking|reasoning)>(?P<words>(?s:(?!<(?P=tag)>).)*?)</(?P=tag)>)"
    # A row of tildes with no language after it more often parts two scenes.
    r"|(?P<code>^[ \t]*(?P<fence>`{3,}+|~{3,}+(?=\w))[^`\n]*\n(?P<words>(?:(?![ \t]*(?P=fence)).*\n)*+)"
    r"[ \t]*(?P=fence)[`~]*[ \t]*$)"
    r"|(?P<notes>^\[\^[\w-]{1,30}\]:(?P<words>.*(?:\n(?: {2,}|\t).*)*))",
    regex.MULTILINE,
)
_MARKER = r"(?:>|[-*+](?=[ \t])|\d{1,9}[.)](?=[ \t]))"
_FLATTENING = [
    (regex.compile(pattern, regex.MULTILINE), replacement)
    for pattern, replacement in (
        (r"^[ \t]*+>(?:[ \t]*+>)+", ">"),
        (r"^(>?)(?:[ \t]{7,}+|(?=[ \t]*\t)[ \t]{2,}+)(?=\S)", r"\1      "),
        (rf"^(?:[ \t]*+{_MARKER}){{3}}[ \t]*+(?={_MARKER}.*\w)", "\\g<0>\u200b"),
    )
]

_TAG = regex.compile(r"</?(?P<name>[a-z][\w-]*)(?P<attributes>\s[^=]*=.*)?\s*/?>", regex.I | regex.S)
_CLOSED = regex.compile(r"</([\w-]+)\s*>|<([\w-]+)\s*/>")
_HTML = {
    name: meaning
    for meaning, names in {
        "": "a abbr b big cite code del em font i img ins kbd mark q s small span strong sub sup time tt u "
        "col colgroup ruby wbr",
        " ": "br",
        _CELL: "td th",
        _BREAK: "article aside blockquote body caption center dd details div dl dt figcaption figure footer "
        "h1 h2 h3 h4 h5 h6 header hr html li main nav ol p pre section summary table tbody tfoot thead tr ul",
    }.items()
    for name in names.split()
}

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー、。，！？]"
_PICTURE = r"■□▪▫●◆◇►\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}"
_INVISIBLE = r"\p{Cc}\p{Cf}\p{Cs}\p{Co}\ufe00-\ufe0f\u20e3\ufffc\ufffd"
_PRINT_FORM = regex.compile(r"[\ufb00-\ufb06\uff10-\uff19℃℉\u3380-\u33df]")  # ligatures, wide digits, units
_EMOJI = regex.compile(rf"[{_PICTURE}][{_PICTURE}\u200d\ufe0f]*")
_UNSEEN = regex.compile(
    r"\x1b\[[\d;]{0,20}m"  # a terminal's colours
    # The two zero-width joiners stay inside words: Persian and the Indic scripts spell with them.
    rf"|(?![\n\t]|(?<=[\p{{L}}\p{{M}}])[\u200c\u200d])[{_INVISIBLE}]"
    rf"|(?<={_UNSPACED})\n(?={_UNSPACED})|(?<=\w-)\n|^\[[ xX]\] "
)
# Raised digits after a number, a single letter or a unit are a power, and "in [1, 5]" is an interval.
_NOTE_MARK = regex.compile(
    r"(?<=\p{L}{2}|\p{Han}|[\d%.,;!?)\]\"”’。，]|[.!?] )\[[1-9]\d{0,2}\](?<!\. \[\d+\](?= \p{Ll}))"
    r"|(?<! (?:in|of|is|to|see)|[=:]) ?\[[1-9]\d{0,2}(?:[,–-] ?\d{1,3}){1,9}\]"
    r"|\[(?:\^[\w-]{1,30}|note \d{1,3}|citation needed)\]|(?<=[.,;])\[[a-z]\]"
    r"|(?<=\p{L}{3}\)?|\p{Lu}{2}|\b(?:it|us|[mhwb]e|[dgstn]o|up|of|on|at|[bm]y|[ia]s)"
    r"|\d{4}|\p{Sc}[\d.,]{1,20}|%|\p{Han}|[.,;:!?\"”’。，] ?)[⁰¹²³⁴-⁹]+(?:[,–-][⁰¹²³⁴-⁹]+)*|(?<=\S)[†‡]+"
)
_REFERENCE = regex.compile(r"(?m)^\\?\[(\d{1,3})\\?\]:? \p{L}")
_CITATION = regex.compile(r"(?<=\S) \[(\d{1,3})\]")
_LOOSE_MARK = regex.compile(r" (?=[,.!?](?: |$))")


def paragraphs(text: str) -> Iterator[Paragraph]:
    """Each paragraph, heading, list item and table row. Sound tags stay."""
    text = "\n\n".join(part for kind, part in spoken_or_not(text) if not kind)
    if regex.search(r"[-\xad\u2010] *\n", text):
        text = dehyphenated(text, vocabulary(text))
    text, cited = flattened(with_plain_formulas(text)), references(text)
    for pattern, replacement in _BEFORE_PARSING:
        text = pattern.sub(replacement, text)
    for block, heading in _blocks(text):
        is_html = _BREAK in block  # whose line ends mean nothing
        for part in block.split(_BREAK):
            for lines in unwrapped(part) if "\n" in part.strip() and not heading and not is_html else [part]:
                if cells := [plain for cell in lines.split(_CELL) if (plain := _plain(cell, cited))]:
                    yield Paragraph(", ".join(cells), heading or part.startswith(_HEADING))


def spoken_or_not(text: str) -> Iterator[tuple[Unspoken | None, str]]:
    """The text in parts, each with its kind, or with None if it is spoken."""
    text, start = _LINE_END.sub("\n", text), 0
    opening, closing, _ = text.partition("</think>")
    # A block without its opening tag, which the chat template wrote.
    if closing and "<think>" not in opening and not opening.endswith(("\\", "`")):
        start = len(opening + closing)
        yield "reasoning", opening
    for found in UNSPOKEN.finditer(text, start):
        yield None, text[start : found.start()]
        yield next(kind for kind in get_args(Unspoken) if found[kind]), found["words"]
        start = found.end()
    yield None, text[start:]


def flattened(text: str) -> str:
    """With the same lines and words, and lists and quotations only a few levels deep."""
    for pattern, replacement in _FLATTENING:
        text = pattern.sub(replacement, text)
    return text


def references(text: str) -> set[str]:
    """The numbers of a list such as "[3] Smith, 1990". Elsewhere in the text, those are citations."""
    return set(_REFERENCE.findall(text))


def raised(text: str) -> str:
    """Superscript text in plain characters. A letter or a sign up there is a footnote mark."""
    return (
        ""
        if regex.fullmatch(r"\s*(?:[a-z]|[*†‡§]+)\s*", text)
        else text.translate(_SUPERSCRIPTS).strip("[]()")
    )


def without_note_marks(text: str, cited: Container[str] = ()) -> str:
    return _CITATION.sub(lambda mark: "" if mark[1] in cited else mark[0], _NOTE_MARK.sub("", text))


def single_spaced(text: str) -> str:
    return _LOOSE_MARK.sub("", " ".join(text.split()))


def _blocks(text: str) -> Iterator[tuple[str, bool]]:
    links: dict[str, Any] = {}  # the parser's record of link definitions
    closed = {(end or empty).lower() for end, empty in _CLOSED.findall(text)}
    words = ""
    for stretch in _STRETCH.finditer(text):
        tokens: list[Token] = []
        _MARKDOWN.block.parse(stretch[0], _MARKDOWN, links, tokens)
        for token in tokens:
            if token.type == "list_item_open" and token.info:
                words = f"{token.info}{token.markup} "
            elif token.type == "inline":
                parsed = (
                    _MARKDOWN.parseInline(part, links)[0] for part in _INLINE_STRETCH.findall(token.content)
                )
                words += "".join(_words(inline, closed) for inline in parsed) + _CELL
            elif token.type in ("paragraph_close", "heading_close", "tr_close", "list_item_close", "fence"):
                yield words + token.content, token.type == "heading_close"
                words = ""


def _words(token: Token, closed: set[str]) -> str:
    if token.children is not None:
        return "".join(_words(child, closed) for child in token.children)
    if token.type != "html_inline" or SOUND_TAG.fullmatch(token.content):
        return "\n" if token.type.endswith("break") else token.content
    if token.content.startswith(("<!", "<?")):
        return ""
    if regex.match(r"<[hH][1-6]\b", token.content):
        return _BREAK + _HEADING
    if not (tag := _TAG.fullmatch(token.content)):
        return token.content
    # An unknown name is markup if it has attributes or is closed, and else a word: "Dear <name>".
    name = tag["name"].lower()
    return _HTML.get(name, " " if tag["attributes"] or name in closed else token.content)


def _plain(text: str, cited: Container[str]) -> str:
    text = _PRINT_FORM.sub(
        lambda form: unicodedata.normalize("NFKC", form[0]), without_note_marks(text, cited)
    )
    return single_spaced(unicodedata.normalize("NFC", _UNSEEN.sub("", _EMOJI.sub(" ", text))))
