"""A voice introduces itself, so that a user can choose by ear."""

from dataclasses import replace

from speech.engine import Engine, Stream
from speech.jobs.request import Caller
from speech.jobs.speak import SpeakRequest, speak
from speech.models.catalogue import model_of_preset

# In the languages of the listed presets.
GREETINGS = {
    "en": "Hello! This is how I sound when I read to you.",
    "ar": "مرحبا! هذا هو صوتي.",
    "ca": "Hola! Aquesta és la meva veu.",
    "cs": "Dobrý den! Takhle zní můj hlas.",
    "da": "Hej! Sådan lyder min stemme.",
    "de": "Guten Tag! So klingt meine Stimme.",
    "el": "Γεια σας! Αυτή είναι η φωνή μου.",
    "es": "¡Hola! Así suena mi voz.",
    "fa": "سلام! این صدای من است.",
    "fi": "Hei! Tältä ääneni kuulostaa.",
    "fr": "Bonjour ! Voici ma voix.",
    "hi": "नमस्ते! यह मेरी आवाज़ है।",
    "hu": "Jó napot! Ez az én hangom.",
    "it": "Buongiorno! Questa è la mia voce.",
    "nl": "Hallo! Zo klinkt mijn stem.",
    "no": "Hei! Slik høres stemmen min ut.",
    "pl": "Dzień dobry! Tak brzmi mój głos.",
    "pt": "Olá! Esta é a minha voz.",
    "ro": "Bună ziua! Aceasta este vocea mea.",
    "ru": "Здравствуйте! Так звучит мой голос.",
    "sk": "Dobrý deň! Takto znie môj hlas.",
    "sv": "Hej! Så här låter min röst.",
    "tr": "Merhaba! Bu benim sesim.",
    "uk": "Добрий день! Так звучить мій голос.",
    "vi": "Xin chào! Đây là giọng của tôi.",
    "zh": "你好！这是我的声音。",
}
COUNTING = "1, 2, 3, 4, 5."  # which a voice of any other language reads in its own


def greet(engine: Engine, voice: str, text: str | None, model: str, caller: Caller) -> Stream:
    """The voice says `text`, or a greeting in its language. Nothing is kept in the history."""
    spec = model_of_preset(voice, "speak")
    language = spec.voices.language_of(voice) if spec else None
    text = text or GREETINGS.get(language or "en", COUNTING)
    request = SpeakRequest(text=text, voice=voice, model=model, language=language)
    return speak(engine, request, replace(caller, keeps=False))
