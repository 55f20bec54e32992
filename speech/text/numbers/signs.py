"""Mathematical signs, Greek letters and words in capitals, in English."""

import unicodedata

import regex

from speech.text.language import is_english_word
from speech.text.numbers.words import Match, Rule

_SIGNS = {
    "×": "times", "÷": "divided by", "+": "plus", "=": "equals", "±": "plus or minus",
    "<": "less than", ">": "greater than", "≤": "less than or equal to", "≥": "greater than or equal to",
    "≠": "not equal to", "≈": "about", "~": "about", "§": "section", "²": "squared", "³": "cubed",
    "⋅": "times", "∙": "times", "∗": "times", "∕": "divided by", "−": "minus", "˄": "to the power of",
    "√": "the square root of", "∛": "the cube root of", "∞": "infinity", "∑": "the sum of",
    "∫": "the integral of",
}  # fmt: skip
_POWERS = {"2": "squared", "3": "cubed", None: "to the power of"}
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻₀₁₂₃₄₅₆₇₈₉", "0123456789-0123456789")
_OPERAND = r"(?:[-−]?\d|[b-zB-HJ-Z]\b|[\p{Greek}√(]|\p{Ll}{2} +squared)"
_CAPITALS = regex.compile(r"\p{Lu}+(?:['’]\p{Lu}+)?")
_SENTENCE_START = regex.compile(r"(?<=(?:^|[.!?] )[\"“]?)")
_INITIALS_AFTER = ("THE", "A", "AN")  # "THE US ARMY", "AN IT FIRM"


def _named(match: Match) -> str:
    return f" {_SIGNS[match[0]]} "


def _greek(match: Match) -> str:
    return f" {unicodedata.name(match[0]).split()[-1].lower().replace('lamda', 'lambda')} "


def _in_small_letters(match: Match) -> str:
    """A run of capitals that are mostly words. Voices would spell the short ones out."""
    words = _CAPITALS.findall(match[0])
    known = [word for word in words if is_english_word(word)]
    if len(known) <= len(words) / 2 or (len(known) < 3 and max(map(len, known)) < 4):
        return match[0]
    before = iter(["", *words])

    def lowered(word: Match) -> str:
        previous = next(before)
        is_initials = word[0] in ("US", "IT", "WHO") and previous in _INITIALS_AFTER
        is_initials |= (word[0], previous) == ("US", "") or (
            match[0][word.end() :].startswith(".") and len(word[0]) < 2
        )
        if is_initials or word[0] == "I" or not (is_english_word(word[0]) or len(word[0]) > 4):
            return word[0]
        opens = _SENTENCE_START.match(match.string, match.start() + word.start())
        return word[0].capitalize() if opens else word[0].lower()

    return _CAPITALS.sub(lowered, match[0])


HAS_SIGN = regex.compile(r"[=+<>×÷±≤≥≠≈∕−˄√∛∞∑∫⁰¹²³⁴-⁹₀-₉\p{Greek}]")
SIGNS: list[Rule] = [
    (r"(?<=[\d)]|\b\p{L}\p{L}?)(?![²³](?![⁰¹²³⁴-⁹]))⁻?[⁰¹²³⁴-⁹]+",
     lambda m: f" to the power of {m[0].translate(_LOWERED)}"),
    (r"[₀-₉]+", lambda m: f" {m[0].translate(_LOWERED)} "),
    (r"(?<=[\d)\p{Greek}]|\b(?:[a-ln-zA-Z]|(?![ckm]m|ft|in|mi|yd)\p{Ll}\p{Ll}))[²³]", _named),
    (rf"(?<=(?:\d|\b[a-zA-Z]|\p{{Greek}}|\)|squared|cubed) *)[×⋅∙∗÷∕+=<>±≤≥≠≈](?= ?{_OPERAND})"
     r"|(?<=\S +)[×÷∕=±≤≥≠≈+](?= +\S)|[˄√∛∞∑∫]|(?<=[\p{L})] +)−(?= )"
     r"|(?<!\w)(?:[+±≈~≤≥](?=\p{Sc}?\d)|[<>](?=\p{Sc}\d|\d+%))|§(?= ?\d)", _named),
    (r"(?<=\d|\b[a-z]{1,2})\^(?:([23])\b(?!\.\d)|(?=[-−]?\d))", lambda m: f" {_POWERS[m[1]]} "),
]  # fmt: skip
LETTERS: list[Rule] = [
    (r"(?<!\p{Greek})[α-ρσ-ωΓΔΘΛΞΠΣΦΨΩ](?!\p{Greek})", _greek),
    (r"\b\p{Lu}[\p{Lu}'’]*+(?:[ ,;:.!?\"“”—–-]{1,4}\p{Lu}[\p{Lu}'’]*+(?![\p{Ll}\d]))+", _in_small_letters),
]
