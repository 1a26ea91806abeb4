"""Each record has its number in its topic, and the number of the one before it in Redis."""

import collections


class Checker:
    def __init__(self, tally: collections.Counter):
        self.tally = tally
        self.last = {}
        self._gaps = 0
        self._gaps_seen = {}

    def record(self, topic, number, previous):
        last = self.last.get(topic, previous)
        told = self._gaps_seen.get(topic, 0) < self._gaps
        self.tally["records"] += 1
        self.tally["repeated"] += number <= last
        self.tally["lost silently"] += previous > last and not told
        self.last[topic], self._gaps_seen[topic] = number, self._gaps

    def gap(self, _=None):
        self.tally["gaps"] += 1
        self._gaps += 1
