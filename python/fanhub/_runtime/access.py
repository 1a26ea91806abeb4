"""What the core needs to reach a Location."""

import contextlib
import os
import threading
import weakref

from fanhub import _core
from fanhub._errors import ForkError
from fanhub._options.location import Credentials, Location
from fanhub._runtime import lifecycle
from fanhub._runtime.kernel import Origin

_MOST_CALLS = 64

# Those that are open on a memory:// with a name.
_sharing: weakref.WeakKeyDictionary["Access", str] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_sharing.clear)


class Access:
    """An address whose connections get their credentials until `close`, or else the streams of
    memory://."""

    def __init__(self, location: Location) -> None:
        self.address = location.address
        self.memory: _core.MemoryStreams | None = None
        if location.address is None:
            self._open_memory(location.memory_name)
        self._requests = _core.redis.CredentialRequests()
        if location.address and location.credentials:
            self.address = location.address.asking(self._requests)
            arguments = (self._requests, location.credentials, Origin())
            threading.Thread(
                target=_serve, args=arguments, name="fanhub-credentials", daemon=True
            ).start()

    def _open_memory(self, name: str) -> None:
        with lifecycle.lock:
            others = (
                other.memory for other, its_name in list(_sharing.items()) if its_name == name
            )
            self.memory = next(others, None) or _core.MemoryStreams()
            if name:
                _sharing[self] = name

    def close(self) -> None:
        with lifecycle.lock:
            _sharing.pop(self, None)
        with contextlib.suppress(ForkError):
            self._requests.close()


def _serve(requests: _core.redis.CredentialRequests, function: Credentials, origin: Origin) -> None:
    callers: list[threading.Thread] = []
    while True:
        while not requests.wait(3600):
            pass
        if (request := requests.take()) is None:
            return
        callers = [caller for caller in callers if caller.is_alive()]
        if len(callers) == _MOST_CALLS:
            request.refuse(f"{_MOST_CALLS} earlier calls have not returned".encode())
            continue
        # Each call has a thread, so that one that hangs holds up no later connection.
        caller = threading.Thread(
            target=origin.run,
            args=(_answer, request, function),
            name="fanhub-credentials",
            daemon=True,
        )
        try:
            caller.start()
            callers.append(caller)
        except RuntimeError:  # The interpreter is exiting, and a last write may need to log in.
            _answer(request, function)


def _answer(request: _core.redis.CredentialRequest, function: Credentials) -> None:
    given: object
    try:
        given = function()
    except Exception as error:
        request.refuse(f"{type(error).__name__}: {error}".encode(errors="backslashreplace"))
        return
    match given:
        case (str() | bytes() | None as user, str() | bytes() as password):
            request.answer(
                _core.redis.Credentials(_raw(user or "") or None, _raw(password) or None)
            )
        case _:
            # The value may be a secret, so only its type is named.
            request.refuse(
                f"it must return (user, password), not a {type(given).__name__}".encode()
            )


def _raw(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text
