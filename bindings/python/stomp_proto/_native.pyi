from collections.abc import Callable, Iterable, Mapping
from types import EllipsisType
from typing import Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, final

from typing_extensions import disjoint_base

from ._options import Attempt, Body
from .errors import StompError
from .events import Event, Unreadable

__all__ = [
    "AckToken",
    "Batch",
    "Bell",
    "Call",
    "Connection",
    "Connector",
    "Frame",
    "Inbox",
    "Message",
    "Question",
    "Questions",
    "Received",
    "Session",
    "Stats",
    "StatusWatch",
    "Subscription",
    "TestBroker",
    "Transaction",
    "WorkerRun",
    "after_fork",
    "begin_exit",
    "flush_all",
    "take_records",
    "trace_frames",
    "wait_for_records",
]

_AckMode: TypeAlias = Literal["auto", "client", "client-individual"]
_Settled: TypeAlias = Literal["queued", "not-needed", "expired"]
_Broker: TypeAlias = Literal["rabbitmq", "activemq", "artemis", "vertx", "spring", "stomp-broker", "plain"]
_State: TypeAlias = Literal[
    "dialling", "connecting", "open", "draining", "disconnecting", "closing", "closed", "stopped"
]
_Headers: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]

class _Login(TypedDict, total=False):
    credentials: tuple[str, str]
    client_id: str
    host: str | None
    headers: _Headers

class _Settings(_Login, total=False):
    broker: _Broker
    versions: Iterable[Literal["1.0", "1.1", "1.2"]]
    limits: tuple[int, int]
    heart_beat: tuple[int, int]
    reconnect_delay: tuple[int, int]
    double_backslashes: bool
    spring_relay: bool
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
    attempts_per_round: int
    max_refusals: int
    seed: int

class _Options(TypedDict, total=False):
    headers: _Headers | None
    receipt: int | None

class _SubscribeOptions(_Options, total=False):
    prefetch: int | None
    durable: str | None
    selector: str | None

class _AckOptions(_Options, total=False):
    transaction: Transaction | None

class _SendOptions(_AckOptions, total=False):
    forward: Frame | None
    without_content_length: bool
    ttl: tuple[int, int] | None
    """The time to live, and the time since 1970 at which it starts."""

@final
class Subscription: ...

@final
class Transaction: ...

@final
class AckToken: ...

@final
class Stats:
    """What a connection has read and written over all its transports. Heart-beats count only as bytes."""

    @property
    def frames_received(self) -> int: ...
    @property
    def frames_sent(self) -> int: ...
    @property
    def bytes_received(self) -> int: ...
    @property
    def bytes_sent(self) -> int: ...

@disjoint_base
class Frame:
    """Header bytes that are not UTF-8 are kept as by `surrogateescape`. The `repr` leaves secrets out."""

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
    def receive_progress(self) -> None:
        """Reports bytes that the transport cannot hand over yet. They count as a sign of life."""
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
    @property
    def state(self) -> _State: ...
    @property
    def broker(self) -> _Broker | None:
        """The kind of broker that this session is with, or None outside a session."""
    @property
    def stats(self) -> Stats: ...
    @property
    def queued_output(self) -> int:
        """How many bytes of frames wait for `poll_transmit`."""
    def subscription_state(self, subscription: Subscription) -> Literal["pending", "accepted", "unverified", "ended"]:
        """No event tells that a subscription was accepted, so look after polling events."""
    def observe_frames(self, observer: Callable[[Literal["received", "sent"], Frame], object]) -> None:
        """Has `observer` called with each frame. Set it before the first `poll_transmit`.

        It cannot use the connection, and what it raises goes to `sys.unraisablehook`.
        """
    def send(self, destination: str, body: bytes | bytearray | str, **options: Unpack[_SendOptions]) -> None:
        """Queues a message. Only a receipt tells that it arrived."""
    def subscribe(self, destination: str, mode: _AckMode, **options: Unpack[_SubscribeOptions]) -> Subscription:
        """Subscribes, now or once connected, and again after each `reconnect`."""
    def subscribe_as(
        self, id: str, destination: str, mode: _AckMode, **options: Unpack[_SubscribeOptions]
    ) -> Subscription:
        """`subscribe` under an id of the caller's."""
    def unsubscribe(self, subscription: Subscription, **options: Unpack[_Options]) -> None: ...
    def unsubscribe_id(self, id: str, **options: Unpack[_Options]) -> None:
        """Unsubscribes by id, also one that was never used here."""
    def remove_durable(self, topic: str, name: str, **options: Unpack[_Options]) -> None:
        """Removes a durable subscription with its backlog. A receipt is confirmed too if there was none."""
    def flush(self, tag: int) -> None:
        """Asks for a receipt with this tag, which shows that the broker has read all that was queued before."""
    def ack(self, message: Message | Unreadable | AckToken, **options: Unpack[_AckOptions]) -> _Settled: ...
    def nack(self, message: Message | Unreadable | AckToken, **options: Unpack[_AckOptions]) -> _Settled:
        """Asks the broker to deliver the message again."""
    def discard(self, message: Message | Unreadable | AckToken, **options: Unpack[_AckOptions]) -> _Settled:
        """Has the broker drop the message, or dead-letter it if it is set up to."""
    def begin(self, **options: Unpack[_Options]) -> Transaction: ...
    def commit(self, transaction: Transaction, /, **options: Unpack[_Options]) -> None: ...
    def abort(self, transaction: Transaction, /, **options: Unpack[_Options]) -> None: ...
    def set_credentials(self, login: str, passcode: str) -> None:
        """Changes them for every CONNECT that has not left yet."""
    def set_host(self, host: str | None) -> None:
        """Changes the virtual host likewise. None leaves the header out."""
    def set_header(self, name: str, value: str | None) -> None:
        """Replaces or adds a header of CONNECT likewise. None removes it."""
    def reset_login(self, **settings: Unpack[_Login]) -> None:
        """Replaces the credentials, the host and the headers together. One left out goes back to its default."""
    def set_one_frame_per_buffer(self, on: bool) -> None:
        """Changes that setting for every attempt whose CONNECT has not left yet."""
    def disconnect(self) -> None:
        """Begins a graceful close. Keep driving until the connection is finished."""
    def reconnect(self) -> int | None:
        """After `Closed`, readies it for a new transport and returns the delay before dialling. None means stop."""
    def close(self) -> None:
        """Closes at once, from any state, and drops the queued output."""

