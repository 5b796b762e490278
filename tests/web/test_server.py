"""Access control and error handling of the routes, on real servers on loopback."""

import asyncio
import http.client
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil
import pytest
from playwright.sync_api import expect
from starlette.requests import Request

from dld_core.web.server import routes
from dld_core.web.server.workspace import ASSETS_URL_PATH, UI_ROOT, Workspace
from dld_core.web.widgets.common import PAGES
from tests.support.browser import AppServer, create_page

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}
STREAMLIT_COMMAND = (
    *(sys.executable, "-m", "streamlit", "run", str(UI_ROOT / "app.py")),
    *("--server.headless=true", "--server.port"),
)
# Runs `dld`, and writes the stack of any import of torch to the file that the last argument names.
IMPORT_TRACING_SCRIPT = """
import sys, traceback
trace_path = sys.argv.pop()
def trace_import(event, arguments):
    if event == "import" and arguments[0] == "torch":
        open(trace_path, "w").write("".join(traceback.format_stack()))
sys.addaudithook(trace_import)
from dld_core.cli import main
main()
"""


class HttpResponse(NamedTuple):
    status: int
    body: bytes


def send_request(server, path, json_body=None, **headers):
    """Send a POST request if there is a body, and a GET request otherwise."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=20)
    if json_body is None:
        connection.request("GET", path, headers=headers)
    else:
        connection.request("POST", path, json.dumps(json_body), headers)
    response = connection.getresponse()
    return HttpResponse(response.status, response.read())


def test_routes_reject_foreign_origins_and_invalid_requests(review_state):
    workspace = Workspace(review_state.project)
    base_path = f"/dld/{workspace.handle}"
    token_query = f"?token={workspace.token}"
    image_path = f"{base_path}/image/1/thumb{token_query}"
    with AppServer("--project", review_state.project.directory) as server:
        assert send_request(server, image_path).body.startswith(b"\x89PNG")
        assert send_request(server, f"{base_path}/image/1/thumb").status == 403
        assert send_request(server, f"{base_path}/poll_state?token=wrong", {"reviewer_name": "x"}).status == 403
        for headers in (
            {"Host": "other.invalid"},
            {"Origin": "http://localhost:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert send_request(server, image_path, **headers).status == 403
            assert send_request(server, "/", **headers).status == 403
        assert send_request(server, "/_stcore/stream", **WEBSOCKET_HEADERS, Origin="http://localhost:1").status == 403
        assert send_request(server, f"{ASSETS_URL_PATH}/../app.py").status == 400
        assert send_request(server, f"{base_path}/image/999999/thumb{token_query}").status == 404
        assert send_request(server, f"{base_path}/lease_samples{token_query}", {"nonsense": 1}).status == 400

        decision = {"sample": 1, "version": int(review_state.samples.version[0]), "status": "excluded"}
        valid_action = {
            "uid": "valid",
            "reviewer_name": "Reviewer 1",
            "timestamp": 1,
            "kind": "decide",
            "input_method": "single",
            "decisions": [decision],
        }
        invalid_action = valid_action | {"uid": "invalid", "input_method": "?"}
        body = {"project": review_state.project.id, "actions": [invalid_action, valid_action, valid_action]}
        save_path = f"{base_path}/save_actions{token_query}"
        assert send_request(server, save_path, body | {"project": "another"}).status == 400
        assert list(json.loads(send_request(server, save_path, body).body)["refused"]) == ["invalid"]
    assert [action.uid for action in review_state.refresh().decision_index.actions.values()] == ["valid"]


@pytest.mark.parametrize("use_streamlit_command", [False, True])
def test_server_listens_on_loopback_and_contacts_no_other_host(browser, use_streamlit_command):
    with AppServer(command=STREAMLIT_COMMAND) if use_streamlit_command else AppServer() as server:
        page = create_page(browser)
        requested_urls = []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(f"{server.url}/review")
        expect(page.get_by_text("Open a folder of images first.")).to_be_visible(timeout=20_000)
        connections = psutil.Process(server.process.pid).net_connections()
        assert {connection.laddr.ip for connection in connections} == {"127.0.0.1"}
        assert all(url.removeprefix("blob:").startswith(server.url) for url in requested_urls)
        page.close()


def test_guests_need_the_secret_and_can_only_review(review_state, browser, monkeypatch):
    monkeypatch.setenv("DLD_SECRET", "a-long-test-secret")
    with AppServer("--project", review_state.project.directory, "--share") as server:
        assert send_request(server, "/").status == 403
        assert send_request(server, "/?secret=wrong").status == 403
        assert send_request(server, "/_stcore/stream", **WEBSOCKET_HEADERS).status == 403

        guest_page = create_page(browser)
        guest_page.context.set_extra_http_headers({"x-dld-role": "host"})
        guest_page.goto(f"{server.url}/?secret=a-long-test-secret")
        guest_page.locator(".card-view[data-id]").wait_for()
        guest_page.keyboard.press("a")
        expect(guest_page.get_by_text("1 decided")).to_be_visible()
        guest_page.goto(f"{server.url}/dataset")
        guest_page.locator(".card-view[data-id]").wait_for()
        assert guest_page.get_by_role("link", name=re.compile("Dataset|Export|Training")).count() == 0

        host_line = next(line for line in server.process.stdout if line.startswith("DLD Curator is at"))
        host_page = create_page(browser)
        host_page.goto(host_line.split()[-1])
        expect(host_page.get_by_role("button", name="Open another")).to_be_visible()
        host_page.close()

        # A decision made while the server is down is saved once the guest has the new secret.
        server.kill()
        monkeypatch.setenv("DLD_SECRET", "another-long-secret")
        guest_page.keyboard.press("x")
        server.start()
        expect(guest_page.get_by_role("heading", name="You need a new link")).to_be_visible()
        guest_page.goto(f"{server.url}/?secret=another-long-secret")
        expect(guest_page.get_by_text("2 decided")).to_be_visible()
        guest_page.close()


def test_endpoint_exception_is_logged_and_not_reported_as_a_bad_request(review_state, monkeypatch, caplog):
    def raise_index_error(workspace: Workspace, index: int):
        return {"value": [][index]}

    def post_body(body):
        async def receive():
            return {"type": "http.request", "body": body}

        request = Request({"type": "http", "path_params": {"name": "failing"}}, receive)
        with ThreadPoolExecutor(1) as executor:  # Playwright may have an event loop running in this thread
            return executor.submit(asyncio.run, routes.serve_endpoint(request)).result()

    monkeypatch.setitem(routes.ENDPOINTS, "failing", raise_index_error)
    monkeypatch.setattr(routes, "_find_authorized_workspace", lambda request: Workspace(review_state.project))
    for malformed_body in (b'{"index": "1"}', b'{"indices": 1}', b"[", b"\xff"):
        response = post_body(malformed_body)
        assert response.status_code == 400
        assert b"malformed" in response.body
    assert not caplog.text

    response = post_body(b'{"index": 1}')
    assert response.status_code == 500
    assert b"malformed" not in response.body
    assert "IndexError" in caplog.text


def test_server_never_imports_torch(review_state, browser, tmp_path):
    command = (sys.executable, "-c", IMPORT_TRACING_SCRIPT, "app", "--no-browser", "--port")
    trace_path = tmp_path / "torch.txt"
    with AppServer("--project", review_state.project.directory, trace_path, command=command) as server:
        page = create_page(browser)
        page.goto(server.url)
        for page_info in PAGES.values():
            page.get_by_role("link", name=page_info.title).first.click()
            expect(page.get_by_role("heading", name=page_info.title, exact=True)).to_be_visible(timeout=60_000)
            page.locator("[data-test-script-state=notRunning]").wait_for()
        page.close()
    assert not trace_path.exists(), trace_path.read_text()
