"""The native server, and who may use it."""
