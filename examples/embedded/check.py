"""Runs the firmware under QEMU, plays the other end of its queues, and checks what it reports."""

import random
import socket
import subprocess
import sys
import time

MAX_FLASH = 32 * 1024
MAX_HEAP = 8 * 1024
# RabbitMQ drops a client that is silent for three intervals of 2 s, and the firmware does the same.
IDLE_SECONDS = 8


class Peer:
    """Just enough of a client to stand on the other side of the broker."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.write("CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest")
        self.expect(b"CONNECTED")

    def write(self, head: str, body: bytes = b"") -> None:
        self.socket.sendall(f"{head}\ncontent-length:{len(body)}\n\n".encode() + body + b"\0")

    def send(self, body: bytes) -> None:
        self.write("SEND\ndestination:/queue/to-device\nreceipt:sent", body)
        self.expect(b"receipt-id:sent")

    def expect(self, text: bytes) -> bytes:
        """Reads until `text` has come, and returns all that was read."""
        received = b""
        while text not in received:
            part = self.socket.recv(1 << 16)
            if not part:
                raise ConnectionError(f"the broker closed before {text!r}: {received!r}")
            received += part
        return received


def converse(firmware: str, port: int, download: bytes) -> tuple[list[str], bool]:
    """The firmware's lines, and whether it left its queue empty."""
    peer = Peer(port)
    peer.write("SUBSCRIBE\nid:0\ndestination:/queue/from-device")
    command = ["qemu-system-arm", "-M", "mps2-an386", "-nic", "none", "-display", "none", "-monitor", "none"]
    command += ["-semihosting-config", "enable=on,target=native", "-kernel", firmware]
    command += ["-serial", f"tcp:127.0.0.1:{port},nodelay=on"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as qemu:
        try:
            peer.expect(b"ready")
            time.sleep(IDLE_SECONDS)
            for body in (b"hello", download, b"stop"):
                peer.send(body)
            lines = qemu.communicate(timeout=240)[0].splitlines()
        finally:
            qemu.kill()
    peer.send(b"the last")
    peer.write("SUBSCRIBE\nid:1\ndestination:/queue/to-device")
    return lines, peer.expect(b"the last").count(b"MESSAGE\n") == 1


def main(firmware: str, port: int) -> bool:
    download = random.Random(1).randbytes(1 << 20)
    checksum = 0
    for byte in download:
        checksum = (checksum * 31 + byte) % 2**32
    lines, is_queue_empty = converse(firmware, port, download)
    print(*lines, sep="\n")

    text, data = subprocess.check_output(["size", firmware], text=True).splitlines()[1].split()[:2]
    flash = int(text) + int(data)
    heap = next((int(line.split()[-1]) for line in lines if line.startswith("heap peak")), sys.maxsize)
    checks = {
        "sends with a receipt": "sent: ready" in lines,
        f"keeps up heart-beats for {IDLE_SECONDS} s, then receives": f"message: {5:010}" in lines,
        "receives 1 MiB in pieces": {f"download: {len(download):010}", f"checksum: {checksum:010}"} <= set(lines),
        "acks every message": is_queue_empty,
        "closes gracefully": "closed: disconnected" in lines,
        f"flash: {flash} bytes of {MAX_FLASH}": flash <= MAX_FLASH,
        f"heap: {heap} bytes of {MAX_HEAP}": heap <= MAX_HEAP,
    }
    for name, holds in checks.items():
        print("ok    " if holds else "FAILED", name)
    passed = sum(checks.values())
    print(f"{passed} passed, {len(checks) - passed} failed")
    return passed == len(checks)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1], int(sys.argv[2])) else 1)
