//! A WebAssembly binding of the client role.
//!
//! Every method that returns a JavaScript object returns `Result`, even if it cannot fail. Node 20
//! inlines a call that returns one bare `externref`, and aborts if it deoptimizes during that call.

mod arguments;
mod connection;
mod event;
mod frame;
mod inspect;

use stomp_proto::websocket;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = include_str!("types.d.ts.in");

/// The subprotocols to offer when opening a WebSocket.
#[wasm_bindgen]
pub fn subprotocols() -> Vec<String> {
    websocket::SUBPROTOCOLS.map(String::from).into()
}

/// A buffer as a WebSocket text message, or `undefined` if it has to go as a binary one.
#[wasm_bindgen(js_name = asText)]
pub fn as_text(buffer: &[u8]) -> Option<String> {
    websocket::as_text(buffer).map(String::from)
}
