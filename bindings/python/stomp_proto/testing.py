"""A broker inside the process, so that tests need nothing installed."""

import time
from typing import Self

from . import _native, _process

__all__ = ["Broker"]


class Broker:
    """An in-memory broker on the loopback interface, with `/queue/NAME` and `/topic/NAME`. It needs no GIL to run.

    It takes a free port unless `port` names one, and lets anyone in unless it has `credentials`.
    """

    def __init__(self, *, port: int = 0, credentials: tuple[str, str] | None = None) -> None:
        _process.prepare()
        self._broker = _native.TestBroker(port, credentials)

    @property
    def port(self) -> int:
        """The port that it listens on."""
        return self._broker.port

    @property
    def url(self) -> str:
        """The URL for a client, without a login."""
        return f"tcp://127.0.0.1:{self.port}"

    def depth(self, destination: str) -> int:
        """How many of a destination's messages have not been consumed: those that wait, and the unacked ones."""
        return self._broker.depth(destination)

    def unacked(self, destination: str) -> int:
        """How many of a destination's messages were delivered and may yet come back."""
        return self._broker.unacked(destination)

    def subscribers(self, destination: str) -> int:
        """How many subscriptions a destination has."""
        return self._broker.subscribers(destination)

    def connections(self) -> int:
        """How many connections are open."""
        return self._broker.connections()

    def purge(self, destination: str) -> int:
        """Drops a destination's waiting messages, and says how many."""
        return self._broker.purge(destination)

    def cut_all(self) -> None:
        """Cuts every connection, as a network fault would."""
        self._broker.cut_all()

    def wait_until_empty(self, destination: str, timeout: float = 10) -> None:
        """Blocks until a destination's messages are all consumed, or raises `TimeoutError`.

        On an event loop, call it through `asyncio.to_thread`.
        """
        deadline = time.monotonic() + timeout
        while depth := self.depth(destination):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{destination} still has {depth} messages, {self.unacked(destination)} unacked")
            time.sleep(0.002)

    def close(self) -> None:
        """Stops listening, and cuts every connection."""
        self._broker.close().wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
