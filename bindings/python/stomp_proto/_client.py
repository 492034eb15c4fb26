"""The client for threads and scripts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self, Unpack

from . import _native
from ._base import BaseClient, Status, cleaning_up, list_of
from ._connect import connect
from ._delivery import Delivery
from ._options import Body, ClientOptions, RequestOptions, SendOptions, SubscribeOptions, WorkerOptions
from ._worker import Worker, check_ack_mode


class Client(BaseClient):
    """A connection to a broker, which mends itself. Any number of threads can share it.

    `url` is one such as `tcp://guest:guest@localhost:61613`, `tls://host` or `ws://host:15674/ws`, or several to fail
    over between. It tries each once, and raises the cause if none can be used. After that it reconnects by itself.
    `ClientOptions` has the keyword arguments.
    """

    def __init__(self, url: str | Iterable[str], **options: Unpack[ClientOptions]) -> None:
        self._session = connect(url, options, None).wait()

    def send(self, destination: str, body: Body, **options: Unpack[SendOptions]) -> None:
        """Sends a message, and returns once the broker has confirmed it. A `str` is sent as UTF-8.

        After `UnknownOutcomeError` it may have arrived, and after any other `StompError` it has not.
        """
        self._session.send(destination, body, options).wait()

    def send_many(self, destination: str, bodies: Iterable[Body], **options: Unpack[SendOptions]) -> None:
        """Sends messages in order with many in flight, and returns once all are confirmed.

        It reads `bodies` to its end first. If it fails, the error's `unconfirmed` has the indices to send again.
        """
        self._session.send_many(destination, list_of(bodies), options).wait()

    def request(self, destination: str, body: Body, **options: Unpack[RequestOptions]) -> Delivery:
        """Sends a message and returns the reply to it, which needs no ack. The other end calls `Delivery.reply`."""
        return Delivery(self._session.request(destination, body, options).wait())

    def subscribe(self, destination: str, **options: Unpack[SubscribeOptions]) -> "Consumer":
        """Subscribes, and raises if the broker refuses. The subscription outlives reconnects."""
        return Consumer(self._session.subscribe(destination, options).wait(), options.get("ack"))

    def remove_durable(self, topic: str, name: str) -> None:
        """Removes a durable subscription with its backlog, if there is one."""
        self._session.remove_durable(topic, name).wait()

    def begin(self) -> "ClientTransaction":
        """Starts a transaction. As a context manager it commits at the end, and aborts on an exception."""
        return ClientTransaction(self._session.begin().wait())

    def flush(self) -> None:
        """Waits until the broker has read all that was queued before, acks and unconfirmed sends included."""
        self._session.flush().wait()

    def statuses(self) -> Iterator[Status]:
        """The status now, and then the latest one whenever it has changed, until the client is closed."""
        watch, status = self._session.watch_status(), None
        while status is None or status.state != "closed":
            status = Status(*watch.next().wait())
            yield status

    def close(self) -> None:
        """Writes what is queued and disconnects. It raises if the last acks or unconfirmed sends may be lost."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self._session.is_inherited:
            with cleaning_up(after=error):
                self._session.shutdown().wait()


class Consumer:
    """The messages of one subscription. Iterate over it, from any number of threads.

    The iteration ends when it or its client is closed, and raises in every other case. If it is dropped, it
    unsubscribes once the messages that it has handed out are settled.
    """

    def __init__(self, inbox: _native.Inbox, ack: str | None) -> None:
        self._inbox, self._ack = inbox, ack

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delivery:
        received = self._inbox.take() or self._inbox.next().wait()
        if received is None:
            raise StopIteration
        return Delivery(received)

    def receive(self, timeout: float | None = None) -> Delivery | None:
        """The next message, or `None` if none comes within `timeout` seconds. After the end it raises `EndedError`."""
        received = self._inbox.take() or self._inbox.receive(timeout).wait()
        return None if received is None else Delivery(received)

    def worker(self, handler: Callable[[Delivery], object], **options: Unpack[WorkerOptions]) -> Worker:
        """Hands this subscription to a worker, which calls `handler` for each message once it runs."""
        check_ack_mode(self._ack)
        return Worker(self._inbox, handler, options)

    def close(self) -> None:
        """Unsubscribes, and waits until the broker has confirmed that. Messages that are unsettled expire.

        If a worker has the subscription, this stops it as its `stop` does, without waiting.
        """
        self._inbox.unsubscribe().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with cleaning_up(after=error):
            self.close()


class ClientTransaction:
    """Sends and acks that take effect together, at the commit. It ends with its connection."""

    def __init__(self, batch: _native.Batch) -> None:
        self._batch = batch

    def send(self, destination: str, body: Body, **options: Unpack[SendOptions]) -> None:
        """Adds a message, and returns once it is queued. Only the commit confirms it."""
        self._batch.send(destination, body, options).wait()

    def ack(self, message: Delivery) -> None:
        """Adds an ack. If the message has expired this raises, and so does the commit."""
        self._batch.ack(message)

    def nack(self, message: Delivery) -> None:
        """Adds a nack."""
        self._batch.nack(message)

    def discard(self, message: Delivery) -> None:
        """Adds a discard."""
        self._batch.discard(message)

    def commit(self) -> None:
        """Applies the transaction, and returns once the broker has confirmed all of it."""
        self._batch.commit().wait()

    def abort(self) -> None:
        """Rolls the transaction back. Its messages are unsettled again."""
        self._batch.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None and self._batch.is_open:
            self.commit()
        else:
            self.abort()
