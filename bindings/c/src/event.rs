//! Events as one flat struct.

use std::ptr;

use stomp_proto::client::{Event, Message};
use stomp_proto::{Frame, bytes::Bytes};

use crate::frame::StompFrame;
use crate::values::{StompAckToken, StompBytes, StompSubscription};

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub enum StompEventKind {
    Connected,
    #[default]
    Message,
    /// A message whose body follows in chunks. Only with the setting bodies_in_pieces_above.
    MessageHead,
    Chunk,
    Receipt,
    Error,
    SubscriptionEnded,
    /// Comes once for each attempt, after every whole message and every receipt.
    Closed,
    /// A message that cannot be delivered. Pass its token to stomp_discard, or it will come again.
    /// The frame has the headers that could be read. After MESSAGE_HEAD, it is about that message.
    Unreadable,
    /// A kind that is newer than this binding. It has only a description.
    Other,
}

/// A field that the kind does not have is zero or empty.
#[repr(C)]
#[derive(Default)]
pub struct StompEvent {
    pub kind: StompEventKind,
    /// CHUNK: the message is now complete.
    pub is_last: bool,
    /// CLOSED: the session ended by DISCONNECT, with every receipt.
    pub is_graceful: bool,
    /// CLOSED: part of a frame had arrived.
    pub frame_cut_short: bool,
    /// CLOSED: queued output was dropped.
    pub output_unsent: bool,
    /// The frame that came, or the ERROR behind a RECEIPT, SUBSCRIPTION_ENDED or CLOSED, or NULL.
    pub frame: *const StompFrame,
    /// The frame's body, or a CHUNK's bytes.
    pub body: StompBytes,
    /// MESSAGE, MESSAGE_HEAD, UNREADABLE, SUBSCRIPTION_ENDED. All zeroes if it was not made here.
    pub subscription: StompSubscription,
    /// MESSAGE, MESSAGE_HEAD, UNREADABLE.
    pub token: StompAckToken,
    /// RECEIPT: the tag from StompOptions.
    pub tag: u64,
    /// RECEIPT, SUBSCRIPTION_ENDED, CLOSED: the stable name of the outcome or the cause.
    /// CONNECTED: the agreed version.
    pub code: StompBytes,
    /// RECEIPT, ERROR, UNREADABLE, SUBSCRIPTION_ENDED, CLOSED: a sentence for a log.
    pub description: StompBytes,
    /// CONNECTED: the agreed intervals for sending and receiving. Zero is none.
    pub heart_beat: [u64; 2],
    /// CONNECTED: the kind of broker, such as "rabbitmq".
    pub broker: StompBytes,
    /// UNREADABLE: the place of the next frame is unknown, so the session ends within a second.
    pub ends_session: bool,
}

/// The last event, with the owners of all that it points to.
#[derive(Default)]
pub struct Lent {
    view: StompEvent,
    frame: Option<StompFrame>,
    chunk: Option<Bytes>,
    description: Option<String>,
}

impl Lent {
    #[inline]
    pub fn replace(&mut self, event: Option<Event>) -> *const StompEvent {
        (self.frame, self.chunk, self.description) = (None, None, None);
        let Some(event) = event else { return ptr::null() };
        self.view = StompEvent::default();
        self.view.kind = self.lend(event);
        &self.view
    }

    #[inline]
    fn lend_message(&mut self, message: Message) {
        self.view.subscription = message.subscription().map(Into::into).unwrap_or_default();
        self.view.token = message.token().into();
        self.lend_frame(message.into());
    }

    #[inline]
    fn lend_frame(&mut self, frame: Frame) {
        let frame = self.frame.insert(StompFrame::new(frame));
        self.view.body = StompBytes::lend(frame.frame.body());
        self.view.frame = frame;
    }

    fn explain(&mut self, code: &'static str, description: impl ToString, frame: Option<&Frame>) {
        self.view.code = StompBytes::lend(code);
        self.view.description = StompBytes::lend(self.description.insert(description.to_string()));
        if let Some(frame) = frame {
            self.lend_frame(frame.clone());
        }
    }

    #[inline]
    fn lend(&mut self, event: Event) -> StompEventKind {
        match event {
            Event::Connected(session) => {
                let (send, receive) = session.heart_beat();
                self.view.heart_beat = [send, receive].map(|interval| interval.as_millis() as u64);
                self.view.code = StompBytes::lend(session.version().as_str());
                self.view.broker = StompBytes::lend(session.broker().code());
                self.lend_frame(Frame::clone(&session));
                StompEventKind::Connected
            }
            Event::Message(message) => {
                self.lend_message(message);
                StompEventKind::Message
            }
            Event::MessageHead(message) => {
                self.lend_message(message);
                StompEventKind::MessageHead
            }
            Event::Chunk { bytes, is_last } => {
                (self.view.body, self.view.is_last) = (StompBytes::lend(self.chunk.insert(bytes)), is_last);
                StompEventKind::Chunk
            }
            Event::Unreadable(message) => {
                self.view.subscription = message.subscription().map(Into::into).unwrap_or_default();
                (self.view.token, self.view.ends_session) = (message.token().into(), message.ends_session());
                self.explain("", message.cause(), Some(message.head()));
                StompEventKind::Unreadable
            }
            Event::Receipt { tag, outcome } => {
                self.view.tag = tag;
                self.explain(outcome.code(), &outcome, outcome.error_frame());
                StompEventKind::Receipt
            }
            Event::Error(frame) => {
                self.explain("", frame.summary(), Some(&frame));
                StompEventKind::Error
            }
            Event::SubscriptionEnded { subscription, reason } => {
                self.view.subscription = subscription.into();
                self.explain(reason.code(), &reason, reason.error_frame());
                StompEventKind::SubscriptionEnded
            }
            Event::Closed(reason) => {
                self.view.is_graceful = reason.is_graceful();
                self.view.frame_cut_short = reason.frame_cut_short();
                self.view.output_unsent = reason.output_unsent();
                self.explain(reason.cause().code(), &reason, reason.cause().error_frame());
                StompEventKind::Closed
            }
            other => {
                self.explain("", format_args!("{other:?}"), None);
                StompEventKind::Other
            }
        }
    }
}
