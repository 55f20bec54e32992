"""Conversations on /v1/realtime through the `openai` package, whose types check every event."""

import base64
import json
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed

from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.errors import InputError
from speech.events import Audio, Said
from speech.library import chat_server as store
from speech.library.visitors import owner
from speech.server.api.realtime.buffer import AudioFormat
from speech.server.api.realtime.duplex import DuplexTurns
from tests.audio.media import sweep
from tests.models.personaplex.support import open_engine
from tests.server.api.conftest import PATIENCE_SECONDS, SENTENCE, says, send, served, until
from tests.server.api.test_realtime import APPEND, encoded, of_type, tone
from tests.support import scripted
from tests.support.scripted import WORD_SECONDS, silence, speech
from tests.support.servers import chat_server, function_call

EVENT = TypeAdapter(RealtimeServerEvent)
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}
BY_HAND = {"input": {"turn_detection": None}}


class Call:
    def __init__(self, connection):
        self.connection, self.events, self.requests = connection, [], []

    def send(self, kind, **fields):
        self.connection.send({"type": kind, **fields})
        return self

    def update(self, **session):
        return self.send("session.update", session={"type": "realtime", **session})

    def hear(self, *parts):
        return self.send(APPEND, audio=encoded(np.concatenate(parts)))

    def add(self, **item):
        return self.send("conversation.item.create", item=item)

    def write(self, text, **fields):
        return self.add(type="message", role="user", content=[{"type": "input_text", "text": text}], **fields)

    def until(self, ending):
        while True:
            self.events.append(event := json.loads(self.connection.recv_bytes()))
            EVENT.validate_python(event)
            if event["type"].endswith(ending):
                return event
            assert event["type"] != "error", event

    def respond(self, **response):
        return self.send("response.create", response=response).until("response.done")["response"]

    def refusal(self):
        return self.until("error")["error"]

    @property
    def audio(self):
        return b"".join(base64.b64decode(event["delta"]) for event in of_type(self.events, "audio.delta"))

    @property
    def asked(self):
        return [message["content"] for message in self.requests[-1]["messages"][1:]]


@contextmanager
def calling(server, model="gpt-realtime"):
    with server.openai.realtime.connect(model=model, websocket_connection_options={"proxy": None}) as link:
        (watchdog := threading.Timer(PATIENCE_SECONDS, link.close)).start()
        try:
            yield Call(link)
        finally:
            watchdog.cancel()


@pytest.fixture
def call(server, monkeypatch):
    """With scripted parts, which a saved persona chooses."""
    scripted.install(monkeypatch)
    with ExitStack() as stack:

        def call(answer="aaa bbb ccc ddd", persona=None, **session):
            url, requests = stack.enter_context(chat_server(answer))
            store.save(store.endpoint(url, "any", None))
            owner().personas.save("Ada", "You tutor.", scripted.PARTS | (persona or {}))
            live = stack.enter_context(calling(server)).update(instructions="Ada", **session)
            live.requests = requests
            live.until("session.updated")
            return live

        yield call
    server.wait_until_idle()


def test_a_spoken_turn_gets_the_whole_sequence_and_is_committed_once(call):
    live = call(audio={"output": {"voice": "marin"}}).hear(silence(1), speech("Why?"), silence(2))
    (item,) = live.until("response.done")["response"]["output"]
    kinds = [event["type"].removeprefix("conversation.").removeprefix("response.") for event in live.events]
    assert " ".join(kind for at, kind in enumerate(kinds) if kind not in kinds[:at] or "item." in kind) == (
        "session.created session.updated input_audio_buffer.speech_started input_audio_buffer.speech_stopped "
        "input_audio_buffer.committed item.added item.done item.input_audio_transcription.delta "
        "item.input_audio_transcription.completed created output_item.added item.added content_part.added "
        "output_audio_transcript.delta output_audio.delta output_audio.done output_audio_transcript.done "
        "content_part.done output_item.done item.done done"
    )
    assert live.events[2]["audio_start_ms"] == pytest.approx(1000, abs=70)
    assert of_type(live.events, "completed")[0]["transcript"] == "Why?"
    words = "".join(event["delta"] for event in of_type(live.events, "transcript.delta"))
    assert item["content"] == [{"type": "output_audio", "transcript": words}] and words == "aaa bbb ccc ddd"
    assert len(live.audio) == 2 * round(4 * WORD_SECONDS * 24_000)
    assert live.requests[0]["messages"][0]["content"].startswith("You tutor.")
    refusal = live.send("input_audio_buffer.commit", event_id="mine").refusal()
    assert (refusal["code"], refusal["event_id"]) == ("input_audio_buffer_commit_empty", "mine")


