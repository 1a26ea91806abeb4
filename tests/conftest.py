import contextlib
import os
import resource
import subprocess
import sys

import fanhub
import pytest
from support.client import Client
from support.memory_server import MemoryServer
from support.redis_server import RedisServer
from support.relay import Relay

resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

# Under a sanitizer, the Pythons that tests start need its runtime, and servers must not have it.
if "FANHUB_TEST_PYTHON" in os.environ:
    sys.executable = os.environ["FANHUB_TEST_PYTHON"]
    os.environ.pop("LD_PRELOAD", None)


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


def pytest_generate_tests(metafunc):
    """The tests of subscriptions and tables also run on memory://, unless they need Redis."""
    on_both = metafunc.definition.path.parent.name in ("subscribe", "tables")
    exempt = metafunc.definition.get_closest_marker("needs_redis")
    if on_both and not exempt and "redis" in metafunc.fixturenames:
        metafunc.parametrize("redis", ["redis", "memory"], indirect=True)


@pytest.fixture
def redis(request, cleanup, tmp_path_factory):
    in_memory = getattr(request, "param", None) == "memory"
    server = MemoryServer() if in_memory else RedisServer(tmp_path_factory.mktemp("redis"))
    cleanup.callback(server.stop)
    return server


@pytest.fixture
def start_redis(cleanup, tmp_path_factory):
    """Starts further servers, with command-line options."""

    def start(*options, program=None):
        server = RedisServer(tmp_path_factory.mktemp("redis"), program, options=options)
        cleanup.callback(server.stop)
        return server

    return start


@pytest.fixture
def relay(cleanup, redis):
    return cleanup.enter_context(contextlib.closing(Relay(redis.port)))


@pytest.fixture
def connect(cleanup, redis):
    """Starts hubs, on the test's Redis unless another URL is given."""
    return lambda url=None, **options: cleanup.enter_context(
        fanhub.Hub(url or redis.url, **options)
    )


@pytest.fixture
def hub(connect):
    return connect()


@pytest.fixture
def memory(cleanup):
    return cleanup.enter_context(fanhub.Hub("memory://"))


@pytest.fixture
def client(cleanup):
    return lambda *args, **options: cleanup.enter_context(
        contextlib.closing(Client(*args, **options))
    )


@pytest.fixture
def spawn(cleanup):
    """Starts programs, whose output is piped, and kills them afterwards."""

    def start(command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = cleanup.enter_context(subprocess.Popen(command, **pipes | options))
        cleanup.callback(process.kill)
        return process

    return start
