"""Keeps a number of forked workers running."""

import contextlib
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import click

from fanhub._cli.common import running

Work = Callable[[int, Callable[[], None]], None]
"""Takes the worker's number, and a function to call once it serves."""

# A worker that cannot start, as while Redis is down, is tried again this often.
_RETRY_SECONDS = 1.0
_STOP_SECONDS = 5.0

# Workers inherit the listening sockets and the shared metrics. The supervisor has no threads.
_forks = multiprocessing.get_context("fork")


class _Worker:
    def __init__(self, number: int, work: Work) -> None:
        self.number = number
        self.born = time.monotonic()
        self._news, report = _forks.Pipe(duplex=False)
        self.process = _forks.Process(target=_run, args=(number, work, report, os.getpid()))
        self.process.start()
        report.close()

    def problem(self) -> str | None:
        """Waits until it serves or has failed."""
        try:
            problem: str | None = self._news.recv()
        except EOFError:
            return "a worker ended as it started"
        return problem

    def last_words(self) -> str:
        """For one that has ended."""
        with contextlib.suppress(EOFError):
            while self._news.poll():
                if problem := self._news.recv():
                    return str(problem)
        return f"exit code {self.process.exitcode}"


def supervise(count: int, work: Work, on_ready: Callable[[], None]) -> None:
    """Runs until it is interrupted. Raises if a worker cannot start the first time."""
    workers: list[_Worker] = []
    try:
        workers.extend(_Worker(number, work) for number in range(count))
        for worker in workers:
            if problem := worker.problem():
                raise click.ClickException(problem)
        on_ready()
        while True:
            multiprocessing.connection.wait([worker.process.sentinel for worker in workers])
            for dead in [worker for worker in workers if not worker.process.is_alive()]:
                logging.error("worker %d ended (%s); replacing it", dead.number, dead.last_words())
                time.sleep(max(0, dead.born + _RETRY_SECONDS - time.monotonic()))
                workers[dead.number] = _Worker(dead.number, work)
    finally:
        _stop(workers)


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in workers:
        worker.process.join(max(0, deadline - time.monotonic()))
        worker.process.kill()


def _run(number: int, work: Work, report: Connection, parent: int) -> None:
    # Out of Ctrl-C's reach, so that the supervisor's is the only signal to stop.
    os.setpgid(0, 0)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # The signal to stop may come just as the worker fails.
    with contextlib.suppress(KeyboardInterrupt):
        try:
            with running():
                work(number, lambda: report.send(None))
        except click.ClickException as error:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            report.send(error.message)
            sys.exit(1)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
