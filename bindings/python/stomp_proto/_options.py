"""The keyword arguments that both clients share. Times are seconds, and `None` stands for the default."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from ._native import Received

Body: TypeAlias = str | bytes | bytearray | memoryview
Headers: TypeAlias = Mapping[str, str | int | bool] | Iterable[tuple[str, str | int | bool]]
FileName: TypeAlias = str | PathLike[str]


@dataclass(slots=True)
class Attempt:
    """One attempt to connect. What `before_connect` sets on it holds for this attempt alone."""

    address: str
    """The URL whose turn it is, as `scheme://host:port`."""
    credentials: tuple[str, str] | None = field(default=None, repr=False)
    url: str | None = field(default=None, repr=False)
    """A URL with the same transport to dial in its place, as for a token in the query."""
    virtual_host: str | None = field(default=None, repr=False)
    connect_headers: dict[str, str] = field(default_factory=dict, repr=False)
    http_headers: dict[str, str] = field(default_factory=dict, repr=False)


BeforeConnect: TypeAlias = Callable[[Attempt], Awaitable[None] | None]


class ClientOptions(TypedDict, total=False):
    """The keyword arguments of `Client` and `AsyncClient`."""

    credentials: tuple[str, str] | None
    """The login and the passcode, for each URL that has none of its own."""
    client_id: str | None
    """The name by which the broker knows this client. A durable subscription needs it."""
    virtual_host: str | None
    """It is `/` by default."""
    heart_beat: tuple[float, float] | None
    """The intervals for sending and for receiving, 10 s each by default. 0 is never."""
    reconnect_delay: tuple[float, float] | None
    """The first and the longest delay between rounds of attempts, 0.5 s and 30 s by default."""
    max_reconnects: int | None
    """The attempts in a row after which the client gives up. By default it never does."""
    connect_headers: Mapping[str, str] | None
    """More headers for CONNECT."""
    http_headers: Headers | None
    """Headers for the WebSocket handshake."""
    before_connect: BeforeConnect | None
    """Runs before each attempt, to set a fresh token on it. For an `AsyncClient` it may be `async`."""
    lazy: bool | None
    """Connects in the background, for a service that must start while its broker is down."""
    timeout: float | None
    """How long a call may take, an outage included. It is 60 s by default."""
    shutdown_timeout: float | None
    """How long closing may take. It is 10 s by default."""
    max_unconfirmed: int | None
    """How many sends may be in flight: 1,024 by default, and 128 over WebSocket."""
    ca_file: FileName | None
    """PEM certificates to trust in place of the system's."""
    cert_file: FileName | None
    """The client's PEM certificate chain."""
    key_file: FileName | None
    """Its key, unless that is in `cert_file`."""
    key_passphrase: str | bytes | None
    server_name: str | None
    """The name that the server's certificate must have, in place of the URL's host."""
    settings: Mapping[str, object] | None
    """Any other setting of `Connection`, by its name and in its units."""


class _MessageOptions(TypedDict, total=False):
    headers: Headers | None
    text: bool | None
    """Makes a JMS text message on ActiveMQ and Artemis, by leaving `content-length` out."""
    ttl: float | None
    """The time after which the broker drops the message if it has not delivered it."""
    forward: Received | None
    """A received message whose headers are passed on, except those of its delivery."""
    timeout: float | None
    """A firm limit for this call, in place of the client's."""


class SendOptions(_MessageOptions, total=False):
    """The keyword arguments of `send`, `send_many` and `reply`."""

    confirm: bool | None
    """With `False` the call waits only for room, and the message is lost if the connection fails under it."""
    retry: int | None
    """How often to send again if the outcome is unknown, which may duplicate and reorder the message."""


class RequestOptions(_MessageOptions, total=False):
    """The keyword arguments of `request`."""

    allow_uncorrelated: bool | None
    """Also takes a reply without `correlation-id`, which could be that of any other request of this client."""


class SubscribeOptions(TypedDict, total=False):
    """The keyword arguments of `subscribe`."""

    ack: Literal["client-individual", "client", "auto"] | None
    """When a message counts as consumed. By default each needs an ack of its own."""
    prefetch: int | None
    """How many unacked messages the broker may send: 100 by default, and any number on an ActiveMQ topic."""
    durable: str | None
    """The name under which the broker keeps a topic's messages while this client is away."""
    selector: str | None
    """A JMS selector, such as `region = 'eu'`."""
    headers: Headers | None
    id: str | None
    """An id of the caller's for the subscription."""
    buffer_limit: int | None
    """How many bytes of unread messages it may hold."""
    discard_unreadable: bool | None
    """Discards a message that is too large or damaged. By default it is logged and left with the broker."""
    timeout: float | None
    """How long to wait for the broker to accept."""


class WorkerOptions(TypedDict, total=False):
    """The keyword arguments of `worker`."""

    concurrency: int | None
    """How many handlers run at once. It is 1 by default."""
    order_by: str | Callable[[Any], Hashable] | None
    """A header's name, or a function of the message. Messages with the same key run one at a time, in order."""
    attempts: int | None
    """How often a message is tried before it goes to the dead-letter queue. It is 5 by default."""
    retry_delay: tuple[float, float] | None
    """The wait after the first failure, which doubles up to the second number. They are 1 s and 60 s by default."""
    dead_letter: str | None
    """The queue for messages whose last attempt has failed. It is `/queue/NAME.failed` by default."""
