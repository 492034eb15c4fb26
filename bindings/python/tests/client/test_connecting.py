"""URLs, logins, tokens, status and log records."""

import logging
import threading
import unittest

from stomp_proto import Client, errors
from stomp_proto.testing import Broker
from support import PATIENCE, QUEUE, QUICKLY, Server, WithBroker, eventually, receipt, run_python, unused_url


class Connecting(unittest.TestCase):
    def test_failures_have_their_kind_and_show_no_passcode(self):
        broker = self.enterContext(Broker(credentials=("ann", "right")))
        for kind, url in [
            (errors.RefusedError, broker.url),
            (errors.ConnectError, unused_url(self)),
            (errors.InvalidError, "amqp://127.0.0.1"),
        ]:
            with self.subTest(kind), self.assertRaises(kind) as raised:
                Client(url.replace("://", "://ann:hunter2@"))
            self.assertNotIn("hunter2", repr(raised.exception))
        with Client(broker.url, credentials=("ann", "right")) as client:
            self.assertEqual((client.broker, client.server_headers["version"]), ("stomp-broker", "1.2"))

    def test_mistaken_options_are_named(self):
        url = unused_url(self)
        for kind, words, options in [
            (TypeError, "'heartbeats'", {"heartbeats": (1, 1)}),
            (TypeError, "'heart_beat'.*pair", {"heart_beat": 10}),
            (TypeError, "'credentials'", {"credentials": 7}),
            (errors.InvalidError, "no_such", {"settings": {"no_such": 1}}),
            (errors.InvalidError, "needs cert_file", {"key_file": __file__}),
            (errors.InvalidError, "TLS", {"ca_file": __file__}),
            (FileNotFoundError, "missing.pem", {"ca_file": "missing.pem"}),
        ]:
            with self.subTest(words), self.assertRaisesRegex(kind, words):
                Client(url, **options)

    def test_a_url_of_bytes_is_named(self):
        url = unused_url(self).encode()
        for given in url, [url]:
            self.assertRaisesRegex(TypeError, "a URL is str, not bytes", Client, given)

    def test_the_options_reach_connect(self):
        server = Server(self, receipt)
        Client(server.url, virtual_host="shop", client_id="me", heart_beat=(1.5, 0), connect_headers={"a": "b"}).close()
        wanted = {"host": "shop", "client-id": "me", "heart-beat": "1500,0", "a": "b"}
        self.assertEqual({name: server.frames[0][1][name] for name in wanted}, wanted)

    def test_it_fails_over_with_its_subscriptions(self):
        first, second = self.enterContext(Broker()), self.enterContext(Broker())
        client = self.enterContext(Client([unused_url(self), first.url, second.url], **QUICKLY))
        consumer, statuses = client.subscribe(QUEUE, ack="auto"), client.statuses()
        self.assertEqual(next(statuses).address, first.url)
        first.close()
        next(status for status in statuses if status.address == second.url)
        client.send(QUEUE, "over")
        self.assertEqual(consumer.receive(PATIENCE).text, "over")
        client.close()
        self.assertEqual([status.state for status in statuses], ["closed"])

    def test_closing_during_an_outage_does_not_wait_for_the_broker(self):
        broker = self.enterContext(Broker())
        client = Client(broker.url, timeout=3600)
        consumer = client.subscribe(QUEUE)
        broker.close()
        eventually(lambda: client.status.state == "reconnecting")
        closing = threading.Thread(target=lambda: (consumer.close(), client.close()), daemon=True)
        closing.start()
        eventually(lambda: client.status.state == "closed")

    def test_a_lazy_client_starts_while_its_broker_is_down(self):
        client = self.enterContext(Client(unused_url(self), lazy=True, **QUICKLY))
        eventually(lambda: client.status.state == "reconnecting")
        self.assertIsInstance(client.status.error, errors.ConnectError)
        self.assertRaises(errors.NotSentError, client.send, QUEUE, "", timeout=0.05)

    def test_each_attempt_gets_a_fresh_token(self):
        server, tokens = Server(self, receipt), iter(["one", None, "three"])

        def set_token(attempt):
            attempt.credentials = ("ann", next(tokens) + "!")

        with Client(server.url, before_connect=set_token, **QUICKLY) as client:
            client.reconnect()
            eventually(lambda: client.stats.reconnects == 1)
        passcodes = [headers["passcode"] for _, headers in server.frames if "passcode" in headers]
        self.assertEqual(passcodes, ["one!", "three!"])

    def test_a_hook_that_returns_its_token_is_told_so(self):
        with self.assertRaisesRegex(errors.ConnectError, "attempt.credentials"):
            Client(unused_url(self), before_connect=lambda attempt: ("ann", "token"))

    def test_gevent_is_refused(self):
        process = run_python(
            """
            import sys, stomp_proto
            from gevent import monkey
            monkey.patch_all()
            stomp_proto.Client(sys.argv[1])
            """,
            unused_url(self),
        )
        self.assertRegex(process.stderr, "UnsupportedError: gevent has patched")


class Logging(WithBroker):
    def test_a_reconnect_is_logged(self):
        with self.assertLogs("stomp_proto", "WARNING") as logs:
            self.broker.cut_all()
            eventually(lambda: any("reconnecting" in line for line in logs.output))

    def test_frames_are_logged_on_request_and_without_the_passcode(self):
        with self.assertLogs("stomp_proto.frames", 5) as logs:
            Client(self.broker.url, credentials=("ann", "hunter2")).close()
        self.assertIn("frame=CONNECT ", "".join(logs.output))
        self.assertNotIn("hunter2", "".join(logs.output))

    def test_a_log_handler_can_use_the_client_that_logs(self):
        client = self.client

        class Forward(logging.Handler):
            def emit(self, record):
                if "dropped without ack" in record.getMessage():
                    client.send("/queue/log", record.getMessage())

        handler, logger = Forward(), logging.getLogger("stomp_proto")
        logger.addHandler(handler)
        self.addCleanup(logger.removeHandler, handler)
        client.send(QUEUE, "job")
        consumer = client.subscribe(QUEUE)
        consumer.receive(PATIENCE)
        eventually(lambda: self.broker.depth("/queue/log") >= 1)
