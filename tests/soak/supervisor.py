"""Starts and stops the process under test."""

import json
import os
import signal
import subprocess
import sys

from support import free_port, resident_mib


class Supervisor:
    def __init__(self, url, folder):
        self.port = free_port()
        self._command = [
            sys.executable,
            "-m",
            "soak.service",
            url,
            str(self.port),
            folder / "state",
        ]
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(self._command, **pipes)
        assert self._process.stdout.readline() == "ready\n"

    def terminate(self):
        self._process.terminate()
        assert self._process.wait(60) == -signal.SIGTERM
        self.close()

    def close(self):
        self._process.stdin.close()
        self._process.wait()
        self._process.stdout.close()

    def tally(self, last):
        print(json.dumps(last), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def footprint(self):
        """MiB resident and descriptors, or None between two runs."""
        pid = self._process.pid
        try:
            return resident_mib(pid), len(os.listdir(f"/proc/{pid}/fd"))
        except OSError:
            return None
