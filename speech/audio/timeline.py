"""Puts a track's frames where a player has them: silence stands for a late start and for each gap."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

import av
from av.container import InputContainer

GAP_SECONDS = 0.1  # timestamps that are off by less only jitter
WITNESSES = 12  # frames in a row that must agree on a jump, so that one stray timestamp moves nothing
RESTART_SECONDS = 60.0  # in a broadcast format, a longer jump is a new clock and not a gap

_UNTIMED = {"aac", "ac3", "amr", "eac3", "mp3"}  # bare streams, whose timestamps FFmpeg makes up
_BROADCAST = {"mpeg", "mpegts", "ogg"}


def start_of(container: InputContainer) -> float:
    """The timestamp in seconds that a player shows as 0:00. In MPEG-TS it can be any time of day."""
    return (container.start_time or 0) / av.time_base


def with_gaps(container: InputContainer, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame | float]:
    """The frames, and before each one that comes late, the seconds by which it does."""
    if container.format.name in _UNTIMED:
        yield from frames
        return
    longest = RESTART_SECONDS if container.format.name in _BROADCAST else float("inf")
    lead = start_of(container)  # of the timestamps over the decoded sound, as far as it is accounted for
    ahead: deque[av.AudioFrame] = deque()
    leads: deque[float] = deque()
    decoded = 0.0
    for frame in chain(frames, repeat(None, WITNESSES)):
        if frame is not None:
            ahead.append(frame)
            leads.append(lead if frame.time is None else frame.time - decoded)
            decoded += frame.samples / frame.sample_rate
        if ahead and (frame is None or len(ahead) == WITNESSES):
            if (gap := min(leads) - lead) > GAP_SECONDS:
                lead += gap
                if gap <= longest:
                    yield gap
            elif max(leads) < lead - GAP_SECONDS:  # the clock was set back, as where two files were joined
                lead = max(leads)
            leads.popleft()
            yield ahead.popleft()
