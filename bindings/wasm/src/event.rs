//! Events as the plain objects that `StompEvent` describes.

use std::cell::RefCell;

use js_sys::{Array, Object, Uint8Array};
use stomp_proto::SubscriptionId;
use stomp_proto::client::{Event, Message};
use wasm_bindgen::prelude::*;

use crate::arguments::Handle;
use crate::frame::Frame;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "StompEvent")]
    pub type JsEvent;
    #[wasm_bindgen(method, indexing_setter)]
    fn set(this: &JsEvent, name: &str, value: JsValue);

    // A message's fields have setters of their own, which saves decoding their names each time.
    #[wasm_bindgen(method, setter)]
    fn set_kind(this: &JsEvent, kind: &JsValue);
    #[wasm_bindgen(method, setter)]
    fn set_frame(this: &JsEvent, frame: Frame);
    #[wasm_bindgen(method, setter)]
    fn set_token(this: &JsEvent, token: JsValue);
    #[wasm_bindgen(method, setter)]
    fn set_subscription(this: &JsEvent, subscription: &JsValue);
}

// Making a string costs more than parsing a frame, so those that repeat are kept.
thread_local! {
    static MESSAGE: JsValue = "message".into();
    static LAST_SUBSCRIPTION: RefCell<(Option<SubscriptionId>, JsValue)> = RefCell::default();
}

impl JsEvent {
    fn new(kind: &str) -> Self {
        Object::new().unchecked_into::<Self>().with("kind", kind)
    }

    fn with(self, name: &str, value: impl Into<JsValue>) -> Self {
        self.set(name, value.into());
        self
    }

    fn message(kind: &JsValue, message: Message) -> Self {
        let event: Self = Object::new().unchecked_into();
        event.set_kind(kind);
        event.set_token(message.token().to_js());
        LAST_SUBSCRIPTION.with_borrow_mut(|(last, text)| {
            if *last != message.subscription() {
                *last = message.subscription();
                *text = last.map_or(JsValue::UNDEFINED, Handle::to_js);
            }
            event.set_subscription(text);
        });
        event.set_frame(Frame(message.into()));
        event
    }

    fn explained(self, code: &str, description: impl ToString, frame: Option<&stomp_proto::Frame>) -> Self {
        self.with("code", code).with("description", description.to_string()).with("frame", frame.cloned().map(Frame))
    }
}

pub fn convert(event: Event) -> JsEvent {
    match event {
        Event::Connected(session) => {
            let [send, receive] = <[_; 2]>::from(session.heart_beat()).map(|interval| interval.as_millis() as f64);
            JsEvent::new("connected")
                .with("version", session.version().as_str())
                .with("broker", session.broker().code())
                .with("heartBeat", Array::of2(&send.into(), &receive.into()))
                .with("frame", Frame(stomp_proto::Frame::clone(&session)))
        }
        Event::Message(message) => MESSAGE.with(|kind| JsEvent::message(kind, message)),
        Event::MessageHead(message) => JsEvent::message(&"message-head".into(), message),
        Event::Chunk { bytes, is_last } => {
            JsEvent::new("chunk").with("bytes", Uint8Array::from(&*bytes)).with("isLast", is_last)
        }
        Event::Unreadable(message) => JsEvent::new("unreadable")
            .with("description", message.cause().to_string())
            .with("frame", Frame(message.head().clone()))
            .with("token", message.token().to_js())
            .with("subscription", message.subscription().map(Handle::to_js))
            .with("endsSession", message.ends_session()),
        Event::Receipt { tag, outcome } => {
            JsEvent::new("receipt").with("tag", tag as f64).explained(outcome.code(), &outcome, outcome.error_frame())
        }
        Event::Error(frame) => {
            JsEvent::new("error").with("description", frame.summary().to_string()).with("frame", Frame(frame.clone()))
        }
        Event::SubscriptionEnded { subscription, reason } => JsEvent::new("subscription-ended")
            .with("subscription", subscription.to_js())
            .explained(reason.code(), &reason, reason.error_frame()),
        Event::Closed(reason) => JsEvent::new("closed")
            .explained(reason.cause().code(), &reason, reason.cause().error_frame())
            .with("isGraceful", reason.is_graceful())
            .with("frameCutShort", reason.frame_cut_short())
            .with("outputUnsent", reason.output_unsent()),
        other => JsEvent::new("other").with("description", format!("{other:?}")),
    }
}
