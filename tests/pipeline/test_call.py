"""Real Whisper and Piper. A recording's time stands still while they work, so no test depends on speed."""

import re

import numpy as np
import pytest

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.audio.encode import AudioWriter
from speech.audio.pcm import level_db
from speech.audio.resample import resample
from speech.errors import InputError, ModelError
from speech.events import Audio, Said, Words
from speech.jobs.talk import TalkRequest, talk
from speech.models.chat.tokenizer import ChatTokenizer
from speech.models.options import ChatEndpoint
from tests.support import jobs
from tests.support.cli import run_cli
from tests.support.needs import SPEECH_CLIPS
from tests.support.servers import chat_server

STORY = "Once upon a time a fox lived in a green forest. Every morning he walked down to the river to drink."


@pytest.fixture
def script(say):
    """Speech and seconds of silence in a row, and where each part starts."""

    def trimmed(text):
        clip = say(text, "en_US-john-medium")
        pcm = resample(clip.pcm, clip.sample_rate, 24000)
        loud = np.flatnonzero(np.abs(pcm) > 0.01)
        return pcm[loud[0] : loud[-1]]

    def script(*parts):
        pieces = [
            trimmed(part) if isinstance(part, str) else np.zeros(int(part * 24000), np.float32)
            for part in parts
        ]
        return Clip(np.concatenate(pieces), 24000), np.cumsum([0, *map(len, pieces)]) / 24000

    return script


def call(engine, clip, **options):
    events = list(talk(engine, TalkRequest(source=clip, **options)))
    said = {
        side: [e for e in events if isinstance(e, Said) and e.speaker == side] for side in ("user", "agent")
    }
    return said["user"], said["agent"], np.concatenate([e.pcm for e in events if isinstance(e, Audio)])


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def test_talk_answers_a_recorded_question_aloud(engine, script, tmp_path, capsys):
    clip, starts = script(0.5, "What is the capital of France?")
    with AudioWriter(tmp_path / "in.wav", 24000) as writer:
        writer.write(clip.pcm)
    outcome = run_cli(
        capsys,
        "talk",
        "--model",
        "cascade",
        "--greedy",
        "--input",
        tmp_path / "in.wav",
        "-o",
        tmp_path / "out.wav",
    )
    user, agent = outcome.out.splitlines()
    assert words(user) == words("user: What is the capital of France?")
    assert agent.startswith("agent: ") and "paris" in words(agent)
    answer = read_audio(tmp_path / "out.wav")
    assert not answer.pcm[: int(starts[-1] * 24000)].any()
    heard = [
        word.text
        for event in jobs.transcribe(engine, source=answer)
        if isinstance(event, Words)
        for word in event.final
    ]
    assert "paris" in words("".join(heard))


def test_the_local_model_reads_the_persona_and_the_history(engine, script, monkeypatch):
    """What so small a model makes of them differs between processors, so this looks at its prompt."""
    prompts, prompt = [], ChatTokenizer.prompt

    def noting(tokenizer, *args):
        prompts.append(tokenizer.text(tokens := prompt(tokenizer, *args)))
        return tokens

    monkeypatch.setattr(ChatTokenizer, "prompt", noting)
    clip, _ = script("What is your name?", 6, "Which city do I live in?")
    user, agent, _ = call(engine, clip, persona="You are Captain Nemo.", text_temperature=0, text_top_k=1)
    answer = "".join(said.text for said in agent if said.start < user[1].end).strip()
    last = [text for text in prompts if text.endswith("assistant\n")][-1]
    assert answer and last.startswith("system\nYou are Captain Nemo.")
    assert last.endswith(
        f"{user[0].text.strip()}\nassistant\n{answer}\nuser\n{user[1].text.strip()}\nassistant\n"
    )


@pytest.mark.parametrize("first_half", ["Can you tell me the name of", "I have a question about rivers."])
def test_a_pause_in_mid_turn_is_waited_out(engine, script, first_half):
    clip, starts = script(first_half, 0.6, "the longest river in Africa?")
    with chat_server("The Nile.") as (url, requests):
        user, _, pcm = call(engine, clip, chat=ChatEndpoint(url, "any"))
    assert len(user) == len(requests) == 1
    assert {words(first_half)[2], "africa"} <= set(words(user[0].text))
    assert not pcm[: int(starts[-1] * 24000)].any()


def test_speaking_over_it_stops_it_and_the_history_keeps_what_was_heard(engine, script):
    clip, starts = script("Tell me a story.", 3, "What kind of animal was that?")
    with chat_server(STORY) as (url, requests):
        user, agent, pcm = call(
            engine, clip, chat=ChatEndpoint(url, "llama", "secret"), persona="You tell tales."
        )
    interruption, end = (int(start * 24000) for start in starts[2:])
    assert level_db(pcm[interruption - 24000 : interruption]) > -40
    assert not pcm[interruption + 12000 : end].any()

    system, _, heard, question = requests[1]["messages"]
    assert system["content"].startswith("You tell tales.")
    assert (
        STORY.startswith(heard["content"]) and "time" in heard["content"] and "river" not in heard["content"]
    )
    assert heard["content"] == "".join(said.text for said in agent if said.start < user[1].end).strip()
    assert "animal" in question["content"]
    assert (requests[1]["model"], requests[1]["authorization"]) == ("llama", "Bearer secret")


def test_a_recorded_uh_huh_does_not_end_the_answer(engine):
    if not (file := SPEECH_CLIPS.parent / "cases" / "uh-huh.flac").exists():
        pytest.skip("needs the recorded cases")
    with chat_server(STORY) as (url, requests):
        user, agent, _ = call(engine, read_audio(file), chat=ChatEndpoint(url, "any"))
    assert len(user) == 2 and len(requests) == 1  # it is written down, and not answered
    assert "".join(said.text for said in agent).strip() == STORY


def test_without_headphones_it_ignores_the_microphone_while_it_speaks(engine, script):
    clip, _ = script("Tell me a story.", 2, "Once upon a time.")
    with chat_server(STORY) as (url, _):
        user, agent, _ = call(engine, clip, chat=ChatEndpoint(url, "any"), interruptible=False)
    assert len(user) == 1
    assert "".join(said.text for said in agent).strip() == STORY


def test_noise_gets_no_answer(engine):
    noise = np.random.default_rng(0).normal(0, 0.02, 72000).astype(np.float32)
    with chat_server(STORY) as (url, requests):
        user, _, pcm = call(engine, Clip(noise, 24000), chat=ChatEndpoint(url, "any"))
    assert not user and not requests and not pcm.any()
    assert len(pcm) == 38 * 1920


def test_a_failing_chat_server_and_a_wrong_voice_name_their_cause(engine, script):
    clip, _ = script("Tell me a story.")
    with chat_server(STORY) as (url, _), pytest.raises(ModelError, match="answered 404: no such route"):
        call(engine, clip, chat=ChatEndpoint(f"{url}/wrong", "any"))
    with pytest.raises(ModelError, match="cannot be reached"):
        call(engine, clip, chat=ChatEndpoint(url, "any"))
    with chat_server(STORY) as (url, _), pytest.raises(InputError, match="nobody"):
        call(engine, clip, chat=ChatEndpoint(url, "any"), voice="nobody")
