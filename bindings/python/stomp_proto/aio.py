"""Drives a connection on asyncio."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from inspect import iscoroutine
from ssl import SSLContext
from typing import Any, cast

from ._native import Connection
from .events import Closed, Event

_DIAL_SECONDS = 10
_FLUSH_SECONDS = 1
# While events wait for a handler, `next_deadline` is always now, so heart-beats need a pace of their own.
_BUSY_TICK_MILLIS = 50


def _now() -> int:
    return time.monotonic_ns() // 1_000_000


class Driver(asyncio.Protocol):
    """Runs one attempt. `on_room` is called on each turn in which there is room to send.

    Either callback may be an `async def`. The next event then waits until `on_event` has returned, so it must
    not wait for a later event. Heart-beats and output go on meanwhile.

    The callbacks may use the connection. After using it from anywhere else, call `wake`.
    """

    def __init__(
        self, connection: Connection, on_event: Callable[[Event], object], on_room: Callable[[], object] = lambda: None
    ) -> None:
        self._connection, self._on_event, self._on_room = connection, on_event, on_room
        self._loop = asyncio.get_running_loop()
        self._finished: asyncio.Future[None] = self._loop.create_future()
        self._lost = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_writing = False
        self._event_task: asyncio.Task[object] | None = None
        self._room_task: asyncio.Task[object] | None = None
        self._dial_failure: str | None = None
        self._transport_error: Exception | None = None

    async def run(self, host: str, port: int, ssl: SSLContext | None = None) -> None:
        """Dials, and returns after the `Closed` event. A callback's exception ends it and is raised here.

        A failed dial ends in `Closed` too, with the reason in its `description` and `transport_error`.
        """
        try:
            await self._dial(host, port, ssl)
            await self._finished
            if self._transport:
                self._transport.close()
                self._loop.call_later(_FLUSH_SECONDS, self._lost.set)
                await self._lost.wait()
        finally:
            self._finished.cancel()
            self._connection.close()
            if self._transport:
                self._transport.abort()
            await asyncio.gather(*self._cancel_callbacks(), return_exceptions=True)

    def wake(self) -> None:
        """Has the driver take a turn soon."""
        self._schedule(0)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # So that a buffer is taken only when the last is written. A mark of 0 would pause TLS for good.
        self._transport.set_write_buffer_limits(high=1, low=0)
        self._turn()

    def data_received(self, data: bytes) -> None:
        self._connection.receive_bytes(data)
        self._turn()

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport, self._transport_error = None, exc
        self._lost.set()
        self.eof_received()

    def eof_received(self) -> None:
        # Once this attempt is over, the connection may be serving the next one.
        if not self._finished.done():
            self._connection.receive_eof()
            self._turn()

    def pause_writing(self) -> None:
        self._is_writing = True

    def resume_writing(self) -> None:
        self._is_writing = False
        self.wake()

    async def _dial(self, host: str, port: int, ssl: SSLContext | None) -> None:
        try:
            async with asyncio.timeout(_DIAL_SECONDS):
                await self._loop.create_connection(lambda: self, host, port, ssl=ssl)
        except OSError as error:
            self._dial_failure = f"cannot connect to {host}:{port}: {error!r}"
            self.connection_lost(error)

    def _schedule(self, millis: int | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if millis is None else self._loop.call_later(millis / 1000, self._turn)

    def _turn(self, offers_room: bool = True) -> None:
        if self._finished.done():
            return
        connection = self._connection
        connection.tick(_now())
        try:
            self._handle_events()
            if offers_room and connection.can_send and not self._room_task:
                self._offer_room()
        except Exception as error:  # noqa: BLE001 - `run` raises it
            self._finished.set_exception(error)
            return
        had_room = connection.can_send
        self._transmit()
        if self._transport:
            # Input piles up only behind a handler, since polling parses all that was read.
            is_behind = self._event_task and not connection.wants_read
            (self._transport.pause_reading if is_behind else self._transport.resume_reading)()
        if connection.is_finished and not self._event_task:
            self._finished.set_result(None)
        elif connection.can_send and not had_room:
            self.wake()
        elif self._event_task:
            self._schedule(_BUSY_TICK_MILLIS)
        else:
            deadline = connection.next_deadline
            self._schedule(None if deadline is None else deadline - _now())

    def _handle_events(self) -> None:
        while not self._event_task and (event := self._connection.poll_event()):
            result = self._on_event(self._explain(event) if type(event) is Closed else event)
            if result is not None and iscoroutine(result):
                self._event_task = self._start(result, self._after_event)

    def _after_event(self) -> None:
        self._event_task = None
        self._turn()

    def _offer_room(self) -> None:
        if iscoroutine(result := self._on_room()):
            frames_sent = self._connection.stats.frames_sent
            self._room_task = self._start(result, lambda: self._after_room(frames_sent))

    def _after_room(self, frames_sent_before: int) -> None:
        self._room_task = None
        # Calling it again at once when it had nothing to send would spin.
        self._turn(offers_room=self._connection.stats.frames_sent != frames_sent_before)

    def _start(self, callback: Coroutine[Any, Any, object], then: Callable[[], None]) -> asyncio.Task[object]:
        def on_done(task: asyncio.Task[object]) -> None:
            if self._finished.done():
                return
            if task.cancelled():
                self._finished.cancel()
            elif error := task.exception():
                self._finished.set_exception(error)
            else:
                then()

        task = self._loop.create_task(callback)
        task.add_done_callback(on_done)
        # What it sends before its first `await` is to leave at once.
        self._loop.call_soon(lambda: None if task.done() else self._turn(offers_room=False))
        return task

    def _cancel_callbacks(self) -> list[asyncio.Task[object]]:
        tasks = [task for task in (self._event_task, self._room_task) if task]
        for task in tasks:
            task.cancel()
        return tasks

    def _explain(self, closed: Closed) -> Closed:
        """The connection knows only that its transport has ended. The driver knows why."""
        if (error := self._transport_error) is None or closed.is_graceful:
            return closed
        description = self._dial_failure or f"{closed.description} ({error!r})"
        return replace(closed, description=description, transport_error=error)

    def _transmit(self) -> None:
        transport = self._transport
        while transport and not (self._is_writing or transport.is_closing()):
            if not (buffer := self._connection.poll_transmit()):
                return
            transport.write(buffer)
