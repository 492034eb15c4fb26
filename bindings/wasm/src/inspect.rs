//! What a connection tells about itself: its state, its counters and its frames.

use js_sys::{Function, Object, Promise, Reflect};
use stomp_proto::{Direction, Stats};
use wasm_bindgen::prelude::*;

use crate::arguments::{Handle, Result, wrong};
use crate::connection::Connection;
use crate::frame::Frame;

#[wasm_bindgen]
impl Connection {
    /// Where the connection is in its life.
    #[wasm_bindgen(getter, unchecked_return_type = "State")]
    pub fn state(&self) -> String {
        self.0.state().code().into()
    }

    /// The kind of broker that this session is with, or `undefined` outside a session.
    #[wasm_bindgen(getter, unchecked_return_type = "Broker | undefined")]
    pub fn broker(&self) -> Option<String> {
        self.0.broker().map(|broker| broker.code().into())
    }

    /// What it has read and written over all its transports.
    #[wasm_bindgen(getter, unchecked_return_type = "Stats")]
    pub fn stats(&self) -> Result<Object> {
        let (Stats { frames_received, frames_sent, bytes_received, bytes_sent, .. }, stats) =
            (self.0.stats(), Object::new());
        for (name, count) in [
            ("framesReceived", frames_received),
            ("framesSent", frames_sent),
            ("bytesReceived", bytes_received),
            ("bytesSent", bytes_sent),
        ] {
            Reflect::set(&stats, &name.into(), &(count as f64).into())?;
        }
        Ok(stats)
    }

    /// How many bytes of frames wait for `pollTransmit`.
    #[wasm_bindgen(getter, js_name = queuedOutput)]
    pub fn queued_output(&self) -> f64 {
        self.0.queued_output() as f64
    }

    /// No event tells that a subscription was accepted, so look after polling events.
    #[wasm_bindgen(js_name = subscriptionState, unchecked_return_type = "SubscriptionState")]
    pub fn subscription_state(
        &self,
        #[wasm_bindgen(unchecked_param_type = "Subscription")] subscription: &JsValue,
    ) -> Result<String> {
        Ok(self.0.subscription_state(&Handle::from_js(subscription)?).code().into())
    }

    /// Has `observer` called with each frame. Set it before the first `pollTransmit`.
    ///
    /// It cannot use the connection, and what it throws becomes an unhandled rejection.
    /// The connection holds on to it until `free`.
    #[wasm_bindgen(js_name = observeFrames)]
    pub fn observe_frames(&mut self, #[wasm_bindgen(unchecked_param_type = "Observer")] observer: JsValue) -> Result {
        let observer: Function = observer.dyn_into().map_err(|_| wrong("the observer must be a function"))?;
        self.0.observe_frames(move |direction, frame| {
            let direction = match direction {
                Direction::Received => "received",
                Direction::Sent => "sent",
            };
            // Throwing it from the poll would lose the event or the buffer in hand.
            if let Err(error) = observer.call2(&JsValue::UNDEFINED, &direction.into(), &Frame(frame.compact()).into()) {
                _ = Promise::reject(&error);
            }
        });
        Ok(())
    }
}
