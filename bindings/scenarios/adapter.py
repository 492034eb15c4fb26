"""What the replayer needs of a binding."""

from dataclasses import dataclass
from typing import Any, Protocol


class RefusedError(Exception):
    """A refused call. Its text is "CODE: MESSAGE"."""


@dataclass
class Event:
    """Any event. `kind` is as the transcript spells it, and the other fields are those that it has."""

    kind: str
    frame: str = ""
    message: Any = None
    subscription: Any = None
    code: str = ""
    description: str = ""
    tag: int = 0
    heart_beat: tuple[int, int] = (0, 0)
    data: bytes = b""
    is_last: bool = False
    is_graceful: bool = False
    frame_cut_short: bool = False
    output_unsent: bool = False
    ends_session: bool = False


@dataclass
class State:
    next_deadline: int | None
    wants_read: bool
    can_send: bool
    is_finished: bool


class Adapter(Protocol):
    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        """Calls the method of that name in the Rust API. Handles are as the adapter gave them.

        An enum comes back as its code, and `stats` as an object with the counters as attributes.
        """

    def poll_event(self) -> Event | None: ...

    def poll_transmit(self) -> bytes | None: ...

    def state(self) -> State: ...
