"""A table as JSON, CSV or Arrow, by the request's Accept."""

import dataclasses
import json
import re
from typing import Self

from fanhub._core import tables
from fanhub._tables.arrow import column_names, need_pyarrow, to_arrow

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
_MOST_BYTES = 64 << 20
_MOST_HEADER_WARNINGS = 3


@dataclasses.dataclass(frozen=True)
class Answer:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    @classmethod
    def refusal(cls, status: int, why: object) -> Self:
        headers = [("Content-Type", "text/plain; charset=utf-8")]
        retry = [("Retry-After", "5")] if status == 503 else []
        return cls(status, headers + retry, f"{why}\n".encode(errors="replace"))


def media_type(accept: str) -> str:
    """The one of the three that is asked for most, or else JSON."""

    def weight(item: str) -> float:
        quality = re.search(r";\s*q=([01](\.\d*)?)", item)
        return float(quality[1]) if quality else 1

    items = sorted(filter(weight, accept.lower().split(",")), key=weight, reverse=True)
    kinds = (item.partition(";")[0].strip() for item in items)
    return next((kind for kind in kinds if kind in (JSON, CSV, ARROW)), JSON)


def answer_with(table: tables.Table, warnings: list[str], kind: str, **more: object) -> Answer:
    """Only JSON has `more`."""
    if kind == JSON:
        head = json.dumps({**more, "warnings": warnings}, separators=(",", ":"))[:-1].encode()
        body = b"".join([head, b',"rows":', table.json(column_names(table), _MOST_BYTES), b"}"])
        return Answer(200, [("Content-Type", JSON)], body)
    headers = [("Content-Type", f"{CSV}; charset=utf-8" if kind == CSV else ARROW)]
    if warnings:
        brief = [warning[:400] for warning in warnings[:_MOST_HEADER_WARNINGS]]
        headers += [("Fanhub-Warnings", json.dumps(brief))]
        headers += [("Access-Control-Expose-Headers", "Fanhub-Warnings")]
    if kind == CSV:
        return Answer(200, headers, table.csv(column_names(table), _MOST_BYTES))
    pa, whole = need_pyarrow(), to_arrow(table, doubts=[])
    out = pa.BufferOutputStream()
    with pa.ipc.new_stream(out, whole.schema) as writer:
        writer.write_table(whole)
    return Answer(200, headers, out.getvalue().to_pybytes())
