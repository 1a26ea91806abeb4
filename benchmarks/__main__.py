import argparse
import gc
import logging
import os
import resource

from benchmarks import (
    bus,
    calls,
    crowds,
    dashboard,
    questions,
    queues,
    recovery,
    requests,
    rig,
    sockets,
    steady,
    tables,
)


def main() -> None:
    groups = dict(
        group
        for part in (
            sockets,
            requests,
            dashboard,
            calls,
            steady,
            recovery,
            crowds,
            queues,
            tables,
            questions,
            bus,
        )
        for group in part.benchmarks()
    )
    parser = argparse.ArgumentParser(prog="./dev bench", epilog=f"Benchmarks: {' '.join(groups)}")
    parser.add_argument("names", nargs="*", help="run those that start so; the default is all")
    parser.add_argument("-n", "--runs", type=int, default=3, help="the figures are medians")
    options = parser.parse_args()
    chosen = [name for name in groups if name.startswith(tuple(options.names or [""]))]
    if not chosen:
        parser.error("no benchmark has such a name; --help lists them")

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    logging.getLogger("fanhub").setLevel(logging.ERROR)
    for name in chosen:
        in_process = name.startswith(("python/", "recovery/", "queue/"))
        os.sched_setaffinity(0, {rig.MEASURED_CORE if in_process else rig.OTHER_CORE})
        # What earlier benchmarks have cached must not weigh on this one's collections.
        gc.freeze()
        rig.report(name, options.runs, groups[name])


main()
