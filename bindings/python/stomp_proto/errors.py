"""Why a call failed.

`Client` and `AsyncClient` raise the kinds from `InvalidError` to `UnsupportedError`. `Connection` raises that last one
and those after it. A call that it refuses writes nothing, and only `CannotSettleError` changes anything.
"""

from collections.abc import Sequence

from ._native import Frame


class StompError(Exception):
    """The base of every kind. `code` is the kind's stable name."""

    code: str
    frame: Frame | None = None
    """The broker's ERROR frame, if one is behind this."""
    unconfirmed: Sequence[int] = ()
    """After `send_many`, the indices of the bodies that have failed or were not sent."""

    def __reduce__(self) -> tuple[object, ...]:
        # Process pools pickle exceptions, which a frame does not allow. The text has the broker's words too.
        return type(self), self.args, {**vars(self), "frame": None}


class InvalidError(StompError):
    """A URL, a header or the call itself cannot be used. Nothing was sent, and repeating it will not help."""

    code = "invalid"


class ConnectError(StompError):
    """There is no connection: DNS, TCP, TLS or the handshake failed, or the client has given up reconnecting."""

    code = "connect"


class RefusedError(StompError):
    """The broker said no, to a login, a send, a subscription or a commit. `frame` has its words."""

    code = "refused"


class NotSentError(StompError):
    """The call certainly had no effect, so it is safe to repeat."""

    code = "not-sent"


class UnknownOutcomeError(StompError):
    """The call may or may not have had its effect. Repeating it risks a duplicate, not a loss."""

    code = "unknown"


class NoReplyError(StompError):
    """A request went out, and no reply came in time or before the connection ended."""

    code = "no-reply"


class BufferOverflowError(StompError):
    """A subscription was ended because its unread messages held up the rest of the connection, or cost it."""

    code = "overflow"


class UnreadableError(StompError):
    """A message could not be read, and that ended its subscription, or failed its request or a cumulative ack."""

    code = "unreadable"


class EndedError(StompError):
    """A subscription was removed, or was waited for after its end."""

    code = "ended"


class UnsupportedError(StompError):
    """This broker would drop the message or ignore what the call asks for. Nothing was sent."""

    code = "unsupported"


class InvalidSettingError(StompError):
    """There is no such setting, or the value does not suit it."""

    code = "invalid-setting"


class NoVersionsError(StompError):
    """The settings allow no version of STOMP."""

    code = "no-versions"


class NotConnectedError(StompError):
    """The handshake is not over."""

    code = "not-connected"


class ClosingError(StompError):
    """A graceful close has begun."""

    code = "closing"


class ClosedError(StompError):
    """The connection has ended."""

    code = "closed"


class OutputFullError(StompError):
    """Too much output is queued. The only kind to retry: do so after `poll_transmit`."""

    code = "output-full"


class UnwritableError(StompError):
    """A header cannot be written in the agreed version."""

    code = "unwritable"


class ReservedHeaderError(StompError):
    """The connection writes this header itself."""

    code = "reserved-header"


class InapplicableOptionError(StompError):
    """The command has no use for one of the options."""

    code = "inapplicable-option"


class ForeignHandleError(StompError):
    """The handle or message belongs to another connection."""

    code = "foreign-handle"


class SubscriptionEndedError(StompError):
    """The subscription is no longer there."""

    code = "subscription-ended"


class TransactionEndedError(StompError):
    """The transaction was committed or aborted, or its transport is gone."""

    code = "transaction-ended"


class SubscriptionIdInUseError(StompError):
    """Another subscription has this id."""

    code = "subscription-id-in-use"


class InvalidSubscriptionIdError(StompError):
    """The id is empty, or holds a backslash or a line break."""

    code = "invalid-subscription-id"


class NackInAutoModeError(StompError):
    """The broker already counts the message as consumed."""

    code = "nack-in-auto-mode"


class NackUnsupportedError(StompError):
    """STOMP 1.0 has no NACK."""

    code = "nack-unsupported"


class NackAfterAckError(StompError):
    """The message was acked."""

    code = "nack-after-ack"


class CoversOtherTransactionError(StompError):
    """An earlier message of the subscription is settled in another, open transaction."""

    code = "covers-other-transaction"


class NackWouldDropError(StompError):
    """This broker would not deliver the message again. Use `discard`, or leave it unacked."""

    code = "nack-would-drop"


class NackInTransactionError(StompError):
    """This broker takes no NACK in a transaction, so discard the message outside it."""

    code = "nack-in-transaction"


class CannotSettleError(StompError):
    """The message has expired or was settled before. Its transaction can then only be aborted."""

    code = "cannot-settle"


class TransactionFailedError(StompError):
    """An ack of the transaction cannot take effect. It stays open until it is aborted."""

    code = "transaction-failed"


class CoversUnreadableError(StompError):
    """The broker's cumulative ack would settle an unreadable message along with the others."""

    code = "covers-unreadable"


class QueueGoneError(StompError):
    """The broker has said that the queue is gone, and would confirm a send to it all the same."""

    code = "queue-gone"


class InvalidDurableError(StompError):
    """A durable subscription lacks a client id, a name or a topic."""

    code = "invalid-durable"


_KINDS = {kind.code: kind for kind in StompError.__subclasses__()}


def _make(code: str, message: str) -> StompError:
    # A kind that is newer than this binding still has its code.
    error = _KINDS.get(code, StompError)(message)
    error.code = code
    return error