@pytest.mark.parametrize("law", ["audio/pcmu", "audio/pcma"])
@pytest.mark.parametrize(
    "detection", [None, {"type": "server_vad"}], ids=["no detection", "before the pause"]
)
def test_turns_by_hand_in_g711(call, law, detection):
    wire, given = AudioFormat(type=law), {"format": {"type": law}}
    live = call(audio={"input": given | {"turn_detection": detection}, "output": given})
    for text, then in (("Wrong.", "clear"), ("Right.", "commit")):
        live.send(APPEND, audio=base64.b64encode(wire.encode(speech(text)[::3])).decode())
        live.send(f"input_audio_buffer.{then}")
    assert live.respond()["status"] == "completed" and live.asked == ["Right."]
    assert len(of_type(live.events, "cleared")) == len(of_type(live.events, "committed")) == 1
    heard = wire.decode(live.audio)
    assert len(heard) == round(4 * WORD_SECONDS * 8000) and np.median(heard) == pytest.approx(0.5, abs=0.02)


def test_a_partial_update_keeps_the_rest_and_a_bad_one_changes_nothing(call):
    turns = {"type": "server_vad", "silence_duration_ms": 900, "create_response": False}
    voice = {"voice": "en_US-john-medium"}
    live = call(tools=[WEATHER], audio={"input": {"turn_detection": turns}, "output": voice})
    for bad, cause in [
        ({"audio": {"output": {"voice": "en_US-unlisted-high"}}}, "No voice"),
        ({"audio": {"input": {"transcription": {"language": "Klingon"}}}}, "language code"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"tools": [{"type": "mcp", "server_label": "x"}]}, "tools.0"),
        ({"model": "personaplex"}, "cannot change"),
    ]:
        assert cause in live.update(**bad).refusal()["message"]
    live.update(instructions="Be brief.").update(audio={"input": {"turn_detection": {"threshold": 0.6}}})
    live.until("session.updated")
    session = live.until("session.updated")["session"]
    assert turns.items() < session["audio"]["input"]["turn_detection"].items()
    assert (session["tools"], session["instructions"], session["model"]) == (
        [WEATHER],
        "Be brief.",
        "cascade",
    )
    live.hear(speech("One."), silence(2), speech("Two."), silence(2)).respond()
    (request,) = live.requests
    assert request["messages"][0]["content"].startswith("Be brief.") and live.asked == ["One. Two."]
    assert scripted.spoken[-1][1].voice == "en_US-john-medium"


def test_text_in_and_out_with_items_retrieved_and_deleted(call):
    live = call(output_modalities=["text"]).write("One.", id="one").write("Two.")
    assert live.send("conversation.item.retrieve", item_id="one").until("retrieved")["item"]["role"] == "user"
    live.send("conversation.item.delete", item_id="one").until("deleted")
    done = live.respond(instructions="Rhyme.", metadata={"a": "b"})
    assert done["output"][0]["content"] == [{"type": "output_text", "text": "aaa bbb ccc ddd"}]
    assert [message["content"] for message in live.requests[0]["messages"]] == ["Rhyme.", "Two."]
    assert done["metadata"] == {"a": "b"} and of_type(live.events, "output_text.delta") and not live.audio
    assert live.write("Aloud.").respond(output_modalities=["audio"])["metadata"] is None and live.audio
    for kind, fields, code in [
        ("conversation.item.retrieve", {"item_id": "one"}, "item_retrieve_invalid_item_id"),
        ("conversation.item.delete", {"item_id": "one"}, "item_delete_invalid_item_id"),
        (
            "conversation.item.truncate",
            {"item_id": done["id"], "audio_end_ms": 1},
            "unsupported_content_type",
        ),
        ("conversation.item.create", {"item": {"type": "message"}}, "input"),
        ("response.create", {"response": {"conversation": "none"}}, "input"),
        ("response.cancel", {}, "response_cancel_not_active"),
        ("session.update", {"session": 5}, "invalid_event"),
        ("output_audio_buffer.clear", {}, "unknown_event"),
    ]:
        live.connection.send_raw(json.dumps({"type": kind, **fields}))
        assert live.refusal()["code"] == code


