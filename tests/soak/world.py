"""The devices, and what befalls Redis. One thread does both, so it knows what Redis holds."""

import collections
import itertools
import time

from support.redis_server import STREAM


class World:
    def __init__(self, redis, relay, topics, rate):
        self.redis, self.relay, self.rate = redis, relay, rate
        self.last = dict.fromkeys(map(str, range(topics)), 0)
        self.befell = collections.Counter()
        self._numbers = itertools.count(1)
        self._turns = itertools.cycle(list(self.last))

    def write(self, count):
        with self.redis.client.pipeline(transaction=False) as pipe:
            for topic in itertools.islice(self._turns, count):
                previous, self.last[topic] = self.last[topic], next(self._numbers)
                fields = {"DeviceId": topic, "Number": self.last[topic], "Previous": previous}
                pipe.xadd(STREAM, fields, maxlen=self.rate * 10)
            pipe.execute()

    def run(self, end, interval):
        troubles = itertools.cycle([self.cut_links, self.restart, self.trim, self.crash])
        while time.monotonic() < end - interval:
            self.flow(interval)
            trouble = next(troubles)
            trouble()
            self.befell[trouble.__name__] += 1
        self.flow(end - time.monotonic())

    def flow(self, seconds):
        start = time.monotonic()
        for tick in range(int(seconds * 20)):
            self.write(self.rate // 20)
            time.sleep(max(0, start + (tick + 1) / 20 - time.monotonic()))

    def cut_links(self):
        self.relay.cut()

    def restart(self):
        self.redis.stop(save=True)
        self.redis.start()

    def trim(self):
        self.redis.client.xtrim(STREAM, 10, approximate=False)

    def crash(self):
        """Redis comes back with an older copy."""
        self.redis.client.save()
        saved = dict(self.last)
        self.flow(0.5)
        self.redis.stop()
        self.redis.start()
        self.last = saved
