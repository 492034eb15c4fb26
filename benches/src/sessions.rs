//! Connections that are past their handshake.

use std::hint::black_box;

use stomp_proto::{AckMode, Client, Connection, Role, Server, SubscriptionId, client, server};

pub const READ: usize = 16 << 10;

/// A client with the subscriptions `s1` and up.
pub fn client(mode: AckMode, subscriptions: usize) -> Connection<Client> {
    let mut connection = Connection::client(client::Config::new()).unwrap();
    for _ in 0..subscriptions {
        connection.subscribe("/queue/a", mode).unwrap();
    }
    connection.receive_bytes(b"CONNECTED\nversion:1.2\nserver:RabbitMQ/4.2.5\nheart-beat:10000,10000\n\n\0");
    assert!(matches!(connection.poll_event(), Some(client::Event::Connected(_))));
    drain(&mut connection);
    connection
}

/// A server whose client has the subscriptions `s1` and up.
pub fn server(mode: AckMode, subscriptions: usize) -> (Connection<Server>, Vec<SubscriptionId>) {
    let config = server::Config::new().max_subscriptions(u32::MAX).max_transactions(u32::MAX);
    let mut connection = Connection::server(config.max_unsettled(u32::MAX).max_unconfirmed(u32::MAX));
    connection.receive_bytes(b"CONNECT\naccept-version:1.2\nheart-beat:10000,10000\n\n\0");
    assert!(matches!(connection.poll_event(), Some(server::Event::Connect(_))));
    connection.accept().unwrap();
    drain(&mut connection);
    let subscribe = |number| {
        connection
            .receive_bytes(format!("SUBSCRIBE\nid:s{number}\ndestination:/q\nack:{}\n\n\0", mode.as_str()).as_bytes());
        let Some(server::Event::Subscribe { subscription, .. }) = connection.poll_event() else {
            panic!("no subscription")
        };
        subscription
    };
    let ids = (1..=subscriptions).map(subscribe).collect();
    (connection, ids)
}

/// Takes all output, and returns its length.
pub fn drain<R: Role>(connection: &mut Connection<R>) -> usize {
    std::iter::from_fn(|| connection.poll_transmit()).map(|buffer| black_box(buffer).len()).sum()
}

/// Feeds `input` in reads, taking events and output after each, and adds up what `handle` returns.
pub fn feed<R: Role>(
    connection: &mut Connection<R>,
    input: &[u8],
    read: usize,
    mut handle: impl FnMut(&mut Connection<R>, R::Event) -> u64,
) -> u64 {
    let mut checksum = 0;
    for bytes in input.chunks(read) {
        connection.receive_bytes(bytes);
        while let Some(event) = connection.poll_event() {
            checksum += handle(connection, event);
        }
        drain(connection);
    }
    checksum
}
