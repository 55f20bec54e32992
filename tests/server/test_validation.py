import pytest

from speech.jobs.talk import TalkRequest
from speech.jobs.transcribe import TranscribeRequest
from speech.server.errors import RequestError
from speech.server.validation import Name, checked_options


def test_only_known_options_that_are_given_are_kept():
    given = {"model": "cascade", "voice": None, "patience": 1, "continues": "id", "chat": {"url": "http://x"}}
    assert checked_options(TalkRequest, given, continues=Name) == {
        "model": "cascade",
        "patience": 1.0,
        "continues": "id",
    }
    assert checked_options(TranscribeRequest, {"voice": "Ada", "speakers": True}) == {"speakers": True}


@pytest.mark.parametrize(("given", "named"), [({"patience": "long"}, "patience"), ([], "The request")])
def test_a_wrong_value_is_named(given, named):
    with pytest.raises(RequestError, match=named):
        checked_options(TalkRequest, given)
