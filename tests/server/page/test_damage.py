"""Damage to a stored file costs no more than the damaged part."""

import json
import random
import shutil
from contextlib import suppress

import pytest

from speech.errors import InputError
from speech.library import chat_server
from speech.library.pronunciations import Pronunciations
from speech.library.visitors import owner
from speech.server.page.routes import PREFIX
from tests.library.test_released import RELEASED

HISTORY = f"{PREFIX}/history"
STORED = RELEASED.with_name("6b656db")
FILES = sorted(
    file
    for release in (RELEASED, STORED)
    for file in release.rglob("*.*")
    if file.parent != release or file.name in ("chat-server.json", "pronunciations.json")
    if file.suffix not in (".srt", ".vtt")
)


@pytest.fixture
def visitor():
    for release in (RELEASED, STORED):
        shutil.copytree(release, owner().folder, dirs_exist_ok=True)
    return owner()


def nulled(value, rng):
    """With one of its values, at any depth, replaced by one of another type."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice([*value] if isinstance(value, dict) else range(len(value)))
        value[key] = nulled(value[key], rng)
        return value
    return rng.choice([None, None, None, [], {}, "\ud83d", -1])


def damages(content, is_json, rng):
    at = rng.randrange(min(len(content), 2000))
    yield content[:at]
    yield content[:at] + bytes(40) + content[at + 40 :]
    yield content[:at] + rng.randbytes(1) + content[at + 1 :]
    yield b"[" * 100_000
    for _ in range(4 * is_json):
        lines = content.splitlines() if content.startswith(b'{"type"') else [content]
        index = rng.randrange(len(lines))
        lines[index] = json.dumps(nulled(json.loads(lines[index]), rng)).encode()
        yield b"\n".join([*lines, b""])


def open_the_rest(visitor):
    assert len(visitor.voices.list()) + len(visitor.voices.damaged()) == 2
    assert visitor.personas.list()
    (book,) = (visitor.folder / "books").glob("*.json")
    readers = [
        chat_server.stored,
        Pronunciations(visitor.folder).read,
        lambda: visitor.books.get(book.stem),
    ]
    for read in [*readers, *(voice.reference for voice in visitor.voices.list())]:
        with suppress(InputError):
            read()


@pytest.mark.parametrize(
    ("seed", "share"), [(0, 0.2), *(pytest.param(seed, 1, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_any_damage_to_any_file_leaves_the_rest_open(site, visitor, seed, share):
    rng = random.Random(seed)
    whole = {entry["id"]: entry for entry in site.http.get(HISTORY).json()["entries"]}
    for original in rng.sample(FILES, round(share * len(FILES))):
        file = visitor.folder.joinpath(*original.relative_to(RELEASED.parent).parts[1:])
        hit = file.parent.name
        for content in damages(original.read_bytes(), "json" in file.suffix, rng):
            file.write_bytes(content)
            if hit not in whole:
                open_the_rest(visitor)
                continue
            listed = {entry["id"]: entry for entry in site.http.get(HISTORY).json()["entries"]}
            assert listed == whole | {hit: listed[hit]}, (file, content[:2000])
            answers = [details := site.http.get(f"{HISTORY}/{hit}")]
            formats = details.json().get("formats", ())
            tried = [format for format in formats if format in ("txt", "srt", "json", "wav")]
            answers += [site.http.get(f"{HISTORY}/{hit}/export/{format}") for format in tried]
            assert {answer.status_code for answer in answers} <= {200, 404}, (file, content[:2000])
            shutil.copytree(original.parent, file.parent, dirs_exist_ok=True)
        shutil.copy(original, file)


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line[:20] + bytes(40) + line[60:],
        lambda line: b"[" * 100_000,
        lambda line: line.replace(b'" Still"', b"null"),
        lambda line: line.replace(b"0.3", b"null"),
    ],
    ids=["NULs", "brackets", "null text", "null time"],
)
@pytest.mark.parametrize("was_open", [True, False])
def test_a_damaged_line_leaves_the_other_lines_and_the_audio(site, visitor, damage, was_open):
    folder = max((visitor.folder / "history").glob("[!.]*"))
    if not was_open:
        visitor.history.get(folder.name)
    first, second = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "journal.jsonl").write_bytes(damage(first.strip()) + b"\n" + second)
    assert site.http.get(HISTORY).json()["entries"][0]["damaged"] == was_open
    assert site.http.get(f"{HISTORY}/{folder.name}").json()["damaged"]
    assert site.http.get(f"{HISTORY}/{folder.name}/export/txt").text.strip() == "talking"
    assert site.http.get(f"{HISTORY}/{folder.name}/export/wav").content == (folder / "audio.wav").read_bytes()


def test_a_damaged_manifest_leaves_the_words_and_the_audio(site, visitor):
    for entry in visitor.history.list():
        if entry.format > 1:
            (entry.folder / "entry.json").write_bytes(b"[" * 100_000)
            details = site.http.get(f"{HISTORY}/{entry.id}").json()
            assert (details["kind"], details["text"], details["damaged"]) == (entry.kind, entry.text, True)
            assert site.http.get(f"{HISTORY}/{entry.id}/export/wav").is_success
    assert sum("damage" in entry for entry in site.http.get(HISTORY).json()["entries"]) == 5
