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
        self.went_back = False
        """Whether the last file is of an earlier day than the one before."""
        self._prepared: tuple[File, tables.Manifest, Any] | None = None

    def prepare(self, table: tables.Table, manifest: tables.Manifest) -> None:
        parts = [parquet.rows_of(table)]
        file, joined = self._newest, self.manifest and self.manifest.joined(manifest)
        self.went_back = bool(self.manifest and not joined and manifest.day < self.manifest.day)
        earlier = self._check_newest(file, wants_rows=bool(joined)) if file else None
        if file and joined and earlier is not None:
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
        expired = []
        for file in self._folder.files():
            end = (file.day + 1) * _SECONDS_A_DAY if file.day >= _FIRST_CLOCK_DAY else file.modified
            if end + keep > time.time():
                continue
            if file != self._newest:
                self._folder.delete(file)
                expired.append(file)
            elif self.manifest and self.manifest.streams_with_entries():
                # The newest file says where to go on, so it is only emptied.
                emptied = self.manifest.successor()
                expired.append(file)
                self._prepared = file, emptied, parquet.encode([self._open(file).rows([])], emptied)
        self.commit()
        if expired:
            # Expiry of one day at a time is routine. More may mean that `keep` is a mistake.
            days = sorted({file.partition for file in expired})
            is_routine = len(days) == 1 and self._newest not in expired
            line = f"keep has deleted {days[0]} to {days[-1]} from {self._folder.name}"
            self._logs.write(logging.INFO if is_routine else logging.WARNING, "expired", line)

    def _open(self, file: File) -> OpenFile:
        with self._folder.naming("read", file):
            return OpenFile(self._folder, file, is_newest=True)

    def _check_newest(self, file: File, *, wants_rows: bool) -> Any:
        """Returns its rows, if they are wanted and few. Raises if it is not as it was left."""
        try:
            opened = self._open(file)
            if self.manifest and opened.manifest.text() == self.manifest.text():
                return opened.rows() if wants_rows and opened.is_small() else None
        except ArchiveError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                self._logs.write(logging.ERROR, "archive", f"{error}; going on in a new file")
                return None
        raise ArchiveError(f"something else has changed {self._folder.name}/{file.name}")
