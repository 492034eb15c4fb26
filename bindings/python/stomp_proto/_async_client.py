"""The client for asyncio. Each call means what that of the same name in `_client.py` does."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, NoReturn, Self, Unpack

from . import _native
from ._base import BaseClient, Status, cleaning_up, list_of
from ._connect import connect
from ._delivery import AsyncDelivery
from ._loop import TURN, finish
from ._options import Body, ClientOptions, RequestOptions, SendOptions, SubscribeOptions, WorkerOptions
from ._worker import AsyncWorker, check_ack_mode
from .errors import InvalidError


class _NoSession:
    # Like the client of another process, it has nothing to close.
    is_inherited = True

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise InvalidError("the client is not connected: use `async with`, or await its connect() first")


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same arguments. `async with` connects and closes it.

    Any number of tasks and event loops can share it. Every call is safe to cancel: a cancelled receive takes no
    message, and a cancelled send is withdrawn unless it was queued already.
    """

    if not TYPE_CHECKING:
        _session = _NoSession()

    def __init__(self, url: str | Iterable[str], **options: Unpack[ClientOptions]) -> None:
        self._url, self._options, self._is_connecting = url, options, False

    async def connect(self) -> Self:
        """Tries each URL once, and raises the cause if none can be used. After that it reconnects by itself."""
        if self._is_connecting:
            raise InvalidError("another task is connecting this client")
        if self._session.is_inherited or self.status.state == "closed":
            self._is_connecting = True
            try:
                self._session = await finish(connect(self._url, self._options, asyncio.get_running_loop()))
            finally:
                self._is_connecting = False
        return self

    async def send(self, destination: str, body: Body, **options: Unpack[SendOptions]) -> None:
        """Sends a message, and returns once the broker has confirmed it, as `Client.send` does."""
        await finish(self._session.send(destination, body, options))

    async def send_many(self, destination: str, bodies: Iterable[Body], **options: Unpack[SendOptions]) -> None:
        """Sends messages in order with many in flight, as `Client.send_many` does."""
        await finish(self._session.send_many(destination, list_of(bodies), options))

    async def request(self, destination: str, body: Body, **options: Unpack[RequestOptions]) -> AsyncDelivery:
        """Sends a message and returns the reply to it, which needs no ack."""
        return AsyncDelivery(await finish(self._session.request(destination, body, options)))

    async def subscribe(self, destination: str, **options: Unpack[SubscribeOptions]) -> "AsyncConsumer":
        """Subscribes, and raises if the broker refuses. The subscription outlives reconnects."""
        return AsyncConsumer(await finish(self._session.subscribe(destination, options)), options.get("ack"))

    async def remove_durable(self, topic: str, name: str) -> None:
        """Removes a durable subscription with its backlog, if there is one."""
        await finish(self._session.remove_durable(topic, name))

    async def begin(self) -> "AsyncClientTransaction":
        """Starts a transaction. Under `async with` it commits at the end, and aborts on an exception."""
        return AsyncClientTransaction(await finish(self._session.begin()))

    async def flush(self) -> None:
        """Waits until the broker has read all that was queued before, acks and unconfirmed sends included."""
        await finish(self._session.flush())

    async def statuses(self) -> AsyncIterator[Status]:
        """The status now, and then the latest one whenever it has changed, until the client is closed."""
        watch, status = self._session.watch_status(), None
        while status is None or status.state != "closed":
            status = Status(*await finish(watch.next()))
            yield status

    async def close(self) -> None:
        """Writes what is queued and disconnects. It raises if the last acks or unconfirmed sends may be lost."""
        await self.__aexit__(None, None, None)

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._session.is_inherited:
            with cleaning_up(after=error):
                await finish(self._session.shutdown())


class AsyncConsumer:
    """The messages of one subscription, for `async for` in any number of tasks. It ends as a `Consumer` does."""

    def __init__(self, inbox: _native.Inbox, ack: str | None) -> None:
        self._inbox, self._ack = inbox, ack
        self._left_in_turn = TURN

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> AsyncDelivery:
        self._left_in_turn -= 1
        if self._left_in_turn < 0:
            await self._end_turn()
        received = self._inbox.take() or await finish(self._inbox.next())
        if received is None:
            raise StopAsyncIteration
        return AsyncDelivery(received)

    async def receive(self, timeout: float | None = None) -> AsyncDelivery | None:
        """The next message, or `None` if none comes within `timeout` seconds. After the end it raises `EndedError`."""
        self._left_in_turn -= 1
        if self._left_in_turn < 0:
            await self._end_turn()
        received = self._inbox.take() or await finish(self._inbox.receive(timeout))
        return None if received is None else AsyncDelivery(received)

    def _end_turn(self) -> Awaitable[None]:
        """A backlog would starve the loop. This comes before a message is taken, so a cancellation loses none."""
        self._left_in_turn = TURN
        return asyncio.sleep(0)

    def worker(
        self, handler: Callable[[AsyncDelivery], Awaitable[object]], **options: Unpack[WorkerOptions]
    ) -> AsyncWorker:
        """Hands this subscription to a worker, which awaits `handler` for each message once it runs."""
        check_ack_mode(self._ack)
        return AsyncWorker(self._inbox, handler, options)

    async def close(self) -> None:
        """Unsubscribes, and waits until the broker has confirmed that. Messages that are unsettled expire.

        If a worker has the subscription, this stops it as its `stop` does, without waiting.
        """
        await finish(self._inbox.unsubscribe())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with cleaning_up(after=error):
            await self.close()


class AsyncClientTransaction:
    """Sends and acks that take effect together, at the commit. It ends with its connection."""

    def __init__(self, batch: _native.Batch) -> None:
        self._batch = batch

    async def send(self, destination: str, body: Body, **options: Unpack[SendOptions]) -> None:
        """Adds a message, and returns once it is queued. Only the commit confirms it."""
        await finish(self._batch.send(destination, body, options))

    async def ack(self, message: AsyncDelivery) -> None:
        """Adds an ack. If the message has expired this raises, and so does the commit."""
        self._batch.ack(message)

    async def nack(self, message: AsyncDelivery) -> None:
        """Adds a nack."""
        self._batch.nack(message)

    async def discard(self, message: AsyncDelivery) -> None:
        """Adds a discard."""
        self._batch.discard(message)

    async def commit(self) -> None:
        """Applies the transaction, and returns once the broker has confirmed all of it."""
        await finish(self._batch.commit())

    async def abort(self) -> None:
        """Rolls the transaction back. Its messages are unsettled again."""
        self._batch.abort()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None and self._batch.is_open:
            await self.commit()
        else:
            await self.abort()
