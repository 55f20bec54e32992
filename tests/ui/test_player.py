"""The player's worklet on a simulated clock, so that a late frame is late by exactly as much as we say."""

import pytest

from assets import ASSETS

pytestmark = pytest.mark.browser
STALL = 5  # frames

# Frame n holds one value throughout, and arrives after `arrivals[n]` frames of time.
PLAY = """([source, live, values, arrivals]) => {
  let Player;
  class Processor { port = { postMessage() {} }; }
  new Function("AudioWorkletProcessor", "registerProcessor", "sampleRate", "currentTime", source)(
    Processor, (_, registered) => (Player = registered), 24000, 0);
  const player = new Player({ processorOptions: { live } });
  const played = [];
  for (let now = 0, next = 0; ; now++) {
    while (arrivals[next] <= now) player.port.onmessage({ data: new Int16Array(1920).fill(values[next++]) });
    if (next === values.length) player.port.onmessage({ data: null });
    const block = new Float32Array(1920);
    const more = player.process([], [[block]]);
    played.push(block[0] * 32768);
    if (!more) return played;
  }
}"""


@pytest.fixture(scope="module")
def play(browser):
    """The value that is played in each frame of time, when the network stalls at frame 3."""
    source = (ASSETS / "js" / "player-worklet.js").read_text(encoding="utf-8")
    with browser.new_page() as page:

        def play(values, *, live, stall=STALL, arrivals=None):
            arrivals = arrivals or [max(n, 3 + stall) if n >= 3 else n for n in range(len(values))]
            return page.evaluate(PLAY, [source, live, values, arrivals])

        yield play


SPEECH = [1000, 1001, 1002, 1003, 0, 0, 1004, 1005]  # with a gap between two words
SCRIPT = [*SPEECH, *[0] * 12, 2000, 2001]


def test_a_frame_that_is_late_by_less_than_the_cushion_leaves_no_gap(play):
    assert play(SCRIPT, live=True, stall=1) == [0, *SCRIPT]


def test_a_call_keeps_its_words_after_a_stall_and_wins_the_delay_back_in_a_pause(play):
    played = play(SCRIPT, live=True)
    resumed = played.index(1003)
    assert played[resumed : resumed + 5] == SPEECH[3:]
    assert resumed - SCRIPT.index(1003) == 1 + STALL
    assert played.index(2000) - SCRIPT.index(2000) == 1


def test_a_call_with_no_pause_stays_within_about_a_second(play):
    endless = list(range(1000, 1100))
    assert play(endless, live=True, stall=50).index(endless[-1]) - len(endless) < 15


def test_speech_is_never_trimmed(play):
    played = play(SCRIPT, live=False)
    assert played[played.index(1003) :] == SCRIPT[3:]


def test_an_answer_that_begins_with_two_frames_at_once_is_played_at_once(play):
    played = play([0] * 6 + [1000, 1001, 1002, 1003], live=True, arrivals=[*range(7), 6, 7, 8])
    assert played[6:10] == [1000, 1001, 1002, 1003]
