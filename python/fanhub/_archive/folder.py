"""An archive's folder, on a disk or in an object store."""

import contextlib
import dataclasses
import datetime
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fanhub._errors import ArchiveError, Error
from fanhub._options.extras import need

_FILE = re.compile(r"date=(\d{4}-\d\d-\d\d)/(\d{10})-(\d+)\.parquet")
_EPOCH = datetime.date(1970, 1, 1)


@dataclasses.dataclass(frozen=True, order=True)
class File:
    number: int
    after_ms: int
    """No id that an earlier file names has a later time."""
    day: int
    """Since 1970."""
    modified: float = dataclasses.field(default=0.0, compare=False)

    @property
    def partition(self) -> str:
        return f"date={_EPOCH + datetime.timedelta(self.day)}"

    @property
    def name(self) -> str:
        """It has nothing of the streams' keys or topics, so they cannot lead out of the folder."""
        return f"{self.partition}/{self.number:010}-{self.after_ms}.parquet"


class Folder:
    def __init__(self, location: str) -> None:
        self._systems = need("pyarrow.fs", "tables")
        self.name = location
        """For messages: it has no secret."""
        self.system: Any = self._systems.LocalFileSystem()
        self.root = location
        if "://" in location:
            self._open_url(location)
        self.is_local = isinstance(self.system, self._systems.LocalFileSystem)

    def _open_url(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        self.name = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
        try:
            self.system, root = self._systems.FileSystem.from_uri(url)
        except (OSError, ValueError, NotImplementedError) as error:
            cause = str(error).replace(url, self.name)
            raise ArchiveError(f"cannot open the archive {self.name}: {cause}") from None
        self.root = root.rstrip("/")

    def path_of(self, name: str) -> str:
        return f"{self.root}/{name}"

    @contextlib.contextmanager
    def naming(self, verb: str, file: File | None = None) -> Iterator[None]:
        """Gives an error the name of what it is about."""
        try:
            yield
        except ArchiveError:
            raise
        except (
            OSError,
            ValueError,
            KeyError,
            Error,
            need("pyarrow", "tables").ArrowException,
        ) as error:
            what = f"file {self.name}/{file.name}" if file else self.name
            raise ArchiveError(f"cannot {verb} the archive {what}: {error}") from error

    def exists(self) -> bool:
        with self.naming("open"):
            return bool(
                self.system.get_file_info(self.root).type != self._systems.FileType.NotFound
            )

    def entries_of(self, path: str, *, recursive: bool = False) -> list[Any]:
        selector = self._systems.FileSelector(path, allow_not_found=True, recursive=recursive)
        return list(self.system.get_file_info(selector))

    def files(self) -> list[File]:
        """Oldest first."""
        with self.naming("list"):
            return sorted(
                File(int(named[2]), int(named[3]), _day_of(named[1]), each.mtime_ns / 1e9)
                for each in self.entries_of(self.root, recursive=True)
                if (named := _FILE.fullmatch("/".join(each.path.split("/")[-2:])))
                and each.path.count("/") == self.root.count("/") + 2
            )

    def write(self, file: File, content: Any) -> None:
        """Makes or replaces the file in one step. Only for the holder of the folder's lock."""
        with self.naming("write", file):
            if self.is_local:
                self._write_durably(Path(self.path_of(file.name)), content)
                return
            with self.system.open_output_stream(self.path_of(file.name)) as out:
                out.write(content)

    def _write_durably(self, path: Path, content: Any) -> None:
        unfinished = Path(self.path_of(".unfinished"))
        try:
            with unfinished.open("wb") as out:
                out.write(content)
                out.flush()
                os.fsync(out.fileno())
            path.parent.mkdir(exist_ok=True)
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        for directory in (path.parent, path.parent.parent):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def delete(self, file: File) -> None:
        with self.naming("delete", file):
            self.system.delete_file(self.path_of(file.name))
            if not self.entries_of(partition := self.path_of(file.partition)):
                self.system.delete_dir(partition)


def _day_of(date: str) -> int:
    return (datetime.date.fromisoformat(date) - _EPOCH).days
