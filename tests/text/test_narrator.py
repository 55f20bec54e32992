"""Files as others made them. Each word of a document is spoken, or listed as left out."""

import html
import re
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.errors import InputError
from speech.text.books import read_book, read_pasted
from speech.text.prepare import prepare
from tests.support.needs import SPEECH_CLIPS
from tests.text.test_books import epub, pdf, zipped


def shared(name):
    path = SPEECH_CLIPS.parent / name
    return path if path.exists() else pytest.skip(f"needs {name} beside the speech clips")


def spoken(book):
    return " ".join(segment.spoken for segment in prepare(book.text, "en"))


def titles(book):
    return [chapter.title for chapter in book.chapters]


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8")
    return read_book(tmp_path / name)


def docx(path, body, **parts):
    members = {f"word/{name}.xml": f"<root>{xml}</root>" for name, xml in parts.items()}
    return zipped(path, {"word/document.xml": f"<document><body>{body}</body></document>", **members})


def paragraph(text, settings="", run=""):
    return f"<p><pPr>{settings}</pPr><r><rPr>{run}</rPr><t>{html.escape(text)}</t></r></p>"


@pytest.mark.parametrize(
    ("name", "chapters", "heard", "unheard"),
    [
        ("web-furniture.html", 1, "rise The island ferry", "Sign|User|Advert|rights|Most"),
        ("gutenberg-wrapper.txt", 2, "^Chapter one", "Gutenberg|licence"),
        ("txt-contents-list.txt", 3, "ferry Letter one Dear", "(?i)contents"),
        ("txt-numbered-titles.txt", 3, "^One. The quay", "I"),
        ("heading-level.html", 3, "Writer The Quay We", "Contents"),
        ("pdf-bookmarks-one-page.pdf", 3, "Quay We met", r"\d"),
        ("lost-under-contents.md", 4, "Tickets Buy your.*two bags", "Contents"),
        ("single-line-ends.txt", 2, "socks Chapter two", r"\d"),
        ("image-drop-cap.epub", 1, "There was no boat", r"\bhere"),
        ("equation.docx", 1, "Add one half of", "twelve"),
        ("subtitles.srt", 1, "^The ferry is late again. We can wait inside.$", "-->"),
        ("verse-line-numbers.html", 1, "the land, And", "ten"),
        ("pdf-line-numbers.pdf", 1, "^The witness", "two"),
        ("footnotes-chromium.pdf", 1, "to it in May. We paid three hundred dollars", "Walrus|power|squared"),
        ("footnotes-typst.pdf", 1, "year. We paid three hundred dollars for", "Walrus|one"),
        ("footnotes-long.pdf", 2, "weavers. Nobody now remembers", "(?i)walrus|Notes|one,"),
        ("linked-numbers.epub", 1, "^one In the.*chapter three and figure twelve.*eighty-four", r"\d"),
        ("symbol-font.docx", 1, "five micrograms", "five grams"),
        ("hidden-by-style.docx", 1, "^Question.$", "SECRET"),
        ("numbered-list.docx", 1, "one, Pay rent. two, See clause one", r"\d"),
    ],
)
def test_the_cases(name, chapters, heard, unheard):
    book = read_book(shared(f"cases/texts/{name}"))
    assert len(book.chapters) == chapters
    assert re.search(heard, spoken(book)) and not re.search(unheard, spoken(book))


@pytest.mark.parametrize("name", ["holmes.txt", "holmes.htm"])
def test_twelve_stories_are_twelve_chapters(name):
    book = read_book(shared(f"public/{name}"))
    assert len(book.chapters) == 12 and titles(book)[6] == "VII. THE ADVENTURE OF THE BLUE CARBUNCLE"
    assert "Gutenberg" not in book.text and book.title == "The Adventures of Sherlock Holmes"
    assert [part.kind for part in book.left_out] == ["licence", "credits", "contents", "licence"]
    pieces = prepare(book.chapters[1].text, "en")
    assert not [piece for piece in pieces if piece.typed.endswith(("Mr.", "Mrs.", "Dr.", "St."))]


def test_letters_open_a_novel():
    book = read_book(shared("public/frankenstein.txt"))
    assert titles(book) == [f"Letter {n}" for n in range(1, 5)] + [f"Chapter {n}" for n in range(1, 25)]


def test_only_the_article_of_a_saved_page_is_spoken():
    book, expected = (read_book(shared(f"public/wikipedia{kind}.html")) for kind in ("", "-expected"))
    ours, theirs = (Counter(re.findall(r"[a-z]+", each.text.lower())) for each in (book, expected))
    assert (ours & theirs).total() > 0.95 * max(ours.total(), theirs.total())
    assert "Privacy policy" in " ".join(part.text for part in book.left_out)


