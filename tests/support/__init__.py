"""Real servers and small clients for the tests, all on loopback."""

import contextlib
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

PATIENCE = 20.0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, patience=PATIENCE):
    """Waits for a true result, and returns it."""
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return result


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def take(subscription, count):
    return [subscription.get(PATIENCE) for _ in range(count)]


def ids(records):
    return [record["Id"] for record in records]


def python(source, *arguments):
    """The command that runs a script."""
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]


def run_script(source, *arguments):
    """Returns what the script printed. It must succeed and write nothing to standard error."""
    done = subprocess.run(python(source, *arguments), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), f"exit {done.returncode}: {done.stderr}"
    return done.stdout


def history_threads():
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            count += (task / "comm").read_text() == "fanhub-history\n"
    return count


def resident_mib(pid="self"):
    with open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) / 256
