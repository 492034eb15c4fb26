"""Times the Python clients against stomp.py and stompman, in CPU time of this process for each message.

usage: clients.py [ROUNDS]

The broker runs in another process. The two sides of a row alternate, and the broker's queue checks each round.
"""

import asyncio
import multiprocessing
import statistics
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import stomp  # type: ignore[import-untyped]
import stompman
from stomp_proto import AsyncClient, Client
from stomp_proto.testing import Broker

QUEUE = "/queue/speed"
HEADERS = {"trace-id": "0123456789abcdef"}
PREFETCH = 100
TASKS = 64
PATIENCE = 120


@dataclass
class Round:
    port: int
    body: bytes
    count: int
    seconds: float = 0
    bytes_read: int = 0

    @property
    def url(self) -> str:
        return f"tcp://127.0.0.1:{self.port}"

    @contextmanager
    def timed(self) -> Iterator[None]:
        """The time of every thread counts, the I/O thread's too."""
        start = time.process_time()
        yield
        self.seconds = time.process_time() - start


def consume(round: Round) -> None:
    with Client(round.url) as client, round.timed():
        total, left = 0, round.count
        for message in client.subscribe(QUEUE, prefetch=PREFETCH):
            total += len(message.body) + len(message.headers["trace-id"])
            message.ack()
            if not (left := left - 1):
                break
        round.bytes_read = total


def send_many(round: Round) -> None:
    with Client(round.url) as client, round.timed():
        client.send_many(QUEUE, [round.body] * round.count, headers=HEADERS)


def send_each(round: Round) -> None:
    with Client(round.url) as client, round.timed():
        for _ in range(round.count):
            client.send(QUEUE, round.body, headers=HEADERS)


@contextmanager
def stomp_py(round: Round, **callbacks: Callable[[Any], object]) -> Iterator[Any]:
    connection, listener = (
        stomp.Connection12([("127.0.0.1", round.port)], auto_decode=False),
        stomp.ConnectionListener(),
    )
    vars(listener).update(callbacks)
    connection.set_listener("", listener)
    connection.connect(wait=True)
    with round.timed():
        yield connection
    connection.disconnect(receipt="end")


def stomp_py_consume(round: Round) -> None:
    done, left = threading.Event(), round.count

    def on_message(frame: Any) -> None:
        nonlocal left
        round.bytes_read += len(frame.body) + len(frame.headers["trace-id"])
        connection.ack(frame.headers["ack"])
        if not (left := left - 1):
            done.set()

    with stomp_py(round, on_message=on_message) as connection:
        connection.subscribe(QUEUE, id="1", ack="client-individual", headers={"prefetch-count": PREFETCH})
        done.wait(PATIENCE)


def stomp_py_send_many(round: Round) -> None:
    done, last = threading.Event(), str(round.count - 1)

    def on_receipt(frame: Any) -> None:
        if frame.headers["receipt-id"] == last:
            done.set()

    with stomp_py(round, on_receipt=on_receipt) as connection:
        for number in range(round.count):
            connection.send(QUEUE, round.body, headers=HEADERS, receipt=str(number))
        done.wait(PATIENCE)


def stomp_py_send_each(round: Round) -> None:
    confirmed = threading.Event()
    with stomp_py(round, on_receipt=lambda _: confirmed.set()) as connection:
        for number in range(round.count):
            confirmed.clear()
            connection.send(QUEUE, round.body, headers=HEADERS, receipt=str(number))
            confirmed.wait(PATIENCE)


async def async_consume(round: Round) -> None:
    async with AsyncClient(round.url) as client:
        with round.timed():
            total, left = 0, round.count
            async for message in await client.subscribe(QUEUE, prefetch=PREFETCH):
                total += len(message.body) + len(message.headers["trace-id"])
                await message.ack()
                if not (left := left - 1):
                    break
            round.bytes_read = total


