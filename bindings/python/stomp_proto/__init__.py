"""A STOMP client without I/O. `stomp_proto.aio` drives it on asyncio."""

from . import errors, events
from ._native import AckToken, Connection, Frame, Message, Stats, Subscription, Transaction

__all__ = ["AckToken", "Connection", "Frame", "Message", "Stats", "Subscription", "Transaction", "errors", "events"]
