//! Whose turn it is, and when.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use stomp_broker::{Router, User};
use stomp_proto::server::Event;
use stomp_proto::{Connection, Timestamp};

use crate::socket::Socket;

const LISTENER: usize = usize::MAX;
const ACCEPTS_PER_ROUND: usize = 256;
const READ_SIZE: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Reactor {
    poll: Poll,
    listener: TcpListener,
    router: Router,
    /// By the index of their client.
    sockets: HashMap<usize, Socket>,
    /// The clients that need a turn.
    awake: VecDeque<usize>,
    alarms: BTreeSet<(Timestamp, usize)>,
    scratch: Vec<u8>,
    start: Instant,
}

impl Reactor {
    pub fn new(mut listener: TcpListener, router: Router) -> io::Result<Self> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, Token(LISTENER), Interest::READABLE)?;
        let (sockets, alarms, scratch) = (HashMap::new(), BTreeSet::new(), vec![0; READ_SIZE]);
        Ok(Self { poll, listener, router, sockets, awake: VecDeque::new(), alarms, scratch, start: Instant::now() })
    }

    pub fn run(mut self) -> io::Result<()> {
        let mut events = Events::with_capacity(1024);
        loop {
            self.wait(&mut events)?;
            self.ring_alarms();
            // Whoever wakes during a round has its turn in the next, after the sockets were heard.
            for _ in 0..self.awake.len() {
                if let Some(client) = self.awake.pop_front() {
                    self.turn(client);
                }
                while let Some(client) = self.router.poll_wake() {
                    self.wake(client.index());
                }
            }
        }
    }

    /// Puts a client in line, unless it is there already.
    fn wake(&mut self, client: usize) {
        if self.sockets.get_mut(&client).is_some_and(|socket| !std::mem::replace(&mut socket.is_awake, true)) {
            self.awake.push_back(client);
        }
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        let timeout = match self.awake.len() {
            0 => self.alarms.first().map(|(at, _)| at.saturating_duration_since(self.after(Duration::ZERO))),
            _ => Some(Duration::ZERO),
        };
        match self.poll.poll(events, timeout) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(()),
            result => result?,
        }
        for event in &*events {
            let Token(client) = event.token();
            if let Some(socket) = self.sockets.get_mut(&client) {
                socket.is_readable |= event.is_readable() || event.is_read_closed() || event.is_error();
                self.wake(client);
            } else if client == LISTENER {
                self.accept();
            }
        }
        Ok(())
    }

    fn ring_alarms(&mut self) {
        let now = self.after(Duration::ZERO);
        let later = self.alarms.split_off(&(Timestamp::from_millis(now.as_millis() + 1), 0));
        for (_, client) in std::mem::replace(&mut self.alarms, later) {
            if let Some(socket) = self.sockets.get_mut(&client) {
                socket.alarm = None;
                self.wake(client);
            } else if client == LISTENER {
                self.accept();
            }
        }
    }

    /// One pass of the drive loop for one client.
    fn turn(&mut self, client: usize) {
        let elapsed = self.start.elapsed();
        let now = Timestamp::from(elapsed);
        let Some(socket) = self.sockets.get_mut(&client) else { return };
        socket.is_awake = false;
        if socket.connection.wants_read() {
            socket.read(&mut self.scratch);
        }
        let (router, id, connection) = (&mut self.router, socket.client, &mut socket.connection);
        connection.tick(now);
        router.set_wall_clock(now, std::time::UNIX_EPOCH.elapsed().unwrap_or_default());
        router.turn(id, connection, now);
        while let Some(event) = connection.poll_event() {
            match event {
                Event::Connect(connect) => {
                    router.identify(id, &connect);
                    router.accept(id, connection, User::Anonymous);
                }
                event => router.handle(id, connection, event, now),
            }
        }
        socket.write();
        let has_new_output = router.turn(id, &mut socket.connection, now);

        let (deadline, wants_read) = if socket.connection.is_finished() {
            let end = *socket.linger_until.get_or_insert((elapsed + LINGER).into());
            if router.must_cut(id) || socket.linger(&mut self.scratch) || end <= now {
                return self.remove(client);
            }
            (Some(end), true)
        } else {
            let deadline = socket.connection.next_deadline().into_iter().chain(router.deadline(id)).min();
            (deadline, socket.connection.wants_read())
        };
        if has_new_output || wants_read && socket.is_readable || deadline.is_some_and(|at| at <= now) {
            self.wake(client);
        } else if let Some(at) = deadline.filter(|&at| socket.alarm.is_none_or(|alarm| at < alarm)) {
            // An alarm that is too early stays: one idle turn is cheaper than moving it at each read.
            if let Some(old) = socket.alarm.replace(at) {
                self.alarms.remove(&(old, client));
            }
            self.alarms.insert((at, client));
        }
    }

    fn accept(&mut self) {
        let mut pause = Duration::ZERO;
        for _ in 0..ACCEPTS_PER_ROUND {
            match self.listener.accept().and_then(|(stream, _)| self.add(stream)) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                // Mostly for want of file descriptors, which a client that leaves gives back.
                Err(error) => {
                    eprintln!("cannot accept a client: {error}");
                    pause = ACCEPT_RETRY;
                    break;
                }
            }
        }
        self.alarms.insert((self.after(pause), LISTENER));
    }

    fn add(&mut self, mut stream: TcpStream) -> io::Result<()> {
        // The connection joins small frames itself.
        stream.set_nodelay(true)?;
        let client = self.router.add_client();
        let registered =
            self.poll.registry().register(&mut stream, Token(client.index()), Interest::READABLE | Interest::WRITABLE);
        registered.inspect_err(|_| self.router.remove_client(client))?;
        self.sockets
            .insert(client.index(), Socket::new(client, stream, Connection::server(Router::connection_config())));
        self.wake(client.index());
        Ok(())
    }

    fn remove(&mut self, client: usize) {
        let Some(socket) = self.sockets.remove(&client) else { return };
        if let Some(alarm) = socket.alarm {
            self.alarms.remove(&(alarm, client));
        }
        self.router.remove_client(socket.client);
    }

    fn after(&self, delay: Duration) -> Timestamp {
        (self.start.elapsed() + delay).into()
    }
}