async def send_in_tasks(round: Round, tasks: int, send: Callable[[], Awaitable[None]]) -> None:
    async def send_share() -> None:
        for _ in range(round.count // tasks):
            await send()

    with round.timed():
        await asyncio.gather(*(send_share() for _ in range(tasks)))


async def async_send(round: Round, tasks: int) -> None:
    async with AsyncClient(round.url) as client:
        await send_in_tasks(round, tasks, lambda: client.send(QUEUE, round.body, headers=HEADERS))


def stompman_client(round: Round) -> stompman.Client:
    return stompman.Client([stompman.ConnectionParameters("127.0.0.1", round.port, "guest", "guest")])


async def stompman_consume(round: Round) -> None:
    done, left = asyncio.Event(), round.count

    async def on_message(frame: Any) -> None:
        nonlocal left
        round.bytes_read += len(frame.body) + len(frame.headers["trace-id"])
        await frame.ack()
        if not (left := left - 1):
            done.set()

    async with stompman_client(round) as client:
        with round.timed():
            headers = {"prefetch-count": str(PREFETCH)}
            subscription = await client.subscribe_with_manual_ack(QUEUE, on_message, headers=headers)
            await asyncio.wait_for(done.wait(), PATIENCE)
        await subscription.unsubscribe()


async def stompman_send(round: Round, tasks: int) -> None:
    async with stompman_client(round) as client:
        await send_in_tasks(
            round, tasks, lambda: client.send(round.body, QUEUE, headers=HEADERS, receipt_timeout=PATIENCE)
        )


def serve(pipe: Connection) -> None:
    """Empties the queue whenever it is asked to, and says how many messages it had."""
    with Broker() as broker:
        pipe.send(broker.port)
        while pipe.recv():
            deadline = time.monotonic() + PATIENCE
            while broker.connections() and time.monotonic() < deadline:
                time.sleep(0.005)
            pipe.send(broker.purge(QUEUE))


def measure(pipe: Connection, round: Round, work: Callable[[Round], Any], is_consumer: bool) -> float:
    if is_consumer:
        send_many(round)
    if coroutine := work(round):
        asyncio.run(coroutine)
    pipe.send(True)
    size = len(round.body) + len(HEADERS["trace-id"])
    if (pipe.recv(), round.bytes_read) != ((0, round.count * size) if is_consumer else (round.count, 0)):
        sys.exit("a round did not move every message")
    return round.seconds / round.count * 1e6


ROWS: list[tuple[str, int, int, Callable[[Round], Any], Callable[[Round], Any]]] = [
    ("Client: consume and ack", 64, 20_000, consume, stomp_py_consume),
    ("Client: consume and ack", 4096, 10_000, consume, stomp_py_consume),
    ("Client: send_many", 64, 20_000, send_many, stomp_py_send_many),
    ("Client: one send at a time", 64, 3_000, send_each, stomp_py_send_each),
    ("AsyncClient: consume and ack", 64, 20_000, async_consume, stompman_consume),
    ("AsyncClient: 64 tasks send", 64, 12_800, lambda it: async_send(it, TASKS), lambda it: stompman_send(it, TASKS)),
    ("AsyncClient: one send at a time", 64, 3_000, lambda it: async_send(it, 1), lambda it: stompman_send(it, 1)),
]


def main(rounds: str = "7") -> None:
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    context.Process(target=serve, args=(far_end,), daemon=True).start()
    port = pipe.recv()
    for name, size, count, *sides in ROWS:
        times = [
            [measure(pipe, Round(port, b"x" * size, count), side, "consume" in name) for side in sides]
            for _ in range(int(rounds))
        ]
        ours, peer = map(statistics.median, zip(*times, strict=True))
        ratios = sorted(theirs / own for own, theirs in times)
        spread = f"{statistics.median(ratios):.1f} times ({ratios[0]:.1f} to {ratios[-1]:.1f})"
        print(f"{name:32} {size:>4} B  {ours:5.1f} µs, the peer {peer:5.1f} µs: {spread}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
