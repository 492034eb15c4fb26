"""The blocking client's calls."""

import pickle
import threading
import unittest

from stomp_proto import Client, errors
from support import PATIENCE, QUEUE, Server, WithBroker, drain, eventually, numbers, receipt, texts


class Sending(WithBroker):
    def test_a_confirmed_send_is_in_the_queue_when_it_returns(self):
        for count, body in enumerate(["grüß", b"\0\xff", bytearray(b"array"), memoryview(b"view")], 1):
            self.client.send(QUEUE, body)
            self.assertEqual(self.broker.depth(QUEUE), count)
        bodies = [message.body for message in drain(self.client, QUEUE, 4)]
        self.assertEqual(bodies, ["grüß".encode(), b"\0\xff", b"array", b"view"])

    def test_headers_arrive_as_text_and_the_first_of_a_name_counts(self):
        self.client.send(QUEUE, "", headers=[("a", "x:\ny"), ("n", 7), ("flag", True), ("n", 8)])
        [message] = drain(self.client, QUEUE, 1)
        self.assertEqual([message.headers[name] for name in ("a", "n", "flag")], ["x:\ny", "7", "true"])
        self.assertEqual((message.header("n"), message.header("missing"), message.destination), ("7", None, QUEUE))
        self.client.send("/queue/copy", "", forward=message)
        self.assertEqual(drain(self.client, "/queue/copy", 1)[0].headers["a"], "x:\ny")

    def test_send_many_keeps_the_order_beyond_its_window(self):
        self.client.send_many(QUEUE, iter(numbers(2500)), headers={"kind": "many"})
        self.assertEqual(self.broker.depth(QUEUE), 2500)
        messages = drain(self.client, QUEUE, 2500)
        self.assertEqual((texts(messages), messages[-1].headers["kind"]), (numbers(2500), "many"))

    def test_send_many_copies_a_buffer_that_is_filled_again(self):
        def refilled(buffer):
            for digit in b"012":
                buffer[0] = digit
                yield buffer

        for buffer in bytearray(1), memoryview(bytearray(1)):
            self.client.send_many(QUEUE, refilled(buffer))
            self.assertEqual(texts(drain(self.client, QUEUE, 3)), numbers(3))

    def test_flush_waits_for_unconfirmed_sends(self):
        self.client.send_many(QUEUE, numbers(300), confirm=False)
        self.client.flush()
        self.assertEqual(self.broker.depth(QUEUE), 300)

    def test_a_message_expires(self):
        self.client.send(QUEUE, "stale", ttl=0.2)
        self.client.send(QUEUE, "fresh", ttl=600)
        threading.Event().wait(0.3)
        self.assertEqual(texts(drain(self.client, QUEUE, 1)), ["fresh"])

    def test_mistakes_name_their_cause_and_send_nothing(self):
        send, many, subscribe = self.client.send, self.client.send_many, self.client.subscribe
        for kind, words, call in [
            (TypeError, "str or bytes, not dict", lambda: send(QUEUE, {})),
            (TypeError, "not int", lambda: many(QUEUE, ["good", 1])),
            (TypeError, "use send", lambda: many(QUEUE, "one")),
            (TypeError, "'header'", lambda: send(QUEUE, "", header={})),
            (TypeError, '"when" must be str', lambda: send(QUEUE, "", headers={"when": 1.5})),
            (TypeError, "'retry'", lambda: self.client.request(QUEUE, "", retry=1)),
            (ValueError, "'ttl'.*not negative", lambda: send(QUEUE, "", ttl=-1)),
            (ValueError, "'prefetch'", lambda: subscribe(QUEUE, prefetch=0)),
            (ValueError, "'ack'.*client-individual", lambda: subscribe(QUEUE, ack="manual")),
            (errors.InvalidError, "receipt", lambda: send(QUEUE, "", headers={"receipt": "1"})),
            (errors.InvalidError, "client.id", lambda: subscribe("/topic/a", durable="a")),
            (errors.UnsupportedError, "selector", lambda: subscribe(QUEUE, selector="a = 1")),
        ]:
            with self.subTest(words), self.assertRaisesRegex(kind, words):
                call()
        self.client.flush()
        self.assertEqual(self.broker.depth(QUEUE), 0)


