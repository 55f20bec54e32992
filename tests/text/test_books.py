import zipfile

import pytest

from speech.errors import InputError
from speech.text.books import Cover, archive, read_book
from speech.text.prepare import prepare

CONTAINER = '<container><rootfiles><rootfile full-path="OPS/book.opf"/></rootfiles></container>'
PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf" xmlns:dc="http://purl.org/dc/elements/1.1/">
<metadata><dc:title>Tides</dc:title><dc:creator>Ada Li</dc:creator><dc:language>en-GB</dc:language>
<meta name="cover" content="art"/></metadata>
<manifest><item id="b" href="a.xhtml"/><item id="a" href="text/z%20z.xhtml"/>{}
<item id="art" href="art.png" media-type="image/png"/></manifest>
<spine><itemref idref="toc"/><itemref idref="a"/><itemref idref="b"/></spine></package>"""
CONTENTS = {
    2: (
        '<item id="toc" href="toc" media-type="application/x-dtbncx+xml"/>',
        "<ncx><navMap>"
        '<navPoint><navLabel><text>Ebb</text></navLabel><content src="text/z%20z.xhtml"/></navPoint>'
        '<navPoint><navLabel><text>The&nbsp;Flood</text></navLabel><content src="a.xhtml#f"/></navPoint>'
        "</navMap></ncx>",
    ),
    3: (
        '<item id="toc" href="toc" properties="nav"/>',
        '<html><nav><ol><li><a href="text/z%20z.xhtml">Ebb</a></li>'
        '<li><a href="a.xhtml#f">The&nbsp;Flood</a></li></ol></nav></html>',
    ),
}
EBB = """<html><head><title>x</title><style>p {}</style><script/></head><body><h1>Ebb</h1>
<p>It <i>end</i>ed<a epub:type="noteref" href="#n">a</a> there.<sup><a href="#m">2</a></sup>
<span epub:type="pagebreak">12</span></p><aside epub:type="footnote"><p>A note.</p></aside>
<p><a href="#back">2.</a> Another note.</p></body></html>"""
FLOOD = '<html><body><p>Still ebbing.<p id="f">The Flood<table><tr><td>Tea<td>Milk</table></body></html>'


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members.items():
            file.writestr(name, data)
    return path


def epub(path, version=3, **more):
    item, contents = CONTENTS[version]
    members = {"OPS/book.opf": PACKAGE.format(item), "OPS/toc": contents, "OPS/art.png": b"png"}
    members |= {"META-INF/container.xml": CONTAINER, "OPS/text/z z.xhtml": EBB, "OPS/a.xhtml": FLOOD}
    return zipped(path, members | more)


def pdf(path, pages, trailer=""):
    """Each page is a list of lines: x, y, size and text."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Courier>>"]
    for lines in pages:
        ink = "".join(f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n" for x, y, size, text in lines)
        objects.append(f"<</Length {len(ink)}>>stream\n{ink}\nendstream")
        fonts = "/Resources<</Font<</F 3 0 R>>>>"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 600]{fonts}/Contents {len(objects)} 0 R>>"
        )
    kids = " ".join(f"{5 + 2 * page} 0 R" for page in range(len(pages)))
    objects[1] = f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF")
    return path


def contents(book):
    return [(chapter.title, chapter.text) for chapter in book.chapters]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book"  # with no suffix, so that only the content tells the format


@pytest.mark.parametrize("version", [2, 3])
def test_an_epub_is_read_in_the_order_of_its_spine(path, version):
    book = read_book(epub(path, version))
    assert (book.title, book.author, book.language) == ("Tides", "Ada Li", "en")
    assert book.cover == Cover(b"png", "image/png")
    assert contents(book) == [
        ("Ebb", "# Ebb\n\nIt ended there.\n\nStill ebbing."),
        ("The Flood", "# The Flood\n\nTea, Milk"),
    ]


def test_drm_is_refused_but_obfuscated_fonts_are_not(path):
    def locked(algorithm):
        return epub(
            path, **{"META-INF/encryption.xml": f'<e><EncryptionMethod Algorithm="{algorithm}"/></e>'}
        )

    assert read_book(locked("http://www.idpf.org/2008/embedding")).chapters
    with pytest.raises(InputError, match="DRM"):
        read_book(locked("http://www.w3.org/2001/04/xmlenc#aes128-cbc"))


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ('<!DOCTYPE p [<!ENTITY a "b">]><p>&a;</p>', "entities"),
        ("<package", "damaged"),
        (" " * 9000, "limit"),
    ],
    ids=["entities", "damaged", "limit"],
)
def test_a_bad_archive_names_its_fault(path, monkeypatch, package, cause):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 9000)
    with pytest.raises(InputError, match=cause):
        read_book(epub(path, **{"OPS/book.opf": package}))


