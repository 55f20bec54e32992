"""Speech as a WAV file that is never written: a player gets any range of it straight from the takes."""

import re
from collections.abc import Iterator, Mapping

from fastapi import Response
from fastapi.responses import StreamingResponse

from speech.audio.encode import wav_header
from speech.audio.pcm import to_int16
from speech.errors import InputError
from speech.library.takes import Assembly

_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")  # the one kind that players ask for


def wav_response(audio: Assembly, wanted: str, headers: Mapping[str, str]) -> Response:
    """`wanted` is the request's Range header."""
    if not audio.frames:
        raise InputError("The audio of this speech is lost. Remake it.")
    header = wav_header(audio.sample_rate, audio.frames, audio.speech.tags())
    size = len(header) + 2 * audio.frames
    start, end, headers = 0, size, {**headers, "accept-ranges": "bytes"}
    if part := _RANGE.fullmatch(wanted):
        start, end = int(part[1]), min(int(part[2] or size) + 1, size)
        if start >= end:
            return Response(status_code=416, headers={"content-range": f"bytes */{size}"})
        headers["content-range"] = f"bytes {start}-{end - 1}/{size}"

    def content() -> Iterator[bytes]:
        yield header[start:end]
        first, last = max(start - len(header), 0), max(end - len(header), 0)
        position = first // 2 * 2
        for pcm in audio.samples(first // 2 / audio.sample_rate, (last + 1) // 2 / audio.sample_rate):
            data = to_int16(pcm).tobytes()
            yield data[max(first - position, 0) : last - position]
            position += len(data)

    headers["content-length"] = str(end - start)
    return StreamingResponse(content(), 206 if part else 200, headers, "audio/wav")
