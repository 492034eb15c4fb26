"""What the scenarios cannot show: wrong calls, and Python's own types."""

import gc
import unittest
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

from stomp_proto import Connection, Message, errors
from stomp_proto.events import Closed, Connected, Unreadable

CONNECTED = b"CONNECTED\nversion:1.2\n\n\0"
MESSAGE = b"MESSAGE\nsubscription:s1\ndestination:/q\nmessage-id:m\\c1\nack:a1\nraw:\xff\n\nhello\0"


class Session:
    def __init__(self) -> None:
        self.connection = Connection()
        self.subscription = self.connection.subscribe("/q", "client")
        self.connection.poll_transmit()
        self.connection.receive_bytes(CONNECTED + MESSAGE)
        self.connection.poll_event()
        message = self.connection.poll_event()
        assert isinstance(message, Message)
        self.message = message
        self.transaction = self.connection.begin()
        self.connection.poll_transmit()


class Calls(unittest.TestCase):
    def setUp(self) -> None:
        self.session = Session()

    def assert_refused(self, kind: type[Exception], *calls: Callable[[Any], object]) -> None:
        for number, call in enumerate(calls):
            with self.subTest(number), self.assertRaises(kind):
                call(self.session.connection)
        self.assertIsNone(self.session.connection.poll_transmit())

    def test_handles_from_elsewhere_are_refused(self) -> None:
        other = Session()
        self.assert_refused(
            errors.ForeignHandleError,
            lambda c: c.ack(other.message),
            lambda c: c.nack(other.message.token),
            lambda c: c.unsubscribe(other.subscription),
            lambda c: c.commit(other.transaction),
            lambda c: c.send("/q", b"", transaction=other.transaction),
        )

    def test_wrong_types_are_refused(self) -> None:
        self.assert_refused(
            TypeError,
            lambda c: c.ack(None),
            lambda c: c.commit(self.session.subscription),
            lambda c: c.receive_bytes(None),
            lambda c: c.observe_frames("log"),
            lambda c: c.send(None, b""),
            lambda c: c.send("/q", 1),
            lambda c: c.send("/q", b"", headers={"a": 1}),
            lambda c: c.send("/q", b"", colour="red"),
        )
        self.assert_refused(ValueError, lambda c: c.subscribe("/q", "manual"))

    def test_bad_settings_are_refused(self) -> None:
        cases: list[dict[str, Any]] = [{"colour": 1}, {"seed": -1}, {"heart_beat": 1}, {"versions": ["2.0"]}]
        for settings in cases:
            with self.subTest(settings), self.assertRaises(errors.InvalidSettingError):
                Connection(**settings)

    def test_calls_after_the_close_are_refused(self) -> None:
        self.session.connection.close()
        self.assert_refused(errors.ClosedError, lambda c: c.send("/q", b""), lambda c: c.begin())
        self.assertEqual(self.session.connection.ack(self.session.message), "expired")

    def test_a_compact_copy_reads_and_acks_like_the_message(self) -> None:
        copy = self.session.message.compact()
        self.assertEqual((copy.command, copy.destination, copy.id, copy.body), ("MESSAGE", "/q", "m:1", b"hello"))
        self.assertEqual((copy.header("raw"), copy.header("missing")), ("\udcff", None))
        self.assertIn(copy.subscription, {self.session.subscription})
        self.assertEqual(self.session.connection.ack(copy.token), "queued")

    def test_text_and_mappings_are_accepted(self) -> None:
        self.session.connection.send("/q", "é", headers={"a": "b"}, receipt=None)
        expected = "SEND\ndestination:/q\na:b\ncontent-length:2\n\né\0".encode()
        self.assertEqual(self.session.connection.poll_transmit(), expected)

    def test_the_small_profile_has_a_small_output_mark(self) -> None:
        connection = Connection(small_device=True)
        connection.poll_transmit()
        connection.receive_bytes(CONNECTED)
        connection.poll_event()
        connection.send("/q", bytes(600))
        self.assertRaises(errors.OutputFullError, connection.send, "/q", b"")

    def test_a_refusal_carries_its_frame(self) -> None:
        connection = Connection()
        connection.receive_bytes(b"ERROR\nmessage:no\n\n\0")
        closed = connection.poll_event()
        assert isinstance(closed, Closed) and closed.frame
        self.assertEqual((closed.code, closed.frame.header("message")), ("refused", "no"))

    def test_an_unreadable_message_can_be_discarded_as_it_is(self) -> None:
        connection = self.session.connection
        connection.receive_bytes(b"MESSAGE\nsubscription:s1\nack:a2\ncontent-length:1\n\nlonger\0")
        event = connection.poll_event()
        assert isinstance(event, Unreadable)
        self.assertEqual((event.head.header("ack"), connection.discard(event)), ("a2", "queued"))

    def test_an_observer_sees_the_new_login_and_a_repr_leaves_the_passcode_out(self) -> None:
        connection, log = Connection(), []
        connection.observe_frames(lambda direction, frame: log.append(f"{direction} {frame.command}: {frame!r}"))
        connection.reset_login(credentials=("alice", "hunter2"), host="orders")
        self.assertEqual(connection.queued_output, len(connection.poll_transmit() or b""))
        connection.receive_bytes(b"CONNECTED\nserver:RabbitMQ/4\n\n\0")
        event = connection.poll_event()
        self.assertTrue(isinstance(event, Connected) and event.broker == "rabbitmq")
        self.assertRegex("\n".join(log), r"^sent CONNECT: .*orders.*\nreceived CONNECTED: .*$")
        self.assertNotIn("hunter2", log[0])

    def test_what_an_observer_raises_is_reported_and_costs_no_output(self) -> None:
        connection = Connection()
        connection.observe_frames(lambda *_: connection.close())
        with patch("sys.unraisablehook") as hook:
            self.assertIsNotNone(connection.poll_transmit())
        self.assertEqual((hook.call_args.args[0].exc_type, connection.state), (RuntimeError, "connecting"))

    def test_a_cycle_through_the_observer_is_collected(self) -> None:
        session = Session()
        session.connection.observe_frames(partial(print, session))
        alive = weakref.ref(session)
        del session
        gc.collect()
        self.assertIsNone(alive())


if __name__ == "__main__":
    unittest.main()
