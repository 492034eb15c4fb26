//! Connections that are past their handshake, for tests that scenarios cannot express.

use stomp_proto::bytes::Bytes;
use stomp_proto::{AckMode, Client, Connection, Role, Server, SubscriptionId, Timestamp, client, server};

pub fn client_with(config: client::Config, mode: AckMode) -> Connection<Client> {
    let mut connection = Connection::client(config).unwrap();
    connection.subscribe("/q", mode).unwrap();
    connection.receive_bytes(b"CONNECTED\nversion:1.2\n\n\0");
    assert!(matches!(connection.poll_event(), Some(client::Event::Connected(_))) && connection.poll_event().is_none());
    drain(&mut connection);
    connection
}

/// A client with the subscription `s1`.
pub fn client() -> Connection<Client> {
    client_with(client::Config::new(), AckMode::ClientIndividual)
}

pub fn server_with(config: server::Config, mode: AckMode) -> (Connection<Server>, SubscriptionId) {
    let mut connection = Connection::server(config);
    let subscribe = format!("SUBSCRIBE\nid:sub-0\ndestination:/queue/orders\nack:{}\n\n\0", mode.as_str());
    connection.receive_bytes(format!("CONNECT\naccept-version:1.2\n\n\0{subscribe}").as_bytes());
    assert!(matches!(connection.poll_event(), Some(server::Event::Connect(_))));
    connection.accept().unwrap();
    let Some(server::Event::Subscribe { subscription, .. }) = connection.poll_event() else {
        panic!("no subscription")
    };
    assert!(connection.poll_event().is_none());
    drain(&mut connection);
    (connection, subscription)
}

pub fn server() -> (Connection<Server>, SubscriptionId) {
    server_with(server::Config::new(), AckMode::ClientIndividual)
}

pub fn message(body: &[u8]) -> Vec<u8> {
    let id = "T_s1@@session-YAMjMAltQR0CAgaZ-yD4LA@@12345";
    let head = format!(
        "MESSAGE\nsubscription:s1\ndestination:/q\nmessage-id:{id}\nack:{id}\ncontent-length:{}\n\n",
        body.len()
    );
    [head.as_bytes(), body, b"\0\n"].concat()
}

pub fn next_message(connection: &mut Connection<Client>) -> client::Message {
    match connection.poll_event() {
        Some(client::Event::Message(message)) => message,
        other => panic!("{other:?} is no message"),
    }
}

/// Drops all output, and returns its length.
pub fn drain<R: Role>(connection: &mut Connection<R>) -> usize {
    std::iter::from_fn(|| connection.poll_transmit()).map(|buffer| buffer.len()).sum()
}

pub fn output<R: Role>(connection: &mut Connection<R>) -> Vec<Bytes> {
    std::iter::from_fn(|| connection.poll_transmit()).collect()
}

pub fn tick<R: Role>(connection: &mut Connection<R>, millis: u64) {
    connection.tick(Timestamp::from_millis(millis));
}

/// Sleeps from deadline to deadline until there is none, as a driver with nothing to do would.
pub fn rest<R: Role>(connection: &mut Connection<R>) {
    for _ in 0..3 {
        assert!(connection.poll_event().is_none());
        let Some(deadline) = connection.next_deadline() else { return };
        connection.tick(deadline);
    }
    panic!("an idle connection keeps asking for ticks");
}
