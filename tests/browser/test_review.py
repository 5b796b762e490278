"""The review screen in Chromium, with real key presses and double clicks."""

import json

from playwright.sync_api import expect

from dld_core.project.database import classes
from dld_core.review.sample_payloads import build_card
from tests.support.browser import (
    click_button,
    get_displayed_path,
    get_saved_decisions,
    get_toast,
    open_second_tab,
    press_key,
    show_image,
)
from tests.support.helpers import record_decision

CLASS_NAMES = ["cat", "dog", "fox"]
# Dispatches all keys at once. With real presses, a busy machine could pause between two letters.
TYPE_WITHOUT_PAUSE_SCRIPT = """(word) => [...word]
    .map((key) => new KeyboardEvent("keydown", { key, bubbles: true }))
    .forEach((event) => document.body.dispatchEvent(event))"""


def press_true_class_key(page, true_labels):
    true_label = true_labels[get_displayed_path(page)]
    return press_key(page, str(1 + CLASS_NAMES.index(true_label)))


def test_keys_decide_and_undo_survives_a_reload(open_screen, review_state, true_labels):
    page = open_screen("review", reviewer=None)
    page.get_by_label("Your name").click()
    page.keyboard.type("Ann Carter\n")
    skipped_path = press_key(page, "s")
    relabeled_path = press_true_class_key(page, true_labels)
    excluded_path = press_key(page, "x")
    unsure_path = press_key(page, "u", "a rare card")
    new_class_path = press_key(page, "/", "wolf")
    expect(page.get_by_role("dialog")).to_contain_text("as a new class")  # a new class takes a second Enter
    page.keyboard.press("Enter")

    undone_path = press_key(page, "a")
    for key, is_displayed_again in (("z", True), ("y", False), ("ArrowLeft", True), ("s", False), ("z", True)):
        press_key(page, key)
        assert (get_displayed_path(page) == undone_path) == is_displayed_again
    press_key(page, " ")
    expect(page.locator(".stage.zoomed")).to_be_visible()
    press_key(page, "?")
    page.keyboard.press("a")  # the help dialog must consume it
    expect(page.get_by_role("dialog")).to_contain_text("Keep the label")
    page.keyboard.press("Escape")
    assert get_saved_decisions(page, review_state)["label"].to_dict() == {
        relabeled_path: true_labels[relabeled_path],
        excluded_path: "",
        unsure_path: unsure_path.split("/")[0],
        new_class_path: "wolf",
    }

    page.reload()
    assert press_key(page, "y") != skipped_path
    expect(get_toast(page)).to_contain_text(f"Redone: accepted {true_labels[undone_path]} for {undone_path}")
    page.keyboard.type("zz")
    expect(page.locator(".caption")).to_contain_text(new_class_path)
    assert set(get_saved_decisions(page, review_state).index) == {relabeled_path, excluded_path, unsure_path}
    assert review_state.classes.names == CLASS_NAMES

    # After an undo, the card displays the decision that is effective again.
    for key in ("a", "ArrowLeft", "x", "z"):
        press_key(page, key)
    expect(page.locator(".decision-summary")).to_have_text(f"You accepted {true_labels[new_class_path]}")
    assert get_saved_decisions(page, review_state)["status"][new_class_path] == "accepted"


def test_each_quick_click_on_undo_undoes_one_action(open_screen, review_state):
    page = open_screen("review")
    paths = [press_key(page, "x") for _ in range(4)]
    click_button(page, "Undo", click_count=3)
    assert list(get_saved_decisions(page, review_state).index) == paths[:1]


def test_typing_into_the_filters_decides_nothing(open_screen, review_state):
    classes.rename_class(review_state.project, "fox", "cardboard")
    page = open_screen("review")
    get_displayed_path(page)
    page.get_by_label("Class", exact=True).focus()
    page.keyboard.type("cardboard", delay=40)
    expect(page.get_by_label("Class", exact=True)).to_have_value("cardboard")
    page.get_by_label("File name").click()
    page.keyboard.type("fox/08")
    expect(page.get_by_label("File name")).to_have_value("fox/08")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Order")).to_be_focused()
    expect(page.locator(".caption")).to_contain_text("fox/08")

    get_displayed_path(page)
    page.locator(".progress-text").click()
    page.evaluate(TYPE_WITHOUT_PAUSE_SCRIPT, "card")  # meant for an input that has lost the focus
    expect(get_toast(page)).to_contain_text("looks like typing")
    assert get_saved_decisions(page, review_state).empty
    page.get_by_role("button", name="Keep cardboard").dblclick(delay=60)
    assert len(get_saved_decisions(page, review_state)) == 1


