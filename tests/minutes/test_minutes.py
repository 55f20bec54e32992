import io
import json

import docx
import pytest

import speech
from speech.errors import InputError
from speech.events import Notice, Word
from speech.jobs.minutes import MinutesRequest, make_minutes
from speech.library.documents.minutes import Item, Minutes
from speech.library.documents.transcript import Transcript
from speech.minutes import writing
from speech.minutes.sentences import sentences
from speech.minutes.verification import Verifier
from speech.models.chat.remote import RemoteChat
from speech.models.options import ChatEndpoint
from speech.text.transcript_files import read_words
from tests.support.cli import run_cli
from tests.support.servers import chat_server

MEETING = [
    ("Ada", "Good morning. Let's start with the budget for the spring catalogue."),
    ("Ben", "The printer wants twenty-five hundred euros for the catalogue, um, on glossy paper."),
    ("Ada", "Maybe we could drop the catalogue altogether."),
    ("Ben", "No, the shops rely on it."),
    ("Ada", "Then we have decided to print on matte paper."),
    ("Ben", "I'll send the order to the printer by Friday."),
    ("Ada", "Chloe, can you check the photographs?"),
    ("Chloe", "Sure. Who pays for the shipping to Norway?"),
    ("Ada", "I don't know yet."),
    ("Chloe", "Is the printer in Leeds?"),
    ("Ben", "Yes, it is."),
]


def transcript(turns=MEETING):
    words = [
        Word(f" {text}", 10 * turn + index / 2, 10 * turn + index / 2 + 0.4, speaker)
        for turn, (speaker, said) in enumerate(turns)
        for index, text in enumerate(said.split())
    ]
    return Transcript(tuple(words), "en")


def made(engine, turns=MEETING, **fields):
    stream = make_minutes(engine, MinutesRequest(transcript=transcript(turns), **fields))
    notices = [event.code for event in stream if isinstance(event, Notice)]
    return stream.result(), notices


def written(*items):
    lines = "\n".join(json.dumps(item) for item in items)
    return json.dumps({"choices": [{"message": {"content": f"```json\n{lines}\n```"}}]}).encode()


def test_the_small_model_is_not_asked_and_the_items_are_the_speakers_own(engine, monkeypatch):
    monkeypatch.setattr("speech.jobs.minutes.open_chat", None)
    minutes, _ = made(engine)
    assert minutes.attendees == ("Ada", "Ben", "Chloe") and not minutes.written_by
    assert [(i.kind, i.text, i.speaker, i.start, i.owner) for i in minutes.items if i.kind != "summary"] == [
        ("decision", "Then we have decided to print on matte paper.", "Ada", 40, None),
        ("action", "I'll send the order to the printer by Friday.", "Ben", 50, "Ben"),
        ("action", "Chloe, can you check the photographs?", "Ada", 60, "Chloe"),
        ("question", "Who pays for the shipping to Norway?", "Chloe", 70.5, None),
    ]
    assert minutes.items[0].kind == "summary"
    assert all(item.quote in transcript().text for item in minutes.items)


def test_a_matter_that_is_left_open_comes_with_its_question(engine):
    turns = [
        *MEETING[:2],
        ("Ada", "Who pays for the van?"),
        ("Ben", "We have not decided yet."),
        *MEETING[2:7],
    ]
    minutes, _ = made(engine, turns)
    questions = [(item.text, item.speaker) for item in minutes.items if item.kind == "question"]
    assert questions == [("Who pays for the van? We have not decided yet.", "Ada")]


ORDER = "send the order to the printer"


@pytest.mark.parametrize(
    ("text", "quote", "owner", "kept"),
    [
        ("Ben sends the order by Friday.", ORDER, "Ben", True),
        ("Send the order.", "Ben: I’ll SEND the order", "", True),
        ("The catalogue costs 2,500 euros.", "for the catalogue on glossy paper", "", True),
        ("Ben sends the order.", "I will post the order", "", False),
        ("Ben sends the order.", "the", "", False),
        ("Ben sends the order by Monday.", ORDER, "", False),
        ("Ben sends the order by the end of the month.", ORDER, "", False),
        ("Ben sends the order in 3 days.", ORDER, "", False),
        ("The order is for five hundred euros.", ORDER, "", False),
        ("Ben sends the order to Acme.", ORDER, "", False),
        ("Priya sends the order.", ORDER, "", False),
        ("Send the order.", ORDER, "Priya", False),
        ("The office will be closed.", ORDER, "", False),
        ("Matte paper is ordered.", "on matte paper I'll send the order", "", False),
    ],
)
def test_an_item_needs_its_quote_names_numbers_and_dates(text, quote, owner, kept):
    said = sentences(transcript().words)
    assert bool(Verifier(said).quoted(said, text, quote, owner)) is kept


