from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from speech.audio.clip import Clip
from speech.library.visitors import Guests, Visitor
from speech.paths import home
from tests.server.api import stand_ins
from tests.server.api.conftest import SENTENCE, Server, says, served, wav


def test_a_voice_is_added_used_replaced_and_deleted(server, say):
    name, clip = "../<Zoë>/声", say(SENTENCE)
    added = server.openai.audio.voices.create(name=name, consent="given", audio_sample=wav(clip))
    assert (added.id, added.object) == (name, "audio.voice")
    assert says(Visitor(home()).voices.get(name).transcript, SENTENCE)

    refused = server.add_voice(name.upper(), clip, ref_text="Second.")
    assert (refused.status_code, refused.headers["x-should-retry"]) == (409, "false")
    assert says(Visitor(home()).voices.get(name).transcript, SENTENCE)

    assert server.add_voice(name.upper(), clip, ref_text="Second.", overwrite=True).json()["success"]
    assert server.http.get("/v1/audio/voices?model=tone").json()["voices"] == ["high", name.upper()]
    server.openai.audio.speech.create(model="tone", voice={"id": added.id}, input="Hi.")
    assert stand_ins.requests[-1].voice.transcript == "Second."

    path = "/v1/audio/voices/" + name.replace("/", "%2F")
    assert [server.http.delete(path).status_code for _ in range(2)] == [200, 404]
    assert server.voices() == []


def test_a_preset_names_its_model(server):
    assert {"en_US-john-medium", "high"} <= {*server.http.get("/v1/audio/voices").json()["voices"]}
    assert server.speak(model="tts-1", voice="high").headers["x-model"] == "tone"


@pytest.mark.parametrize(
    ("seconds", "fields", "cause"), [(1, {}, "at least 1.5 s"), (9, {"consent": ""}, "consent")]
)
def test_a_refused_upload_leaves_the_old_voice(server, say, seconds, fields, cause):
    clip = say(SENTENCE)
    server.add_voice("Ada", clip).raise_for_status()
    reply = server.add_voice(
        "Ada", Clip(clip.pcm[: seconds * clip.sample_rate], clip.sample_rate), overwrite=True, **fields
    )
    assert reply.status_code == 400
    assert cause in reply.json()["error"]["message"]
    assert server.voices() == ["Ada"]


def test_of_replacements_at_once_one_wins_and_nothing_else_is_left(server, say):
    clip = say(SENTENCE)
    with ThreadPoolExecutor(6) as pool:
        replies = list(
            pool.map(
                lambda number: server.add_voice("Ada", clip, ref_text=str(number), overwrite=True), range(6)
            )
        )
    assert [reply.json()["id"] for reply in replies] == ["Ada"] * 6
    assert server.voices() == ["Ada"]
    assert len([path for path in (home() / "voices").iterdir() if path.is_dir()]) == 1


def test_public_visitors_see_only_their_own_voices(engine, server, say):
    server.add_voice("Owner", say(SENTENCE)).raise_for_status()
    with closing(Guests()) as guests, served(engine, key=None, guests=guests) as first:
        second = Server(first.url, key=None)
        first.add_voice("Ada", say(SENTENCE)).raise_for_status()
        assert (first.voices(), second.voices()) == (["Ada"], [])
        assert first.speak(model="tone", voice="Ada").status_code == 200
        for name in ("Ada", "Owner"):
            assert second.speak(model="tone", voice=name).status_code == 400
            assert second.http.delete(f"/v1/audio/voices/{name}").status_code == 404