class Outcomes(unittest.TestCase):
    def test_text_leaves_the_length_out(self):
        server = Server(self, receipt)
        with Client(server.url) as client:
            client.send(QUEUE, "text", text=True)
            client.send(QUEUE, "bytes")
        lengths = [headers.get("content-length") for command, headers in server.frames if command == "SEND"]
        self.assertEqual(lengths, [None, "5"])

    def refusing(self, refused):
        def answer(command, headers):
            if command == "SEND" and server.commands().count("SEND") - 1 == refused:
                return f"ERROR\nmessage:no room\nreceipt-id:{headers['receipt']}\n\n\0".encode()
            return receipt(command, headers)

        server = Server(self, answer)
        return self.enterContext(Client(server.url))

    def test_a_refusal_has_the_frame_and_can_be_pickled(self):
        with self.assertRaisesRegex(errors.RefusedError, "no room") as raised:
            self.refusing(0).send(QUEUE, "")
        self.assertEqual(raised.exception.frame.header("message"), "no room")
        copy = pickle.loads(pickle.dumps(raised.exception))
        self.assertEqual((type(copy), copy.args), (errors.RefusedError, raised.exception.args))

    def test_send_many_names_the_bodies_to_send_again(self):
        with self.assertRaises(errors.RefusedError) as raised:
            self.refusing(3).send_many(QUEUE, numbers(10))
        self.assertEqual(raised.exception.unconfirmed, [3])

    def test_silence_is_an_unknown_outcome(self):
        server = Server(self, lambda command, headers: b"" if command == "SEND" else receipt(command, headers))
        client = Client(server.url, shutdown_timeout=0.1)
        with self.assertRaises(errors.UnknownOutcomeError):
            client.send(QUEUE, "", timeout=0.05)
        with self.assertRaises(errors.UnknownOutcomeError) as raised:
            client.send_many(QUEUE, numbers(3000), timeout=0.05)
        self.assertEqual(raised.exception.unconfirmed, list(range(3000)))

    def test_a_failed_close_raises_but_hides_no_other_exception(self):
        server = Server(self)
        with self.assertRaises(errors.UnknownOutcomeError), Client(server.url, shutdown_timeout=0.1) as client:
            client.send(QUEUE, "", confirm=False)
        with self.assertRaises(KeyError), Client(server.url, shutdown_timeout=0.1) as client:
            client.send(QUEUE, "", confirm=False)
            raise KeyError


