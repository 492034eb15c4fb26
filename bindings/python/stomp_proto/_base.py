"""What the two clients have in common, since it never waits."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from . import _native, _process
from ._options import Body
from .errors import StompError

_BUFFERS = (bytearray, memoryview)


@dataclass(frozen=True, slots=True)
class Status:
    """Whether a client has a connection."""

    state: Literal["connecting", "connected", "reconnecting", "closed"]
    address: str | None
    """Where it is connected to, as `scheme://host:port`."""
    error: StompError | None
    """Why it is reconnecting."""


@dataclass(frozen=True, slots=True)
class ClientStats:
    """A client's counters, which go on across reconnects. Heart-beats count only as bytes."""

    frames_sent: int
    frames_received: int
    bytes_sent: int
    bytes_received: int
    reconnects: int
    messages: int
    """Messages that were handed to the application or to a worker."""
    acks: int
    """Acks that were queued outside a transaction."""
    failures: int
    """Attempts of a worker's handler that have failed."""
    dead_letters: int
    open_confirmations: int
    """Frames that wait for the broker's confirmation now."""
    open_calls: int


class BaseClient:
    _session: _native.Session

    @property
    def status(self) -> Status:
        """Whether there is a connection now."""
        return Status(*self._session.status())

    @property
    def stats(self) -> ClientStats:
        """The counters, for metrics."""
        return ClientStats(**self._session.stats())

    @property
    def broker(self) -> str | None:
        """The kind of broker, such as `rabbitmq`, `activemq` or `artemis`, once a session has told."""
        return self._session.broker()

    @property
    def server_headers(self) -> dict[str, str] | None:
        """The headers of the broker's CONNECTED frame, while there is a session."""
        return self._session.server_headers()

    def reconnect(self) -> None:
        """Drops the connection, so that the client dials again. To spare the duplicates, `flush` first."""
        self._session.reconnect()


def list_of(bodies: Iterable[Body]) -> list[Body]:
    if isinstance(bodies, Body):
        raise TypeError("send_many takes several bodies: use send for one")
    if type(bodies) in (list, tuple):
        return list(bodies)
    # An iterator may fill the same buffer again for its next body.
    return [bytes(body) if isinstance(body, _BUFFERS) else body for body in bodies]


def describe(error: BaseException) -> str:
    """The class and the text of an exception, whose `__str__` may itself fail."""
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # noqa: BLE001 - the class still tells something
        return type(error).__name__


@contextmanager
def cleaning_up(after: BaseException | None) -> Iterator[None]:
    """Keeps a failure to close from hiding the exception that has ended a `with` block."""
    try:
        yield
    except StompError as error:
        if after is None:
            raise
        logging.getLogger("stomp_proto").warning("closing has failed: %s", error)
    finally:
        _process.forward_records()