def test_a_server_writes_in_passes_and_what_it_invents_is_dropped(engine, monkeypatch):
    monkeypatch.setattr(writing, "PART_CHARACTERS", 350)
    answer = written(
        {"kind": "action", "text": "Ben orders the print.", "quote": ORDER, "owner": "Ben"},
        {"kind": "decision", "text": "The order goes out on 3 June.", "quote": ORDER},
        {"kind": 7, "text": None},
    )
    with chat_server(answer) as (url, requests):
        minutes, notices = made(engine, chat=ChatEndpoint(url, "llama"))
    assert minutes.items == (Item("action", "Ben orders the print.", MEETING[5][1], "Ben", 50, 54.4, "Ben"),)
    assert (minutes.written_by, notices) == ("llama", ["unsupported_items"])
    sent = [request["messages"][-1]["content"] for request in requests]
    assert len(sent) > 1 and "Ada: Good morning." in sent[0] and "Ben: Yes, it is." in sent[-1]


def test_a_middling_model_loses_what_it_mislabels_and_gets_what_it_misses(engine, monkeypatch):
    monkeypatch.setattr(RemoteChat, "parameters", 1.7e9)
    right = {"kind": "action", "text": "Ben orders the print.", "quote": ORDER}
    wrong = {"kind": "decision", "text": "The shops rely on it.", "quote": "the shops rely on it"}
    with chat_server(written(right, wrong)) as (url, _):
        texts = [item.text for item in made(engine, chat=ChatEndpoint(url, "llama"))[0].items]
    assert texts[0] == right["text"] and MEETING[4][1] in texts
    assert wrong["text"] not in texts and MEETING[5][1] not in texts


def test_a_server_that_writes_nothing_usable_gives_way(engine):
    with chat_server("It was a fine meeting.") as (url, _):
        minutes, notices = made(engine, chat=ChatEndpoint(url, "llama"))
    assert minutes == made(engine)[0] and notices == ["own_sentences"]


@pytest.mark.parametrize("format", ["json", "srt", "vtt"])
def test_an_exported_transcript_gives_the_same_minutes(engine, capsys, tmp_path, format):
    (file := tmp_path / f"spring.{format}").write_text(transcript().export(format), encoding="utf-16")
    assert run_cli(capsys, "minutes", file, "-o", tmp_path / "out.json").code == 0
    stored = json.loads((tmp_path / "out.json").read_bytes())
    assert (stored["title"], stored["attendees"]) == ("spring", ["Ada", "Ben", "Chloe"])
    assert [
        (item["kind"], item["quote"], item["speaker"], round(item["start"], -1)) for item in stored["items"]
    ] == [(item.kind, item.quote, item.speaker, round(item.start, -1)) for item in made(engine)[0].items]


def test_the_command_prints_markdown_and_never_writes_over_its_input(capsys, tmp_path):
    (file := tmp_path / "spring.json").write_text(transcript().export("json"))
    assert "- **Ben:** I'll send the order" in run_cli(capsys, "minutes", file).out
    assert "destroy the input" in run_cli(capsys, "minutes", file, "-o", file).err
    with speech.Antiphon() as app:
        texts = [[item.text for item in app.minutes(source).items] for source in (file, transcript())]
    assert texts[0] == texts[1] and MEETING[4][1] in texts[0]


@pytest.mark.parametrize(
    "text", ["", "[" * 10**5, '{"lines": [{"text": "a", "start": "x"}]}', "WEBVTT\n", "[]"]
)
def test_a_file_that_is_no_transcript_is_refused(tmp_path, text):
    (file := tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json"):
        read_words(file)


def test_subtitles_of_other_programs_are_read(tmp_path):
    (file := tmp_path / "a.vtt").write_text(
        "WEBVTT\r\n\r\nNOTE made up\r\n\r\nid-1\r\n00:01.000 --> 00:02.000 align:start\r\n"
        "<v.loud Ada L>Fish &amp; <i>chips</i></v>\r\n2\r\n01:00:00,000 --> 01:00:01,000\r\nNote: 1 < 2\r\n"
    )
    words = read_words(file)
    assert "".join(word.text for word in words) == " Fish & chips Note: 1 < 2"
    assert (words[0].start, words[3].start, words[0].speaker) == (1, 3600, "Ada L")


def test_text_stays_text_in_each_format():
    text = "<b>*Ship*</b> [it](x) & go"
    minutes = Minutes(
        "A\x00 #1", "", ("Zoë",), (Item("action", text, "ship\ud83d it", "Zoë", 3661, 3662, "Zoë"),)
    )
    paragraphs = [
        paragraph.text for paragraph in docx.Document(io.BytesIO(minutes.export("docx"))).paragraphs
    ]
    assert paragraphs[:2] == ["A #1", "Attended: Zoë"]
    assert f"Zoë: {text}\nZoë, 1:01:01: “ship it”" in paragraphs
    assert r"\<b\>\*Ship\*\</b\> \[it\](x) \& go" in minutes.export("md").decode()
    assert json.loads(minutes.export("json"))["items"][0]["text"] == text
