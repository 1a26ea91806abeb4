import contextlib
import glob
import os
import shutil
import signal
import subprocess
import tempfile

from support import free_port, until


@contextlib.contextmanager
def postgresql():
    """Starts Debian's server, and yields its URL."""
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"))
    port = str(free_port())
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        initdb = [
            f"{programs}/initdb",
            "--no-sync",
            "-A",
            "trust",
            "-U",
            "test",
            "-E",
            "UTF8",
            "data",
        ]
        subprocess.run(initdb, check=True, **options)
        command = [
            f"{programs}/postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            folder,
        ]
        with subprocess.Popen(command, **options) as server:
            try:
                ready = [
                    f"{programs}/pg_isready",
                    "-q",
                    "-h",
                    "127.0.0.1",
                    "-p",
                    port,
                    "-U",
                    "test",
                ]
                until(lambda: subprocess.run(ready).returncode == 0)
                yield f"postgresql://test@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(signal.SIGINT)
