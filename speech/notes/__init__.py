"""Notes: the documents that an agent answers from."""

from speech.events import Passage
from speech.notes.answers import NotesChat
from speech.notes.index import NotesIndex, open_notes
from speech.notes.passages import Note, excerpt, read_note

__all__ = ["Note", "NotesChat", "NotesIndex", "Passage", "excerpt", "open_notes", "read_note"]
