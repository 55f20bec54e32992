import pytest

from speech.events import Said
from speech.text.turns import Turns


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        pytest.param(
            [("agent", " Fine.", 2, 3), ("user", " How", 0, 1), ("user", " so?", 1, 1.5)],
            "user: How so?\nagent: Fine.\n",
            id="late words go first",
        ),
        pytest.param(
            [("agent", " One", 0, 1), ("user", " Mm.", 0.5, 0.8), ("agent", " two.", 1, 2)],
            "agent: One two.\nuser: Mm.\n",
            id="talking over",
        ),
        pytest.param(
            [("agent", " Tea?", 0, 1), ("user", " Yes.", 1.1, 1.4), ("agent", " Good.", 1.5, 2)],
            "agent: Tea?\nuser: Yes.\nagent: Good.\n",
            id="a quick answer",
        ),
        pytest.param(
            [("agent", " Tea?", 0, 1), ("agent", " Good.", 4, 5), ("user", " Yes\nplease.", 2, 3)],
            "agent: Tea?\nuser: Yes please.\nagent: Good.\n",
            id="an answer that is written late",
        ),
        pytest.param(
            [("agent", " One", 0, 1, "a"), ("user", " Okay.", 1.2, 2, "b"), ("agent", " two.", 9, 10, "a")],
            "agent: One two.\nuser: Okay.\n",
            id="one response is one turn, however long it pauses",
        ),
    ],
)
def test_turns_are_in_time_order(said, expected):
    turns = Turns()
    for fields in said:
        turns.add(Said(*fields))
    assert "".join(f"{turn}\n" for turn in turns) == expected
