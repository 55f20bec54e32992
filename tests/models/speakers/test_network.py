import numpy as np
import pytest

from speech.cli.doctor import verify
from speech.models import catalogue
from tests.support.dialogue import dialogue

pytestmark = pytest.mark.usefixtures("speaker_model")


def test_an_embedding_ignores_the_level_and_is_finite_for_any_audio(engine, say):
    pcm = dialogue(say)[0][:24_000]

    async def job(context):
        async with context.borrow("speakers") as encoder:
            return [encoder.embed(part) for part in (pcm, pcm / 300, pcm[8000:8010], 0 * pcm)]

    loud, quiet, *odd = engine.run(job).result()
    assert loud.shape == (192,) and loud.min() < 0  # a stray last ReLU would leave none negative
    assert loud @ quiet == pytest.approx(1, abs=1e-3)
    assert np.isfinite(odd).all()


@pytest.mark.slow
def test_doctor_verifies_it(engine, capsys):
    assert verify(engine, catalogue.find("speakers")), capsys.readouterr().out
