"""The messages that the clients receive."""

from typing import TYPE_CHECKING, Unpack

from ._loop import finish
from ._native import Received
from ._options import Body, SendOptions

if TYPE_CHECKING:
    from ._native import _Settled


class BaseDelivery(Received):
    __slots__ = ()

    @property
    def text(self) -> str:
        """The body, decoded as UTF-8."""
        return self.body.decode()

    @property
    def destination(self) -> str:
        """The queue or topic that it was sent to."""
        return self.header("destination") or ""

    @property
    def id(self) -> str:
        """The broker's `message-id`."""
        return self.header("message-id") or ""

    def __repr__(self) -> str:
        # The body and the other headers may be secrets.
        return f"<{type(self).__name__} {self.id!r} from {self.destination!r}>"


class Delivery(BaseDelivery):
    """A message that a `Client` has received. Until it is settled, from any thread, it stays with the broker."""

    __slots__ = ()

    def ack(self) -> "_Settled":
        """Tells the broker that the message is dealt with, and returns once that is queued.

        After a reconnect it returns "expired", and a queue delivers the message again.
        """
        return self._ack()

    def ack_confirmed(self) -> None:
        """Acks, and waits for the broker's confirmation. If this returns, the message does not come again."""
        self._ack_confirmed().wait()

    def nack(self) -> "_Settled":
        """Asks the broker to deliver the message again. It raises `UnsupportedError` where it would be dropped."""
        return self._nack()

    def discard(self) -> "_Settled":
        """Tells the broker to drop the message, or to move it to its dead-letter queue."""
        return self._discard()

    def reply(self, body: Body, **options: Unpack[SendOptions]) -> None:
        """Answers a request: it sends to the message's `reply-to`, with its `correlation-id`. It does not ack."""
        self._reply(body, options).wait()


class AsyncDelivery(BaseDelivery):
    """A message that an `AsyncClient` has received. Until it is settled, from any task, it stays with the broker."""

    __slots__ = ()

    async def ack(self) -> "_Settled":
        """Tells the broker that the message is dealt with, as `Delivery.ack` does."""
        return self._ack()

    async def ack_confirmed(self) -> None:
        """Acks, and waits for the broker's confirmation. If this returns, the message does not come again."""
        await finish(self._ack_confirmed())

    async def nack(self) -> "_Settled":
        """Asks the broker to deliver the message again, as `Delivery.nack` does."""
        return self._nack()

    async def discard(self) -> "_Settled":
        """Tells the broker to drop the message, or to move it to its dead-letter queue."""
        return self._discard()

    async def reply(self, body: Body, **options: Unpack[SendOptions]) -> None:
        """Answers a request, as `Delivery.reply` does. It does not ack."""
        await finish(self._reply(body, options))
