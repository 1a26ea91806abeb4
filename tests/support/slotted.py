"""A server that has slots and does not say so, as Redis Enterprise's proxy does."""

from support import free_port, until
from support.redis_server import RedisServer


class SlottedServer:
    """A Cluster of one node. Without HELLO, nothing tells a client that it is one."""

    def __init__(self, folder):
        options = ("--cluster-enabled", "yes", "--rename-command", "HELLO", "")
        self._server = RedisServer(folder, options=(*options, "--cluster-port", free_port()))
        self.url = self._server.url
        client = self.client = self._server.client
        client.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        until(lambda: b"cluster_state:ok" in client.execute_command("CLUSTER", "INFO"))

    def refusals(self):
        return self.client.info("errorstats")["errorstat_CROSSSLOT"]["count"]

    def close(self):
        self._server.stop()
