"""Whole calls that outlast a restart of the app."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from speech.audio.clip import Clip
from speech.audio.decode import read_audio
from speech.library.documents.call import Call
from tests.support import browser as drive
from tests.support.browser import button, choose, free_port, open_page, running_app, shown, start_call
from tests.support.cases import case
from tests.support.needs import human_clips
from tests.ui.test_talk import ASKER, more
from tests.ui.test_talk_controls import open_latest, type_turn

pytestmark = [pytest.mark.browser, pytest.mark.slow]
PAGES = {
    "Opening hours": "The shop is open from nine to six on weekdays. We are closed on Sundays.",
    "Returns": "You can return a bicycle within thirty days. Helmets cannot be returned.",
    "Delivery": "Delivery takes three working days. It is free for orders over fifty dollars.",
    "Repairs": "Our workshop mends a flat tire in one hour. Bring the bicycle to the side door.",
    "Payment": "We accept credit cards and cash. We do not take checks.",
    "Warranty": "Every frame has a warranty of five years. Tires and chains are not covered.",
    "Rentals": "A rented bicycle costs twenty dollars a day. A lock is included.",
    "Parking": "Customers can park behind the building for two hours. The gate is on Mill Street.",
    "Gift cards": "Gift cards are sold at the counter. They never expire.",
    "Pets": "Dogs are welcome in the shop if they are on a leash. There is a water bowl by the door.",
}
QUESTIONS = {
    "Are you open on Sundays?": "closed on Sundays",
    "How long does delivery take?": "three working days",
    "Do you accept credit cards?": "accept credit cards",
    "How much does it cost to rent a bicycle?": "twenty dollars",
    "Can I bring my dog?": "Dogs are welcome",
}


@pytest.fixture
def launch(tmp_path):
    """Starts the app, each time with the same data and at the same address."""
    port, tiny = free_port(), f"--model-dir=personaplex={case('personaplex', 'tiny').folder}"
    return lambda: running_app(tmp_path / "home", tiny, "--device", "cpu", port=port)


@contextmanager
def calling(page):
    start_call(page)
    yield
    button(page, "Stop").click()
    expect(page.get_by_text("It is kept in History.")).to_be_visible()


def test_a_persona_answers_from_a_pdf_shows_its_sources_and_stops(launch, browser, say, tmp_path):
    with browser.new_page() as printer:
        pages = (f'<h1 style="break-before: page">{title}</h1><p>{text}</p>' for title, text in PAGES.items())
        printer.set_content("".join(pages))
        printer.pdf(path=tmp_path / "Bike shop.pdf")

    def ask(page, question):
        """Finds the answer by its place, since the transcriber may misspell the question."""
        answers = page.locator(".turn.user + .turn.agent")
        answer = answers.nth(answers.count())
        drive.say(page, say(question, ASKER))
        return answer

    def interview(page):
        with calling(page):
            for question, fact in QUESTIONS.items():
                answer = ask(page, question)
                expect(answer.locator("p")).to_contain_text(fact)
                expect(answer.locator(".source")).to_contain_text(re.compile(f"Bike shop.pdf.*{fact}"))
            answer = ask(page, "Who won the football match yesterday?")
            expect(answer).to_contain_text("don't know")
            drive.say(page, say("Stop talking.", ASKER))
            expect(page.locator(".turn").last).to_contain_text(re.compile("You.*stop", re.I))
            drive.wait_for_silence(page, 2)
            expect(answer.locator(".source")).to_have_count(0)
            expect(answer).not_to_contain_text("answer that")
            expect(page.locator(".turn.agent")).to_have_count(6)

    with launch() as app, open_page(browser, app.url) as page:
        page.get_by_label("Add notes").set_input_files(tmp_path / "Bike shop.pdf")
        expect(page.get_by_role("checkbox", name="Bike shop.pdf")).to_be_checked()
        shown(page, "Save as").fill("Shop")
        button(page, "Save persona").click()
        expect(shown(page, "Persona")).to_have_value("Shop")
        interview(page)
    with launch() as app, open_page(browser, app.url) as page:
        open_latest(page)
        expect(page.locator(".turn .source")).to_have_count(5)
        choose(page, "Persona", "Teacher")
        expect(page.get_by_role("checkbox", name="Bike shop.pdf")).not_to_be_checked()
        choose(page, "Persona", "Shop")
        expect(page.get_by_role("checkbox", name="Bike shop.pdf")).to_be_checked()
        interview(page)


def test_a_personaplex_call_takes_a_typed_turn_and_goes_on_after_a_restart_and_a_kill(launch, browser):
    row = next(row for row in human_clips() if row["language"] == "en")
    clip = read_audio(row["path"])
    speech = Clip(clip.pcm[: 4 * clip.sample_rate], clip.sample_rate)
    word = re.compile(max(row["transcript"].split()[:5], key=len).strip(".,"), re.I)

    def stored(app):
        """The latest call, also while it is open."""
        return app.history.get(max(app.history.folder.glob("[!.]*")).name).document(Call)

    with launch() as app, open_page(browser, app.url) as page:
        choose(page, "Model", "PersonaPlex")
        with calling(page):
            drive.say(page, speech)
            page.wait_for_function("!testAudio.speaking")
            type_turn(page, "What do you think?")
            expect(page.locator(".turn.user", has_text="What do you think?")).to_be_visible()
        expect(page.locator(".turn.user", has_text=word).first).to_be_attached()
        first = stored(app)
    with launch() as app, open_page(browser, app.url) as page:
        open_latest(page)
        more(page)
        choose(page, "Writes your words with", "Nothing")
        button(page, "Continue").click()
        expect(page.locator(".turn.earlier", has_text="What do you think?")).to_be_attached()
        type_turn(page, "Are you there?")
        drive.wait_until(lambda: len(stored(app).tokens) > len(first.tokens) and "there?" in stored(app).text)
        app.process.kill()
        expect(page.locator(".live-talk .message[data-code=dropped]")).to_contain_text("You are not heard")
        type_turn(page, "And now?")
        with launch() as app:
            expect(page.locator(".turn.earlier", has_text="Are you there?")).to_be_attached()
            expect(page.locator(".turn.user", has_text="And now?")).to_be_attached()
            button(page, "Stop").click()
            expect(page.get_by_text("It is kept in History.")).to_be_visible()
            last = stored(app)
    assert len(last.tokens) > len(first.tokens) and (last.tokens[: len(first.tokens)] == first.tokens).all()
    assert all(words in last.text for words in ("What do you think?", "Are you there?", "And now?"))
