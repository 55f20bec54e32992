"""Numbers as words: by the Unicode CLDR's rules, and in English also amounts, dates, times and measures."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

Match: TypeAlias = "regex.Match[str]"

MAX_DIGITS = 15  # a longer number is read digit by digit

# A whole number that stands by itself. An ordinal's dot, a time or a date needs grammar, and a
# decimal mark differs by country, so those are left to the model, which knows its own language.
_PLAIN = regex.compile(
    r"(?<![\d\p{Latin}\p{Sc}]|\d[.,:/ -])(?:0|[1-9]\d{0,8})(?![\d\p{Latin}%°º]|[.,:/ -]\d|\. | ?\p{Sc})"
)
_CHINESE_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
_UNITS = {  # "|" marks where the plural takes its s; "/" separates a singular from its plural
    "%": "percent", "°": "degree|", "°C": "degree| Celsius", "°F": "degree| Fahrenheit",
    "mg": "milligram|", "g": "gram|", "kg": "kilogram|", "oz": "ounce|", "lb": "pound|", "lbs": "pound|",
    "mm": "millimeter|", "cm": "centimeter|", "m": "meter|", "km": "kilometer|", "mi": "mile|",
    "µm": "micrometer|", "m2": "square meter|", "m²": "square meter|", "km²": "square kilometer|",
    "ft": "foot/feet", "ml": "milliliter|", "mL": "milliliter|", "L": "liter|",
    "tsp": "teaspoon|", "tbsp": "tablespoon|", "mph": "mile| per hour", "km/h": "kilometer| per hour",
    "ms": "millisecond|", "sec": "second|", "min": "minute|", "h": "hour|", "hr": "hour|", "hrs": "hour|",
    "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "dB": "decibel|",
    "kB": "kilobyte|", "KB": "kilobyte|", "MB": "megabyte|", "GB": "gigabyte|", "TB": "terabyte|",
    "W": "watt|", "kW": "kilowatt|", "kWh": "kilowatt hour|", "V": "volt|",
}  # fmt: skip
_TITLES = {"Dr": "Doctor", "Mr": "Mister", "Mrs": "Missus", "Prof": "Professor"}
_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_SIGNS = {"&": "and", "×": "times", "+": "plus", "=": "equals", "<": "less than", ">": "greater than"}

_START = r"(?<![\w.,])"
_NUMBER = r"(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d++)(?:\.\d++)?|\.\d++"
_MONTH = "|".join([*_MONTHS, r"(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b"])
_DAY = r"(3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b(?![:.,]\d)"
_YEAR = r"1[1-9]\d\d|20\d\d"
# What follows a number that looks like a year and is a count, as in "1250 people".
_COUNTED = r"(?<!\b(?i:in|of|by|since|until|the) \d{4}) (?:people|(?!was|has|his|its|this)[a-z]{3,}s)\b"
_UNIT = "|".join(map(regex.escape, sorted(_UNITS, key=len, reverse=True)))
_SCALE = r" (?:thousand|[mb]illion|trillion)\b|(?i:bn|[kmb])\b"
_MERIDIEM = r" ?(?P<meridiem>[AaPp])(?:\.[Mm]\.(?= [^A-Z]|[,;!?])|\.?[Mm]\b)"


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
    return words.replace("\xad", "").replace("〇", "零")  # soft hyphens, and a zero that is only written


def _digits(digits: str) -> str:
    return " ".join(in_words(int(digit)) for digit in digits)


def _number(written: str) -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    one_by_one = len(whole) > MAX_DIGITS or whole[:1] in ("", "0")
    words = _digits(whole) if one_by_one else in_words(int(whole))
    return f"{words} point {_digits(decimals)}".strip() if decimals else words


def _ordinal(written: str | int) -> str:
    return in_words(int(written), "en", FormatPurpose.ORDINAL)


def _year(written: str) -> str:
    return in_words(int(written), "en", FormatPurpose.YEAR).replace("oh-", "oh ")


def _month(written: str) -> str:
    return next(month for month in _MONTHS if month.startswith(written))


def _date(year: str, month: str, day: str) -> str:
    """The month comes first, unless it cannot."""
    if int(month) > 12:
        month, day = day, month
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return f"{month} {day} {year}"
    return f"{_MONTHS[int(month) - 1]} {_ordinal(day)}, {_year(year)}"


def _time(match: Match) -> str:
    hour, minutes, seconds, meridiem = match.groups()
    words = [in_words(int(hour))]
    if minutes and int(minutes):
        words.append(("oh " if int(minutes) < 10 else "") + in_words(int(minutes)))
    elif not meridiem:
        words.append("o'clock" if 1 <= int(hour) <= 12 else "hundred")
    if seconds:
        words.append(f"and {in_words(int(seconds))} second{'s' * (int(seconds) != 1)}")
    return " ".join([*words, f"{meridiem.upper()}M"] if meridiem else words)


def _money(match: Match) -> str:
    one, many, one_cent, cents = _CURRENCIES[match["sign"]]
    whole, _, decimals = match["amount"].partition(".")
    if scale := match["scale"]:
        return f"{_number(match['amount'])} {_SCALES.get(scale.lower(), scale.strip())} {many}"
    if len(decimals) != 2:
        return f"{_number(match['amount'])} {one if match['amount'] == '1' else many}"
    parts = [f"{_number(whole or '0')} {one if whole == '1' else many}"]
    if int(decimals):
        small = f"{in_words(int(decimals))} {one_cent if int(decimals) == 1 else cents}"
        parts = [*parts, small] if whole.strip("0") else [small]
    return " and ".join(parts)


def _measure(match: Match) -> str:
    singular, _, plural = _UNITS[match[2]].partition("/")
    name = singular.replace("|", "") if match[1] == "1" else plural or singular.replace("|", "s")
    return f"{_number(match[1])} {name}"


def _fraction(match: Match) -> str:
    whole, above, below = match[1], int(match[2]), int(match[3])
    if not 0 < above < below:  # such as 24/7 or 50/50
        return f"{whole or ''} {match[2]} {match[3]}".strip()
    part = {2: "half", 4: "quarter", 100: "hundredth"}.get(below) or _ordinal(below)
    words = f"{'a' if whole and above == 1 and below != 8 else in_words(above)} {part}{'s' * (above > 1)}"
    return f"{_number(whole)} and {words}" if whole else words


def _decade(match: Match) -> str:
    words = _year(match[1])
    return words[:-1] + "ies" if words.endswith("y") else words + "s"


def _any_number(match: Match) -> str:
    parts = match[0].split(".") if match[0].count(".") > 1 else [match[0]]  # a version, such as 1.2.3
    before = " " if match.start() and match.string[match.start() - 1].isalpha() else ""
    after = " " if match.string[match.end() : match.end() + 1].isalnum() else ""
    return before + " point ".join(map(_number, parts)) + after


_RULES: list[tuple[str, Callable[[Match], str]]] = [
    (r"\b(Dr|Mr|Mrs|Prof)\.(?= \p{Lu})", lambda m: _TITLES[m[1]]),
    (r"(?:\bNo\. ?|№ ?|#)(?=\d)", lambda m: "number "),
    (r"^(\d{1,2})[.)] (?=\p{L})", lambda m: f"{m[1]}, "),
    (r"(?<=(\d)?)[½⅓⅔¼¾⅛]", lambda m: (" " if m[1] else "") + _VULGAR[m[0]]),
    (r"(?<= )&(?= )|(?<=\d ?)[×+=<>](?= ?\d)", lambda m: f" {_SIGNS[m[0]]} "),
    (rf"{_START}({_YEAR})[-/](\d\d)[-/](\d\d)\b", lambda m: _date(m[1], m[2], m[3])),
    (rf"{_START}(\d\d?)([/-])(\d\d?)\2({_YEAR})\b", lambda m: _date(m[4], m[1], m[3])),
    (rf"{_START}(\d\d?)\.(\d\d?)\.({_YEAR})\b", lambda m: _date(m[3], m[2], m[1])),
    (rf"(?:\b([Tt]he) )?{_START}{_DAY} (?:of )?({_MONTH})\b",
     lambda m: f"{m[1] or 'the'} {_ordinal(m[2])} of {_month(m[3])}"),
    (rf"\b({_MONTH})\.? {_DAY}", lambda m: f"{_month(m[1])} {_ordinal(m[2])}"),
    (rf"{_START}(?:\(\d{{3}}\) ?|(?:1-)?\d{{3}}-)\d{{3}}-\d{{4}}\b|{_START}\d{{3}}-\d{{3}}[1-9]\b",
     lambda m: ", ".join(map(_digits, regex.findall(r"\d+", m[0])))),
    (r"(?<=\d)(?:-| ?– ?)(?=[$€£]?\d)", lambda m: " to "),
    (r"(?<![^ (])[-−](?=[$€£]?\d)", lambda m: "minus "),
    (rf"{_START}([01]?\d|2[0-4])(?::([0-5]\d)(?::([0-5]\d))?(?!\d)(?:{_MERIDIEM})?|{_MERIDIEM})", _time),
    (rf"(?P<sign>[$€£¥₹]) ?(?P<amount>{_NUMBER})(?P<scale>{_SCALE})?"
     rf"|{_START}(?P<amount>{_NUMBER}) ?(?P<sign>[€£¥₹$])(?!\d)", _money),
    (rf"{_START}(?<!/)(?:(\d{{1,3}}) )?(\d{{1,3}})/(\d{{1,3}})\b(?!/|[.,]\d)", _fraction),
    (rf"{_START}({_NUMBER}) ?({_UNIT})(?![\w'’])", _measure),
    (rf"{_START}(\d{{1,3}}(?:,\d{{3}}){{1,3}}|\d{{1,12}})(?i:st|nd|rd|th)\b",
     lambda m: _ordinal(m[1].replace(",", ""))),
    (rf"{_START}'?((?:1[1-9]|20)\d0|[1-9]0)'?s\b", _decade),
    (rf"{_START}({_YEAR})\b(?![.,]\d|{_COUNTED})", lambda m: _year(m[1])),
    # CosyVoice3's pronunciation tags, such as [AA1], keep their digit.
    (rf"\[[A-Z]{{2}}[012]\](*SKIP)(*FAIL)|\d++(?:\.\d++){{2,}}|(?:(?=\d)|(?<![\w.]))(?:{_NUMBER})",
     _any_number),
]  # fmt: skip
_COMPILED = [(regex.compile(pattern), say) for pattern, say in _RULES]


def spell_numbers(text: str, language: str) -> str:
    if language == "en":
        for pattern, say in _COMPILED:
            text = pattern.sub(say, text)
        return " ".join(text.split())

    def spell(match: Match) -> str:
        number = int(match[0])
        if language == "zh" and len(match[0]) == 4 and text.startswith("年", match.end()):
            return str(match[0]).translate(_CHINESE_DIGITS)
        is_year = language == "de" and 1100 <= number < 2000
        return in_words(number, language, FormatPurpose.YEAR if is_year else FormatPurpose.CARDINAL)

    return _PLAIN.sub(spell, text)
