"""What it costs to edit one line of a 12-hour transcript, in Chromium against the real app."""

import tempfile
import time

from playwright.sync_api import expect

from speech.events import Word, Words
from speech.library.documents.transcript import words_record
from tests.support.browser import chromium, open_page, running_app
from tests.support.history import add
from tests.ui.test_minutes import reopen

LINES, WORDS = 12_000, 9  # a line every 3.6 s
EDIT = """async line => {
  const [text, saving] = [document.querySelectorAll(".final")[line], document.querySelector(".saving")];
  const frame = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  text.focus();
  await frame();
  document.execCommand("insertText", false, "Well, ");
  await frame();
  const started = performance.now();
  text.blur();
  while (saving.textContent !== "Saved") await frame();
  await frame();
  const request = performance.getEntriesByType("resource").findLast(({ name }) => name.endsWith("/correct"));
  return [performance.now() - started, request.responseEnd - request.requestStart, request.decodedBodySize];
}"""


def line_of(number: int) -> Words:
    """One word in 20 is doubtful."""
    words = (
        Word(" words" if (n + 1) % WORDS else " end.", 0.4 * n, 0.4 * n + 0.3, "Ann", 0, min(n % 20, 1))
        for n in range(number * WORDS, (number + 1) * WORDS)
    )
    return Words(tuple(words), (), 0, "en")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, running_app(home) as app, chromium() as browser:
        add(app.history, "transcript", [words_record(line_of(number)) for number in range(LINES)])
        with open_page(browser, app.url) as page:
            started = time.perf_counter()
            reopen(page)
            expect(page.locator(".line")).to_have_count(LINES)
            print(f"opened in {time.perf_counter() - started:.1f} s")
            page.evaluate("performance.clearResourceTimings()")
            for line in (5, 6000, 11_000):
                whole, request, size = page.evaluate(EDIT, line)
                print(f"line {line}: saved in {whole:.0f} ms; the request: {request:.0f} ms, {size} bytes")


if __name__ == "__main__":
    main()
