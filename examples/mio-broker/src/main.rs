//! An in-memory STOMP broker on one thread. The protocol is all `stomp-proto`'s, which leaves:
//!
//! - `reactor`: whose turn it is, and when
//! - `socket`: reading, writing and lingering
//! - `broker`: what each event means, and when a producer has to wait
//! - `session`: one client's deliveries and transactions
//! - `router`: which subscription gets which message
//! - `queue`: messages in order, and the memory that they take

mod broker;
mod queue;
mod reactor;
mod router;
mod session;
mod socket;

use std::{env, io, net::SocketAddr, process::ExitCode};

use mio::net::TcpListener;

use crate::{broker::Broker, reactor::Reactor};

const DEFAULT_QUEUE_MIB: usize = 64;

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
    let mib = arguments.next().map_or(Ok(DEFAULT_QUEUE_MIB), |mib| mib.parse()).ok()?;
    (mib > 0 && arguments.next().is_none()).then_some((address, mib.checked_mul(1 << 20)?))
}

fn serve(address: SocketAddr, queue_limit: usize) -> io::Result<()> {
    // The usual soft limit would stop us at about 1,000 clients.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        eprintln!("cannot raise the limit on open files: {error}");
    }
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);
    Reactor::new(listener, Broker::new(queue_limit))?.run()
}