def create_released_outbox_entry(review_state, path):
    """Return an exclusion of `path` as the release with project format 2 stores it in localStorage."""
    index = list(review_state.samples.path).index(path)
    choice = {
        "sample": int(review_state.samples.id[index]),
        "version": int(review_state.samples.version[index]),
        "suggestion": "cat",
        "seen": True,
        "saw": [],
        "status": "excluded",
        "label": "",
        "note": "a poor picture",
    }
    reviewer = {"who": "Reviewer 1", "reviewer": ""}
    action = {"kind": "decide", "how": "gallery", "run": 1, "choices": [choice], "uid": "old", "at": 1.7e9, "order": 1}
    return json.dumps(action | reviewer)


def test_unsaved_decisions_survive_a_killed_server_and_an_upgrade(server, open_url, review_state):
    page = open_url(f"{server.url}/review")
    get_displayed_path(page)
    page.wait_for_load_state("networkidle")
    server.kill()
    paths = [press_key(page, "a") for _ in range(3)]
    expect(page.locator(".save-status")).to_have_text("3 not saved yet")
    expect(page.locator(".dld-banner:popover-open")).to_contain_text("3 decisions not saved yet")
    storage_key = f"dld:outbox:{review_state.project.id}:old"
    entry = create_released_outbox_entry(review_state, "cat/001.png")
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [storage_key, entry])

    page.goto("about:blank")
    server.start()
    page.goto(f"{server.url}/review")
    assert get_displayed_path(page) not in paths
    decisions = get_saved_decisions(page, review_state)
    assert set(decisions.index) == {*paths, "cat/001.png"}
    assert decisions.loc["cat/001.png", ["note", "exclusion_reason"]].tolist() == ["a poor picture", "low_quality"]
    assert len(review_state.decision_index.actions) == 4
    page.keyboard.type("zzzz")
    assert get_saved_decisions(page, review_state).empty


def test_a_random_audit_hides_suggestions_and_counts_only_its_own_images(open_screen, true_labels):
    page = open_screen("review")
    expect(page.locator(".progress-text")).to_contain_text("spot check")
    queue_path = press_key(page, "a")
    click_button(page, "Spot check")
    audit_path = press_key(page, "z")
    expect(get_toast(page)).to_contain_text(queue_path)
    assert get_displayed_path(page) == audit_path
    for _ in range(20):
        assert not page.locator(".suggested, .chip, .class-button small").count()
        press_true_class_key(page, true_labels)
    expect(page.locator(".progress-text")).to_contain_text("from 20 spot checks")


def test_two_reviewers_with_one_name_conflict_and_revert(open_screen, review_state):
    path = "cat/001.png"
    first_page, second_page = open_screen("review"), open_screen("review")
    assert get_displayed_path(first_page) != get_displayed_path(second_page)
    for page, key in ((first_page, "r"), (second_page, "x")):
        show_image(page, path)
        press_key(page, key)
        get_saved_decisions(page, review_state)
    expect(second_page.locator(".dld-toast.warning")).to_contain_text("decided 1 image differently")

    # Each resolves the conflict without knowing that the other has.
    click_button(first_page, "Conflicts (1)")
    get_displayed_path(first_page)
    second_page.get_by_role("link", name="Gallery").click()
    second_page.locator(f".tile[title='{path}']").dblclick()
    expect(second_page.locator(".card-view[data-id] .decision-summary")).to_contain_text("Your choice settles it")
    second_page.context.set_offline(True)
    press_key(first_page, "2")
    press_key(second_page, "3")
    assert get_saved_decisions(first_page, review_state)["label"][path] == "dog"
    second_page.context.set_offline(False)
    assert get_saved_decisions(second_page, review_state)["status"][path] == "conflict"
    expect(first_page.get_by_role("button", name="Conflicts (1)")).to_be_visible()

    page = first_page
    click_button(page, "Reviewer 1")
    page.keyboard.press("Control+a")
    page.keyboard.type("Ann\n")
    click_button(page, "History")
    page.locator(".item .thumb").first.click()
    assert get_displayed_path(page) == path
    page.keyboard.press("Escape")
    assert len(review_state.refresh().decision_index.actions) == 4
    page.get_by_role("button", name="Revert").first.dblclick()
    assert get_saved_decisions(page, review_state)["label"][path] == "dog"
    page.keyboard.press("z")
    expect(get_toast(page)).to_contain_text("Undone: reverted")
    assert get_saved_decisions(page, review_state)["status"][path] == "conflict"
    page.keyboard.press("z")  # undoes a decision that was made under the earlier name
    expect(get_toast(page)).to_contain_text("Undone: chose dog")
    assert len(get_saved_decisions(page, review_state)) == 1
    assert [decision.label for decision in review_state.resolve_decision(0).effective_decisions] == ["cat", "fox"]


