"""`Hub.consume` and `Hub.pipe`."""
