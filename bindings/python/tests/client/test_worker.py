"""Python handlers on the Rust worker."""

import asyncio
import sys
import threading
import time
from contextlib import suppress

from stomp_proto import Delivery, errors
from support import PATIENCE, QUEUE, WithAsyncClient, WithBroker, drain, eventually, numbers, texts

FAILED = QUEUE + ".failed"
AT_ONCE = (0.001, 0.001)
UNUSABLE = [
    (errors.InvalidError, "/topic/news", None),
    (errors.InvalidError, QUEUE, QUEUE),
    (errors.UnsupportedError, QUEUE, "/topic/failed"),
]


def generator(message):
    yield


async def async_generator(message):
    yield


class Blocking(WithBroker):
    def worker(self, handler, **options):
        return self.client.subscribe(QUEUE).worker(handler, **options)

    def run_once(self, work, **options):
        """Runs a worker that stops after its first attempt."""

        def handle(message):
            worker.stop()
            return work(message)

        worker = self.worker(handle, **options)
        worker.run()

    def test_a_failure_is_retried_logged_and_dead_lettered(self):
        self.client.send_many(QUEUE, ["1", "one", "2"])
        seen = []

        def handle(message):
            seen.append(message.text)
            int(message.text)

        with self.assertLogs("stomp_proto.worker") as logs, self.worker(handle, attempts=3, retry_delay=AT_ONCE):
            self.broker.wait_until_empty(QUEUE, PATIENCE)
        self.assertCountEqual(seen, ["1", "2", "one", "one", "one"])
        self.assertIs(logs.records[0].exc_info[0], ValueError)
        self.assertEqual((self.client.stats.failures, self.client.stats.dead_letters), (3, 1))
        [letter] = drain(self.client, FAILED, 1)
        self.assertEqual(letter.text, "one")
        self.assertRegex(letter.headers["dead-letter-error"], "^ValueError: invalid literal")

    def test_one_handler_runs_on_the_calling_thread_and_a_stop_makes_no_duplicate(self):
        self.client.send_many(QUEUE, numbers(50))
        seen, threads = [], set()

        def handle(message):
            threads.add(threading.current_thread())
            seen.append(message.text)
            if len(seen) == 10:
                worker.stop()

        worker = self.worker(handle)
        worker.run()
        self.assertEqual((threads, self.broker.depth(QUEUE)), ({threading.current_thread()}, 40))
        self.assertEqual(seen + texts(drain(self.client, QUEUE, 40)), numbers(50))
        self.assertRaisesRegex(errors.InvalidError, "only once", worker.run)

    def test_handlers_run_side_by_side(self):
        self.client.send_many(QUEUE, numbers(8))
        together = threading.Barrier(4, timeout=PATIENCE)
        with self.worker(lambda message: together.wait(), concurrency=4, attempts=1):
            self.broker.wait_until_empty(QUEUE, 2 * PATIENCE)
        self.assertEqual((self.client.stats.acks, self.client.stats.failures), (8, 0))

    def test_a_key_keeps_its_order(self):
        for order_by in "key", lambda message: int(message.text) % 3:
            seen = []

            def handle(message, seen=seen):
                time.sleep(0.003 if int(message.text) % 2 else 0)
                seen.append(int(message.text))

            for number in range(60):
                self.client.send(QUEUE, str(number), headers={"key": number % 3})
            with self.worker(handle, concurrency=8, order_by=order_by):
                self.broker.wait_until_empty(QUEUE, PATIENCE)
            for key in range(3):
                self.assertEqual([number for number in seen if number % 3 == key], list(range(key, 60, 3)))

    def test_an_interrupted_handler_is_neither_acked_nor_dead_lettered(self):
        self.client.send_many(QUEUE, numbers(3))

        def handle(message):
            if message.text == "1":
                raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, self.worker(handle, attempts=1).run)
        self.client.close()
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth(FAILED)), (2, 0))

    def test_an_exit_on_any_thread_ends_the_run(self):
        self.client.send(QUEUE, "")
        self.assertRaises(SystemExit, self.worker(lambda message: sys.exit(), concurrency=4).run)
        eventually(lambda: self.broker.subscribers(QUEUE) == 0)
        self.assertEqual(self.broker.depth(QUEUE), 1)

    def test_a_coroutine_that_nobody_would_await_is_not_acked(self):
        async def handle(message):
            pass

        self.client.send(QUEUE, "")
        consumer = self.client.subscribe(QUEUE)
        self.assertRaisesRegex(TypeError, "AsyncClient", consumer.worker, handle)
        self.assertRaisesRegex(ValueError, "'attempts'", consumer.worker, print, attempts=0)
        self.assertRaisesRegex(TypeError, "AsyncClient", consumer.worker(lambda message: handle(message)).run)
        self.client.close()
        self.assertEqual(self.broker.depth(QUEUE), 1)

    def test_an_error_of_the_worker_is_raised(self):
        worker = self.client.subscribe("/topic/news").worker(print)
        self.assertRaisesRegex(errors.InvalidError, "dead_letter", worker.run)

    def test_an_exception_without_a_text_is_a_failed_attempt(self):
        class MuteError(Exception):
            def __str__(self):
                return self.missing

        def handle(message):
            worker.stop()
            raise MuteError

        self.client.send(QUEUE, "")
        worker = self.worker(handle, attempts=1)
        worker.run()
        self.assertEqual(drain(self.client, FAILED, 1)[0].headers["dead-letter-error"], "MuteError")

    def test_a_generator_that_nobody_would_run_is_not_acked(self):
        self.client.send(QUEUE, "")
        for work in generator, async_generator:
            self.assertRaisesRegex(TypeError, "generator", self.run_once, work)
        self.client.close()
        self.assertEqual(self.broker.depth(QUEUE), 1)

    def test_a_handler_cannot_settle_its_message(self):
        transaction = self.client.begin()
        own = Delivery.ack, Delivery.ack_confirmed, Delivery.nack, Delivery.discard
        for settle in *own, transaction.ack, transaction.nack, transaction.discard:
            self.client.send(QUEUE, "")
            self.run_once(settle, attempts=1)
            self.assertEqual((self.broker.depth(QUEUE), self.broker.depth(FAILED)), (0, 1))
            [letter] = drain(self.client, FAILED, 1)
            self.assertRegex(letter.headers["dead-letter-error"], "^InvalidError: a worker settles")

    def test_a_dead_worker_gives_its_messages_back_while_its_exception_is_kept(self):
        self.client.send_many(QUEUE, numbers(5))
        for concurrency in 1, 3:
            worker = self.worker(lambda message: sys.exit(), concurrency=concurrency)
            # assertRaises would clear the traceback.
            try:
                worker.run()
            except SystemExit:
                eventually(lambda: self.broker.subscribers(QUEUE) == 0)
            self.assertEqual((self.broker.depth(QUEUE), self.broker.unacked(QUEUE)), (5, 0))

    def test_a_background_worker_that_cannot_start_raises_on_entry(self):
        for kind, source, target in UNUSABLE:
            self.assertRaises(kind, self.client.subscribe(source).worker(print, dead_letter=target).__enter__)

    def test_a_worker_that_was_stopped_before_its_block_does_nothing(self):
        self.client.send(QUEUE, "")
        worker = self.worker(repr)
        worker.stop()
        with worker:
            eventually(lambda: self.broker.subscribers(QUEUE) == 0)
        self.assertEqual(self.broker.depth(QUEUE), 1)

    def test_the_death_of_a_background_worker_is_logged_at_once(self):
        self.client.send_many(QUEUE, numbers(5))
        worker = self.worker(lambda message: sys.exit(), concurrency=3)
        with self.assertLogs("stomp_proto.worker", "ERROR") as logs, self.assertRaises(SystemExit), worker:
            eventually(lambda: logs.records and self.broker.subscribers(QUEUE) == 0)
        self.assertEqual([record.exc_info[0] for record in logs.records], [SystemExit])

    def test_closing_the_consumer_stops_its_worker(self):
        self.client.send_many(QUEUE, numbers(3))
        consumer = self.client.subscribe(QUEUE)
        with consumer.worker(lambda message: consumer.close()):
            eventually(lambda: self.broker.subscribers(QUEUE) == 0)
        self.assertEqual(self.broker.depth(QUEUE), 2)

    def test_closing_the_consumer_ends_a_worker_that_has_not_started(self):
        with self.client.subscribe(QUEUE) as consumer:
            worker = consumer.worker(print)
        eventually(lambda: self.broker.subscribers(QUEUE) == 0)
        self.assertRaisesRegex(errors.EndedError, "closed before", worker.run)

    def test_another_ack_mode_is_refused_in_the_words_of_python(self):
        for ack in "auto", "client":
            with self.client.subscribe(QUEUE, ack=ack) as consumer:
                self.assertRaisesRegex(errors.InvalidError, f'without ack="{ack}"', consumer.worker, print)


