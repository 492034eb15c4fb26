"""Brokers, scripted servers and child processes for the clients' tests."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
import unittest
from contextlib import suppress

from stomp_proto import AsyncClient, Client
from stomp_proto.testing import Broker

IS_LONG = os.environ.get("STOMP_LONG") == "1"
PATIENCE = 30
QUEUE = "/queue/jobs"
QUICKLY = {"reconnect_delay": (0.01, 0.05)}

logging.getLogger("stomp_proto").addHandler(logging.NullHandler())


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("the condition did not come true")
        time.sleep(0.005)


def numbers(count):
    return [str(number) for number in range(count)]


def drain(client, destination, count):
    """Takes so many messages, and returns once the broker has their acks."""
    with client.subscribe(destination) as consumer:
        messages = [acked(consumer.receive(PATIENCE)) for _ in range(count)]
    return messages


def acked(message):
    message.ack()
    return message


def texts(messages):
    return [message.text for message in messages]


def unused_url(test):
    """Its port is bound and does not listen, so nothing else can answer there."""
    bound = test.enterContext(socket.socket())
    bound.bind(("127.0.0.1", 0))
    return f"tcp://127.0.0.1:{bound.getsockname()[1]}"


def python(program, *arguments):
    """The command that runs a program in a new interpreter."""
    return [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]


def run_python(program, *arguments, timeout=PATIENCE):
    return subprocess.run(python(program, *arguments), capture_output=True, text=True, timeout=timeout, check=False)


class WithBroker(unittest.TestCase):
    def setUp(self):
        self.broker = self.enterContext(Broker())
        self.client = self.enterContext(Client(self.broker.url, timeout=PATIENCE, **QUICKLY))

    def assert_silent_success(self, process, output=""):
        self.assertEqual((process.returncode, process.stderr, process.stdout), (0, "", output))


class WithAsyncClient(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        # Debug mode makes each task and future many times slower.
        asyncio.get_running_loop().set_debug(False)
        self.broker = self.enterContext(Broker())
        self.client = await self.enterAsyncContext(AsyncClient(self.broker.url, timeout=PATIENCE, **QUICKLY))


class Listener:
    """Runs `_serve` on a thread for each connection, until the test ends."""

    def __init__(self, test):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.sockets = [self.listener]
        threading.Thread(target=self._accept, daemon=True).start()
        test.addCleanup(self.close)

    def close(self):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self.sockets.append(self.listener.accept()[0])
                threading.Thread(target=self._serve, args=self.sockets[-1:], daemon=True).start()


class SlowLink(Listener):
    """Leads to a broker, and takes so little at a time that a client's output waits in the client."""

    def __init__(self, test, broker):
        super().__init__(test)
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 15)
        self.port = broker.port

    def _serve(self, near):
        self.sockets.append(far := socket.create_connection(("127.0.0.1", self.port)))
        threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
        self._copy(near, far)

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 14):
                target.sendall(data)
                time.sleep(0.004)
            target.shutdown(socket.SHUT_WR)


class Server(Listener):
    """Answers each frame with what `answer(command, headers)` returns, and records frames and heart-beats."""

    CONNECTED = b"CONNECTED\nversion:1.2\nheart-beat:0,100\n\n\0"

    def __init__(self, test, answer=lambda command, headers: b"", connected=CONNECTED):
        self.answer, self.connected, self.frames, self.beats = answer, connected, [], []
        super().__init__(test)

    def commands(self):
        return [command for command, _ in self.frames]

    def _serve(self, peer):
        pending = b""
        with suppress(OSError):
            while data := peer.recv(1 << 16):
                if not data.strip(b"\n"):
                    self.beats.append(time.monotonic())
                *frames, pending = (pending + data).split(b"\0")
                for frame in frames:
                    command, *lines = frame.lstrip(b"\n").split(b"\n\n")[0].decode().split("\n")
                    headers = dict(line.split(":", 1) for line in lines)
                    self.frames.append((command, headers))
                    peer.sendall(self.connected if command in ("CONNECT", "STOMP") else self.answer(command, headers))


def receipt(command, headers):
    return f"RECEIPT\nreceipt-id:{headers['receipt']}\n\n\0".encode() if "receipt" in headers else b""
