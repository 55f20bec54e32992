"""English money, measures and fractions."""

import regex

from speech.text.numbers.words import NUMBER, PLURAL_NOUN, START, Match, Rule, cardinal, in_words, ordinal

_SCALES = {
    "k": "thousand",
    "m": "million",
    "mm": "million",
    "mn": "million",
    "b": "billion",
    "bn": "billion",
    "tn": "trillion",
}
_CURRENCIES = {  # "|" marks where the plural takes its s; ";" separates a singular from its plural
    "$": ("dollar|", "cent|"), "€": ("euro|", "cent|"), "£": ("pound|", "penny;pence"), "¥": ("yen", ""),
    "₹": ("rupee|", "paisa;paise"), "₩": ("won", ""), "₽": ("ruble|", "kopeck|"), "¢": ("cent|", ""),
    "US$": ("US dollar|", "cent|"), "A$": ("Australian dollar|", "cent|"), "R$": ("real;reais", "centavo|"),
    "C$": ("Canadian dollar|", "cent|"), "NZ$": ("New Zealand dollar|", "cent|"), "CNY": ("yuan", ""),
    "HK$": ("Hong Kong dollar|", "cent|"), "S$": ("Singapore dollar|", "cent|"), "CHF": ("Swiss franc|", ""),
}  # fmt: skip
_CODES = {
    "USD": "US$", "US $": "US$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹",
    "AUD": "A$", "AU$": "A$", "CAD": "C$", "CA$": "C$",
}  # fmt: skip
_UNITS = {
    "%": "percent", "°": "degree|", "°C": "degree| Celsius", "°F": "degree| Fahrenheit",
    "mg": "milligram|", "g": "gram|", "kg": "kilogram|", "KG": "kilogram|", "oz": "ounce|", "lb": "pound|",
    "nm": "nanometer|", "mcg": "microgram|", "mm": "millimeter|", "cm": "centimeter|", "m": "meter|",
    "km": "kilometer|", "KM": "kilometer|", "mi": "mile|", "yd": "yard|", "ft": "foot;feet",
    "sq ft": "square foot;square feet", "sq mi": "square mile|", "sq km": "square kilometer|",
    "ml": "milliliter|", "mL": "milliliter|", "L": "liter|", "gal": "gallon|", "kcal": "kilocalorie|",
    "tsp": "teaspoon|", "tbsp": "tablespoon|", "mph": "mile| per hour", "kph": "kilometer| per hour",
    "ms": "millisecond|", "sec": "second|", "min": "minute|", "h": "hour|", "hr": "hour|",
    "wk": "week|", "mo": "month|", "yr": "year|", "rpm": "revolution| per minute", "fps": "frame| per second",
    "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "dB": "decibel|",
    "kB": "kilobyte|", "KB": "kilobyte|", "MB": "megabyte|", "GB": "gigabyte|", "TB": "terabyte|",
    "kbps": "kilobit| per second", "Mbps": "megabit| per second", "mbps": "megabit| per second",
    "Gbps": "gigabit| per second", "W": "watt|", "kW": "kilowatt|", "MW": "megawatt|", "GW": "gigawatt|",
    "kWh": "kilowatt hour|", "V": "volt|", "mAh": "milliamp hour|", "hp": "horsepower",
}  # fmt: skip
_UNITS |= {  # with the micro sign, and with the Greek letter that looks the same
    micro + unit: f"micro{name}|"
    for micro in "µμ"
    for unit, name in (("g", "gram"), ("m", "meter"), ("l", "liter"), ("L", "liter"), ("s", "second"))
}
_UNITS |= {
    f"{unit}s": _UNITS[unit] for unit in ("kg", "km", "lb", "yd", "sec", "min", "hr", "wk", "mo", "yr")
}
_UNITS |= {
    unit + power: f"{shape} {_UNITS[unit]}"
    for unit in ("mm", "cm", "m", "km")
    for power, shape in (("2", "square"), ("²", "square"), ("3", "cubic"), ("³", "cubic"))
}
_PER = (
    _UNITS | {"s": "second", "l": "liter"} | {word: word for word in ("hour", "day", "week", "month", "year")}
)


def _any_of(names: list[str]) -> str:
    return "|".join(map(regex.escape, sorted(names, key=len, reverse=True)))


CURRENCY = rf"(?:(?<![A-Za-z])|(?=\p{{Sc}}))(?:{_any_of([*_CURRENCIES, *_CODES])})"
_BIG = r" (?:thousand|[mb]illion|trillion)\b"
_SCALE = rf"{_BIG}|(?i:[bmt]n|mm|[kmb])\b| (?:bn|[mb])\b"
_AMOUNT = rf"(?:(?P<low>{NUMBER}) to )?(?P<amount>{NUMBER})"
_UNIT = rf"(?P<unit>{_any_of([*_UNITS])})(?![\w'’])(?:\.(?=[,;]| \p{{Ll}}))?"
_RATE = rf"(?:/(?P<per>{_any_of([*_PER])})\b)?"
# Plurals that are measured in meters, so that "3m waves" are not millions of them.
_MEASURED = "waves|walls|poles|cables|lengths|intervals|heats|races|finals|hurdles|sprints|cliffs|swells|seas"
_COUNTED = rf"(?:{PLURAL_NOUN}|yen|yuan|a year)"

