//! The work of `consume.c`, done straight on the Rust API.

use stomp_proto::client::{Config, Event};
use stomp_proto::{AckMode, Connection};

/// Sums the length and last byte of each message's body and of two of its headers.
///
/// # Safety
/// `input` must point to `len` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn consume(input: *const u8, len: usize, read_size: usize) -> u64 {
    let weigh = |bytes: &[u8]| bytes.len() as u64 + u64::from(bytes[bytes.len() - 1]);
    let (mut connection, mut sum) = (Connection::client(Config::new()).unwrap(), 0);
    connection.subscribe("/queue/orders", AckMode::Auto).unwrap();
    connection.poll_transmit();
    for read in unsafe { std::slice::from_raw_parts(input, len) }.chunks(read_size) {
        connection.receive_bytes(read);
        while let Some(event) = connection.poll_event() {
            if let Event::Message(message) = event {
                sum += weigh(message.body());
                sum += weigh(&message.header("message-id").unwrap().to_bytes());
                sum += weigh(&message.header("trace-id").unwrap().to_bytes());
            }
        }
    }
    sum
}
