"""Start the Streamlit server."""

import os
import secrets
import socket
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from urllib.parse import quote

import psutil
from threadpoolctl import threadpool_limits
lazy from streamlit.web import cli as streamlit_cli

from dld_core.base.errors import CuratorError
from dld_core.project.database.store import Project
from dld_core.web.server.access_control import sharing_secrets
from dld_core.web.server.workspace import UI_ROOT, registry

MIN_SECRET_LENGTH = 12
SECRET_BYTE_COUNT = 24
DEFAULT_PORTS = range(8501, 8601)
LOOPBACK_ADDRESS = "127.0.0.1"
# Saving a decision reacquires the GIL after each SQLite call. While a page reruns, each wait lasts this long.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def run_server(project: Project | None, requested_port: int | None, *, share: bool, open_browser: bool) -> None:
    """Serve the app until it is interrupted. With `share`, listen on all interfaces and require secrets."""
    port = _find_free_port(requested_port)
    host_url = f"http://localhost:{port}/"
    if project:
        registry.open_workspace(project)
    if share:
        _enable_sharing()
        host_url += f"?secret={sharing_secrets.host}"
        for address in _list_network_addresses():
            print(f"Reviewers join at http://{address}:{port}/?secret={sharing_secrets.guest}")
    print(f"DLD Curator is at {host_url}\nPress Ctrl+C to stop it.", flush=True)
    threading.Thread(target=_finish_startup, args=[port, host_url if open_browser else None], daemon=True).start()

    streamlit_options = {
        "server.address": "0.0.0.0" if share else LOOPBACK_ADDRESS,
        "server.port": port,
        "server.headless": "true",
        "browser.gatherUsageStats": "false",
        "logger.hideWelcomeMessage": "true",
        "logger.level": "warning",
    }
    flags = [f"--{name}={value}" for name, value in streamlit_options.items()]
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    # BLAS threads spin while they wait, so learning from decisions must leave cores for the requests and the browser.
    threadpool_limits(max(1, (os.process_cpu_count() or 1) // 2), user_api="blas")
    streamlit_cli.main(["run", str(UI_ROOT / "app.py"), *flags])


def _enable_sharing() -> None:
    """Expose the open project to guests, and set the secrets of both roles."""
    if registry.latest is None:
        raise CuratorError("--share requires SOURCE or --project.")
    guest_secret = os.environ.get("DLD_SECRET") or secrets.token_urlsafe(SECRET_BYTE_COUNT)
    if len(guest_secret) < MIN_SECRET_LENGTH or quote(guest_secret) != guest_secret:
        raise CuratorError(f"DLD_SECRET must be {MIN_SECRET_LENGTH} or more letters, digits, - or _.")
    registry.shared = registry.latest
    sharing_secrets.host = secrets.token_urlsafe(SECRET_BYTE_COUNT)
    sharing_secrets.guest = guest_secret


def _find_free_port(requested_port: int | None) -> int:
    """Return `requested_port` if it is free or, without one, the first free port of DEFAULT_PORTS."""
    if requested_port is not None and not 1 <= requested_port <= 65535:
        raise CuratorError(f"--port must be an integer from 1 to 65535, got {requested_port}.")
    candidate_ports = [requested_port] if requested_port else DEFAULT_PORTS
    for port in candidate_ports:
        with socket.socket() as probe, suppress(OSError):
            # On Windows, SO_REUSEADDR would allow binding to a port that is in use.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
            probe.bind((LOOPBACK_ADDRESS, port))
            return port
    raise CuratorError(f"Port {candidate_ports[0]} is in use. Choose another with --port.")


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK_ADDRESS, port)) == 0


def _finish_startup(port: int, browser_url: str | None) -> None:
    """Wait until the server listens, then open the browser and load the project before its first request."""
    while not _is_listening(port):
        time.sleep(0.05)
    _disable_nagle_algorithm()
    if browser_url:
        webbrowser.open(browser_url)
    if registry.latest:
        registry.latest.get_snapshot()


def _disable_nagle_algorithm() -> None:
    """Set TCP_NODELAY on the listening socket, from which new connections inherit it.

    Streamlit creates that socket without naming its protocol, so asyncio does not set the option. A response's body
    then waits 40 ms for the acknowledgment of its headers.
    """
    for connection in psutil.Process().net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN and connection.fd >= 0:  # Windows reports no descriptor
            with socket.fromfd(connection.fd, connection.family, connection.type) as listener:
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _list_network_addresses() -> list[str]:
    """Return this machine's non-loopback IPv4 addresses, or "localhost" if it has none."""
    addresses = [
        entry.address
        for interface_entries in psutil.net_if_addrs().values()
        for entry in interface_entries
        if entry.family == socket.AF_INET and not entry.address.startswith("127.")
    ]
    return addresses or ["localhost"]
