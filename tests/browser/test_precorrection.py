"""The counts of the Pre-correction screen, in Chromium."""

from playwright.sync_api import expect

from dld_core.project.database import classes
from tests.support.browser import click_button, get_top_layer, wait_for_tile_images


def open_gallery_and_count(page, opener):
    opener.click()
    wait_for_tile_images(page)
    return int(get_top_layer(page).locator(".image-count").inner_text().split()[0])


def test_counts_follow_decisions_and_equal_their_galleries(open_screen):
    page = open_screen("precorrection")
    cell = page.locator(".confusion").get_by_title("Labelled dog, looks like cat")
    noisy_button = page.locator(".partition.noisy > button")
    initial_noisy_count = open_gallery_and_count(page, noisy_button)
    expect(noisy_button).to_have_text(f"Open all {initial_noisy_count}")
    page.keyboard.press("Escape")

    open_gallery_and_count(page, cell)
    for tile in page.locator(".tile").all()[:3]:
        tile.click()
    click_button(page, "Keep 3")
    page.locator(".tile[data-decided=labelled]").nth(2).wait_for()
    page.locator(".save-status[data-state=saved]").wait_for()
    page.keyboard.press("Escape")

    expect(cell).to_have_text(str(open_gallery_and_count(page, cell)))
    page.keyboard.press("Escape")
    noisy_count = open_gallery_and_count(page, noisy_button)
    assert noisy_count != initial_noisy_count
    expect(noisy_button).to_have_text(f"Open all {noisy_count}")


def test_long_class_names_leave_the_counts_in_view(open_screen, review_state):
    for name in ("cat", "dog", "fox"):
        classes.rename_class(review_state.project, name, f"{name}_{'with_a_very_long_name_' * 8}")
    page = open_screen("precorrection")
    expect(page.locator(".confusion td button")).to_have_count(3)
    table_box = page.locator(".confusion").bounding_box()
    assert table_box["x"] + table_box["width"] <= page.viewport_size["width"]
