"""What each card gets, on pretended cards and with loaders that only take memory."""

import asyncio
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from speech.engine import Engine, ModelSettings, Settings, hardware
from speech.engine.fit import _log_once, memory_needed
from speech.errors import ModelError
from speech.events import Notice
from speech.hub import downloads
from speech.models.catalogue import CATALOGUE, GB
from tests.engine.cards import pretend
from tests.support import stand_ins
from tests.support.cli import run_cli

LARGE = ("personaplex", "voxcpm2", "voxtral")
LIGHT = "cascade, piper, whisper"


def chosen(**common):
    with Engine(Settings(common=ModelSettings(**common))) as engine:
        specs = [engine.default(job) for job in engine.settings.jobs]
        return ", ".join(spec.name + f" {way(engine.fit(spec.name))}" * spec.large for spec in specs)


def way(fit):
    return fit.dtype + (f"/{fit.quantize}" if fit.quantize else "")


def fit_of(model, jobs=Settings.jobs, **common):
    with Engine(Settings(common=ModelSettings(**common), jobs=jobs)) as engine:
        return engine.fit(model)


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("GTX 1080 Ti", LIGHT),
        ("T4", "cascade, voxcpm2 float16, voxtral float16"),  # without the kernels, int8 is too slow
        ("RTX 3060", "personaplex bfloat16/int8, voxcpm2 bfloat16, voxtral bfloat16"),
        ("RTX 3070", "cascade, voxcpm2 bfloat16, voxtral bfloat16/int8"),
        ("A2", "cascade, voxcpm2 bfloat16, voxtral bfloat16/int8"),  # enough memory, but too slow
        ("RTX 4090", "personaplex bfloat16/int8, voxcpm2 bfloat16/int8, voxtral bfloat16/int8"),
        ("RTX 5090", "personaplex bfloat16, voxcpm2 bfloat16/int8, voxtral bfloat16/int8"),
        ("H100", "personaplex bfloat16, voxcpm2 bfloat16, voxtral bfloat16"),
        ("Radeon 7900 XTX", "personaplex bfloat16, voxcpm2 bfloat16, voxtral bfloat16"),
        ("Radeon 6800", "cascade, voxcpm2 float16, voxtral float16"),
        ("MPS", LIGHT),
    ],
)
def test_each_card_gets_its_defaults(monkeypatch, card, expected):
    pretend(monkeypatch, card)
    assert chosen() == expected


@pytest.mark.parametrize(
    ("cards", "device", "why"),
    [
        (["GTX 1080 Ti"], None, "no code for GTX 1080 Ti"),
        (["RTX 4090", "GTX 1080 Ti"], "cuda:1", "no code for GTX 1080 Ti"),
        (["H100"], "cpu", "would run on the CPU"),
        (["A2"], None, "On A2 it would be too slow"),
        (["H100", "RTX 3070"], "cuda:1", "It does not fit with int8"),
    ],
)
def test_a_light_default_says_why_once(monkeypatch, caplog, cards, device, why):
    pretend(monkeypatch, *cards)
    _log_once.cache_clear()
    assert chosen(device=device).startswith("cascade") and chosen(device=device)
    (said,) = (line for line in caplog.messages if "Turn-based call" in line)
    assert why in said


@pytest.mark.parametrize(
    ("card", "model", "asked", "expected"),
    [
        ("T4", "cosyvoice3", {}, "float32"),
        ("T4", "cosyvoice3", {"dtype": "float16"}, "float32"),
        ("RTX 2060", "cosyvoice3", {}, "bfloat16/int8"),  # emulated, as float32 does not fit
        ("MPS", "voxcpm2", {"dtype": "bfloat16", "quantize": "none"}, "float32"),
        ("RTX 4090", "personaplex", {}, "bfloat16"),
        ("L4", "personaplex", {}, "bfloat16/int8"),  # bfloat16 fits, but misses the frame
        ("L4", "personaplex", {"quantize": "none"}, "bfloat16"),
        ("RTX 3070", "personaplex", {}, "bfloat16/int8"),  # only int4 would fit
        ("H100", "personaplex", {"quantize": "int4"}, "bfloat16/int4"),
    ],
)
def test_the_precision_of_a_model_by_itself(monkeypatch, card, model, asked, expected):
    pretend(monkeypatch, card)
    assert way(fit_of(model, jobs=(), **asked)) == expected


