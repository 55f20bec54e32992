import pytest

from speech.errors import InputError
from speech.events import Words
from speech.library import chat_server
from speech.library import minutes as store
from speech.library.documents.minutes import Item, Minutes
from speech.library.documents.transcript import Transcript, words_record
from speech.library.storage import DamagedError
from speech.library.visitors import owner
from speech.models.options import ChatEndpoint
from speech.server.page.minutes import MinutesOptions, session
from tests.minutes.test_minutes import transcript
from tests.support.history import add, correct

MINUTES = Minutes(
    "Spring", "", ("Ada", "Ben"), (Item("action", "Ben orders.", "Ben here", "Ben", owner="Ben"),), "llama"
)


@pytest.fixture
def entry():
    return add(owner().history, "transcript", [words_record(Words(transcript().words, (), 110, "en"))])


def test_minutes_follow_a_renamed_speaker_even_through_an_edit_that_has_the_old_name(entry):
    revision = store.save(entry, MINUTES).revision
    correct(owner().history, entry.id, {"type": "rename", "old": "Ben", "new": "Bo"})
    store.save(entry, MINUTES, edit_of=revision)
    renamed = store.load(entry).minutes
    assert renamed.attendees == ("Ada", "Bo")
    assert renamed.items == (Item("action", "Bo orders.", "Ben here", "Bo", owner="Bo"),)
    with pytest.raises(store.ConflictError):
        store.save(entry, MINUTES, edit_of=revision)


@pytest.mark.parametrize("damage", [lambda data: data[:90], lambda data: data.replace(b'"action"', b"null")])
def test_damaged_minutes_leave_the_transcript_and_can_be_made_again(entry, damage):
    store.save(entry, MINUTES)
    (file := entry.folder / store.FILE).write_bytes(damage(file.read_bytes()))
    with pytest.raises(DamagedError):
        store.load(entry)
    assert entry.document(Transcript).speakers == ["Ada", "Ben", "Chloe"]
    store.save(entry, MINUTES)
    assert store.load(entry).minutes == MINUTES


def test_a_transcript_goes_only_to_the_host_that_the_user_was_told(engine, entry):
    chat_server.save(ChatEndpoint("https://chat.example/v1", "llama"))  # never called
    with pytest.raises(InputError, match="Nothing was sent"):
        session(engine, owner(), MinutesOptions(entry=entry.id))
    assert session(engine, owner(), MinutesOptions(entry=entry.id, sent_to="chat.example"))
