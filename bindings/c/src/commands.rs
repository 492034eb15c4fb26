//! The client's commands.

use std::mem::MaybeUninit;
use std::time::Duration;

use stomp_proto::client::{AckToken, Settled};
use stomp_proto::{AckMode, Client, Connection, Error, Options};

use crate::drive::{STOMP_NEVER, StompConnection, with};
use crate::frame::StompFrame;
use crate::status::{Failure, Result, StompStatus, required};
use crate::values::{StompAckToken, StompBytes, StompSubscription, StompTransaction, array, give};

/// When a subscription's messages count as consumed. There is no default, since AUTO can lose some.
#[repr(C)]
pub enum StompAckMode {
    Auto = 1,
    Client,
    ClientIndividual,
}

/// It arrives as a number, since C lets an enum hold any.
fn ack_mode(mode: u32) -> Result<AckMode> {
    match mode {
        _ if mode == StompAckMode::Auto as u32 => Ok(AckMode::Auto),
        _ if mode == StompAckMode::Client as u32 => Ok(AckMode::Client),
        _ if mode == StompAckMode::ClientIndividual as u32 => Ok(AckMode::ClientIndividual),
        _ => Err(Failure::InvalidArgument("the mode is no StompAckMode")),
    }
}

/// What came of an ack, a nack or a discard.
#[repr(C)]
pub enum StompSettled {
    Queued,
    /// The mode is AUTO, the message has no subscription here, or it was settled before.
    NotNeeded,
    /// The subscription or the connection is gone, and the broker redelivers.
    Expired,
    /// A result that is newer than this binding.
    Other,
}

impl From<Settled> for StompSettled {
    fn from(settled: Settled) -> Self {
        match settled {
            Settled::Queued => Self::Queued,
            Settled::NotNeeded => Self::NotNeeded,
            Settled::Expired => Self::Expired,
            _ => Self::Other,
        }
    }
}

#[repr(C)]
pub struct StompHeader {
    pub name: StompBytes,
    pub value: StompBytes,
}

/// A time to live, and the time since 1970 at which it starts, both in milliseconds.
#[repr(C)]
pub struct StompTtl {
    pub ttl: u64,
    pub unix_time: u64,
}

/// Extras for one command. All zeroes is none, and so is a NULL in place of the struct.
#[repr(C)]
pub struct StompOptions {
    pub headers: *const StompHeader,
    pub header_count: usize,
    /// Asks for one RECEIPT event with this tag.
    pub receipt: *const u64,
    /// Makes a send, ack, nack or discard part of a transaction.
    pub transaction: *const StompTransaction,
    /// Passes on a received message's headers in a send.
    pub forward: *const StompFrame,
    /// Leaves content-length out unless the body holds a NUL.
    pub without_content_length: bool,
    /// Limits how many unacked messages the broker sends to a subscription.
    pub prefetch: *const u32,
    /// Makes a subscription durable under this name. It needs the setting "client_id".
    pub durable: *const StompBytes,
    /// Limits a subscription to the messages that match this JMS selector.
    pub selector: *const StompBytes,
    /// Has the broker drop a sent message that it has not delivered in time.
    pub ttl: *const StompTtl,
}

unsafe fn read(given: Option<&StompOptions>) -> Result<Options<'_>> {
    let mut options = Options::new();
    let Some(given) = given else { return Ok(options) };
    unsafe {
        for header in array(given.headers, given.header_count)? {
            options = options.header(header.name.text()?, header.value.text()?);
        }
        if let Some(&tag) = given.receipt.as_ref() {
            options = options.receipt(tag);
        }
        if let Some(transaction) = given.transaction.as_ref() {
            options = options.transaction(&transaction.handle()?);
        }
        if let Some(&count) = given.prefetch.as_ref() {
            options = options.prefetch(count);
        }
        if let Some(name) = given.durable.as_ref() {
            options = options.durable(name.text()?);
        }
        if let Some(selector) = given.selector.as_ref() {
            options = options.selector(selector.text()?);
        }
        if let Some(&StompTtl { ttl, unix_time }) = given.ttl.as_ref() {
            options = options.ttl(Duration::from_millis(ttl), Duration::from_millis(unix_time));
        }
        if let Some(message) = given.forward.as_ref() {
            options = options.forward(&message.frame);
        }
    }
    Ok(if given.without_content_length { options.without_content_length() } else { options })
}

/// Queues a message. Only a receipt tells that it arrived.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_send(
    connection: Option<&mut StompConnection>,
    destination: StompBytes,
    body: StompBytes,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.send_with(destination.text()?, body.bytes()?, &read(options)?)?) })
}

/// Subscribes, now or once connected, and again after each reconnect. `mode` is a StompAckMode.
/// `subscription` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_subscribe(
    connection: Option<&mut StompConnection>,
    destination: StompBytes,
    mode: u32,
    options: Option<&StompOptions>,
    subscription: Option<&mut MaybeUninit<StompSubscription>>,
) -> StompStatus {
    with(connection, |this| unsafe {
        let made = this.client.subscribe_with(destination.text()?, ack_mode(mode)?, &read(options)?)?;
        give(subscription, made.into());
        Ok(())
    })
}

