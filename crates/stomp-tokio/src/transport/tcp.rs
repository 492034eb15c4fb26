//! Reaching a name that has several addresses, after RFC 8305 ("Happy Eyeballs").

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::net::lookup_host;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::socket::{Socket, SocketHook};

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// Opens the sockets of one endpoint and of its clones.
#[derive(Clone, Default)]
pub(super) struct TcpDialer {
    /// It is tried last the next time, since an address can take a connection and then drop all that follows.
    last_reached: Arc<Mutex<Option<SocketAddr>>>,
    pub(super) hook: Option<SocketHook>,
}

impl TcpDialer {
    pub(super) async fn connect(&self, host: &str, port: u16) -> io::Result<Socket> {
        let addresses = alternate_families(lookup_host((host, port)).await?.collect());
        self.connect_to_any(addresses).await
    }

    async fn connect_to_any(&self, mut addresses: Vec<SocketAddr>) -> io::Result<Socket> {
        let last_reached = || self.last_reached.lock().unwrap_or_else(PoisonError::into_inner);
        let last = *last_reached();
        if let Some(index) = addresses.iter().position(|&address| Some(address) == last) {
            addresses.rotate_left(index + 1);
        }
        let socket = race(addresses, self.hook.clone()).await?;
        *last_reached() = socket.peer_addr().ok();
        Ok(socket)
    }
}

/// The first socket to connect, or the last error. Dropping the set closes the others.
async fn race(addresses: Vec<SocketAddr>, hook: Option<SocketHook>) -> io::Result<Socket> {
    let (mut waiting, mut running) = (addresses.into_iter(), JoinSet::new());
    let mut failure = io::Error::new(io::ErrorKind::NotFound, "the name has no address");
    loop {
        running.extend(waiting.next().map(|address| Socket::connect(address, hook.clone())));
        let patience = if waiting.len() == 0 { Duration::MAX } else { HEAD_START };
        let Ok(finished) = timeout(patience, running.join_next()).await else { continue };
        match finished.transpose()? {
            Some(Ok(socket)) => return Ok(socket),
            Some(Err(error)) => failure = error,
            None => return Err(failure),
        }
    }
}

/// A network that drops all of IPv6, or all of IPv4, then costs one head start.
fn alternate_families(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let family = addresses.first().map(SocketAddr::is_ipv6);
    let (preferred, others): (Vec<_>, Vec<_>) = addresses.iter().partition(|address| Some(address.is_ipv6()) == family);
    (0..addresses.len()).flat_map(|index| [preferred.get(index), others.get(index)]).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    fn bound() -> (TcpSocket, SocketAddr) {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        (socket, address)
    }

    fn listening(backlog: u32) -> (TcpListener, SocketAddr) {
        let (socket, address) = bound();
        (socket.listen(backlog).unwrap(), address)
    }

    /// Linux drops the packets that come for a listener whose queue is full.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn an_address_that_drops_packets_does_not_hold_up_the_others() {
        let ((_full, silent), (_socket, closed), (_listener, open)) = (listening(1), bound(), listening(8));
        let mut queued = Vec::new();
        while let Ok(socket) = timeout(HEAD_START, TcpStream::connect(silent)).await {
            queued.push(socket.unwrap());
            assert!(queued.len() < 16, "the queue does not fill");
        }
        let dialer = TcpDialer::default();
        let socket = timeout(20 * HEAD_START, dialer.connect_to_any(vec![silent, closed, silent, open])).await;
        assert_eq!(socket.unwrap().unwrap().peer_addr().unwrap(), open);
    }

    #[tokio::test]
    async fn each_attempt_starts_after_the_address_that_the_last_one_reached() {
        let (listeners, dialer) = ([8; 3].map(listening), TcpDialer::default());
        let addresses = Vec::from_iter(listeners.iter().map(|(_, address)| *address));
        for expected in addresses.repeat(2) {
            let socket = dialer.clone().connect_to_any(addresses.clone()).await.unwrap();
            assert_eq!(socket.peer_addr().unwrap(), expected);
        }
    }

    #[tokio::test]
    async fn the_cause_is_kept_when_every_address_fails() {
        let ((_first, one), (_second, other)) = (bound(), bound());
        assert_eq!(race(vec![one, other], None).await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
    }

    #[test]
    fn the_families_take_turns() {
        let [a, b, c, x] = ["[::1]:1", "[::1]:2", "[::1]:3", "127.0.0.1:1"].map(|text| text.parse().unwrap());
        assert_eq!(alternate_families(vec![a, b, c, x]), [a, x, b, c]);
    }
}
