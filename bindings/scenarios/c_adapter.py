"""The C binding, for the replayer. It is called through the declarations of the committed header."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adapter import Event, RefusedError, State
from cffi import FFI
from transcript import show_frame

NEVER = 2**64 - 1
HEADER = (Path(__file__).parent.parent / "c/include/stomp.h").read_text()
ffi: Any = FFI()
ffi.cdef(re.sub(r"(?ms)^#ifdef __cplusplus.*?^#endif[^\n]*|^#[^\n]*", "", HEADER))
lib = ffi.dlopen(os.environ["STOMP_LIBRARY"])

RESULTS = {
    "subscribe": "StompSubscription",
    "subscribe_as": "StompSubscription",
    "begin": "StompTransaction",
    "ack": "StompSettled",
    "nack": "StompSettled",
    "discard": "StompSettled",
    "reconnect": "uint64_t",
    "connection_state": "StompConnectionState",
    "subscription_state": "StompSubscriptionState",
    "broker": "StompBytes",
    "stats": "StompStats",
}


@dataclass(frozen=True)
class Handle:
    """A copy of a handle's bytes, and of the frame if it stands for a message."""

    c_type: str
    data: bytes
    frame: Any = None

    @classmethod
    def of(cls, value: Any, frame: Any = None) -> "Handle":
        return cls(ffi.typeof(value).cname, bytes(ffi.buffer(ffi.addressof(value))), frame)


def enum_name(c_type: str, value: int) -> str:
    """STOMP_SETTLED_NOT_NEEDED is "not-needed"."""
    words = ffi.typeof(c_type).elements[value].lower().split("_")
    return "-".join(words[len(re.findall("[A-Z]", c_type)) :])


def check(status: int) -> None:
    if status != lib.STOMP_STATUS_OK:
        code, message = ffi.string(lib.stomp_last_error_code()).decode(), ffi.string(lib.stomp_last_error()).decode()
        assert enum_name("StompStatus", status) == code, f"{code} came with the status {status}"
        raise RefusedError(f"{code}: {message}")


def read(span: Any) -> bytes:
    return bytes(ffi.buffer(span.data, span.len))


def lift(c_type: str, value: Any) -> Any:
    """A call's result as the replayer takes it."""
    match c_type:
        case "uint64_t":
            return None if value == NEVER else value
        case "StompBytes":
            return read(value).decode() or None
        case "StompStats":
            return value
    return enum_name(c_type, value) if ffi.typeof(c_type).kind == "enum" else Handle.of(value)


def show(frame: Any, body: bytes) -> str:
    headers: list[tuple[bytes, bytes]] = []

    def visit(_: Any, name: Any, value: Any) -> None:
        headers.append((read(name), read(value)))

    check(lib.stomp_frame_headers(frame, ffi.callback("void(void *, StompBytes, StompBytes)", visit), ffi.NULL))
    return show_frame(headers, body)


def texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for item in value for text in texts(item)]
    return [] if value is None else [value if isinstance(value, str) else json.dumps(value)]


class CAdapter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.kept: list[Any] = []
        config, made = ffi.gc(lib.stomp_config_new(), lib.stomp_config_free), ffi.new("StompConnection **")
        for name, value in settings.items():
            values = [self.lower(text) for text in texts(value)]
            check(lib.stomp_config_set(config, self.lower(name), ffi.new("StompBytes[]", values), len(values)))
        check(lib.stomp_connection_new(config, made))
        self.connection = ffi.gc(made[0], lib.stomp_connection_free)

    def keep(self, c_type: str, value: Any = None) -> Any:
        """Memory that lasts until the end of the call."""
        self.kept.append(ffi.new(c_type, value))
        return self.kept[-1]

    def lower(self, value: Any) -> Any:
        if isinstance(value, Handle):
            pointer = self.keep(f"{value.c_type} *")
            ffi.buffer(pointer)[:] = value.data
            return pointer
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            return self.keep("StompBytes *", (self.keep("uint8_t[]", data), len(data)))[0]
        return value

    def options(self, given: dict[str, Any]) -> Any:
        options = self.keep("StompOptions *")
        for name, value in given.items():
            match name:
                case "headers":
                    options.headers = self.keep("StompHeader[]", [tuple(map(self.lower, pair)) for pair in value])
                    options.header_count = len(value)
                case "receipt":
                    options.receipt = self.keep("uint64_t *", value)
                case "prefetch":
                    options.prefetch = self.keep("uint32_t *", value)
                case "durable" | "selector":
                    setattr(options, name, self.keep("StompBytes *", self.lower(value)))
                case "ttl":
                    options.ttl = self.keep("StompTtl *", value)
                case "forward":
                    options.forward = value.frame
                case _:
                    setattr(options, name, self.lower(value))
        return options if given else ffi.NULL

    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        self.kept.clear()
        name = "connection_state" if name == "state" else name
        function = getattr(lib, f"stomp_{name}")
        lowered = [self.lower(argument) for argument in arguments]
        if name in {"subscribe", "subscribe_as"}:
            lowered[-1] = getattr(lib, "STOMP_ACK_MODE_" + arguments[-1].upper().replace("-", "_"))
        if name in {"set_host", "set_header"}:
            lowered[-1] = ffi.NULL if arguments[-1] is None else ffi.addressof(lowered[-1])
        if ffi.typeof("StompOptions *") in ffi.typeof(function).args:
            lowered.append(self.options(options))
        if result := RESULTS.get(name):
            lowered.append(self.keep(f"{result} *"))
        check(function(self.connection, *lowered))
        return lift(result, lowered[-1][0]) if result else None

    def poll(self, function: Any, c_type: str) -> Any:
        out = ffi.new(f"{c_type} *")
        check(function(self.connection, out))
        return out[0]

    def poll_event(self) -> Event | None:
        if not (event := self.poll(lib.stomp_poll_event, "StompEvent *")):
            return None
        subscription = Handle.of(event.subscription)
        return Event(
            kind=enum_name("StompEventKind", event.kind).title().replace("-", ""),
            frame=show(event.frame, read(event.body)) if event.frame else "",
            message=Handle.of(event.token, ffi.gc(lib.stomp_frame_copy(event.frame), lib.stomp_frame_free)),
            subscription=subscription if any(subscription.data) else None,
            code=read(event.code).decode(),
            description=read(event.description).decode(),
            tag=event.tag,
            heart_beat=tuple(event.heart_beat),
            data=read(event.body),
            is_last=event.is_last,
            is_graceful=event.is_graceful,
            frame_cut_short=event.frame_cut_short,
            output_unsent=event.output_unsent,
            ends_session=event.ends_session,
        )

    def poll_transmit(self) -> bytes | None:
        return read(self.poll(lib.stomp_poll_transmit, "StompBytes")) or None

    def state(self) -> State:
        state = self.poll(lib.stomp_state, "StompState")
        deadline = None if state.next_deadline == NEVER else state.next_deadline
        return State(deadline, state.wants_read, state.can_send, state.is_finished)