class Asynchronous(WithAsyncClient):
    async def test_handlers_run_side_by_side_and_failures_are_dead_lettered(self):
        await self.client.send_many(QUEUE, ["good", "good", "raises", "cancelled"])
        together = asyncio.Barrier(4)

        async def handle(message):
            await together.wait()
            if message.text != "good":
                raise asyncio.CancelledError if message.text == "cancelled" else KeyError

        async with (await self.client.subscribe(QUEUE)).worker(handle, concurrency=4, attempts=1):
            await asyncio.to_thread(self.broker.wait_until_empty, QUEUE, PATIENCE)
        self.assertEqual(self.broker.depth(FAILED), 2)

    async def start_on_one_of_two(self):
        await self.client.send_many(QUEUE, numbers(2))
        has_started, may_finish = asyncio.Event(), asyncio.Event()

        async def handle(message):
            has_started.set()
            await may_finish.wait()

        worker = (await self.client.subscribe(QUEUE)).worker(handle, attempts=1)
        run = asyncio.create_task(worker.run())
        await asyncio.wait_for(has_started.wait(), PATIENCE)
        return worker, run, may_finish

    async def test_a_stop_lets_the_running_handler_finish(self):
        worker, run, may_finish = await self.start_on_one_of_two()
        worker.stop()
        await asyncio.sleep(0.02)
        may_finish.set()
        await run
        self.assertEqual(self.broker.depth(QUEUE), 1)

    async def test_a_cancelled_run_leaves_its_messages_and_no_task(self):
        _, run, _ = await self.start_on_one_of_two()
        run.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await run
        self.assertEqual(asyncio.all_tasks(), {asyncio.current_task()})
        await self.client.close()
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth(FAILED)), (2, 0))

    async def test_work_that_is_returned_undone_is_not_acked(self):
        await self.client.send(QUEUE, "")
        for work in generator, async_generator, lambda message: asyncio.sleep(0):

            async def handle(message, work=work):
                return work(message)

            worker = (await self.client.subscribe(QUEUE)).worker(handle)
            with self.assertRaisesRegex(TypeError, "has returned a"):
                await asyncio.wait_for(worker.run(), PATIENCE)
        await self.client.close()
        self.assertEqual(self.broker.depth(QUEUE), 1)

    async def test_a_handler_that_cancels_its_task_harms_no_other(self):
        await self.client.send_many(QUEUE, ["swallows", "raises", "awaits", "returns", "last"])

        async def handle(message):
            if message.text == "raises":
                raise asyncio.CancelledError
            if message.text != "last":
                asyncio.current_task().cancel()
            if message.text == "swallows":
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0)
            elif message.text != "returns":
                await asyncio.sleep(0)
            if message.text == "last":
                worker.stop()

        worker = (await self.client.subscribe(QUEUE)).worker(handle, attempts=1)
        await asyncio.wait_for(worker.run(), PATIENCE)
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth(FAILED)), (0, 2))

    async def test_a_background_worker_that_cannot_start_raises_on_entry(self):
        for kind, source, target in UNUSABLE:
            with self.assertRaises(kind):
                await (await self.client.subscribe(source)).worker(print, dead_letter=target).__aenter__()

    async def test_the_death_of_a_background_worker_is_logged_at_once(self):
        await self.client.send(QUEUE, "")
        worker = (await self.client.subscribe(QUEUE)).worker(lambda message: generator(message))
        with self.assertLogs("stomp_proto.worker", "ERROR") as logs, self.assertRaises(TypeError):
            async with worker:
                await asyncio.to_thread(eventually, lambda: logs.records and self.broker.subscribers(QUEUE) == 0)
