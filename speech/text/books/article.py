"""An HTML file as a book. Of a saved web page, only the article is spoken."""

from collections import Counter
from collections.abc import Hashable

import regex

from speech.text.books.apparatus import GUTENBERG
from speech.text.books.book import Book, declared_language, tidy
from speech.text.books.chapters import assemble
from speech.text.books.headings import is_prose
from speech.text.books.html import Page

MAX_DEPTH = 250  # the extractor reads no deeper
MIN_SHARE = 0.6  # of a block's runs of three words that the extracted article has
MIN_WORDS = 20  # of a whole paragraph; captions and teasers are shorter
_SITE_TAGS = {"main", "article", "nav", "form", "footer", "script", "iframe"}
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{L}+")


def read_html(html: str, name: str) -> Book:
    page = Page(name).read(html)
    signs = len(page.site_parts) + any(block.omitted == "links" for block in page.blocks)
    if (page.tags & _SITE_TAGS or signs > 1) and not any(
        GUTENBERG.match(block.text) for block in page.blocks
    ):
        _mark_furniture(page, html)
    title, author = (tidy(page.meta.get(key)) or None for key in ("title", "author"))
    language = declared_language(page.meta.get("language"))
    return assemble(page.blocks, title, name, author=author, language=language)


def _mark_furniture(page: Page, html: str) -> None:
    """By the page's own landmarks, and then by trafilatura's article."""
    from trafilatura import extract

    placed = zip(page.blocks, page.places, strict=True)
    shown = [(block, place) for block, place in placed if block.omitted in (None, "links")]
    sizes = [
        sum(len(block.text) for block, place in shown if place.in_content == inside) for inside in (0, 1)
    ]
    has_content = sizes[1] > 0 and ("main" in page.tags or sizes[1] > sizes[0] / 2)
    own = [
        (block, place) for block, place in shown if not place.aside and (place.in_content or not has_content)
    ]
    article = extract(html, include_comments=False) if page.depth <= MAX_DEPTH else None
    lines = [_words(line) for line in regex.split(r"[\n|]", article or "")]
    known = {*lines, *_triples(tuple(word for line in lines for word in line))}

    def extracted(text: str) -> bool:
        triples = _triples(words := _words(text))
        return words in known or sum(triple in known for triple in triples) >= MIN_SHARE * len(triples) > 0

    # The extractor passes over some short paragraphs and items. They are kept with their like.
    votes: Counter[Hashable] = Counter()
    for block, place in own:
        votes[place.kind] += len(words := _words(block.text)) * (1 if words and extracted(block.text) else -1)
    kinds = {kind for kind, vote in votes.items() if vote > 0}
    within = [index for index, (_, place) in enumerate(own) if place.kind in kinds] or [0]
    # So is any whole paragraph between two of the article's.
    inner = own[within[0] : within[-1]]
    kinds |= {
        place.kind for block, place in inner if not block.omitted and len(_words(block.text)) > MIN_WORDS
    }
    kept: set[int] = set()
    under = 0  # the level of the headings that have kept text below them, from here on
    for block, place in reversed(own):
        if block.level:
            is_kept = block.level <= under or block.level == 1
            under = block.level - 1 if is_kept else min(under, block.level - 1)
        else:
            is_kept = place.kind in kinds or not kinds or (is_prose(block) and extracted(block.text))
            under = 6 if is_kept else under
        kept |= {id(block)} if is_kept else set()
    if has_content and not any(block.level == 1 for block, _ in own):  # a headline above the article
        kept.update([id(block) for block, _ in shown if block.level == 1 and extracted(block.text)][:1])
    for block, _ in shown if kept else ():
        block.omitted = None if id(block) in kept else "furniture"


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def _triples(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    return list(zip(words, words[1:], words[2:], strict=False))
