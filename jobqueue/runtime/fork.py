"""State that a forked child must not share with its parent."""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_pid = os.getpid()
_hooks: list[Callable[[], None]] = []
_resets: "weakref.WeakKeyDictionary[Any, Callable[[Any], object]]" = weakref.WeakKeyDictionary()
_noticing: dict[int, "threading.RLock"] = {}


def after_fork(reset: Callable[[], None]) -> None:
    _hooks.append(reset)


def reset_after_fork(owner: T, reset: Callable[[T], object]) -> None:
    """Call `reset(owner)` in each forked child, without keeping the owner alive."""
    _resets[owner] = reset


def notice_fork() -> None:
    """Run the resets if this is a new child. uWSGI forks in C, which runs none of Python's hooks."""
    global _pid
    if (pid := os.getpid()) == _pid:
        return
    with _noticing.setdefault(pid, threading.RLock()):  # A lock for each process, so none is inherited while held.
        if pid != _pid:
            for hook in _hooks:
                hook()
            for owner, reset in list(_resets.items()):
                reset(owner)
            _pid = pid


def is_uwsgi_master() -> bool:
    """Whether this process forks without taking the GIL. If a thread holds it just then, the child never runs."""
    uwsgi: Any = sys.modules.get("uwsgi")
    return hasattr(uwsgi, "masterpid") and uwsgi.worker_id() == 0 and uwsgi.masterpid() in (0, os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=notice_fork)
