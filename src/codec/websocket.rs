//! What a driver needs to carry STOMP over WebSocket.
//!
//! Pass every text or binary message to `receive_bytes`: frames may be split or joined in any way.
//! For sending, set [`Config::one_frame_per_buffer`](crate::Config::one_frame_per_buffer) and make
//! one message of each buffer.

/// The values for `Sec-WebSocket-Protocol`, newest first.
pub const SUBPROTOCOLS: [&str; 3] = ["v12.stomp", "v11.stomp", "v10.stomp"];

/// The buffer as a text message, or `None` if it has to go as a binary one.
///
/// Text is preferred since some peers read nothing else.
pub fn as_text(buffer: &[u8]) -> Option<&str> {
    simdutf8::basic::from_utf8(buffer).ok()
}
