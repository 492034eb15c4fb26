"""What `poll_event` returns. A `code` is a stable name, and a `frame` beside it is the ERROR behind it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._native import AckToken, Frame, Message, Subscription


@dataclass(frozen=True, slots=True)
class Connected:
    """The session is agreed. `heart_beat` has the intervals for sending and receiving; zero is none."""

    version: Literal["1.0", "1.1", "1.2"]
    heart_beat: tuple[int, int]
    frame: Frame
    broker: Literal["rabbitmq", "activemq", "artemis", "vertx", "spring", "stomp-broker", "plain"]


@dataclass(frozen=True, slots=True)
class MessageHead:
    """A message whose body follows in chunks. Only with the setting `bodies_in_pieces_above`."""

    message: Message


@dataclass(frozen=True, slots=True)
class Chunk:
    """The next part of a body. If `Closed` comes before the last, the message was cut short."""

    data: bytes
    is_last: bool


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A message that cannot be delivered. Pass it to `discard`, or the broker will send it again.

    `head` has the headers that could be read. After `MessageHead`, it is about that message.
    With `ends_session`, the place of the next frame is unknown, and `Closed` follows.
    """

    description: str
    head: Frame
    token: AckToken
    subscription: Subscription | None
    ends_session: bool


@dataclass(frozen=True, slots=True)
class Receipt:
    """What became of a command. Exactly one comes for each that asked for a receipt."""

    tag: int
    code: Literal[
        "confirmed", "rejected", "timed-out", "closed", "aborted", "subscription-ended", "never-sent", "after-error"
    ]
    description: str
    frame: Frame | None


@dataclass(frozen=True, slots=True)
class Error:
    """The server sent ERROR. Brokers usually stay open."""

    description: str
    frame: Frame


@dataclass(frozen=True, slots=True)
class SubscriptionEnded:
    """A subscription has ended without `unsubscribe`, and will not be replayed."""

    subscription: Subscription
    code: Literal["error", "unwritable", "unsupported", "removed"]
    description: str
    frame: Frame | None


@dataclass(frozen=True, slots=True)
class Closed:
    """This attempt is over. It comes once, after every whole message and every receipt.

    A driver sets `transport_error` to the exception that failed the dial or ended the transport.
    """

    code: str
    description: str
    frame: Frame | None
    is_graceful: bool
    frame_cut_short: bool
    output_unsent: bool
    transport_error: Exception | None = None


@dataclass(frozen=True, slots=True)
class Other:
    """An event that is newer than this binding."""

    description: str


Event: TypeAlias = (
    Connected | Message | MessageHead | Chunk | Unreadable | Receipt | Error | SubscriptionEnded | Closed | Other
)