/// stomp_subscribe under an id of the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_subscribe_as(
    connection: Option<&mut StompConnection>,
    id: StompBytes,
    destination: StompBytes,
    mode: u32,
    options: Option<&StompOptions>,
    subscription: Option<&mut MaybeUninit<StompSubscription>>,
) -> StompStatus {
    with(connection, |this| unsafe {
        let made = this.client.subscribe_as(id.text()?, destination.text()?, ack_mode(mode)?, &read(options)?)?;
        give(subscription, made.into());
        Ok(())
    })
}

/// Ends a subscription. Its unsettled messages expire.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_unsubscribe(
    connection: Option<&mut StompConnection>,
    subscription: Option<&StompSubscription>,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe {
        Ok(this.client.unsubscribe_with(&required(subscription)?.handle()?, &read(options)?)?)
    })
}

/// Unsubscribes by id, also one that was never used here.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_unsubscribe_id(
    connection: Option<&mut StompConnection>,
    id: StompBytes,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.unsubscribe_id(id.text()?, &read(options)?)?) })
}

/// Removes a durable subscription with its backlog. A receipt is confirmed too if there was none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_remove_durable(
    connection: Option<&mut StompConnection>,
    topic: StompBytes,
    name: StompBytes,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.remove_durable(topic.text()?, name.text()?, &read(options)?)?) })
}

/// Asks for a RECEIPT event with this tag, which shows that the broker has read all that was queued before.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_flush(connection: Option<&mut StompConnection>, tag: u64) -> StompStatus {
    with(connection, |this| Ok(this.client.flush(tag)?))
}

/// Tells the broker that a message was consumed. `settled` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_ack(
    connection: Option<&mut StompConnection>,
    token: Option<&StompAckToken>,
    options: Option<&StompOptions>,
    settled: Option<&mut MaybeUninit<StompSettled>>,
) -> StompStatus {
    unsafe { settle(connection, token, options, settled, Connection::ack_with) }
}

/// Asks the broker to deliver a message again. `settled` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_nack(
    connection: Option<&mut StompConnection>,
    token: Option<&StompAckToken>,
    options: Option<&StompOptions>,
    settled: Option<&mut MaybeUninit<StompSettled>>,
) -> StompStatus {
    unsafe { settle(connection, token, options, settled, Connection::nack_with) }
}

/// Has the broker drop a message, or dead-letter it if it is set up to. `settled` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_discard(
    connection: Option<&mut StompConnection>,
    token: Option<&StompAckToken>,
    options: Option<&StompOptions>,
    settled: Option<&mut MaybeUninit<StompSettled>>,
) -> StompStatus {
    unsafe { settle(connection, token, options, settled, Connection::discard_with) }
}

unsafe fn settle(
    connection: Option<&mut StompConnection>,
    token: Option<&StompAckToken>,
    options: Option<&StompOptions>,
    settled: Option<&mut MaybeUninit<StompSettled>>,
    call: impl FnOnce(&mut Connection<Client>, AckToken, &Options<'_>) -> std::result::Result<Settled, Error>,
) -> StompStatus {
    with(connection, |this| unsafe {
        give(settled, call(&mut this.client, required(token)?.handle()?, &read(options)?)?.into());
        Ok(())
    })
}

/// Starts a transaction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_begin(
    connection: Option<&mut StompConnection>,
    options: Option<&StompOptions>,
    transaction: Option<&mut MaybeUninit<StompTransaction>>,
) -> StompStatus {
    with(connection, |this| unsafe {
        required(transaction)?.write(this.client.begin_with(&read(options)?)?.into());
        Ok(())
    })
}

/// Applies a transaction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_commit(
    connection: Option<&mut StompConnection>,
    transaction: Option<&StompTransaction>,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.commit_with(&required(transaction)?.handle()?, &read(options)?)?) })
}

/// Rolls a transaction back. The messages that it acked or nacked are due again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_abort(
    connection: Option<&mut StompConnection>,
    transaction: Option<&StompTransaction>,
    options: Option<&StompOptions>,
) -> StompStatus {
    with(connection, |this| unsafe { Ok(this.client.abort_with(&required(transaction)?.handle()?, &read(options)?)?) })
}

/// Begins a graceful close. Keep driving until the connection is finished.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_disconnect(connection: Option<&mut StompConnection>) -> StompStatus {
    with(connection, |this| {
        this.client.disconnect();
        Ok(())
    })
}

/// Readies the connection for a new transport, once CLOSED was polled. Gives how long to wait before
/// dialling. Gives STOMP_NEVER before that event, after stomp_disconnect and after the last attempt.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_reconnect(
    connection: Option<&mut StompConnection>,
    delay: Option<&mut MaybeUninit<u64>>,
) -> StompStatus {
    with(connection, |this| {
        required(delay)?.write(this.client.reconnect().map_or(STOMP_NEVER, |delay| delay.as_millis() as u64));
        Ok(())
    })
}
