"""What tells one process from another, and what happens to fastmix's state at a fork."""

import logging  # noqa: F401  Its fork hook must run after ours, as what ours waits for may log.
import os
import threading
import weakref
from pathlib import Path
from typing import Any

# A lock that another thread holds at a fork stays locked in the child for good, so a fork waits
# for these. The first guards `_watchers`, and imports that a child would find half done.
LOCK = threading.RLock()
held_at_fork: list[Any] = []
_watchers: weakref.WeakSet[Any] = weakref.WeakSet()


def identity(pid: int) -> tuple[int, int | None]:
    """The id, which is used again, and the start time; None if it has ended, or without /proc."""
    try:
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    except OSError:
        return pid, None
    return pid, int(after_name.split()[19])


def watch_forks(watcher: Any) -> None:
    """While `watcher` lives, call its `before_child()` and, in the child, its `in_child()`."""
    with LOCK:
        _watchers.add(watcher)


def _before() -> None:
    LOCK.acquire()
    for lock in held_at_fork:
        lock.acquire()
    for watcher in _watchers:
        watcher.before_child()


def _release() -> None:
    for lock in (*held_at_fork, LOCK):
        lock.release()


def _in_child() -> None:
    _release()
    for watcher in _watchers:
        watcher.in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
