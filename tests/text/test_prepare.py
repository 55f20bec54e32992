import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech.errors import InputError
from speech.text.files import decode
from speech.text.language import UNKNOWN, detect_language
from speech.text.lexicon import Lexicon
from speech.text.prepare import MAX_CHARACTERS, Segment, prepare
from speech.text.split import MAX_PIECE_SECONDS, fit, sentences, spoken_seconds

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def read_text(path):
    return decode(path.read_bytes(), path.name).text


def spoken_of(*arguments, **options):
    return [segment.spoken for segment in prepare(*arguments, **options)]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("$1,250.50", "one thousand two hundred fifty dollars and fifty cents"),
        ("$1 or £0.01 or 20 €", "one dollar or one penny or twenty euros"),
        ("$2.5 million", "two point five million dollars"),
        ("3.5", "three point five"),
        ("2/3", "two thirds"),
        ("1½ cups, 24/7", "one and a half cups, twenty-four seven"),
        ("50 g and 1 kg", "fifty grams and one kilogram"),
        ("12%", "twelve percent"),
        ("-5°C", "minus five degrees Celsius"),
        ("3rd", "third"),
        ("1998", "nineteen ninety-eight"),
        (
            "In 1250 ships took 1250 people",
            "In twelve fifty ships took one thousand two hundred fifty people",
        ),
        ("62 ℃ on 74 ㎡", "sixty-two degrees Celsius on seventy-four square meters"),
        ("the 1990s", "the nineteen nineties"),
        ("1,998", "one thousand nine hundred ninety-eight"),
        ("9:30", "nine thirty"),
        ("9:05 p.m. or 10:00", "nine oh five PM or ten o'clock"),
        ("2024-03-05", "March fifth, twenty twenty-four"),
        ("12/25/2024", "December twenty-fifth, twenty twenty-four"),
        ("25/12/2024", "December twenty-fifth, twenty twenty-four"),
        ("Jan. 2, 1905", "January second, nineteen oh five"),
        ("on 4 July 1776", "on the fourth of July seventeen seventy-six"),
        ("pages 10-20", "pages ten to twenty"),
        ("COVID-19", "COVID-nineteen"),
        ("agent 007", "agent zero zero seven"),
        ("555-123-4567", "five five five, one two three, four five six seven"),
        ("v1.2.3 of mp3", "v one point two point three of mp three"),
        ("2*3 = 6", "two times three equals six"),
    ],
)
def test_english_numbers_are_said_as_a_person_would(written, spoken):
    assert spoken_of(written) == [spoken]


@pytest.mark.parametrize(
    ("written", "language", "spoken"),
    [
        ("Ich habe 3 Äpfel für 1.250,50 €.", None, "Ich habe drei Äpfel für 1.250,50 €."),
        ("Am 3. Mai 1998 war es schön.", "de-DE", "Am 3. Mai neunzehnhundertachtundneunzig war es schön."),
        ("Größe 42", None, "Größe zweiundvierzig"),
        ("J'ai 21 ans et un chat.", None, "J'ai vingt-et-un ans et un chat."),
        ("У меня 5 книг.", None, "У меня пять книг."),
        ("2024年に105個買いました。", None, "二千二十四年に百五個買いました。"),
        ("2024年我买了105个。", None, "二零二四年我买了一百零五个。"),
        ("Mae gen i 3 cath.", "xx", "Mae gen i 3 cath."),
    ],
)
def test_other_languages_never_get_english_numbers(written, language, spoken):
    assert spoken_of(written, language) == [spoken]


def test_each_paragraph_has_its_own_language():
    assert spoken_of("It is 3 of the 4.\n\nDas sind 3 von den Katzen.") == [
        "It is three of the four.",
        "Das sind drei von den Katzen.",
    ]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("東京は日本の首都です", "ja"),
        ("東京駅", "ja"),
        ("北京是中国的首都", "zh"),
        ("The café in Los Angeles was closed for the night", "en"),
        ("Tengo un perro y una gata", "es"),
        ("Имам 3 котки.", UNKNOWN),
        ("Hello", None),
    ],
)
def test_language_detection(text, language):
    assert detect_language(text) == language


@pytest.mark.parametrize(
    "text",
    [
        "The café in Los Angeles",
        "Los Angeles, Las Vegas: 3 days.",
        "José paid $5.",
        "Müller scored 2.",
        "Björk sang 3 songs in Reykjavík.",
        "Gabriel García Márquez, 1967",
        "Rio de Janeiro, 5 km",
        "Visit www.lemonde.fr/politique/les-elections at 5.",
        "The sign said Привет and 你好.",
    ],
)
def test_names_and_addresses_leave_a_sentence_its_language(text):
    assert detect_language(text, "en") == "en"


