"""Writes each target's first inputs into a folder of its own, under the one that is given."""

import sys
import zlib
from pathlib import Path

A, B = zlib.crc32(b"A"), zlib.crc32(b"B")
ENVELOPE = b"\x89BIN\r\n\x1a\n\0\1\0\0\0\x12\0\0\0\x14\0\0"
SEEDS = {
    "entry": [
        b"0@DeviceId|7|Id|9007199254740993|Timestamp|2026-01-02T03:04:05.678+01:00",
        b'8@DeviceId|\xff"|i|-0|f|1e-05|b|True|s|007|f|nan|Timestamp|1767323045.5',
        b'0@body|{"DeviceId":7,"a":[1.5,null,{"b":"\\ud83d\\u00e9\\n"}],"f":NaN,"g":-Infinity}',
        b';@x|1|body|{"meta":{"id":"a"},"i":"12","f":2,"b":0,"s":3}',
        b"0@__data__|" + ENVELOPE + b'{"DeviceId":7}',
        b'4@__data|5|fanhub:dead|{"format":1}',
        b'0Dbody|{"DeviceId":7,"a":[{"Name":"t","Value":1},{"Value":"N/A"},{"Value":9007199254740993},2]}',
        b'8@body|[{"DeviceId":1,"v":"null","a":["1"]},{"DeviceId":2,"v":2},{"DeviceId":2,"v":nan}]\0',
        b'9@meta|{"id":1,"s":{"x":-9}}|Value|AUTO',
        b"4Abody|\x82\xa1a\x92\x01\xcb@\x0c\0\0\0\0\0\0\xa9Timestamp\xd6\xffi\xa8\x02\xa2",
        b"4Bbody|\xbfaa\x9f\xc1\x1ai\xa8\x02\xa2\xf9M`\xffabB\0\xff\xff",
        b'0CDeviceId|"m1"|a|[1,{"b":2}]',
        b"0pDeviceId|1|Timestamp|25.10.2026 02:30:00.25 AM",
    ],
    "position": [
        b"0",
        b"1-2",
        b"1767323045000",
        b"1.5h",
        f"p1_{A}.5-1.e7_{B}.0-0.o".encode(),
        f"p1_{A}.5-0.e7r2".encode(),
        b"p2_0aB3xY9zVmQ2k1A-3.g_00000001A.7~r2_0aB3xY9z0.0~o_00000002z~t",
    ],
    "route": [
        b"/ws/data/a%2Fb?since=30s&latest=Name|http://localhost|localhost:80",
        b"/sse?topic=7&prefix=a+b&match=a/+/%23&time=1&snapshot=true|null|[::1]:8000",
        b"/metrics",
    ],
    "request": [
        b'+a1\n+a2\n+7\n{"op":"subscribe","topic":"a1","since":"1-0"}\n+a1\n?\n+b\n'
        b'{"op":"subscribe","prefix":"","since":"0"}\n+a1\n?\n!\n?\n?\n?\n!\n+a1\n',
        b'+7\n{"op":"subscribe","topics":[7,8],"snapshot":true,"latest":"Value"}\n+7\n'
        b'{"op":"subscribe","matches":["+","a1/#"],"time":true}\n{"op":"unsubscribe","match":"+"}\n'
        b'{"op":"subscribe","prefixes":["a"]}\n{"op":"unsubscribe","topic":7}\n{"op":"status"}',
    ],
    "address": [
        b"rediss://u:p%40@[::1]:6379/1?timeout=2&ssl_cert_reqs=none&ssl_ca_certs=~/ca",
        b"redis+sentinel://a:1,b/name/0?sentinel_password=x",
        b"unix://:p@/run/r.sock?db=1",
        b"server=a:1,b:2;password=p;db=0;timeout=3000;port=5",
        b"a:1,user=u,ssl=true,serviceName=m,defaultDatabase=2",
    ],
}

for target, inputs in SEEDS.items():
    folder = Path(sys.argv[1], target)
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(data)
