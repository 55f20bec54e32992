"""A meeting's minutes. They are kept in the folder of their transcript's history entry."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Literal, Self, TypeAlias

from speech.errors import InputError

ItemKind: TypeAlias = Literal["summary", "decision", "action", "question"]

HEADINGS: dict[ItemKind, str] = {
    "summary": "Summary",
    "decision": "Decisions",
    "action": "Action items",
    "question": "Open questions",
}
FORMATS = ("docx", "md", "json")
NONE_FOUND = "None were found."

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#]|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")  # which XML or UTF-8 cannot hold


@dataclass(frozen=True)
class Item:
    kind: ItemKind
    text: str
    quote: str = ""  # the words that it rests on. An item that the user has added has none
    speaker: str | None = None  # of the quote
    start: float | None = None  # None if the transcript has no times
    end: float | None = None
    owner: str | None = None  # of an action

    @property
    def source(self) -> str:
        """Who said it and when, with the words if the text does not repeat them."""
        seconds = int(self.start or 0)
        hours = f"{seconds // 3600}:{seconds // 60 % 60:02}" if seconds >= 3600 else seconds // 60
        clock = None if self.start is None else f"{hours}:{seconds % 60:02}"
        where = ", ".join(filter(None, (self.speaker, clock)))
        said = f"“{self.quote}”" if self.quote not in ("", self.text) else ""
        return ": ".join(filter(None, (where, said)))


@dataclass(frozen=True)
class Minutes:
    title: str
    date: str
    attendees: tuple[str, ...]
    items: tuple[Item, ...]
    written_by: str = ""  # the chat model; empty if the items are the speakers' own sentences

    def export(self, format: str) -> bytes:
        """As `md`, `docx` or `json`."""
        if format not in FORMATS:
            raise InputError(f"Minutes have no format {format!r}. Choose from: {', '.join(FORMATS)}.")
        if format == "docx":
            return self._docx()
        text = self._markdown() if format == "md" else json.dumps(asdict(self), ensure_ascii=False, indent=2)
        return f"{text}\n".encode(errors="replace")

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With new names for speakers. Words that were said stay as they are."""
        if not names:
            return self
        old = re.compile(
            rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?!\w)"
        )

        def item(item: Item) -> Item:
            text = old.sub(lambda found: names[found[0]], item.text) if self.written_by else item.text
            speaker, owner = (names.get(name or "", name) for name in (item.speaker, item.owner))
            return replace(item, text=text, speaker=speaker, owner=owner)

        attendees = dict.fromkeys(names.get(name, name) for name in self.attendees)
        return replace(self, attendees=tuple(attendees), items=tuple(map(item, self.items)))

    def _facts(self) -> Iterator[tuple[str, str]]:
        facts = {"Date": self.date, "Attended": ", ".join(self.attendees), "Drafted by": self.written_by}
        return ((label, _plain(value)) for label, value in facts.items() if value)

    def _sections(self) -> Iterator[tuple[str, list[Item]]]:
        for kind, heading in HEADINGS.items():
            yield heading, [item for item in self.items if item.kind == kind and item.text.strip()]

    def _markdown(self) -> str:
        blocks = [f"# {_escaped(self.title)}"]
        blocks += (f"**{label}:** {_escaped(value)}" for label, value in self._facts())
        for heading, items in self._sections():
            lines = []
            for item in items:
                owner = f"**{_escaped(item.owner)}:** " if item.owner else ""
                source = f"\n  > {_escaped(item.source)}" if item.source else ""
                lines.append(f"- {owner}{_escaped(item.text)}{source}")
            blocks += [f"## {heading}", "\n".join(lines) or NONE_FOUND]
        return "\n\n".join(blocks)

    def _docx(self) -> bytes:
        import docx  # here, since nothing else needs it

        document = docx.Document()
        properties = document.core_properties
        properties.title, properties.author, properties.comments = _plain(self.title)[:255], "", ""
        document.add_heading(_plain(self.title), 0)
        for label, value in self._facts():
            paragraph = document.add_paragraph()
            paragraph.add_run(f"{label}: ").bold = True
            paragraph.add_run(value)
        for heading, items in self._sections():
            document.add_heading(heading, 1)
            if not items:
                document.add_paragraph(NONE_FOUND)
            for item in items:
                paragraph = document.add_paragraph(style="List Bullet")
                if item.owner:
                    paragraph.add_run(f"{_plain(item.owner)}: ").bold = True
                paragraph.add_run(_plain(item.text))
                if item.source:
                    paragraph.add_run(f"\n{_plain(item.source)}", "Subtle Emphasis")
        document.save(file := io.BytesIO())
        return file.getvalue()


def _plain(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _plain(text))
