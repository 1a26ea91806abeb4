"""The bus's tests share one server and each have a root of their own."""

import contextlib
import uuid

import fanhub
import pytest
from support import zookeeper as zk


@pytest.fixture(scope="session")
def zookeeper(tmp_path_factory):
    with zk.running(tmp_path_factory.mktemp("zookeeper")) as [server]:
        yield server


@pytest.fixture
def root(monkeypatch):
    for name in ("ZOOKEEPER_HOSTS", "REDIS_HOST", "REDIS_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    return f"/test-{uuid.uuid4().hex[:8]}/watcher"


@pytest.fixture
def open_bus(cleanup, zookeeper, root):
    """Starts buses, on the shared server unless other hosts are given."""
    return lambda hosts=None, **options: cleanup.enter_context(
        fanhub.Bus(hosts or zookeeper.hosts, **{"root": root} | options)
    )


@pytest.fixture
def bus(open_bus):
    return open_bus()


@pytest.fixture
def other_bus(open_bus):
    return open_bus()


@pytest.fixture
def kazoo(cleanup, zookeeper):
    return cleanup.enter_context(zk.kazoo(zookeeper.hosts))


@pytest.fixture
def link(cleanup, zookeeper):
    return cleanup.enter_context(contextlib.closing(zk.Link(zookeeper.port)))
