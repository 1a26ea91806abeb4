"""The devices, and what befalls Redis and the service. One thread does both, so it knows what
Redis holds."""

import collections
import itertools
import time

from support.redis_server import STREAM


class World:
    def __init__(self, redis, relay, service, topics, rate):
        self.redis, self.relay, self.service, self.rate = redis, relay, service, rate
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
        # The service is restarted only early on, so that a leak has the time to show.
        opening = [self.cut_links, self.sigterm, self.restart, self.trim, self.crash, self.sigterm]
        troubles = itertools.cycle([self.cut_links, self.restart, self.trim, self.crash])
        while opening or time.monotonic() < end - interval:
            self.flow(interval)
            trouble = opening.pop(0) if opening else next(troubles)
            trouble()
            self.befell[trouble.__name__] += 1
        self.flow(end - time.monotonic())

    def flow(self, seconds):
        start = time.monotonic()
        for tick in range(int(seconds * 20)):
            self.write(self.rate // 20)
            time.sleep(max(0, start + (tick + 1) / 20 - time.monotonic()))

    def sigterm(self):
        """Records arrive just before the signal, and while the service is down."""
        self.write(self.rate // 5)
        self.service.terminate()
        self.flow(0.2)
        self.service.start()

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
