"""The process under test: a server, handlers and a pipe. It answers each line with its tally."""

import collections
import json
import logging
import sys
import time

import fanhub

from soak.checking import Checker

logging.getLogger("fanhub").setLevel(logging.CRITICAL)
hub = fanhub.connect(sys.argv[1], types={"Number": int, "Previous": int}, max_buffer=1 << 16)
checkers = [Checker(collections.Counter()) for _ in range(3)]
stored = {}


def check(checker, event):
    checker.record(event.topic, event["Number"], event["Previous"])


async def on_event(event):
    check(checkers[1], event)


def on_batch(events):
    for event in events:
        check(checkers[2], event)
    time.sleep(0.1)


def store(batch):
    stored.update({str(device): event["Number"] for device, event in batch.items()})


hub.subscribe(fanhub.ALL, lambda event: check(checkers[0], event), on_gap=checkers[0].gap)
hub.subscribe(fanhub.ALL, on_event, on_gap=checkers[1].gap)
hub.subscribe(fanhub.ALL, on_batch, batch=True, on_gap=checkers[2].gap)
hub.pipe(fanhub.DeferredQueue(store, period=0.5), "DeviceId", group="soak", claim_after=5)
print(hub.listen(port=0).port, flush=True)
for line in sys.stdin:
    final = json.loads(line)
    tally = sum((collections.Counter(dict(each.tally)) for each in checkers), collections.Counter())
    tally["behind"] = sum(last != final for last in [stored, *(each.last for each in checkers)])
    tally["handler errors"] = hub.stats()["handler_errors"]
    print(json.dumps(tally), flush=True)
