import json
import os
import subprocess
from pathlib import Path

import pytest

from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.library import chat_server as store
from tests.server.api.conftest import PATIENCE_SECONDS, says
from tests.support.servers import chat_server, function_call

PYTHON = os.environ.get("ANTIPHON_PIPECAT_PYTHON")
TURNS = ("Please tell me a long story.", "Stop, what is the weather in London?", "Thank you and goodbye.")
STORY = "Once there was a fox who lived by the river. " + "Every day it walked far into the hills. " * 4


def answer(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "It rains in London."
    if "weather" in last["content"]:
        return function_call("get_weather", {"city": "London"})
    return STORY if "story" in last["content"] else "Hello." if "Greet" in last["content"] else "Goodbye."


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON, reason="set ANTIPHON_PIPECAT_PYTHON to a Python that has pipecat-ai 1.19.0")
def test_pipecat_holds_three_turns_with_an_interruption_and_a_tool_call(server, say, tmp_path):
    clips = [tmp_path / f"{number}.pcm" for number in range(len(TURNS))]
    for file, clip in zip(clips, map(say, TURNS), strict=True):
        file.write_bytes(to_int16(resample(clip.pcm, clip.sample_rate, 24_000)).tobytes())
    address = f"{server.url.replace('http', 'ws', 1)}/v1/realtime"
    with chat_server(answer) as (url, requests):
        store.save(store.endpoint(url, "any", None))
        bot = subprocess.run(
            [PYTHON, "-I", Path(__file__).with_name("pipecat_call.py"), address, *clips],
            env=os.environ | {"OTEL_SDK_DISABLED": "true", "HF_HUB_OFFLINE": "1", "no_proxy": "*"},
            stdout=subprocess.PIPE,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    seen = json.loads(bot.stdout)
    assert (seen["errors"], seen["cities"], len(seen["played"])) == ([], ["London"], 4)
    _, greet, hello, first, story, second, call, result, rains, third = requests[-1]["messages"]
    assert all(says(turn["content"], text) for turn, text in zip((first, second, third), TURNS, strict=True))
    assert story["content"] and STORY[:60].startswith(story["content"]) and seen["played"][1] < 4
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] and "rain" in result["content"]
    assert [turn["content"] for turn in (greet, hello, rains)] == [
        "Greet me.",
        "Hello.",
        "It rains in London.",
    ]
    assert seen["messages"][-1] == {"role": "assistant", "content": "Goodbye."}