# After an article an amount describes the next word, unless that is no noun, and before these nouns always.
_AFTER_ARTICLE = regex.compile(
    r"(?r)\b(?:[Aa]n? (?:[a-z]+(?<!\b(?:of|for|at|to|is|or|and)) )?|(?i:the|this|my|your|his|our|their) )$"
)
_MAYBE_NOUN = regex.compile(
    r" (?!(?:a|an|the|and|or|but|of|in|on|at|to|for|from|by|with"
    r"|per|each|more|less|if|when|that|which|as|into|back|away|out|he|she|it|we|you|they|his|her|my|our|their"
    r"|is|are|was|were|ha[sd]|have|will|would|can|could|should|did|does|went|goes|came|comes|covers"
    r"|[a-z]{2,}[^e ]ed|spent|left|paid|lost|won|lent|owed|due|given|taken|stolen)\b)[a-z]"
)
_PRICED_NOUN = regex.compile(
    r" (?:(?:bill|note|coin|fee|fine|ticket|deal|budget|loan|grant|prize|voucher|check|cheque|contract)s?"
    r"|bonus|gift|question|price|investment|reward|donation|deposit|discount|charge|limit)\b"
)
_NOT_ADJECTIVE = regex.compile(r"[Aa]n? (?:further|mere|good|full|whopping|extra|additional|[a-z]+(?<!e)er) ")


def _named(name: str, one: bool) -> str:
    singular, _, plural = name.partition(";")
    return singular.replace("|", "") if one else plural or singular.replace("|", "s")


def _describes_noun(match: Match) -> bool:
    text, start, end = match.string, match.start(), match.end()
    article = _AFTER_ARTICLE.search(text, max(0, start - 20), start)
    after_article = article and not _NOT_ADJECTIVE.match(article[0]) and _MAYBE_NOUN.match(text, end)
    return bool(after_article or _PRICED_NOUN.match(text, end))


def _quantity(match: Match, name: str) -> str:
    """Such as "five to ten million dollars", or "twenty-dollar" before a noun."""
    words = cardinal(match["amount"])
    if match["low"]:
        words = f"{cardinal(match['low'])} to {words}"
    if scale := (match["scale"] or "").strip():
        words += f" {_SCALES.get(scale.lower(), scale)}"
    if _named(name, True) != _named(name, False) and _describes_noun(match):
        return f"{words}-{_named(name, True)}"
    return f"{words} {_named(name, words == 'one')}"


def _per(match: Match) -> str:
    return f" per {_named(_PER[match['per']], True)}" if match["per"] else ""


def _money(match: Match) -> str:
    name, small = _CURRENCIES[_CODES.get(match["sign"], match["sign"])]
    whole, _, decimals = match["amount"].partition(".")
    if not decimals or len(decimals.rstrip("0")) > 2 or not small or match["scale"] or match["low"]:
        return _quantity(match, name) + _per(match)
    cents, describes = int(decimals[:2].ljust(2, "0")), _describes_noun(match)
    parts = [f"{cardinal(whole or '0')} {_named(name, whole == '1' or describes)}"]
    if cents:
        parts = [
            *parts * bool(whole.strip("0")),
            f"{in_words(cents)} {_named(small, cents == 1 or describes)}",
        ]
    return " and ".join(parts) + _per(match)


def _fraction(match: Match) -> str:
    whole, above, below = match["whole"], int(match["above"]), int(match["below"])
    unit = f" {_named(_UNITS[match['unit']], not whole)}" if match["unit"] else ""
    if not 0 < above < below or (above, below) == (9, 11):  # such as 24/7 or 50/50
        return f"{whole or ''} {match['above']} {match['below']}{unit}".strip()
    part = {2: "half", 4: "quarter", 100: "hundredth"}.get(below) or ordinal(below)
    words = f"{'a' if whole and above == 1 and below != 8 else in_words(above)} {part}{'s' * (above > 1)}"
    return (f"{cardinal(whole)} and {words}" if whole else words) + unit


AMOUNTS: list[Rule] = [
    (rf"(?P<sign>{CURRENCY}) ?{_AMOUNT}(?P<scale>{_SCALE})?(?: (?:dollars|euros|pounds)\b)?{_RATE}"
     rf"|{START}{_AMOUNT}(?P<scale>{_SCALE})? ?(?P<sign>{CURRENCY})(?!\w| ?\d){_RATE}", _money),
    (rf"{START}(?<!/)(?:(?P<whole>\d{{1,3}}) )?(?P<above>\d{{1,3}})/(?P<below>\d{{1,3}})(?i:ths?|rds?)?\b"
     rf"(?!/|[.,]\d)(?: {_UNIT})?", _fraction),
    (rf"{START}({NUMBER})(?: ?([bmt]n\b)|([kKmMB])(?=(?: plus)? (?!{_MEASURED}){_COUNTED}))",
     lambda m: f"{cardinal(m[1])} {_SCALES[(m[2] or m[3]).lower()]}"),
    (rf"{START}([1-9]\d?)p\b(?!\.m\b)", lambda m: f"{m[1]} {'penny' if m[1] == '1' else 'pence'}"),
    (rf"{START}(\d)['’′] ?(\d|1[01])(?:[\"”″]|'')", lambda m: f"{m[1]} foot {m[2]}"),
    (rf"{START}{_AMOUNT}(?P<scale>{_BIG})?[ -]?{_UNIT}{_RATE}",
     lambda m: _quantity(m, _UNITS[m["unit"]]) + _per(m)),
    (rf"(?<=\d)(?=/){_RATE}", _per),
]  # fmt: skip
