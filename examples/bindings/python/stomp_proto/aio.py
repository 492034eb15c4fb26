"""Drives a connection on asyncio."""

import asyncio
import time
from collections.abc import Callable
from ssl import SSLContext
from typing import cast

from ._native import Connection
from .events import Event

_DIAL_SECONDS = 10
_FLUSH_SECONDS = 1


def _now() -> int:
    return time.monotonic_ns() // 1_000_000


class Driver(asyncio.Protocol):
    """Runs one attempt. `on_room` is called on each turn in which there is room to send.

    The callbacks may use the connection. After using it from anywhere else, call `wake`.
    """

    def __init__(
        self, connection: Connection, on_event: Callable[[Event], None], on_room: Callable[[], None] = lambda: None
    ) -> None:
        self._connection, self._on_event, self._on_room = connection, on_event, on_room
        self._loop = asyncio.get_running_loop()
        self._finished: asyncio.Future[None] = self._loop.create_future()
        self._lost = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_writing = False

    async def run(self, host: str, port: int, ssl: SSLContext | None = None) -> None:
        """Dials, and returns after the `Closed` event. A callback's exception ends it and is raised here."""
        try:
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    await self._loop.create_connection(lambda: self, host, port, ssl=ssl)
            except OSError as error:
                self.connection_lost(error)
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
        self._transport = None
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

    def _schedule(self, millis: int | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if millis is None else self._loop.call_later(millis / 1000, self._turn)

    def _turn(self) -> None:
        if self._finished.done():
            return
        connection = self._connection
        connection.tick(_now())
        try:
            # This parses all that was read, so `wants_read` never asks for a pause.
            while event := connection.poll_event():
                self._on_event(event)
            if connection.can_send:
                self._on_room()
        except Exception as error:  # noqa: BLE001 - `run` raises it
            self._finished.set_exception(error)
            return
        had_room = connection.can_send
        self._transmit()
        if connection.is_finished:
            self._finished.set_result(None)
        elif connection.can_send and not had_room:
            self.wake()
        else:
            deadline = connection.next_deadline
            self._schedule(None if deadline is None else deadline - _now())

    def _transmit(self) -> None:
        transport = self._transport
        while transport and not (self._is_writing or transport.is_closing()):
            if not (buffer := self._connection.poll_transmit()):
                return
            transport.write(buffer)
