"""Sends numbered 4 KiB messages to a queue as guest, and checks and acks each one as it comes back.

usage: echo.py HOST PORT QUEUE COUNT
"""

import asyncio
import sys

from stomp_proto import Connection, Message
from stomp_proto.aio import Driver
from stomp_proto.events import Closed, Error, Event, SubscriptionEnded, Unreadable


class EchoError(Exception):
    pass


def body(number: int) -> bytes:
    return number.to_bytes(4) * 1024


async def echo(host: str, port: int, queue: str, count: int) -> None:
    connection = Connection(credentials=("guest", "guest"))
    connection.subscribe(queue, "client-individual")
    sent = acked = 0

    def on_room() -> None:
        nonlocal sent
        while sent < count and connection.can_send:
            connection.send(queue, body(sent))
            sent += 1

    def on_event(event: Event) -> None:
        nonlocal acked
        match event:
            case Message():
                if event.header("redelivered") == "true" or event.body != body(acked):
                    raise EchoError("a message is not the one that was sent")
                connection.ack(event)
                acked += 1
                if acked == count:
                    connection.disconnect()
            case Error() | Unreadable() | SubscriptionEnded() | Closed(is_graceful=False):
                raise EchoError(event.description)

    await Driver(connection, on_event, on_room).run(host, port)
    print(f"{sent} sent, {acked} acked")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    try:
        asyncio.run(echo(sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4])))
    except EchoError as error:
        sys.exit(f"error: {error}")
