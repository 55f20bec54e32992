"""What a newcomer can try with one click, and the sentence by which a voice introduces itself."""

from speech.jobs.examples import VOICE

EXAMPLES = {  # by their button
    "A story": {
        "text": "# The Lighthouse\n\nNobody had lit the lamp for thirty years. [pause 800ms] "
        "So who, Mara wondered, was climbing the stairs?"
    },
    "Numbers": {
        "text": "Your train leaves at 9:45 on March 3rd. "
        "The ticket costs $42.50, which is 15% less than in 2019."
    },
    "Two speakers": {
        "text": "en_US-ljspeech-medium: Did you hear that?\n"
        "en_US-john-medium: Only the wind. [pause 500ms] I hope."
    },
    "A saved voice": {
        "text": "This voice was saved from a short recording. You can record your own in the Voices tab.",
        "sampleVoice": VOICE.title,
    },
}

# In the languages of Piper's suggested voices.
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