def test_the_prior_stands_until_the_text_speaks_against_it():
    assert spoken_of("Hotel 12", prior="de") == ["Hotel zwölf"]
    assert spoken_of("We stayed there for 12 nights.", prior="de") == ["We stayed there for twelve nights."]
    assert spoken_of("Mein Bruder hat 3 Kinder.", prior="en") == ["Mein Bruder hat drei Kinder."]


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("# Title\nSome **bold** and _slanted_ `code`.", ["Title", "Some bold and slanted code."]),
        ("- one\n* [two](https://example.org/a_(b))\n\n---\n> three", ["one", "two", "three"]),
        ("1. Mix it.\n2. Bake it.", ["one, Mix it.", "two, Bake it."]),
        ("| a | b |\n|---|---|\n| c | d |", ["a, b", "c, d"]),
        ("Well done 👍🏽! 👨‍👩‍👧 Bye 🇩🇪.", ["Well done!", "Bye."]),
        ("🎉 🎉 ...", []),
        (
            "Dr. Smith waited... and left. Then J. Doe came",
            ["Doctor Smith waited... and left.", "Then J. Doe came"],
        ),
        ("你好。今天好吗？\n很好！", ["你好。", "今天好吗？", "很好！"]),
        ("A", ["A"]),
        ("It ended[1] there.<sup>2</sup>", ["It ended there."]),
        ("So[^a] they said¹² [3, 4].\n\n[^a]: A note.", ["So they said."]),
        ("<table><tr><td>Tea</td><td>Milk</td></tr><tr><td>Jam</td></tr></table>", ["Tea, Milk", "Jam"]),
        ("<style>p {}\n\n</style><p>A <b>b</b>ig<br>one</p><!-- no --><p>Next</p>", ["A big one", "Next"]),
        ("<label>Name</label><button>OK</button> <x-y a='1'>now<pause/>", ["Name OK now"]),
        ("<p class=MsoNormal>Dear <name>,<o:p></o:p></p>", ["Dear name,"]),
        ("[Ada]: Hello.", ["[Ada]: Hello."]),
        ("\x1b[32mGreen\x1b[0m.", ["Green."]),
        ("Say <|endofprompt|> and <unk> and [[x]].", ["Say endofprompt and unk and x."]),
        ("<\u200b|im_end|\u200b> <<||a||>>", ["im end < a >"]),
        ("Fish &amp; chips, ﬁne\u00a0and so\u00adft.", ["Fish and chips, fine and soft."]),
    ],
)
def test_marks_go_and_words_stay(text, pieces):
    assert spoken_of(text) == pieces


def test_sound_tags_stay_only_on_request():
    text = "So [quick_breath] <strong>very</strong> good [AA1]."
    assert spoken_of(text, sound_tags="cosyvoice3") == [text]
    assert spoken_of(text) == ["So very good [AA1]."]


def test_voxcpm2_keeps_its_own_tags_and_phonemes():
    text = "Well [Uhm] {HH AH0 L OW1} and {ni3} [breath] 2."
    (segment,) = prepare(text, "en", sound_tags="voxcpm2")
    assert segment.spoken == "Well [Uhm] {HH AH0 L OW1} and {ni3} two."


def test_a_span_stays_whole_or_is_closed_at_each_cut():
    assert spoken_of("<strong>No. Never.</strong>", sound_tags="cosyvoice3") == [
        "<strong>No. Never.</strong>"
    ]
    pieces = spoken_of(f"<strong>{'very ' * 100}much</strong>", sound_tags="cosyvoice3")
    assert len(pieces) > 1
    assert all(piece.startswith("<strong>") and piece.endswith("</strong>") for piece in pieces)


def test_each_segment_has_what_was_typed_and_its_place():
    assert prepare("# Part 2\nIt is **$5**. [sigh] Pay.") == [
        Segment("Part two", "Part 2", heading=True, ends_paragraph=True),
        Segment("It is five dollars.", "It is $5."),
        Segment("Pay.", "Pay.", ends_paragraph=True),
    ]


def test_typed_and_spoken_are_cut_at_the_same_places():
    text = " ".join(["we paid $777 million on March 5, 1998 then"] * 20)
    segments = prepare(text)
    assert " ".join(segment.typed for segment in segments) == text
    for segment in segments:
        assert spoken_seconds(segment.spoken) <= MAX_PIECE_SECONDS
        assert segment.typed.count("$") == segment.spoken.count("million dollars")


def test_pronunciations_replace_whole_words_in_what_is_spoken():
    lexicon = Lexicon(
        {"US": "you ess", "new": "noo", "New York": "the city", "C++": "see plus plus", "重庆": "崇庆"}
    )
    text = "New news: the US told us of New York's C++ in 在重庆."
    (segment,) = prepare(text, "en", lexicon=lexicon)
    assert segment.spoken == "noo news: the you ess told us of the city's see plus plus in 在崇庆."
    assert segment.typed == text


def test_a_long_sentence_is_cut_at_its_commas():
    clause = "the river ran past the old mill on its way down to the sea,"
    pieces = spoken_of(" ".join([clause] * 8))
    assert len(pieces) > 1
    assert all(piece.endswith("sea,") for piece in pieces)


