"""A WebSocket client that reads only when told to, and can misbehave."""

import http.client
import itertools
import json
import socket

from support import PATIENCE

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
HANDSHAKE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Version": "13",
}


def server_sent_events(next_block, count):
    """The next blocks of an event stream that have data, each with the members of that."""
    found = []
    while len(found) < count:
        block = next_block()
        assert block, "the stream ended"
        if "data" in block:
            found.append(block | json.loads(block["data"]))
    return found


class Closed(Exception):
    def __init__(self, code, reason=""):
        super().__init__(code, reason)
        self.code = code
        self.reason = reason


class Client:
    def __init__(self, address, path, headers=None, tls=None, small_buffer=False):
        """`address` is a port, or the path of a Unix socket. A header's list is several lines."""
        tcp = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if tcp else socket.AF_UNIX)
        if small_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(("127.0.0.1", address) if tcp else str(address))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        fields = {"Host": f"127.0.0.1:{address if tcp else 80}"} | HANDSHAKE | (headers or {})
        lines = [f"GET {path} HTTP/1.1"]
        for name, value in fields.items():
            lines += [f"{name}: {each}" for each in (value if isinstance(value, list) else [value])]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        self._input = self.socket.makefile("rb")
        self.status = int(self._input.readline().split()[1])
        self.headers = http.client.parse_headers(self._input)

    def close(self):
        self._input.close()
        self.socket.close()

    def send(self, opcode, payload=b"", final=True):
        size = len(payload)
        length = bytes([0x80 | size]) if size < 126 else b"\xff" + size.to_bytes(8)
        if 126 <= size < 65536:
            length = b"\xfe" + size.to_bytes(2)
        self.socket.sendall(bytes([0x80 * final | opcode]) + length + bytes(4) + payload)

    def frame(self):
        first, size = self._read(2)
        assert first & 0xF0 == 0x80
        if size >= 126:
            size = int.from_bytes(self._read(2 if size == 126 else 8))
        return first & 0x0F, self._read(size)

    def text(self):
        """The next message. Answers pings, and raises Closed at the end."""
        while True:
            opcode, payload = self.frame()
            if opcode == PING:
                self.send(PONG, payload)
            elif opcode == CLOSE:
                raise Closed(int.from_bytes(payload[:2]), payload[2:].decode())
            elif opcode != PONG:
                assert opcode == TEXT
                return payload.decode()

    def ask(self, op, **keys):
        """Sends a request of the /ws protocol."""
        self.send(TEXT, json.dumps({"op": op} | keys).encode())

    def message(self):
        """The next message of the /ws protocol that is not a position."""
        while (message := json.loads(self.text()))["op"] == "position":
            pass
        return message

    def messages(self, count):
        return [self.message() for _ in range(count)]

    def subscribe(self, **keys):
        """For a quiet socket, and one topic or prefix. Returns the position."""
        self.ask("subscribe", **keys)
        answer = self.message()
        assert answer["op"] == "subscribed", answer
        return answer["pos"]

    def events(self, count):
        """The records of the next messages, which must be events."""
        return [message["data"] for message in self.messages(count)]

    def settle(self):
        """Waits until earlier requests have taken effect, and returns what came meanwhile."""
        self.ask("status")
        return list(itertools.takewhile(lambda m: m["op"] != "status", iter(self.message, None)))

    def server_sent(self):
        """The fields of the next block of an event stream; {} at its end."""
        lines = itertools.takewhile(bytes.strip, self._input)
        return dict(line.decode().rstrip("\n").partition(": ")[::2] for line in lines)

    def records(self, count):
        return [json.loads(self.text()) for _ in range(count)]

    def ending(self):
        """Reads to the end, and returns the Closed."""
        try:
            while True:
                self.text()
        except Closed as closed:
            return closed

    def _read(self, size):
        try:
            data = self._input.read(size)
        except ConnectionResetError:
            data = b""
        if len(data) < size:
            raise Closed(1006)
        return data


def get(port, path, headers=None, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request(method, path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
