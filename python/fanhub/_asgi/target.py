"""A request's target may be a whole URL (RFC 9112), which uvicorn passes on as the path."""

import re
from urllib.parse import unquote

from fanhub._asgi.socket import Message

_ABSOLUTE = re.compile(rb"(?:https?|wss?)://([^/@]+)(/.*)?", re.IGNORECASE)


def shorten_target(scope: Message) -> None:
    """Leaves only the URL's path. Its host counts in place of the Host header."""
    root = scope.get("root_path", "")
    if found := _ABSOLUTE.fullmatch(scope["raw_path"].removeprefix(root.encode())):
        host, path = found[1], found[2] or b"/"
        others = [header for header in scope["headers"] if header[0].lower() != b"host"]
        scope["headers"] = [(b"host", host), *others]
        scope["raw_path"] = root.encode() + path
        scope["path"] = root + unquote(path)
