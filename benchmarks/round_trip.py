"""The browser's round trip with no model: microphone, socket, engine, socket, playback.

Chromium's fake microphone speaks bursts of noise into the Talk tab, and the engine echoes them. Both
ends are recorded on one clock inside the page, so a sound card's own delay is not included.
"""

import tempfile

import numpy as np
from playwright.sync_api import expect

from speech.audio.clip import Clip
from tests.support import stand_ins
from tests.support.browser import AUDIBLE, chromium, open_page, playback, running_app, say

TARGET_MS = 200
BURSTS = 20
PERIOD_SECONDS = 1.03  # no multiple of a frame, so that the bursts start all over one
BURST_SECONDS = 0.3
RATE = 24_000


def bursts() -> Clip:
    period = np.zeros(round(PERIOD_SECONDS * RATE), np.float32)
    loud = round(BURST_SECONDS * RATE)
    period[-loud:] = np.random.default_rng(0).uniform(-0.5, 0.5, loud)
    return Clip(np.tile(period, BURSTS), RATE)


def spans(pcm: np.ndarray, sample_rate: int) -> np.ndarray:
    """`[bursts, 2]`: the start and the end of each, in milliseconds."""
    loud = np.flatnonzero(np.abs(pcm) > AUDIBLE)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > BURST_SECONDS * sample_rate) + 1)
    return np.array([(run[0], run[-1]) for run in runs]) * 1000 / sample_rate


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        running_app(home, "--model", "echo", program=stand_ins.PROGRAM) as app,
        chromium() as browser,
        open_page(browser, app.url) as page,
    ):
        page.get_by_role("button", name="Start talking").click()
        delay = page.locator("[data-part=delay]")
        expect(delay).to_contain_text("ms")
        clip = bursts()
        say(page, clip)
        page.wait_for_timeout((clip.duration + 1) * 1000)
        shown, recorded = delay.text_content(), playback(page)
    heard, played = (spans(pcm, recorded.sample_rate) for pcm in (recorded.microphone, recorded.pcm))
    if not len(heard) == len(played) == BURSTS:
        raise SystemExit(f"Of {BURSTS} bursts, {len(heard)} were heard and {len(played)} were played.")
    at_start, at_end = (played - heard).T
    print(f"Round trip, median of {BURSTS}: {np.median(at_start):.0f} ms (target: under {TARGET_MS} ms)")
    print(
        f"Longest: {at_start.max():.0f} ms. The page itself showed {shown}, with the output device's delay."
    )
    print(f"Bursts with a gap or a cut: {np.sum(np.abs(at_end - at_start) > 1)} of {BURSTS}")


if __name__ == "__main__":
    main()
