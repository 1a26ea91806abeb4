"""Adds what a Copier has gathered to an archive, and expires old files."""

import logging
import time
from typing import Any

from fanhub._archive import parquet
from fanhub._archive.folder import File, Folder
from fanhub._archive.parquet import OpenFile
from fanhub._core import tables
from fanhub._errors import ArchiveError
from fanhub._runtime.logs import Logs

_SECONDS_A_DAY = 86_400
# An earlier id was not given by a clock, so its date says nothing of its age.
_FIRST_CLOCK_DAY = 11_574


class Writer:
    """Each change makes or replaces one whole file, so a reader of the folder never sees an entry
    twice. That is why a small file is not merged with others later, but grows by being replaced."""

    def __init__(self, folder: Folder, logs: Logs) -> None:
        self._folder = folder
        self._logs = logs
        files = folder.files()
        self._newest = files[-1] if files else None
        self.manifest = self._open(files[-1]).manifest if files else None
        """The newest file's."""
        self._prepared: tuple[File, tables.Manifest, Any] | None = None

    def prepare(self, table: tables.Table, manifest: tables.Manifest) -> None:
        parts = [parquet.rows_of(table)]
        file, joined = self._newest, self.manifest and self.manifest.joined(manifest)
        if file and joined and (earlier := self._rows_if_small(file)) is not None:
            parts.insert(0, earlier)
            manifest = joined
        elif file and self.manifest:
            after_ms = max(file.after_ms, self.manifest.latest_ms())
            file = File(file.number + 1, after_ms, manifest.day)
        else:
            file = File(1, 0, manifest.day)
        self._prepared = file, manifest, parquet.encode(parts, manifest)

    def commit(self) -> None:
        """Writes what is prepared. After a failure it may be called again, to the same effect."""
        if self._prepared:
            file, manifest, content = self._prepared
            self._folder.write(file, content)
            self._newest, self.manifest, self._prepared = file, manifest, None

    def expire(self, keep: float) -> None:
        """Not while something is prepared."""
        for file in self._folder.files():
            end = (file.day + 1) * _SECONDS_A_DAY if file.day >= _FIRST_CLOCK_DAY else file.modified
            if end + keep > time.time():
                continue
            if file != self._newest:
                self._folder.delete(file)
            elif self.manifest and self.manifest.streams_with_entries():
                # The newest file says where to go on, so it is only emptied.
                emptied = self.manifest.successor()
                self._prepared = file, emptied, parquet.encode([self._open(file).rows([])], emptied)
        self.commit()

    def _open(self, file: File) -> OpenFile:
        with self._folder.naming("read", file):
            return OpenFile(self._folder, file, is_newest=True)

    def _rows_if_small(self, file: File) -> Any:
        try:
            opened = self._open(file)
            return opened.rows() if opened.is_small() else None
        except ArchiveError as error:
            self._logs.write(logging.ERROR, "archive", f"{error}; going on in a new file")
            return None