def test_without_kernels_int8_is_not_counted_on_for_speed(monkeypatch):
    pretend(monkeypatch, "RTX 3060", "RTX 4090", compiler=False)
    assert chosen(device="cuda:0").startswith("cascade")
    assert chosen() == "personaplex bfloat16, voxcpm2 bfloat16, voxtral bfloat16"


def test_the_default_follows_the_memory_that_other_programs_leave(monkeypatch):
    free = pretend(monkeypatch, "RTX 3060", compiler=False)
    assert chosen().endswith("voxtral bfloat16")
    free["cuda:0"] = 10.5 * GB  # now only int8 fits, which is too slow without the kernels
    assert chosen() == "cascade, voxcpm2 bfloat16, whisper"
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda device: 2 * GB)  # the rest is our own
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda device: 2 * GB)
    with Engine() as engine:
        assert engine.default("transcribe").name == "voxtral"


@pytest.mark.parametrize(
    ("free", "expected"), [(40, "float32"), (15.5, "float32/int8"), (12, "bfloat16/int8")]
)
def test_a_cpu_gets_narrower_values_only_to_fit(monkeypatch, free, expected):
    pretend(monkeypatch)
    monkeypatch.setattr("speech.runtime.machine.memory", lambda: (int(free * GB), 64 * GB))
    fit = fit_of("personaplex")
    assert way(fit) == expected and fit.fits


def test_the_estimates_follow_the_window_the_cache_dtype_and_the_slots(monkeypatch):
    pretend(monkeypatch, "H100")
    full, small = fit_of("personaplex"), fit_of("personaplex", window=2048, cache_dtype="float8")
    assert (full.needed - small.needed) / GB == pytest.approx(1.57 - 0.54, abs=0.01)
    assert small.seconds < full.seconds
    many = fit_of("personaplex", window=2048, cache_dtype="float8", slots=11)
    assert (many.needed - small.needed) / GB == pytest.approx(5.4, abs=0.05)


def test_doctor_says_what_keeps_up_in_whole_lines(monkeypatch, capsys):
    pretend(monkeypatch, "GTX 1080 Ti", "RTX 4090")
    monkeypatch.setenv("COLUMNS", "40")
    on_card, on_cpu = (run_cli(capsys, "doctor", *flags).out for flags in ([], ["--device", "cpu"]))
    assert "no code for it" in on_card and "cuda:1, RTX 4090, 25.3 GB, 1008 GB/s\n" in on_card
    for out, speed in ((on_card, "should keep up"), (on_cpu, "too slow")):
        row = next(line for line in out.splitlines() if line.startswith("personaplex"))
        assert speed in row and row.endswith("NVIDIA Open Model License") and "\x1b" not in out


machine = None


@pytest.fixture
def loaders(monkeypatch, tmp_path):
    """Call it with cards. It then notes what the large models' loaders and steps see."""
    seen = SimpleNamespace(log=[], card=-1, synchronised=set())

    @contextmanager
    def current(index):
        seen.card = index
        yield

    def on(*cards):
        seen.free = pretend(monkeypatch, *cards)
        seen.total, seen.held = max(seen.free.values(), default=0), 0
        for name in ("memory_allocated", "memory_reserved"):
            monkeypatch.setattr(torch.cuda, name, lambda device: seen.held)
        return seen

    monkeypatch.setattr(f"{__name__}.machine", seen)
    monkeypatch.setattr(torch.cuda, "device", current)
    monkeypatch.setattr(torch.cuda, "synchronize", seen.synchronised.add)
    monkeypatch.setattr(downloads, "cached", lambda *_: tmp_path)
    monkeypatch.setitem(CATALOGUE, "echo", stand_ins.ENTRIES["echo"])
    for name in LARGE:
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], loader=f"{__name__}:load_{name}"))
    return on


