"""What concerns the whole process: log records, forks and the exit."""

import atexit
import logging
import os
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from . import _native
from .errors import UnsupportedError

TRACE = 5
"""The level at which the logger `stomp_proto.frames` gets each frame."""


class _State:
    """The child of a fork starts with a new one."""

    def __init__(self) -> None:
        self.starting = threading.Lock()
        self.has_started = False
        self.forwarding = threading.RLock()
        self.is_exiting = False


_state = _State()


def start_thread(name: str, target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name=f"stomp-proto-{name}", daemon=True)
    thread.start()
    return thread


def is_exiting() -> bool:
    return _state.is_exiting


def prepare() -> None:
    """Comes before each client and broker."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_anything_patched():
        raise UnsupportedError(
            "gevent has patched this process, and a call of this client would block all of its greenlets: "
            "use threads or asyncio, such as gunicorn's gthread workers or Celery's prefork pool"
        )
    _native.trace_frames(logging.getLogger("stomp_proto.frames").isEnabledFor(TRACE))
    with _state.starting:
        if not _state.has_started:
            start_thread("log", _forward_until_exit)
            _flush_when_child_ends()
            _state.has_started = True


def forward_records() -> None:
    """Passes the records that wait on to `logging`."""
    # The lock only keeps them in order. A handler that uses a client could hold it and wait for this thread.
    is_locked = _state.forwarding.acquire(timeout=1)
    try:
        for logger, level, text in _native.take_records():
            logging.getLogger(logger).log(level, "%s", text)
    finally:
        if is_locked:
            _state.forwarding.release()


def _forward_until_exit() -> None:
    while not _state.is_exiting:
        forward_records()
        _native.wait_for_records().wait_in_background()


def _flush_when_child_ends() -> None:
    """A child of `multiprocessing` skips `atexit`. Its other threads may still be at work, so it only flushes."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _finish, (_native.flush_all,), exitpriority=0)


def _finish(make_call: "Callable[[], _native.Call[object]]") -> None:
    make_call().wait()
    forward_records()


@atexit.register
def _shut_down() -> None:
    if _state.has_started:
        # A daemon thread that is writing to stderr as the interpreter ends can abort it.
        _state.is_exiting = True
        _finish(_native.begin_exit)


def _disown_parent() -> None:
    global _state
    _state = _State()
    for descriptor in _native.after_fork():
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                os.close(descriptor)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_parent)
