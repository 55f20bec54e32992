import pytest

from speech.text.prepare import prepare


def spoken_of(text, language="en", **options):
    return [segment.spoken for segment in prepare(text, language, **options)]


CASES = r"""
Capt. Reed met Sgt. Moss and Lt. Col. Hart near St. Anne. -> Captain Reed met Sergeant Moss and Lieutenant Colonel Hart near Saint Anne.
Mr. and Mrs. Vale met Gen. Lee Jr., and Mr Li. -> Mister and Missus Vale met General Lee Junior, and Mister Li.
We live on Baker St. It is near. -> We live on Baker St. | It is near.
MR. JUSTICE HOLMES: So. -> Mister justice holmes: So.
IT WAS LATE WHEN THE FERRY LEFT US on the quay. -> It was late when the ferry left us on the quay.
THE US ARMY AND THE FBI TOLD US -> The US army and the FBI told us
The US FDA, NASA and the IT desk. -> The US FDA, NASA and the IT desk.
We flew on a 737-8. -> We flew on a seven thirty-seven, eight.
An A320-200 or a 747–400 -> An A three twenty, two hundred or a seven forty-seven, four hundred
Fax 202–555–0143. -> Fax two zero two, five five five, zero one four three.
Case 07-1315 -> Case zero seven, one three one five
From 1914-18, pages 123-45, won 102-98 -> From nineteen fourteen to eighteen, pages one hundred twenty-three to forty-five, won one hundred two to ninety-eight
It was updated 1/1/20, not 1/1/98. -> It was updated January first, twenty twenty, not January first, nineteen ninety-eight.
The cliff is 70 ft. high. -> The cliff is seventy feet high.
Take 5 µg or 2 μg. -> Take five micrograms or two micrograms.
Chapter 01 -> Chapter one
You gain [3] points. Mana: [40]. -> You gain three points. | Mana: forty.
We paid $300⁶ for it (a boat)⁷ in the US³, 12%² more. -> We paid three hundred dollars for it (a boat) in the US, twelve percent more.
It is 10⁶ or 10⁻³ of 5 m². -> It is ten to the power of six or ten to the power of minus three of five square meters.
The area is $\pi r^2$. -> The area is pi r squared.
So \(E = mc^2\) holds. -> So E equals mc squared holds.
$$x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}$$ -> x equals −b plus or minus the square root of b squared minus four ac divided by two a
Add $\frac{1}{2}$ of $x_1$ and $\boxed{42}$. -> Add one half of x one and forty-two.
It costs $5 or $10, and 3$ or 4$. -> It costs five dollars or ten dollars, and three dollars or four dollars.
It is 12 lbs. and approx. 5 in. long. -> It is twelve pounds and approximately five inches long.
Room 4-12 or part 12-345 -> Room four, twelve or part twelve, three forty-five
$\frac{1}{2} m v^2$ is $50\%$ of E=mc². -> one half times m v squared is fifty percent of E equals mc squared.
H₂O is wet. -> H two O is wet.
"""  # noqa: E501


@pytest.mark.parametrize(("written", "spoken"), [line.split(" -> ") for line in CASES.strip().split("\n")])
def test_words_are_read_as_a_narrator_would(written, spoken):
    assert " | ".join(spoken_of(written)) == spoken


@pytest.mark.parametrize("title", ["Mr.", "Mrs.", "Capt.", "St.", "J."])
def test_no_piece_ends_at_a_title_or_an_initial(title):
    for words in range(20, 60):
        text = f"{'word ' * words}said {title} Vale, however long you stand {'there ' * 30}today."
        assert any(f"{title} Vale" in segment.typed for segment in prepare(text, "en")), words


@pytest.mark.parametrize(
    ("language", "prior", "spoken"),
    [
        ("en-GB", None, "the third of May twenty twenty-four"),
        (None, "en_GB", "the third of May twenty twenty-four"),
        ("en", "en-AU", "the third of May twenty twenty-four"),
        ("en-US", "en-GB", "March fifth, twenty twenty-four"),
        (None, "en", "March fifth, twenty twenty-four"),
    ],
)
def test_dates_follow_the_region_of_the_language_or_voice(language, prior, spoken):
    assert spoken_of("3/5/2024", language, prior=prior) == [spoken]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("every connec-\ntion and tele-\nphone", ["every connection and telephone"]),
        ("a well-\nknown part-\ntime Anglo-\nSaxon", ["a well-known part-time Anglo-Saxon"]),
        ("Things to pack:\nRope\nDry socks", ["Things to pack:", "Rope", "Dry socks"]),
        ("Shopping\nmilk\nbrown eggs", ["Shopping", "milk", "brown eggs"]),
        ("We met at the\nQuay, and\nleft", ["We met at the Quay, and left"]),
        ("<think>Be brief.</think>\n\nYes.\n\n```python\nprint(1)\n```\nDone.", ["Yes.", "Done."]),
        ("Be brief.</think>Yes.", ["Yes."]),
        ("One.\n\n~~~\n\nTwo.\n\n~~~\n\nThree.", ["One.", "Two.", "Three."]),
        ("Open:\n```\nNever closed.", ["Open:", "Never closed."]),
        ("As Li [2] says.\n\n[2] Li, Tides.", ["As Li says.", "two Li, Tides."]),
        ("# ADVENTURE I. A SCANDAL", ["Adventure one. A scandal"]),
    ],
)
def test_lines_and_blocks(text, pieces):
    assert spoken_of(text) == pieces


@pytest.mark.parametrize(
    "nested",
    [
        lambda depth: "  " * depth + "- ",
        lambda depth: "\t" * depth + "1. ",
        lambda depth: "> " * (depth + 1),
        lambda depth: "> - " * (depth + 1),
        lambda depth: "> " + "  " * depth + "* ",
    ],
)
def test_no_depth_of_lists_or_quotations_drops_text(nested):
    text = "\n".join(f"{nested(depth)}Item." for depth in range(80)) + "\n\nThe end."
    spoken = " ".join(spoken_of(text))
    assert spoken.count("Item") == 80 and spoken.endswith("The end.")
