"""Refuses requests from other web sites, without the token, or over the size limit, before any work."""

import hmac
import re

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cuqa_jax.serve.settings import MAX_BODY_BYTES, is_loopback

ASSETS = "/assets"
DOCS = "/docs"

# These hold nothing of the store, and a browser needs the pages before it can send a token.
_PAGES = ("/", DOCS)
_OPEN = (*_PAGES, "/health", "/openapi.json")
_HOST = re.compile(r"\[(.+)\](?::\d+)?|([^:]+)(?::\d+)?")

_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def _names_loopback(host: str) -> bool:
    found = _HOST.fullmatch(host.lower())
    return bool(found and is_loopback(found[1] or found[2]))


def _is_cross_site(headers: Headers) -> bool:
    """Browsers set these headers, and a page cannot. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


async def _read_body(request: Request) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    body, too_large = (
        bytearray(),
        HTTPException(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."),
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    def _admit(self, request: Request) -> None:
        headers, path = request.headers, request.scope["path"]
        # A site that points its own name at this machine is same-origin, but has to send that name.
        if self._token is None and not _names_loopback(headers.get("host", "")):
            raise HTTPException(403, "Without a token, the server answers only as localhost or 127.0.0.1.")
        if _is_cross_site(headers) and not (request.method == "GET" and path in _PAGES):
            raise HTTPException(403, "Other web sites may not call this server.")
        if self._token and path not in _OPEN and not path.startswith(f"{ASSETS}/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), self._token.encode()):
                advice = "Send the server's token, in the header Authorization: Bearer TOKEN."
                raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request, unread = Request(scope, receive), list[Message]()
        policy = _DOCS_POLICY if scope["path"] == DOCS else _POLICY

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    *_HEADERS,
                    (b"content-security-policy", policy.encode()),
                ]
            await send(message)

        answer = self._app
        try:
            self._admit(request)
            if request.method == "POST":
                unread.append({"type": "http.request", "body": await _read_body(request)})
        except HTTPException as refusal:
            answer = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        except ClientDisconnect:
            return
        await answer(scope, receive_again, send_with_headers)
