"""Clients that come and go, stall, and resume."""

import asyncio
import json
import time

from support.client import HANDSHAKE

from soak.checking import Checker

UPGRADE = "".join(f"{name}: {value}\r\n" for name, value in HANDSHAKE.items())
# A server that shuts down excuses no loss.
GOING_AWAY = 1001


def frame(opcode, payload):
    return bytes([0x80 | opcode, 0xFE]) + len(payload).to_bytes(2) + bytes(4) + payload


class Viewer(asyncio.Protocol):
    """One client of one route, through all of its connections."""

    def __init__(self, port, route, topics, tally, options=None):
        """`options` are for `/ws`, and may have `snapshot` or `latest`."""
        self.port, self.route, self.topics, self.options = port, route, topics, options or {}
        self.checker = Checker(tally)
        self.position = self.transport = None

    async def churn(self, chance, end, scale):
        """`scale` is the usual life of a connection, in seconds."""

        async def pause(seconds):
            await asyncio.sleep(min(seconds * chance.random(), end - time.monotonic()))

        while True:
            await pause(scale * chance.choice([0.02, 0.02, 0.5]))
            await self.connect()
            await pause(2 * scale)
            if chance.random() < 0.2:
                self.transport.pause_reading()
                await pause(scale)
                self.transport.resume_reading()
                await pause(scale / 4)
            if time.monotonic() >= end:
                return
            self.transport.abort()

    async def connect(self):
        if self.route == "data":
            self.checker.last.clear()
        self._input, self._in_body = b"", False
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + 60
        while True:
            try:
                await loop.create_connection(lambda: self, "127.0.0.1", self.port)
                break
            except ConnectionError:  # The service is restarting.
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.25)
        self.checker.tally["connections"] += 1

    def connection_made(self, transport):
        self.transport = transport
        path, headers = f"/ws/data/{self.topics[0]}" if self.route == "data" else "/ws", UPGRADE
        if self.route == "sse":
            path = "/sse?" + "&".join(f"topic={topic}" for topic in self.topics)
            headers = f"Last-Event-ID: {self.position or ''}\r\n"
        transport.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode())

    def data_received(self, data):
        self._input += data
        if not self._in_body:
            if b"\r\n\r\n" not in self._input:
                return
            self._input = self._input.partition(b"\r\n\r\n")[2]
            self._in_body = True
            if self.route == "ws":
                request = {"op": "subscribe", "topics": self.topics, "since": self.position}
                request |= {"latest": self.options.get("latest")}
                if self.options.get("snapshot"):
                    # It starts afresh each time, as a dashboard does.
                    self.checker.last.clear()
                    request |= {"since": None, "snapshot": True}
                self.transport.write(frame(1, json.dumps(request).encode().ljust(126)))
        if self.route == "sse":
            *blocks, self._input = self._input.split(b"\n\n")
            for block in blocks:
                self._on_block(
                    dict(line.partition(": ")[::2] for line in block.decode().split("\n"))
                )
        else:
            self._read_frames()

    def _read_frames(self):
        data, at = self._input, 0
        while len(data) - at >= 2:
            start, size = at + 2, data[at + 1]
            if size == 126:
                start, size = at + 4, int.from_bytes(data[at + 2 : at + 4])
            if start + size > len(data):
                break
            self._on_frame(data[at] & 15, data[start : start + size])
            at = start + size
        self._input = data[at:]

    def _on_frame(self, opcode, payload):
        if opcode == 9:
            self.transport.write(b"\x8a\x80" + bytes(4))
        elif opcode == 8:
            if int.from_bytes(payload[:2]) != GOING_AWAY:
                self.checker.gap()
            self.transport.abort()
        elif self.route == "data":
            self._on_record(json.loads(payload))
        else:
            message = json.loads(payload)
            self.position = message.get("pos") or self.position
            if message["op"] == "event":
                if self.options.get("latest"):
                    # It may skip records, and resuming may repeat them. Only its last is checked.
                    self.checker.last.pop(message["topic"], None)
                self._on_record(message["data"])
            elif message["op"] == "gap":
                self.checker.gap()
            self.checker.tally["errors"] += message["op"] == "error"

    def _on_block(self, fields):
        self.position = fields.get("id", self.position)
        if fields.get("event") == "gap":
            self.checker.gap()
        elif "data" in fields:
            self._on_record(json.loads(fields["data"])["data"])

    def _on_record(self, record):
        self.checker.record(str(record["DeviceId"]), record["Number"], record["Previous"])
