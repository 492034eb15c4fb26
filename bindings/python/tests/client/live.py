"""The main calls against a real broker, judged by what is left in its queues.

usage: live.py URL [CA_FILE]    The URL is that of a broker on loopback whose login is guest/guest.
"""

import asyncio
import sys
import unittest
import uuid
from urllib.parse import urlsplit

import stomp
from stomp_proto import AsyncClient, Client, errors
from support import PATIENCE, QUICKLY, drain, eventually, numbers, texts

URL = sys.argv[1]
OPTIONS = {"credentials": ("guest", "guest"), "ca_file": (sys.argv[2:] or [None])[0], "timeout": PATIENCE, **QUICKLY}


class Live(unittest.TestCase):
    def setUp(self):
        self.name = "python-" + uuid.uuid4().hex[:12]
        self.queue, self.topic = f"/queue/{self.name}", f"/topic/{self.name}"
        self.client = self.enterContext(Client(URL, **OPTIONS))
        self.is_jms = self.client.broker in ("activemq", "artemis")

    def assert_left(self, queue, expected):
        """Closes the client first, so that what it holds unacked counts too."""
        self.client.close()
        with Client(URL, **OPTIONS) as client:
            client.send(queue, "end")
            consumer, left = client.subscribe(queue), []
            while message := consumer.receive(0.3 if "end" in left else PATIENCE):
                left.append(message.text)
                message.ack()
        self.assertCountEqual(left, [*expected, "end"])

    def test_sends_arrive_in_order_and_acks_consume(self):
        self.client.send(self.queue, "grüß", headers={"note": "a:b"})
        # ActiveMQ orders persistent messages apart from the others, and only a confirmed send is so by default.
        self.client.send(self.queue, "unconfirmed", confirm=False, headers={"persistent": True})
        self.client.send_many(self.queue, numbers(300))
        first, *rest = drain(self.client, self.queue, 302)
        self.assertEqual((first.text, first.headers["note"]), ("grüß", "a:b"))
        self.assertEqual(texts(rest), ["unconfirmed", *numbers(300)])
        self.assert_left(self.queue, [])

    def test_each_way_to_settle(self):
        self.client.send_many(self.queue, ["confirmed", "discarded", "nacked", "left"])
        consumer = self.client.subscribe(self.queue)
        confirmed, discarded, nacked, _left = (consumer.receive(PATIENCE) for _ in range(4))
        confirmed.ack_confirmed()
        discarded.discard()
        if self.is_jms:
            self.assertRaises(errors.UnsupportedError, nacked.nack)
        else:
            nacked.nack()
            self.assertEqual(consumer.receive(PATIENCE).text, "nacked")
        self.assert_left(self.queue, ["nacked", "left"])

    def test_a_transaction(self):
        self.client.send(self.queue, "order")
        order = self.client.subscribe(self.queue).receive(PATIENCE)
        with self.client.begin() as transaction:
            transaction.send(self.queue + ".out", "aborted")
            transaction.abort()
        with self.client.begin() as transaction:
            transaction.send(self.queue + ".out", "invoice")
            transaction.ack(order)
        self.assert_left(self.queue, [])
        self.assert_left(self.queue + ".out", ["invoice"])

    def test_a_worker_that_replies_and_dead_letters(self):
        self.client.send(self.queue, "no request")
        consumer = self.client.subscribe(self.queue)
        with consumer.worker(lambda it: it.reply(it.text.upper()), attempts=2, retry_delay=(0.01, 0.01)):
            self.assertEqual(self.client.request(self.queue, "ping").text, "PING")
            eventually(lambda: self.client.stats.dead_letters == 1)
        self.assert_left(self.queue, [])
        self.assert_left(self.queue + ".failed", ["no request"])

    def test_expiry_selectors_and_text(self):
        if not self.is_jms:
            return self.assertRaises(errors.UnsupportedError, self.client.subscribe, self.queue, selector="a = 'b'")
        self.client.send(self.queue, "other", headers={"a": "c"})
        self.client.send(self.queue, "bytes", headers={"a": "b"}, ttl=600)
        self.client.send(self.queue, "text", headers={"a": "b"}, text=True)
        consumer = self.client.subscribe(self.queue, selector="a = 'b'", ack="auto")
        binary, text = consumer.receive(PATIENCE), consumer.receive(PATIENCE)
        self.assertEqual((binary.text, text.text), ("bytes", "text"))
        if self.client.broker == "activemq":
            # It gives only a BytesMessage a length.
            self.assertEqual((binary.header("content-length"), text.header("content-length")), ("5", None))
        self.assertGreater(int(binary.headers["expires"]), 0)
        self.assert_left(self.queue, ["other"])

    def test_a_subscription_outlives_a_reconnect(self):
        consumer = self.client.subscribe(self.queue)
        self.client.reconnect()
        eventually(lambda: self.client.stats.reconnects == 1)
        self.client.send(self.queue, "after")
        message = consumer.receive(PATIENCE)
        message.ack_confirmed()
        self.assertEqual(message.text, "after")

    def take_backlog(self):
        self.client.send_many(self.topic, numbers(20))
        with Client(URL, client_id=self.name, **OPTIONS) as client:
            with client.subscribe(self.topic, durable="audit") as consumer:
                backlog = [consumer.receive(PATIENCE) for _ in range(20)]
                self.assertEqual(texts(backlog), numbers(20))
            client.remove_durable(self.topic, "audit")
            with client.subscribe(self.topic, durable="audit") as consumer:
                self.assertIsNone(consumer.receive(0.3))
            client.remove_durable(self.topic, "audit")

    def test_a_durable_subscription(self):
        with Client(URL, client_id=self.name, **OPTIONS) as client:
            client.subscribe(self.topic, durable="audit").close()
        self.take_backlog()

    def test_a_durable_subscription_of_stomp_py_is_taken_over(self):
        address = urlsplit(URL)
        if self.client.broker != "activemq" or address.scheme != "tcp":
            self.skipTest("it is for ActiveMQ over TCP")
        old, receipts = stomp.Connection([(address.hostname, address.port)]), []
        old.set_listener("", listener := stomp.ConnectionListener())
        listener.on_receipt = receipts.append
        old.connect("guest", "guest", wait=True, headers={"client-id": self.name})
        headers = {"activemq.subscriptionName": "audit", "receipt": "subscribed"}
        old.subscribe(self.topic, id="1", ack="client-individual", headers=headers)
        eventually(lambda: receipts)
        old.disconnect(receipt="gone")
        eventually(lambda: len(receipts) == 2)
        self.take_backlog()

    def test_asyncio(self):
        async def exchange():
            seen = []

            async def handle(message):
                seen.append(message.text)
                if len(seen) == 99:
                    worker.stop()

            async with AsyncClient(URL, **OPTIONS) as client, asyncio.timeout(PATIENCE):
                await asyncio.gather(*(client.send(self.queue, number) for number in numbers(100)))
                consumer = await client.subscribe(self.queue)
                first = await anext(consumer)
                await first.ack()
                worker = consumer.worker(handle, concurrency=4)
                await worker.run()
            return [first.text, *seen]

        self.assertCountEqual(asyncio.run(exchange()), numbers(100))
        self.assert_left(self.queue, [])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
