"""Usage: python stomp_py.py HOST:PORT VERSION"""

import logging
import queue
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import stomp
from stomp.utils import Frame

ADDRESS, VERSION = sys.argv[1:]
CONNECTIONS = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}
TIMEOUT = 10


class Skipped(Exception):
    """The client or its version cannot do this."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"expected {wanted!r}, found {found!r}")


class Client(stomp.ConnectionListener):
    def __init__(self, **settings: object) -> None:
        host, port = ADDRESS.split(":")
        self.frames: queue.Queue[Frame] = queue.Queue()
        self.stomp = CONNECTIONS[VERSION]([(host, int(port))], **settings)
        self.stomp.set_listener("test", self)
        self.stomp.connect()
        self.connected = self.next("CONNECTED")

    def on_frame(self, frame: Frame) -> None:
        self.frames.put(frame)

    on_connected = on_message = on_receipt = on_error = on_frame

    def next(self, command: str) -> Frame:
        try:
            frame = self.frames.get(timeout=TIMEOUT)
        except queue.Empty:
            raise AssertionError(f"no {command} came") from None
        expect((frame.cmd, frame.headers.get("message")), (command, None))
        return frame

    def subscribe(self, destination: str, ack: str = "auto") -> "Client":
        self.stomp.subscribe(destination, id="s", ack=ack)
        return self

    def receive(self, body: str | bytes) -> Frame:
        message = self.next("MESSAGE")
        expect(message.body, body)
        return message

    def ack(self, message: Frame) -> None:
        names = {"1.0": ["message-id"], "1.1": ["message-id", "subscription"], "1.2": ["ack"]}
        self.stomp.ack(*(message.headers[name] for name in names[VERSION]))

    def disconnect(self) -> None:
        self.stomp.disconnect(receipt="bye")
        expect(self.next("RECEIPT").headers["receipt-id"], "bye")


def round_trip(client: Client, destination: str, body: str | bytes, headers: dict[str, str] | None = None) -> Frame:
    client.subscribe(destination).stomp.send(destination, body, headers=headers)
    message = client.receive(body)
    client.disconnect()
    return message


def connect(_destination: str) -> None:
    client = Client()
    expect(client.connected.headers["version"], VERSION)
    client.disconnect()


def subscribe(destination: str) -> None:
    headers = round_trip(Client(), destination, "hello").headers
    expect((headers["destination"], headers["subscription"]), (destination, "s"))


def text(destination: str) -> None:
    round_trip(Client(), destination, "héllo, wörld ✓\nsecond line")


def binary(destination: str) -> None:
    # By default it decodes every body as text.
    round_trip(Client(auto_decode=False), destination, bytes(range(256)))


def escaped_headers(destination: str) -> None:
    if VERSION == "1.0":
        raise Skipped("STOMP 1.0 has no escapes")
    value = "colon: backslash\\ newline\n end" + ("\r return" if VERSION == "1.2" else "")
    # It escapes values only, so the name is plain.
    expect(round_trip(Client(), destination, "hello", {"note": value}).headers.get("note"), value)


def ack(destination: str) -> None:
    first = Client().subscribe(destination, "client")
    first.stomp.send(destination, "acked")
    first.stomp.send(destination, "unacked")
    acked = first.receive("acked")
    first.receive("unacked")
    first.ack(acked)
    first.disconnect()
    # Order is kept, so the acked one would come first.
    second = Client().subscribe(destination)
    expect(second.receive("unacked").headers["redelivered"], "true")
    second.disconnect()


def commit(destination: str) -> None:
    client = Client().subscribe(destination)
    transaction = client.stomp.begin()
    client.stomp.send(destination, "inside", transaction=transaction)
    client.stomp.send(destination, "outside")
    client.receive("outside")
    client.stomp.commit(transaction)
    client.receive("inside")
    client.disconnect()


def abort(destination: str) -> None:
    client = Client()
    transaction = client.stomp.begin()
    client.stomp.send(destination, "inside", transaction=transaction)
    client.stomp.abort(transaction)
    round_trip(client, destination, "after")


def heart_beats(destination: str) -> None:
    if VERSION == "1.0":
        raise Skipped("STOMP 1.0 has no heart-beats")
    client = Client(heartbeats=(1000, 1000))
    expect(client.connected.headers["heart-beat"], "1000,1000")
    # Either end gives up after three intervals at most.
    time.sleep(4.5)
    round_trip(client, destination, "still here")


def disconnect(destination: str) -> None:
    first = Client()
    first.stomp.send(destination, "last words")
    first.disconnect()
    second = Client().subscribe(destination)
    second.receive("last words")
    second.disconnect()


def run(case: Callable[[str], None]) -> str:
    try:
        case(f"/queue/stomp.py-{VERSION}-{case.__name__}")
    except Skipped as reason:
        return f"skipped: {reason}"
    except Exception as error:  # noqa: BLE001 - whatever goes wrong belongs in the case's row
        return f"FAILED: {error!r}"
    return "ok"


def main() -> int:
    # Its warnings would come between the rows.
    logging.getLogger("stomp.py").setLevel(logging.CRITICAL)
    cases = [connect, subscribe, text, binary, escaped_headers, ack, commit, abort, heart_beats, disconnect]
    with ThreadPoolExecutor(len(cases)) as pool:
        results = list(pool.map(run, cases))
    for case, result in zip(cases, results, strict=True):
        print(f"{'stomp.py-' + VERSION:<28} {case.__name__.replace('_', '-'):<28} {result}")
    return int(any(result.startswith("FAILED") for result in results))


if __name__ == "__main__":
    sys.exit(main())