class Receiving(WithBroker):
    def test_each_way_to_settle(self):
        self.client.send_many(QUEUE, ["ack", "confirmed", "discard", "nack"])
        consumer = self.client.subscribe(QUEUE)
        first, second, third, fourth = (consumer.receive(PATIENCE) for _ in range(4))
        self.assertEqual((first.ack(), first.ack()), ("queued", "not-needed"))
        second.ack_confirmed()
        self.assertEqual(self.broker.depth(QUEUE), 2)
        third.discard()
        fourth.nack()
        again = consumer.receive(PATIENCE)
        self.assertEqual((again.text, self.broker.depth(QUEUE)), ("nack", 1))

    def test_a_wait_times_out_and_the_end_is_told_apart(self):
        consumer = self.client.subscribe(QUEUE)
        self.assertEqual((consumer.receive(0), consumer.receive(timeout=0.01)), (None, None))
        consumer.close()
        self.assertEqual((list(consumer), self.broker.subscribers(QUEUE)), ([], 0))
        self.assertRaises(errors.EndedError, consumer.receive, 0)

    def test_an_infinite_time_is_no_limit(self):
        forever = float("inf")
        with Client(self.broker.url, timeout=forever, shutdown_timeout=forever) as client:
            consumer = client.subscribe(QUEUE, ack="auto", timeout=forever)
            threading.Timer(0.05, client.send, [QUEUE, "late"], {"timeout": forever, "ttl": forever}).start()
            self.assertEqual(consumer.receive(forever).text, "late")

    def test_the_prefetch_holds_and_a_loop_that_is_left_unsubscribes(self):
        self.client.send_many(QUEUE, numbers(10))
        for message in self.client.subscribe(QUEUE, prefetch=3):
            self.assertEqual(self.broker.unacked(QUEUE), 3)
            message.ack()
            break
        eventually(lambda: self.broker.subscribers(QUEUE) == 0)
        self.assertEqual(self.broker.depth(QUEUE), 9)

    def test_a_message_expires_with_its_connection_and_comes_again(self):
        self.client.send(QUEUE, "job")
        consumer = self.client.subscribe(QUEUE)
        first = consumer.receive(PATIENCE)
        self.broker.cut_all()
        again = consumer.receive(PATIENCE)
        self.assertEqual((first.is_expired, first.ack(), again.is_expired), (True, "expired", False))
        again.ack_confirmed()
        stats = self.client.stats
        self.assertEqual((stats.reconnects, stats.messages, self.broker.depth(QUEUE)), (1, 2, 0))

    def test_a_durable_subscription_keeps_its_backlog_until_it_is_removed(self):
        with Client(self.broker.url, client_id="billing") as client:
            client.subscribe("/topic/a", durable="audit").close()
            self.client.send("/topic/a", "kept")
            consumer = client.subscribe("/topic/a", durable="audit")
            self.assertEqual(consumer.receive(PATIENCE).text, "kept")
            client.remove_durable("/topic/a", "audit")
            self.assertRaises(errors.EndedError, list, consumer)
        self.assertEqual(self.broker.depth("/topic/a"), 0)

    def test_an_unreadable_message_can_be_discarded(self):
        self.client.send_many(QUEUE, ["x" * 5000, "small"])
        with Client(self.broker.url, settings={"limits": (1000, 1000)}) as client:
            consumer = client.subscribe(QUEUE, discard_unreadable=True)
            message = consumer.receive(PATIENCE)
            message.ack()
        self.assertEqual((message.text, self.broker.depth(QUEUE)), ("small", 0))

    def test_a_request_gets_its_reply_or_an_error(self):
        with self.client.subscribe(QUEUE).worker(lambda request: request.reply(request.text.upper())):
            self.assertEqual(self.client.request(QUEUE, "ping").text, "PING")
        self.assertRaises(errors.NoReplyError, self.client.request, "/queue/nobody", "", timeout=0.2)

    def test_a_transaction_commits_or_aborts_with_its_block(self):
        self.client.send(QUEUE, "order")
        order = self.client.subscribe(QUEUE).receive(PATIENCE)
        with self.assertRaises(KeyError), self.client.begin() as transaction:
            transaction.send("/queue/invoices", "aborted")
            transaction.ack(order)
            raise KeyError
        self.client.flush()
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth("/queue/invoices")), (1, 0))
        with self.client.begin() as transaction:
            transaction.send("/queue/invoices", "committed")
            transaction.ack(order)
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth("/queue/invoices")), (0, 1))
        self.assertRaisesRegex(errors.InvalidError, "committed or aborted", transaction.send, QUEUE, "")

    def test_closing_the_client_ends_its_loops_and_refuses_calls(self):
        with self.client.subscribe(QUEUE) as consumer:
            threading.Timer(0.05, self.client.close).start()
            self.assertEqual(list(consumer), [])
        self.assertRaises(errors.NotSentError, self.client.send, QUEUE, "")


class Threads(WithBroker):
    def test_threads_share_a_client_and_a_subscription(self):
        consumer, seen = self.client.subscribe(QUEUE), []

        def consume():
            for message in consumer:
                seen.append(message.text)
                message.ack()

        def produce(part):
            for number in numbers(1200)[part::4]:
                self.client.send(QUEUE, number)

        threads = [threading.Thread(target=consume, daemon=True) for _ in range(6)]
        threads += [threading.Thread(target=produce, args=(part,), daemon=True) for part in range(4)]
        for thread in threads:
            thread.start()
        eventually(lambda: len(seen) >= 1200)
        self.broker.wait_until_empty(QUEUE, PATIENCE)
        consumer.close()
        eventually(lambda: not any(thread.is_alive() for thread in threads))
        self.assertCountEqual(seen, numbers(1200))
