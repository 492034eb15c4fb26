"""Runs the firmware under QEMU, plays the other end of its queues, and checks what it reports."""

import random
import select
import socket
import subprocess
import sys

from bridge import Bridge

MAX_FLASH = 56 * 1024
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

    def send(self, body: bytes, padding: int = 0) -> None:
        self.write(f"SEND\ndestination:/queue/to-device\nreceipt:sent\npadding:{'x' * padding}", body)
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


def converse(firmware: str, port: int, download: bytes) -> tuple[list[str], bool, bool]:
    """The firmware's lines, whether its first session outlasted the idle time, and whether it left its queue empty."""
    peer, bridge = Peer(port), Bridge(port)
    peer.write("SUBSCRIBE\nid:0\ndestination:/queue/from-device")
    command = ["qemu-system-arm", "-M", "mps2-an386", "-nic", "none", "-display", "none", "-monitor", "none"]
    command += ["-semihosting-config", "enable=on,target=native", "-kernel", firmware]
    command += ["-serial", f"tcp:127.0.0.1:{bridge.port},nodelay=on"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as qemu:
        try:
            peer.expect(b"ready\0\n")
            # A second session would have reported in again.
            was_idle_link_up = not select.select([peer.socket], [], [], IDLE_SECONDS)[0] and bridge.dials == 1
            bridge.cut()
            peer.send(b"hello")
            peer.expect(b"ready")
            peer.send(b"its head is over the limit", padding=2000)
            peer.send(download)
            peer.send(b"stop")
            lines = qemu.communicate(timeout=240)[0].splitlines()
        finally:
            qemu.kill()
    peer.send(b"the last")
    peer.write("SUBSCRIBE\nid:1\ndestination:/queue/to-device")
    return lines, was_idle_link_up, peer.expect(b"the last").count(b"MESSAGE\n") == 1


def main(firmware: str, port: int) -> bool:
    download = random.Random(1).randbytes(1 << 20)
    checksum = 0
    for byte in download:
        checksum = (checksum * 31 + byte) % 2**32
    lines, was_idle_link_up, is_queue_empty = converse(firmware, port, download)
    print(*lines, sep="\n")

    text, data = subprocess.check_output(["size", firmware], text=True).splitlines()[1].split()[:2]
    flash = int(text) + int(data)
    heap = next((int(line.split()[-1]) for line in lines if line.startswith("heap peak")), sys.maxsize)
    checks = {
        "sends with a receipt": "sent: ready" in lines,
        f"keeps up heart-beats for {IDLE_SECONDS} s": was_idle_link_up,
        "reconnects after a cut, and receives what was sent meanwhile": lines[1:2] == ["closed: heart-beat-timeout"]
        and f"message: {5:010}" in lines,
        "discards an unreadable message": lines.count("discarded an unreadable message") == 1,
        "receives 1 MiB in pieces": {f"download: {len(download):010}", f"checksum: {checksum:010}"} <= set(lines),
        "settles every message": is_queue_empty,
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