def test_a_second_tab_shares_the_undo_history_and_keeps_its_card(open_screen, review_state):
    page = open_screen("review")
    path = get_displayed_path(page)
    assert press_key(open_second_tab(page), "x") == path
    expect(page.locator(".decision-summary")).to_have_text("You excluded it")
    assert get_displayed_path(page) == path
    page.keyboard.press("z")
    assert get_saved_decisions(page, review_state).empty


def test_class_names_are_escaped_on_every_screen(open_screen, review_state):
    class_name = "<img src=x onerror=boom()> ![a](x) **b** :red[c] www.example.invalid"
    classes.rename_class(review_state.project, "cat", class_name)
    record_decision(review_state.refresh(), "dog/000.png", "accepted", class_name)
    page = open_screen("")
    page.get_by_role("tab", name="Classes").click()
    for title in ("Dataset", "Pre-correction", "Trajectories", "Gallery", "Review"):
        if title != "Dataset":
            page.get_by_role("link", name=title).click()
        expected_text = "counts as" if title == "Dataset" else class_name
        expect(page.get_by_text(expected_text).locator("visible=true").first).to_contain_text("![a](x) **b**")
        assert not page.locator("img[src=x], a[href*=example], strong").count()


def test_skipped_images_can_be_brought_back_after_a_reload(open_screen):
    page = open_screen("review")
    skipped_paths = {press_key(page, "s"), press_key(page, "s")}
    press_key(page, "x")
    page.reload()
    assert get_displayed_path(page) not in skipped_paths
    click_button(page, "Back to 2 skipped images")
    assert {press_key(page, "a"), press_key(page, "a")} == skipped_paths
    assert get_displayed_path(page) not in skipped_paths
    expect(page.get_by_role("button", name="skipped")).to_be_hidden()


def test_accept_without_a_suggestion_and_a_held_key_decide_nothing(open_screen, review_state):
    page = open_screen("review")
    first_path = get_displayed_path(page)
    expect(page.locator(".given small")).to_have_text("Labelled · suspected: wrong label")
    for _ in range(4):  # every keydown after the first is an auto-repeat
        page.keyboard.down("a")
        get_displayed_path(page)
    page.keyboard.up("a")

    show_image(page, "cat/001.png")
    press_key(page, "a")
    expect(get_toast(page)).to_have_text("There is no suggestion to accept. Press R to keep cat.")
    assert get_displayed_path(page) == "cat/001.png"
    assert list(get_saved_decisions(page, review_state).index) == [first_path]


def test_unsure_leaves_a_conflict_open_and_history_marks_replaced_rows(open_screen, review_state):
    path = "cat/001.png"
    record_decision(review_state, path, "excluded", reviewer_name="Reviewer 1")
    record_decision(review_state, path, "rejected", "cat", reviewer_name="Reviewer 2")
    page = open_screen("review")
    click_button(page, "Conflicts (1)")
    press_key(page, "u", "too dark")
    expect(page.get_by_text("Only the images that you skipped are left here")).to_be_visible()
    assert get_saved_decisions(page, review_state)["status"][path] == "conflict"

    click_button(page, "Show 1 skipped image")
    expect(page.locator(".decision-summary")).to_contain_text(
        "Reviewer 2 kept cat; You marked it as unsure: “too dark”"
    )
    press_key(page, "2")
    click_button(page, "History")
    expect(page.locator(".item")).to_have_count(4)
    expect(page.locator(".item", has_text="Replaced since")).to_have_count(3)
    expect(page.locator(".item", has=page.get_by_role("button", name="Revert"))).to_contain_text("chose dog")


def test_an_excluded_neighbor_is_captioned_as_excluded(open_screen, review_state):
    sample_index = list(review_state.samples.path).index("cat/001.png")
    neighbor_id = build_card(review_state.get_snapshot(), sample_index)["neighbors"][0]["id"]
    record_decision(review_state, review_state.samples.path[review_state.get_sample_index(neighbor_id)], "excluded")
    page = open_screen("review")
    show_image(page, "cat/001.png")
    expect(page.locator(".explanation .thumb small").first).to_have_text("excluded")
