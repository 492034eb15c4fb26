"""The asynchronous client: its calls, cancellation, fairness and several loops."""

import asyncio
import gc
import os
import random

from stomp_proto import AsyncClient, errors
from stomp_proto.testing import Broker
from support import PATIENCE, QUEUE, WithAsyncClient, numbers, unused_url


async def cancelled_soon(coroutine, chance):
    """Cancels after a few turns of the loop, so that every point of a call is hit. It gives `None` if that worked."""
    task = asyncio.create_task(coroutine)
    for _ in range(chance.randrange(4)):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    return None if task.cancelled() else [task.result()]


class Calls(WithAsyncClient):
    async def test_each_way_to_settle(self):
        await self.client.send_many(QUEUE, ["ack", "confirmed", "discard", "nack"])
        async with await self.client.subscribe(QUEUE) as consumer:
            first, second, third, fourth = [await anext(consumer) for _ in range(4)]
            self.assertEqual((await first.ack(), await third.discard()), ("queued", "queued"))
            await second.ack_confirmed()
            await fourth.nack()
            self.assertEqual(((await anext(consumer)).text, self.broker.depth(QUEUE)), ("nack", 1))
            self.assertIsNone(await consumer.receive(0.01))
        self.assertEqual([message async for message in consumer], [])

    async def test_requests_and_transactions(self):
        requests = await self.client.subscribe(QUEUE)
        reply = asyncio.create_task(self.client.request(QUEUE, "ping"))
        request = await anext(requests)
        await request.reply("pong")
        self.assertEqual((await reply).text, "pong")
        with self.assertRaises(KeyError):
            async with await self.client.begin() as transaction:
                await transaction.send("/queue/log", "aborted")
                raise KeyError
        async with await self.client.begin() as transaction:
            await transaction.send("/queue/log", "answered")
            await transaction.ack(request)
        self.assertEqual((self.broker.depth(QUEUE), self.broker.depth("/queue/log")), (0, 1))

    async def test_tasks_send_in_the_order_in_which_they_start(self):
        await asyncio.gather(*(self.client.send(QUEUE, number, confirm=False) for number in numbers(200)))
        consumer = await self.client.subscribe(QUEUE, ack="auto")
        self.assertEqual([(await anext(consumer)).text for _ in range(200)], numbers(200))

    async def test_a_client_says_that_it_is_not_connected_and_can_try_again(self):
        client = AsyncClient(unused_url(self))
        with self.assertRaisesRegex(errors.InvalidError, "async with"):
            await client.send(QUEUE, "")
        for _ in range(2):
            with self.assertRaises(errors.ConnectError):
                await client.connect()
        await client.close()

    async def test_the_token_hook_can_be_async(self):
        async def set_token(attempt):
            attempt.credentials = ("ann", await asyncio.sleep(0, "token"))

        with Broker(credentials=("ann", "token")) as broker:
            async with AsyncClient(broker.url, before_connect=set_token) as client:
                self.assertEqual((await anext(client.statuses())).state, "connected")


class Hazards(WithAsyncClient):
    async def test_cancelled_receives_lose_nothing(self):
        # In this mode the broker would not deliver a lost message again.
        consumer, chance = await self.client.subscribe(QUEUE, ack="auto"), random.Random(1)
        seen, cancellations = [], 0
        async with asyncio.timeout(2 * PATIENCE):
            for number in numbers(3000):
                await self.client.send(QUEUE, number, confirm=False)
                while not (result := await cancelled_soon(anext(consumer), chance)):
                    cancellations += 1
                seen.append(result[0].text)
        self.assertEqual(seen, numbers(3000))
        self.assertGreater(cancellations, 2000)

    async def test_cancelled_receives_lose_nothing_of_a_backlog(self):
        consumer, chance, seen = await self.client.subscribe(QUEUE, ack="auto"), random.Random(2), []
        await self.client.send_many(QUEUE, numbers(3000))
        async with asyncio.timeout(PATIENCE):
            while len(seen) < 3000:
                seen += await cancelled_soon(consumer.receive(PATIENCE), chance) or []
        self.assertEqual([message.text for message in seen], numbers(3000))

    async def test_cancelled_sends_lose_no_confirmed_one_and_leave_nothing_open(self):
        chance = random.Random(3)
        outcomes = {number: await cancelled_soon(self.client.send(QUEUE, number), chance) for number in numbers(4000)}
        await self.client.send(QUEUE, "end")
        arrived = []
        async for message in await self.client.subscribe(QUEUE, ack="auto"):
            if message.text == "end":
                break
            arrived.append(message.text)
        confirmed = {number for number, outcome in outcomes.items() if outcome}
        self.assertLess(len(confirmed), 3000)
        self.assertLessEqual(confirmed, set(arrived))
        self.assertEqual(arrived, sorted(set(arrived), key=int))
        self.assertEqual(self.client.stats.open_calls, 0)

    async def test_a_send_that_is_cancelled_while_it_waits_is_withdrawn(self):
        may_connect = asyncio.Event()

        async def wait(attempt):
            await may_connect.wait()

        async with AsyncClient(self.broker.url, lazy=True, before_connect=wait) as client:
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(client.send(QUEUE, "withdrawn"), 0.01)
            may_connect.set()
            await client.send(QUEUE, "sent")
        self.assertEqual(self.broker.depth(QUEUE), 1)

    async def test_a_waiter_that_is_cancelled_does_not_take_the_wake_up_of_another(self):
        consumer = await self.client.subscribe(QUEUE, ack="auto")
        waiters = [asyncio.create_task(consumer.receive(PATIENCE)) for _ in range(6)]
        await asyncio.sleep(0.01)
        for waiter in waiters[0], waiters[-1]:
            waiter.cancel()
        await self.client.send_many(QUEUE, numbers(4))
        self.assertCountEqual([message.text for message in await asyncio.gather(*waiters[1:-1])], numbers(4))

    async def test_calls_that_are_ready_let_other_tasks_run(self):
        consumer, done, seen_at = await self.client.subscribe(QUEUE, ack="auto"), 0, [0]

        async def watch():
            while done < 2000:
                seen_at.append(done)
                await asyncio.sleep(0)

        watcher = asyncio.create_task(watch())
        for done in range(1, 1001):
            await self.client.send(QUEUE, str(done), confirm=False)
        await self.client.flush()
        async for _ in consumer:
            if (done := done + 1) == 2000:
                break
        await watcher
        self.assertLess(max(b - a for a, b in zip(seen_at, [*seen_at[1:], done])), 100)

    async def test_a_second_loop_shares_the_client_and_the_subscription(self):
        consumer = await self.client.subscribe(QUEUE)

        async def exchange(part):
            seen = []
            for number in numbers(600)[part::2]:
                await self.client.send(QUEUE, number)
                message = await consumer.receive(PATIENCE)
                seen.append(message.text)
                await message.ack()
            return seen

        here, there = await asyncio.gather(exchange(0), asyncio.to_thread(asyncio.run, exchange(1)))
        self.assertCountEqual(here + there, numbers(600))

    async def test_a_loop_that_has_ended_leaves_no_socket(self):
        def descriptors_after_a_loop():
            asyncio.run(self.client.send(QUEUE, ""))
            gc.collect()
            return len(os.listdir("/dev/fd"))

        counts = [await asyncio.to_thread(descriptors_after_a_loop) for _ in range(8)]
        self.assertLessEqual(counts[-1], counts[0] + 2)
