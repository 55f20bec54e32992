"""Turn-taking on the microphone's clock, with scripted parts."""

from threading import Event

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.engine import ModelSettings
from speech.errors import ModelError
from speech.events import Audio, Notice, Ready, Resolved, ResponseEnded, Said
from speech.jobs.talk import TalkRequest, _has_smart_turn, talk
from speech.models.options import ChatEndpoint
from speech.runtime.context import CALL_FRAME
from tests.support import scripted
from tests.support.browser import PATIENCE_SECONDS, wait_until
from tests.support.scripted import silence, speech
from tests.support.servers import chat_server, events

STORY = "A fox lived here. Every morning he walked down. He drank a lot."


@pytest.fixture
def call(engine, monkeypatch):
    """Gives the events, the agent's audio, the stored turns and the chat server's requests."""
    scripted.install(monkeypatch)

    def call(*parts, answer=STORY, **options):
        with chat_server(answer) as (url, requests):
            source, chat = Clip(np.concatenate(parts), 24000), ChatEndpoint(url, "any")
            stream = talk(engine, TalkRequest(source=source, chat=chat, **scripted.PARTS, **options))
            found = list(stream)
        pcm = np.concatenate([event.pcm for event in found if isinstance(event, Audio)])
        return found, pcm, [str(turn) for turn in stream.result().turns], requests

    return call


def said(found, speaker):
    return "".join(e.text for e in found if isinstance(e, Said) and e.speaker == speaker).strip()


@pytest.mark.parametrize(
    ("over", "patience", "wait"), [(None, 0.5, 0.88), (0.99, 0, 0.5), (0.01, 0.5, 1.6), (0.99, 2.5, 2.5)]
)
def test_the_answer_begins_after_the_wait(call, monkeypatch, over, patience, wait):
    asked = []

    async def smart_turn(context, parts):
        return lambda pcm: asked.append(len(pcm) / 16000) or over

    monkeypatch.setattr("speech.jobs.talk._has_smart_turn", lambda engine: over is not None)
    monkeypatch.setattr("speech.pipeline.cascade._smart_turn", smart_turn)
    _, pcm, _, _ = call(speech("Why?"), answer="So.", patience=patience)
    assert np.flatnonzero(pcm)[0] / 24000 - 1 == pytest.approx(wait, abs=0.1)
    assert asked == ([] if over is None else [pytest.approx(1.2, abs=0.04)])


def test_late_words_start_the_answer_with_no_frame_and_then_smart_turn_is_waited_for(engine, monkeypatch):
    scripted.install(monkeypatch)
    words, asked, verdict, transcribe = Event(), Event(), Event(), scripted.Ears.transcribe

    async def late_words(self, context, audio, options):
        await context.io(words.wait, PATIENCE_SECONDS)
        async for update in transcribe(self, context, audio, options):
            yield update

    def judge(pcm):
        asked.set()
        verdict.wait(PATIENCE_SECONDS)
        return 0.5

    async def smart_turn(context, parts):
        return judge

    def answers(pcm):
        """Frame by frame, so that none is dropped."""
        heard = False
        for frame in pcm.reshape(-1, CALL_FRAME):
            stream.send(frame)
            heard |= next(frames).any()
        return heard

    monkeypatch.setattr(scripted.Ears, "transcribe", late_words)
    monkeypatch.setattr("speech.jobs.talk._has_smart_turn", lambda engine: True)
    monkeypatch.setattr("speech.pipeline.cascade._smart_turn", smart_turn)
    with (
        chat_server("So.") as (url, requests),
        talk(engine, TalkRequest(chat=ChatEndpoint(url, "any"), **scripted.PARTS)) as stream,
    ):
        next(event for event in stream if isinstance(event, Ready))
        frames = (event.pcm for event in stream if isinstance(event, Audio))
        assert not answers(speech("Why?", 0.8)) and not answers(silence(1.2))
        assert not asked.is_set()
        words.set()
        wait_until(lambda: requests and asked.is_set())
        assert not answers(silence(2))
        verdict.set()
        wait_until(lambda: answers(silence(0.08)))
    assert len(requests) == 1


def test_a_broken_smart_turn_is_named_and_the_call_goes_on(call, engine, monkeypatch, tmp_path):
    monkeypatch.setattr("speech.jobs.talk._has_smart_turn", _has_smart_turn)
    monkeypatch.setitem(engine.settings.models, "turns", ModelSettings(tmp_path))
    engine.unload("turns")
    found, _, turns, _ = call(speech("Why?"), answer="So.")
    assert ["smart-turn-v3.2-cpu.onnx" in e.text for e in found if isinstance(e, Notice)] == [True]
    assert turns == ["user: Why?", "agent: So."]


def test_a_missing_smart_turn_is_fetched_once_and_not_waited_for(monkeypatch):
    class Engine:
        settings = type("Settings", (), {"of": lambda self, name: ModelSettings()})()
        download = (downloads := []).append

    monkeypatch.setattr("speech.hub.downloads.cached", lambda repo, files: None)
    engine = Engine()
    assert [_has_smart_turn(engine), _has_smart_turn(engine), engine.downloads] == [False, False, ["turns"]]


