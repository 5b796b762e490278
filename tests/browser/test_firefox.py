"""The main flow in Firefox. Playwright supports only its own Firefox build, so Marionette controls the system's."""

import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from dld_core.exports.cleaned_table import CleanedDataset
from tests.support.browser import AppServer, find_free_port

FIREFOX_PATH = shutil.which("firefox-esr")
pytestmark = pytest.mark.skipif(not FIREFOX_PATH, reason="needs firefox-esr")


@pytest.fixture
def firefox(tmp_path):
    options = {"headless": True, "workspace": str(tmp_path), "gecko_log": str(tmp_path / "firefox.log")}
    browser = Marionette("127.0.0.1", find_free_port(), bin=FIREFOX_PATH, app="fxdesktop", **options)
    browser.start_session()
    browser.set_window_rect(width=1366, height=850)
    yield browser
    profile = browser.instance.profile
    browser.cleanup()
    profile.cleanup()


def wait_until(firefox, condition):
    transient_errors = (NoSuchElementException, StaleElementException)
    return Wait(firefox, timeout=60, ignored_exceptions=transient_errors).until(lambda _: condition())


def wait_for_element(firefox, selector):
    return wait_until(firefox, lambda: firefox.find_element(By.CSS_SELECTOR, selector))


def press_keys(firefox, keys):
    firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()


def test_review_reload_map_and_export_work(firefox, review_state):
    def get_displayed_id():
        return firefox.find_element(By.CSS_SELECTOR, ".card-view[data-id]").get_attribute("data-id")

    def get_saved_statuses():
        table = CleanedDataset(review_state.get_snapshot()).build_table()
        return sorted(table["status"][table["status"] != "unreviewed"])

    with AppServer("--project", review_state.project.directory) as server:
        firefox.navigate(f"{server.url}/review")
        wait_for_element(firefox, "[aria-label='Your name']").send_keys("Zoë" + Keys.ENTER)
        for key in "ara":
            previous_id = wait_until(firefox, get_displayed_id)
            press_keys(firefox, key)
            wait_until(firefox, lambda previous_id=previous_id: get_displayed_id() != previous_id)
        wait_for_element(firefox, ".save-status[data-state=saved]")
        wait_until(firefox, lambda: get_saved_statuses() == ["accepted", "accepted", "rejected"])

        firefox.refresh()
        wait_until(firefox, get_displayed_id)
        press_keys(firefox, "z")
        wait_until(firefox, lambda: get_saved_statuses() == ["accepted", "rejected"])

        for page, selector in (("trajectories", "canvas[data-frame]"), ("export", "[data-testid=stDownloadButton]")):
            firefox.navigate(f"{server.url}/{page}")
            wait_for_element(firefox, selector)
            assert not firefox.find_elements(By.CSS_SELECTOR, "[data-testid=stException]")