def test_an_archive_that_is_cut_off_is_called_damaged(path):
    path.write_bytes(epub(path).read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged"):
        read_book(path)


def test_a_docx_is_cut_at_its_headings(path):
    def paragraph(style, runs):
        return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{runs}</w:t></w:r></w:p>'

    word = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    marked = (
        'It ended.</w:t></w:r><w:r><w:footnoteReference w:id="1"/></w:r>'
        "<w:del><w:r><w:t>No.</w:t></w:r></w:del>"
        '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3'
    )
    lines = [("TOC1", "Ebb 1"), ("Kopf", "Ebb"), ("", marked), ("Kopf", "Flood"), ("", "It rose.")]
    body = "".join(paragraph(*line) for line in lines)
    style = '<w:style w:styleId="Kopf"><w:name w:val="heading 1"/></w:style>'
    members = {
        "word/document.xml": f"<w:document {word}><w:body>{body}</w:body></w:document>",
        "word/styles.xml": f"<w:styles {word}>{style}</w:styles>",
        "docProps/core.xml": "<core><title>Tides</title><creator>Ada</creator></core>",
    }
    book = read_book(zipped(path, members))
    assert (book.title, book.author) == ("Tides", "Ada")
    assert contents(book) == [("Ebb", "# Ebb\n\nIt ended."), ("Flood", "# Flood\n\nIt rose.")]


def test_a_pdf_loses_its_furniture_and_regains_its_paragraphs(path):
    pages = [
        [
            (50, 500, 18, "Ebb"),
            (50, 470, 10, "The water left the little har-"),
            (50, 458, 10, "bour, a well-"),
            (50, 446, 10, "known place, and it was quiet."),
            (230, 450, 6, "1"),
            (62, 434, 10, "Nobody came down to see the"),
            (50, 80, 8, "1 A note."),
        ],
        [(50, 500, 10, "boats lying in the mud until"), (50, 488, 10, "noon.")],
        [(50, 500, 18, "Flood"), (50, 470, 10, "It rose.")],
    ]
    pages = [[(50, 560, 10, "TIDES"), *page, (200, 30, 10, number)] for number, page in enumerate(pages, 1)]
    assert contents(read_book(pdf(path, pages))) == [
        (
            "Ebb",
            "# Ebb\n\nThe water left the little harbour, a well-known place, and it was quiet.\n\n"
            "Nobody came down to see the boats lying in the mud until noon.",
        ),
        ("Flood", "# Flood\n\nIt rose."),
    ]


def test_a_page_printed_by_a_browser_loses_the_small_lines_right_beside_its_text(path):
    bodies = [
        ["We packed these things for the", "long journey", "1. Tea", "2. Milk"],
        ["3. Bread, which the baker had", "made for us", "that morning."],
    ]
    pages = [
        [
            *((50, 560 - 12 * row, 10, text) for row, text in enumerate(body)),
            (20, 572, 7, "5/1/24, 9:52 AM Tides"),
            (20, 560 - 12 * len(body), 7, f"example.org/tides {number}/2"),
        ]
        for number, body in enumerate(bodies, 1)
    ]
    (chapter,) = read_book(pdf(path, pages)).chapters
    assert chapter.text.replace("\\", "").split("\n\n") == [
        "We packed these things for the long journey",
        "1. Tea",
        "2. Milk",
        "3. Bread, which the baker had made for us that morning.",
    ]


def test_an_unreadable_pdf_names_its_fault(path):
    with pytest.raises(InputError, match="scanned"):
        read_book(pdf(path, [[], [(200, 30, 10, "2")]]))
    lock = f"/ID[(a)(a)]/Encrypt<</Filter/Standard/V 1/R 2/P -1/O({'o' * 32})/U({'u' * 32})>>"
    with pytest.raises(InputError, match="encrypted"):
        read_book(pdf(path, [[(50, 500, 10, "Words.")]], lock))
    path.write_text("%PDF-1.4\n1 0 obj")
    with pytest.raises(InputError, match="damaged"):
        read_book(path)


def test_literal_characters_are_not_read_as_markdown_later(path):
    lines = ["# of *stars* in a_b_c", "1. [x](y.z) <b> &amp; `a`", "- 5 | 6 ~~no~~", "> so \\ it"]
    page = "".join(f"<p>{line.replace('&', '&amp;').replace('<', '&lt;')}" for line in lines)
    path.write_text(f"<!DOCTYPE html><title>Signs</title><nav>Home</nav><p><a href='#a'>Top</a>{page}")
    book = read_book(path)
    assert book.title == "Signs"
    assert " ".join(segment.typed for segment in prepare(book.chapters[0].text, "en")) == " ".join(lines)


def test_markdown_keeps_its_source(path):
    path.write_text(
        "---\nauthor: Ada\n---\n# Tides\n\n## *Ebb*\nLow. [pause]\n```\n# no\n```\n## Flood\n\nHigh."
    )
    book = read_book(path)
    assert (book.title, book.author) == ("Tides", "Ada")
    assert contents(book) == [
        ("Ebb", "# Tides\n\n## *Ebb*\n\nLow. [pause]"),
        ("Flood", "## Flood\n\nHigh."),
    ]
    assert [(part.kind, part.text, part.position) for part in book.left_out] == [("code", "\\# no", 1)]


def test_plain_text_is_cut_at_lines_that_name_a_chapter(path):
    path.write_text("CHAPTER I.\n\nChapter one was dull.\n\nChapter Two: Flood\n\nIt rose.")
    assert contents(read_book(path)) == [
        ("CHAPTER I.", "## CHAPTER I.\n\nChapter one was dull."),
        ("Chapter Two: Flood", "## Chapter Two: Flood\n\nIt rose."),
    ]
    path.write_text(" \n")
    with pytest.raises(InputError, match="no text"):
        read_book(path)
