"""Signals, a GIL that is held, the end of the interpreter, and forks. STOMP_LONG=1 makes them longer and timed."""

import os
import signal
import subprocess
import threading
import time
import unittest
from contextlib import suppress

from stomp_proto import Client, errors
from support import (
    IS_LONG,
    PATIENCE,
    QUEUE,
    Server,
    SlowLink,
    WithBroker,
    drain,
    eventually,
    numbers,
    python,
    receipt,
    run_python,
    texts,
)

ROUNDS = 25 if IS_LONG else 2


class Signals(unittest.TestCase):
    def test_ctrl_c_ends_every_blocking_call(self):
        def answer_only_subscribe(command, headers):
            if headers.get("destination") != "/queue/answered" or command != "SUBSCRIBE":
                return b""
            head = f"subscription:{headers['id']}\ndestination:/queue/answered\nmessage-id:1\nack:1"
            return receipt(command, headers) + f"MESSAGE\n{head}\n\n\0".encode()

        # A shell ignores SIGINT for what it starts in the background.
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        server, mute = Server(self, answer_only_subscribe), Server(self, connected=b"")
        client = Client(server.url, timeout=PATIENCE, shutdown_timeout=PATIENCE)
        consumer, other = client.subscribe("/queue/answered"), client.subscribe("/queue/answered")
        message, statuses = next(consumer), client.statuses()
        next(statuses)
        calls = {
            "connect": lambda: Client(mute.url),
            "send": lambda: client.send(QUEUE, ""),
            "send_many": lambda: client.send_many(QUEUE, ["", ""]),
            "request": lambda: client.request(QUEUE, ""),
            "subscribe": lambda: client.subscribe(QUEUE),
            "next": lambda: next(consumer),
            "receive": lambda: consumer.receive(PATIENCE),
            "ack_confirmed": message.ack_confirmed,
            "commit": lambda: client.begin().commit(),
            "flush": client.flush,
            "statuses": lambda: next(statuses),
            "idle worker": lambda: consumer.worker(print).run(),
            "busy worker": client.subscribe("/queue/answered").worker(lambda _: time.sleep(PATIENCE)).run,
            "unsubscribe": other.close,
            "close": client.close,
        }
        delays = {}
        for name, call in calls.items():
            with self.subTest(name):
                delays[name] = self.delay_of_interrupt(call)
        server.close()
        with suppress(errors.StompError):
            client.close()
        if IS_LONG:
            print(f"\nthe slowest Ctrl-C took {max(delays.values()) * 1000:.0f} ms")
            self.assertEqual({name: delay for name, delay in delays.items() if delay > 0.1}, {})

    def delay_of_interrupt(self, call):
        sent = []

        def interrupt():
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        timer = threading.Timer(0.06, interrupt)
        try:
            with self.assertRaises(KeyboardInterrupt):
                timer.start()
                call()
        finally:
            timer.cancel()
        delay = time.monotonic() - sent[0]
        self.assertLess(delay, 5, "the call ended by its own time-out")
        return delay


class HeldGil(unittest.TestCase):
    def test_heart_beats_go_on(self):
        """A call of each client is pending, so the I/O thread has both kinds of waker to wake meanwhile."""
        seconds = 60 if IS_LONG else 2

        def answer_late(command, headers):
            if command == "SEND":
                threading.Timer(0.7, server.sockets[1].sendall, [receipt(command, headers)]).start()
                return b""
            return receipt(command, headers)

        server = Server(self, answer_late)
        program = """
            import asyncio, ctypes, sys, time
            from stomp_proto import AsyncClient

            async def main():
                async with AsyncClient(sys.argv[1], heart_beat=(0.1, 0), timeout=600) as client:
                    blocking = asyncio.to_thread(client._session.send("/queue/a", "", {}).wait)
                    sends = asyncio.gather(client.send("/queue/a", ""), blocking)
                    await asyncio.sleep(0.1)
                    print(time.monotonic())
                    ctypes.PyDLL(None).sleep(int(sys.argv[2]))
                    print(time.monotonic())
                    await sends
                    assert client.stats.reconnects == 0

            asyncio.run(main())
        """
        process = run_python(program, server.url, seconds, timeout=seconds + PATIENCE)
        self.assertEqual((process.returncode, process.stderr), (0, ""))
        start, end = map(float, process.stdout.split())
        beats = [beat for beat in server.beats if start + 0.8 < beat < end]
        self.assertGreater(len(beats), 2 * seconds)
        if IS_LONG:
            gap = max(later - beat for beat, later in zip(beats, [*beats[1:], end]))
            print(f"\n{len(beats)} heart-beats in {end - start:.0f} s, at most {gap * 1000:.0f} ms apart")
            self.assertLess(gap, 1)


