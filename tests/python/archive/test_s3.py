"""An archive in MinIO."""

import os
import subprocess
import urllib.request

import fanhub
import pyarrow.fs
import pytest
from fanhub._archive import locks
from support import PATIENCE, accepts, free_port, ids, python, until
from support.archives import add_days, archive

pytestmark = pytest.mark.minio


@pytest.fixture
def folder(spawn, tmp_path, monkeypatch):
    port = free_port()
    quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (
        quiet | {"MINIO_ROOT_USER": "tester", "MINIO_ROOT_PASSWORD": "hushhush"}
    ).items():
        monkeypatch.setenv(name, value)
    address = f"127.0.0.1:{port}"
    spawn(
        [
            os.environ["FANHUB_TEST_MINIO"],
            "server",
            "--quiet",
            "--address",
            address,
            tmp_path / "s3",
        ]
    )
    until(lambda: accepts(port))

    def is_ready():
        try:
            return urllib.request.urlopen(f"http://{address}/minio/health/cluster").close() is None
        except urllib.error.HTTPError as error:
            return error.close()

    until(is_ready)
    url = f"s3://tester:hushhush@lake/a?scheme=http&endpoint_override={address}&region=us-east-1"
    pyarrow.fs.FileSystem.from_uri(url + "&allow_bucket_creation=true")[0].create_dir("lake")
    return url


def test_writing_reading_and_expiring(redis, hub):
    add_days(redis, 2)
    for _ in range(2):
        redis.write(2, device=1)
        archive(hub)
    redis.client.xtrim("DeviceData", 0, approximate=False)
    assert ids(hub.history(1).to_pylist()) == [1, 4, 0, 1, 2, 3]
    with hub.archiver(keep="1d") as archiver:
        archiver.flush()
        assert repr(archiver) == "<fanhub.Archiver to s3://lake/a (running)>"
    assert ids(hub.history(last=9).to_pylist()) == [0, 1, 2, 3]


def test_a_lease_passes_on_after_a_kill_and_an_exit_writes(redis, hub, spawn, folder, monkeypatch):
    source = """
        import sys, fanhub
        hub = fanhub.connect(sys.argv[1], archive=sys.argv[2])
        hub.archiver().flush()
        print(hub.publish(7, {"Id": -1}), flush=True)
        sys.stdin.read()
    """
    redis.add({"DeviceId": 7, "Id": -2})
    ended = spawn(python(source, redis.url, folder), stdin=subprocess.DEVNULL)
    assert ended.communicate(timeout=PATIENCE)[1] == ""
    offline = fanhub.connect("memory://", archive=folder)
    assert len(offline.history()) == 2

    killed = spawn(python(source, redis.url, folder), stdin=subprocess.PIPE)
    killed.stdout.readline()
    with hub.archiver() as archiver:
        assert not archiver.stats()["active"]
        killed.kill()
        monkeypatch.setattr(locks, "LEASE_SECONDS", 2)
        redis.write(2)
        until(lambda: archiver.stats()["active"])
    assert ids(offline.history().to_pylist()) == [-2, -1, -1, 0, 1]
