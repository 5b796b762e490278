"""The guided workflow, and the Pre-correction and Training pages, in Chromium."""

import os
import re
import shutil

import pandas as pd
import psutil
from playwright.sync_api import expect

from dld_core.base.progress import EMBEDDING, FULL_RESOLUTION_PASS, MAPPING, STARTING, TRAINING
from dld_core.base.settings import Settings
from dld_core.pipeline import orchestrator
from dld_core.pipeline.jobs import runner
from dld_core.project.database import runs
from dld_core.project.database.classes import rename_class
from dld_core.project.demo import ensure_demo_dataset
from dld_core.project.importing import import_dataset, make_dataset_config
from dld_core.review.filters import SampleFilter
from dld_core.web.server.workspace import compute_project_handle
from tests.support.browser import (
    LONG_TIMEOUT_MS,
    AppServer,
    click_button,
    download_file,
    get_displayed_path,
    get_saved_decisions,
    press_key,
)
from tests.support.helpers import QUICK_SETTINGS, record_decision
from tests.support.streamlit_actions import open_menu_page, replace_input_text, wait_for_script_run


def create_untrained_project(dataset_directory, tmp_path, **options):
    return import_dataset(make_dataset_config(dataset_directory / "images", **options), tmp_path / "untrained")


def test_guided_workflow_leads_from_a_directory_to_the_queue(open_url, tmp_path):
    for image_path in sorted(ensure_demo_dataset().glob("*/[0-2]*.png")):
        class_directory = tmp_path / "digits" / image_path.parent.name
        class_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(image_path, class_directory)
    with AppServer(tmp_path / "digits") as server:
        page = open_url(server.url, reviewer=None)
        page.get_by_role("button", name="Find wrong labels").dblclick()
        expect(page.locator(".dld-steps .now")).to_have_text("Sort the labels")
        expect(page.get_by_text("provisional").first).to_be_visible()
        page.reload()
        page.get_by_label("Your name").click(timeout=LONG_TIMEOUT_MS)
        assert "/review" in page.url
        page.keyboard.type("Reviewer 1")
        page.keyboard.press("Enter")
        page.locator(".card-view[data-id]").wait_for()
        page.keyboard.press("r")
        page.get_by_role("link", name="Trajectories").click()
        page.locator("canvas[data-frame]").wait_for(timeout=LONG_TIMEOUT_MS)
        page.get_by_role("link", name="Pre-correction").click()  # a menu click is not redirected
        expect(page.locator(".confusion")).to_be_visible()
        page.get_by_role("link", name="Export").click()
        expect(page.locator(".dld-figures").first).to_contain_text("1labels confirmed")
        table = pd.read_csv(download_file(page, "Download cleaned.csv"))
    assert len(table) == 300
    assert (table["status"] == "rejected").sum() == 1


def write_fake_job_status(review_state, stage, state="running", **details):
    """Write the status of a guided job, with the test process standing in for the job's process."""
    request = runner.JobRequest("train", QUICK_SETTINGS, is_guided=True)
    job = runner.Job(request, state, stage, details=details, process=(os.getpid(), psutil.Process().create_time()))
    runner.write_job_status(review_state.project.directory, job)


def test_tab_follows_the_job_across_a_reload_and_can_go_back(open_screen, review_state):
    write_fake_job_status(review_state, EMBEDDING)
    page = open_screen("precorrection")
    expect(page.locator(".dld-steps .now")).to_have_text("Sort the labels")
    write_fake_job_status(review_state, TRAINING)
    expect(page.locator(".dld-steps .now")).to_have_text("Train the model")
    followed_url = page.url
    page.goto("about:blank")
    write_fake_job_status(review_state, MAPPING, "done")
    page.goto(followed_url)
    page.locator(".card-view[data-id]").wait_for()
    page.go_back()
    expect(page.get_by_role("link", name="Next: review")).to_be_visible()


def test_back_button_is_never_redirected_after_a_guided_job(open_screen, review_state):
    write_fake_job_status(review_state, EMBEDDING)
    page = open_screen("")
    page.get_by_role("link", name="See its progress").click()
    expect(page.locator(".dld-steps .now")).to_have_text("Sort the labels")
    write_fake_job_status(review_state, TRAINING)
    expect(page.locator(".dld-steps .now")).to_have_text("Train the model")
    write_fake_job_status(review_state, MAPPING, "done")
    page.locator(".card-view[data-id]").wait_for()

    for page_title in ("Training", "Pre-correction", "Dataset"):
        page.go_back()
        expect(page.get_by_role("heading", name=page_title, exact=True)).to_be_visible()
        wait_for_script_run(page)


def test_reviewing_can_start_before_the_job_ends(open_screen, review_state):
    write_fake_job_status(review_state, FULL_RESOLUTION_PASS, provisional=1)
    page = open_screen("precorrection")
    page.get_by_role("link", name="Start reviewing now").click()
    path = get_displayed_path(page)
    write_fake_job_status(review_state, MAPPING, "done")
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)
    assert press_key(page, "x") == path
    assert list(get_saved_decisions(page, review_state).index) == [path]


