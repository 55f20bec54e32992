"""The requests of Open WebUI's `routers/audio.py`, and the fields that it reads."""

from speech.server.api.open_webui import PREFIX
from tests.server.api import stand_ins
from tests.server.api.conftest import SENTENCE, Server, says


def listed(server, what):
    found = server.http.get(f"{PREFIX}/audio/{what}").raise_for_status().json()[what]
    return {each["id"]: each["name"] for each in found}


def test_what_is_listed_can_be_spoken_and_transcribed(server, say):
    server.add_voice("Zoë", say(SENTENCE)).raise_for_status()
    models, voices = listed(server, "models"), listed(server, "voices")
    assert next(iter(models.items())) == ("piper", "Piper") and "whisper" not in models
    assert voices["Zoë"] == "Zoë" and voices["en_US-john-medium"] == "en_US-john-medium (piper)"

    def speak(model, voice):
        body = {"model": model, "voice": voice, "input": "Good morning."}
        return server.http.post(f"{PREFIX}/audio/speech", json=body).raise_for_status()

    speak("tone", "Zoë")
    assert stand_ins.requests[-1].voice.transcript == SENTENCE
    speech = speak("piper", next(iter(voices)))
    assert speech.headers["content-type"] == "audio/mpeg"  # it keeps the reply as an .mp3 file
    form = {"files": {"file": ("a.mp3", speech.content)}, "data": {"model": "whisper-1"}}
    assert says(server.http.post(f"{PREFIX}/audio/transcriptions", **form).json()["text"], "Good morning.")


def test_the_lists_need_the_key_too(server):
    assert Server(server.url, key=None).http.get(f"{PREFIX}/audio/voices").status_code == 401
