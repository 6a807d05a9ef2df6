"""Let in only this computer's browser, at the secret address, and no other site's pages."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 1 << 20
_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # Any port, since SSH may forward one.
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """Serves `app` under /`secret`/. The secret is in no cookie, which other ports would get.

    A browser is started with /`ticket`, which works once: other users can read a command line.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app, self.secret = app, secrets.token_urlsafe(24)
        self.ticket: str | None = None

    def issue_ticket(self) -> str:
        self.ticket = secrets.token_urlsafe(24)
        return self.ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._own_answer(scope) or self._app
        await answer({**scope, "root_path": f"/{self.secret}"}, receive, guarded)

    def _own_answer(self, scope: Scope) -> Response | None:
        headers, (first, slash, _) = Headers(scope=scope), scope["path"][1:].partition("/")
        here = f"http://{(host := headers.get('host', ''))}"
        if not _HOST.fullmatch(host) or headers.get("origin", here) != here:
            return PlainTextResponse("This page is only for a browser on its own computer.", 403)
        if self.ticket and _same(first, self.ticket):
            self.ticket = None
            return RedirectResponse(f"/{self.secret}/")
        if not _same(first, self.secret):
            return PlainTextResponse("Open the whole address that `svmap label` printed.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BYTES:
            return PlainTextResponse("That is too large.", 413)
        return None if slash else RedirectResponse(f"/{self.secret}/")


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
