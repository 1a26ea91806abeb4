import argparse
import asyncio
import collections
import contextlib
import random
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from support.redis_server import RedisServer
from support.relay import Relay

from soak.supervisor import Supervisor
from soak.viewers import Viewer
from soak.world import World

FAULTS = ("repeated", "lost silently", "unwritten", "errors", "handler errors", "behind")


async def soak(options, world, service):
    chance, tally = random.Random(1), collections.Counter()
    viewers = []
    for route in chance.choices(["ws", "sse", "data"], [7, 2, 1], k=options.sockets):
        topics = chance.sample(list(world.last), 1 if route == "data" else chance.choice([1, 1, 3]))
        choices = [{}, {}, {"snapshot": True}, {"latest": f"field{len(viewers)}"}]
        if route != "data" and chance.random() < 0.02:
            topics = chance.sample(list(world.last), min(len(world.last), 50))
        viewers.append(Viewer(service.port, route, topics, tally, chance.choice(choices)))
    end, scale = time.monotonic() + options.seconds, options.seconds / 20
    work = asyncio.gather(
        asyncio.to_thread(world.run, end, options.seconds / 25),
        *(viewer.churn(chance, end, scale) for viewer in viewers),
    )
    samples = []
    while not (await asyncio.wait([work], timeout=options.seconds / 200))[0]:
        if sample := service.footprint():
            samples.append(sample)
    work.result()

    # Everyone must reach a last round of records, which is written once all are subscribed.
    for _ in range(30):
        await asyncio.gather(*(each.connect() for each in viewers if each.transport.is_closing()))
        await asyncio.sleep(0.2)
        world.write(len(world.last))
        await asyncio.sleep(1.5)
        inside = service.tally(world.last)
        tally["behind"] = sum(
            each.checker.last != {topic: world.last[topic] for topic in each.topics}
            for each in viewers
        )
        if not tally["behind"] and not inside["behind"] and not inside["unwritten"]:
            break
    for viewer in viewers:
        viewer.transport.abort()
    return tally, inside, samples


def main():
    parser = argparse.ArgumentParser(prog="./dev soak")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--sockets", type=int, default=5000)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = RedisServer(folder)
        stack.callback(redis.stop)
        relay = stack.enter_context(contextlib.closing(Relay(redis.port)))
        service = stack.enter_context(contextlib.closing(Supervisor(relay.url, folder)))
        world = World(redis, relay, service, topics=options.sockets // 5, rate=1000)
        sockets, inside, samples = asyncio.run(soak(options, world, service))

    print("Troubles:", dict(world.befell))
    print("Sockets:", dict(sockets))
    print("Handlers and pipe:", inside)
    fifths = [samples[i * len(samples) // 5 : (i + 1) * len(samples) // 5] for i in range(5)]
    faults = [name for name in FAULTS if sockets[name] or inside.get(name)]
    for column, name in enumerate(("MiB resident", "descriptors")):
        levels = [statistics.median(sample[column] for sample in fifth) for fifth in fifths]
        print(f"{name}, by fifth of the run:", *(f"{level:.0f}" for level in levels))
        if options.seconds >= 300 and levels[4] > 1.1 * levels[2]:
            faults.append(f"{name} grew")
    sys.exit(f"FAILED: {', '.join(faults)}" if faults else 0)


main()