def test_long_instructions_and_results_are_passed_on_under_a_short_call_id(call):
    own_id, rules, result = "chatcmpl-tool-" + "f" * 32, "Keep this rule. " * 5000, "rain " * 20_000
    answers = iter([function_call("weather", {}, own_id), "Wet."])
    live = call(lambda request: next(answers), tools=[WEATHER]).update(instructions=rules).write("Well?")
    (made,) = live.respond()["output"]
    assert len(made["call_id"]) <= 32
    live.add(type="function_call_output", call_id=made["call_id"], output=result).respond()
    system, *_, last = live.requests[-1]["messages"]
    assert system["content"].startswith(rules.strip())
    assert (last["tool_call_id"], last["content"]) == (own_id, result)


def test_an_item_takes_the_place_that_the_client_names_while_others_are_pending(call):
    live = call(audio=BY_HAND).hear(speech("One.")).send("input_audio_buffer.commit")
    added = live.until("item.added")["item"]
    assert added["content"] == [{"type": "input_audio", "transcript": None}]
    answer = live.respond()["id"]
    retrieved = live.send("conversation.item.retrieve", item_id=added["id"]).until("retrieved")
    assert retrieved["item"]["content"][0]["transcript"] == "One."

    def create(item_id, text, previous):
        item = {
            "id": item_id,
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": text}],
        }
        return live.send("conversation.item.create", item=item, previous_item_id=previous)

    live.events.clear()
    live.send("conversation.item.delete", item_id=added["id"])
    create(added["id"], "Uno.", "root")
    create("three", "Three.", answer)
    create("two", "Two.", added["id"]).respond()
    assert live.asked == ["Uno. Two.", "aaa bbb ccc ddd", "Three."]
    places = [event["previous_item_id"] for event in of_type(live.events, "conversation.item.added")]
    assert places == [None, answer, added["id"], "three"]
    assert create("four", "Four.", "nothing").refusal()["param"] == "previous_item_id"
    assert create("two", "Two.", None).refusal()["code"] == "item_create_duplicate_item_id"


def test_nulls_mean_defaults_and_speed_tokens_and_hints_take_effect(call, monkeypatch):
    turns = {"type": "server_vad", "create_response": None, "threshold": None}
    heard = {"turn_detection": turns, "transcription": {"languages": ["de"], "keywords": ["Zoë"]}}
    live = call(audio={"input": heard, "output": {"speed": 1.5, "format": None}}, max_output_tokens=3)
    hints, transcribe = [], scripted.Ears.transcribe
    monkeypatch.setattr(
        scripted.Ears, "transcribe", lambda *given: hints.append(given[-1]) or transcribe(*given)
    )
    first = live.hear(speech("Warum?"), silence(2)).until("response.done")["response"]
    assert (hints[-1].language, hints[-1].vocabulary) == ("de", "Zoë") and scripted.spoken[-1][1].speed == 1.5
    second = live.write("Mehr.").respond(max_output_tokens="inf")
    spoken = [response["output"][0]["content"][0]["transcript"] for response in (first, second)]
    assert spoken == ["aaa bbb ccc", "aaa bbb ccc ddd"]
    for named in ({}, {"response_id": "other"}):
        assert live.send("response.cancel", **named).refusal()["message"].startswith("Cancellation failed")


