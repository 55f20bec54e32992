"""The rules of turn-taking: how long a pause ends a turn, and which sounds end an answer."""

import re

# Seconds of pause. Smart Turn is only a hint, so even a sure end waits half a second.
SHORT_WAIT = 0.5
USUAL_WAIT = 0.88  # a pause of 0.6 s measures up to 0.83 with the faint ends of the words around it
LONG_WAIT = 1.6
ANALYZE_AFTER = 0.2  # Smart Turn hears this much of the pause
SURELY_OVER, SURELY_NOT_OVER = 0.9, 0.1
# Seconds of speech. In meetings, 71% of the remarks that a speaker talks through are under the first.
MAX_REMARK_SECONDS = 0.8
MAX_BACKCHANNEL_SECONDS = 1.5

_UNFINISHED = re.compile(
    r"(?:[,:;-]|\.\.\.|…|\b(?:a|an|the|and|or|but|because|of|to|my|your|if|um|uh|er)\.?|\w)$", re.IGNORECASE
)
_OBJECTION = re.compile(
    r"\b(?:stop|wait|no|what|sorry|hold on|hang on|enough|quiet|shut up|pardon|why|how|who|where|when|which"
    r"|stopp|halt|warte|moment|nein|warum|wie|arrête|attends|non|quoi|pourquoi|para|espera|qué|basta|não"
    r"|стоп|нет)\b|\bwas\?|停|等",
    re.IGNORECASE,
)
_BACKCHANNELS = re.compile(
    r"(?:\W*\b(?:[uaoe]+h*m*|h?m+h?m*|[au]?h[aeu]h?|ok(?:ay)?|yeah|yes|yep|right|all right|alright|sure|i see"
    r"|got it|wow|cool|ahem|coughs?|ja|genau|ach so|oui|d'accord|sí|vale)\b)*\W*",
    re.IGNORECASE,
)


def end_of_turn_pause(transcript: str, over: float | None = None) -> float:
    """The seconds of pause that end a turn with these words. `over` is Smart Turn's probability."""
    if _UNFINISHED.search(transcript.strip()) or (over is not None and over < SURELY_NOT_OVER):
        return LONG_WAIT
    return SHORT_WAIT if over is not None and over > SURELY_OVER else USUAL_WAIT


def is_backchannel(transcript: str) -> bool:
    """Only sounds such as "uh-huh" and "okay", or no words at all."""
    return bool(_BACKCHANNELS.fullmatch(transcript))


def is_remark(transcript: str, spoken_seconds: float) -> bool:
    """Whether an answer goes on after this. Whisper garbles short sounds, so their length counts first."""
    if is_backchannel(transcript):
        return True
    is_question = transcript.endswith("?") and len(transcript.split()) > 1
    return spoken_seconds < MAX_REMARK_SECONDS and not is_question and not _OBJECTION.search(transcript)
