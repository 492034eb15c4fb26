"""The asyncio driver, against small servers on loopback."""

import asyncio
import socket
import ssl
import subprocess
import tempfile
import unittest
from collections.abc import Awaitable, Callable

from stomp_proto import Connection, Message
from stomp_proto.aio import Driver
from stomp_proto.events import Closed, Connected, Event

CONNECTED = b"CONNECTED\nversion:1.2\n\n\0"
MESSAGE = b"MESSAGE\n\n" + b"x" * 4096 + b"\0"
Script = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


async def converse(driver: Driver, script: Script) -> None:
    """Runs the driver against a server that reads CONNECT and then follows the script."""
    writers: list[asyncio.StreamWriter] = []

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers.append(writer)
        await reader.readuntil(b"\0")
        await script(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        try:
            await asyncio.wait_for(driver.run(*server.sockets[0].getsockname()), 60)
        finally:
            writers[0].transport.abort()


def saying(output: bytes) -> Script:
    async def script(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(output)

    return script


def self_signed() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key -out certificate"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        context.load_cert_chain(f"{folder}/certificate", f"{folder}/key")
    return context


class Dialling(unittest.IsolatedAsyncioTestCase):
    async def failure(self, host: str, port: int, context: ssl.SSLContext | None = None) -> Closed:
        events: list[Event] = []
        await asyncio.wait_for(Driver(Connection(), events.append).run(host, port, context), 60)
        [closed] = events
        assert isinstance(closed, Closed)
        self.assertEqual(closed.code, "eof-in-handshake")
        return closed

    async def test_a_refused_dial_says_so(self) -> None:
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            closed = await self.failure(*unheard.getsockname())
        self.assertRegex(closed.description, r"^cannot connect to 127.0.0.1:\d+: ConnectionRefusedError")
        self.assertIsInstance(closed.transport_error, ConnectionRefusedError)

    async def test_an_untrusted_certificate_says_so(self) -> None:
        async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=self_signed()) as server:
            closed = await self.failure("127.0.0.1", server.sockets[0].getsockname()[1], ssl.create_default_context())
        self.assertIn("certificate verify failed", closed.description)
        self.assertIsInstance(closed.transport_error, ssl.SSLCertVerificationError)


class Driving(unittest.IsolatedAsyncioTestCase):
    async def test_it_reads_while_the_peer_does_not(self) -> None:
        connection, count = Connection(), 4000
        received: list[Event] = []

        def on_event(event: Event) -> None:
            received.append(event)
            if isinstance(event, Connected):
                connection.send("/q", bytes(32 << 20))
            elif len(received) == count + 1:
                connection.close()

        await converse(Driver(connection, on_event), saying(CONNECTED + MESSAGE * count))
        self.assertEqual(sum(isinstance(event, Message) for event in received), count)

    async def test_an_async_handler_takes_one_event_at_a_time_up_to_the_close(self) -> None:
        log: list[str] = []

        async def on_event(event: Event) -> None:
            log.append(type(event).__name__)
            await asyncio.sleep(0.01)
            log.append("done")

        async def script(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.write(CONNECTED + MESSAGE * 2)
            writer.write_eof()

        await converse(Driver(Connection(), on_event), script)
        self.assertEqual(log, ["Connected", "done", "Message", "done", "Message", "done", "Closed", "done"])

    async def test_behind_a_slow_handler_heart_beats_go_on_and_reading_stops(self) -> None:
        connection, count, has_beaten = Connection(heart_beat=(100, 0)), 2000, asyncio.Event()
        bytes_read: list[int] = []

        async def on_event(event: Event) -> None:
            await has_beaten.wait()
            bytes_read.append(connection.stats.bytes_received)

        async def script(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.write(b"CONNECTED\nversion:1.2\nheart-beat:0,100\n\n\0" + MESSAGE * count)
            await reader.readuntil(b"\n" * 5)
            has_beaten.set()
            writer.write_eof()

        await converse(Driver(connection, on_event), script)
        self.assertEqual(len(bytes_read), count + 2)
        self.assertLess(bytes_read[0], 1 << 20)

    async def test_what_an_async_handler_raises_ends_the_run(self) -> None:
        async def on_event(_: Event) -> None:
            await asyncio.sleep(0)
            raise LookupError

        with self.assertRaises(LookupError):
            await converse(Driver(Connection(), on_event), saying(CONNECTED))

    async def test_an_async_on_room_is_called_again_only_after_it_sent(self) -> None:
        connection, calls = Connection(heart_beat=(0, 0)), 0

        async def on_room() -> None:
            nonlocal calls
            calls += 1
            await asyncio.sleep(0)
            if calls <= 3:
                connection.send("/q", str(calls))

        async def script(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            writer.write(CONNECTED)
            await reader.readuntil(b"\n\n3\0")
            await asyncio.sleep(0.3)
            writer.write_eof()

        await converse(Driver(connection, lambda _: None, on_room), script)
        self.assertIn(calls, range(4, 20))


if __name__ == "__main__":
    unittest.main()
