import socket
import threading
import traceback

import fanhub
import pytest
from fanhub._options.address import parse_address
from support import free_port, ids, take, until
from support.redis_server import RedisServer

SECRET = "s3cret"


def test_every_form_of_address_reaches_the_right_database(redis, connect):
    password = "p@ss/w:rd?#="
    redis.client.acl_setuser(
        "ann", enabled=True, passwords=[f"+{password}"], keys=["*"], commands=["+@all"]
    )
    escaped = "p%40ss%2Fw%3Ard%3F%23%3D"
    urls = [
        f"redis://ann:{escaped}@localhost:{redis.port}/3",
        f" REDIS://127.0.0.1:{redis.port}/?db=3\n",
        f"unix://ann:{escaped}@{redis.socket_path}?db=3",
        f"Server=127.0.0.1:{redis.port}; UserName=ann; Password={password}; DB=3; timeout=3000;",
        f"redis://127.0.0.1:{redis.port}/3?socket_timeout=5&decode_responses=True",
        f"127.0.0.1:{redis.port},user=ann,password={password},defaultDatabase=3,abortConnect=false",
        f"127.0.0.1:{redis.port};db=3;MaxMessageSize=1024",
    ]
    subscription = connect(urls[0]).subscribe(7)
    connect(f"127.0.0.1:{redis.port}").publish(7, {"Id": -1})
    for number, url in enumerate(urls):
        connect(url).publish(7, {"Id": number})
    assert ids(take(subscription, len(urls))) == list(range(len(urls)))


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (None, "must be a str"),
        ("", "names no server"),
        (f"http://:{SECRET}@localhost", "http:// is not supported"),
        (f"redis://:{SECRET}@localhost:port", "invalid host or port"),
        (f"redis://user:{SECRET}/x@localhost", "%2F"),
        (f"redis://user:12#{SECRET}@localhost", "%23"),
        (f"redis://user:12?{SECRET}@localhost", "%3F"),
        (f"redis://:{SECRET}@localhost/one", "database"),
        (f"password={SECRET}", "names no server"),
        (f":{SECRET}@localhost:6379", "names no server"),
        (f"server=localhost;password={SECRET};ssl=maybe", "ssl in the Redis URL must be true or"),
        (f"redis://:{SECRET}@localhost?ssl_ca_certs=ca.pem", "write rediss://"),
        (f"rediss://localhost?ssl_cert_reqs={SECRET}", "required, optional or none"),
        ("rediss://localhost?ssl_keyfile=key.pem", "needs ssl_certfile"),
        (f"redis+sentinel://:{SECRET}@one,two", "the master's name"),
        (f"redis://localhost?sentinel_password={SECRET}", r"redis\+sentinel://"),
        (f"redis://:{SECRET}@one:1,two:port", "invalid host or port"),
        ("rediss://host?ssl_ca_certs=~%00a", "NUL"),
        ("host\udcc8", "UTF-8"),
        ("unix:///run/\udcc8", "UTF-8"),
        ("host,serviceName=\udcc8", "UTF-8"),
        (f"redis://localhost:6379,password={SECRET}", "an option among its hosts"),
        (f"server=localhost:6380,ssl=true,password={SECRET}", "an option among its hosts"),
        (f"redis://:{SECRET}@one,redis://:other@two", "write several nodes as"),
        (f"localhost:6380,sslHost=cache,password={SECRET}", "add ssl=true"),
        ("unix://relative/path", "absolute path"),
    ],
)
def test_a_bad_url_names_the_cause_and_no_secret(url, cause):
    with pytest.raises(fanhub.Error, match=cause) as raised:
        fanhub.Hub(url)
    assert isinstance(raised.value, ValueError | TypeError)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("url", "name"),
    [
        (f"redis://:{SECRET}[,]@[::1]:1,[::2],three", "[::1]:1,[::2]:6379,three:6379"),
        (f"rediss+sentinel://u:{SECRET}@one,two:2/main/3", "one:26379,two:2/main"),
        (f"one:1,two:2,password=a,{SECRET}", "one:1,two:2"),
        ("server=one,tcp://two;port=7", "one:7,two:7"),
        (f"valkeys://:{SECRET}@one:1, two:2,", "one:1,two:2"),
        ("redis://one:1,redis://two:2", "one:1,two:2"),
        (f"rediss://u:{SECRET}@one:1, rediss://u:{SECRET}@two:2/0", "one:1,two:2"),
        (f"one:1,password=a;{SECRET}", "one:1"),
        ("one,ssl=True", "one:6380"),
        ("one:6379,two,SSL=true", "one:6379,two:6380"),
        ("one,ssl=False", "one:6379"),
        ("one,ssl=True,serviceName=main", "one:26379/main"),
        ("server=one;ssl=true", "one:6379"),
        ("rediss://one", "one:6379"),
    ],
)
def test_several_hosts(url, name):
    assert parse_address(url).name == name
    assert name in repr(fanhub.Hub(url))
    assert SECRET not in repr(fanhub.Hub(url))


