"""Roman numerals in English, where the word before them shows that they are no word or initial."""

import regex

from speech.text.numbers.words import Match, Rule, in_pairs, in_words, ordinal

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
_TO_99 = r"(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
_SMALL = r"(?P<numeral>(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3}))\b(?![-&/]\w|\.\p{Lu})"
_NUMERAL = rf"(?P<numeral>(?=[IVX]|[LC][IVXL])C?{_TO_99})\b(?![&/]\w|-\p{{Ll}})"
COUNTED = (
    "Chapter|Part|Book|Volume|Vol\\.|Act|Scene|Section|Article|Canto|Psalm|Episode|Phase|Stage|Type|Class"
    "|Title|Grade|Level|Table|Figure|Plate|War|Bowl|Vatican|Apollo"
)
_RULERS = (
    "Albert|Alexander|Alfonso|Anne|Benedict|Boniface|Carlos|Catherine|Charles|Christian|Clement|Constantine"
    "|Darius|David|Edward|Elizabeth|Felipe|Ferdinand|Francis|Frederick|George|Gregory|Gustav|Harold|Henry"
    "|Innocent|Isabella|Ivan|James|John|Joseph|Julius|Leo|Leopold|Louis|Ludwig|Mary|Mehmed|Napoleon|Nicholas"
    "|Otto|Paul|Peter|Philip|Pius|Ptolemy|Ramesses|Richard|Robert|Urban|Wilhelm|William"
)
_RANK = r"(?:King|Queen|Pope|Emperor|Empress|Tsar|Czar|Kaiser|Sultan|Pharaoh|Prince|Duke)"
_PRONOUN = r"I(?:['’](?:m|d|ll|ve)| (?:am|have|think|know|want|love))\b"
_INITIAL = r"[IVX]\. (?!(?:He|She|His|Her|It|The|They|This|That|In|On|At|But|And|When|After|A|I|We)\b)\p{Lu}"
_IN_HEADING = regex.compile(
    rf"^(?P<before>(?:(?!(?i:{_RULERS}|malcolm) )\p{{Lu}}\p{{L}}{{3,}} (?!I$))?){_NUMERAL}"
    r"(?=\.?$|[.:] (?!\p{Lu}\.))"
)


def value_of(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral.upper()]
    return sum(-one if one < then else one for one, then in zip(values, [*values[1:], 0], strict=True))


def _counted(match: Match) -> str:
    words = in_words(value_of(match["numeral"]))
    return f"{match['before']}{words if match['before'].islower() else words.title()}"


def _regnal(match: Match) -> str:
    return f"{match['before']}the {ordinal(value_of(match['numeral'])).title()}"


def spell_heading(text: str) -> str:
    """In a heading, a numeral that stands first, or after one word and before a stop, counts."""
    return _IN_HEADING.sub(lambda m: _counted(m).upper() if m["before"].isupper() else _counted(m), text)


ROMAN: list[Rule] = [
    (rf"(?P<before>\b(?:{COUNTED}|CHAPTER|PART|BOOK|VOLUME|ACT|SCENE|WAR) )"
     rf"(?!{_PRONOUN}|(?<=\b(?i:the|a|this|that|my|every) \w+ )I\b){_NUMERAL}", _counted),
    (rf"(?P<before>\b(?i:{COUNTED})s? )(?=[IVXLC]{{2}}){_NUMERAL}", _counted),
    (rf"(?P<before>\b(?i:{COUNTED}) )(?P<numeral>(?=[ivx]{{2}})x{{0,3}}(?:ix|iv|v?i{{0,3}}))\b", _counted),
    # "I" is a numeral after a ruler's name only where "told Henry I was late" cannot be meant.
    (rf"(?P<before>\b{_RANK} \p{{Lu}}\p{{Ll}}+ |(?:^|\b(?:of|under|by|and) )(?:{_RULERS}) "
     rf"|\b(?:{_RULERS}) (?!I (?!of\b)))(?!{_PRONOUN}|{_INITIAL}){_SMALL}", _regnal),
    (rf"(?P<before>\b(?:{_RULERS}) \p{{Lu}}\p{{Ll}}+ )(?=II|IV){_SMALL}", _regnal),
    (rf"(?P<before>\b\p{{Lu}}\p{{Ll}}{{3,}} )(?=[IVX]{{2}})(?!X[XI]X?\b|IV \p{{Ll}}){_SMALL}", _counted),
    (rf"(?P<before>^)(?=[IVX]{{2}}|[XLC][IVXL]{{2}}){_NUMERAL}(?=\.|$)", _counted),
    (r"\bWW(II?)\b", lambda m: f"World War {in_words(len(m[1])).title()}"),
    (rf"\b(?=\w{{4}})MM?(?:CM|CD|D?C{{0,3}}){_TO_99}\b", lambda m: in_pairs(str(value_of(m[0])))),
]  # fmt: skip
