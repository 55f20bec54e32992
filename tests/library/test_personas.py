import json
from random import Random

import pytest

from speech.errors import InputError
from speech.jobs.talk import TalkRequest
from speech.library.visitors import Visitor, owner
from tests.support.cli import run_cli


@pytest.mark.parametrize("name", ["../../up", "Zoë 老师", "CON", "Teacher"])
def test_a_name_is_only_a_label_and_each_visitor_has_their_own(tmp_path, name):
    library = Visitor(tmp_path / "one").personas
    library.save(name, "You tutor.", {"language": "de", "voice": None, "chat": "http://x"})
    assert library.find(name).fields == {"persona": "You tutor.", "language": "de"}
    assert [persona.built_in for persona in library.list() if persona.name == name] == [False]
    assert [file.parent for file in tmp_path.rglob("*.json")] == [library.folder]
    assert all(persona.built_in for persona in Visitor(tmp_path / "other").personas.list())


def test_what_is_given_wins_over_the_persona_even_if_it_is_the_default():
    owner().personas.save("Ada", "You tutor.", {"voice": "v", "patience": 3, "greeting": "Hi."})
    request = TalkRequest.of(owner(), persona="Ada", patience=0.5, voice=None)
    assert (request.persona, request.voice, request.patience, request.greeting) == (
        "You tutor.",
        "v",
        0.5,
        "Hi.",
    )
    assert TalkRequest.of(owner(), persona="ada").persona == "ada"
    assert "tutor" in TalkRequest.of(owner(), persona="English practice").persona


def stored(**fields):
    return json.dumps({"format": 1, "name": "Ada", "instructions": "You tutor.", "settings": {}} | fields)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "damaged"),
        ('{"format": 2}', "newer version"),
        pytest.param("[" * 100_000, "damaged", id="nested"),
        (stored(name=None), "damaged"),
        (stored(instructions=None), "damaged"),
        (stored(settings={"voice": ["a"]}), "damaged"),
        (stored(settings={"language": 5}), "damaged"),
        (stored(settings={"patience": 99}), "damaged"),
    ],
)
def test_an_unreadable_persona_is_named_and_can_be_removed(content, cause):
    library = owner().personas
    library.save("Ada", "You tutor.")
    next(library.folder.iterdir()).write_text(content)
    assert cause in library.damaged()[0] and "Ada" not in [persona.name for persona in library.list()]
    with pytest.raises(InputError, match=cause):
        library.find("Ada")
    library.remove("Ada")
    assert not library.damaged()


def test_a_persona_that_is_cut_or_overwritten_anywhere_hides_no_other():
    library, random = owner().personas, Random(0)
    library.save("Ada", "You tutor.", {"language": "de", "patience": 2.5, "interruptible": False})
    whole = (file := next(library.folder.iterdir())).read_bytes()
    library.save("Bob", "You cook.")
    for _ in range(200):
        start, length = random.randrange(len(whole)), random.randrange(1, 9)
        file.write_bytes(
            whole[:start] + random.choice([b"", random.randbytes(length) + whole[start + length :]])
        )
        saved = [persona.name for persona in library.list() if not persona.built_in]
        assert "Bob" in saved and len(saved) + len(library.damaged()) == 2


def test_the_command_saves_changes_lists_and_removes(capsys):
    run_cli(capsys, "personas", "save", "Ada", "--persona", "You tutor.", "--language", "de")
    run_cli(capsys, "personas", "save", "Ada", "--patience", "2")
    assert "Ada\tlanguage=de, patience=2.0\tYou tutor.\n" in run_cli(capsys, "personas", "list").out
    assert "between 0 and 10" in run_cli(capsys, "personas", "save", "Ada", "--patience", "99").err
    assert run_cli(capsys, "personas", "remove", "Ada").code == 0
    assert "built in" in run_cli(capsys, "personas", "remove", "Teacher").err
    assert "Ada" not in run_cli(capsys, "personas").out