def test_truncating_leaves_what_was_heard(call):
    live = call().write("Go.")
    item = live.respond()["output"][0]["id"]
    live.send("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=640)
    retrieved = live.send("conversation.item.retrieve", item_id=item).until("retrieved")
    assert live.events[-2]["type"] == "conversation.item.truncated"
    assert retrieved["item"]["content"][0]["transcript"] == "aaa bbb"
    live.write("Again.").respond()
    assert live.asked == ["Go.", "aaa bbb", "Again."]


@pytest.mark.parametrize("reason", ["client_cancelled", "turn_detected"])
def test_a_response_is_cancelled_by_the_client_or_by_speech(call, reason):
    released = threading.Event()
    live = call(lambda request: released.wait(20) and "Late.").write("Go.").send("response.create")
    assert live.send("response.create").refusal()["code"] == "conversation_already_has_active_response"
    live.send("response.cancel") if reason == "client_cancelled" else live.hear(speech("Stop."))
    done = live.until("response.done")["response"]
    released.set()
    assert (done["status"], done["status_details"]["reason"]) == ("cancelled", reason)


def test_function_calls_pass_through_and_a_failure_ends_only_its_response(call):
    answers = iter([function_call("weather", {"city": "Oslo"}), (500, b"overloaded"), "It rains."])
    live = call(lambda request: next(answers), tools=[WEATHER])
    live.add(type="function_call", call_id="old", name="weather", arguments="{}")
    live.add(type="function_call_output", call_id="old", output="sun").write("And now?")
    (made,) = live.respond(tool_choice={"type": "function", "name": "weather"})["output"]
    assert (made["name"], json.loads(made["arguments"])) == ("weather", {"city": "Oslo"})
    assert of_type(live.events, "arguments.done")[0]["call_id"] == made["call_id"]
    assert live.requests[0]["tool_choice"]["function"]["name"] == "weather"
    assert live.requests[0]["tools"][0]["function"] == {"name": "weather", "parameters": {"type": "object"}}
    live.add(type="function_call_output", call_id=made["call_id"], output="rain")
    assert "overloaded" in live.respond()["status_details"]["error"]["message"]
    assert live.respond()["output"][0]["content"][0]["transcript"] == "It rains."
    assert live.asked == ["Hello.", "", "sun", "One moment.", "And now?", "", "rain"]


def test_a_persona_greets_once_in_the_sessions_format(call):
    live = call(persona={"greeting": "Good day."}, audio={"output": {"format": {"type": "audio/pcmu"}}})
    assert live.until("response.done")["response"]["output"][0]["content"][0]["transcript"] == "Good day."
    assert len(live.audio) == round(2 * WORD_SECONDS * 8000)
    live.update(tool_choice="none").write("Hi.").respond()
    assert live.asked == ["Hello.", "Good day.", "Hi."]


def test_a_saved_voice_is_used_by_name(server, say, request):
    server.add_voice("Grace", say(SENTENCE)).raise_for_status()
    live = request.getfixturevalue("call")()
    live.update(audio={"output": {"voice": {"id": "Grace"}}}).write("Hi.").respond()
    assert scripted.spoken[-1][1].voice.transcript == SENTENCE


def test_a_call_that_cannot_start_says_why_and_closes(server):
    with calling(server, "huge-talk") as live:
        assert "models download huge-talk" in live.hear(silence(0.1)).refusal()["message"]
        with pytest.raises(ConnectionClosed):
            live.until("anything")


@pytest.mark.parametrize(
    ("query", "session", "greeting", "kind"),
    [
        ("", {"type": "realtime", "model": "echo"}, "transcription", "realtime"),
        ("", {"instructions": "Hi.", "model": "echo"}, "transcription", "realtime"),
        ("", {}, "transcription", "transcription"),
        ("?model=echo", {}, "realtime", "realtime"),
        ("?model=echo", {"type": "transcription"}, "realtime", "transcription"),
        ("?model=gpt-realtime", {"audio": {"input": {"transcription": {}}}}, "realtime", "transcription"),
        ("?model=other", {}, "realtime", "transcription"),
        ("?model=gpt-realtime-whisper", {"type": "realtime"}, "transcription", "transcription"),
        ("?model=gpt-realtime&intent=transcription", {"type": "realtime"}, "transcription", "transcription"),
    ],
)
def test_when_a_socket_is_a_conversation(server, query, session, greeting, kind):
    with server.connect(f"/v1/realtime{query}") as socket:
        send(socket, "session.update", session=session)
        assert [event["session"]["type"] for event in until(socket, "updated")] == [greeting, kind]


def test_a_call_that_audio_began_gives_way_to_a_transcription(server):
    with server.connect("/v1/realtime?model=echo") as socket:
        send(socket, APPEND, audio=encoded(silence(0.01)))
        send(socket, "session.update", session={"audio": {"input": {"transcription": {"model": "meter"}}}})
        server.wait_until_idle()
        send(socket, APPEND, audio=encoded(tone(-50, 0.5, 24_000)))
        send(socket, "input_audio_buffer.commit")
        assert until(socket, "completed")[-1]["transcript"] == "-50"


def test_the_light_models_answer_aloud(server, say):
    question = say("What is the capital of France?")
    with calling(server) as live:
        live.hear(resample(question.pcm, question.sample_rate, 24_000), silence(2))
        (item,) = live.until("response.done")["response"]["output"]
    assert says(of_type(live.events, "completed")[0]["transcript"], "What is the capital of France?")
    assert "Paris" in item["content"][0]["transcript"] and level_db(AudioFormat().decode(live.audio)) > -40


def test_personaplex_answers_and_refuses_what_it_cannot_do():
    with open_engine("tiny") as engine, served(engine) as server, calling(server) as live:
        owner().personas.save("Hatter", "You sell hats.", {"text_temperature": 0, "audio_temperature": 0})
        session = {"instructions": "Hatter", "audio": {"output": {"voice": "natf2"}}}
        assert live.update(**session).until("updated")["session"]["model"] == "personaplex"
        assert live.update(audio=BY_HAND).refusal()["code"] == "unsupported_by_model"
        assert "limit is 4,000" in live.update(instructions="x" * 4001).refusal()["message"]
        assert server.metric("antiphon_streams") == 0
        live.hear(sweep(0.48, 24_000)).until("transcript.delta")
        live.update(**session).until("updated")
        rule = {"type": "message", "role": "system", "content": [{"type": "input_text", "text": "Rhyme."}]}
        for ask in (lambda: live.add(**rule), lambda: live.update(instructions="Other.")):
            assert "?model=cascade" in ask().refusal()["message"]
        live.hear(sweep(0.4, 24_000)).until("audio.delta")
        assert len(of_type(live.events, "response.created")) == 1


@pytest.mark.slow
def test_personaplex_hears_a_text_item_and_answers_with_no_audio_sent():
    with open_engine("tiny") as engine, served(engine) as server, calling(server) as live:
        live.write("Hi.", id="typed").send("response.create")
        assert live.until("conversation.item.done")["item"]["id"] == "typed"
        while len(live.audio) < 24_000:  # half a second
            live.until("audio.delta")
    roles = [event["item"]["role"] for event in of_type(live.events, "conversation.item.added")]
    assert sorted(roles) == ["assistant", "user"]


@pytest.mark.parametrize("path", ["/v1/realtime?model=cascade", "/api/chat?model=cascade"])
def test_a_client_may_choose_only_a_built_in_chat_model(server, monkeypatch, path):
    def choose(engine, caller, asked):
        raise InputError(f"Asked for {asked}.")

    monkeypatch.setattr("speech.jobs.talk.choose_chat", choose)
    for name, reason in (("smollm2", "Asked for smollm2"), ("someone/else", "a built-in chat model")):
        with (
            pytest.raises(ConnectionClosed, match=reason),
            server.connect(f"{path}&chat_model={name}") as socket,
        ):
            send(socket, "session.update", session={})
            list(socket)


def test_a_duplex_call_is_cut_into_responses_and_turns_at_its_pauses():
    loud, quiet = Audio(tone(-20, 0.25, 24_000), 24_000), Audio(silence(0.25), 24_000)
    heard = [
        quiet,
        Said("user", " Hi", 0, 0),
        quiet,
        Said("user", " there.", 0, 0),
        Said("user", " Typed.", 0, 0, turn="id"),
        *[quiet] * 8,
    ]
    spoken = [Said("agent", " Hello", 0, 0), loud, *[quiet] * 3, loud, *[quiet] * 9, loud]
    turns = DuplexTurns()
    told = [event for source in heard + spoken for event in turns(source)]
    assert [type(event).__name__ for event in told] == [
        *("TurnCommitted", "ResponseBegan", "ResponseText", *["Audio"] * 9),
        *("ResponseEnded", "ResponseBegan", "Audio"),
    ]
    assert (told[0].text, told[-3].text) == ("Hi there.", "Hello")
