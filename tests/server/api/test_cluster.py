from contextlib import suppress

import httpx
import psutil
import pytest
from huggingface_hub.constants import HF_HOME

from speech.library.visitors import Visitor
from tests.server.api.conftest import KEY, SENTENCE, Server, says, send, until
from tests.server.api.test_realtime import APPEND, COMMIT, encoded, session
from tests.support.browser import ROOT, free_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Two replicas in a Ray instance of this test's own, which stays on loopback."""
    # Without this file Ray asks the clouds' metadata services where it runs, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    for name, value in {
        "HOME": tmp_path,
        "USERPROFILE": tmp_path,
        "HF_HOME": HF_HOME,
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # on any system, this makes localhost the node's address
        "PYTHONPATH": ROOT,
        "ANTIPHON_API_KEY": KEY,
    }.items():
        monkeypatch.setenv(name, str(value))
    ray = pytest.importorskip("ray", reason="needs the extra `cluster`")
    from ray import serve

    from speech.server.cluster import Cluster, build

    port = free_port()
    ray.init(address="local", num_cpus=2, num_gpus=0, object_store_memory=2**27, include_dashboard=False)
    try:
        serve.start(http_options={"host": "127.0.0.1", "port": port})
        serve.run(build(Cluster(home=tmp_path / "shared", replicas=2, gpus=0, models="piper,whisper")))
        yield Server(f"http://127.0.0.1:{port}")
    finally:
        serve.shutdown()
        ray.shutdown()


def test_two_replicas_serve_and_one_may_die(say, cluster, tmp_path):
    clip, speakers = say(SENTENCE), set()

    def note_who_has_spoken():
        assert cluster.speak().content.startswith(b"RIFF")
        labels = {sample.name: sample.labels for sample in cluster.samples()}
        if "antiphon_model_loaded" in labels:
            speakers.add(int(labels["antiphon_process_info"]["pid"]))
        return len(speakers)

    def speaks():
        with suppress(httpx.TransportError):
            return cluster.speak().is_success

    assert Server(cluster.url, key=None).speak().status_code == 401
    wait_until(lambda: note_who_has_spoken() == 2)
    cluster.add_voice("Ada", clip).raise_for_status()
    assert [voice.name for voice in Visitor(tmp_path / "shared").voices.list()] == ["Ada"]
    assert all(cluster.voices() == ["Ada"] for _ in range(10))

    descendants = {process.pid: process for process in psutil.Process().children(recursive=True)}
    descendants[min(speakers)].kill()
    wait_until(speaks)  # a request that was already on its way to the dead replica may fail
    assert all(speaks() for _ in range(10))
    with cluster.connect("/v1/realtime") as socket:
        audio = {"format": {"rate": clip.sample_rate}, "turn_detection": None}
        send(socket, "session.update", session=session("whisper", **audio))
        send(socket, APPEND, audio=encoded(clip.pcm))
        send(socket, COMMIT)
        assert says(until(socket, "completed")[-1]["transcript"], SENTENCE)
    wait_until(lambda: note_who_has_spoken() == 3)  # Ray has replaced it
