import pytest

from speech.jobs.talk import TalkRequest
from speech.jobs.transcribe import TranscribeRequest
from speech.server.errors import RequestError
from speech.server.validation import checked, given_options, option_fields


def options(request, given):
    return given_options(checked(option_fields(request), given), request)


def test_only_known_options_that_are_given_are_kept():
    given = {"greeting": None, "patience": 1, "chat": {"url": "http://x"}}
    assert options(TalkRequest, given) == {"patience": 1.0}
    assert options(TranscribeRequest, {"voice": "Ada", "speakers": True}) == {"speakers": True}


@pytest.mark.parametrize(("given", "named"), [({"patience": "long"}, "patience"), ([], "The request")])
def test_a_wrong_value_is_named(given, named):
    with pytest.raises(RequestError, match=named):
        options(TalkRequest, given)
