"""Numbers as a speaker of the text's language would say them."""

from functools import cache
from typing import Any

import regex
from unicode_rbnf import FormatPurpose

from speech.text.numbers.english import spell_english
from speech.text.numbers.words import Match, in_words

_DIGIT = regex.compile(r"[0-9]")
# A whole number that stands by itself. An ordinal's dot, a time or a date needs grammar, and a
# decimal mark differs by country, so those are left to the model, which knows its own language.
_PLAIN = regex.compile(
    r"(?<![\d\p{Latin}\p{Sc}]|\d[.,:/ -])(?:0|[1-9]\d{0,8})(?![\d\p{Latin}%°º]|[.,:/ -]\d|\. | ?\p{Sc})"
)
# wetext fails on some other marks.
_CHINESE_CLAUSE = regex.compile(r"[\p{Han}\p{Latin}\p{Sc}0-9 .,:/%°²³+~–-]+")
# Two is 两 where it counts and 二 where it ranks. wetext has these the wrong way round.
_COUNTING_TWO = regex.compile(r"(?<![\d.,第-])2(?=年(?!级)|点(?![\d点]))")
_RANKING_TWO = regex.compile(r"(?<=第)两|(?<=月)两(?=日)")


def spell_numbers(text: str, language: str, day_first: bool = False) -> str:
    def plain(match: Match) -> str:
        number = int(match[0])
        is_year = language == "de" and 1100 <= number < 2000
        return in_words(number, language, FormatPurpose.YEAR if is_year else FormatPurpose.CARDINAL)

    if language == "en":
        return spell_english(text, day_first)
    return _CHINESE_CLAUSE.sub(_chinese, text) if language == "zh" else _PLAIN.sub(plain, text)


def _chinese(clause: Match) -> str:
    if not _DIGIT.search(clause[0]):
        return clause[0]
    return _RANKING_TWO.sub("二", _wetext().normalize(_COUNTING_TWO.sub("两", clause[0])))


@cache
def _wetext() -> Any:
    from wetext import Normalizer  # it loads all its grammars on import

    return Normalizer(lang="zh", operator="tn")
