//! The connection.

use js_sys::{JsString, Uint8Array};
use stomp_proto::client::AckToken;
use stomp_proto::{Client, Timestamp};
use wasm_bindgen::prelude::*;

use crate::arguments::{
    Handle, JsOptions, JsSettings, Result, ack_mode, bytes, config, raise, text, text_or_null, with_options,
};
use crate::event::{JsEvent, convert};

/// The client's end of a STOMP connection: bytes and time go in, events and bytes come out.
/// Times are milliseconds. A refused call throws a `StompError`.
#[wasm_bindgen]
pub struct Connection(pub(crate) stomp_proto::Connection<Client>);

#[wasm_bindgen]
impl Connection {
    /// A client with CONNECT queued.
    #[wasm_bindgen(constructor)]
    pub fn new(settings: Option<JsSettings>) -> Result<Self> {
        stomp_proto::Connection::client(config(settings)?).map(Self).map_err(raise)
    }

    /// Stores input from the transport.
    #[wasm_bindgen(js_name = receiveBytes)]
    pub fn receive_bytes(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "Uint8Array | string")] data: &JsValue,
    ) -> Result {
        bytes(data).map(|data| self.0.receive_bytes(&data))
    }

    /// Reports bytes that the transport cannot hand over yet. They count as a sign of life.
    #[wasm_bindgen(js_name = receiveProgress)]
    pub fn receive_progress(&mut self) {
        self.0.receive_progress();
    }

    /// Reports that the transport has ended, or that a dial or a write has failed.
    #[wasm_bindgen(js_name = receiveEof)]
    pub fn receive_eof(&mut self) {
        self.0.receive_eof();
    }

    /// Records the time, such as `performance.now()`.
    pub fn tick(&mut self, now: f64) {
        self.0.tick(Timestamp::from_millis(now as u64));
    }

    /// The next event.
    #[wasm_bindgen(js_name = pollEvent)]
    pub fn poll_event(&mut self) -> Result<Option<JsEvent>> {
        Ok(self.0.poll_event().map(convert))
    }

    /// The next buffer to write. Take one only when the last is written.
    #[wasm_bindgen(js_name = pollTransmit, unchecked_return_type = "Uint8Array<ArrayBuffer> | undefined")]
    pub fn poll_transmit(&mut self) -> Result<Option<Uint8Array>> {
        Ok(self.0.poll_transmit().map(|buffer| Uint8Array::from(&*buffer)))
    }

    /// When to tick and poll events at the latest.
    #[wasm_bindgen(getter, js_name = nextDeadline)]
    pub fn next_deadline(&self) -> Option<f64> {
        self.0.next_deadline().map(|due| due.as_millis() as f64)
    }

    /// Whether to read from the transport.
    #[wasm_bindgen(getter, js_name = wantsRead)]
    pub fn wants_read(&self) -> bool {
        self.0.wants_read()
    }

    /// Whether the session is open and has room for a send.
    #[wasm_bindgen(getter, js_name = canSend)]
    pub fn can_send(&self) -> bool {
        self.0.can_send()
    }

    /// Whether the close was polled and no output remains.
    #[wasm_bindgen(getter, js_name = isFinished)]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Queues a message. Only a receipt tells that it arrived.
    pub fn send(
        &mut self,
        destination: &JsString,
        #[wasm_bindgen(unchecked_param_type = "Uint8Array | string")] body: &JsValue,
        options: Option<JsOptions>,
    ) -> Result {
        let (destination, body) = (text(destination)?, bytes(body)?);
        with_options(options, |options| self.0.send_with(&destination, body, options))
    }

    /// Subscribes, now or once connected, and again after each `reconnect`.
    #[wasm_bindgen(unchecked_return_type = "Subscription")]
    pub fn subscribe(
        &mut self,
        destination: &JsString,
        #[wasm_bindgen(unchecked_param_type = "AckMode")] mode: &JsString,
        options: Option<JsOptions>,
    ) -> Result<JsValue> {
        let (destination, mode) = (text(destination)?, ack_mode(mode)?);
        with_options(options, |options| self.0.subscribe_with(&destination, mode, options)).map(Handle::to_js)
    }

    /// `subscribe` under an id of the caller's.
    #[wasm_bindgen(js_name = subscribeAs, unchecked_return_type = "Subscription")]
    pub fn subscribe_as(
        &mut self,
        id: &JsString,
        destination: &JsString,
        #[wasm_bindgen(unchecked_param_type = "AckMode")] mode: &JsString,
        options: Option<JsOptions>,
    ) -> Result<JsValue> {
        let (id, destination, mode) = (text(id)?, text(destination)?, ack_mode(mode)?);
        with_options(options, |options| self.0.subscribe_as(&id, &destination, mode, options)).map(Handle::to_js)
    }

    /// Ends a subscription. Its unsettled messages expire.
    pub fn unsubscribe(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "Subscription")] subscription: &JsValue,
        options: Option<JsOptions>,
    ) -> Result {
        let subscription = Handle::from_js(subscription)?;
        with_options(options, |options| self.0.unsubscribe_with(&subscription, options))
    }

    /// Unsubscribes by id, also one that was never used here.
    #[wasm_bindgen(js_name = unsubscribeId)]
    pub fn unsubscribe_id(&mut self, id: &JsString, options: Option<JsOptions>) -> Result {
        let id = text(id)?;
        with_options(options, |options| self.0.unsubscribe_id(&id, options))
    }

    /// Removes a durable subscription with its backlog. A receipt is confirmed too if there was none.
    #[wasm_bindgen(js_name = removeDurable)]
    pub fn remove_durable(&mut self, topic: &JsString, name: &JsString, options: Option<JsOptions>) -> Result {
        let (topic, name) = (text(topic)?, text(name)?);
        with_options(options, |options| self.0.remove_durable(&topic, &name, options))
    }

    /// Asks for a receipt with this tag, which shows that the broker has read all that was queued before.
    pub fn flush(&mut self, #[wasm_bindgen(unchecked_param_type = "number")] tag: &JsValue) -> Result {
        self.0.flush(crate::arguments::tag(tag)?).map_err(raise)
    }

    /// Tells the broker that a message was consumed.
    #[wasm_bindgen(unchecked_return_type = "Settled")]
    pub fn ack(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "AckToken")] token: &JsValue,
        options: Option<JsOptions>,
    ) -> Result<JsValue> {
        let token = AckToken::from_js(token)?;
        Ok(with_options(options, |options| self.0.ack_with(token, options))?.code().into())
    }

    /// Asks the broker to deliver a message again.
    #[wasm_bindgen(unchecked_return_type = "Settled")]
    pub fn nack(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "AckToken")] token: &JsValue,
        options: Option<JsOptions>,
    ) -> Result<JsValue> {
        let token = AckToken::from_js(token)?;
        Ok(with_options(options, |options| self.0.nack_with(token, options))?.code().into())
    }

    /// Has the broker drop a message, or dead-letter it if it is set up to.
    #[wasm_bindgen(unchecked_return_type = "Settled")]
    pub fn discard(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "AckToken")] token: &JsValue,
        options: Option<JsOptions>,
    ) -> Result<JsValue> {
        let token = AckToken::from_js(token)?;
        Ok(with_options(options, |options| self.0.discard_with(token, options))?.code().into())
    }

    /// Starts a transaction.
    #[wasm_bindgen(unchecked_return_type = "Transaction")]
    pub fn begin(&mut self, options: Option<JsOptions>) -> Result<JsValue> {
        with_options(options, |options| self.0.begin_with(options)).map(Handle::to_js)
    }

    /// Applies a transaction.
    pub fn commit(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "Transaction")] transaction: &JsValue,
        options: Option<JsOptions>,
    ) -> Result {
        let transaction = Handle::from_js(transaction)?;
        with_options(options, |options| self.0.commit_with(&transaction, options))
    }

    /// Rolls a transaction back. The messages that it acked or nacked are due again.
    pub fn abort(
        &mut self,
        #[wasm_bindgen(unchecked_param_type = "Transaction")] transaction: &JsValue,
        options: Option<JsOptions>,
    ) -> Result {
        let transaction = Handle::from_js(transaction)?;
        with_options(options, |options| self.0.abort_with(&transaction, options))
    }

    /// Changes the login and passcode for every CONNECT that has not left yet.
    #[wasm_bindgen(js_name = setCredentials)]
    pub fn set_credentials(&mut self, login: &JsString, passcode: &JsString) -> Result {
        self.0.set_credentials(text(login)?, text(passcode)?).map_err(raise)
    }

    /// Changes the virtual host likewise. `null` leaves the header out.
    #[wasm_bindgen(js_name = setHost)]
    pub fn set_host(&mut self, #[wasm_bindgen(unchecked_param_type = "string | null")] host: &JsValue) -> Result {
        self.0.set_host(text_or_null(host)?.as_deref()).map_err(raise)
    }

    /// Replaces or adds a header of CONNECT likewise. `null` removes it.
    #[wasm_bindgen(js_name = setHeader)]
    pub fn set_header(
        &mut self,
        name: &JsString,
        #[wasm_bindgen(unchecked_param_type = "string | null")] value: &JsValue,
    ) -> Result {
        self.0.set_header(&text(name)?, text_or_null(value)?.as_deref()).map_err(raise)
    }

    /// Replaces the credentials, the host and the headers together. One left out goes back to its default.
    #[wasm_bindgen(js_name = resetLogin)]
    pub fn reset_login(&mut self, settings: Option<JsSettings>) -> Result {
        self.0.reset_login(&config(settings)?).map_err(raise)
    }

    /// Changes that setting for every attempt whose CONNECT has not left yet.
    #[wasm_bindgen(js_name = setOneFramePerBuffer)]
    pub fn set_one_frame_per_buffer(&mut self, on: bool) {
        self.0.set_one_frame_per_buffer(on);
    }

    /// Begins a graceful close. Keep driving until the connection is finished.
    pub fn disconnect(&mut self) {
        self.0.disconnect();
    }

    /// Readies the connection for a new transport, and returns how long to wait before dialling.
    /// It is `undefined` before the "closed" event, after `disconnect` and after the last attempt.
    pub fn reconnect(&mut self) -> Option<f64> {
        self.0.reconnect().map(|delay| delay.as_millis() as f64)
    }

    /// Closes at once, from any state, and drops the queued output.
    pub fn close(&mut self) {
        self.0.close();
    }
}
