"""Opens an archive's files for one reading, on a thread, one file ahead of the core."""

import contextlib
import threading
from collections.abc import Iterator

from fanhub import _core
from fanhub._archive.folder import File, Folder
from fanhub._archive.parquet import OpenFile
from fanhub._core import tables

_MS_A_DAY = 86_400_000


class Feeder:
    def __init__(self, location: str, settings: _core.Settings, query: tables.Query) -> None:
        self.feed = tables.ArchiveFeed()
        self.error: Exception | None = None
        """Why it has closed the feed, if it has."""
        self.warnings: list[str] = []
        self._location = location
        self._settings = settings
        self._query = query
        threading.Thread(target=self._run, name="fanhub-archive", daemon=True).start()

    def _run(self) -> None:
        try:
            folder = Folder(self._location)
            files = folder.files()
            if not files and not folder.exists():
                self.warnings.append(f"there is no archive at {folder.name}")
            (self._feed_backwards if self._query.from_newest else self._feed)(folder, files)
        except Exception as error:
            self.error = error
            self.feed.close()

    def _feed(self, folder: Folder, files: list[File]) -> None:
        """Redis may be trimmed while this goes on, so what is archived meanwhile is given too."""
        newest: OpenFile | None = None
        while files:
            earlier = newest
            newest = OpenFile(folder, files[-1], is_newest=True)
            if earlier and earlier.manifest.text() == newest.manifest.text():
                break
            wanted = [file for file in self._in_range(files) if not earlier or file >= earlier.file]
            if not self._give(folder, wanted, newest) or earlier:
                break
            files = folder.files()
        self.feed.set_newest(newest.manifest if newest else None)
        self.feed.finish()

    def _feed_backwards(self, folder: Folder, files: list[File]) -> None:
        newest = OpenFile(folder, files[-1], is_newest=True) if files else None
        self.feed.set_newest(newest.manifest if newest else None)
        if newest:
            self._give(folder, self._in_range(files)[::-1], newest)
        self.feed.finish()

    def _in_range(self, files: list[File]) -> list[File]:
        """Also the first file past the range, which knows whether anything before it is missing."""
        since_ms, until_ms = tables.span_of(self._query)
        passed = [index for index, file in enumerate(files) if file.after_ms < since_ms]
        reached = [index for index, file in enumerate(files) if file.day <= until_ms // _MS_A_DAY]
        first = max(passed, default=0)
        return files[first : max([first - 1, *reached]) + 2]

    def _give(self, folder: Folder, files: list[File], newest: OpenFile) -> bool:
        """Returns whether the reading has taken them all."""
        if not self._await_room():
            return False
        for count, each in enumerate(self._opened(folder, files, newest), 1):
            entries = each.entries(self._settings, self._query)
            if not self._await_room():
                return False
            self.feed.put(each.file.number, each.manifest, entries, count / (len(files) + 1))
        return self._await_room()

    def _opened(self, folder: Folder, files: list[File], newest: OpenFile) -> Iterator[OpenFile]:
        for file in files:
            # If a file has expired meanwhile, the next one's manifest shows what is missing.
            with contextlib.suppress(FileNotFoundError):
                yield newest if file == newest.file else OpenFile(folder, file, is_newest=False)

    def _await_room(self) -> bool:
        while not self.feed.wait(3600):
            pass
        return not self.feed.closed()
