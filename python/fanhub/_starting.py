"""The lock under which hubs and buses start and close."""

import os
import threading

# Held briefly, and never across a wait. Reentrant, since a collection can close a hub anywhere.
lock = threading.RLock()


def _renew_lock() -> None:
    global lock
    lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
