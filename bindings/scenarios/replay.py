"""Replays every client scenario through a binding, and compares with the Rust snapshots.

usage: replay.py python|c    (STOMP_LIBRARY is the path of the C library)
"""

import difflib
import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from adapter import Adapter, Event, RefusedError
from transcript import Transcript, show_bytes, show_value

ROOT = Path(__file__).resolve().parents[2]
Connect = Callable[[dict[str, Any]], Adapter]


def with_header_pairs(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(zip(value[::2], value[1::2], strict=True)) if key == "headers" else value
        for key, value in fields.items()
    }


class Run:
    def __init__(self, binding: Adapter, transcript: Transcript, byte_by_byte: bool) -> None:
        self.binding, self.transcript, self.byte_by_byte = binding, transcript, byte_by_byte
        self.held: set[str] = set()
        self.subscriptions: list[Any] = []
        self.transactions: list[Any] = []
        self.messages: list[Any] = []
        self.chunks = b""

    def step(self, step: list[Any]) -> None:
        binding, transcript = self.binding, self.transcript
        match step:
            case ["receive", text]:
                self.receive(text.encode("latin-1"))
            case ["eof"]:
                transcript.line("<", "EOF")
                binding.call("receive_eof")
            case ["tick", now]:
                self.tick(now)
                transcript.line(".", "tick")
            case ["run", end]:
                self.run_until(end)
            case ["hold" | "release" as name, what]:
                (self.held.add if name == "hold" else self.held.discard)(what)
                transcript.line(".", show_value(step))
            case ["transmit"]:
                self.transmit_one()
            case ["status"]:
                state = binding.state()
                status = f"deadline={state.next_deadline} wants_read={state.wants_read} finished={state.is_finished}"
                transcript.line("?", status.lower())
            case _:
                try:
                    result = self.call(*step)
                except RefusedError as error:
                    result = str(error)
                transcript.line("*", f"{show_value(step)} → {result}")
        self.poll()

    def call(self, name: str, *given: Any) -> str:
        arguments = list(given)
        options = with_header_pairs(arguments.pop()) if given and isinstance(given[-1], dict) else {}
        for key, known in ("transaction", self.transactions), ("forward", self.messages):
            if key in options:
                options[key] = known[options[key] - 1]
        if "ttl" in options:
            options["ttl"] = tuple(options["ttl"])
        match name:
            case "can_send":
                return show_value(self.binding.state().can_send)
            case "send":
                arguments[1] = arguments[1].encode("latin-1")
            case "ack" | "nack" | "discard":
                arguments[0] = self.messages[arguments[0] - 1]
            case "commit" | "abort":
                arguments[0] = self.transactions[arguments[0] - 1]
            case "unsubscribe" | "subscription_state":
                arguments[0] = self.subscriptions[arguments[0] - 1]
        result = self.binding.call(name, *arguments, **options)
        match name:
            case "subscribe" | "subscribe_as":
                self.subscriptions.append(result)
                return f"subscription {len(self.subscriptions)}"
            case "begin":
                self.transactions.append(result)
                return f"transaction {len(self.transactions)}"
            case "broker":
                return result or "none"
            case "stats":
                return f"{result.frames_received} {result.frames_sent} {result.bytes_received} {result.bytes_sent}"
            case "reconnect":
                return "none" if result is None else f"{result} ms"
        return result or "ok"

    def receive(self, data: bytes) -> None:
        self.transcript.buffer("<", data)
        if not self.byte_by_byte:
            self.binding.call("receive_bytes", data)
            return
        for byte in data:
            self.binding.call("receive_bytes", bytes([byte]))
            self.poll_events()

    def tick(self, now: int) -> None:
        self.transcript.now = now
        self.binding.call("tick", now)

    def run_until(self, end: int) -> None:
        now = self.transcript.now
        while True:
            self.tick(now)
            self.poll()
            if now >= end:
                return
            deadline = self.binding.state().next_deadline
            assert deadline is None or deadline > now, "the driver would spin"
            now = end if deadline is None else min(deadline, end)

    def poll(self) -> None:
        self.poll_events()
        while "output" not in self.held and self.transmit_one():
            pass

    def transmit_one(self) -> bool:
        if buffer := self.binding.poll_transmit():
            self.transcript.buffer(">", buffer)
        return bool(buffer)

    def poll_events(self) -> None:
        while "events" not in self.held and (event := self.binding.poll_event()):
            if line := self.show(event):
                self.transcript.line("!", line)

    def show(self, event: Event) -> str | None:
        subscription = "none" if event.subscription is None else self.subscriptions.index(event.subscription) + 1
        match event.kind:
            case "Connected":
                return f"Connected {event.code} heart-beat {event.heart_beat[0]},{event.heart_beat[1]} {event.frame}"
            case "Message" | "MessageHead":
                self.messages.append(event.message)
                return f"{event.kind} {len(self.messages)} of subscription {subscription} {event.frame}"
            case "Unreadable":
                self.chunks = b""
                self.messages.append(event.message)
                line = f"Unreadable {len(self.messages)} of subscription {subscription} {event.frame}"
                return f"{line} ends_session={show_value(event.ends_session)} ({event.description})"
            case "Chunk":
                body = self.chunks + event.data
                self.chunks = b"" if event.is_last else body
                return f'Chunks "{show_bytes(body)}"' if event.is_last else None
            case "Receipt":
                assert bool(event.frame) == (event.code in {"rejected", "after-error"})
                return f"Receipt {event.tag} {event.code} ({event.description})"
            case "Error":
                return f"Error {event.frame}"
            case "SubscriptionEnded":
                return f"SubscriptionEnded {subscription} ({event.description})"
            case "Closed":
                self.chunks = b""
                assert event.frame_cut_short == ("; a frame was cut short" in event.description)
                assert event.output_unsent == ("; some output was not sent" in event.description)
                return f"Closed {event.code} graceful={show_value(event.is_graceful)} ({event.description})"
        raise AssertionError(f"unknown event {event.kind}")


def replay(connect: Connect, scenario: dict[str, Any], byte_by_byte: bool) -> list[str]:
    transcript = Transcript()
    try:
        run = Run(connect(with_header_pairs({"seed": 0} | scenario.get("config", {}))), transcript, byte_by_byte)
    except RefusedError as error:
        transcript.line("*", f"new → {error}")
    else:
        for step in scenario["steps"]:
            run.step(step)
    return transcript.lines


def passes(connect: Connect, scenario: dict[str, Any]) -> bool:
    snapshot = (ROOT / f"snapshots/client/{scenario['name']}.snap").read_text("utf-8")
    expected = snapshot.split("\n---\n", 1)[1].rstrip()
    for byte_by_byte in False, True:
        actual = "\n".join(replay(connect, scenario, byte_by_byte))
        if actual != expected:
            label = "a byte at a time" if byte_by_byte else "as written"
            lines = expected.split("\n"), actual.split("\n")
            print(*difflib.unified_diff(*lines, scenario["name"], label, lineterm=""), sep="\n")
            return False
    return True


def main(binding: str) -> bool:
    connect = getattr(importlib.import_module(f"{binding}_adapter"), f"{binding.title()}Adapter")
    paths = sorted(ROOT.glob("tests/scenarios/client/*.json"))
    results = [passes(connect, scenario) for path in paths for scenario in json.loads(path.read_bytes())]
    print(f"{sum(results)} of {len(results)} scenarios match")
    return bool(results) and all(results)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