def test_government_pdfs_lose_their_stamps_line_numbers_and_notes():
    assert spoken(read_book(shared("public/scotus-transcript-p1.pdf"))).startswith("In the supreme court")
    book = read_book(shared("public/federal-register-2020-17221.pdf"))
    assert "after takeoff from Soekarno-Hatta International Airport" in book.text
    assert not re.search(r"VerDate|DSKJL|4769\d|Preliminary KNKT|\.{5}", book.text)


def test_a_contents_heading_alone_drops_nothing(tmp_path):
    book = saved(tmp_path, "a.md", "# Box\n\n## Contents\n\nRope\n\nTwo lamps\n\n## Care\n\nKeep it dry.")
    assert "Rope Two lamps" in spoken(book) and not book.left_out
    book = saved(tmp_path, "a.txt", "Yes.\n\nNo.\n\nThe tide came in.\n\nYes.\n\nNo.\n\nIt went out.")
    assert not book.left_out


def test_volumes_that_repeat_their_chapters_numbers_keep_them(tmp_path):
    heads = [head for part in ("I", "II") for head in (f"Book {part}", "Chapter 1", "Chapter 2")]
    body = "\n\n".join(head + "\n\nIt rained." * head.startswith("Chapter") for head in heads)
    book = saved(tmp_path, "a.txt", "Contents\n\n" + "\n\n".join(heads) + f"\n\n{body}")
    assert titles(book) == ["Chapter 1", "Chapter 2"] * 2
    assert [(part.kind, len(part.text.split("\n\n"))) for part in book.left_out] == [("contents", 7)]
    assert titles(saved(tmp_path, "a.txt", body)) == ["Chapter 1", "Chapter 2"] * 2


def test_front_matter_with_headings_of_its_own_does_not_hide_the_chapters(tmp_path):
    front = "<h1>Tides</h1><h2>Invocation</h2><p>For my crew.<h2>Credits</h2><p>I wrote it at sea."
    stories = "".join(f"<h3>{name}</h3><p>{'It rained all day. ' * 20}" for name in ("Ebb", "Flood", "Calm"))
    assert titles(saved(tmp_path, "a.html", front + stories)) == [
        "Invocation",
        "Credits",
        "Ebb",
        "Flood",
        "Calm",
    ]


def test_words_lists_notes_and_formulas(tmp_path):
    def item(text, level):
        return paragraph(text, f'<numPr><ilvl val="{level}"/><numId val="7"/></numPr>')

    numbering = (
        '<abstractNum abstractNumId="0"><lvl ilvl="0"><start val="3"/><lvlText val="%1."/></lvl>'
        '<lvl ilvl="1"><numFmt val="lowerLetter"/><lvlText val="(%2)"/></lvl></abstractNum>'
        '<num numId="7"><abstractNumId val="0"/></num>'
    )
    power = "<p><oMath><sSup><e><r><t>x</t></r></e><sup><r><t>2</t></r></sup></sSup></oMath></p>"
    noted = '<p><r><t>It cost $300</t></r><r><footnoteReference id="2"/></r></p>'
    body = item("Pay.", 0) + item("Now.", 1) + item("Twice.", 1) + item("Go.", 0) + power + noted
    body += paragraph("a_b: So [pause 2s] 5 * 3 & more.")
    notes = f'<footnote id="2">{paragraph("In cash.")}</footnote>'
    book = read_book(docx(tmp_path / "a", body, numbering=numbering, footnotes=notes))
    assert book.text.split("\n\n") == [
        *("3. Pay.", "(A) Now.", "(B) Twice.", "4. Go.", "x²", "It cost $300"),
        "a_b: So [pause 2s] 5 * 3 & more.",
    ]
    assert [(part.kind, part.text) for part in book.left_out] == [("notes", "In cash.")]


def test_a_page_without_landmarks_still_loses_its_furniture(tmp_path):
    story = "The tide turned early on Monday, and the harbour master closed the quay for most of the day."
    page = (
        "<div class='cookie-banner'>We use cookies.</div><div><h1>Tides</h1>"
        f"<p>{story}<div class='ad'>Advertisement</div><ol start=3><li>Wait.<li><p>Sail.</ol><p>{story}</div>"
        "<div id='comments'><h3>Comments</h3><p>First!</div><div class='footer'>All rights reserved.</div>"
    )
    assert saved(tmp_path, "a.html", page).text.split("\n\n") == [
        "# Tides",
        story,
        "3. Wait.",
        "4. Sail.",
        story,
    ]


def test_verses_lose_their_numbers_and_plain_text_its_notes(tmp_path):
    book = saved(tmp_path, "a.html", "<p>The tide went out<br>The gulls came down.<span class=x>5</span>")
    assert book.text == "The tide went out\n\nThe gulls came down."
    book = saved(tmp_path, "a.txt", "It was so.[1]\n\n[Footnote 1: A\nnote.]\n\n[Illustration]")
    assert spoken(book) == "It was so." and "note" in book.left_out[0].text


