import pytest

from speech.jobs.enrol import is_reading

PASSAGE = "When the rain finally stopped, we walked down and watched the boats go by. I enjoyed it."


@pytest.mark.parametrize(
    ("heard", "read"),
    [
        (PASSAGE.upper(), True),
        (PASSAGE.replace("rain", "train").replace("go by", "goodbye"), True),
        (PASSAGE.removesuffix("I enjoyed it."), False),
        (f"Is this on? {PASSAGE}", False),
        (PASSAGE.replace("we walked", "we worked, sorry, we walked"), False),
        ("Something else altogether.", False),
        ("", False),
    ],
)
def test_the_offered_text_is_the_transcript_only_if_it_was_read(heard, read):
    assert is_reading(heard, PASSAGE) == read