def test_stopped_job_changes_no_default(shared_server, open_url, trained_dataset, tmp_path):
    project = create_untrained_project(trained_dataset[0], tmp_path)
    page = open_url(f"{shared_server.url}/precorrection?project={compute_project_handle(project.directory)}")
    page.get_by_text("Fast", exact=True).click()
    expect(page.get_by_text(re.compile("on your "))).to_be_visible(timeout=LONG_TIMEOUT_MS)
    click_button(page, "Start pre-correction only")
    click_button(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    page.reload()
    expect(page.get_by_role("radio", name="Balanced")).to_be_checked()
    click_button(page, "Go on with that run")
    click_button(page, "Stop")
    assert runner.get_job_status(project).request.settings.extractor == "fast"


def test_training_heading_describes_the_active_run(shared_server, open_url, trained_dataset, tmp_path):
    project = create_untrained_project(trained_dataset[0], tmp_path, embeddings=trained_dataset[0] / "features.npz")
    orchestrator.run_pipeline(project, QUICK_SETTINGS, noise=orchestrator.NoiseConfig("symmetric", 0.2))
    page = open_url(f"{shared_server.url}/training?project={compute_project_handle(project.directory)}")
    heading = page.locator(".dld-heading")
    expect(heading).to_contain_text("Review has no suggestions yet")
    expect(page.get_by_text("Of 24 planted errors")).to_be_visible()
    expect(page.get_by_role("link", name="Next: review")).to_have_count(0)
    for epochs in (7, 8):
        orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(epochs=epochs))
    page.reload()
    expect(heading).to_contain_text("Review uses Run 3")
    click_button(page, "Use this run")
    expect(heading).to_contain_text("Review uses Run 2")
    expect(page.locator(".dld-figures")).to_contain_text("7epochs")


def test_stopped_training_can_be_resumed_after_a_noise_benchmark(open_screen, review_state):
    page = open_screen("training")
    page.get_by_text("Advanced settings").click()
    replace_input_text(page, "Epochs", "100000")
    click_button(page, "Train again")
    expect(page.locator(".js-plotly-plot")).to_contain_text("100k", timeout=LONG_TIMEOUT_MS)
    click_button(page, "Stop")
    expect(page.get_by_role("button", name="Resume")).to_be_enabled(timeout=LONG_TIMEOUT_MS)
    stopped_run = runs.get_unfinished_run(review_state.project)
    orchestrator.run_pipeline(review_state.project, QUICK_SETTINGS, noise=orchestrator.NoiseConfig("symmetric", 0.2))
    page.reload()
    click_button(page, "Resume")
    click_button(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible(timeout=LONG_TIMEOUT_MS)
    assert runner.get_job_status(review_state.project).request == runner.JobRequest("resume", run_id=stopped_run.id)


def test_stopped_training_changes_no_default_of_the_next_run(open_screen, review_state):
    project = review_state.project
    stopped_request = runner.JobRequest("train", Settings.from_preset("paper"))
    runner.write_job_status(project.directory, runner.Job(stopped_request, "stopped"))
    rename_class(project, "fox", "dog")
    page = open_screen("")
    expect(page.get_by_text("classes merged into “dog”")).to_be_visible()
    click_button(page, "Find wrong labels")
    click_button(page, "Stop")
    assert runner.get_job_status(project).request == runner.JobRequest("train", QUICK_SETTINGS, is_guided=True)


def test_every_page_reports_a_stale_run_until_it_is_updated(open_screen, review_state):
    rename_class(review_state.project, "fox", "dog")
    page = open_screen("training")
    notice = page.get_by_text("out of date. Since this run: classes merged into “dog”.")
    for page_title in ("Training", "Pre-correction", "Trajectories", "Gallery", "Export", "Review"):
        open_menu_page(page, page_title)
        expect(notice).to_be_visible()
    click_button(page, "Update the suggestions")
    expect(page.get_by_text("New suggestions are on their way")).to_be_visible()
    expect(notice).to_have_count(0, timeout=LONG_TIMEOUT_MS)
    runner.request_stop(review_state.project)  # the map is not needed
    assert review_state.get_snapshot().suggestions.run.number == 2


def test_partition_counts_follow_the_active_run_and_the_decisions(open_screen, review_state):
    project = review_state.project
    first_run = runs.get_active_run(project)
    orchestrator.run_pipeline(project, QUICK_SETTINGS.with_changes(neighbours=5), train=False)
    runs.activate_run(project, first_run)
    page = open_screen("precorrection")
    expect(page.locator(".dld-heading")).to_contain_text("The sets of Run 1")

    noisy_button = page.locator(".partition.noisy").get_by_role("button", name="Open all")
    expect(noisy_button).to_have_text("Open all 24")
    noisy_paths = review_state.samples.path[SampleFilter(partition="noisy").compute_mask(review_state.get_snapshot())]
    for path in noisy_paths[:20]:  # the other suggestions become less certain too
        record_decision(review_state, path, "rejected", path.partition("/")[0])
    noisy_count = SampleFilter(partition="noisy").compute_mask(review_state.get_snapshot()).sum()
    assert noisy_count != 24
    expect(noisy_button).to_have_text(f"Open all {noisy_count}")


def test_live_partition_starts_from_the_current_run_and_follows_the_second_pass(open_screen, review_state):
    write_fake_job_status(review_state, STARTING)
    page = open_screen("precorrection")
    clean_count = page.locator(".partition.clean b")
    expect(clean_count).to_have_text("96")
    details = {"provisional": 1, "counts": [100, 15, 5], "latest": [[1], [2], [3]]}
    write_fake_job_status(review_state, FULL_RESOLUTION_PASS, **details)
    expect(clean_count).to_have_text("100")
