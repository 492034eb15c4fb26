"""Why a call was refused. A refused call writes nothing, and only `CannotSettleError` changes anything."""


class StompError(Exception):
    """The base of every kind. `code` is the kind's stable name."""

    code: str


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


class UnsupportedError(StompError):
    """The broker would drop the message or ignore a header."""

    code = "unsupported"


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