# The rest is private to the package: it is what `Client`, `AsyncClient` and `testing.Broker` stand on.

_T_co = TypeVar("_T_co", covariant=True)
_Keywords: TypeAlias = Mapping[str, object]
_Status: TypeAlias = tuple[Literal["connecting", "connected", "reconnecting", "closed"], str | None, StompError | None]

def after_fork() -> list[int]: ...
def begin_exit() -> Call[object]: ...
def flush_all() -> Call[object]: ...
def take_records() -> list[tuple[str, int, str]]: ...
def trace_frames(is_wanted: bool) -> None: ...
def wait_for_records() -> Call[object]: ...

@final
class Bell:
    def __new__(cls) -> Self: ...
    def fileno(self) -> int: ...
    def take_keys(self) -> list[int]: ...

@final
class Call(Generic[_T_co]):
    def begin(self) -> None: ...
    def wait(self) -> _T_co: ...
    def wait_in_background(self) -> _T_co: ...
    def poll(self, bell: Bell, key: int) -> _T_co | EllipsisType: ...
    def cancel(self) -> None: ...

@final
class Questions(Generic[_T_co]):
    def next(self) -> Call[tuple[_T_co, Question] | None]: ...

@final
class Question:
    def succeed(self, attempt: Attempt | None = None) -> None: ...
    def fail(self, why: str) -> None: ...

@final
class Connector:
    def __new__(cls, urls: list[str], settings: _Keywords, options: _Keywords) -> Self: ...
    def ask_before_connect(self) -> Questions[str]: ...
    def connect(self, is_lazy: bool) -> Call[Session]: ...

@final
class Session:
    def send(self, destination: str, content: Body, options: _Keywords) -> Call[object]: ...
    def send_many(self, destination: str, contents: list[Body], options: _Keywords) -> Call[object]: ...
    def request(self, destination: str, content: Body, options: _Keywords) -> Call[Received]: ...
    def subscribe(self, destination: str, options: _Keywords) -> Call[Inbox]: ...
    def begin(self) -> Call[Batch]: ...
    def remove_durable(self, topic: str, name: str) -> Call[object]: ...
    def flush(self) -> Call[object]: ...
    def shutdown(self) -> Call[object]: ...
    def reconnect(self) -> None: ...
    @property
    def is_inherited(self) -> bool: ...
    def status(self) -> _Status: ...
    def watch_status(self) -> StatusWatch: ...
    def broker(self) -> _Broker | None: ...
    def server_headers(self) -> dict[str, str] | None: ...
    def stats(self) -> dict[str, int]: ...

@final
class StatusWatch:
    def next(self) -> Call[_Status]: ...

@final
class Inbox:
    def take(self) -> Received | None: ...
    def next(self) -> Call[Received | None]: ...
    def receive(self, patience: float | None) -> Call[Received | None]: ...
    def unsubscribe(self) -> Call[object]: ...
    def worker(self, options: _Keywords) -> WorkerRun: ...

@disjoint_base
class Received:
    def __new__(cls, received: Received) -> Self: ...
    @property
    def body(self) -> bytes:
        """The body, as bytes."""
    @property
    def headers(self) -> dict[str, str]:
        """The headers. Of a name that is repeated it has the first value, as STOMP says."""
    def header(self, name: str) -> str | None:
        """One header or `None`, without the cost of reading them all."""
    @property
    def is_expired(self) -> bool:
        """Whether it is too late to settle the message, because its connection or subscription has ended."""
    def _ack(self) -> _Settled: ...
    def _nack(self) -> _Settled: ...
    def _discard(self) -> _Settled: ...
    def _ack_confirmed(self) -> Call[object]: ...
    def _reply(self, content: Body, options: _Keywords) -> Call[object]: ...

@final
class Batch:
    def send(self, destination: str, content: Body, options: _Keywords) -> Call[object]: ...
    def ack(self, message: Received) -> None: ...
    def nack(self, message: Received) -> None: ...
    def discard(self, message: Received) -> None: ...
    def commit(self) -> Call[object]: ...
    def abort(self) -> None: ...
    @property
    def is_open(self) -> bool: ...

@final
class WorkerRun:
    def start(self) -> tuple[Call[object], Questions[Received]]: ...
    def stop(self) -> None: ...
    def abort(self) -> None: ...

@final
class TestBroker:
    def __new__(cls, port: int, credentials: tuple[str, str] | None) -> Self: ...
    @property
    def port(self) -> int: ...
    def depth(self, destination: str) -> int: ...
    def unacked(self, destination: str) -> int: ...
    def subscribers(self, destination: str) -> int: ...
    def purge(self, destination: str) -> int: ...
    def connections(self) -> int: ...
    def cut_all(self) -> None: ...
    def close(self) -> Call[object]: ...
