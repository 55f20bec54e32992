"""English numbers as a person would say them. Each rule sees what the earlier ones left."""

from functools import cache

import regex

from speech.text import titles
from speech.text.clean import single_spaced
from speech.text.numbers.amounts import AMOUNTS, CURRENCY
from speech.text.numbers.dates import DATES, DAY_FIRST, TIMES, YEARS
from speech.text.numbers.roman import COUNTED, ROMAN
from speech.text.numbers.signs import HAS_SIGN, LETTERS, SIGNS
from speech.text.numbers.words import (
    MAX_DIGITS,
    NUMBER,
    PLURAL_NOUN,
    START,
    Match,
    Rule,
    cardinal,
    digits,
    in_pairs,
    ordinal,
)

_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_REGROUPED = str.maketrans(" .,", ",,.")
_STREETS = {
    "St": "Street", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Ln": "Lane", "Ct": "Court",
    "Dr": "Drive", "Hwy": "Highway", "Pkwy": "Parkway", "Expy": "Expressway",
}  # fmt: skip
_COMPASS = {"N": "North", "E": "East", "S": "South", "W": "West"}
_STREET = "|".join([*_STREETS, *_STREETS.values()])

_HAS_NUMBER = regex.compile(r"[\d½⅓⅔¼¾⅛²³]")
_BEFORE_CODE = regex.compile(
    r"(?<=\p{Lu}[-–]?|\b(?i:room|model|flight|form|case|number|ref|order|code|serial|item|ticket|invoice"
    r"|docket|ID|SKU)[.:]? #?)|(?<=\b(?i:part) )(?=\d+[-–]\d{3})"
)
_HAS_NUMERAL = regex.compile(r"\b(?:WW)?[IVXLCDM]+\b")
_CALL = r"\b(?i:call(?:ed|ing|s)?|dial(?:l?ed|l?ing|s)?|(?:tele)?phoned?|tel|fax|ring|rang|text)[.:]{0,2} "
_PHONE = "|".join(
    (
        r"\+(?=(?:[ ().-]{0,2}\d){8})\d{1,15}(?:[ .-]?\(\d{1,4}\)[ .-]?\d{1,8}|[ .-]\d{1,10}){0,5}",
        r"(?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]|\d{3}-\d{3}-|\d{3}\.\d{3}\.|[2-9]\d\d \d{3} )\d{4}"
        r"(?:-\d{1,4})?",
        r"\(?0\d{1,4}\)?[ -]\d{3,6}(?:[ -]\d{3,4})?",  # with a trunk prefix
        r"\d{3}-\d\d-\d{4}|\d{4}(?:[ -]\d{4}){3}(?<![ -](?:19|20)\d\d)",  # social security, a card
        r"97[89](?:-\d{1,7}){2,4}",  # an ISBN
        r"555[ .-]\d{4}|\d{3}-0\d{3}",
        rf"(?<!\b(?i:pages|pp\.|from|years) )[2-9]\d\d-\d{{3}}[1-9](?! {PLURAL_NOUN})",  # 500-1000 is a range
        rf"(?<=(?:{_CALL}|\b(?i:number) is )(?:[\d -]{{3,15}},? (?:or|and) )?)"
        r"(?:\d{3,5}[ -]\d{4,6}|\d{3} \d{3} \d{3}|\d{7,15}|000|911|999|11[0-29]|[1-8]11|101)"
        rf"(?! {PLURAL_NOUN})",
        r"(?:911|999)(?= (?:call|operator|dispatch|emergency))",
        r"(?<=\b(?i:ext\.?|extension|PIN|zip code) )\d{3,6}",
        r"(?<=\p{Ll}, [A-Z]{2},? )\d{5}(?:-\d{4})?",  # a ZIP code
    )
)  # fmt: skip


def _phone(match: Match) -> str:
    groups = ", ".join(map(digits, regex.findall(r"\d+", match[0])))
    return "plus " * match[0].startswith("+") + groups


def _address(match: Match) -> str:
    house, compass, name, kind = match.groups()
    return " ".join(filter(None, (in_pairs(house), _COMPASS.get(compass), name, _STREETS.get(kind, kind))))


