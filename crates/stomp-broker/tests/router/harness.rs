use std::collections::BTreeMap;

use stomp_broker::{Router, User};
use stomp_proto::server::Event;
use stomp_proto::{Command, Connection, Decoder, Frame, Limits, Server, Timestamp};

pub const LIMIT: usize = 1 << 20;

/// A router and its connections. A client has a turn only when it wrote, read or was woken, as under a real driver.
pub struct World {
    pub router: Router,
    clients: BTreeMap<usize, Client>,
    now: u64,
}

struct Client {
    connection: Connection<Server>,
    user: User,
    received: Decoder,
    is_reading: bool,
}

impl World {
    pub fn new() -> Self {
        Self { router: Router::new(LIMIT), clients: BTreeMap::new(), now: 0 }
    }

    pub fn connect(&mut self) -> usize {
        self.connect_as(User::Anonymous)
    }

    pub fn connect_as(&mut self, user: User) -> usize {
        let (id, connection) = (self.router.add_client(), Connection::server(Router::connection_config()));
        self.clients
            .insert(id, Client { connection, user, received: Decoder::new(Limits::default()), is_reading: true });
        self.write(id, "CONNECT\naccept-version:1.2", "");
        let connected = self.frames(id).remove(0);
        assert!(header(&connected, "server").starts_with("stomp-broker/"));
        id
    }

    /// `terms` are further header lines.
    pub fn subscribe(&mut self, id: usize, destination: &str, terms: &str) {
        self.write(id, &format!("SUBSCRIBE\nid:{destination}\ndestination:{destination}{terms}"), "");
    }

    pub fn subscriber(&mut self, destination: &str, terms: &str) -> usize {
        let id = self.connect();
        self.subscribe(id, destination, terms);
        id
    }

    pub fn send(&mut self, id: usize, destination: &str, bodies: &[&str]) {
        bodies.iter().for_each(|body| self.write(id, &format!("SEND\ndestination:{destination}"), body));
    }

    /// `head` is ACK or NACK, with any further header lines.
    pub fn settle(&mut self, id: usize, head: &str, message: &Frame) {
        self.write(id, &format!("{head}\nid:{}", header(message, "ack")), "");
    }

    pub fn write(&mut self, id: usize, head: &str, body: &str) {
        self.feed(id, head, body);
        self.run(id);
    }

    /// Input that waits for the client's next turn.
    pub fn feed(&mut self, id: usize, head: &str, body: &str) {
        self.client(id).connection.receive_bytes(format!("{head}\n\n{body}\0").as_bytes());
    }

    /// The client closes its socket behind what it has written.
    pub fn hang_up(&mut self, id: usize) {
        self.client(id).connection.receive_eof();
    }

    pub fn set_reading(&mut self, id: usize, is_reading: bool) {
        self.client(id).is_reading = is_reading;
        self.run(id);
    }

    pub fn cut(&mut self, id: usize) {
        self.clients.remove(&id);
        self.router.remove_client(id);
        self.wake_all();
    }

    pub fn advance(&mut self, millis: u64) {
        self.now += millis;
        self.clients.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.run(id));
    }

    pub fn run(&mut self, id: usize) {
        self.turn(id);
        self.wake_all();
    }

    fn wake_all(&mut self) {
        while let Some(id) = self.router.poll_wake() {
            self.turn(id);
        }
    }

    /// One client's turn, in which those that it wakes get none.
    pub fn turn(&mut self, id: usize) {
        let (router, now) = (&mut self.router, Timestamp::from_millis(self.now));
        let Client { connection, user, received, is_reading } = self.clients.get_mut(&id).unwrap();
        connection.tick(now);
        loop {
            router.turn(id, connection, now);
            while let Some(event) = connection.poll_event() {
                match event {
                    Event::Connect(_) => router.accept(id, connection, user.clone()),
                    event => router.handle(id, connection, event, now),
                }
            }
            let output = std::iter::from_fn(|| is_reading.then(|| connection.poll_transmit()).flatten());
            if output.map(|bytes| received.feed(&bytes)).count() == 0 {
                return;
            }
        }
    }

    /// What the client has received since the last look.
    pub fn frames(&mut self, id: usize) -> Vec<Frame> {
        std::iter::from_fn(|| self.client(id).received.next_frame().unwrap()).collect()
    }

    #[track_caller]
    pub fn receive<const N: usize>(&mut self, id: usize, bodies: [&str; N]) -> [Frame; N] {
        let frames = self.frames(id);
        assert!(frames.iter().all(|frame| frame.command() == Command::Message), "{frames:?}");
        assert_eq!(frames.iter().map(text).collect::<Vec<_>>(), bodies);
        frames.try_into().unwrap()
    }

    /// The last frame has to be an ERROR that names the cause.
    #[track_caller]
    pub fn refusal(&mut self, id: usize, cause: &str) -> Frame {
        let error = self.frames(id).pop().expect("no frame came");
        assert!(error.command() == Command::Error && text(&error).contains(cause), "{error:?}");
        error
    }

    fn client(&mut self, id: usize) -> &mut Client {
        self.clients.get_mut(&id).unwrap()
    }
}

#[track_caller]
pub fn header(frame: &Frame, name: &str) -> String {
    frame.header(name).expect(name).to_string()
}

pub fn text(frame: &Frame) -> &str {
    str::from_utf8(frame.body()).unwrap()
}
