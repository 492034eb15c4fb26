"""Puts a body that is not UTF-8 in a queue over TCP, or checks that it is the first one there.

usage: binary_body.py put|take PORT QUEUE
"""

import asyncio
import sys

from stomp_proto import Connection, Message
from stomp_proto.aio import Driver
from stomp_proto.events import Connected, Event, Receipt

BODY = bytes(range(256))


async def main(action: str, port: int, queue: str) -> bool:
    connection = Connection(credentials=("guest", "guest"))
    results: list[bool] = []

    def on_event(event: Event) -> None:
        match event:
            case Connected() if action == "put":
                connection.send(queue, BODY, receipt=0)
            case Connected():
                connection.subscribe(queue, "client-individual", prefetch=1)
            case Receipt() | Message():
                results.append(event.body == BODY if isinstance(event, Message) else event.code == "confirmed")
                connection.disconnect()

    await Driver(connection, on_event).run("127.0.0.1", port)
    return results == [True]


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
