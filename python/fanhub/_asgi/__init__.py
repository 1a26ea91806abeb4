"""`Hub.serve`: an ASGI app's WebSockets, fed by the core or through the app's server."""