def _code(match: Match) -> str:
    """Two numbers that are no range and no score, as in 737-8, A320-200 or 07-1315."""
    low, high, before = match["low"], match["high"], match.string[max(match.start() - 2, 0) : match.start()]
    if max(len(low), len(high)) > MAX_DIGITS:
        return f"{low} {high}"
    goes_up = int(high) > int(low) or (len(high) < len(low) and len(high) > 1 and high > low[-len(high) :])
    is_score = len(low) <= 3 and len(low) - len(high) <= 1
    is_years = len(low) == 4 and low[2] == "9" and high[0] == "0" and len(high) == 2  # 1999-00
    is_padded = len(low) > 1 and low[0] == "0" and len(high) > len(low)
    is_model = len(low) == len(high) == 3 and high.endswith("00") and not goes_up  # 747-400
    if (
        _BEFORE_CODE.match(match.string, match.start())
        or is_padded
        or is_model
        or not (goes_up or is_score or is_years)
    ):
        said = (in_pairs(part) if len(part) < 5 and part[0] != "0" else digits(part) for part in (low, high))
        return " " * before[-1:].isalpha() + ", ".join(said) + " "
    return match[0]


def _any_number(match: Match) -> str:
    parts = match[0].split(".") if match[0].count(".") > 1 else [match[0]]  # a version, such as 1.2.3
    before = " " if match.start() and match.string[match.start() - 1].isalpha() else ""
    after = " " if match.string[match.end() : match.end() + 1].isalnum() else ""
    return before + " point ".join(map(cardinal, parts)) + after


