"""The review screen's grid in Chromium. Each of the three suggested changes has eight images."""

from playwright.sync_api import expect

from tests.support.browser import (
    click_button,
    get_saved_decisions,
    get_toast,
    open_second_tab,
    press_key,
    wait_for_tile_images,
)
from tests.support.helpers import record_decision


def wait_for_confirm_button(page, text):
    expect(page.locator(".grid-page button.primary", has_text=text)).to_be_enabled()


def get_tile(page, path):
    return page.locator(f".grid-page .tile[title='{path}']")


def get_tile_paths(page):
    return page.locator(".grid-page .tile").evaluate_all("(tiles) => tiles.map((tile) => tile.title)")


def open_grid(open_screen):
    page = open_screen("review")
    press_key(page, "g")
    wait_for_confirm_button(page, "Accept 8 as")
    return page, get_tile_paths(page)


def test_marks_survive_a_reload_and_a_double_enter_confirms_one_page(open_screen, review_state):
    page, (marked_path, *_) = open_grid(open_screen)
    get_tile(page, marked_path).click()
    page.reload()
    expect(page.locator(".tile[aria-selected=true]")).to_have_attribute("title", marked_path)
    wait_for_confirm_button(page, "Accept 7 as")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    assert get_saved_decisions(page, review_state)["status"].tolist() == ["accepted"] * 7
    page.reload()
    wait_for_confirm_button(page, "Accept 8 as")
    assert not get_tile(page, marked_path).count()
    page.keyboard.press("z")
    assert get_saved_decisions(page, review_state).empty

    record_decision(review_state, marked_path, "unsure", reviewer_name="Reviewer 2")
    page.get_by_label("Status").select_option("")
    page.locator(".groups button", has_text=f"{marked_path.split('/')[0]} →").click()
    expect(get_tile(page, marked_path)).to_contain_text("Unsure")
    get_tile(page, marked_path).click()  # unmarks it, but it keeps its decision
    page.get_by_role("button", name="Accept 7 as").dblclick()
    statuses = get_saved_decisions(page, review_state)["status"]
    assert statuses.value_counts().to_dict() == {"accepted": 7, "unsure": 1}


def test_a_held_enter_confirms_one_page_and_undo_returns_to_it(open_screen, review_state):
    page, paths = open_grid(open_screen)
    get_tile(page, paths[0]).click()
    page.keyboard.down("Enter")
    wait_for_confirm_button(page, "Accept 8 as")
    page.keyboard.down("Enter")  # an auto-repeat
    page.keyboard.up("Enter")
    assert set(get_saved_decisions(page, review_state).index) == set(paths[1:])

    page.keyboard.press("z")
    wait_for_confirm_button(page, "leave 1 for later")
    assert set(get_tile_paths(page)) == set(paths)
    expect(get_tile(page, paths[0])).to_contain_text("Left for later")


def test_the_decision_keys_act_on_the_marked_tiles(open_screen, review_state, true_labels):
    page, paths = open_grid(open_screen)
    third_class_key = next(
        key for key, name in enumerate(("cat", "dog", "fox"), 1) if name not in {paths[0][:3], true_labels[paths[0]]}
    )
    for path, keys, caption in zip(paths, ("r", "x\n", str(third_class_key)), ("Kept", "Excluded", "✓"), strict=False):
        get_tile(page, path).click()
        page.keyboard.type(keys)
        expect(get_tile(page, path)).to_contain_text(caption)

    page.keyboard.type("sa")
    expect(page.locator(".tile[aria-selected=true]")).to_have_count(5)
    expect(get_toast(page)).to_contain_text("nothing to accept")
    page.keyboard.press("m")
    expect(page.get_by_role("dialog")).to_contain_text("More like these 5 images")
    wait_for_tile_images(page)
    click_button(page, "Close")
    page.keyboard.press("Escape")
    wait_for_confirm_button(page, "Accept 5 as")
    page.keyboard.press("a")
    statuses = get_saved_decisions(page, review_state)["status"]
    assert statuses[paths].tolist() == ["rejected", "excluded", "relabelled"] + ["accepted"] * 5


def test_tiles_decided_in_a_second_tab_update_and_do_not_cost_the_page(open_screen, review_state):
    page, paths = open_grid(open_screen)
    second_tab = open_second_tab(page)
    wait_for_confirm_button(second_tab, "Accept 8 as")

    def keep_in_second_tab(path):
        get_tile(second_tab, path).click()
        second_tab.keyboard.press("r")
        expect(get_tile(second_tab, path)).to_contain_text("Kept")
        get_saved_decisions(second_tab, review_state)

    keep_in_second_tab(paths[0])
    expect(get_tile(page, paths[0])).to_contain_text("Kept")

    page.route("**/dld/*/get_tiles", lambda route: route.abort())  # the first tab misses the next decision
    keep_in_second_tab(paths[1])
    wait_for_confirm_button(page, "Accept 7 as")
    page.keyboard.press("Enter")
    expect(page.locator(".dld-toast.warning")).to_have_text(
        "You had already decided 1 image in another tab. That stands, and the rest is saved."
    )
    assert not page.get_by_text("for 7 images").count()
    assert get_saved_decisions(page, review_state)["status"][paths].tolist() == ["rejected"] * 2 + ["accepted"] * 6
