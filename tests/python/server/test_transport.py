"""TLS and compression on the native server."""

import json
import socket
import ssl
import zlib

import fanhub
import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from support import ids, until
from support.client import PING, PONG, TEXT, Closed
from websockets.extensions.permessage_deflate import ClientPerMessageDeflateFactory
from websockets.sync.client import connect as websocket


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def files(authority, tmp_path):
    issued = authority.issue_cert("localhost")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    return tmp_path / "cert.pem", tmp_path / "key.pem"


@pytest.fixture
def trust(authority):
    return ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_every_route_works_over_tls(redis, hub, files, trust, client, version):
    trust.maximum_version = version
    server = hub.listen(port=0, tls=files, authorize=lambda _: fanhub.ALL)
    assert server.url.startswith("https://")
    cookies = {"Cookie": "a=" + "x" * 20_000}
    one, many, stream, page = (
        client(server.port, path, cookies, trust)
        for path in ("/ws/data/7", "/ws", "/sse?topic=7", "/")
    )
    many.subscribe(topic=7)
    written = redis.write(2000, size=100)
    assert ids(one.records(2000)) == ids(many.events(2000)) == written
    assert [stream.server_sent() for _ in range(2001)][-1]["data"].endswith('v"}}')
    assert page._read(int(page.headers["Content-Length"])).rstrip().endswith(b"</html>")
    server.close()
    assert one.ending().code == 1001


def test_a_stalled_tls_client_gets_whole_records_and_pongs(redis, connect, files, trust, client):
    hub = connect(max_buffer=1 << 16)
    peer = client(hub.listen(port=0, tls=files).port, "/ws/data/7", tls=trust, small_buffer=True)
    written = [number for size in (10, 3000, 100_000) * 3 for number in redis.write(40, size=size)]
    until(lambda: hub.stats()["catching_up"])
    got, pongs = [], 0
    while len(got) < len(written) or pongs < len(written):
        opcode, payload = peer.frame()
        pongs += opcode == PONG
        if opcode == TEXT:
            got.append(json.loads(payload)["Id"])
            peer.send(PING, b"p")
    assert got == written


def test_a_client_that_does_not_speak_tls_costs_only_its_connection(memory, files, trust, client):
    port = memory.listen(port=0, tls=files).port
    peer = client(port, "/ws/data/7", tls=trust)
    with socket.create_connection(("127.0.0.1", port), timeout=20) as plain:
        plain.sendall(b"GET /\n")
        assert b"HTTP" not in plain.recv(100)
    with pytest.raises(ssl.SSLCertVerificationError):
        ssl.create_default_context().wrap_socket(
            socket.create_connection(("127.0.0.1", port)), server_hostname="localhost"
        )
    memory.dispatch(7, {})
    assert peer.text() == "{}"


def test_keys_and_their_mistakes(memory, authority, files, trust, client, tmp_path):
    cert, key = files
    locked, both, other = (tmp_path / name for name in ("locked", "both", "other"))
    locked.write_bytes(
        serialization.load_pem_private_key(key.read_bytes(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"s3cret"),
        )
    )
    both.write_bytes(key.read_bytes() + cert.read_bytes())
    authority.issue_cert("localhost").private_key_pem.write_to_path(other)
    for tls in (both, str(both), [cert, key], (cert, locked, "s3cret")):
        assert client(memory.listen(port=0, tls=tls).port, "/ws", tls=trust).status == 101
    for tls, cause in [
        (tmp_path / "absent", "No such file"),
        (cert, "the key in"),
        ((key, cert), "the certificate in"),
        ((cert, other), "mismatch"),
        ((cert, locked), "without a password"),
        ((cert, locked, "wrong"), "with that password"),
        (trust, "PEM file"),
    ]:
        with pytest.raises(fanhub.Error, match=cause):
            memory.listen(port=0, tls=tls)


@pytest.mark.parametrize("window", [None, 9, 15])
def test_a_standard_client_gets_compressed_records(redis, hub, window):
    url = f"ws://127.0.0.1:{hub.listen(port=0, compress=True).port}/ws"
    options = {"extensions": [ClientPerMessageDeflateFactory(server_max_window_bits=window)]}
    with (
        websocket(url, proxy=None, **options) as many,
        websocket(url + "/data/7", proxy=None, **options) as one,
    ):
        assert many.protocol.extensions
        many.send(json.dumps({"op": "subscribe", "topic": 7}))
        assert json.loads(many.recv(20))["op"] == "subscribed"
        noise = bytes(range(35, 91)).decode() * 2
        for value in ("", "v" * 100, noise, noise + "-" * 2000 + noise, "v" * 200_000):
            redis.add({"DeviceId": 7, "Value": value})
            assert json.loads(one.recv(20))["Value"] == value
            assert json.loads(many.recv(20))["data"]["Value"] == value


def test_compression_is_offered_only_when_asked_and_inflating_is_bounded(memory, client):
    offer = {"Sec-WebSocket-Extensions": "permessage-deflate"}
    assert (
        "Sec-WebSocket-Extensions" not in client(memory.listen(port=0).port, "/ws", offer).headers
    )
    port = memory.listen(port=0, compress=True).port
    small, plain = client(port, "/ws/data/7", offer), client(port, "/ws/data/7")
    memory.dispatch(7, {"Value": "v" * 5000})
    first, size = small._read(2)
    assert (first, size < 126) == (0xC1, True)
    text = zlib.decompressobj(-15).decompress(small._read(size) + b"\0\0\xff\xff")
    assert text.decode() == plain.text()

    peer = client(port, "/ws", offer)
    packer = zlib.compressobj(wbits=-15)
    peer.send(0x40 | TEXT, (packer.compress(b" " * 10**7) + packer.flush(zlib.Z_SYNC_FLUSH))[:-4])
    with pytest.raises(Closed) as end:
        peer.text()
    assert end.value.code == 1009


@pytest.mark.parametrize("bits", [8, 9, 14, 15])
@pytest.mark.parametrize("others", ["", "; client_max_window_bits=8", ", permessage-deflate"])
def test_the_window_that_a_client_names_is_named_back(memory, client, bits, others):
    offer = ["unknown", f"permessage-deflate; server_max_window_bits={bits}{others}"]
    port = memory.listen(port=0, compress=True).port
    peer = client(port, "/ws/data/7", {"Sec-WebSocket-Extensions": offer})
    name, *agreed = peer.headers["Sec-WebSocket-Extensions"].split("; ")
    expected = [f"server_max_window_bits={bits}", "server_no_context_takeover"]
    assert name == "permessage-deflate"
    assert sorted(agreed) == ["client_max_window_bits=8"] * others.startswith(";") + expected
    memory.dispatch(7, {"Value": "v" * 5000})
    assert peer._read(1) == (b"\xc1" if bits == 15 else b"\x81")
