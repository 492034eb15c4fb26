//! A router and its connections, without sockets.

use std::collections::HashMap;

use stomp_broker::{ClientId, Router, User};
use stomp_proto::server::Event;
use stomp_proto::{Connection, Server, Timestamp};

#[derive(Default)]
pub struct Clients {
    pub router: Router,
    connections: HashMap<ClientId, Connection<Server>>,
}

impl Clients {
    /// Each logs in and writes `frames`.
    pub fn connect_many(&mut self, count: usize, frames: &str) -> Vec<ClientId> {
        let connect = |_| {
            let id = self.router.add_client();
            self.connections.insert(id, Connection::server(Router::connection_config()));
            self.write(id, "CONNECT\naccept-version:1.2\n\n\0");
            self.write(id, frames);
            id
        };
        (0..count).map(connect).collect()
    }

    pub fn write(&mut self, id: ClientId, frames: &str) {
        for read in frames.as_bytes().chunks(64 << 10) {
            self.connections.get_mut(&id).unwrap().receive_bytes(read);
            self.turn(id);
            while let Some(woken) = self.router.poll_wake() {
                self.turn(woken);
            }
        }
    }

    pub fn close(&mut self, id: ClientId) {
        self.connections.remove(&id);
        self.router.remove_client(id);
    }

    fn turn(&mut self, id: ClientId) {
        let (connection, now) = (self.connections.get_mut(&id).unwrap(), Timestamp::default());
        loop {
            self.router.turn(id, connection, now);
            while let Some(event) = connection.poll_event() {
                match event {
                    Event::Connect(_) => self.router.accept(id, connection, User::Anonymous),
                    Event::Closed { reason, .. } => panic!("{reason}"),
                    event => self.router.handle(id, connection, event, now),
                }
            }
            if std::iter::from_fn(|| connection.poll_transmit()).count() == 0 {
                return;
            }
        }
    }
}