async def _load(spec, context, folder, placement):
    machine.log.append("begin")
    async with context.borrow("echo"):
        await asyncio.sleep(0.01)
    slot = 2 * spec.cache_values or 10**8
    machine.free[str(placement.device)] -= memory_needed(spec, 2, placement.quantize) - slot
    slots = placement.count_slots(slot)
    machine.free[str(placement.device)] -= slots * slot
    machine.log.append("end")
    machine.held = machine.total - machine.free[str(placement.device)]
    uploaded_on = await context.work(placement.run, lambda: machine.card)
    return SimpleNamespace(placement=placement, slots=slots, uploaded_on=uploaded_on)


def __getattr__(name):
    if not name.startswith("load_"):
        raise AttributeError(name)
    return lambda *arguments: _load(CATALOGUE[name.removeprefix("load_")], *arguments)


def borrow(engine, name):
    async def job(context):
        async with context.borrow(name) as model:
            model.stepped_on = await context.step(lambda: machine.card)
            return model

    return engine.run(job)


@pytest.mark.parametrize("order", [LARGE, LARGE[::-1]])
def test_three_jobs_load_one_at_a_time_and_share_a_24_gb_card(loaders, order):
    seen = loaders("RTX 4090")
    with Engine() as engine:
        for stream in [borrow(engine, name) for name in order]:
            stream.result()
        assert set(LARGE) < set(engine.loaded())
    assert seen.log == ["begin", "end"] * 3 and seen.free["cuda:0"] > 0


@pytest.mark.parametrize(
    ("card", "missing", "expected"),
    [("H100", "", LARGE), ("H100", "openbmb", LARGE[::2]), ("RTX 3060", "", LARGE[:1]), ("MPS", "", ())],
)
def test_the_planned_models_that_are_downloaded_can_be_preloaded(
    loaders, monkeypatch, card, missing, expected
):
    loaders(card)
    cached = downloads.cached
    monkeypatch.setattr(downloads, "cached", lambda repo, *_: repo.split("/")[0] != missing and cached())
    with Engine() as engine:
        engine.preload().result()
        assert tuple(name for name in engine.loaded() if name in LARGE) == expected


def test_a_model_on_the_second_card_never_touches_the_first(loaders):
    seen = loaders("RTX 3070", "H100")
    del seen.free["cuda:0"]
    asked = ModelSettings(device="cuda:1", quantize="int8", window=2048, cache_dtype="float8")
    with Engine(Settings(common=asked)) as engine:
        model = borrow(engine, "personaplex").result()
        engine.unload("personaplex")
    assert (model.uploaded_on, model.stepped_on, seen.card, seen.synchronised) == (1, 1, 1, {1})
    assert (model.placement.window, model.placement.cache_dtype) == (2048, torch.float8_e4m3fn)
    assert model.placement.count_slots(10**8) > 32


def test_int4_is_loaded_only_on_request_and_with_a_warning(loaders):
    loaders("RTX 3070")
    with Engine() as engine, pytest.raises(ModelError, match="does not fit with int8"):
        borrow(engine, "personaplex").result()
    with Engine(Settings(common=ModelSettings(quantize="int4"))) as engine:
        (notice,) = (event for event in borrow(engine, "personaplex") if isinstance(event, Notice))
    assert notice.warning and "int4" in notice.text


@pytest.mark.parametrize(("card", "cause"), [("GTX 1080 Ti", "no code for GTX"), ("T4", "T4 lacks")])
def test_what_a_card_cannot_run_is_refused_before_the_download(loaders, monkeypatch, card, cause):
    loaders(card)
    monkeypatch.setattr(downloads, "cached", None)
    asked = Settings(common=ModelSettings(device="cuda", quantize="int4"))
    with Engine(asked) as engine, pytest.raises(ModelError, match=cause):
        borrow(engine, "voxtral").result()


def test_bandwidth_can_be_measured():
    assert 1e8 < hardware._measure_bandwidth("cpu") < 1e13
