"""How a conversation is written down. docs/scenarios.md defines it."""

import json
import re
from typing import Any

_VISIBLE = {"\n": "↵", "\r": "␍", "\0": "␀"}


def show_text(text: str) -> str:
    return re.sub(r"[^ -~]", lambda match: _VISIBLE.get(match[0], f"‹{ord(match[0]):02x}›"), text)


def show_bytes(data: bytes) -> str:
    return show_text(data.decode("latin-1"))


def show_value(value: Any) -> str:
    match value:
        case str():
            return show_text(value)
        case list():
            return " ".join(map(show_value, value))
        case dict():
            return " ".join(f"{key}=({show_value(value[key])})" for key in sorted(value))
    return json.dumps(value)


def show_frame(headers: list[tuple[bytes, bytes]], body: bytes) -> str:
    return "".join(f"[{show_bytes(name)}={show_bytes(value)}]" for name, value in headers) + f' "{show_bytes(body)}"'


class Transcript:
    def __init__(self) -> None:
        self.now = 0
        self.lines: list[str] = []

    def line(self, mark: str, text: str) -> None:
        self.lines.append(f"{self.now:>6} ms  {mark}  {text}".rstrip())

    def buffer(self, mark: str, data: bytes) -> None:
        for number, part in enumerate(re.findall(rb"[^\0]*\0|[^\0]+", data)):
            if number and part == b"\n":
                self.lines[-1] += "↵"
            else:
                self.line(" " if number else mark, show_bytes(part))
