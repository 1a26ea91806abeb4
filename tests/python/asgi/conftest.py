import pytest
from support.redis_server import RedisServer


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    """One for all of a file's tests, as their sites are."""
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.write(1)
    yield server
    server.stop()
