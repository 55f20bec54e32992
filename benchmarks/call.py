"""A PersonaPlex call in Chromium that outlasts three windows, with human speech into the microphone.

It counts the frames that were late. By default it runs the seeded `tiny` checkpoint; with `--published` it
runs the downloaded weights on the best device. The browser is kept to the last core and the app to the
others, which needs Linux, unless `--shared-cores` is given.
"""

import itertools
import os
import tempfile
from argparse import ArgumentParser
from contextlib import ExitStack

import httpx
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from speech.audio.decode import read_audio
from speech.runtime.context import FRAME_SECONDS
from tests.support import browser
from tests.support.cases import case
from tests.support.needs import human_clips

WINDOWS = 3
PERSONA = "Be kind."  # short enough to be pinned in the `tiny` checkpoint's window


def counters(url: str) -> dict[str, float]:
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def keep_to(cores: list[int]) -> None:
    """The processes that start from now on inherit this."""
    if cores:
        os.sched_setaffinity(0, cores)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--published", action="store_true")
    parser.add_argument("--whisper", action="store_true", help="write the user's side down meanwhile")
    parser.add_argument("--shared-cores", action="store_true")
    parser.add_argument("--window", type=int, help="in frames (default: 96, or 500 with --published)")
    arguments = parser.parse_args()
    window = arguments.window or (500 if arguments.published else 96)
    flags = ["--model", "personaplex", "--window", window]
    if not arguments.published:
        flags += ["--model-dir", f"personaplex={case('personaplex', 'tiny').folder}"]
    clips = [read_audio(row["path"]) for row in human_clips() if row["language"] == "en"]
    cores = [] if arguments.shared_cores else sorted(os.sched_getaffinity(0))

    with tempfile.TemporaryDirectory() as home, ExitStack() as running:
        keep_to(cores[:-1])
        app = running.enter_context(browser.running_app(home, *flags))
        keep_to(cores[-1:])
        page = running.enter_context(browser.open_page(running.enter_context(browser.chromium()), app.url))
        page.get_by_label("Instructions").fill(PERSONA)
        if arguments.whisper:  # loaded before the call
            heard = {"file": human_clips()[0]["path"].read_bytes()}
            httpx.post(f"{app.url}/v1/audio/transcriptions", files=heard, trust_env=False, timeout=None)
        else:
            page.get_by_role("button", name="More").first.click()
            browser.choose(page, "Writes your words with", "Nothing")
        browser.start_call(page)
        seconds = 0.0
        for clip in itertools.cycle(clips):
            browser.say(page, clip)
            page.wait_for_timeout(1000 * clip.duration)
            if (seconds := seconds + clip.duration) > WINDOWS * window * FRAME_SECONDS:
                break
        warnings = page.locator(".live-talk .message.warning").all_inner_texts()
        delay, counted = page.locator("[data-part=delay]").text_content(), counters(app.url)
        page.get_by_role("button", name="Stop").click()
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        lines = app.history.list()[0].text.splitlines()

    frames, late = counted["antiphon_frames_total"], counted["antiphon_late_frames_total"]
    print(f"{seconds:.0f} s, or {seconds / FRAME_SECONDS / window:.1f} windows of {window} frames")
    print(f"Late frames: {late:.0f} of {frames:.0f} (target: 0). Audio delay: {delay}")
    print(f"Turns: {sum(line.startswith('user') for line in lines)} of {len(lines)} are the user's")
    print(f"Warnings in the page: {warnings or 'none'}")


if __name__ == "__main__":
    main()
