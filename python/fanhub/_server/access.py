"""What `authorize` is given, and what it may return."""

import dataclasses
import email.message
import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote

from fanhub._options.subscription import Topics
from fanhub._options.times import Expires


class Request:
    """A client's request, for `authorize`. Its repr shows no secret.

    Attributes:
        path: Such as "/ws", "/ws/data/7", "/sse" or "/metrics". A mount's own path is left out.
        client: The IP address that it came from, which may be a proxy's.
        scope: Under `Hub.asgi`, the ASGI scope, with what middleware has put there, such as
            "session" or "user". On the native server it is empty.
    """

    def __init__(
        self,
        target: str,
        headers: list[tuple[str, str]],
        client: str,
        scope: Mapping[str, Any] | None = None,
    ) -> None:
        path, _, self._query = target.partition("?")
        self.path = unquote(path)
        self.client = client
        self.scope: Mapping[str, Any] = scope or {}
        self._headers = headers

    @functools.cached_property
    def query(self) -> dict[str, str]:
        """Of a repeated parameter, the last."""
        return dict(parse_qsl(self._query, keep_blank_values=True))

    @functools.cached_property
    def headers(self) -> email.message.Message:
        """Looked up in any letter case. A missing one is None."""
        headers = email.message.Message()
        for name, value in self._headers:
            headers.set_raw(name, value)
        return headers

    @functools.cached_property
    def cookies(self) -> dict[str, str]:
        """By name."""
        # http.cookies would drop them all at the first that breaks its grammar, as many do.
        text = ";".join(self.headers.get_all("Cookie", []))
        pairs = (cookie.strip().partition("=") for cookie in text.split(";"))
        return {name: value.strip('"') for name, _, value in pairs if name}

    @functools.cached_property
    def token(self) -> str | None:
        """From `Authorization: Bearer TOKEN`, the subprotocols `bearer, TOKEN`, or `?token=`."""
        for name, separator in (("Authorization", " "), ("Sec-WebSocket-Protocol", ",")):
            scheme, _, token = ",".join(self.headers.get_all(name, [])).partition(separator)
            if scheme.strip().lower() == "bearer" and token.strip():
                return token.partition(",")[0].strip()
        return self.query.get("token") or None

    def __repr__(self) -> str:
        return f"<fanhub.Request {self.path!r} from {self.client}>"


@dataclasses.dataclass(frozen=True)
class Grant:
    """Topics that a client may read for a while. Its connection is closed when that is over.

    Attributes:
        expires: An aware datetime, a timedelta, a Unix time such as a token's `exp`, or a number of
            seconds from now.
    """

    topics: Topics
    expires: Expires = None


type Decision = Topics | Grant | None
"""What a client may read. None refuses it."""
type Authorize = Callable[[Request], Decision | Awaitable[Decision]]
"""A `def` or an `async def` that decides what a client may read."""
