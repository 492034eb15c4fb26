//! Error codes, their messages, and the guard that keeps panics from C.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use stomp_proto::Error;

/// The result of a call. A refused call changes nothing and writes nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StompStatus {
    Ok,
    NullPointer,
    /// Text that is not UTF-8, or a number that is no StompAckMode.
    InvalidArgument,
    /// A bug in the library. The connection can only be freed.
    Panic,
    /// A kind that is newer than this binding. stomp_last_error_code() names it.
    Other,
    InvalidSetting,
    NoVersions,
    NotConnected,
    Closing,
    Closed,
    /// The only one to retry: do so after stomp_poll_transmit.
    OutputFull,
    Unwritable,
    ReservedHeader,
    InapplicableOption,
    ForeignHandle,
    SubscriptionEnded,
    TransactionEnded,
    SubscriptionIdInUse,
    InvalidSubscriptionId,
    NackInAutoMode,
    NackUnsupported,
    NackAfterAck,
    CoversOtherTransaction,
    /// This broker would not deliver the message again. Use stomp_discard, or leave it unacked.
    NackWouldDrop,
    NackInTransaction,
    /// The one refusal that changes something: the transaction can then only be aborted.
    CannotSettle,
    TransactionFailed,
    CoversUnreadable,
    /// The broker would drop the message or ignore a header.
    Unsupported,
    QueueGone,
    /// A durable subscription lacks a client id, a name or a topic.
    InvalidDurable,
}

#[derive(Clone, Copy)]
pub enum Failure {
    NullPointer,
    InvalidArgument(&'static str),
    Panic,
    Refused(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

pub fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or(Failure::NullPointer)
}

#[inline]
pub fn guard(call: impl FnOnce() -> Result) -> StompStatus {
    let report = || call().map_or_else(record, |()| StompStatus::Ok);
    catch_unwind(AssertUnwindSafe(report)).unwrap_or_else(|_| record(Failure::Panic))
}

thread_local! {
    static LAST: RefCell<[CString; 2]> = RefCell::default();
}

#[cold]
fn record(failure: Failure) -> StompStatus {
    let (status, code, message) = match failure {
        Failure::NullPointer => (StompStatus::NullPointer, "null-pointer", "a required pointer is NULL".into()),
        Failure::InvalidArgument(why) => (StompStatus::InvalidArgument, "invalid-argument", why.into()),
        Failure::Panic => (StompStatus::Panic, "panic", "the library has panicked: free the connection".into()),
        Failure::Refused(error) => (status_of(error), error.code(), error.to_string()),
    };
    // The slot is gone if C calls from a thread's destructor.
    let _ = LAST.try_with(|last| last.replace([code, &message].map(|text| CString::new(text).unwrap_or_default())));
    status
}

fn status_of(error: Error) -> StompStatus {
    match error {
        Error::InvalidSetting { .. } => StompStatus::InvalidSetting,
        Error::NoVersions => StompStatus::NoVersions,
        Error::NotConnected => StompStatus::NotConnected,
        Error::Closing => StompStatus::Closing,
        Error::Closed => StompStatus::Closed,
        Error::OutputFull => StompStatus::OutputFull,
        Error::Unwritable(_) => StompStatus::Unwritable,
        Error::ReservedHeader { .. } => StompStatus::ReservedHeader,
        Error::InapplicableOption { .. } => StompStatus::InapplicableOption,
        Error::ForeignHandle => StompStatus::ForeignHandle,
        Error::SubscriptionEnded => StompStatus::SubscriptionEnded,
        Error::TransactionEnded => StompStatus::TransactionEnded,
        Error::SubscriptionIdInUse => StompStatus::SubscriptionIdInUse,
        Error::InvalidSubscriptionId => StompStatus::InvalidSubscriptionId,
        Error::NackInAutoMode => StompStatus::NackInAutoMode,
        Error::NackUnsupported => StompStatus::NackUnsupported,
        Error::NackAfterAck => StompStatus::NackAfterAck,
        Error::CoversOtherTransaction => StompStatus::CoversOtherTransaction,
        Error::NackWouldDrop => StompStatus::NackWouldDrop,
        Error::NackInTransaction => StompStatus::NackInTransaction,
        Error::CannotSettle => StompStatus::CannotSettle,
        Error::TransactionFailed => StompStatus::TransactionFailed,
        Error::CoversUnreadable => StompStatus::CoversUnreadable,
        Error::Unsupported(_) => StompStatus::Unsupported,
        Error::QueueGone => StompStatus::QueueGone,
        Error::InvalidDurable(_) => StompStatus::InvalidDurable,
        _ => StompStatus::Other,
    }
}

fn last(part: usize) -> *const c_char {
    LAST.try_with(|last| last.borrow()[part].as_ptr()).unwrap_or(c"".as_ptr())
}

/// The stable name of this thread's last failure, such as "output-full". Lent until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_last_error_code() -> *const c_char {
    last(0)
}

/// This thread's last failure as a sentence. Lent until its next one.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_last_error() -> *const c_char {
    last(1)
}
