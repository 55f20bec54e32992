"""The routes behind the page's check of a model."""

from speech.server.page.tickets import PREFIX
from tests.support.browser import wait_until

CHECKS = f"{PREFIX}/checks"


def test_a_large_model_is_offered_once_and_never_to_visitors(site, public_site, engine, monkeypatch):
    monkeypatch.setattr(engine, "loaded", lambda: ["piper", "voxcpm2"])
    assert public_site.http.post(f"{CHECKS}/offers").json() == []
    assert public_site.http.post(CHECKS, json={"model": "piper"}).status_code in (404, 405)
    offers = [site.http.post(f"{CHECKS}/offers").json() for _ in range(2)]
    assert offers == [[{"model": "voxcpm2", "title": "VoxCPM2"}], []]


def test_a_check_ends_with_its_verdict(site):
    assert site.http.post(CHECKS, json={"model": "nothing"}).status_code == 400
    assert site.http.post(CHECKS, json={"model": "piper"}).json()["running"]
    assert "piper is being checked" in site.http.post(CHECKS, json={"model": "whisper"}).json()["detail"]
    wait_until(lambda: not site.http.get(CHECKS).json()["running"])
    assert site.http.get(CHECKS).json()["lines"][-1] == "PASS: Piper (light)"
