"""One number in words, by the Unicode CLDR's rules, and the patterns that the English rules share."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

Match: TypeAlias = "regex.Match[str]"
Rule: TypeAlias = tuple[str, Callable[[Match], str]]  # a pattern, and what is said for it

MAX_DIGITS = 15  # a longer number is read digit by digit
START = r"(?<![\w.,])"
NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d++)(?:\.\d++)?|\.\d++"
PLURAL_NOUN = r"(?:people|men|women|children|(?!was|has|his|its|this|does|[a-z]*(?:ss|wards)\b)[a-z]{3,}s)\b"


@cache
def _rules(language: str) -> RbnfEngine | None:
    known = language in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(language) if known else None


@lru_cache(maxsize=4096)
def in_words(number: int, language: str = "en", purpose: FormatPurpose = FormatPurpose.CARDINAL) -> str:
    """The digits themselves if the language has no rule for them."""
    if (rules := _rules(language)) is None:
        return str(number)
    try:
        words = rules.format_number(number, purpose).text
    except (RbnfError, ValueError):
        return str(number)
    return words.replace("\xad", "")  # soft hyphens


def digits(written: str) -> str:
    return " ".join(in_words(int(digit)) for digit in written)


def cardinal(written: str) -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    one_by_one = len(whole) > MAX_DIGITS or whole[:1] in ("", "0")
    words = digits(whole) if one_by_one else in_words(int(whole))
    return f"{words} point {digits(decimals)}".strip() if decimals else words


def ordinal(written: str | int) -> str:
    return in_words(int(written), "en", FormatPurpose.ORDINAL)


def in_pairs(written: str) -> str:
    """As years and house numbers are said: "nineteen oh five", "three forty"."""
    hundreds, rest = divmod(int(written), 100)
    if len(written) < 3 or not hundreds:
        return cardinal(written).replace("zero ", "oh ")
    if hundreds % 10 == 0 and rest < 10:
        return in_words(int(written))
    return f"{in_words(hundreds)} {in_pairs(written[-2:]) if rest else 'hundred'}"
