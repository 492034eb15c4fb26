"""Runs the handlers of the Rust worker, which decides what runs when, and what is acked, retried or dead-lettered."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from traceback import clear_frames
from typing import Any, Self

from . import _native
from ._base import cleaning_up, describe
from ._delivery import AsyncDelivery, BaseDelivery, Delivery
from ._loop import finish
from ._options import WorkerOptions
from ._process import is_exiting, start_thread
from .errors import InvalidError

_log = logging.getLogger("stomp_proto.worker")


class BaseWorker:
    def __init__(
        self, inbox: _native.Inbox, handler: Callable[[Any], object], options: WorkerOptions, kind: type[BaseDelivery]
    ) -> None:
        # Calling a generator would do none of its work, and the message would be acked.
        if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler) or not callable(handler):
            raise TypeError("the handler must be a function that takes a message, and no generator")
        if callable(key_of := options.get("order_by")):
            options = {**options, "order_by": partial(_hash_of_key, key_of, kind)}
        self._run = inbox.worker(options)
        self._concurrency = options.get("concurrency") or 1
        self._failures: list[BaseException] = []
        self._is_in_background = False

    def stop(self) -> None:
        """Has `run` start nothing new, and return once the running handlers are finished and acked.

        It does not wait. Any thread can call it, and so can a handler or a signal's handler.
        """
        self._run.stop()

    def _start_in_background(self) -> "tuple[_native.Call[object], _native.Questions[_native.Received]]":
        run, jobs = self._run.start()
        # The worker checks its settings in its first step.
        run.begin()
        self._is_in_background = True
        return run, jobs

    def _end_with(self, failure: BaseException) -> None:
        self._failures.append(failure)
        self._run.abort()
        # The exit ends every daemon thread with an exception, which is no news.
        if self._is_in_background and failure is self._failures[0] and not is_exiting():
            _log.error("the worker has failed, and handles no more messages: %s", describe(failure), exc_info=failure)
        # The handler's frames hold its message, which would keep the subscription and all that it has prefetched.
        clear_frames(failure.__traceback__)

    def _raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]


def check_ack_mode(ack: str | None) -> None:
    if ack not in (None, "client-individual"):
        raise InvalidError(f'a worker acks each message by itself, so subscribe without ack="{ack}"')


def _hash_of_key(key_of: Callable[[Any], Hashable], kind: type[BaseDelivery], received: _native.Received) -> int | None:
    message = kind(received)
    try:
        return hash(key_of(message))
    except Exception:  # noqa: BLE001 - the message is still handled
        _log.warning("order_by has failed on %r, which keeps no order", message, exc_info=True)
        return None


def _fail(question: _native.Question, message: BaseDelivery, error: BaseException) -> None:
    _log.warning("the handler has failed on %r", message, exc_info=error)
    question.fail(describe(error))


def _succeed(question: _native.Question, result: object) -> None:
    """Has the message acked, unless the handler has returned its work undone. No retry would mend that."""
    if result is not None:
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the handler has returned a generator, whose work would never run")
        # A task runs whether or not it is awaited.
        if inspect.isawaitable(result) and not asyncio.isfuture(result):
            if inspect.iscoroutine(result):
                result.close()
            raise TypeError("the handler has returned a coroutine: await it, in the async handler of an AsyncClient")
    question.succeed()


class Worker(BaseWorker):
    """Calls a handler for each message, and acks the message when the handler returns.

    An exception is a failed attempt, and after the last one the message goes to a dead-letter queue. A message can
    come twice, so the work must be safe to repeat. As a context manager it runs in the background until the block ends.
    """

    def __init__(self, inbox: _native.Inbox, handler: Callable[[Delivery], object], options: WorkerOptions) -> None:
        if inspect.iscoroutinefunction(handler):
            raise TypeError("an async handler needs an AsyncClient")
        super().__init__(inbox, handler, options, Delivery)
        self._handler = handler

    def run(self) -> None:
        """Works until `stop` or the client's close. Handlers run on this thread, and on `concurrency - 1` others.

        Ctrl-C ends it at once, and the messages whose handlers have not returned stay with the broker.
        """
        run, jobs = self._run.start()
        try:
            self._work(run, jobs)
        except BaseException as failure:
            self._end_with(failure)
            raise
        self._raise_failure()

    def _work(self, run: "_native.Call[object]", jobs: "_native.Questions[_native.Received]") -> None:
        # It has a thread of its own, so that acks and retries do not wait for a handler.
        driver = start_thread("worker", self._guarded, run.wait)
        try:
            for _ in range(self._concurrency - 1):
                start_thread("handler", self._guarded, self._serve, jobs)
            self._serve(jobs)
        finally:
            self._run.abort()
            driver.join()

    def _serve(self, jobs: "_native.Questions[_native.Received]") -> None:
        while job := jobs.next().wait():
            self._handle(*job)
            # A message that is kept would keep its subscription.
            del job

    def _handle(self, received: _native.Received, question: _native.Question) -> None:
        message = Delivery(received)
        try:
            result = self._handler(message)
        except Exception as error:  # noqa: BLE001 - it is a failed attempt
            _fail(question, message, error)
        else:
            _succeed(question, result)

    def _guarded(self, work: Callable[..., object], *arguments: object) -> None:
        try:
            work(*arguments)
        except BaseException as failure:  # noqa: BLE001 - the owner's thread raises it
            self._end_with(failure)

    def __enter__(self) -> Self:
        self._background = start_thread("handler", self._guarded, self._work, *self._start_in_background())
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.stop()
        try:
            self._background.join()
        finally:
            self._run.abort()
        with cleaning_up(after=error):
            self._raise_failure()


class AsyncWorker(BaseWorker):
    """`Worker` for asyncio. Under `async with` it runs in the background until the block ends."""

    def __init__(
        self, inbox: _native.Inbox, handler: Callable[[AsyncDelivery], Awaitable[object]], options: WorkerOptions
    ) -> None:
        super().__init__(inbox, handler, options, AsyncDelivery)
        self._handler = handler
        self._is_cancelling = False

    async def run(self) -> None:
        """Works until `stop` or the client's close, with a task for each of `concurrency` handlers.

        Cancelling it cancels the handlers, and their messages stay with the broker.
        """
        await self._work(*self._run.start())

    async def _work(self, run: "_native.Call[object]", jobs: "_native.Questions[_native.Received]") -> None:
        driver = self._driver = asyncio.create_task(finish(run))
        handlers = [asyncio.create_task(self._serve(jobs)) for _ in range(self._concurrency)]
        try:
            await asyncio.wait([driver, *handlers], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._is_cancelling = True
            self._run.abort()
            for task in handlers:
                task.cancel()
            for outcome in await asyncio.gather(driver, *handlers, return_exceptions=True):
                if isinstance(outcome, BaseException) and not isinstance(outcome, asyncio.CancelledError):
                    self._end_with(outcome)
        self._raise_failure()

    def _is_ending(self) -> bool:
        """A handler can cancel its own task, so that tells nothing. A loop that ends cancels the driver with it."""
        return self._is_cancelling or self._driver.cancelling() > 0

    async def _serve(self, jobs: "_native.Questions[_native.Received]") -> None:
        task = asyncio.current_task()
        while not self._is_ending():
            try:
                # A cancellation that one handler has left behind must not hit the next.
                while task and task.cancelling():
                    task.uncancel()
                    await asyncio.sleep(0)
                job = await finish(jobs.next())
            except asyncio.CancelledError:
                continue
            if job is None:
                return
            await self._handle(*job)
            del job

    async def _handle(self, received: _native.Received, question: _native.Question) -> None:
        message = AsyncDelivery(received)
        try:
            result: object = self._handler(message)
            if inspect.isawaitable(result):
                result = await result
        except (Exception, asyncio.CancelledError) as error:
            # A handler also gets CancelledError from awaiting something that was cancelled, which is its own failure.
            if not self._is_ending():
                _fail(question, message, error)
            elif isinstance(error, Exception):
                raise
        else:
            _succeed(question, result)

    async def __aenter__(self) -> Self:
        self._background = asyncio.create_task(self._work(*self._start_in_background()))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.stop()
        with cleaning_up(after=error):
            await self._background
