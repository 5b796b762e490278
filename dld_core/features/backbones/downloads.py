"""Download a model's files from the Hugging Face hub, with progress reports and a stall timeout."""

import io
import logging
import os
import threading
import time
from concurrent.futures import Future, wait
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tqdm import tqdm
lazy import huggingface_hub
lazy from huggingface_hub import constants as hub_constants
lazy from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from dld_core.base.errors import CuratorError
from dld_core.base.progress import DOWNLOADING, Progress

# The hub reads these when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_SYMLINKS_WARNING", "1")  # on Windows, where the cache works without them

STALL_TIMEOUT_SECONDS = 60.0
POLL_INTERVAL_SECONDS = 0.2
CHUNK_BYTES = 2**18  # the hub's default of 10 MB would exceed the stall timeout on a slow connection
MAX_HTTP_TIMEOUT_SECONDS = 3600


def limit_hub_timeouts() -> None:
    """Cap the hub's HTTP timeouts, which it reads from the environment.

    A socket raises OverflowError for a timeout above 2**31 milliseconds, and such values are set to mean "no timeout".
    """
    hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, MAX_HTTP_TIMEOUT_SECONDS)
    hub_constants.HF_HUB_DOWNLOAD_TIMEOUT = min(hub_constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_HTTP_TIMEOUT_SECONDS)


def download_hub_file(repository: str, filename: str, progress: Progress) -> Path | None:
    """Return the file's path in the hub's cache, or None if `repository` lacks it. A cached file needs no network."""
    cached = huggingface_hub.try_to_load_from_cache(repository, filename)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if cached:
        return Path(cached) if isinstance(cached, str) else None  # else it is cached as missing
    limit_hub_timeouts()
    hub_constants.DOWNLOAD_CHUNK_SIZE = CHUNK_BYTES
    progress_bars: list[tqdm] = []
    download: Future[str] = Future()

    class SilentProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), file=io.StringIO())
            progress_bars.append(self)

    def run_download() -> None:
        try:
            download.set_result(huggingface_hub.hf_hub_download(repository, filename, tqdm_class=SilentProgressBar))
        except Exception as error:
            download.set_exception(error)

    # A daemon thread, so that neither cancellation nor interpreter exit waits for an unresponsive server.
    threading.Thread(target=run_download, daemon=True).start()
    _wait_for_download(download, progress_bars, progress)
    try:
        return Path(download.result())
    except Exception as error:  # the hub, its HTTP client and the file system each have their own exception types
        # The hub wraps every network error in one that only says that the file is not cached.
        cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code == HTTPStatus.NOT_FOUND:
            return None
        raise make_download_error(str(cause)) from error


def _wait_for_download(download: Future[str], progress_bars: list[tqdm], progress: Progress) -> None:
    """Report the received bytes until `download` ends. Raise if none arrive for STALL_TIMEOUT_SECONDS."""
    reported_bytes = 0
    last_activity_time = time.monotonic()
    while not download.done():
        wait([download], timeout=POLL_INTERVAL_SECONDS)
        received_bytes = max((int(bar.n) for bar in progress_bars), default=0)
        if received_bytes != reported_bytes:
            reported_bytes = received_bytes
            last_activity_time = time.monotonic()
        elif time.monotonic() - last_activity_time > STALL_TIMEOUT_SECONDS:
            raise make_download_error(f"nothing has arrived for {STALL_TIMEOUT_SECONDS:g} seconds")
        total_bytes = max((int(bar.total or 0) for bar in progress_bars), default=0)
        progress(DOWNLOADING, min(reported_bytes, total_bytes), total_bytes)


def make_download_error(cause: str) -> CuratorError:
    """Return the error for a failed download. It names the setting, which the app, the CLI and the API share."""
    first_line = cause.strip().partition("\n")[0]
    first_sentence = first_line.partition(". ")[0][:200].rstrip(".")
    return CuratorError(
        f"The model could not be downloaded or loaded ({first_sentence}). Check the connection to huggingface.co and "
        "try again. Or download the extractor's weights file elsewhere, and give its path in the weights setting."
    )
