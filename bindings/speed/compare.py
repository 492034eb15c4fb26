"""Times C against Rust and Python against stomp.py, and leaves the inputs for Node.

usage: compare.py C_LIBRARY RUST_LIBRARY INPUT_FOLDER

Each contender turns the same reads into messages, and sums the length and last byte of the body
and of two headers.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stomp.transport import BaseTransport  # type: ignore[import-untyped]
from stomp_proto import Connection, Message

READ_SIZE = 16 << 10
ROUNDS = 201
Contender = Callable[[bytes], int]


def make_input(body_size: int, count: int) -> tuple[bytes, int]:
    """A session with headers like RabbitMQ's, and the sum that it must give."""
    frames, total = ["CONNECTED\nversion:1.2\n\n\0"], 0
    for number in range(count):
        message_id, trace = f"T_s1@@session-Xq3vT0bKpZ8wYcN5mHdL2g@@{number}", f"{number * 2654435761:016x}"
        body = f"{number:x>{body_size}}"
        frames.append(
            f"MESSAGE\nsubscription:s1\ndestination:/queue/orders\nmessage-id:{message_id}\nredelivered:false\n"
            f"trace-id:{trace}\ncontent-type:text/plain\ncontent-length:{body_size}\n\n{body}\0\n"
        )
        total += sum(len(text) + ord(text[-1]) for text in (body, message_id, trace))
    return "".join(frames).encode(), total


def native(path: str) -> Contender:
    consume = ctypes.CDLL(path).consume
    consume.argtypes, consume.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t], ctypes.c_uint64
    return lambda data: int(consume(data, len(data), READ_SIZE))


def reads(data: bytes) -> list[bytes]:
    return [data[at : at + READ_SIZE] for at in range(0, len(data), READ_SIZE)]


def weigh(body: bytes, first: str | None, second: str | None) -> int:
    assert first and second
    return len(body) + body[-1] + len(first) + ord(first[-1]) + len(second) + ord(second[-1])


def binding(data: bytes) -> int:
    connection, total = Connection(), 0
    connection.subscribe("/queue/orders", "auto")
    connection.poll_transmit()
    for read in reads(data):
        connection.receive_bytes(read)
        while event := connection.poll_event():
            if isinstance(event, Message):
                total += weigh(event.body, event.header("message-id"), event.header("trace-id"))
    return total


def stomp_py(data: bytes) -> int:
    """Its own read path, without the socket, the thread, the listeners or decoding the body."""
    transport, pending, total = BaseTransport(auto_decode=False), reads(data)[::-1], 0

    def process_frame(frame: Any, _: bytes) -> None:
        nonlocal total
        if frame.cmd == "MESSAGE":
            total += weigh(frame.body, frame.headers["message-id"], frame.headers["trace-id"])

    transport.running, transport.receive, transport.process_frame = True, pending.pop, process_frame
    while pending:
        transport._BaseTransport__read_frames()
    return total


def compare(body_size: int, count: int, **contenders: Contender) -> None:
    data, expected = make_input(body_size, count)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(ROUNDS):
        for name in sorted(contenders, reverse=turn % 2 == 1):
            start = time.perf_counter_ns()
            total = contenders[name](data)
            times[name].append((time.perf_counter_ns() - start) / count)
            if total != expected:
                sys.exit(f"{name} gave {total}, not {expected}")
    (first, slow), (second, fast) = times.items()
    ratio = statistics.median(a / b for a, b in zip(slow, fast, strict=True))
    medians = f"{first} {statistics.median(slow):.0f} ns, {second} {statistics.median(fast):.0f} ns"
    print(f"{body_size:>4} B  {first} / {second} = {ratio:.2f}  ({medians} a message)")


def main(c_library: str, rust_library: str, folder: str) -> None:
    sizes = {64: 1000, 4096: 200}
    Path(folder).mkdir(exist_ok=True)
    for body_size, count in sizes.items():
        compare(body_size, count * 4, C=native(c_library), Rust=native(rust_library))
    for body_size, count in sizes.items():
        compare(body_size, count, **{"stomp.py": stomp_py, "Python": binding})
        data, expected = make_input(body_size, count)
        Path(folder, f"{body_size}.stomp").write_bytes(data)
        Path(folder, f"{body_size}.json").write_text(f'{{"count": {count}, "expected": {expected}}}')


if __name__ == "__main__":
    main(*sys.argv[1:])
