"""The Voices tab: make a new voice, and hear, choose and look after all of them."""

from speech.jobs.examples import VOICE
from speech.library.reference import MAX_SECONDS
from ui.context import App
from ui.widget import Widget

# Each takes about 15 s. They have no numbers or names, which could be read in more than one way.
PASSAGES = {
    "en": "When the rain finally stopped, we walked down to the old bridge and watched the boats go by. "
    "Would you have guessed that such a quiet place could be so full of life? I enjoyed every minute, "
    "and I hope to go back soon.",
    "de": "Als der Regen endlich aufhörte, gingen wir zur alten Brücke und sahen den Booten zu. Hättest du "
    "gedacht, dass ein so ruhiger Ort so voller Leben sein kann? Ich möchte bald wieder dorthin.",
    "es": "Cuando por fin dejó de llover, bajamos al puente viejo a ver pasar los barcos. ¿Quién diría que "
    "un lugar tan tranquilo tiene tanta vida? Disfruté cada minuto y espero volver pronto.",
    "fr": "Quand la pluie a enfin cessé, nous sommes descendus au vieux pont pour regarder passer les "
    "bateaux. Qui aurait cru ce lieu si calme aussi plein de vie ? Nous y retournerons bientôt.",
}


def build(app: App) -> None:
    Widget("record", {"maxSeconds": 2 * MAX_SECONDS, "passages": PASSAGES, "sampleName": VOICE.title})
    kept = (
        "Only you can use it, and it is deleted after you leave." if app.public else "Kept on this machine."
    )
    Widget("voices", {"kept": kept})
