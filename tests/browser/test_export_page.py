"""The Export page in Chromium."""

import pandas as pd
from playwright.sync_api import expect

from dld_core.project.database.classes import rename_class
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.web.server.workspace import compute_project_handle
from tests.support.browser import click_button, download_file
from tests.support.helpers import record_decision
from tests.support.streamlit_actions import open_menu_page, replace_input_text, wait_for_script_run


def test_export_page_tracks_decisions_and_confirms_an_overwrite(open_screen, review_state, tmp_path):
    page = open_screen("export")
    metrics = page.locator(".dld-figures").first
    expect(metrics).to_contain_text("0labels changed")
    record_decision(review_state, "dog/000.png", "accepted", "cat", reviewer_name="Reviewer 2")
    expect(metrics).to_contain_text("1labels changed")
    expect(metrics).to_contain_text(f"{review_state.suggestions.is_flagged.sum() - 1}suggestions waiting")

    page.get_by_text("Split into train, val and test").click()
    expect(page.get_by_text("On 24 held-out images")).to_be_visible()
    expect(page.get_by_text("No clear difference")).to_be_visible()

    page.get_by_text("Or save it where the app runs").click()
    replace_input_text(page, "File", "~nobody-of-this-name/x.csv")
    click_button(page, "Save the file")
    expect(page.get_by_test_id("stAlertContentError")).to_be_visible()
    existing_path = tmp_path / "own.csv"
    existing_path.write_text("my own work")
    replace_input_text(page, "File", str(existing_path))
    expect(page.get_by_test_id("stAlertContentError")).to_have_count(0)
    page.get_by_role("button", name="Save the file").dblclick()
    expect(page.get_by_role("button", name="Replace it")).to_be_visible()
    assert existing_path.read_text() == "my own work"
    click_button(page, "Replace it")
    expect(page.get_by_text("Written to")).to_be_visible()
    assert pd.read_csv(existing_path)["split"].value_counts().to_dict() == {"train": 96, "val": 12, "test": 12}


def test_options_and_save_result_outlast_navigation_and_other_reviewers(open_screen, review_state, tmp_path):
    rename_class(review_state.project, "fox", "dog")
    page = open_screen("export")
    expect(page.locator(".dld-figures").first).to_contain_text("40labels changed")
    toggle_labels = ("Also apply unreviewed suggestions", "Split into train, val and test")
    for label in toggle_labels:
        page.get_by_text(label).click()
    expect(page.get_by_role("slider")).to_have_count(3)
    open_menu_page(page, "Gallery")
    open_menu_page(page, "Export")
    expect(page.get_by_role("slider")).to_have_count(3)

    page.get_by_text("Or save it where the app runs").click()
    replace_input_text(page, "File", str(tmp_path / "mine.xlsx"))
    click_button(page, "Save the file")
    expect(page.get_by_text("as Excel because of its name")).to_be_visible()
    assert len(pd.read_excel(tmp_path / "mine.xlsx")) == 120
    record_decision(review_state, "dog/000.png", "excluded", reviewer_name="Reviewer 2")
    expect(page.get_by_text("It does not have the decisions made since.")).to_be_visible()
    expect(page.get_by_text("Written to")).to_be_visible()


def test_split_changes_only_when_it_is_replaced(open_screen):
    def download_split():
        wait_for_script_run(page)
        return pd.read_csv(download_file(page, "Download cleaned.csv"))["split"]

    page = open_screen("export")
    page.get_by_text("Split into train, val and test").click()
    expect(page.get_by_role("slider")).to_have_count(2)
    first_split = download_split()
    page.reload()
    expect(page.get_by_text("Every image keeps its side: 10% val, 10% test.")).to_be_visible()
    assert download_split().equals(first_split)

    click_button(page, "Make a new split")
    page.get_by_role("slider", name="Test").press("ArrowRight")
    expect(page.get_by_test_id("stPopoverBody")).to_contain_text("15%")
    page.get_by_role("button", name="Replace the split").click()
    expect(page.get_by_text("Every image keeps its side: 10% val, 15% test.")).to_be_visible()
    expect(page.get_by_test_id("stPopoverBody")).to_be_hidden()
    assert (download_split() == "test").sum() == 18


def test_splitting_before_a_run_offers_the_run(shared_server, open_url, trained_dataset, tmp_path):
    project = import_dataset(make_dataset_config(trained_dataset[0] / "images"), tmp_path / "untrained")
    page = open_url(f"{shared_server.url}/export?project={compute_project_handle(project.directory)}")
    page.get_by_text("Split into train, val and test").click()
    expect(page.get_by_role("button", name="Find copies and wrong labels")).to_be_enabled()
    expect(page.get_by_role("button", name="Download cleaned.csv")).to_have_count(0)
    expect(page.locator(".dld-figures").first).to_contain_text("0labels changed")
