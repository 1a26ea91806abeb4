"""A hub inside an ASGI app: `serve`, `sse` and `asgi`."""
