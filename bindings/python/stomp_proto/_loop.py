"""Waiting for a native call on asyncio."""

import asyncio
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

from . import _native

T = TypeVar("T")

TURN = 32
"""After so many calls that did not have to wait, the loop's other tasks get a turn."""


class _Waiters:
    """The calls that wait on one event loop. The loop keeps this alive, until it is closed."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.bell = _native.Bell()
        self.futures: dict[int, asyncio.Future[None]] = {}
        self.ready_at_once = 0
        try:
            loop.add_reader(self.bell.fileno(), self._wake)
        except NotImplementedError:
            raise RuntimeError("AsyncClient needs a loop with add_reader, such as asyncio.SelectorEventLoop") from None

    def _wake(self) -> None:
        for key in self.bell.take_keys():
            future = self.futures.pop(key, None)
            if future is not None and not future.done():
                future.set_result(None)


_by_loop: WeakValueDictionary[int, _Waiters] = WeakValueDictionary()
_keys = count()


async def finish(call: "_native.Call[T]") -> T:
    """Polls the call in the caller's own task, so a cancellation cannot come between a result and its return."""
    loop, key = asyncio.get_running_loop(), next(_keys)
    try:
        waiters = _by_loop[id(loop)]
    except KeyError:
        waiters = _by_loop[id(loop)] = _Waiters(loop)
    result = call.poll(waiters.bell, key)
    if result is not ...:
        waiters.ready_at_once += 1
        # Yielding first would reorder the sends of several tasks. Afterwards it is safe if there is no result to lose.
        if not result and waiters.ready_at_once >= TURN:
            waiters.ready_at_once = 0
            await asyncio.sleep(0)
        return result
    try:
        while result is ...:
            future = waiters.futures[key] = loop.create_future()
            await future
            result = call.poll(waiters.bell, key)
    except BaseException:
        waiters.futures.pop(key, None)
        call.cancel()
        raise
    return result
