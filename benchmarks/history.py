"""How long the History tab takes with many entries, in Chromium.

python -m benchmarks.history [--entries 2000]
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import expect

from speech.library.entry import HistoryEntry
from tests.support.browser import chromium, open_page, running_app

TEXT = "user: The harbour lay quiet under the first light, and not one boat had left it yet.\n" * 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=2000)
    count = parser.parse_args().entries
    with tempfile.TemporaryDirectory() as home:
        for number in range(count):
            folder = Path(home, "history", f"20260101-{number:012}-00000000")
            text = TEXT + ("" if number else "user: Lighthouse.\n")
            HistoryEntry(folder, "call", datetime.now(UTC), {}, {}, text, state="complete").save()
        with running_app(home) as app, chromium() as browser, open_page(browser, app.url) as page:
            expect(page.get_by_role("button", name="Start talking")).to_be_visible()

            def timed(what: str, action: Callable[[], None], rows: int) -> None:
                started = time.perf_counter()
                action()
                page.wait_for_function(f"document.querySelectorAll('.entries label').length === {rows}")
                print(f"{what}: {time.perf_counter() - started:.2f} s")

            print(f"{count:,} entries of {len(TEXT):,} characters")
            timed("Open the tab", page.get_by_role("tab", name="History").click, min(count, 100))
            timed("Find the oldest", lambda: page.get_by_label("Search").fill("lighthouse"), 1)


if __name__ == "__main__":
    main()