_WORDS: list[Rule] = [
    (titles.TITLE, lambda m: titles.ENGLISH.get(m["title"].title(), m[0])),
    (r"\b(Mr|Mrs|Dr)(?= \p{Lu})", lambda m: titles.ENGLISH[m[1]]),
    (
        r"(?<=\p{Ll},? )([JS])r\b(?:\.(?=[,'’]| \p{Ll}))?(?!\. \p{Lu})",
        lambda m: "Junior" if m[1] == "J" else "Senior",
    ),
    (r"(?<= )&(?= )", lambda m: "and"),
    (r"(?<=\p{L}[.,]? )vs?\.(?= \p{Lu})|^v\.(?= )|\bvs\b\.?(?= )", lambda m: "versus"),
    *LETTERS,
]
_NUMBERS: list[Rule] = [
    (r"(?:\bNo\. ?|№ ?|#)(?=\d)", lambda m: "number "),
    (r"^(\d{1,2})[.)] (?=\p{L})", lambda m: f"{int(m[1])}, "),
    (rf"(?<=\b(?i:{COUNTED}|Lesson|Track|Day|Step|Week|Unit|Module|Season) )0+(?=[1-9]\d*\b)", lambda m: ""),
    (r"\[(\d[\d.,]*)\]", lambda m: m[1]),
    (r"\d++(?:[–‑‒]\d++){2,}|(?<=\) ?\d{3})[–‑‒]|(?<=\d)[‑‒]", lambda m: regex.sub("[–‑‒]", "-", m[0])),
    (r"(?<=(\d)?)[½⅓⅔¼¾⅛]", lambda m: (" " if m[1] else "") + _VULGAR[m[0]]),
    (r"(?<=\b(\d+)) ?in\.(?=,| \p{Ll})", lambda m: " inch" if m[1] == "1" else " inches"),
    (r"\b([Aa])pprox\.(?= )", lambda m: f"{m[1]}pproximately"),
    (r"(?<=\d ?)º", lambda m: "°"),
    (r"\b[Ee]xt\.?(?= \d)", lambda m: "extension"),
    (r"(?<=\d[kKmMB%]?)\+(?![ +]*\d|\w)", lambda m: " plus"),
    (r"\b(480|720|1080|1440|2160)p\b", lambda m: f"{in_pairs(m[1])} P"),
    # Thousands as other countries group them: 1 000 000 or 1.234,56. "In 2019 500 came" has two numbers.
    (rf"{START}(?<!\d[ )-]+|\+|{_CALL})[1-9]\d{{0,2}}(?:(?: \d{{3}})* 000(?: \d{{3}})*(?!,?\d| \d)"
     r"|(?:\.\d{3})+,\d\d?(?!\d))", lambda m: m[0].translate(_REGROUPED)),
    (rf"{START}\d\d?(?:,\d\d)+,\d{{3}}(?!\d)", lambda m: m[0].replace(",", "")),  # India's 1,25,000
    (rf"(?<={CURRENCY}\d+),(?=\d\d\b(?![.,]\d))|(?<={START}\d+),(?=\d\d ?€)", lambda m: "."),
    (rf"{START}(?<![$€£]|\d-)(?:{_PHONE})\b(?![.,]\d|%)", _phone),
    (rf"{START}1-(8\d\d)-(?=[A-Z]{{2}})",
     lambda m: f"one, {in_pairs(m[1]) if m[1] == '800' else digits(m[1])}, "),
    (rf"{START}(?:\d{{1,3}}\.){{3}}\d{{1,3}}\b(?<=\d{{3}}[\d.]{{4,12}})(?!\.\d)",
     lambda m: " dot ".join(map(digits, m[0].split(".")))),
    *DATES,
    (rf"{START}(\d{{1,4}}) (?:([NESW])\.? )?((?:\p{{Lu}}\p{{Ll}}+ ){{0,2}}\p{{Lu}}\p{{Ll}}+"
     rf"|\d+(?:st|nd|rd|th)) ({_STREET})\b(?!\.? \p{{Lu}})(?:\.(?=,| \p{{Ll}}))?", _address),
    *SIGNS,
    (r"(?<=\d) ?[-−–] ?(?=[\d.]{1,20} +equals)|(?<=\d) ?− ?(?=\d)", lambda m: " minus "),
    (r"(?<=\b\d{1,9}) ?x ?(?=\d)(?<!\b0x)", lambda m: " by "),
    (rf"{START}(?:\d++(?:-\d++){{2,}}|(\d++)-\1\b)", lambda m: m[0].replace("-", " ")),  # 4-4-2 or 50-50
    (r"(?<![\d.,:$€£])(?P<low>\d++)[-–](?P<high>\d++)(?![.,:]\d)", _code),
    (r"(?<=\d ?([a-zA-Z°]{1,4}))[-–](?=[\d.]{1,9} ?\1\b)", lambda m: " to "),  # 5kg-10kg
    (rf"(?<=\d(?:[%°kKmM]|bn)?)(?:-| ?– ?)(?=(?:{CURRENCY})?\d)(?<!\d –)", lambda m: " to "),
    (rf"(?<![^ (\[\"“:=])[-−–](?=(?:{CURRENCY})?\.?\d)|({CURRENCY})[-−–](?=\d)",
     lambda m: f"minus {m[1] or ''}"),
    *TIMES,
    (r"(?<=\b\d{1,3}):(?=\d\b)", lambda m: " to "),  # a ratio
    *AMOUNTS,
    (rf"{START}(\d{{1,3}}(?:,\d{{3}}){{1,3}}|\d{{1,12}})(?i:st|nd|rd|th)\b",
     lambda m: ordinal(m[1].replace(",", ""))),
    (rf"{START}1(00|,?000|,000,000)['’]?s(?= of)", lambda m: f"{cardinal(f'1{m[1]}').split()[1]}s"),
    *YEARS,
    # CosyVoice3's pronunciation tags, such as [AA1], keep their digit.
    (rf"\[[A-Z]{{2}}[012]\](*SKIP)(*FAIL)|\d++(?:\.\d++){{2,}}|(?:(?=\d)|(?<![\w.]))(?:{NUMBER})",
     _any_number),
]  # fmt: skip
_compiled = cache(regex.compile)  # on first use, since all of them take a tenth of a second


def spell_english(sentence: str, day_first: bool = False) -> str:
    numerals = ROMAN if _HAS_NUMERAL.search(sentence) else []
    numbers = _NUMBERS if _HAS_NUMBER.search(sentence) or HAS_SIGN.search(sentence) else []
    for pattern, say in (*numerals, *DAY_FIRST * day_first, *numbers, *_WORDS):
        sentence = _compiled(pattern).sub(say, sentence)
    return single_spaced(sentence)
