"""Redis over TLS."""

import shutil
from urllib.parse import quote

import fanhub
import pytest
from cryptography.hazmat.primitives import serialization
from support import ids, take, until
from support.redis_server import RedisServer
from support.topologies import Certificates


@pytest.fixture
def certificates(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def secure(cleanup, tmp_path_factory, certificates):
    """It asks for no client certificate."""
    folder = tmp_path_factory.mktemp("redis")
    server = RedisServer(folder, tls=certificates, options=("--tls-auth-clients", "no"))
    cleanup.callback(server.stop)
    return server


def works(url):
    with fanhub.connect(url) as hub:
        subscription = hub.subscribe(7)
        hub.publish(7, {"Id": 1})
        return ids(take(subscription, 1)) == [1]


def test_every_way_to_trust_a_server(secure, certificates):
    by_ip = f"127.0.0.1:{secure.port}"
    for url in [
        f"{secure.url}?ssl_ca_certs={certificates.ca}",
        f"{secure.url}?ssl_ca_data={quote(certificates.ca.read_text())}",
        f"{secure.url}?ssl_cert_reqs=none",
        f"redis://localhost:{secure.port}?ssl=true&ssl_cert_reqs=CERT_NONE",
        f"rediss://{by_ip}?ssl_ca_certs={certificates.ca}&ssl_check_hostname=False",
        f"{by_ip},ssl=True,sslHost=localhost,ssl_ca_certs={certificates.ca}",
        f"server=localhost:{secure.port};ssl=true;ssl_ca_certs={certificates.ca}",
    ]:
        assert works(url), url


def test_the_trust_store_is_pythons_unless_an_authority_is_named(
    secure, certificates, monkeypatch, tmp_path_factory
):
    with pytest.raises(fanhub.ConnectError, match=r"not trusted.*ssl_ca_certs"):
        fanhub.connect(secure.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.ca))
    assert works(secure.url)
    other = Certificates(tmp_path_factory.mktemp("other"))
    with pytest.raises(fanhub.ConnectError, match="not trusted"):
        fanhub.connect(f"{secure.url}?ssl_ca_certs={other.ca}")


def test_a_certificate_for_another_host_gets_no_password(secure, certificates):
    with pytest.raises(fanhub.ConnectError, match=r"not for the host 127\.0\.0\.1"):
        fanhub.connect(f"rediss://:pw@127.0.0.1:{secure.port}?ssl_ca_certs={certificates.ca}")
    assert "cmdstat_auth" not in secure.client.info("commandstats")


def test_client_certificates(secure, certificates, tmp_path):
    secure.client.config_set("tls-auth-clients", "yes")
    url = f"{secure.url}?ssl_ca_certs={certificates.ca}"
    with pytest.raises(fanhub.ConnectError, match="ssl_certfile"):
        fanhub.connect(url)
    assert works(f"{secure.url}?{certificates.query}")

    key = serialization.load_pem_private_key(certificates.key.read_bytes(), None)
    locked = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"open"),
    )
    (tmp_path / "both.pem").write_bytes(certificates.client.read_bytes() + locked)
    url += f"&ssl_certfile={tmp_path}/both.pem"
    assert works(f"{url}&ssl_password=open")
    with pytest.raises(fanhub.ConnectError, match=r"the key in .*ssl_password"):
        fanhub.connect(url)


def test_mistakes_are_named(secure, redis, certificates):
    for url, cause in [
        (f"redis://localhost:{secure.port}", "write rediss://"),
        (f"rediss://localhost:{redis.port}?timeout=0.3", "no TLS|TLS failed"),
        (f"{secure.url}?ssl_ca_certs=/nowhere.pem", "CA file /nowhere.pem: No such file"),
        (f"{secure.url}?ssl_ca_data=nonsense", "cannot use ssl_ca_data"),
        (f"{secure.url}?ssl_certfile={certificates.key}", "the certificate in"),
    ]:
        with pytest.raises(fanhub.ConnectError, match=cause):
            fanhub.connect(url)


def test_renewed_certificates_are_read_without_a_restart(
    secure, certificates, connect, tmp_path, tmp_path_factory
):
    hub = connect(f"{secure.url}?{certificates.query}")
    subscription = hub.subscribe(7)
    renewed = Certificates(tmp_path_factory.mktemp("renewed"))
    secure.stop()
    shutil.copy(renewed.server, certificates.server)
    secure.start()
    until(lambda: "not trusted" in (hub.stats()["error"] or ""))
    shutil.copytree(renewed.ca.parent, tmp_path, dirs_exist_ok=True)
    written = secure.write(3)
    assert ids(take(subscription, 3)) == written


def test_large_records_go_both_ways(secure, certificates, connect):
    hub = connect(f"{secure.url}?{certificates.query}")
    subscription = hub.subscribe(7)
    values = [letter * 1_000_000 for letter in "abcd"]
    hub.publish_many({"DeviceId": 7, "Value": value} for value in values)
    assert [event["Value"] for event in take(subscription, 4)] == values
