"""The Gallery page: search, sort and decide all samples."""

from dld_core.web.widgets.common import mount_component, render_heading, require_workspace
from dld_core.web.widgets.guided_workflow import follow_guided_job
from dld_core.web.widgets.run_status import render_run_status


def render_page() -> None:
    workspace = require_workspace()
    job = follow_guided_job(workspace, "gallery")
    render_heading("gallery", "Browse, search and sort all images, and decide many at once.")
    render_run_status(workspace, job)
    mount_component("gallery", workspace)


render_page()
