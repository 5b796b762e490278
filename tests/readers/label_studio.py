"""Runs Label Studio on loopback, configured as the export's instructions say."""

import json
import secrets
import socket
import subprocess
import time
from contextlib import contextmanager
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener
from xml.sax.saxutils import quoteattr

import psutil

STARTUP_TIMEOUT_SECONDS = 600
NO_TELEMETRY = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


@contextmanager
def run_label_studio(program, work_directory, image_root, environment):
    """Start the server, and yield a function that sends it a request and returns the response body."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(20)
    settings = {
        "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED": "true",
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT": str(image_root.parent),
        "LABEL_STUDIO_BASE_DATA_DIR": str(work_directory / "label-studio"),
    }
    command = [
        *(program, "start", "--no-browser", "--internal-host=127.0.0.1", f"--port={port}"),
        *("--username=check@example.org", f"--password={token}", f"--user-token={token}", "--enable-legacy-api-token"),
    ]

    def send_request(path, payload=None):
        body = json.dumps(payload).encode() if payload is not None else None
        headers = {"Authorization": f"Token {token}", "Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{port}{path}", body, headers)
        with build_opener(ProxyHandler({})).open(request) as response:
            return response.read()

    log_file = work_directory / "label-studio.log"
    with log_file.open("w") as log:
        server_environment = environment | NO_TELEMETRY | settings
        server = subprocess.Popen(command, env=server_environment, stdout=log, stderr=log, cwd=work_directory)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not _is_healthy(send_request):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(log_file.read_text(encoding="utf-8")[-2000:])
            time.sleep(1)
        yield send_request
    finally:
        if server.poll() is None:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                process.kill()
        server.wait()


def _is_healthy(send_request):
    try:
        return bool(send_request("/health"))
    except URLError:
        return False


def import_tasks(send_request, tasks_file, image_root, class_names):
    """Create a Label Studio project that holds the tasks, and return its id."""
    choices = "".join(f"<Choice value={quoteattr(name)}/>" for name in class_names)
    view = f'<View><Image name="image" value="$image"/><Choices name="choice" toName="image">{choices}</Choices></View>'
    project_id = json.loads(send_request("/api/projects", {"title": "check", "label_config": view}))["id"]
    send_request("/api/storages/localfiles", {"project": project_id, "path": str(image_root), "use_blob_urls": True})
    send_request(f"/api/projects/{project_id}/import", json.loads(tasks_file.read_bytes()))
    return project_id
