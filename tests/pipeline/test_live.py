"""A call in real time with a scripted chat model: what is done early, and what is not."""

import asyncio
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from speech.commands import TypedTurn
from speech.events import Audio, Notice, Ready, ResponseEnded, Said
from speech.jobs.talk import TalkRequest, talk
from speech.runtime.context import CALL_FRAME
from tests.support import scripted
from tests.support.browser import wait_until
from tests.support.scripted import silence, speech


class ScriptedChat:
    title, language, calls_functions, kept_characters = "Scripted", "en", False, 2400

    def __init__(self, on_this_machine=True, answers=True):
        self.on_this_machine, self._answers = on_this_machine, answers
        self.read, self.asked = [], []

    async def prefill(self, context, messages):
        self.read.append(messages[-1]["content"])

    async def reply(self, context, messages, sampling, tools):
        self.asked.append(messages[-1]["content"])
        if not self._answers:
            await asyncio.Future()
        yield "It is so."


@pytest.fixture
def call(engine, monkeypatch):
    scripted.install(monkeypatch)
    with ExitStack() as stack:

        def call(chat):
            @asynccontextmanager
            async def open_chat(context, choice):
                yield chat

            def hear(*parts):
                """Frame by frame, so that none is dropped."""
                for frame in (frame for part in parts for frame in part.reshape(-1, CALL_FRAME)):
                    stream.send(frame)
                    until(Audio)

            def until(kind):
                while not isinstance(event := next(rest), kind):
                    events.append(event)
                events.append(event)
                return event

            monkeypatch.setattr("speech.pipeline.cascade.open_chat", open_chat)
            stream = stack.enter_context(talk(engine, TalkRequest(chat="smollm2", **scripted.PARTS)))
            events, rest = [], iter(stream)
            until(Ready)
            return SimpleNamespace(stream=stream, hear=hear, until=until, events=events)

        yield call


def until_heard(live, condition):
    wait_until(lambda: live.hear(silence(0.08)) or condition())


@pytest.mark.parametrize("on_this_machine", [True, False])
def test_half_a_question_goes_only_to_a_chat_model_on_this_machine(call, on_this_machine):
    live = call(chat := ScriptedChat(on_this_machine))
    live.hear(speech("Tell me about the", 0.8), silence(1.2))
    if on_this_machine:
        wait_until(lambda: chat.asked)
    live.hear(speech("moon.", 0.4))
    until_heard(live, lambda: "Tell me about the moon." in chat.asked)
    assert chat.asked[:-1] == ["Tell me about the"] * on_this_machine


def test_the_chat_model_reads_the_words_while_the_user_still_speaks(call):
    live = call(chat := ScriptedChat())
    live.hear(speech("Tell me about the mo", 2.4))
    wait_until(lambda: "Tell me about the" in chat.read)
    assert not chat.asked


def test_an_answer_starts_ahead_of_the_clock_and_gives_the_frames_back(call):
    live = call(ScriptedChat())
    live.stream.command(TypedTurn("Why?"))
    live.stream.send(silence(0.08))
    while sum(event.pcm.any() for event in live.events if isinstance(event, Audio)) < 2:
        live.until(Audio)
    live.stream.send(silence(4))
    live.stream.end()
    assert sum(isinstance(event, Audio) for event in [*live.events, *live.stream]) == 51


def test_a_slow_chat_model_is_named_as_the_cause(call):
    live = call(ScriptedChat(answers=False))
    live.stream.command(TypedTurn("Why?"))
    live.hear(silence(5.6))
    (notice,) = (event for event in live.events if isinstance(event, Notice))
    assert notice.text.startswith("The chat model, Scripted, has taken")


def test_another_language_is_written_as_it_was_said_and_not_answered_in_english(call, monkeypatch):
    transcribe = scripted.Ears.transcribe

    async def in_german(self, context, audio, options):
        async for words in transcribe(self, context, audio, options):
            yield replace(words, language="de")

    monkeypatch.setattr(scripted.Ears, "transcribe", in_german)
    live = call(chat := ScriptedChat())
    live.hear(speech("Wie spät ist es?", 1.2))
    until_heard(live, lambda: any(isinstance(event, ResponseEnded) for event in live.events))
    said = "".join(event.text for event in live.events if isinstance(event, Said))
    assert said == " Wie spät ist es? Sorry, I speak only English."
    assert set(scripted.heard_in) == {None} and not chat.asked
