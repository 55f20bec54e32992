import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from speech.audio.pcm import to_int16
from speech.audio.resample import resample
from speech.library import chat_server as store
from tests.server.api.conftest import PATIENCE_SECONDS
from tests.support.servers import chat_server, delta, events

TURNS = ("Please tell me a long story.", "What is the weather in London and Paris?", "Thank you and goodbye.")
STORY = "Once there was a fox who lived by the river. " + "Every day it walked far into the hills. " * 12
INSTRUCTIONS = "".join(f"Rule {number:04}: keep it.\n" for number in range(500)).strip() + "!"
CALLS = {f"chatcmpl-tool-{digit * 32}": city for digit, city in (("a", "London"), ("b", "Paris"))}


def answer(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return "It rains in both."
    if "weather" in last["content"]:
        calls = [
            {"index": index, "id": call, "function": {"name": "get_weather", "arguments": arguments(city)}}
            for index, (call, city) in enumerate(CALLS.items())
        ]
        return events(delta(tool_calls=calls))
    return STORY if "story" in last["content"] else "Goodbye."


def arguments(city):
    return json.dumps({"city": city})


@pytest.mark.slow
def test_livekit_keeps_the_history_in_order_through_an_interruption_and_parallel_calls(server, say, tmp_path):
    (rules := tmp_path / "instructions.txt").write_text(INSTRUCTIONS)
    clips = [tmp_path / f"{number}.pcm" for number in range(len(TURNS))]
    for file, clip in zip(clips, map(say, TURNS), strict=True):
        file.write_bytes(to_int16(resample(clip.pcm, clip.sample_rate, 24_000)).tobytes())
    with chat_server(answer) as (url, requests):
        store.save(store.endpoint(url, "any", None))
        bot = subprocess.run(
            [
                sys.executable,
                "-I",
                Path(__file__).with_name("livekit_call.py"),
                f"{server.url}/v1",
                rules,
                *clips,
            ],
            env=os.environ | {"OTEL_SDK_DISABLED": "true", "HF_HUB_OFFLINE": "1", "no_proxy": "*"},
            stdout=subprocess.PIPE,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    seen = json.loads(bot.stdout)
    assert (seen["errors"], sorted(seen["cities"]), seen["cut"]) == (
        [],
        [*CALLS.values()],
        [True, False, False],
    )

    system, first, story, second, calls, *results, rains, third = requests[-1]["messages"]
    assert len(INSTRUCTIONS) == 10_000 and system["content"].startswith(INSTRUCTIONS)
    turns = [turn["content"] for turn in (first, second, third)]
    assert [re.findall("story|weather|thank", turn.lower()) for turn in turns] == [
        ["story"],
        ["weather"],
        ["thank"],
    ]
    assert first["content"].endswith("Corrected.")
    assert story["content"] and STORY[:-100].startswith(story["content"])
    assert [call["id"] for call in calls["tool_calls"]] == [*CALLS]
    assert [(each["tool_call_id"], each["content"]) for each in results] == [
        (call, f"Rain in {city}.") for call, city in CALLS.items()
    ]
    assert rains["content"] == "It rains in both."

    kinds, texts = zip(*seen["items"], strict=True)  # LiveKit's own copy of the conversation
    assert kinds == (
        *["message"] * 3,
        *["function_call"] * 2,
        *["function_call_output"] * 2,
        *["message"] * 3,
    )
    assert [texts[0], texts[2], texts[-2]] == turns
