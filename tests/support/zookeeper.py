import contextlib
import socket
import subprocess
import threading

from kazoo.client import KazooClient

from support import PATIENCE, free_port, until

JARS = "/usr/share/java"
SMALL_JAVA = [
    *("java", "-Xmx192m", "-Xss256k", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
    "-XX:-UsePerfData",
]


class ZooKeeper:
    """One server. `peers` makes it member `number` of an ensemble. It starts with `start`."""

    def __init__(self, folder, peers=(), number=1):
        self.port = free_port()
        self.hosts = f"127.0.0.1:{self.port}"
        self.data = folder / f"data{number}"
        self.data.mkdir()
        (self.data / "myid").write_text(str(number))
        self._config = folder / f"zoo{number}.cfg"
        settings = [
            *(f"dataDir={self.data}", f"clientPort={self.port}", "clientPortAddress=127.0.0.1"),
            *("tickTime=200", "initLimit=100", "syncLimit=50", "maxSessionTimeout=60000"),
            *("admin.enableServer=false", "4lw.commands.whitelist=*", "maxClientCnxns=0"),
            *("forceSync=no", "preAllocSize=1024", *peers),
        ]
        self._config.write_text("\n".join(settings))
        self._main = "quorum.QuorumPeerMain" if peers else "ZooKeeperServerMain"

    def start(self):
        classes = f"{JARS}/slf4j-nop.jar:{JARS}/zookeeper.jar"
        main = f"org.apache.zookeeper.server.{self._main}"
        self._process = subprocess.Popen(
            [*SMALL_JAVA, "-cp", classes, main, self._config],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return self

    def wait(self):
        until(self.role, patience=60)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def role(self):
        """standalone, leader or follower, or None while it does not serve."""
        assert self._process.poll() is None, "ZooKeeper did not start"
        # One that is starting may accept the question and never answer.
        with contextlib.suppress(OSError):
            return self.ask("srvr", 0.5).partition("Mode: ")[2].partition("\n")[0] or None
        return None

    def watches(self, root):
        return [line for line in self.ask("wchp").splitlines() if line.startswith(f"{root}/")]

    def ask(self, command, patience=PATIENCE):
        with socket.create_connection(("127.0.0.1", self.port), timeout=patience) as link:
            link.sendall(command.encode())
            return b"".join(iter(lambda: link.recv(65536), b"")).decode()


@contextlib.contextmanager
def running(folder, size=1):
    """Yields the servers once all serve."""
    peers = [f"server.{n + 1}=127.0.0.1:{free_port()}:{free_port()}" for n in range(size)]
    with contextlib.ExitStack() as stack:
        servers = [ZooKeeper(folder, peers if size > 1 else (), n + 1) for n in range(size)]
        for server in servers:
            stack.callback(server.start().stop)
        yield [server.wait() for server in servers]


@contextlib.contextmanager
def kazoo(hosts, **options):
    client = KazooClient(hosts, **options)
    client.start(30)
    try:
        yield client
    finally:
        client.stop()
        client.close()


class Link:
    """Stands between a bus and a server. It can be cut, or lose what the server says."""

    def __init__(self, port):
        self.up = True
        self.deaf = False
        self.handshake = b""
        """The server's first words on the last connection, which name the session."""
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._lock = threading.Lock()
        self.hosts = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        with self._lock:
            self.up = False
            while self._sockets:
                _hang_up(self._sockets.pop())

    def mend(self):
        self.up, self.deaf = True, False

    def session(self):
        """Its id and password, with which another client can end it."""
        return int.from_bytes(self.handshake[12:20]), self.handshake[24:40]

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if not self.up:
                        near.close()
                        continue
                    far = socket.create_connection(("127.0.0.1", self._target))
                    self._sockets += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target, from_server):
        first = from_server
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if first:
                    self.handshake, first = data, False
                if not (from_server and self.deaf):
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


def _hang_up(link):
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)
    link.close()
