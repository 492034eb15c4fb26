//! The connection, and the calls of the drive loop.

use std::mem::{self, MaybeUninit};

use stomp_proto::{Client, Connection, Timestamp, bytes::Bytes};

use crate::config::StompConfig;
use crate::event::{Lent, StompEvent};
use crate::status::{Failure, Result, StompStatus, guard, required};
use crate::values::StompBytes;

/// A time that never comes.
pub const STOMP_NEVER: u64 = 0xffff_ffff_ffff_ffff;

/// The client's end of a connection.
pub struct StompConnection {
    pub(crate) client: Connection<Client>,
    /// Boxed, since C passes pointers into it to calls that borrow the connection exclusively.
    event: Box<Lent>,
    output: Bytes,
    is_poisoned: bool,
}

/// What a driver waits for. Any other call can change it.
#[repr(C)]
pub struct StompState {
    /// When to tick and poll events at the latest, or STOMP_NEVER.
    pub next_deadline: u64,
    pub wants_read: bool,
    /// The session is open and has room for a send.
    pub can_send: bool,
    /// The close was polled and no output remains.
    pub is_finished: bool,
}

/// Runs a call, unless an earlier one panicked and may have left the state half changed.
#[inline]
pub fn with(
    connection: Option<&mut StompConnection>,
    call: impl FnOnce(&mut StompConnection) -> Result,
) -> StompStatus {
    guard(|| {
        let connection = required(connection)?;
        if mem::replace(&mut connection.is_poisoned, true) {
            return Err(Failure::Panic);
        }
        let result = call(connection);
        connection.is_poisoned = false;
        result
    })
}

/// Makes a client with CONNECT queued. On failure `*connection` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_connection_new(
    config: Option<&StompConfig>,
    connection: Option<&mut MaybeUninit<Option<Box<StompConnection>>>>,
) -> StompStatus {
    guard(|| {
        let out = required(connection)?.write(None);
        let client = Connection::client(required(config)?.0.clone())?;
        *out =
            Some(Box::new(StompConnection { client, event: Box::default(), output: Bytes::new(), is_poisoned: false }));
        Ok(())
    })
}

/// Also frees all that the connection has lent. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_connection_free(connection: Option<Box<StompConnection>>) {
    drop(connection);
}

/// Copies bytes from the transport. No bytes are not EOF, and bytes after the close are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_receive_bytes(
    connection: Option<&mut StompConnection>,
    bytes: StompBytes,
) -> StompStatus {
    with(connection, |this| unsafe { bytes.bytes() }.map(|bytes| this.client.receive_bytes(bytes)))
}

/// Reports bytes that the transport cannot hand over yet, such as part of a WebSocket message.
/// They count as a sign of life.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_receive_progress(connection: Option<&mut StompConnection>) -> StompStatus {
    with(connection, |this| {
        this.client.receive_progress();
        Ok(())
    })
}

/// Reports that the transport has ended, or that a dial or a write has failed.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_receive_eof(connection: Option<&mut StompConnection>) -> StompStatus {
    with(connection, |this| {
        this.client.receive_eof();
        Ok(())
    })
}

/// Records the time, from a monotonic clock with any origin.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_tick(connection: Option<&mut StompConnection>, now: u64) -> StompStatus {
    with(connection, |this| {
        this.client.tick(Timestamp::from_millis(now));
        Ok(())
    })
}

/// Gives the next event, or NULL. It and all that it points to are lent until the next such call.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_poll_event(
    connection: Option<&mut StompConnection>,
    event: Option<&mut MaybeUninit<*const StompEvent>>,
) -> StompStatus {
    let out = event.map(|event| event.write(std::ptr::null()));
    with(connection, |this| {
        let out = required(out)?;
        *out = this.event.replace(this.client.poll_event());
        Ok(())
    })
}

/// Gives the next buffer to write, or no bytes. It is lent until the next such call: make that only
/// when it has been written.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_poll_transmit(
    connection: Option<&mut StompConnection>,
    buffer: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    let out = buffer.map(|buffer| buffer.write(StompBytes::default()));
    with(connection, |this| {
        let out = required(out)?;
        // Letting go first allows the connection to use that memory again.
        this.output = Bytes::new();
        if let Some(output) = this.client.poll_transmit() {
            this.output = output;
            *out = StompBytes::lend(&this.output);
        }
        Ok(())
    })
}

/// Gives what to wait for.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_state(
    connection: Option<&mut StompConnection>,
    state: Option<&mut MaybeUninit<StompState>>,
) -> StompStatus {
    with(connection, |StompConnection { client, .. }| {
        required(state)?.write(StompState {
            next_deadline: client.next_deadline().map_or(STOMP_NEVER, Timestamp::as_millis),
            wants_read: client.wants_read(),
            can_send: client.can_send(),
            is_finished: client.is_finished(),
        });
        Ok(())
    })
}

/// Closes at once, from any state, and drops the queued output. It frees nothing.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_close(connection: Option<&mut StompConnection>) -> StompStatus {
    with(connection, |this| {
        this.client.close();
        Ok(())
    })
}

#[test]
fn a_panic_is_a_status_and_poisons_the_connection() {
    let mut slot = MaybeUninit::uninit();
    assert_eq!(stomp_connection_new(Some(&crate::config::stomp_config_new()), Some(&mut slot)), StompStatus::Ok);
    let mut connection = unsafe { slot.assume_init() };
    assert_eq!(with(connection.as_deref_mut(), |_| panic!("a bug")), StompStatus::Panic);
    assert_eq!(stomp_tick(connection.as_deref_mut(), 1), StompStatus::Panic);
}
