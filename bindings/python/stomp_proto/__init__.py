"""A STOMP client: `Client` for threads and scripts, and `AsyncClient` for asyncio.

`stomp_proto.testing` has a broker for tests. `Connection` is the protocol without I/O, which `stomp_proto.aio` drives.
"""

from . import errors, events
from ._async_client import AsyncClient, AsyncClientTransaction, AsyncConsumer
from ._base import ClientStats, Status
from ._client import Client, ClientTransaction, Consumer
from ._delivery import AsyncDelivery, Delivery
from ._native import AckToken, Connection, Frame, Message, Stats, Subscription, Transaction
from ._options import Attempt, ClientOptions, RequestOptions, SendOptions, SubscribeOptions, WorkerOptions
from ._worker import AsyncWorker, Worker

__all__ = [
    "AckToken",
    "AsyncClient",
    "AsyncClientTransaction",
    "AsyncConsumer",
    "AsyncDelivery",
    "AsyncWorker",
    "Attempt",
    "Client",
    "ClientOptions",
    "ClientStats",
    "ClientTransaction",
    "Connection",
    "Consumer",
    "Delivery",
    "Frame",
    "Message",
    "RequestOptions",
    "SendOptions",
    "Stats",
    "Status",
    "SubscribeOptions",
    "Subscription",
    "Transaction",
    "Worker",
    "WorkerOptions",
    "errors",
    "events",
]
