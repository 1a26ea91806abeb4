"""Redis behind TLS, under Sentinel and as a Cluster. Each has a `url`, and `holder(key)` gives the
server that has a key. `folder()` makes a directory, and `cleanup` is an ExitStack."""

import trustme
from redis.crc import key_slot

from support import free_port, until
from support.redis_server import RedisServer

SLOTS = 16384
PASSWORD = "s3cret"
USER = ("--user", "app", "on", f">{PASSWORD}", "~*", "+@all")


class Certificates:
    """An authority, with one certificate for servers and one for clients."""

    def __init__(self, folder, host="localhost"):
        authority = trustme.CA()
        self.ca, self.server = folder / "ca.pem", folder / "server.pem"
        self.client, self.key = folder / "client.pem", folder / "client.key"
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(self.server)
        client = authority.issue_cert("client")
        client.cert_chain_pems[0].write_to_path(self.client)
        client.private_key_pem.write_to_path(self.key)
        self.query = f"ssl_ca_certs={self.ca}&ssl_certfile={self.client}&ssl_keyfile={self.key}"
        self.server_options = (
            *("--tls-cert-file", self.server, "--tls-key-file", self.server),
            *("--tls-ca-cert-file", self.ca, "--tls-replication", "yes", "--tls-cluster", "yes"),
        )


def _start(cleanup, folder, tls, *options):
    options = (*options, *USER, "--repl-diskless-sync-delay", 0)
    server = RedisServer(folder(), options=options, tls=tls)
    cleanup.callback(server.stop)
    return server


def _url(scheme, ports, tls, path=""):
    hosts = ",".join(f"localhost:{port}" for port in ports)
    if tls:
        return f"{scheme.replace('redis', 'rediss')}://app:{PASSWORD}@{hosts}{path}?{tls.query}"
    return f"{scheme}://app:{PASSWORD}@{hosts}{path}"


def synchronise(master):
    with master.client.pipeline(transaction=False) as pipe:
        assert pipe.publish("marker", "").wait(1, 20_000).execute()[-1] == 1


def hold_back(master, replica):
    """Lets the replica catch up, and then keeps it from hearing any more."""
    synchronise(master)
    replica.client.config_set("masterauth", "wrong")
    master.client.client_kill_filter(_type="replica")


def _await_link(replica):
    until(lambda: replica.client.info("replication").get("master_link_status") == "up")


class Single:
    def __init__(self, cleanup, folder, tls=None):
        self.master = _start(cleanup, folder, tls)
        self.masters = [self.master]
        self.url = _url("redis", [self.master.port], tls)

    def holder(self, key):
        return self.master


class Watched(Single):
    """A master, its replica, and Sentinels of which any one may order a failover."""

    def __init__(self, cleanup, folder, tls=None, sentinels=1):
        super().__init__(cleanup, folder, tls)
        self.replica = _start(cleanup, folder, tls, "--replicaof", "127.0.0.1", self.master.port)
        _await_link(self.replica)
        self.sentinels = []
        for _ in range(sentinels):
            config = folder() / "sentinel.conf"
            config.write_text(
                f"sentinel monitor main 127.0.0.1 {self.master.port} 1\n"
                "sentinel down-after-milliseconds main 1500\n"
            )
            sentinel = RedisServer(config.parent, first=(config, "--sentinel"), tls=tls)
            cleanup.callback(sentinel.stop)
            self.sentinels.append(sentinel)
        self.url = _url("redis+sentinel", [each.port for each in self.sentinels], tls, "/main")

    def await_sentinel(self):
        """Until the last Sentinel could promote the replica."""
        client = self.sentinels[-1].client
        until(
            lambda: any(
                each.get("master-link-status") == "ok" and each["flags"] == "slave"
                for each in client.sentinel_slaves("main")
            )
        )

    def await_promotion(self):
        client = self.sentinels[-1].client
        address = ("SENTINEL", "get-master-addr-by-name", "main")
        until(lambda: int(client.execute_command(*address)[1]) == self.replica.port)
        self.master = self.replica


class Cluster:
    """Three masters. The URL names only the first."""

    def __init__(self, cleanup, folder, tls=None):
        self._start = lambda *options: _start(cleanup, folder, tls, *options)
        self._bus_ports = {}
        self._moved = {}
        self.masters = [self._add_node(epoch) for epoch in (1, 2, 3)]
        for number, node in enumerate(self.masters):
            first, end = (-(-SLOTS * n // 3) for n in (number, number + 1))
            command(node, "CLUSTER", "ADDSLOTSRANGE", first, end - 1)
        for node in self.masters:
            until(lambda node=node: b"cluster_state:ok" in command(node, "CLUSTER", "INFO"))
        self.url = _url("redis", [self.masters[0].port], tls)

    def holder(self, key):
        slot = key_slot(key.encode())
        return self._moved.get(slot) or self.masters[slot * 3 // SLOTS]

    def key_on(self, node, prefix="s"):
        return next(key for n in range(99) if self.holder(key := f"{prefix}{n}") is node)

    def move(self, key):
        """Moves the key's slot to another node. Yields once it has begun, and after each key."""
        slot, source = key_slot(key.encode()), self.holder(key)
        target = self.masters[(self.masters.index(source) + 1) % 3]
        command(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", _id(source))
        command(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", _id(target))
        yield
        while keys := command(source, "CLUSTER", "GETKEYSINSLOT", slot, 1):
            command(source, "MIGRATE", "127.0.0.1", target.port, keys[0], 0, 20_000)
            yield
        for node in (target, *self.masters):
            command(node, "CLUSTER", "SETSLOT", slot, "NODE", _id(target))
        self._moved[slot] = target

    def add_replica(self, master):
        replica = self._add_node(0)
        until(lambda: _id(master) in command(replica, "CLUSTER", "NODES"))
        command(replica, "CLUSTER", "REPLICATE", _id(master))
        _await_link(replica)
        for node in self.masters:
            until(lambda node=node: _id(replica) in command(node, "CLUSTER", "NODES"))
        return replica

    def replace(self, master, replica):
        master.stop()
        command(replica, "CLUSTER", "FAILOVER", "TAKEOVER")
        self.masters[self.masters.index(master)] = replica

    def _add_node(self, epoch):
        bus_port = free_port()
        node = self._start("--cluster-enabled", "yes", "--cluster-port", bus_port)
        command(node, "CLUSTER", "SET-CONFIG-EPOCH", epoch)
        for port, other_bus_port in self._bus_ports.items():
            command(node, "CLUSTER", "MEET", "127.0.0.1", port, other_bus_port)
        self._bus_ports[node.port] = bus_port
        return node


def command(server, *words):
    """The reply as Redis sent it."""
    pool = server.client.connection_pool
    connection = pool.get_connection()
    try:
        connection.send_command(*words)
        return connection.read_response()
    finally:
        pool.release(connection)


def _id(node):
    return command(node, "CLUSTER", "MYID")
