"""What a voice says to introduce itself, so that a user can choose by ear."""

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