class Exit(WithBroker):
    TAKE = """
        import asyncio, itertools, multiprocessing, sys, threading, time
        from stomp_proto import AsyncClient, Client

        def take(client):
            messages = list(itertools.islice(client.subscribe("/queue/jobs"), 50))
            client.send_many("/queue/last", ["x" * 20000] * 50, confirm=False)
            for message in messages:
                message.ack()
    """

    def assert_all_arrives(self, ending):
        link = SlowLink(self, self.broker)
        for _ in range(ROUNDS):
            self.client.send_many(QUEUE, numbers(50))
            self.assert_silent_success(run_python(self.TAKE.rstrip(" ") + ending, link.url))
            self.assertEqual((self.broker.depth(QUEUE), self.broker.purge("/queue/last")), (0, 50))

    def test_with_a_client_that_is_open(self):
        self.assert_all_arrives("        client = Client(sys.argv[1]); take(client)")

    def test_with_a_client_that_was_dropped(self):
        self.assert_all_arrives("        take(Client(sys.argv[1]))")

    def test_of_a_child_of_multiprocessing(self):
        self.assert_all_arrives("""
        def work():
            global client
            client = Client(sys.argv[1])
            take(client)

        multiprocessing.get_context("fork").Process(target=work).start()
        """)

    def test_with_daemon_threads_in_every_kind_of_call(self):
        self.assert_all_arrives("""
        client = Client(sys.argv[1])

        def send():
            for _ in range(100000):
                client.send("/topic/busy", "x")

        def work():
            worker = client.subscribe("/topic/busy").worker
            worker(repr, concurrency=3, order_by=lambda message: message.id, dead_letter="/queue/failed").run()

        async def consume():
            async with AsyncClient(sys.argv[1]) as client:
                async for message in await client.subscribe("/topic/busy"):
                    await message.ack()

        for target in send, send, work, client.subscribe("/queue/idle").receive, lambda: asyncio.run(consume()):
            threading.Thread(target=target, daemon=True).start()
        time.sleep(0.1)
        take(client)
        """)

    def test_with_a_loop_that_has_ended_under_a_pending_call(self):
        self.assert_all_arrives("""
        async def main():
            global client
            client = await AsyncClient(sys.argv[1]).connect()
            jobs = await client.subscribe("/queue/jobs")
            for _ in range(50):
                await (await anext(jobs)).ack()
            asyncio.create_task(jobs.receive())
            await client.send_many("/queue/last", ["x" * 20000] * 50, confirm=False)

        asyncio.run(main())
        """)

    def test_with_a_silent_broker_it_warns_and_ends(self):
        program = """
            import sys, stomp_proto
            client = stomp_proto.Client(sys.argv[1], shutdown_timeout=0.2)
            client.send("/queue/a", "", confirm=False)
        """
        process = run_python(program, Server(self).url)
        self.assertEqual(process.returncode, 0)
        self.assertIn("a client was open at exit", process.stderr)


class Fork(WithBroker):
    def test_the_child_leaves_the_session_alone_and_connects_by_itself(self):
        self.client.send(QUEUE, "held")
        program = """
            import asyncio, gc, os, sys, threading, warnings
            from stomp_proto import AsyncClient, Client, errors

            warnings.simplefilter("ignore", DeprecationWarning)

            async def send():
                async with AsyncClient(sys.argv[1]) as client:
                    await client.send("/queue/children", "async")

            def keep_busy():
                while not done.is_set():
                    client.send_many("/topic/busy", ["x"] * 100)

            with Client(sys.argv[1]) as client, client.subscribe("/queue/jobs") as jobs, client.begin() as transaction:
                job, done = next(jobs), threading.Event()
                transaction.send("/queue/parent", "once")
                busy = threading.Thread(target=keep_busy)
                busy.start()
                for _ in range(int(sys.argv[2])):
                    if child := os.fork():
                        assert os.waitpid(child, 0)[1] == 0
                        continue
                    assert job.text == "held"
                    for call in job.ack, jobs.receive, client.flush, transaction.commit, lambda: client.stats:
                        try:
                            call()
                            os._exit(1)
                        except errors.InvalidError as error:
                            assert "fork" in str(error)
                    del job, call
                    gc.collect()
                    Client(sys.argv[1]).send("/queue/children", "blocking")
                    asyncio.run(send())
                    sys.exit()
                done.set()
                busy.join()
                assert client.stats.reconnects == 0
                job.ack_confirmed()
        """
        self.assert_silent_success(run_python(program, self.broker.url, 4 * ROUNDS, timeout=4 * PATIENCE))
        depths = [self.broker.depth(queue) for queue in (QUEUE, "/queue/parent", "/queue/children")]
        self.assertEqual(depths, [0, 1, 8 * ROUNDS])

    def test_the_broker_notices_a_dead_parent_while_its_child_lives(self):
        self.client.send(QUEUE, "held")
        program = """
            import os, sys, warnings
            from stomp_proto import Client

            warnings.simplefilter("ignore", DeprecationWarning)
            job = next(Client(sys.argv[1], heart_beat=(0, 0)).subscribe("/queue/jobs"))
            if os.fork() == 0:
                print("forked", flush=True)
                sys.stdin.readline()
                print("alive", flush=True)
                os._exit(0)
            os.wait()
        """
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(python(program, self.broker.url), **pipes) as parent:
            self.assertEqual((parent.stdout.readline(), self.broker.unacked(QUEUE)), ("forked\n", 1))
            parent.kill()
            eventually(lambda: self.broker.unacked(QUEUE) == 0)
            self.assertEqual(parent.communicate("\n", timeout=PATIENCE)[0], "alive\n")
        self.assertEqual(texts(drain(self.client, QUEUE, 1)), ["held"])

    def test_a_pool_forks_from_a_process_with_a_broker_and_a_client(self):
        program = """
            import multiprocessing, warnings
            from stomp_proto import Client
            from stomp_proto.testing import Broker

            warnings.simplefilter("ignore", DeprecationWarning)

            def send(number):
                with Client(broker.url) as own:
                    own.send("/queue/a", str(number))

            with Broker() as broker, Client(broker.url) as client:
                with multiprocessing.get_context("fork").Pool(3) as pool:
                    pool.map(send, range(12))
                client.send("/queue/a", "parent")
                print(broker.depth("/queue/a"), client.stats.reconnects)
        """
        self.assert_silent_success(run_python(program), "13 0\n")
