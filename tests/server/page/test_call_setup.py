"""What the Talk tab asks before a call."""

import pytest

from speech.library.visitors import owner
from speech.notes import Note
from speech.server.page.routes import PREFIX
from tests.server.page.conftest import until
from tests.server.page.test_socket import audio_of

JOHN = "en_US-john-medium"


@pytest.fixture
def post(site):
    return lambda route="", **body: site.http.post(f"{PREFIX}/call-setup{route}", json=body)


@pytest.mark.parametrize(
    ("settings", "chosen_in", "voice", "warning"),
    [
        ({"model": "cascade"}, "", JOHN, ""),
        ({"model": "personaplex"}, "", "NATM1", "another model"),
        ({"model": "cascade", "language": "de"}, "", "de_DE-thorsten-medium", "this language"),
        ({"model": "cascade", "language": "de"}, "de", JOHN, ""),
    ],
)
def test_the_latest_voice_that_can_be_used_speaks(post, settings, chosen_in, voice, warning):
    preferences = [{"voice": name, "language": chosen_in} for name in (JOHN, "NATM1")]
    setup = post(preferences=preferences, **settings).json()
    assert setup["voice"] == voice and warning in setup["voiceWarning"]
    assert bool(warning) == bool(setup["voiceWarning"])


def test_the_default_voice_has_a_sample_that_is_not_kept(site):
    with site.connect("hear_call_voice", {"model": "cascade", "voice": ""}) as socket:
        assert len(audio_of(until(socket, "done"))) > 24_000
    assert not owner().history.list()


def test_a_persona_is_replaced_only_when_that_is_asked_for(post):
    answers = [post("/personas", name="Ada", persona=text).json()["saved"] for text in ("One.", "Two.")]
    assert answers == [True, False] and owner().personas.find("Ada").instructions == "One."
    assert post("/personas", name="Ada", persona="Two.", overwrite=True).json()["saved"]


def test_notes_stay_while_a_persona_has_them_and_a_path_is_no_note(post):
    note = owner().notes.add(Note("faq.md", "We open at nine."))
    post("/personas", name="Shop", notes=[note])
    assert "“Shop”" in post("/notes/remove", id=note).json()["detail"]
    post("/personas/remove", name="Shop")
    assert post("/notes/remove", id=note).is_success and not owner().notes.list()
    assert post("/notes/remove", id="../chat-server").status_code == 400
    assert post("/notes", path=__file__, name="a.txt").status_code == 400
