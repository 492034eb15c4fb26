//! What needs real sockets, threads and time.

use std::collections::HashSet;

use stomp_broker::Broker;
use stomp_tokio::{Client, Config};
use tokio::task::JoinSet;

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_on_several_threads_lose_nothing_through_cuts() {
    const EACH: usize = 200;
    let ((listener, port), broker) = (listen().await, Broker::anonymous());
    tokio::spawn(broker.serve(listener));
    let config = Config::new().reconnect_delay(SECOND / 1000, SECOND / 1000);
    let client = Client::builder([format!("tcp://127.0.0.1:{port}")]).config(config).connect().await.unwrap();
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    let senders = JoinSet::from_iter((0..64).map(|task| {
        let client = client.clone();
        async move {
            for number in 0..EACH {
                client.send("/queue/a", format!("{task} {number}")).retry(30).await.unwrap();
            }
        }
    }));
    let mut seen = HashSet::new();
    while seen.len() < 64 * EACH {
        let message = next(&mut messages).await;
        if seen.insert(text(&message).to_owned()) && seen.len() % 500 == 0 {
            broker.cut_all();
        }
        message.ack().await.unwrap();
    }
    senders.join_all().await;
    assert!(client.stats().reconnects >= 10, "{:?}", client.stats());
}

#[tokio::test]
async fn what_the_socket_hook_returns_lives_as_long_as_each_socket() {
    let ((listener, port), broker) = (listen().await, Broker::anonymous());
    tokio::spawn(broker.serve(listener));
    let (seen, mut guards) = tokio::sync::mpsc::unbounded_channel();
    let builder = Client::builder([format!("tcp://127.0.0.1:{port}")]).on_socket(move |_| {
        let guard = std::sync::Arc::new(());
        seen.send(std::sync::Arc::downgrade(&guard)).unwrap();
        Ok(guard)
    });
    let client = builder.connect().await.unwrap();
    let first = guards.recv().await.unwrap();
    assert_eq!(first.strong_count(), 1);
    client.reconnect();
    let second = guards.recv().await.unwrap();
    assert_eq!((first.strong_count(), second.strong_count()), (0, 1));
}

/// What the kernel has taken counts as sent, so on a slow link a receipt's wait would start megabytes too early.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_kernel_takes_little_more_than_the_peer_does() {
    use tokio::io::AsyncWriteExt;

    let (socket, port) = closed_port();
    socket.set_recv_buffer_size(16 << 10).unwrap();
    let listener = socket.listen(1).unwrap();
    let accept = async {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.readable().await.and(socket.write_all(b"CONNECTED\nversion:1.2\nserver:test\n\n\0").await).unwrap();
        socket
    };
    let (client, _socket) = tokio::join!(Client::connect(format!("tcp://127.0.0.1:{port}")), accept);
    let client = client.unwrap();
    client.send("/queue/a", vec![0; 4 << 20]).timeout(SECOND / 2).await.unwrap_err();
    assert!(client.stats().bytes_sent < 300_000, "{:?}", client.stats());
}

#[tokio::test]
async fn a_handler_that_blocks_the_only_thread_lets_the_client_run_between_its_calls() {
    let (client, mut wire, _server) = connected().await;
    let (mut jobs, id) = wire.subscribe(client.subscribe("/queue/a")).await;
    let received = client.stats().frames_received;
    for name in ["m1", "m2", "m3"] {
        wire.deliver(&id, name, "").await;
    }
    eventually("all are prefetched", || client.stats().frames_received == received + 3).await;
    for _ in 0..3 {
        let job = next(&mut jobs).await;
        for is_ack in [false, true] {
            let sent = client.stats().bytes_sent;
            std::thread::sleep(SECOND / 50);
            match is_ack {
                false => client.send("/queue/b", "result").unconfirmed().await.unwrap(),
                true => _ = job.ack().await.unwrap(),
            }
            assert!(client.stats().bytes_sent > sent);
        }
    }
}
