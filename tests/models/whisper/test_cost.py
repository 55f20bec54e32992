from speech.models import catalogue
from speech.models.whisper import cost


def test_every_listed_size_has_a_cost_that_grows_with_it():
    sizes = [spec for spec in catalogue.specs("transcribe") if not spec.large]
    speeds = [cost.estimate(spec).times_real_time for spec in sorted(sizes, key=lambda e: e.download_bytes)]
    assert speeds == sorted(set(speeds), reverse=True)
    assert cost.estimate(catalogue.find("voxtral")) is cost.estimate(catalogue.find("some/whisper")) is None


def test_the_verdict_follows_the_machine(monkeypatch):
    def turbo(cores, flops):
        monkeypatch.setattr(cost, "cores", lambda: cores)
        monkeypatch.setattr(cost, "_core_flops", lambda: flops)
        return str(cost.estimate(catalogue.find("whisper-large-v3-turbo")))

    assert turbo(1, cost.REFERENCE_FLOPS) == "about 51 min for an hour of audio; too slow for live use"
    assert turbo(8, cost.REFERENCE_FLOPS).endswith("live words come late")
    assert turbo(8, 4 * cost.REFERENCE_FLOPS).endswith("should keep up live")
