"""Writes each target's first inputs into a folder of its own, under the one that is given."""

import sys
import zlib
from pathlib import Path

A, B = zlib.crc32(b"A"), zlib.crc32(b"B")
ENVELOPE = b"\x89BIN\r\n\x1a\n\0\1\0\0\0\x12\0\0\0\x14\0\0"
SEEDS = {
    "entry": [
        b"0DeviceId|7|Id|9007199254740993|Timestamp|2026-01-02T03:04:05.678+01:00",
        b'8DeviceId|\xff"|i|-0|f|1e-05|b|True|s|007|f|nan|Timestamp|1767323045.5',
        b'0body|{"DeviceId":7,"a":[1.5,null,{"b":"\\ud83d\\u00e9\\n"}],"f":NaN,"g":-Infinity}',
        b';x|1|body|{"meta":{"id":"a"},"i":"12","f":2,"b":0,"s":3}',
        b"0__data__|" + ENVELOPE + b'{"DeviceId":7}',
        b'4__data|5|fanhub:dead|{"format":1}',
    ],
    "position": [b"0", b"1-2", b"1767323045000", b"1.5h", f"p1_{A}.5-1.e7_{B}.0-0.o".encode()],
    "route": [
        b"/ws/data/a%2Fb?since=30s&latest=Name|http://localhost|localhost:80",
        b"/sse?topic=7&prefix=a+b&snapshot=true|null|[::1]:8000",
        b"/metrics",
    ],
    "request": [
        b'+a1\n+a2\n+7\n{"op":"subscribe","topic":"a1","since":"1-0"}\n+a1\n?\n+b\n'
        b'{"op":"subscribe","prefix":"","since":"0"}\n+a1\n?\n!\n?\n?\n?\n!\n+a1\n',
        b'+7\n{"op":"subscribe","topics":[7,8],"snapshot":true,"latest":"Value"}\n+7\n'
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
