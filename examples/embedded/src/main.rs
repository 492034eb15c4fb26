//! Firmware that speaks STOMP over its UART.
//!
//! It reports in, works off the messages in its queue, however large, reconnects when the session
//! is lost, and leaves on `stop`.

#![no_std]
#![no_main]

mod board;
mod heap;

use core::time::Duration;

use stomp_proto::bytes::{Buf, Bytes};
use stomp_proto::client::{AckToken, Config, Event, Outcome};
use stomp_proto::{AckMode, Client, Connection, Error, Options};

use board::{Clock, Uart, log, log_number};

#[cortex_m_rt::entry]
fn main() -> ! {
    heap::init();
    const BEAT: Duration = Duration::from_secs(2);
    let config = Config::small_device().credentials("guest", "guest").heart_beat(BEAT, BEAT);
    // Never leaving this scope spares linking the code that drops a connection.
    let mut connection = Connection::client(config);
    let result =
        connection.as_mut().map_or(Ok(false), |connection| run(connection, Uart::start(), &mut Clock::start()));
    if result.is_err() {
        log(&["a call was refused"]);
    }
    log_number("heap peak: ", heap::peak());
    board::exit(matches!(result, Ok(true)))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    log(&["panic"]);
    board::exit(false)
}

/// Runs one attempt after another. Returns whether the last one closed gracefully.
fn run(connection: &mut Connection<Client>, uart: &Uart, clock: &mut Clock) -> Result<bool, Error> {
    // Each unsettled message takes memory, so the broker is to send one at a time.
    connection.subscribe_with("/queue/to-device", AckMode::ClientIndividual, &Options::new().prefetch(1))?;
    loop {
        let is_graceful = drive(connection, uart, clock)?;
        let Some(delay) = connection.reconnect() else { return Ok(is_graceful) };
        let end = clock.now().as_millis() + delay.as_millis() as u64;
        // What still arrives belongs to the old session.
        while clock.now().as_millis() < end {
            uart.read(&mut [0]);
        }
    }
}

/// The drive loop of one attempt. Returns whether its close was graceful.
///
/// A UART has no EOF, so it is the missing heart-beats that tell of a lost link.
fn drive(connection: &mut Connection<Client>, uart: &Uart, clock: &mut Clock) -> Result<bool, Error> {
    let (mut download, mut outgoing, mut incoming) = (Download::default(), Bytes::new(), [0; 128]);
    loop {
        connection.tick(clock.now());
        while let Some(event) = connection.poll_event() {
            if let Event::Closed(reason) = &event {
                log(&["closed: ", reason.cause().code()]);
                return Ok(reason.is_graceful());
            }
            handle(connection, &event, &mut download)?;
        }
        if outgoing.is_empty() {
            outgoing = connection.poll_transmit().unwrap_or_default();
        }
        outgoing.advance(uart.write(&outgoing));
        if connection.wants_read() {
            let count = uart.read(&mut incoming);
            connection.receive_bytes(&incoming[..count]);
        }
    }
}

/// A body that is too large to hold. A real device would write each piece to flash.
#[derive(Default)]
struct Download {
    token: Option<AckToken>,
    len: usize,
    checksum: u32,
}

fn handle(connection: &mut Connection<Client>, event: &Event, download: &mut Download) -> Result<(), Error> {
    match event {
        Event::Connected(_) => connection.send_with("/queue/from-device", "ready", &Options::new().receipt(0))?,
        Event::Receipt { outcome, .. } => {
            log(&[if let Outcome::Confirmed = outcome { "sent: ready" } else { "not sent" }])
        }
        Event::Message(message) => {
            log_number("message: ", message.body().len());
            connection.ack(message)?;
            if message.body() == b"stop" {
                connection.disconnect();
            }
        }
        Event::MessageHead(message) => *download = Download { token: Some(message.token()), ..Download::default() },
        Event::Chunk { bytes, is_last } => {
            download.len += bytes.len();
            download.checksum =
                bytes.iter().fold(download.checksum, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
            if let Some(token) = download.token.take_if(|_| *is_last) {
                log_number("download: ", download.len);
                log_number("checksum: ", download.checksum as usize);
                connection.ack(token)?;
            }
        }
        Event::Unreadable(message) => {
            // Otherwise the broker would deliver it again, ahead of every other message.
            log(&["discarded an unreadable message"]);
            connection.discard(message)?;
        }
        Event::Error(_) | Event::SubscriptionEnded { .. } => {
            log(&["the broker reports an error"]);
            connection.close();
        }
        _ => {}
    }
    Ok(())
}