def test_mathml_is_a_formula(tmp_path):
    half = "<math><mfrac><mn>1</mn><mn>2</mn></mfrac><annotation>no</annotation></math>"
    assert spoken(saved(tmp_path, "a.html", f"<p>Add {half} cup on the 2<sup>nd</sup>.")) == (
        "Add one half cup on the second."
    )


@pytest.mark.parametrize(
    "text",
    [
        "WEBVTT\n\nNOTE x\n\nid\n00:01.000 --> 00:02.000 line:0\n"
        "<v Ada>It is\n\n00:02.000 --> 00:03.000\nlate.",
        "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<i>It is</i>\n2\n00:00:02,000 --> 00:00:03,000\nlate.\n",
        "[Script Info]\n[Events]\nDialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\i1}It is\\Nlate.",
    ],
)
def test_subtitles_give_their_words(tmp_path, text):
    assert saved(tmp_path, "a", text).text == "It is late."


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"{\\rtf1 Hello}", "RTF"),
        (b"% A paper\n\\documentclass{article}", "LaTeX"),
        (b'<?xml version="1.0"?>\n<FictionBook>', "FictionBook"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "png"),
        ({"META-INF/manifest.xml": ""}, "OpenDocument"),
        ({"_rels/.rels": "", "ppt/presentation.xml": ""}, "PowerPoint"),
    ],
)
def test_another_format_is_refused_by_its_name(tmp_path, data, name):
    zipped(tmp_path / "a", data) if isinstance(data, dict) else (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError, match=name):
        read_book(tmp_path / "a")


def test_bad_markup_is_read_or_refused_at_once(tmp_path):
    assert saved(tmp_path, "a.html", "<p>Words.</p>" + "<a " * 14_000).text == "Words."
    with pytest.raises(InputError, match="unclosed tags"):
        saved(tmp_path, "a.html", "<b>x" * 30_000 + "</i>" * 30_000)
    path = docx(tmp_path / "a", "<p/>" * 2_000_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read_book(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


def test_pasted_text_stays_as_typed_and_lists_what_is_not_spoken():
    book = read_pasted(text := "<think>Hm.</think>Run it.\n```sh\nls\n```")
    assert book.text == text and spoken(book) == "Run it."
    assert [(part.kind, part.text) for part in book.left_out] == [("reasoning", "Hm."), ("code", "ls")]


WORDS = st.sampled_from(
    ["Contents", "Notes", "Chapter", "Ebb", "FLOOD", "the", "tide", "rose.", "Part", "One"]
)
LINES = st.lists(WORDS, min_size=1, max_size=5).map(" ".join)
SHAPES = {
    "md": [
        "{}",
        "# {}",
        "### {}",
        "- [{}](#x)",
        "> {}",
        "```\n{}\n```",
        "<think>{}</think>",
        "1. {}",
        "~~~\n{}",
    ],
    "html": [
        *(
            "<p>{}",
            "<h1>{}</h1>",
            "<h3>{}</h3>",
            "<nav>{}</nav>",
            "<li><a href='#x'>{}</a>",
            "<aside>{}</aside>",
        ),
        *(
            "<main><p>{}</main>",
            "<b hidden>{}</b> ",
            "<div class='footnote'>{}</div>",
            "<pre><code>{}</code></pre>",
        ),
        *("<p><a href='#fn'>1</a> {}", "<table><td>{}</table>", "<footer>{}</footer>"),
    ],
    "docx": [("", ""), ('<pStyle val="Heading1"/>', ""), ('<pStyle val="TOC1"/>', ""), ("", "<vanish/>")],
    "pdf": [7, 10, 10, 18],
}


@pytest.mark.parametrize("kind", ["md", "html", "epub", "docx", "pdf"])
@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(lines=st.lists(st.tuples(LINES, st.integers(0, 12)), max_size=25))
def test_each_word_is_spoken_or_listed(tmp_path_factory, kind, lines):
    path, shapes = tmp_path_factory.getbasetemp() / f"book.{kind}", SHAPES.get(kind, SHAPES["html"])
    lines = [*((text, shapes[shape % len(shapes)]) for text, shape in lines), ("The tide rose.", shapes[0])]
    if kind == "docx":
        docx(path, "".join(paragraph(text, *shape) for text, shape in lines))
    elif kind == "pdf":
        placed = [(50, 560 - 30 * (row % 6), size, text) for row, (text, size) in enumerate(lines)]
        pdf(path, [placed[start : start + 6] for start in range(0, len(placed), 6)])
    else:
        text = "\n\n".join(shape.format(text) for text, shape in lines)
        epub(path, **{"OPS/a.xhtml": text}) if kind == "epub" else path.write_text(text)
    book = read_book(path)
    said = [
        segment.typed for part in (*book.chapters, *book.left_out) for segment in prepare(part.text, "en")
    ]
    written = Counter(word for text, _ in lines for word in re.findall(r"\w+", text))
    assert not written - Counter(re.findall(r"\w+", " ".join(said)))
