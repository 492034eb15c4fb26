use std::collections::BTreeMap;

use stomp_broker::{ClientId, Router, User};
use stomp_proto::server::Event;
use stomp_proto::{Command, Connection, Decoder, Frame, Limits, Server, Timestamp};

pub const LIMIT: usize = 1 << 20;

/// A router and its connections. A client has a turn only when it wrote, read or was woken, as under a real driver.
pub struct World {
    pub router: Router,
    clients: BTreeMap<ClientId, Client>,
    now: u64,
    /// Whether it asks the router before it reads, which a caller need not do.
    pub asks_router: bool,
}

struct Client {
    connection: Connection<Server>,
    user: User,
    received: Decoder,
    is_reading: bool,
    is_wanted: bool,
}

impl World {
    pub fn new() -> Self {
        Self::of(Router::new(LIMIT))
    }

    pub fn of(router: Router) -> Self {
        Self { router, clients: BTreeMap::new(), now: 0, asks_router: true }
    }

    pub fn connect(&mut self) -> ClientId {
        self.connect_as(User::Anonymous)
    }

    /// A client that has yet to send CONNECT.
    pub fn dial(&mut self, user: User) -> ClientId {
        let (id, connection) = (self.router.add_client(), Connection::server(Router::connection_config()));
        let received = Decoder::new(Limits::default());
        self.clients.insert(id, Client { connection, user, received, is_reading: true, is_wanted: true });
        id
    }

    pub fn connect_as(&mut self, user: User) -> ClientId {
        self.connect_with(user, "")
    }

    /// `lines` are further headers of its CONNECT.
    pub fn connect_with(&mut self, user: User, lines: &str) -> ClientId {
        let id = self.dial(user);
        self.write(id, &format!("CONNECT\naccept-version:1.2{lines}"), "");
        let connected = self.frames(id).remove(0);
        assert!(header(&connected, "server").starts_with("stomp-broker/"));
        id
    }

    /// `terms` are further header lines.
    pub fn subscribe(&mut self, id: ClientId, destination: &str, terms: &str) {
        self.write(id, &format!("SUBSCRIBE\nid:{destination}\ndestination:{destination}{terms}"), "");
    }

    pub fn subscriber(&mut self, destination: &str, terms: &str) -> ClientId {
        let id = self.connect();
        self.subscribe(id, destination, terms);
        id
    }

    pub fn send(&mut self, id: ClientId, destination: &str, bodies: &[&str]) {
        bodies.iter().for_each(|body| self.write(id, &format!("SEND\ndestination:{destination}"), body));
    }

    /// `head` is ACK or NACK, with any further header lines.
    pub fn settle(&mut self, id: ClientId, head: &str, message: &Frame) {
        self.write(id, &format!("{head}\nid:{}", header(message, "ack")), "");
    }

    pub fn write(&mut self, id: ClientId, head: &str, body: &str) {
        self.feed(id, head, body);
        self.run(id);
    }

    /// Input that waits for the client's next turn.
    pub fn feed(&mut self, id: ClientId, head: &str, body: &str) {
        self.client(id).connection.receive_bytes(format!("{head}\n\n{body}\0").as_bytes());
    }

    /// Writes bytes as a socket would, a read at a time, and says how many the broker has taken.
    pub fn pour(&mut self, id: ClientId, bytes: &[u8]) -> usize {
        let mut taken = 0;
        self.run(id);
        while taken < bytes.len() && self.client(id).connection.wants_read() && self.client(id).is_wanted {
            // As in the tokio driver, the first read is a small one.
            let len = if self.client(id).connection.unparsed_input() == 0 { 16 << 10 } else { 64 << 10 };
            let read = &bytes[taken..bytes.len().min(taken + len)];
            self.client(id).connection.receive_bytes(read);
            taken += read.len();
            self.run(id);
        }
        taken
    }

    /// Sends a frame with a receipt, which has to be the last frame to come.
    #[track_caller]
    pub fn request(&mut self, id: ClientId, head: &str, body: &str) {
        self.write(id, &format!("{head}\nreceipt:r"), body);
        let answer = self.frames(id).pop().expect("no answer came");
        assert_eq!(answer.command(), Command::Receipt, "{answer:?}");
    }

    /// The client closes its socket behind what it has written.
    pub fn hang_up(&mut self, id: ClientId) {
        self.client(id).connection.receive_eof();
    }

    pub fn set_reading(&mut self, id: ClientId, is_reading: bool) {
        self.client(id).is_reading = is_reading;
        self.run(id);
    }

    /// Reads a little, so that a large frame has begun to leave.
    pub fn take_one_buffer(&mut self, id: ClientId) {
        self.client(id).connection.poll_transmit().unwrap();
    }

    pub fn cut(&mut self, id: ClientId) {
        self.clients.remove(&id);
        self.router.remove_client(id);
        self.wake_all();
    }

    pub fn advance(&mut self, millis: u64) {
        self.now += millis;
        self.clients.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.run(id));
    }

    pub fn run(&mut self, id: ClientId) {
        self.turn(id);
        self.wake_all();
    }

    fn wake_all(&mut self) {
        while let Some(id) = self.router.poll_wake() {
            self.turn(id);
        }
    }

    /// One client's turn, in which those that it wakes get none.
    pub fn turn(&mut self, id: ClientId) {
        let (router, now) = (&mut self.router, Timestamp::from_millis(self.now));
        let Client { connection, user, received, is_reading, is_wanted } = self.clients.get_mut(&id).unwrap();
        connection.tick(now);
        loop {
            router.turn(id, connection, now);
            while let Some(event) = connection.poll_event() {
                match event {
                    Event::Connect(connect) => {
                        router.identify(id, &connect);
                        router.accept(id, connection, user.clone());
                    }
                    event => router.handle(id, connection, event, now),
                }
            }
            *is_wanted = !self.asks_router || router.wants_read(id, connection);
            let output = std::iter::from_fn(|| is_reading.then(|| connection.poll_transmit()).flatten());
            if output.map(|bytes| received.feed(&bytes)).count() == 0 {
                return;
            }
        }
    }

    /// What the client has received since the last look.
    pub fn frames(&mut self, id: ClientId) -> Vec<Frame> {
        std::iter::from_fn(|| self.client(id).received.next_frame().unwrap()).collect()
    }

    #[track_caller]
    pub fn receive<const N: usize>(&mut self, id: ClientId, bodies: [&str; N]) -> [Frame; N] {
        let frames = self.frames(id);
        assert!(frames.iter().all(|frame| frame.command() == Command::Message), "{frames:?}");
        assert_eq!(frames.iter().map(text).collect::<Vec<_>>(), bodies);
        frames.try_into().unwrap()
    }

    /// The last frame has to be an ERROR that names the cause.
    #[track_caller]
    pub fn refusal(&mut self, id: ClientId, cause: &str) -> Frame {
        let error = self.frames(id).pop().expect("no frame came");
        assert!(error.command() == Command::Error && text(&error).contains(cause), "{error:?}");
        error
    }

    fn client(&mut self, id: ClientId) -> &mut Client {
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

pub fn named(name: &str) -> User {
    User::Named(name.into())
}
