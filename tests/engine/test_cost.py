from speech.engine.cost import of_light_model
from speech.models import catalogue
from speech.runtime import machine


def test_every_whisper_size_has_a_cost_that_grows_with_it():
    sizes = [spec for spec in catalogue.specs("transcribe") if spec.name.startswith("whisper")]
    costs = [of_light_model(spec).recording for spec in sorted(sizes, key=lambda spec: spec.download_bytes)]
    assert len(costs) == 4 and costs == sorted(set(costs))
    assert of_light_model(catalogue.find("voxtral")) is of_light_model(catalogue.find("some/whisper")) is None


def test_the_verdict_follows_the_machine(monkeypatch):
    def turbo(cores, flops):
        monkeypatch.setattr(machine, "cores", lambda: cores)
        monkeypatch.setattr(machine, "_core_flops", lambda: flops)
        return str(of_light_model(catalogue.find("whisper-large-v3-turbo")))

    assert turbo(1, machine.REFERENCE_FLOPS) == "about 51 min for an hour of audio; too slow for live use"
    assert turbo(8, machine.REFERENCE_FLOPS).endswith("live words come late")
    assert turbo(8, 4 * machine.REFERENCE_FLOPS).endswith("should keep up live")
