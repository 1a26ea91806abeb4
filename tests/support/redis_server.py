import contextlib
import os
import subprocess

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support import free_port, until

STREAM = "DeviceData"


class RedisServer:
    """FANHUB_TEST_REDIS names another server program, such as Valkey's, for the whole suite."""

    def __init__(self, folder, program=None, *, first=(), options=(), tls=None):
        """`first` goes before all options. With `tls`, a Certificates, the port needs TLS."""
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.socket_path = folder / "r.sock"
        # The retry is for a broken connection. After a timeout it would run a slow script twice.
        patient = {"protocol": 2, "retry": Retry(NoBackoff(), 1), "socket_timeout": None}
        self.client = redis.Redis(port=self.port, **patient)
        ports = ("--port", self.port)
        if tls:
            self.url = f"rediss://localhost:{self.port}"
            self.client = redis.Redis(unix_socket_path=str(self.socket_path), **patient)
            ports = ("--port", 0, "--tls-port", self.port, *tls.server_options)
        command = [
            program or os.environ.get("FANHUB_TEST_REDIS", "redis-server"),
            *first,
            *("--bind", "127.0.0.1", *ports, "--save", "", "--dir", folder),
            *("--unixsocket", self.socket_path, *options),
        ]
        self._command = [str(word) for word in command]
        self._next_id = 0
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        until(self._answers)

    def stop(self, save=False):
        if save:
            self.client.save()
        self.client.connection_pool.disconnect()
        self._process.kill()
        self._process.wait()

    def add(self, fields, stream=STREAM, **options):
        return self.client.xadd(stream, fields, **options).decode()

    def write(self, count, device=7, stream=STREAM, size=1, then=()):
        """Adds numbered records, and runs the command `then`, in one step. Returns the numbers."""
        numbers = list(range(self._next_id, self._next_id + count))
        self._next_id += count
        with self.client.pipeline() as pipe:
            for number in numbers:
                topic = device(number) if callable(device) else device
                pipe.xadd(stream, {"Id": number, "DeviceId": topic, "Value": "v" * size})
            if then:
                pipe.execute_command(*then)
            pipe.execute()
        return numbers

    def replace(self, entries):
        """Leaves only these in the stream."""
        with self.client.pipeline() as pipe:
            pipe.delete(STREAM)
            for fields in entries:
                pipe.xadd(STREAM, fields)
            pipe.execute()

    def other_connections(self):
        return len(self.client.client_list()) - 1

    def _answers(self):
        assert self._process.poll() is None, "Redis did not start"
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()
        return False
