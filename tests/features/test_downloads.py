"""The first download, against a mock of the hub on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import constants

from dld_core.base.errors import CuratorError, JobCancelledError
from dld_core.base.progress import DOWNLOADING, Progress
from dld_core.features.backbones import downloads
from dld_core.features.backbones.extractors import load_backbone_by_name

STATE_DICT = timm.create_model("test_vit").state_dict()
WEIGHTS_BYTES = safetensors.torch.save(STATE_DICT)


class MockHubHandler(BaseHTTPRequestHandler):
    """Sends half of the weights, and the rest once `server.resume` is set."""

    def do_HEAD(self):
        self.server.request_count += 1
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"weights"')
        self.send_header("Content-Length", str(len(WEIGHTS_BYTES)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(WEIGHTS_BYTES[: len(WEIGHTS_BYTES) // 2])
        self.server.resume.wait(120)
        self.wfile.write(WEIGHTS_BYTES[len(WEIGHTS_BYTES) // 2 :])

    def log_message(self, *arguments):
        pass


class ProgressAfterFirstBytes(Progress):
    def __init__(self, callback):
        self.callback, self.reports = callback, []

    def __call__(self, stage, done, total, **details):
        if stage == DOWNLOADING and done:
            self.reports.append((done, total))
            self.callback()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.status, server.request_count, server.resume = 200, 0, threading.Event()
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield server
    server.resume.set()
    server.shutdown()
    server.server_close()


def test_download_reports_progress_and_is_cached(hub):
    progress = ProgressAfterFirstBytes(hub.resume.set)
    model = load_backbone_by_name("test_vit", progress=progress).model
    assert torch.equal(model.pos_embed, STATE_DICT["pos_embed"])
    assert progress.reports[0][0] <= len(WEIGHTS_BYTES) / 2 and progress.reports[-1] == (
        len(WEIGHTS_BYTES),
        len(WEIGHTS_BYTES),
    )
    request_count = hub.request_count
    load_backbone_by_name("test_vit")
    assert hub.request_count == request_count


@pytest.mark.parametrize("timeout_name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_works_with_a_timeout_too_large_for_a_socket(hub, monkeypatch, timeout_name):
    monkeypatch.setattr(constants, timeout_name, 1_500_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    hub.resume.set()
    assert torch.equal(load_backbone_by_name("test_vit").model.pos_embed, STATE_DICT["pos_embed"])
    assert constants.HF_HUB_DISABLE_TELEMETRY


def test_refused_download_names_the_weights_setting(hub):
    hub.status = 403
    with pytest.raises(CuratorError, match=r"could not be downloaded.*403.*weights setting") as raised:
        load_backbone_by_name("test_vit")
    assert "--" not in str(raised.value)  # the app shows this message too
    hub.status = 404
    assert downloads.download_hub_file("timm/test_vit", "no.such.file", Progress()) is None


def test_stalled_download_times_out(hub, monkeypatch):
    progress = ProgressAfterFirstBytes(lambda: monkeypatch.setattr(downloads, "STALL_TIMEOUT_SECONDS", 0.1))
    with pytest.raises(CuratorError, match="nothing has arrived for"):
        load_backbone_by_name("test_vit", progress=progress)


def test_download_can_be_cancelled(hub):
    def cancel():
        raise JobCancelledError

    with pytest.raises(JobCancelledError):
        load_backbone_by_name("test_vit", progress=ProgressAfterFirstBytes(cancel))