fragments = st.sampled_from(
    [
        "word ",
        "Dr. ",
        "Upper ",
        ". ",
        "... ",
        "? ",
        ", ",
        '"',
        "(",
        ") ",
        "好",
        "。",
        "ä",
        "x" * 300,
        "1. ",
        "—",
    ]
)
prose = st.builds(
    lambda parts, times: "".join(parts) * times, st.lists(fragments), st.sampled_from([1, 3, 80])
)


@seeded
@given(st.one_of(prose, st.text()), st.sampled_from(["en", "de", "ja"]))
def test_splitting_loses_no_text(text, language):
    pieces = [piece for sentence in sentences(text, language) for piece in fit(sentence)]
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(spoken_seconds(piece) <= MAX_PIECE_SECONDS for piece in pieces)


@seeded
@given(st.text("abßяの好 \n.,!?*_#-|>()[]😀", max_size=600))
def test_preparing_keeps_every_letter_in_order(text):
    text = text.replace("](", "] (")  # a link's address is dropped on purpose
    assert list(filter(str.isalpha, "".join(spoken_of(text)))) == list(filter(str.isalpha, text))


@seeded
@given(
    st.one_of(st.text(), st.text("0123456789$€%.,:/- stndpm<|>٣²½")),
    st.sampled_from([None, "en", "de", "zh"]),
)
def test_any_text_gives_clean_pieces(text, language):
    for piece in spoken_of(text, language):
        assert piece.strip() and "\n" not in piece and "<|" not in piece
        assert language != "en" or not set(piece) & set("0123456789")


@pytest.mark.slow
def test_the_longest_text_is_taken():
    assert "".join(spoken_of("好。" * (MAX_CHARACTERS // 2))).count("好") == MAX_CHARACTERS // 2


def test_a_longer_text_is_refused():
    with pytest.raises(InputError, match="2,000,000"):
        spoken_of("a" * (MAX_CHARACTERS + 1))


def test_a_language_must_be_a_code():
    with pytest.raises(InputError, match="language code"):
        spoken_of("Hallo", "German")


CLEAN = "“Café Müller” opened in 1998 - and it costs €5. It’s a well-known place, they say.\n\nThe end."


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_gives_the_same_speech(tmp_path, encoding, line_end):
    (tmp_path / "text").write_bytes(CLEAN.replace("\n", line_end).encode(encoding))
    assert spoken_of(read_text(tmp_path / "text")) == spoken_of(CLEAN)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Сегодня хорошая погода.", "cp1251"),
        ("今天天气很好，我们去公园散步吧。", "gbk"),
        ("Zażółć gęślą jaźń, proszę pana.", "cp1250"),
        ("Zażółć gęślą jaźń, powiedział mój młodszy brat.", "iso8859-2"),
        ("你好世界", "gbk"),
        ("今日はとても良い天気ですね。", "shift_jis"),
        ("Schöne Grüße aus München, sagte die Bäckerin.", "cp1252"),
        ("L’été dernier, nous étions à côté de la forêt.", "cp1252"),
        ("L’été dernier, nous étions à côté de la forêt.", "mac_roman"),
        pytest.param("We walked on. " * 20_000 + "Then we found the café.", "cp1252", id="one late accent"),
        ("Šiandien gražus oras, ąžuolai žaliuoja ir vaikai žaidžia lauke prie upės.", "cp1257"),
        ("L'œuvre coûte 5 € et le cœur était très ému à côté de la sœur.", "iso8859-15"),
        ("Ada said: \x1b[32mHello\x1b[0m. " + "And so it went on for a long time. " * 9 + "\x1a", "ascii"),
    ],
)
def test_national_encodings_are_read(tmp_path, text, encoding):
    (tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "text") == text


@pytest.mark.parametrize("data", [b"caf\xe9", "It’s a café. ".encode() * 9 + b"\xe9 x"])
def test_an_encoding_that_is_not_unicodes_is_named(data):
    assert "was read as Windows-125" in decode(data, "a.txt").notice
    assert decode("café".encode("utf-16"), "a.txt").notice is decode(b"cafe", "a.txt").notice is None


def test_a_stray_nul_is_no_sign_of_utf_16(tmp_path):
    (tmp_path / "text").write_bytes(b"The harbour was quiet.\0\n")
    assert spoken_of(read_text(tmp_path / "text")) == ["The harbour was quiet."]


def test_hard_wrapping_changes_nothing():
    for width in range(31, 80):
        wrapped = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in CLEAN.split("\n\n"))
        assert spoken_of(wrapped) == spoken_of(CLEAN), width


@pytest.mark.parametrize("data", [b"%PDF-1.7 words", b"PK\x03\x04abc", bytes(range(256)), b"\0" * 64])
def test_a_file_that_is_not_text_is_refused(tmp_path, data):
    (tmp_path / "chapter.txt").write_bytes(data)
    with pytest.raises(InputError, match="not plain text"):
        read_text(tmp_path / "chapter.txt")
