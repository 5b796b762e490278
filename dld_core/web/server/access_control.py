"""ASGI middleware that rejects cross-site requests and, while sharing, clients without a secret."""

import hmac
import ipaddress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

type Role = Literal["host", "guest"]

ROLE_HEADER = "x-dld-role"  # set on every admitted request, overwriting the client's value
_LOOPBACK_HOSTNAMES = {"localhost", "127.0.0.1", "::1"}
_WEBSOCKET_POLICY_VIOLATION = 1008
_SECURITY_HEADERS = {
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    # Markdown in a class or file name must not be able to load a remote image.
    "Content-Security-Policy": "img-src 'self' data: blob:; frame-ancestors 'none'",
}
# An open page reloads when it receives x-dld-needs-link, and then displays _INVALID_SECRET_PAGE.
_INVALID_SECRET_HEADERS = {"x-dld-needs-link": "1", "Cache-Control": "no-store"}
_INVALID_SECRET_PAGE = """<!doctype html><title>DLD Curator</title><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<body style="font: 1.05rem/1.5 system-ui; max-width: 34rem; margin: 18vh auto; padding: 1rem">
<h2>You need a new link</h2>
<p>This DLD Curator opens only by the link with its secret, and that changes when it is started again.
Ask the person who started it. If that is you, the link is in the terminal.</p>
<p>Your decisions are safe. Any that were not saved yet wait in this browser until you open the link.</p>"""


@dataclass
class SharingSecrets:
    """Empty unless the app is shared. The host then needs a secret too, as a tunnel makes every client look local."""

    host: str = ""
    guest: str = ""

    def get_role(self, secret: str) -> Role | None:
        if self.host and compare_secrets(secret, self.host):
            return "host"
        if self.guest and compare_secrets(secret, self.guest):
            return "guest"
        return None


sharing_secrets = SharingSecrets()


def compare_secrets(actual: str, expected: str) -> bool:
    """Test two secrets for equality in constant time."""
    return hmac.compare_digest(actual.encode(errors="replace"), expected.encode())


class AccessControlMiddleware:
    """Must run before Streamlit, which contacts an external address-lookup service on an unknown Origin."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return

        request = HTTPConnection(scope)
        role = _authenticate(request)
        if rejection := _find_rejection(request, role):
            if scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": _WEBSOCKET_POLICY_VIOLATION})
            else:
                await rejection(scope, receive, send)
            return

        query_secret = request.query_params.get("secret", "")
        if scope["type"] == "http" and sharing_secrets.get_role(query_secret):
            # Move the secret from the URL into a cookie.
            redirect = RedirectResponse("/", 303)
            redirect.set_cookie(_get_cookie_name(request), query_secret, httponly=True, samesite="lax")
            await redirect(scope, receive, send)
            return

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        MutableHeaders(scope=scope)[ROLE_HEADER] = str(role)
        await self.app(scope, receive, send_with_security_headers)


def _authenticate(request: HTTPConnection) -> Role | None:
    """Return the client's role, or None if it has no access."""
    if not sharing_secrets.guest:
        return "host" if _is_loopback_request(request) else None
    query_secret = request.query_params.get("secret", "")
    cookie_secret = request.cookies.get(_get_cookie_name(request), "")
    return sharing_secrets.get_role(query_secret) or sharing_secrets.get_role(cookie_secret)


def _find_rejection(request: HTTPConnection, role: Role | None) -> Response | None:
    """Return the 403 response for a forbidden request, or None for an allowed one."""
    if _is_cross_site_request(request):
        return PlainTextResponse("Other sites may not use DLD Curator.", 403)
    if role is None and sharing_secrets.guest:
        return HTMLResponse(_INVALID_SECRET_PAGE, 403, _INVALID_SECRET_HEADERS)
    if role is None:
        return PlainTextResponse("DLD Curator answers only at localhost.", 403)
    if role == "guest" and request.scope["path"].startswith("/_stcore/upload_file"):
        return PlainTextResponse("Only the host may upload files.", 403)
    return None


def _get_cookie_name(request: HTTPConnection) -> str:
    """The name includes the port, because browsers share cookies between all ports of a host."""
    _, port = request.scope.get("server") or ("", 0)
    return f"dld-secret-{port}"


def _is_loopback_request(request: HTTPConnection) -> bool:
    """Check both the peer address and the Host header; the latter prevents DNS rebinding."""
    try:
        peer_address = ipaddress.ip_address(request.client.host if request.client else "")
        hostname = urlsplit(f"//{request.headers.get('host', '')}").hostname
    except ValueError:
        return False
    return peer_address.is_loopback and hostname in _LOOPBACK_HOSTNAMES


def _is_cross_site_request(request: HTTPConnection) -> bool:
    """True for any request from another origin, except top-level navigation by a link."""
    headers = request.headers
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        return True
    return headers.get("sec-fetch-site") in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document"
