"""The page offers `doctor --verify` when a large model first loads."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, choose, running_app, show
from tests.support.cases import case

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_the_first_load_offers_the_check_whose_report_can_be_copied(visit, tmp_path):
    with running_app(tmp_path, f"--model-dir=voxcpm2={case('voxcpm2', 'tiny').folder}") as app:
        page = visit("Speak", app.url, permissions=["clipboard-read", "clipboard-write"])
        choose(page, "Model", "VoxCPM2")
        page.get_by_placeholder("Type or paste").fill("Hello there.")
        button(page, "Speak").click()
        expect(page.get_by_text("VoxCPM2 has loaded for the first time")).to_be_visible()
        page.screenshot(path=tmp_path / "offer.png")
        button(page, "Run the check").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_role("status")).to_have_text("FAIL: VoxCPM2")  # its weights are seeded
        button(page, "Copy the report").click()
        expect(button(page, "Copied")).to_be_visible()
        page.screenshot(path=tmp_path / "report.png")
        report = page.evaluate("navigator.clipboard.readText()")
        assert all(fact in report for fact in ("Versions:", "Card:", "Kernels:", "frame time", "Memory:"))
        button(page, "Close").click()

        show(page, "Models")
        page.get_by_role("region", name="Piper").get_by_role("button", name="Check").click()
        expect(dialog.get_by_role("status")).to_have_text("PASS: Piper (light)")
