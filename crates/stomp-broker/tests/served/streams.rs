use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use stomp_broker::{Broker, User};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;

use crate::harness::{Peer, check_secret};

#[tokio::test]
async fn a_cut_ends_one_connection_without_a_word_and_returns_its_messages() {
    let broker = Broker::builder().login(check_secret);
    let mut ann = Peer::new(broker.stream()).log_in("ann").await;
    let mut bob = Peer::new(broker.stream()).log_in("bob").await;
    ann.request("SUBSCRIBE\nid:s\ndestination:/queue/a\nack:client", "").await;
    bob.request("SEND\ndestination:/queue/a", "job").await;
    ann.expect("MESSAGE").await;

    let peers = broker.connections();
    assert_eq!(peers.iter().filter_map(|peer| peer.user().and_then(User::name)).collect::<Vec<_>>(), ["ann", "bob"]);
    peers[0].cut();
    ann.write("SEND\ndestination:/queue/a", "after the cut").await;
    assert!(ann.next().await.is_none());
    assert_eq!((broker.depth("/queue/a"), broker.unacked("/queue/a")), (1, 0));

    // The newcomer has the client number that the stale handle had.
    let mut newcomer = Peer::new(broker.stream()).log_in("cat").await;
    peers[0].cut();
    newcomer.request("SEND\ndestination:/queue/a", "").await;
    broker.cut_all();
    assert!(bob.next().await.is_none() && newcomer.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_producer_is_refused_after_ten_seconds_without_room() {
    let broker = Broker::builder().queue_limit(1000).anonymous();
    let (mut producer, start) = (Peer::new(broker.stream()).log_in("").await, Instant::now());
    producer.request("SEND\ndestination:/queue/a", &"x".repeat(1000)).await;
    producer.write("SEND\ndestination:/queue/a", "").await;
    producer.expect_refusal("/queue/a is full").await;
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn producers_on_many_threads_wait_for_a_small_queue_and_keep_their_order() {
    const COUNT: usize = 5000;
    let broker = Broker::builder().queue_limit(64 << 10).anonymous();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(broker.serve(listener));
    let connect = async || Peer::new(TcpStream::connect(address).await.unwrap()).log_in("").await;
    let mut consumer = connect().await;
    consumer.request("SUBSCRIBE\nid:s\ndestination:/queue/a", "").await;
    for sender in 0..4 {
        let mut producer = connect().await;
        tokio::spawn(async move {
            for number in 0..COUNT {
                producer.write(&format!("SEND\ndestination:/queue/a\nsender:{sender}"), &number.to_string()).await;
            }
            producer.request("DISCONNECT", "").await;
        });
    }
    let mut expected = [0; 4];
    for _ in 0..4 * COUNT {
        let message = consumer.expect("MESSAGE").await;
        let next = &mut expected[message.header("sender").unwrap().to_string().parse::<usize>().unwrap()];
        assert_eq!(message.body(), next.to_string().as_bytes());
        *next += 1;
    }
}

struct CountedWrites<W>(W, Arc<AtomicUsize>);

impl<W: AsyncWrite + Unpin> AsyncWrite for CountedWrites<W> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.1.fetch_add(1, Relaxed);
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[tokio::test]
async fn sends_that_arrive_together_are_confirmed_in_one_write() {
    let ((near, far), writes) = (tokio::io::duplex(64 << 10), Arc::default());
    let (reader, writer) = tokio::io::split(far);
    tokio::spawn(Broker::anonymous().serve_stream(tokio::io::join(reader, CountedWrites(writer, Arc::clone(&writes)))));
    let mut producer = Peer::new(near).log_in("").await;
    writes.store(0, Relaxed);
    producer.stream.write_all(&b"SEND\ndestination:/queue/a\nreceipt:r\n\n\0".repeat(200)).await.unwrap();
    for _ in 0..200 {
        producer.expect("RECEIPT").await;
    }
    assert_eq!(writes.load(Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn frames_that_a_vanished_client_has_left_in_the_transport_are_applied() {
    let broker = Broker::builder().queue_limit(100_000).anonymous();
    let (near, far) = tokio::io::duplex(1 << 20);
    tokio::spawn(broker.serve_stream(far));
    let mut producer = Peer::new(near).log_in("").await;
    for _ in 0..50 {
        producer.write("SEND\ndestination:/queue/a\nreceipt:r", &"x".repeat(10_000)).await;
    }
    // The receipts now fail to be written, while the full queue keeps the rest unread.
    drop(producer);
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let mut consumer = Peer::new(broker.stream()).log_in("").await;
    consumer.write("SUBSCRIBE\nid:s\ndestination:/queue/a", "").await;
    for _ in 0..50 {
        consumer.expect("MESSAGE").await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_host_sets_the_limits_on_connections_and_on_silence() {
    let limit = std::time::Duration::from_secs(30);
    let broker = Broker::builder().max_connections(1).silence_limit(limit).anonymous();
    let (mut worker, start) = (Peer::new(broker.stream()).log_in("").await, Instant::now());
    Peer::new(broker.stream()).expect_refusal("limit of 1 connections").await;
    broker.client().await.unwrap().send("/queue/a", "job").await.unwrap();
    worker.write("SUBSCRIBE\nid:s\ndestination:/queue/a\nack:client", "").await;
    worker.expect("MESSAGE").await;
    worker.expect_refusal("silent for 30 s").await;
    assert_eq!((start.elapsed().as_secs(), broker.depth("/queue/a"), broker.unacked("/queue/a")), (30, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_tells_every_client_and_waits_for_them() {
    let broker = Broker::anonymous();
    let (mut member, mut stranger) = (Peer::new(broker.stream()).log_in("").await, Peer::new(broker.stream()));
    broker.shutdown().await;
    assert!(broker.connections().is_empty());
    for peer in [&mut member, &mut stranger, &mut Peer::new(broker.stream())] {
        peer.expect_refusal("the broker is shutting down").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_tells_a_half_closed_client_whose_frame_waits() {
    for waiting in [1, 2] {
        let broker = Broker::builder().queue_limit(1000).anonymous();
        let mut producer = Peer::new(broker.stream()).log_in("").await;
        producer.request("SEND\ndestination:/queue/a", &"x".repeat(1000)).await;
        for _ in 0..waiting {
            producer.write("SEND\ndestination:/queue/a\nreceipt:r", "").await;
        }
        producer.stream.shutdown().await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        broker.shutdown().await;
        producer.expect_refusal("the broker is shutting down").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_frame_that_waits_for_its_turn_is_left_in_the_transport() {
    let broker = Broker::builder().queue_limit(1 << 20).anonymous();
    let head = format!("SEND\ndestination:/queue/a\ncontent-length:{}\n\n", 16 << 20);
    // Two use up the common room, and one of them gets the only turn.
    let mut stalled = Vec::new();
    for len in [(16 << 20) - 1000, 1 << 20] {
        let mut peer = Peer::new(broker.stream()).log_in("").await;
        peer.stream.write_all(&[head.as_bytes(), &vec![b'x'; len]].concat()).await.unwrap();
        stalled.push(peer);
    }
    let (near, far) = tokio::io::duplex(32 << 20);
    tokio::spawn(broker.serve_stream(far));
    let mut sender = Peer::new(near).log_in("").await;
    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    let before = broker.connection_memory();
    sender.stream.write_all(&[head.as_bytes(), &vec![b'x'; 16 << 20], b"\0"].concat()).await.unwrap();
    drop(sender);
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert!(broker.connection_memory() < before + (64 << 10));
    tokio::time::sleep(std::time::Duration::from_secs(10)).await;
    assert_eq!(broker.depth("/queue/a"), 1);
}
