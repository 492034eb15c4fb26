"""The Python binding, for the replayer."""

from collections.abc import Callable
from typing import Any, assert_never

from adapter import Event, RefusedError, State
from stomp_proto import Connection, Frame, Message, errors, events
from transcript import show_frame


def attempt(call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return call(*arguments, **keywords)
    except errors.StompError as error:
        assert type(error) is not errors.StompError, f"{error.code} has no class"
        raise RefusedError(f"{error.code}: {error}") from error


def show(frame: Frame) -> str:
    def raw(text: str) -> bytes:
        return text.encode(errors="surrogateescape")

    return show_frame([(raw(name), raw(value)) for name, value in frame.headers()], frame.body)


class PythonAdapter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.connection: Connection = attempt(Connection, **settings)

    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        if isinstance(options.get("forward"), events.Unreadable):
            options["forward"] = options["forward"].head
        member = getattr(self.connection, name)
        return attempt(member, *arguments, **options) if callable(member) else member

    def poll_event(self) -> Event | None:
        match event := self.connection.poll_event():
            case None:
                return None
            case events.Connected(version, heart_beat, frame):
                return Event("Connected", show(frame), code=version, heart_beat=heart_beat)
            case Message():
                return Event("Message", show(event), event, event.subscription)
            case events.MessageHead(message):
                return Event("MessageHead", show(message), message, message.subscription)
            case events.Chunk(data, is_last):
                return Event("Chunk", data=data, is_last=is_last)
            case events.Unreadable(cause, head, _, subscription, ends):
                return Event("Unreadable", show(head), event, subscription, description=cause, ends_session=ends)
            case events.Receipt(tag, code, description, error):
                return Event("Receipt", show(error) if error else "", tag=tag, code=code, description=description)
            case events.Error():
                return Event("Error", show(event.frame))
            case events.SubscriptionEnded():
                return Event("SubscriptionEnded", subscription=event.subscription, description=event.description)
            case events.Closed():
                fields = "code", "description", "is_graceful", "frame_cut_short", "output_unsent"
                return Event("Closed", **{name: getattr(event, name) for name in fields})
            case events.Other():
                return Event(event.description)
            case _:
                assert_never(event)

    def poll_transmit(self) -> bytes | None:
        return self.connection.poll_transmit()

    def state(self) -> State:
        connection = self.connection
        return State(connection.next_deadline, connection.wants_read, connection.can_send, connection.is_finished)
