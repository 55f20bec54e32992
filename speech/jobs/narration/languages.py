"""What a voice cannot speak or read, and which voice can."""

from collections.abc import Iterator, Sequence

import regex

from speech.models.catalogue import specs
from speech.models.options import SpeakOptions, Voice
from speech.models.spec import ModelSpec
from speech.text.language import UNKNOWN, detect_language, language_code

_SAMPLE_PIECES = 50
_SCRIPTS = {  # the languages of each script but Latin, which every voice reads after a fashion
    script: languages.split()
    for script, languages in {
        "Cyrillic": "ru uk bg sr mk be kk ky mn tg tt ba", "Greek": "el", "Arabic": "ar fa ur ps ug ku",
        "Hebrew": "he", "Devanagari": "hi mr ne sa", "Han": "zh ja ko", "Hiragana": "ja", "Katakana": "ja",
        "Hangul": "ko", "Thai": "th", "Lao": "lo", "Khmer": "km", "Myanmar": "my", "Georgian": "ka",
        "Armenian": "hy", "Bengali": "bn as", "Tamil": "ta", "Telugu": "te", "Malayalam": "ml",
        "Kannada": "kn", "Gujarati": "gu", "Gurmukhi": "pa", "Sinhala": "si", "Ethiopic": "am",
    }.items()
}  # fmt: skip
# A Greek letter by itself is a symbol, and is rightly read by its name.
_WORDS = {name: rf"\p{{{name}}}[\p{{{name}}}\p{{M}}ー]{'+' if name == 'Greek' else '*'}" for name in _SCRIPTS}
_KANJI = regex.compile(r"\p{Han}")


def voice_language(spec: ModelSpec, voice: Voice) -> str | None:
    """The one language of a voice that has only one."""
    return spec.voices.language_of(voice if isinstance(voice, str) else next(iter(spec.presets), ""))


def unreadable(spec: ModelSpec, voice: Voice) -> regex.Pattern[str]:
    """Matches each word in a script that the voice lacks, in a group that has the script's name."""
    own = voice_language(spec, voice)
    spoken = {own} if own else spec.languages
    lacking = [name for name, languages in _SCRIPTS.items() if spoken and spoken.isdisjoint(languages)]
    words = "|".join(f"(?P<{name}>{_WORDS[name]})" for name in lacking) or "(*FAIL)"
    return regex.compile(rf"(?=[^\x00-\u036f])(?:{words})")


def language_warnings(
    spec: ModelSpec, voice: Voice, texts: Sequence[str], options: SpeakOptions
) -> Iterator[str]:
    chosen, leaves_out = options.language, spec.phonemizes and not options.raw
    sample, pattern = " ".join(texts[:_SAMPLE_PIECES]), unreadable(spec, voice)
    language = language_code(chosen) if chosen else detect_language(sample, voice_language(spec, voice))
    name = voice if isinstance(voice, str) else next(iter(spec.presets), "")
    examples: dict[str, str] = {}
    for word in (word for text in texts for word in pattern.finditer(text)):
        examples.setdefault(str(word.lastgroup), word[0][:20])
    lacking = {
        language if language in _SCRIPTS[script] else _SCRIPTS[script][0]: word
        for script, word in examples.items()
    }
    for code, word in lacking.items():
        who = f"The voice {name}" if spec.phonemizes else spec.title
        outcome = ", and leaves such words out" if leaves_out else ""
        yield f"{who} cannot read the script of {word!r}{outcome}. Try {_able(spec, code)}."
    if not language or language == UNKNOWN or language in lacking:
        return
    if (own := voice_language(spec, voice)) and own != language:
        advice = _able(spec, language)
        yield f"The voice {name} does not speak {language!r} and will mispronounce it. Try {advice}."
    elif spec.languages and language not in spec.languages:
        advice = _able(spec, language)
        yield f"{spec.title} does not speak {language!r} and will mispronounce it. Try {advice}."
    elif spec.misreads_kanji and language == "ja" and _KANJI.search(sample):
        yield f"{spec.title} may read Japanese kanji as Chinese. Use VoxCPM2, or write the text in kana."


def _able(spec: ModelSpec, language: str | None) -> str:
    """A preset for the language, of this model if it has one, or else another model."""
    for other in sorted(specs("speak"), key=lambda other: (other is not spec, other.large != spec.large)):
        if preset := other.voices.speaking(language):
            return f"the voice {preset.label} ({preset.name})"
        if language in other.languages:
            return f"the model {other.name}"
    return f"a Piper voice for {language!r}, if one is published"
