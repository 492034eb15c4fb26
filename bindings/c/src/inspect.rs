//! What a connection tells about itself: its state, its counters and its frames.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicPtr;

use stomp_proto::client::{Broker, SubscriptionState};
use stomp_proto::{Direction, State};

use crate::drive::{StompConnection, with};
use crate::frame::StompFrame;
use crate::status::{StompStatus, required};
use crate::values::{StompBytes, StompSubscription};

/// Where a connection is in its life. docs/architecture.md draws the transitions.
#[repr(C)]
pub enum StompConnectionState {
    /// A state that is newer than this binding.
    Other,
    /// CONNECT is queued, and stomp_poll_transmit has not taken it yet.
    Dialling,
    Connecting,
    Open,
    /// The session is ending in good order. Acks still work.
    Draining,
    Disconnecting,
    /// The close is decided, and the CLOSED event is still to be polled.
    Closing,
    /// The only state in which stomp_reconnect acts.
    Closed,
    /// Closed for good, after stomp_disconnect or the last attempt.
    Stopped,
}

/// Gives where the connection is in its life.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_connection_state(
    connection: Option<&mut StompConnection>,
    state: Option<&mut MaybeUninit<StompConnectionState>>,
) -> StompStatus {
    with(connection, |this| {
        required(state)?.write(match this.client.state() {
            State::Dialling => StompConnectionState::Dialling,
            State::Connecting => StompConnectionState::Connecting,
            State::Open => StompConnectionState::Open,
            State::Draining => StompConnectionState::Draining,
            State::Disconnecting => StompConnectionState::Disconnecting,
            State::Closing => StompConnectionState::Closing,
            State::Closed => StompConnectionState::Closed,
            State::Stopped => StompConnectionState::Stopped,
            _ => StompConnectionState::Other,
        });
        Ok(())
    })
}

/// What the broker has made of a subscription.
#[repr(C)]
pub enum StompSubscriptionState {
    /// A state that is newer than this binding.
    Other,
    /// The broker has not answered in this session yet.
    Pending,
    Accepted,
    /// The broker sends no receipts, so no answer will come.
    Unverified,
    /// It was refused, ended or unsubscribed, or it belongs to another connection.
    Ended,
}

/// Gives a subscription's state. No event tells of its acceptance, so look after polling events.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_subscription_state(
    connection: Option<&mut StompConnection>,
    subscription: Option<&StompSubscription>,
    state: Option<&mut MaybeUninit<StompSubscriptionState>>,
) -> StompStatus {
    with(connection, |this| {
        required(state)?.write(match this.client.subscription_state(&required(subscription)?.handle()?) {
            SubscriptionState::Pending => StompSubscriptionState::Pending,
            SubscriptionState::Accepted => StompSubscriptionState::Accepted,
            SubscriptionState::Unverified => StompSubscriptionState::Unverified,
            SubscriptionState::Ended => StompSubscriptionState::Ended,
            _ => StompSubscriptionState::Other,
        });
        Ok(())
    })
}

/// Gives the kind of broker, such as "rabbitmq", or no bytes outside a session. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_broker(
    connection: Option<&mut StompConnection>,
    broker: Option<&mut MaybeUninit<StompBytes>>,
) -> StompStatus {
    with(connection, |this| {
        required(broker)?.write(this.client.broker().map(Broker::code).map(StompBytes::lend).unwrap_or_default());
        Ok(())
    })
}

/// What a connection has read and written over all its transports. Heart-beats count only as bytes.
#[repr(C)]
pub struct StompStats {
    pub frames_received: u64,
    pub frames_sent: u64,
    pub bytes_received: u64,
    pub bytes_sent: u64,
}

/// Gives the counters.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_stats(
    connection: Option<&mut StompConnection>,
    stats: Option<&mut MaybeUninit<StompStats>>,
) -> StompStatus {
    with(connection, |this| {
        let stomp_proto::Stats { frames_received, frames_sent, bytes_received, bytes_sent, .. } = this.client.stats();
        required(stats)?.write(StompStats { frames_received, frames_sent, bytes_received, bytes_sent });
        Ok(())
    })
}

/// Gives how many bytes of frames wait for stomp_poll_transmit.
#[unsafe(no_mangle)]
pub extern "C" fn stomp_queued_output(
    connection: Option<&mut StompConnection>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> StompStatus {
    with(connection, |this| {
        required(bytes)?.write(this.client.queued_output());
        Ok(())
    })
}

/// Which way a frame went.
#[repr(C)]
pub enum StompDirection {
    Received,
    Sent,
}

/// Has `observe` called with each frame that stomp_poll_event parses or stomp_poll_transmit completes.
/// Set it before the first stomp_poll_transmit. The frame is lent for that call, which must return
/// and must not use the connection. `context` is kept, and passed on as it is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stomp_observe_frames(
    connection: Option<&mut StompConnection>,
    observe: Option<unsafe extern "C" fn(context: *mut c_void, direction: StompDirection, frame: *const StompFrame)>,
    context: *mut c_void,
) -> StompStatus {
    with(connection, |this| {
        // Unlike a plain pointer, this one may move to another thread with the connection.
        let (observe, mut context) = (required(observe)?, AtomicPtr::new(context));
        this.client.observe_frames(move |direction, frame| {
            let direction = match direction {
                Direction::Received => StompDirection::Received,
                Direction::Sent => StompDirection::Sent,
            };
            unsafe { observe(*context.get_mut(), direction, &StompFrame::new(frame.compact())) }
        });
        Ok(())
    })
}
