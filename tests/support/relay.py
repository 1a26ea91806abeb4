import contextlib
import socket
import threading
import time


class Relay:
    """Stands between a hub and Redis, and can go silent while its connections stay open."""

    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self._silent = set()
        self._lost_text = None
        self.delay = 0
        """Seconds that it adds in each direction."""
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self._copiers = []
        self._acceptor = _start(self._accept)

    def switch(self, port):
        """Breaks the present connections, and leads new ones to another server."""
        self._target = port
        self.cut()

    def silence(self):
        """Drops all that the present connections carry. New ones work."""
        self._silent.update(self._sockets)

    def silence_at(self, text):
        """Until the next cut, drops what has these bytes, and all that follows in its direction."""
        self._lost_text = text

    def cut(self):
        """Breaks the present connections. New ones work."""
        present = self._sockets[1:]
        self._silent.update(present)
        self._lost_text = None
        for each in present:
            _hang_up(each)

    def close(self):
        _hang_up(self._listener)
        self._acceptor.join()
        self.cut()
        for each in self._copiers:
            each.join()
        for each in self._sockets:
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    far = socket.create_connection(("127.0.0.1", self._target))
                except ConnectionError:
                    near.close()
                    continue
                self._sockets += [near, far]
                self._copiers += [_start(self._copy, near, far), _start(self._copy, far, near)]

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if (text := self._lost_text) and text in data:
                    self._silent.add(source)
                if source not in self._silent:
                    time.sleep(self.delay)
                    target.sendall(data)
        if source not in self._silent:
            _hang_up(target)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
