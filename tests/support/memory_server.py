"""Named `memory://` streams, with what of RedisServer's methods they can have."""

import uuid

import fanhub
from fanhub import _core

from support.redis_server import STREAM


class MemoryServer:
    def __init__(self):
        self._open()
        self._next_id = 0

    def replace(self, entries):
        """The streams become new ones, under a new URL."""
        self.stop()
        self._open()
        self._publish(entries, STREAM, None)

    def _open(self):
        self.url = f"memory://{uuid.uuid4()}"
        # With no topic field, any fields are written as they are.
        self._writer = fanhub.connect(self.url, stream="unread", topic_field=None)

    def stop(self):
        self._writer.close()

    def add(self, fields, stream=STREAM, id=None):
        """Of an id, only the time counts."""
        return self._publish([fields], stream, id and int(str(id).partition("-")[0]))[0]

    def write(self, count, device=7, stream=STREAM, size=1):
        numbers = list(range(self._next_id, self._next_id + count))
        self._next_id += count
        topic = device if callable(device) else lambda _: device
        records = [{"Id": n, "DeviceId": topic(n), "Value": "v" * size} for n in numbers]
        self._publish(records, stream, None)
        return numbers

    def _publish(self, records, stream, ms):
        publisher, batch = self._writer._life.running.publisher, _core.PublishBatch()
        batch.ms = ms
        for record in records:
            publisher.add(batch, record, stream)
        sent = publisher.send(batch)
        sent.wait(60)
        return sent.result()
