"""Choosing a device where, as on Windows, each is listed under several host APIs."""

from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from speech.audio import devices

APIS = ("MME", "Windows DirectSound", "Windows WASAPI")
NAMES = ("Headset (USB Audio)", "Line", "Line 2")


@pytest.fixture
def windows(monkeypatch):
    records = [
        {
            "index": api * 3 + n,
            "name": name,
            "hostapi": api,
            "max_input_channels": 1,
            "max_output_channels": 2,
        }
        for api in range(len(APIS))
        for n, name in enumerate(NAMES)
    ]
    audio = MagicMock(PortAudioError=OSError)
    audio.query_devices.return_value = records
    audio.query_hostapis.return_value = [{"name": name} for name in APIS]
    monkeypatch.setattr(devices, "portaudio", lambda: audio)
    return SimpleNamespace(input=audio.InputStream, output=audio.OutputStream)


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        ("usb audio", 0),
        ("usb wasapi", 6),
        ("Line", 1),
        ("7", 7),
        ("lin", "lin"),
        ("none", "none"),
        (None, None),
    ],
)
def test_a_name_means_one_device_which_opens_with_low_latency(windows, typed, chosen):
    with devices.microphone(print, print, 24_000, typed), devices.speaker(24_000, typed):
        for stream in (windows.input, windows.output):
            assert stream.call_args.kwargs.items() >= {"device": chosen, "latency": "low"}.items()


def test_the_list_tells_the_copies_apart(windows):
    assert devices.listed("output")[6]["label"] == "Headset (USB Audio), Windows WASAPI"
