"""An archive's files as Parquet. docs/archive.md gives the format."""

import bisect
from typing import TYPE_CHECKING, Any

from fanhub import _core
from fanhub._archive.folder import File, Folder
from fanhub._core import tables
from fanhub._options.extras import need

if TYPE_CHECKING:
    import pyarrow
    import pyarrow.parquet

_MANIFEST_KEY = b"fanhub"
# One device's rows are read in groups of so many.
_GROUP_ROWS = 8192


def rows_of(table: tables.Table) -> "pyarrow.Table":
    pa = need("pyarrow", "tables")
    columns = {array.name.decode(): pa.array(array) for array in table.own}
    # Spark reads no nanoseconds.
    columns["time"] = columns["time"].cast(pa.timestamp("us", "UTC"), safe=False)
    rows: pyarrow.Table = pa.table(columns)
    return rows


def encode(parts: "list[pyarrow.Table]", manifest: tables.Manifest) -> "pyarrow.Buffer":
    """A file with the rows of all parts, by topic. It empties the list, to free them early."""
    pa, parquet = need("pyarrow", "tables"), need("pyarrow.parquet", "tables")
    schema = parts[-1].schema
    rows = pa.concat_tables([part.cast(schema) for part in parts]).combine_chunks()
    parts.clear()
    order = need("pyarrow.compute", "tables").array_sort_indices(
        rows["topic"].combine_chunks().dictionary_encode()
    )
    out: pyarrow.BufferOutputStream = pa.BufferOutputStream()
    with parquet.ParquetWriter(
        out,
        schema,
        compression="zstd",
        use_dictionary=["topic", "name", "value", "text", "stream", "field_names"],
        column_encoding={
            "time": "DELTA_BINARY_PACKED",
            "id": "DELTA_BYTE_ARRAY",
            "field_values": "DELTA_LENGTH_BYTE_ARRAY",
        },
        write_statistics=["topic", "time"],
        write_page_checksum=True,
        store_schema=False,
    ) as writer:
        for first in range(0, len(rows), _GROUP_ROWS):
            writer.write_table(rows.take(order.slice(first, _GROUP_ROWS)))
        writer.add_key_value_metadata({_MANIFEST_KEY: manifest.text()})
    return out.getvalue()


class OpenFile:
    def __init__(self, folder: Folder, file: File, *, is_newest: bool) -> None:
        """Raises FileNotFoundError if it has expired since it was listed."""
        self.file = file
        self._folder = folder
        # The newest may be replaced at any moment, and a store would then give parts of each.
        for attempts_left in reversed(range(3 if is_newest else 1)):
            try:
                self._open(whole=is_newest and not folder.is_local)
                return
            except FileNotFoundError:
                raise
            except Exception:
                if not attempts_left:
                    with folder.naming("read", file):
                        raise

    def _open(self, *, whole: bool) -> None:
        pa = need("pyarrow", "tables")
        source = self._folder.system.open_input_file(self._folder.path_of(self.file.name))
        self._parquet = need("pyarrow.parquet", "tables").ParquetFile(
            source.read_buffer() if whole else source,
            binary_type=pa.large_binary(),
            page_checksum_verification=True,
        )
        text = (self._parquet.metadata.metadata or {}).get(_MANIFEST_KEY)
        if text is None:
            raise ValueError("it has no manifest, so fanhub did not write it")
        self.manifest = tables.Manifest(text)

    def is_small(self) -> bool:
        metadata = self._parquet.metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return bool(
            metadata.num_rows < tables.MAX_FILE_ROWS // 2
            and sum(group.total_byte_size for group in groups) < tables.MAX_FILE_BYTES // 4
        )

    def rows(self, groups: list[int] | None = None) -> "pyarrow.Table":
        with self._folder.naming("read", self.file):
            file: pyarrow.parquet.ParquetFile = self._parquet
            return file.read() if groups is None else file.read_row_groups(groups)

    def entries(self, settings: _core.Settings, query: tables.Query) -> tables.FileEntries | None:
        """At least those that the query wants."""
        if not self.manifest.has_entries_for(query):
            return None
        columns = ["id", "field_names", "field_values"]
        if self.manifest.streams_with_entries() > 1:
            columns.append("stream")
        with self._folder.naming("read", self.file):
            if topics := self.manifest.topics_in(query, settings.layout):
                rows = self._rows_of_topics(columns, *topics)
            else:
                rows = self._parquet.read(columns)
            arrays = {name: _one_array(rows[name]) for name in columns}
            return tables.FileEntries(
                settings,
                self.manifest,
                arrays["id"],
                arrays.get("stream"),
                arrays["field_names"],
                arrays["field_values"],
            )

    def _rows_of_topics(
        self, columns: list[str], exact: list[bytes], prefixes: list[bytes]
    ) -> "pyarrow.Table":
        """Those with no topic are among them, since their entries may have any."""
        pa, compute = need("pyarrow", "tables"), need("pyarrow.compute", "tables")
        metadata = self._parquet.metadata
        groups = [
            index
            for index in range(metadata.num_row_groups)
            if _may_have(metadata.row_group(index).column(0).statistics, exact, prefixes)
        ]
        rows: pyarrow.Table = self._parquet.read_row_groups(
            groups, columns if prefixes else ["topic", *columns]
        )
        if prefixes:
            return rows
        wanted = pa.array([*exact, None], pa.large_binary())
        return rows.filter(compute.is_in(rows["topic"].cast(pa.large_binary()), wanted))


def _may_have(topics: Any, exact: list[bytes], prefixes: list[bytes]) -> bool:
    """`topics` are the statistics of a group of rows, and `exact` is sorted."""
    if topics is None or not topics.has_min_max or topics.null_count:
        return True
    least, greatest = topics.min_raw, topics.max_raw
    return bisect.bisect_left(exact, least) < bisect.bisect_right(exact, greatest) or any(
        least[: len(prefix)] <= prefix <= greatest for prefix in prefixes
    )


def _one_array(column: "pyarrow.ChunkedArray") -> "pyarrow.Array":
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
