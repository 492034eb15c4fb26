//! Clients and brokers over real sockets. `benches/loopback` starts the brokers and runs this.
//!
//! Arguments: the addresses of the example broker, RabbitMQ and ActiveMQ.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use futures_util::StreamExt;
use iridium_stomp::{Frame, SubscriptionOptions};
use stomp_proto::client::{Config, Event};
use stomp_proto::{AckMode, Client, Connection, Options};
use stomp_tokio::Driver;
use tokio::net::TcpStream;
use tokio::time::timeout;

const ROUNDS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
struct Load<'a> {
    address: &'a str,
    queue: &'a str,
    count: usize,
    body: &'a [u8],
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let addresses: Vec<_> = std::env::args().skip(1).collect();
    let addresses: [String; 3] = addresses.try_into().expect("three addresses");
    println!("| Work | Ours | Beside | Theirs | Ratio |\n|---|--:|---|--:|--:|");
    for (size, count, body) in [("64 B", 50_000, &[b'x'; 64][..]), ("4 KiB", 10_000, &[b'x'; 4096])] {
        let load = |address| Load { address, queue: "/queue/bench", count, body };
        let (mut cpu, mut rates) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let ours = load(&addresses[0]);
            cpu.push([
                cpu_per_message(count, produce(ours)).await,
                cpu_per_message(count, consume(ours)).await,
                cpu_per_message(count, iridium_produce(ours)).await,
                cpu_per_message(count, iridium_consume(ours)).await,
            ]);
            rates.push([rate(ours).await, rate(load(&addresses[1])).await, rate(load(&addresses[2])).await]);
        }
        let ([send, receive, their_send, their_receive], [rate, rabbitmq, activemq]) = (medians(&cpu), medians(&rates));
        for (work, ours, theirs) in [("send", send, their_send), ("receive and ack", receive, their_receive)] {
            let ratio = theirs / ours;
            println!(
                "| Client CPU, ns per message: {work}, {size} | {ours:.0} | iridium-stomp | {theirs:.0} | {ratio:.1}× |"
            );
        }
        for (name, theirs) in [("RabbitMQ", rabbitmq), ("ActiveMQ", activemq)] {
            println!(
                "| Broker, messages a second: {size} | {rate:.0} | {name} | {theirs:.0} | {:.1}× |",
                rate / theirs
            );
        }
    }
}

fn medians<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|column| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

async fn cpu_per_message(count: usize, work: impl Future) -> f64 {
    let start = ProcessTime::now();
    timeout(PATIENCE, work).await.expect("a client hangs");
    start.elapsed().as_nanos() as f64 / count as f64
}

async fn rate(load: Load<'_>) -> f64 {
    let start = Instant::now();
    timeout(PATIENCE, async { tokio::join!(produce(load), consume(load)) }).await.expect("a broker hangs");
    load.count as f64 / start.elapsed().as_secs_f64()
}

async fn connect(address: &str) -> Driver<Client, TcpStream> {
    let socket = TcpStream::connect(address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    let mut driver = Driver::new(Connection::client(Config::new().credentials("guest", "guest")).unwrap(), socket);
    assert!(matches!(driver.next().await, Some(Event::Connected(_))));
    driver
}

async fn disconnect(mut driver: Driver<Client, TcpStream>) {
    driver.connection.disconnect();
    loop {
        match driver.next().await {
            Some(Event::Receipt { .. }) => {}
            Some(Event::Closed(reason)) if reason.is_graceful() => return,
            other => panic!("{other:?}"),
        }
    }
}

async fn produce(load: Load<'_>) {
    let mut driver = connect(load.address).await;
    for left in (0..load.count).rev() {
        while !driver.connection.can_send() {
            driver.turn().await;
            assert!(driver.connection.poll_event().is_none());
        }
        let options = if left == 0 { Options::new().receipt(0) } else { Options::new() };
        driver.connection.send_with(load.queue, load.body, &options).unwrap();
    }
    disconnect(driver).await;
}

async fn consume(load: Load<'_>) {
    let mut driver = connect(load.address).await;
    let prefetch = Options::new().header("prefetch-count", "8192").header("activemq.prefetchSize", "8192");
    driver.connection.subscribe_with(load.queue, AckMode::ClientIndividual, &prefetch).unwrap();
    for _ in 0..load.count {
        let Some(Event::Message(message)) = driver.next().await else { panic!("no message") };
        assert_eq!(message.body(), load.body);
        driver.connection.ack(&message).unwrap();
    }
    disconnect(driver).await;
}

async fn iridium_connect(address: &str) -> iridium_stomp::Connection {
    iridium_stomp::Connection::connect(address, "guest", "guest", "10000,10000").await.unwrap()
}

async fn iridium_produce(load: Load<'_>) {
    let connection = iridium_connect(load.address).await;
    let frame = || Frame::new("SEND").header("destination", load.queue).set_body(load.body);
    for _ in 1..load.count {
        connection.send_frame(frame()).await.unwrap();
    }
    connection.send_frame_confirmed(frame(), PATIENCE).await.unwrap();
    connection.close().await.unwrap();
}

async fn iridium_consume(load: Load<'_>) {
    let connection = iridium_connect(load.address).await;
    // Its default gives up on a subscription that falls 1,024 messages behind.
    let options = SubscriptionOptions::new().channel_capacity(1024).overflow_limit(load.count);
    let mode = iridium_stomp::AckMode::ClientIndividual;
    let mut subscription = connection.subscribe_with_options(load.queue, mode, options).await.unwrap();
    for _ in 0..load.count {
        let frame = subscription.next().await.unwrap();
        assert_eq!(frame.body, load.body);
        subscription.ack_frame(&frame).await.unwrap();
    }
    connection.close().await.unwrap();
}
