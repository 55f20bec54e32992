"""The words that say what an English text is about."""

import regex

_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+")
_CLITIC = regex.compile(r"(?:n['’]t|['’](?:s|re|ve|ll|d|m))\b")
_ENDING = regex.compile(r"(?<=\w{3})(?:ies|ing|ed|es|[esy])$")
_STEM_LETTERS = 6
_FUNCTION_WORDS = frozenset(
    regex.findall(
        r"\w+",
        """
        a about actually after again all also am an and another any anyone anything are as at be because been
        before being both but by ca can cannot could did do does doing each else er even ever for from get go
        going gonna got had has have he her here him his hmm how i if in into is it its just kind know let
        like many may maybe me mean might mm more most much must my need no not of off oh ok okay on one only
        or other our out over please quite really right shall she should so some somebody something sort still
        such tell than that the their them then there these they thing things think this those to too uh um up
        us very want was way we well were what when where whether which while who whom whose why will with wo
        would yeah yes you your
        """,
    )
)


def keywords(text: str) -> set[str]:
    """Rough stems, so that "returns" meets "returned"."""
    words = _WORD.findall(_CLITIC.sub("", text.lower()))
    return {_stem(word) for word in words if word not in _FUNCTION_WORDS}


def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:_STEM_LETTERS] if word.isalpha() else word