@pytest.mark.parametrize(
    "options",
    [
        {"stream": []},
        {"stream": 5},
        {"topic_field": ""},
        {"types": {"Value": list}},
        {"types": ["Value"]},
        {"maxlen": 0},
        {"retain": 3},
        {"origins": ["example.com"]},
        {"hosts": ["*.example.com"]},
        {"max_replay": -1},
        {"max_buffered": 1000},
        {"ping_interval": "30"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(fanhub.Error, match=next(iter(options))):
        fanhub.Hub("memory://", **options)


def test_wrong_and_missing_passwords(redis):
    redis.client.config_set("requirepass", "right")
    with pytest.raises(fanhub.AccessError, match="needs a password"):
        fanhub.connect(redis.url)
    hub = fanhub.Hub(f"redis://:{SECRET}@127.0.0.1:{redis.port}")
    with pytest.raises(PermissionError, match="password") as raised:
        hub.start()
    assert SECRET not in f"{raised.value} {hub!r}"


def test_a_password_that_is_not_utf8(redis, connect):
    redis.client.config_set("requirepass", b"caf\xe9")
    for password in ("caf%E9", "caf\udce9"):
        assert connect(f"redis://:{password}@127.0.0.1:{redis.port}").stats()["connected"]


def test_a_key_that_is_no_stream(redis):
    redis.client.set("DeviceData", "text")
    with pytest.raises(fanhub.RedisError, match='"DeviceData" is not a stream'):
        fanhub.connect(redis.url)


def test_a_failed_start_names_the_address_and_can_be_repeated(redis):
    redis.stop()
    hub = fanhub.Hub(redis.url)
    seen = []
    hub.on(7)(seen.append)
    with pytest.raises(ConnectionError, match=f"127.0.0.1:{redis.port}: Connection refused"):
        hub.start()
    redis.start()
    with hub:
        written = redis.write(1)
        assert ids(until(lambda: seen)) == written


def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}?timeout=0.3"
        with pytest.raises(fanhub.ConnectError, match="did not answer"):
            fanhub.connect(url)


def test_a_server_that_is_not_redis(memory):
    port = memory.listen(port=0).port
    with pytest.raises(fanhub.ConnectError, match="does not speak Redis"):
        fanhub.connect(f"redis://127.0.0.1:{port}")


def test_an_absent_stream_is_waited_for_and_not_created(redis, connect, caplog):
    subscription = connect().subscribe(7)
    assert redis.client.dbsize() == 0
    until(lambda: "does not exist" in caplog.text)
    written = redis.write(3)
    assert ids(take(subscription, 3)) == written


def test_threads_that_start_a_hub_together_share_one_reader(redis):
    hub = fanhub.Hub(redis.url)
    threads = [threading.Thread(target=hub.start) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert redis.other_connections() == 1
    hub.close()


@pytest.mark.parametrize(
    "rules",
    ["%R~DeviceData +xread +xinfo|stream +multi +exec", "%R~DeviceData +@read"],
    ids=["the least that is documented", "no transactions"],
)
def test_reading_needs_only_read_access(redis, connect, rules):
    redis.client.execute_command("ACL", "SETUSER", "reader", "on", ">pw", *rules.split())
    old = redis.write(300)
    changes = redis.client.info("persistence")["rdb_changes_since_last_save"]
    hub = connect(f"redis://reader:pw@127.0.0.1:{redis.port}")
    subscription = hub.subscribe(7, since="0")
    assert ids(take(subscription, 300)) == old
    with pytest.raises(fanhub.AccessError, match="NOPERM"):
        hub.publish(7, {"Id": 1})
    assert redis.client.info("persistence")["rdb_changes_since_last_save"] == changes

    new = redis.write(10, then=("XTRIM", "DeviceData", "MAXLEN", 2))
    with pytest.raises(fanhub.Gap):
        take(subscription, 1)
    assert ids(take(subscription, 2)) == new[-2:]


def test_a_reader_needs_no_permission_to_greet(cleanup, tmp_path_factory, connect):
    # In Redis 6.0, HELLO is subject to ACLs like any other command.
    options = ("--rename-command", "HELLO", "", "--rename-command", "WATCH", "HELLO")
    server = RedisServer(tmp_path_factory.mktemp("redis"), options=options)
    cleanup.callback(server.stop)
    server.client.execute_command("ACL", "SETUSER", "reader", "on", ">pw", "~*", "+@read")
    subscription = connect(f"redis://reader:pw@127.0.0.1:{server.port}").subscribe(7)
    written = server.write(1)
    assert ids(take(subscription, 1)) == written


def test_a_missing_permission_is_named_at_the_start(redis):
    redis.client.execute_command("ACL", "SETUSER", "u", "on", ">pw", "~*", "+@all", "-xinfo")
    with pytest.raises(fanhub.AccessError, match="xinfo"):
        fanhub.connect(f"redis://u:pw@127.0.0.1:{redis.port}")


def test_nothing_listens():
    with pytest.raises(fanhub.ConnectError, match="No such file"):
        fanhub.connect(f"unix:///nowhere/{free_port()}.sock")
