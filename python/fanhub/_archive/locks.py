"""What lets one archiver at a time write to a folder."""

import contextlib
import fcntl
import os
import random
import time
import uuid
import weakref
from pathlib import Path
from typing import Protocol

from fanhub._archive.folder import Folder

LEASE_SECONDS = 30.0


class Lock(Protocol):
    term: int
    """Rises each time it is gained. Between two terms, another archiver may have written."""

    def hold(self) -> bool:
        """Gains or keeps the lock, unless another archiver has it."""

    def release(self) -> None: ...


def lock_of(folder: Folder) -> Lock:
    return _FileLock(folder) if folder.is_local else _Lease(folder)


class _FileLock:
    """The kernel lets go of it when its process ends."""

    def __init__(self, folder: Folder) -> None:
        self.term = 0
        self._path = Path(folder.path_of(".lock"))
        self._open()
        _file_locks.add(self)

    def _open(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("ab", buffering=0)
        self.term += 1

    def hold(self) -> bool:
        # A lock on a file that has been deleted or moved excludes nobody.
        if not self._path.exists() or not os.path.samestat(
            self._path.stat(), os.fstat(self._file.fileno())
        ):
            replaced = self._file
            self._open()
            replaced.close()
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def release(self) -> None:
        self._file.close()


class _Lease:
    """pyarrow has no conditional write. So each archiver writes a claim and then lists the claims,
    and has the lease if no other is fresh by the store's clock."""

    def __init__(self, folder: Folder) -> None:
        self.term = 0
        self._folder = folder
        self._claims = folder.path_of("_claims")
        self._own = f"{self._claims}/{uuid.uuid4().hex}"
        self._held = False
        self._claimed_at = -LEASE_SECONDS

    def hold(self) -> bool:
        now = _uptime()
        if now - self._claimed_at < LEASE_SECONDS / 6:
            return self._held
        was_held, self._held = self._held, False
        self._folder.system.open_output_stream(self._own).close()
        if was_held and _uptime() - self._claimed_at < LEASE_SECONDS * 2 / 3:
            self._held = True
        elif self._is_alone():
            self._held = True
            self.term += 1
        else:
            self.release()
        # Two that keep meeting must drift apart.
        self._claimed_at = now if self._held else now - random.uniform(0, LEASE_SECONDS / 12)
        return self._held

    def _is_alone(self) -> bool:
        times = {each.path: each.mtime_ns / 1e9 for each in self._folder.entries_of(self._claims)}
        now = times.pop(self._own)
        for path, claimed_at in times.items():
            if now - claimed_at < LEASE_SECONDS:
                return False
            with contextlib.suppress(FileNotFoundError):
                self._folder.system.delete_file(path)
        return True

    def release(self) -> None:
        self._held = False
        with contextlib.suppress(OSError):  # A claim that is left expires.
            self._folder.system.delete_file(self._own)


def _uptime() -> float:
    """Unlike the monotonic clock, this goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _release_inherited() -> None:
    """A forked child would keep its parent's locks after the parent has died."""
    for lock in list(_file_locks):
        lock.release()


_file_locks: weakref.WeakSet[_FileLock] = weakref.WeakSet()
os.register_at_fork(after_in_child=_release_inherited)
