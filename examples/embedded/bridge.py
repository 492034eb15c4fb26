"""Stands in for the serial-to-TCP bridge between a device's UART and its broker."""

import socket
from contextlib import suppress
from threading import Thread


class Bridge:
    """Takes one device at `port`, and dials the broker whenever the device writes and no link is up."""

    def __init__(self, broker_port: int) -> None:
        self._broker_address = ("127.0.0.1", broker_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._link: socket.socket | None = None
        self.port: int = self._listener.getsockname()[1]
        self.dials = 0
        Thread(target=self._carry_from_device, daemon=True).start()

    def cut(self) -> None:
        """Ends the link to the broker. As on a real serial line, the device is not told."""
        if link := self._link:
            link.shutdown(socket.SHUT_RDWR)

    def _carry_from_device(self) -> None:
        with self._listener.accept()[0] as device, suppress(ConnectionResetError):
            while data := device.recv(1 << 16):
                with suppress(OSError):
                    (self._link or self._dial(device)).sendall(data)

    def _dial(self, device: socket.socket) -> socket.socket:
        link = self._link = socket.create_connection(self._broker_address)
        self.dials += 1
        Thread(target=self._carry_to_device, args=(link, device), daemon=True).start()
        return link

    def _carry_to_device(self, link: socket.socket, device: socket.socket) -> None:
        with link, suppress(OSError):
            while data := link.recv(1 << 16):
                device.sendall(data)
        self._link = None
