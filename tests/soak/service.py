"""The process under test: a server, handlers, a queue and a pipe. It answers each line with its
tally. After SIGTERM it leaves its checkers in a file, and the next run carries on with them."""

import collections
import json
import logging
import pickle
import sys
import time
from pathlib import Path

import fanhub

from soak.checking import Checker

logging.getLogger("fanhub").setLevel(logging.CRITICAL)
url, port, state = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
hub = fanhub.Hub(
    url, types={"Number": int, "Previous": int}, max_buffer=1 << 16, group="places", retain=True
)
if state.exists():
    checkers, stored, counts = pickle.loads(state.read_bytes())
    state.unlink()
else:
    checkers = [Checker(collections.Counter()) for _ in range(3)]
    stored, counts = {}, collections.Counter()


def check(checker, event):
    checker.record(event.topic, event["Number"], event["Previous"])


def store(batch):
    stored.update({str(device): event["Number"] for device, event in batch.items()})


rows = fanhub.DeferredQueue(lambda batch: counts.update(written=len(batch)), period=2)
latest = fanhub.DeferredQueue(store, period=0.5)


@hub.on(fanhub.ALL, on_gap=checkers[0].gap)
def on_event(event):
    check(checkers[0], event)
    rows.put(event["Number"], event)


@hub.on(fanhub.ALL, on_gap=checkers[1].gap)
async def on_event_async(event):
    check(checkers[1], event)


@hub.on(fanhub.ALL, batch=True, on_gap=checkers[2].gap)
def on_batch(events):
    for event in events:
        check(checkers[2], event)
    time.sleep(0.1)


def report(final):
    rows.flush()
    tally = sum((collections.Counter(dict(each.tally)) for each in checkers), collections.Counter())
    tally["behind"] = sum(last != final for last in [stored, *(each.last for each in checkers)])
    tally["unwritten"] = checkers[0].tally["records"] - counts["written"]
    tally["handler errors"] = counts["handler errors"] + hub.stats()["handler_errors"]
    return tally


try:
    with rows, latest, hub:
        hub.pipe(latest, "DeviceId", group="soak", claim_after=5)
        hub.listen(port=port)
        try:
            print("ready", flush=True)
            for line in sys.stdin:
                print(json.dumps(report(json.loads(line))), flush=True)
        finally:
            counts["handler errors"] += hub.stats()["handler_errors"]
finally:
    state.write_bytes(pickle.dumps((checkers, stored, counts)))
