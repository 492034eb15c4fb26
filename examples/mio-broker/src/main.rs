//! An in-memory STOMP broker on one thread. The protocol is `stomp-proto`'s and the routing is
//! `stomp-broker`'s, which leaves:
//!
//! - `reactor`: whose turn it is, and when
//! - `socket`: reading, writing and lingering

mod reactor;
mod socket;

use std::{env, io, net::SocketAddr, process::ExitCode};

use mio::net::TcpListener;
use stomp_broker::Router;

use crate::reactor::Reactor;

fn main() -> ExitCode {
    let Some((address, queue_limit)) = arguments() else {
        eprintln!("usage: mio-broker IP:PORT [MIB_PER_QUEUE]");
        return ExitCode::from(2);
    };
    if let Err(error) = serve(address, queue_limit) {
        eprintln!("cannot serve on {address}: {error}");
    }
    ExitCode::FAILURE
}

fn arguments() -> Option<(SocketAddr, usize)> {
    let mut arguments = env::args().skip(1);
    let address = arguments.next()?.parse().ok()?;
    let mib = arguments.next().map_or(Ok(Router::DEFAULT_QUEUE_LIMIT >> 20), |mib| mib.parse()).ok()?;
    (mib > 0 && arguments.next().is_none()).then_some((address, mib.checked_mul(1 << 20)?))
}

fn serve(address: SocketAddr, queue_limit: usize) -> io::Result<()> {
    // The usual soft limit would stop us at about 1,000 clients.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        eprintln!("cannot raise the limit on open files: {error}");
    }
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    Reactor::new(listener, Router::new(queue_limit).without_logins())?.run()
}
