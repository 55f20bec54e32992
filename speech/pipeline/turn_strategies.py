"""The rules of turn-taking: how long a pause ends a turn, and what the user's words do to an answer."""

import re

from speech.text.language import is_english_word

# Seconds of pause. Smart Turn is only a hint, so even a sure end waits half a second.
SHORT_WAIT = 0.5
USUAL_WAIT = 0.88  # a pause of 0.6 s measures up to 0.83 with the faint ends of the words around it
LONG_WAIT = 1.6
ANALYZE_AFTER = 0.2  # Smart Turn hears this much of the pause
RESUME_AFTER = 0.2  # a backchannel is over, whatever the patience
SURELY_OVER, SURELY_NOT_OVER = 0.9, 0.1
# Seconds of speech
MAX_NOISE_SECONDS = 0.5
MAX_GRUNT_SECONDS = 0.8
MAX_BACKCHANNEL_SECONDS = 1.5

_UNFINISHED = re.compile(
    r"(?:[,:;-]|\.\.\.|…|\b(?:a|an|the|and|or|but|because|of|to|my|your|if|um|uh|er)\.?|\w)$", re.IGNORECASE
)
_WORD = re.compile(r"[\w']+")
_SOUND = r"[uaoe]+h*m*|h?m+h?m*|[au]?h[aeu]h?|ahem|coughs?|er"
_AGREEMENT = r"ok(?:ay)?|yeah|yep|right|all right|alright|sure|ja|oui|d'accord|sí|vale"
_INTEREST = r"i see|got it|wow|cool|nice|great|genau|ach so"
_STOP = (
    r"stop(?: (?:it|that|there|talking|speaking))?|(?:be|keep) (?:quiet|silent)|quiet|silence|shut up|s+h+"
    r"|hush|(?:that's|that is|i've heard) enough|enough(?: of that| already)?|that'll do|that will do|no more"
    r"|never ?mind|forget it|wait|hold on|hang on|pause|(?:give me )?(?:a|one) (?:moment|second|minute|sec)"
    r"|stopp|halt|hör auf|sei (?:still|ruhig)|ruhe|(?:das|es) reicht|genug|warte|moment"
    r"|arrêtez?|tais toi|taisez vous|ça suffit|assez|attend(?:s|ez)|para|pare|basta|cállate|silencio|espera"
    r"|chega|fermati|aspetta|стоп|хватит|замолчи|подожди|停+(?:止|下|一下)?|别说了|够了|等等|やめて|ストップ"
)
_AROUND_STOP = (
    rf"{_SOUND}|{_AGREEMENT}|yes|no|please|just|now|hey|sorry|thanks|thank you|(?:can|could|would|will) you"
    r"|you can|for (?:a (?:moment|second|minute|sec)|now)|bitte|danke|nein|merci|por favor|ya|пожалуйста"
)
_STOP_COMMAND = re.compile(rf"(?:(?:{_AROUND_STOP}) )*(?:{_STOP}) (?:(?:{_STOP}|{_AROUND_STOP}) )*")
_BACKCHANNEL = re.compile(rf"(?:(?:{_SOUND}|{_INTEREST}|{_AGREEMENT}) )*")
_BACKCHANNEL_AFTER_QUESTION = re.compile(rf"(?:(?:{_SOUND}|{_INTEREST}) )*")
_NOISE = ("you ", "thank you ", "thanks ")  # Whisper's words for a cough
MAX_PHRASE_WORDS = 10  # more words are neither a stop command nor a backchannel


def end_of_turn_pause(transcript: str, over: float | None = None) -> float:
    """The seconds of pause that end a turn with these words. `over` is Smart Turn's probability."""
    if _UNFINISHED.search(transcript.strip()) or (over is not None and over < SURELY_NOT_OVER):
        return LONG_WAIT
    return SHORT_WAIT if over is not None and over > SURELY_OVER else USUAL_WAIT


def is_stop_command(transcript: str) -> bool:
    """The words only ask the agent to be quiet, unlike "stop my order"."""
    return _is_only(_STOP_COMMAND, transcript)


def is_backchannel(transcript: str, spoken_seconds: float, *, after_question: bool = False) -> bool:
    """The user only shows that they are listening. After a question, "okay" is an answer instead."""
    if spoken_seconds < MAX_NOISE_SECONDS and _words(transcript) in _NOISE:
        return True
    return _is_only(_BACKCHANNEL_AFTER_QUESTION if after_question else _BACKCHANNEL, transcript)


def is_garbled_grunt(transcript: str, spoken_seconds: float) -> bool:
    """A brief sound in English speech that came out as no word, as Whisper's "Maha" for "uh-huh". Blocks."""
    if spoken_seconds >= MAX_GRUNT_SECONDS or is_stop_command(transcript):
        return False
    return not any(word.isdigit() or is_english_word(word) for word in _words(transcript).split())


def _is_only(phrases: re.Pattern[str], transcript: str) -> bool:
    words = _words(transcript)
    return words.count(" ") <= MAX_PHRASE_WORDS and bool(phrases.fullmatch(words))


def _words(transcript: str) -> str:
    """In lower case, each followed by one space."""
    return "".join(f"{word} " for word in _WORD.findall(transcript.lower().replace("’", "'")))
