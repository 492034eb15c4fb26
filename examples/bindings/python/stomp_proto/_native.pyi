from collections.abc import Iterable, Mapping
from typing import Literal, Self, TypeAlias, TypedDict, Unpack, final

from typing_extensions import disjoint_base

from .events import Event

__all__ = ["AckToken", "Connection", "Frame", "Message", "Subscription", "Transaction"]

_AckMode: TypeAlias = Literal["auto", "client", "client-individual"]
_Settled: TypeAlias = Literal["queued", "not-needed", "expired"]
_Headers: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]

class _Settings(TypedDict, total=False):
    credentials: tuple[str, str]
    host: str | None
    headers: _Headers
    versions: Iterable[Literal["1.0", "1.1", "1.2"]]
    limits: tuple[int, int]
    heart_beat: tuple[int, int]
    reconnect_delay: tuple[int, int]
    double_backslashes: bool
    one_frame_per_buffer: bool
    handshake_timeout: int
    receipt_timeout: int
    close_timeout: int
    error_window: int
    stable_after: int
    tick_within: int
    overdue_after: int
    idle_after: int
    bodies_in_pieces_above: int
    read_mark: int
    output_mark: int
    max_joined: int
    missed_beats: int
    remembered: int
    max_reconnects: int
    seed: int

class _Options(TypedDict, total=False):
    headers: _Headers | None
    receipt: int | None

class _AckOptions(_Options, total=False):
    transaction: Transaction | None

class _SendOptions(_AckOptions, total=False):
    forward: Frame | None
    without_content_length: bool

@final
class Subscription: ...

@final
class Transaction: ...

@final
class AckToken: ...

@disjoint_base
class Frame:
    """A received frame. Header bytes that are not UTF-8 are kept as by `surrogateescape`."""

    @property
    def command(self) -> str: ...
    @property
    def body(self) -> bytes:
        """A new copy at each access."""
    def header(self, name: str) -> str | None:
        """The first header of that name."""
    def headers(self) -> list[tuple[str, str]]:
        """Every header in wire order, repeats included."""

@final
class Message(Frame):
    """It keeps its read buffer alive. To hold on to it, store its `compact()` copy or its `token`."""

    @property
    def destination(self) -> str: ...
    @property
    def id(self) -> str: ...
    @property
    def subscription(self) -> Subscription | None: ...
    @property
    def token(self) -> AckToken: ...
    def compact(self) -> Message: ...

@final
class Connection:
    """A client with CONNECT queued. Times are milliseconds. A refused call raises a `StompError`."""

    def __new__(cls, *, small_device: bool = False, **settings: Unpack[_Settings]) -> Self: ...
    def receive_bytes(self, data: bytes | bytearray) -> None: ...
    def receive_eof(self) -> None:
        """Reports that the transport has ended, or that a dial or a write has failed."""
    def tick(self, now: int) -> None:
        """Records the time, from a monotonic clock with any origin."""
    def poll_event(self) -> Event | None: ...
    def poll_transmit(self) -> bytes | None:
        """The next buffer to write. Take one only when the last is written."""
    @property
    def next_deadline(self) -> int | None:
        """When to tick and poll events at the latest."""
    @property
    def wants_read(self) -> bool: ...
    @property
    def can_send(self) -> bool:
        """Whether the session is open and has room for a send."""
    @property
    def is_finished(self) -> bool:
        """Whether `Closed` was polled and no output remains."""
    def send(self, destination: str, body: bytes | bytearray | str, **options: Unpack[_SendOptions]) -> None:
        """Queues a message. Only a receipt tells that it arrived."""
    def subscribe(self, destination: str, mode: _AckMode, **options: Unpack[_Options]) -> Subscription:
        """Subscribes, now or once connected, and again after each `reconnect`."""
    def subscribe_as(self, id: str, destination: str, mode: _AckMode, **options: Unpack[_Options]) -> Subscription:
        """`subscribe` under an id of the caller's, as durable subscriptions need."""
    def unsubscribe(self, subscription: Subscription, **options: Unpack[_Options]) -> None: ...
    def unsubscribe_id(self, id: str, **options: Unpack[_Options]) -> None:
        """Unsubscribes by id, also one that was never used here."""
    def ack(self, message: Message | AckToken, **options: Unpack[_AckOptions]) -> _Settled: ...
    def nack(self, message: Message | AckToken, **options: Unpack[_AckOptions]) -> _Settled: ...
    def begin(self, **options: Unpack[_Options]) -> Transaction: ...
    def commit(self, transaction: Transaction, /, **options: Unpack[_Options]) -> None: ...
    def abort(self, transaction: Transaction, /, **options: Unpack[_Options]) -> None: ...
    def set_credentials(self, login: str, passcode: str) -> None:
        """Changes them for every CONNECT that has not left yet."""
    def disconnect(self) -> None:
        """Begins a graceful close. Keep driving until the connection is finished."""
    def reconnect(self) -> int | None:
        """Readies it for a new transport, and returns the delay before dialling. None means stop."""
    def close(self) -> None:
        """Closes at once, from any state, and drops the queued output."""
