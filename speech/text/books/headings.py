"""Which blocks are headings, and at which of them chapters start."""

from collections import Counter
from itertools import pairwise

import regex

from speech.text.books.blocks import Block
from speech.text.books.book import MAX_TITLE_CHARACTERS
from speech.text.numbers.roman import value_of

MIN_STORY_CHARACTERS = 1000  # on average, under lines that only their capitals mark as headings
DOMINANT_SHARE = 0.8  # of a book. If one section has that much, the others are front or back matter

_UNITS = "one|two|three|four|five|six|seven|eight|nine"
_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|last"
_COUNT = (
    rf"(?:\d+|[IVXLC]+|(?i:{_UNITS}|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven)ty(?:[- ]\w+)?"
    rf"|(?:the )?(?:{_ORDINALS})))"
)
_LABEL = (
    r"(?=\p{Lu})(?i:chapter|chap\.|part|book|volume|letter|stave|canto|act|lesson|kapitel|chapitre"
    rf"|cap[ií]tulo|capitolo|hoofdstuk|rozdział|глава) {_COUNT}\b"
)
PART = regex.compile(rf"(?i:part|book|volume|teil|partie|parte) {_COUNT}\b")
CHAPTER = regex.compile(  # a heading that no style marks as one
    rf"{_LABEL}(?:[.:]|[.:—– -]+[\p{{Lu}}\"“‘'](?:[^.]|(?<=\b(?i:mrs?|dr|st))\.){{0,90}}[.]?[\"”]?)?"
    r"|(?=\p{Lu})(?i:prologue|epilogue|preface|foreword|afterword|introduction)\.?"
    r"|第[\d一二三四五六七八九十百千零]+[章回](?:\s.{0,30})?"
)
_BARE_LABEL = regex.compile(rf"(?:{_LABEL}|\d{{1,3}}|[IVXLC]+)\b[.:]?")
# Such as "IV. The Quay", "ADVENTURE II. THE LEAGUE", or a numeral by itself.
NUMBERED = regex.compile(
    r"(?:\p{Lu}\p{L}{3,} )?(?P<number>\d{1,3}|[IVXLC]{1,8})(?:[.:]|[.:—–)]? +(?P<title>[\p{Lu}\"“‘].{0,90}))?"
)
_SENTENCE = regex.compile(r"(?r)[.,;:!?…。][\"'”’»)]*$")
_SMALL_WORD = regex.compile(r"\b(?<!['’-])\p{Ll}{5,}")


def is_prose(block: Block) -> bool:
    if block.level or looks_like_heading(block.text):
        return False
    return len(block.text) > MAX_TITLE_CHARACTERS or bool(_SENTENCE.match(block.text))


def looks_like_heading(line: str) -> bool:
    if len(line) > MAX_TITLE_CHARACTERS:
        return False
    numbered = NUMBERED.fullmatch(line)
    return bool(CHAPTER.fullmatch(line) or (numbered and _is_title(numbered["title"] or "I")))


def mark_headings(blocks: list[Block]) -> None:
    """In a text without styles: lines that name a chapter, count upwards, or stand alone in capitals."""
    if sum(bool(block.level) for block in blocks) > 1:
        return
    lines = [
        (index, block) for index, block in enumerate(blocks) if len(block.lines) == 1 and not block.level
    ]
    named = [block for _, block in lines if CHAPTER.fullmatch(block.text)]
    numbered = [
        (index, found)
        for index, block in lines
        if (found := NUMBERED.fullmatch(block.text)) and not CHAPTER.fullmatch(block.text)
        if looks_like_heading(block.text) and any(map(is_prose, blocks[index + 1 : index + 4]))
    ]
    titled = _counting(blocks, [(index, found) for index, found in numbered if found["title"]])
    bare = _counting(blocks, [(index, found) for index, found in numbered if not found["title"]])
    if not any(_BARE_LABEL.match(block.text) for block in named):  # only a preface and the like
        named += titled or bare or _in_capitals(blocks)
    for level, headings in ((3, [*titled, *bare]), (2, named)):
        for block in headings:
            block.level, block.source = level, None
    for label, block in pairwise(blocks):
        if (
            label.level == 2
            and _BARE_LABEL.fullmatch(label.text)
            and not block.level
            and _is_title(block.text)
        ):
            block.level, block.source = 3, None


def mark_chapters(blocks: list[Block]) -> None:
    deepest = _chapter_level(blocks)
    for before, block in zip([None, *blocks], blocks, strict=False):
        # "Chapter 1" and the name under it are one title.
        if (
            block.level
            and before
            and before.starts
            and _BARE_LABEL.fullmatch(before.text)
            and not (
                PART.match(before.text) or CHAPTER.fullmatch(block.text) or _BARE_LABEL.fullmatch(block.text)
            )
        ):
            before.starts = f"{before.text.rstrip('.:')}: {block.text}"
        elif 0 < block.level <= deepest:
            block.starts = block.text


def _chapter_level(blocks: list[Block]) -> int:
    """The highest that repeats, unless that is the level of the parts or of the front matter."""
    counts = Counter(block.level for block in blocks if block.level and not PART.match(block.text))
    named = Counter(block.level for block in blocks if block.level and _BARE_LABEL.match(block.text))
    repeated = sorted(level for level in counts if counts[level] > 1)
    for level, lower in pairwise(repeated):
        sections = [[0, 0]]  # characters, and headings of the lower level
        for block in blocks:
            sections += [[0, 0]] * (0 < block.level <= level)
            sections[-1][0] += len(block.text)
            sections[-1][1] += block.level == lower
        characters, headings = max(sections)
        is_dominant = characters > DOMINANT_SHARE * sum(size for size, _ in sections) and headings > 2
        has_chapters = (
            sum(block.level == lower and bool(CHAPTER.fullmatch(block.text)) for block in blocks) > 1
        )
        if named[level] > 1 or not (is_dominant or has_chapters):
            return level
    return repeated[-1] if repeated else min(counts, default=6)


def _is_title(text: str) -> bool:
    if len(text) > MAX_TITLE_CHARACTERS or not text.lstrip('"“‘')[:1].isupper():
        return False
    return text.isupper() or not (_SENTENCE.match(text) or len(_SMALL_WORD.findall(text)) > 1)


def _counting(blocks: list[Block], found: list[tuple[int, regex.Match[str]]]) -> list[Block]:
    """Those whose numbers count upwards, with text between them: a list's items adjoin."""
    numbers = [
        int(one["number"]) if one["number"].isdecimal() else value_of(one["number"]) for _, one in found
    ]
    places = [index for index, _ in found]
    pairs = [
        at
        for at in range(len(found) - 1)
        if numbers[at] + 1 == numbers[at + 1] and places[at] + 1 < places[at + 1]
    ]
    return [blocks[places[at]] for at in sorted({*pairs, *(at + 1 for at in pairs)})]


def _in_capitals(blocks: list[Block]) -> list[Block]:
    """A speaker's name in a play repeats, and a shout has quotation marks or ends in one."""
    found = [
        block
        for block, following in pairwise(blocks)
        if block.text.isupper() and block.text[0].isalpha() and block.text[-1] not in "!?,:"
        if len(block.text) <= MAX_TITLE_CHARACTERS and is_prose(following)
    ]
    if not 1 < len(found) == len({block.text for block in found}):
        return []
    return found if sum(len(block.text) for block in blocks) > MIN_STORY_CHARACTERS * len(found) else []
