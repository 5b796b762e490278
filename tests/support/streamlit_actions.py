"""Playwright actions on Streamlit's own widgets."""

from playwright.sync_api import expect


def replace_input_text(page, label, text):
    page.get_by_label(label, exact=True).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def wait_for_script_run(page):
    """Wait until the page has rendered. Streamlit drops a click that arrives before."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def open_menu_page(page, title):
    page.get_by_test_id("stHeader").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    wait_for_script_run(page)
