"""One long call with the cascade in Chromium, with a question every twenty seconds.

The delay is the page's own reading, as the median of each round's last half minute.
"""

import itertools
import statistics
import time
from collections.abc import Iterator

import soundfile
from playwright.sync_api import Page, expect

from benchmarks.soak_usage import DELAY, QUESTIONS, round_ends, spoken, watched_app
from speech.audio.clip import Clip
from tests.server.api.conftest import Server
from tests.support.browser import chromium, open_page, say, start_call

QUESTION_SECONDS = 20
READINGS = 30  # one a second


def converse(page: Page, clips: list[Clip]) -> Iterator[float]:
    """Gives the delay that the page shows, each second."""
    delay = page.locator("[data-part=delay]")
    expect(delay).to_contain_text("ms")
    for clip in itertools.cycle(clips):
        say(page, clip)
        for _ in range(QUESTION_SECONDS):
            page.wait_for_timeout(1000)
            page.evaluate("testAudio.forget()")
            yield float(delay.text_content().split()[0])


def page_usage(page: Page) -> dict[str, float]:
    devtools = page.context.new_cdp_session(page)
    devtools.send("HeapProfiler.collectGarbage")
    heap = devtools.send("Runtime.getHeapUsage")
    devtools.detach()
    return {"Page's heap, MiB": (heap["usedSize"] + heap.get("backingStorageSize", 0)) / 2**20}


def main() -> None:
    ends = round_ends(__doc__)
    with watched_app() as watch, chromium() as browser, open_page(browser, watch.app.url) as page:
        server = Server(watch.app.url, key=None)
        clips = [spoken(server, text) for text in QUESTIONS]
        start_call(page)
        started, delays = time.monotonic(), converse(page, clips)
        for end in ends:
            readings = [next(delays)]
            while time.monotonic() < started + end:
                readings.append(next(delays))
            watch.read(page_usage(page) | {DELAY: statistics.median(readings[-READINGS:])})
        expect(page.get_by_role("button", name="Mute")).to_be_enabled()
        asked, answered = (page.locator(f".turn.{side}").count() for side in ("user", "agent"))
        page.get_by_role("button", name="Stop").click()
        lasted = time.monotonic() - started
        expect(page.get_by_role("link", name="Download")).to_be_visible()
        watch.report()
        recorded = soundfile.info(watch.app.history.list()[0].audio).duration
        print(f"The call lasted {lasted:.0f} s, with {asked} turns of the user and {answered} of the agent.")
        print(f"Its recording holds {recorded:.0f} s.")


if __name__ == "__main__":
    main()
