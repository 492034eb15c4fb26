"""From a client's arguments to the call that connects it."""

import asyncio
import inspect
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Any

from . import _native, _process
from ._base import describe
from ._options import Attempt, BeforeConnect, ClientOptions
from .errors import InvalidError, InvalidSettingError

_CORE_NAMES = {"virtual_host": "host", "connect_headers": "headers", "max_reconnects": "max_reconnects"}


def connect(
    url: str | Iterable[str], given: ClientOptions, loop: asyncio.AbstractEventLoop | None
) -> "_native.Call[_native.Session]":
    """`loop` is where an asynchronous `before_connect` runs."""
    urls = [url] if isinstance(url, str | bytes | bytearray) else list(url)
    for each in urls:
        if not isinstance(each, str):
            raise TypeError(f"a URL is str, not {type(each).__name__}")
    _process.prepare()
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    hook, is_lazy = options.pop("before_connect", None), bool(options.pop("lazy", False))
    settings = _take_settings(options)
    _read_certificates(options)
    try:
        connector = _native.Connector(urls, settings, options)
    except InvalidSettingError as error:
        raise InvalidError(*error.args) from None
    if hook is not None:
        if not callable(hook) or (loop is None and inspect.iscoroutinefunction(hook)):
            raise TypeError("before_connect must be a function, and only that of an AsyncClient can be async")
        _process.start_thread("attempts", _serve_attempts, connector.ask_before_connect(), hook, loop)
    return connector.connect(is_lazy)


def _take_settings(options: dict[str, Any]) -> dict[str, object]:
    settings = dict(options.pop("settings", {}))
    settings.update({core: options.pop(name) for name, core in _CORE_NAMES.items() if name in options})
    for name in options.keys() & {"heart_beat", "reconnect_delay"}:
        match options.pop(name):
            case [int() | float(), int() | float()] as pair:
                settings[name] = [round(seconds * 1000) for seconds in pair]
            case _:
                raise TypeError(f"argument '{name}': it is a pair of times in seconds")
    return settings


def _read_certificates(options: dict[str, Any]) -> None:
    if "ca_file" in options:
        options["_roots"] = Path(options.pop("ca_file")).read_bytes()
    if "cert_file" in options:
        chain = options.pop("cert_file")
        options["_identity"] = Path(chain).read_bytes(), Path(options.pop("key_file", chain)).read_bytes()
    elif "key_file" in options:
        raise InvalidError("key_file needs cert_file")


def _serve_attempts(
    attempts: "_native.Questions[str]", hook: BeforeConnect, loop: asyncio.AbstractEventLoop | None
) -> None:
    while asked := attempts.next().wait_in_background():
        # A hook that hangs fails its own attempt, and must not hold up the later ones.
        _process.start_thread("before-connect", _run_hook, *asked, hook, loop)


def _run_hook(
    address: str, question: _native.Question, hook: BeforeConnect, loop: asyncio.AbstractEventLoop | None
) -> None:
    attempt = Attempt(address)
    try:
        result: object = hook(attempt)
        if loop and inspect.isawaitable(result):
            result = asyncio.run_coroutine_threadsafe(_awaited(result), loop).result()
        if result is not None and result is not attempt:
            raise TypeError("it must set fields of its argument, such as attempt.credentials, and return nothing")
        question.succeed(attempt)
    except Exception as error:  # noqa: BLE001 - it fails the attempt, which is logged
        question.fail(describe(error))


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable
