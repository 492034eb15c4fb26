//! A large message over a link of 128 kbit/s, on a fake clock and under the default time-outs.

use stomp_proto::bytes::Bytes;
use stomp_proto::client::Outcome;
use stomp_proto::{AckMode, Client, Connection, Options, Role, Server, Timestamp, client, server};

const SIZE: usize = 16 << 20;
const STEP_MILLIS: u64 = 250;
const BYTES_PER_STEP: usize = 128_000 / 8 / 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transport {
    Stream,
    /// The receiver gets each message only once it is whole.
    WebSocket,
}

/// One direction, with the buffer that its driver is writing.
#[derive(Default)]
struct Wire {
    buffer: Bytes,
    written: usize,
}

impl Wire {
    fn carry<A: Role, B: Role>(&mut self, from: &mut Connection<A>, to: &mut Connection<B>, transport: Transport) {
        let mut budget = BYTES_PER_STEP;
        while budget > 0 {
            if self.written == self.buffer.len() {
                let Some(buffer) = from.poll_transmit() else { return };
                *self = Self { buffer, written: 0 };
            }
            let part = self.written..self.buffer.len().min(self.written + budget);
            (budget, self.written) = (budget - part.len(), part.end);
            match transport {
                Transport::Stream => to.receive_bytes(&self.buffer[part]),
                Transport::WebSocket if part.end == self.buffer.len() => to.receive_bytes(&self.buffer),
                Transport::WebSocket => {}
            }
        }
    }
}

/// The client uploads the body, and the server sends it back. Returns what happened, and in which second.
fn echo(transport: Transport, link_stops_at: u64) -> Vec<(u64, String)> {
    let is_websocket = transport == Transport::WebSocket;
    let mut client: Connection<Client> =
        Connection::client(client::Config::new().one_frame_per_buffer(is_websocket)).unwrap();
    let mut server: Connection<Server> = Connection::server(server::Config::new().one_frame_per_buffer(is_websocket));
    let (mut up, mut down, mut subscriber, mut log) = (Wire::default(), Wire::default(), None, Vec::new());
    let body = Bytes::from(vec![b'x'; SIZE]);
    client.subscribe("/q", AckMode::ClientIndividual).unwrap();
    for now in (0..2_400_000).step_by(STEP_MILLIS as usize) {
        let mut note = |what: String| log.push((now / 1000, what));
        client.tick(Timestamp::from_millis(now));
        server.tick(Timestamp::from_millis(now));
        while let Some(event) = client.poll_event() {
            match event {
                client::Event::Connected(_) => client.send_with("/q", &body, &Options::new().receipt(1)).unwrap(),
                client::Event::Receipt { outcome: Outcome::Confirmed, .. } => {
                    note("confirmed".into());
                    client.disconnect();
                }
                client::Event::Message(message) if message.body() == body => {
                    note("received".into());
                    client.ack(&message).unwrap();
                }
                client::Event::Receipt { outcome, .. } => note(outcome.code().into()),
                client::Event::Closed(reason) => note(format!("client {}", reason.cause().code())),
                other => panic!("{other:?}"),
            }
        }
        while let Some(event) = server.poll_event() {
            match &event {
                server::Event::Connect(_) => server.accept_with(&Options::new().header("server", "test")).unwrap(),
                server::Event::Subscribe { subscription, .. } => subscriber = Some(*subscription),
                // The receipt has to wait behind the delivery.
                server::Event::Send { message, .. } => {
                    note("stored".into());
                    server.deliver(&subscriber.unwrap(), "/q", "m", message.body_bytes(), 7).unwrap();
                }
                server::Event::Ack { .. } => note("acked".into()),
                server::Event::Closed { reason, .. } => note(format!("server {}", reason.cause().code())),
                _ => {}
            }
            event.receipt().into_iter().for_each(|receipt| server.confirm(receipt).unwrap());
        }
        if now / 1000 < link_stops_at {
            up.carry(&mut client, &mut server, transport);
            down.carry(&mut server, &mut client, transport);
        }
    }
    log
}

#[test]
fn sixteen_mebibytes_cross_once_in_each_direction() {
    for transport in [Transport::Stream, Transport::WebSocket] {
        let (seconds, events): (Vec<_>, Vec<_>) = echo(transport, u64::MAX).into_iter().unzip();
        assert_eq!(
            events,
            ["stored", "received", "confirmed", "acked", "server disconnected", "client disconnected"],
            "{transport:?}"
        );
        assert!(seconds[0] > 1000 && seconds[1] > 2000, "the link was too fast: {seconds:?}");
    }
}

#[test]
fn a_link_that_stops_is_noticed_in_the_usual_time() {
    for transport in [Transport::Stream, Transport::WebSocket] {
        // During the upload, and during the download.
        for stop in [500, 1500] {
            let log = echo(transport, stop);
            let mut closes = log.iter().filter(|(_, what)| what.ends_with("heart-beat-timeout"));
            assert_eq!(closes.clone().count(), 2, "{log:?}");
            assert!(closes.all(|(second, _)| (stop + 24..=stop + 31).contains(second)), "{log:?}");
        }
    }
}

#[test]
fn a_frame_that_must_leave_whole_gets_time_for_its_size() {
    let mut client = Connection::client(client::Config::new().one_frame_per_buffer(true)).unwrap();
    client.receive_bytes(b"CONNECTED\nversion:1.2\nserver:vertx-stomp\n\n\0");
    client.poll_event().unwrap();
    client.send_with("/q", vec![b'x'; SIZE], &Options::new().receipt(1)).unwrap();
    assert!(crate::ends::output(&mut client).iter().any(|buffer| buffer.len() > SIZE));
    let timed_out = (0..3000).find(|second| {
        crate::ends::tick(&mut client, second * 1000);
        client.poll_event().is_some()
    });
    assert_eq!(timed_out, Some((SIZE as u64 / 8).div_ceil(1000) + 30));
}

#[test]
fn over_websocket_spring_gets_messages_that_tomcat_takes() {
    let mut client = crate::ends::client_with(client::Config::new().one_frame_per_buffer(true), AckMode::Auto);
    client.send("/q", "é".repeat(10_000)).unwrap();
    let messages = crate::ends::output(&mut client);
    assert!(messages.len() == 3 && messages.iter().all(|text| text.len() <= 8192 && str::from_utf8(text).is_ok()));
}