@pytest.mark.parametrize(("sound", "seconds"), [("Okay.", 0.4), ("", 0.3), ("Uh-huh, yeah.", 1.1)])
def test_a_backchannel_pauses_the_answer_which_takes_up_its_clause_again(call, sound, seconds):
    found, pcm, turns, requests = call(speech("Tell a story."), silence(3), speech(sound, seconds))
    assert not pcm[round(4.4 * 24000) : round((4.4 + seconds) * 24000)].any()
    assert said(found, "agent") == STORY
    assert turns[1:] == [f"agent: {STORY}", *([f"user: {sound}"] if sound else [])] and len(requests) == 1
    assert np.count_nonzero(pcm[round(4.4 * 24000) :]) == round(9 * scripted.WORD_SECONDS * 24000)


@pytest.mark.parametrize(("words", "seconds"), [("Tuesday.", 0.3), ("Yes.", 0.3), ("Was it a red one?", 2)])
def test_an_objection_ends_the_answer_and_only_what_was_heard_is_kept(call, words, seconds):
    found, _, turns, requests = call(speech("Tell a story."), silence(2.9), speech(words, seconds))
    heard = "A fox lived here. Every morning he"
    assert [message["content"] for message in requests[1]["messages"][2:]] == [heard, words]
    assert turns[1:3] == [f"agent: {heard}", f"user: {words}"]
    assert [e.status for e in found if isinstance(e, ResponseEnded)] == ["cancelled", "completed"]


def test_a_backchannel_does_not_wait_for_the_patience(call):
    _, pcm, turns, _ = call(speech("Tell a story."), silence(6), speech("Okay.", 0.4), patience=4)
    assert pcm[(8 * 24000) : round(8.2 * 24000)].all() and turns[1] == f"agent: {STORY}"


def test_okay_over_a_question_answers_it(call):
    answer = "Shall I book it? I can also wait a day or two."
    _, _, _, requests = call(speech("Book it."), silence(1.8), speech("Okay.", 0.4), answer=answer)
    assert requests[1]["messages"][-1]["content"] == "Okay."


@pytest.mark.parametrize(("words", "seconds"), [("Stop.", 0.3), ("Okay, that's enough, thank you.", 2)])
def test_stop_ends_the_answer_is_written_down_and_gets_no_reply(call, words, seconds):
    parts = speech("Tell a story."), silence(2.9), speech(words, seconds), silence(3), speech("Why?")
    _, pcm, turns, requests = call(*parts)
    assert not pcm[round(4.3 * 24000) : sum(map(len, parts))].any()
    assert turns[2:4] == [f"user: {words}", "user: Why?"]
    assert len(requests) == 2 and requests[1]["messages"][-1]["content"] == "Why?"


def test_an_answer_is_one_turn_without_markdown(call):
    _, _, turns, _ = call(speech("Tea?"), answer=events("**Yes.**\n- Boil *water*.\n", "- Wait."))
    assert turns == ["user: Tea?", "agent: Yes. Boil water. Wait."]


def test_a_failed_answer_does_not_end_a_recording(call, monkeypatch):
    speak = scripted.Voice.speak

    def fails_at_a_word(self, context, text, options):
        if "Oops" in text:
            raise UnicodeError
        return speak(self, context, text, options)

    monkeypatch.setattr(scripted.Voice, "speak", fails_at_a_word)
    answers = iter([(500, b"overloaded"), "Oops.", "Fine."])
    parts = [part for text in ("One?", "Two?", "Three?") for part in (speech(text), silence(2))]
    found, _, turns, _ = call(*parts, answer=lambda request: next(answers))
    assert [e.status for e in found if isinstance(e, ResponseEnded)] == ["failed", "failed", "completed"]
    assert turns[-1] == "agent: Fine." and Resolved("chat_server") in found


def test_the_agent_speaks_first_with_its_greeting(call):
    _, pcm, turns, (request,) = call(silence(2), speech("Fine."), answer="Good.", greeting="How are you?")
    assert pcm[:1920].all() and turns == ["agent: How are you?", "user: Fine.", "agent: Good."]
    assert [message["role"] for message in request["messages"]] == ["system", "user", "assistant", "user"]
    assert request["messages"][2] == {"role": "assistant", "content": "How are you?"}


def test_the_language_reaches_the_transcriber_the_chat_model_and_the_voice(call):
    _, _, _, (request,) = call(speech("Wie viele?"), answer="Ich habe 3 Katzen.", language="de-AT")
    text, options = scripted.spoken[-1]
    assert set(scripted.heard_in) == {"de"} and "German" in request["messages"][0]["content"]
    assert (text, options.voice) == ("Ich habe drei Katzen.", "de_DE-thorsten-medium")


def test_a_voice_of_another_language_is_warned_of_once(call):
    found, *_ = call(
        speech("Wie viele?"), answer="Drei. Oder vier.", language="de", voice="en_US-john-medium"
    )
    assert sum("does not speak 'de'" in getattr(event, "text", "") for event in found) == 1


def test_a_recording_fails_with_a_chat_server_that_fails_in_mid_answer(call):
    with pytest.raises(ModelError, match="failed: out of tokens"):
        call(speech("Why?"), answer=events("Well. It", {"error": {"message": "out of tokens"}}))
