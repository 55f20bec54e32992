"""English dates and times."""

from speech.text.numbers.words import PLURAL_NOUN, START, Match, Rule, in_pairs, in_words, ordinal

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_YEAR = r"1[1-9]\d\d|20\d\d"
_CENTURY_TURNS = 50  # 1/1/49 is in 2049, and 1/1/50 in 1950
_ANY_MONTH = "|".join([*_MONTHS, "Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"])
# In small letters, "may", "march" and "mar" are verbs unless a year follows.
_MONTH = rf"(?!(?:may|march|mar)\b(?!(?: \d\d?,?)? (?:{_YEAR})\b))(?i:{_ANY_MONTH})\b"
_DAY = r"(3[01]|[12]\d|0?[1-9])(?i:st|nd|rd|th)?\b(?![:.,]\d|%)"
_MERIDIEM = r" ?(?P<meridiem>[AaPp])(?:\.[Mm]\.(?= [^A-Z]| [A-Z]{2}|[,;!?–-])|\.?[Mm]\b)"
_CLOCK = r"\d\d?(?:[:.]\d\d)?"
_BEFORE_DAY = r"\b(?i:on|by|due|since|until|before|after|dated|(?:mon|tues|wednes|thurs|fri|satur|sun)day,?) "
_FRACTION = r"(?:\d\d?/(?:[2-68]|10|16)|9/11|24/7)\b"  # "cut by 3/8" has no date
_COUNTED = rf"(?<!\b(?i:in|of|by|since|until|the) \d{{4}}) {PLURAL_NOUN}"  # "1250 people" has no year


def _month(written: str) -> str:
    return next(month for month in _MONTHS if month.casefold().startswith(written[:3].casefold()))


def _days(*written: str | None) -> list[str]:
    return [ordinal(day) for day in written if day]


def _date(match: Match) -> str:
    """The month is where the pattern has it, unless it cannot be."""
    month, day = int(match["month"]), int(match["day"])
    if month > 12:
        month, day = day, month
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return match[0]
    year = _full_year(match.groupdict().get("year"))
    return f"{_MONTHS[month - 1]} {ordinal(day)}" + (f", {in_pairs(year)}" if year else "")


def _full_year(written: str | None) -> str | None:
    if not written or len(written) > 2:
        return written
    return f"20{written}" if int(written) < _CENTURY_TURNS else f"19{written}"


def _with_month_name(match: Match) -> str:
    day, month = int(match["day"]), int(match["month"])
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return match[0]
    return " ".join(filter(None, (str(day), _MONTHS[month - 1], _full_year(match.groupdict().get("year")))))


def _counted(written: str, unit: str) -> str:
    return f"{in_words(int(written))} {unit}{'s' * (int(written) != 1)}"


def _time(match: Match) -> str:
    hour, minutes, seconds, meridiem = match.group("hour", "minutes", "seconds", "meridiem")
    if seconds and not meridiem:  # more often a length than a time of day
        return f"{_counted(hour, 'hour')} {_counted(minutes, 'minute')} and {_counted(seconds, 'second')}"
    words = [in_words(int(hour))]
    if minutes and int(minutes):
        words.append(in_pairs(minutes))
    elif not meridiem:
        words.append("o'clock" if 1 <= int(hour) <= 12 else "hundred")
    if seconds and int(seconds):
        words.append(f"and {_counted(seconds, 'second')}")
    return " ".join([*words, f"{meridiem.upper()}M"] if meridiem else words)


def _decade(match: Match) -> str:
    words = in_pairs(match[1])
    return words[:-1] + "ies" if words.endswith("y") else words + "s"


DAY_FIRST: list[Rule] = [
    (rf"{START}(?<![/-])(?P<day>\d\d?)([/-])(?P<month>\d\d?)\2(?P<year>{_YEAR}|(?<=/)\d\d)\b(?![/-]\d)",
     _with_month_name),
    (rf"(?<={_BEFORE_DAY})(?!{_FRACTION})(?P<day>\d\d?)/(?P<month>\d\d?)\b(?![/.,]\d| of\b)",
     _with_month_name),
]  # fmt: skip
DATES: list[Rule] = [
    (rf"{START}(?P<year>{_YEAR})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)\b(?!\.\d)", _date),
    (rf"{START}(?P<month>\d\d?)([/-])(?P<day>\d\d?)\2(?P<year>{_YEAR})\b", _date),
    (rf"{START}(?<!/)(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d\d)\b(?!/)", _date),
    (rf"(?<={_BEFORE_DAY})(?!{_FRACTION})(?P<month>\d\d?)/(?P<day>\d\d?)\b(?![/.,]\d| of\b)", _date),
    (rf"{START}(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>{_YEAR})\b", _date),
    (rf"{START}(?:\d\d?-{_MONTH}-\d{{2,4}}|{_MONTH}-\d\d?(?:-\d{{4}})?)\b", lambda m: m[0].replace("-", " ")),
    (rf"(?:\b([Tt]he) )?{START}(?:{_DAY}[-–])?{_DAY} (?:of )?({_MONTH})(?! \d\d?\b)(?:\.(?= \d))?",
     lambda m: f"{m[1] or 'the'} {' to the '.join(_days(m[2], m[3]))} of {_month(m[4])}"),
    (rf"\b({_MONTH})(?!(?<=\b[Ii]n \w+) \d+ {PLURAL_NOUN})\.? {_DAY}(?:[-–]{_DAY})?",
     lambda m: f"{_month(m[1])} {' to '.join(_days(m[2], m[3]))}"),
    (rf"\b({_MONTH})\.?(?= (?:{_YEAR})\b)", lambda m: _month(m[1])),
    (rf"{START}(\d{{3,4}}) ?(A\.?D|B\.?C(?:\.?E)?|C\.?E)\b",
     lambda m: f"{in_pairs(m[1])} {m[2].replace('.', '')}"),
    (rf"(?<=\d(?:{_MERIDIEM}))\.? ?[-–] ?(?={_CLOCK})|(?<=:\d\d) - (?={_CLOCK})", lambda m: " to "),
    (r"(?<=\d0'?s)[-–](?='?\d+0'?s)", lambda m: " to "),
]  # fmt: skip
TIMES: list[Rule] = [
    (rf"{START}(?P<hour>[01]?\d|2[0-4])(?::(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?(?!\d)(?:{_MERIDIEM})?"
     rf"|(?:\.(?P<minutes>[0-5]\d))?{_MERIDIEM})", _time),
]  # fmt: skip
YEARS: list[Rule] = [
    (rf"{START}['’]?((?:1[1-9]|20)\d0|[1-9]0)['’]?s\b", _decade),
    (r"(?<= )['’](\d\d)\b(?![.,]\d|[^'’]*\w['’](?!\w))", lambda m: in_pairs(m[1])),
    (rf"{START}({_YEAR})\b(?![.,]\d|{_COUNTED})", lambda m: in_pairs(m[1])),
]
