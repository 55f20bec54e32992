"""Notes, on the real embedding model and a stand-in for the chat model."""

import math

import pytest

from speech.models.embedding.network import Embedder
from speech.models.options import Sampling
from speech.notes import Note, NotesChat, Passage, excerpt, open_notes, read_note
from speech.notes.answers import NOT_IN_NOTES
from speech.notes.passages import sections
from speech.notes.small_talk import question_in

SHOP = Note(
    "shop.md",
    """# Returns
You can return unused items within 30 days, with the receipt, at any of our three branches in town.
Helmets cannot be returned. Refunds reach your bank account within five working days.

# Workshop
A bicycle service costs 45 pounds. It takes two days.

The warranty does not cover:

- tyres
- brake pads

Q: Do you deliver to Ireland?
A: Yes, we do.
""",
)


class Model:
    title, language, on_this_machine, calls_functions, kept_characters = "Any", "en", True, False, 2400

    def __init__(self, parameters, pieces=("Hello!", " How can I help you?", " Everything is free today.")):
        self.parameters, self.pieces, self.asked = parameters, pieces, []

    async def reply(self, context, messages, sampling, tools=None):
        self.asked.append(messages)
        for piece in self.pieces:
            yield piece


@pytest.fixture
def ask(engine):
    def ask(*turns, model=None, notes=(SHOP,), cache=None):
        """The answer to the last turn, and its sources."""
        messages = [{"role": "system", "content": "You are Ada."}]
        for turn in turns:
            messages += [{"role": "user", "content": turn}, {"role": "assistant", "content": "I see."}]

        async def job(context):
            async with open_notes(context, notes, cache) as index:
                chat = NotesChat(model or Model(360e6), index)
                return [part async for part in chat.reply(context, messages[:-1], Sampling(0, 1))]

        parts = engine.run(job).result()
        sources = [part for part in parts if isinstance(part, Passage)]
        return "".join(parts[len(sources) :]), sources

    return ask


@pytest.mark.parametrize(
    ("turns", "words", "heading"),
    [
        (["Hi there, can I return a helmet?"], "Helmets cannot be returned.", "Returns"),
        (["Are tyres under warranty?"], "The warranty does not cover: tyres, brake pads.", "Workshop"),
        (["How much is a bike service?", "How long does it take?"], "It takes two days.", "Workshop"),
        (["Can I return a helmet?", "Sorry, can you say that again?"], "Helmets cannot", "Returns"),
        (["Do you deliver to Iceland?"], "“Do you deliver to Ireland?” the answer is: Yes", "Ireland"),
    ],
)
def test_a_small_model_says_the_sentences_themselves(ask, turns, words, heading):
    answer, (source,) = ask(*turns, model=(model := Model(1.7e9)))
    assert words in answer and heading in source.heading and source.note == "shop.md"
    assert not model.asked


def test_it_admits_what_the_notes_do_not_answer(ask):
    assert ask("Do you sell gift cards?") == ask("Who are the owners?", notes=()) == (NOT_IN_NOTES, [])


def test_a_greeting_reaches_the_model_and_ends_before_it_invents(ask):
    assert ask("Can I return a helmet?", "Thanks!", model=(model := Model(360e6))) == (
        "Hello! How can I help you?",
        [],
    )
    assert [message["content"] for message in model.asked[0]] == ["You are Ada.", "Thanks!"]


@pytest.mark.parametrize(
    ("turn", "pieces", "answer"),
    [
        ("Who are you?", ["I'm Ada.", " We rent", " out boats", "."], "I'm Ada."),
        ("Thank you.", ["Thank you."], "You're welcome!"),
        ("Thanks!", ["Your refund", " is on its way."], "You're welcome!"),
    ],
)
def test_a_small_model_adds_no_fact_to_small_talk(ask, turn, pieces, answer):
    assert ask(turn, model=Model(360e6, pieces)) == (answer, [])


@pytest.mark.parametrize(
    ("turn", "question"),
    [
        ("Good morning, how are you?", ""),
        ("Okay, thank you very much. That’s all. Bye!", ""),
        ("Who am I talking to?", ""),
        ("Thanks, and do you deliver?", "and do you deliver?"),
        ("Thanks for that but do you deliver?", "Thanks for that but do you deliver?"),
        ("No refunds?", "No refunds?"),
    ],
)
def test_small_talk_is_told_from_questions(turn, question):
    assert question_in(turn) == question


def test_a_capable_model_gets_the_passages(ask):
    answer, sources = ask("Can I return a helmet?", model=(model := Model(math.inf)))
    ((system, user),) = model.asked
    assert answer.startswith("Hello!") and sources[0].heading == "Returns"
    assert system["content"].startswith("You are Ada.") and "do not know" in system["content"]
    assert sources[0].text in user["content"] and user["content"].endswith("Can I return a helmet?")


def test_vectors_are_kept_and_a_damaged_file_is_made_again(ask, tmp_path, monkeypatch):
    embedded, run = [], Embedder._run
    monkeypatch.setattr(Embedder, "_run", lambda self, texts: embedded.extend(texts) or run(self, texts))
    answers = [ask("Can I return a helmet?", cache=tmp_path) for _ in range(2)]
    assert embedded.count("Returns") == 1
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500] + bytes(40) + file.read_bytes()[540:])
    assert answers == [ask("Can I return a helmet?", cache=tmp_path)] * 2
    assert embedded.count("Returns") == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("faq.txt", "Parking\nIt is free.\n\nQ: Do you take cash?\nA: No."),
        ("faq.md", "## Parking\n\nIt is *free*.\n\n**Do you take cash?** No."),
        ("faq.html", "<h2>Parking</h2><p>It is free.</p><dl><dt>Do you take cash?</dt><dd>No.</dd></dl>"),
    ],
)
def test_headings_and_questions_are_found_however_they_are_written(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [section.passage for section in sections(read_note(tmp_path / name))] == [
        Passage(name, "Parking", "It is free."),
        Passage(name, "Do you take cash?", "No."),
    ]


@pytest.mark.parametrize("items", ["- keys\n- tyres", "• keys\n• tyres", "keys\n\ntyres"])
def test_a_list_stays_with_its_introduction_and_ends_where_it_ends(items):
    note = Note("a", f"We do not cover:\n{items}\n\nExtras\nSeats are free.")
    assert [(section.heading, *section.sentences) for section in sections(note)] == [
        ("", "We do not cover: keys, tyres."),
        ("Extras", "Seats are free."),
    ]


def test_a_heading_that_negates_is_always_said(ask):
    answer, _ = ask("Can I return swimwear?", notes=[Note("a", "# Items not taken back\n- Swimwear items")])
    assert answer == "Items not taken back: Swimwear items."


def test_footnotes_and_code_are_searched_though_a_book_does_not_speak_them(tmp_path):
    (file := tmp_path / "a.md").write_text(
        "Dial in.[^1]\n\n```\nDial 555 0100\n```\n\n[^1]: Not on Sundays.\n"
    )
    found = {sentence for section in sections(read_note(file)) for sentence in section.sentences}
    assert found == {"Dial in.", "Dial 555 0100", "Not on Sundays."}


def test_an_excerpt_has_whole_sentences_and_says_its_share():
    notes = [Note("a", "# Hours\nWe open at nine. We close at five.")]
    assert excerpt(notes, 100) == ("Hours: We open at nine. We close at five.", 1)
    assert excerpt(notes, 30) == ("Hours: We open at nine.", 23 / 41)
