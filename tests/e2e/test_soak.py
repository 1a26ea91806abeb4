"""A short run of the soak, and a check that it can fail."""

import collections
import os
import subprocess
import sys
from pathlib import Path

from soak.checking import Checker


def test_the_checker_notices_repeats_and_unannounced_losses():
    checker = Checker(collections.Counter())
    for number, previous in [(1, 0), (2, 1), (2, 1), (5, 4)]:
        checker.record("7", number, previous)
    checker.gap()
    checker.record("7", 9, 8)
    assert checker.tally == {"records": 5, "repeated": 1, "lost silently": 1, "gaps": 1}


def test_a_short_soak():
    done = subprocess.run(
        [sys.executable, "-m", "soak", "--seconds", "8", "--sockets", "100"],
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "'sigterm': 2" in done.stdout
