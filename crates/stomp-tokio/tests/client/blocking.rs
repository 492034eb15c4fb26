use std::thread;
use std::time::{Duration, Instant};

use stomp_broker::Broker;
use stomp_tokio::blocking::Client;
use stomp_tokio::{AckMode, Config, ErrorKind};
use tokio::runtime::Runtime;

use crate::support::*;

fn serve() -> (Runtime, Broker, String) {
    let (runtime, broker) = (Runtime::new().unwrap(), Broker::anonymous());
    let (listener, port) = runtime.block_on(listen());
    runtime.spawn(broker.serve(listener));
    (runtime, broker, format!("tcp://127.0.0.1:{port}"))
}

#[test]
fn threads_share_a_client_and_the_last_drop_flushes() {
    let (_runtime, broker, url) = serve();
    let client = Client::connect(url).unwrap();
    let mut requests = client.subscribe("/queue/ask").unwrap();
    assert!(requests.next_timeout(Duration::from_millis(10)).is_none());
    let service = client.clone();
    let service = thread::spawn(move || {
        let request = requests.next().unwrap().unwrap();
        request.reply("pong").unwrap();
        let transaction = service.begin().unwrap();
        transaction.send("/queue/log", request.body()).and(transaction.ack(&request)).unwrap();
        transaction.commit().unwrap();
    });
    assert_eq!(text(&client.request("/queue/ask", "ping").unwrap()), "pong");
    service.join().unwrap();
    client.send("/queue/log", "confirmed").unwrap();
    client.send_with("/queue/log", "unconfirmed", |send| send.unconfirmed()).unwrap();
    drop(client);
    assert_eq!((broker.depth("/queue/ask"), broker.depth("/queue/log")), (0, 3));
}

#[test]
fn heart_beats_go_on_between_calls() {
    let (_runtime, _broker, url) = serve();
    let builder = stomp_tokio::Client::builder([url]).config(Config::new().heart_beat(SECOND, Duration::ZERO));
    let client = Client::from_builder(builder).unwrap();
    // The thread steps aside for these, and has to come back unasked.
    (0..100).for_each(|_| client.send("/topic/a", "").unwrap());
    let before = client.as_async().stats().bytes_sent;
    let has_beaten = |_| {
        thread::sleep(Duration::from_millis(50));
        client.as_async().stats().bytes_sent > before
    };
    assert!((0..1000).any(has_beaten));
    client.shutdown().unwrap();
}

#[test]
fn threads_that_send_and_consume_at_once_all_get_on() {
    const SENDS: usize = 500;
    let (_runtime, broker, url) = serve();
    let client = Client::connect(url).unwrap();
    thread::scope(|scope| {
        for queue in ["/queue/a", "/queue/b", "/queue/c"] {
            let (client, mut messages) = (&client, client.subscribe(queue).unwrap());
            scope.spawn(move || (0..SENDS).for_each(|number| client.send(queue, number.to_string()).unwrap()));
            scope.spawn(move || {
                for number in 0..SENDS {
                    let message = messages.next_timeout(60 * SECOND).expect("no message came").unwrap();
                    assert_eq!(text(&message), number.to_string());
                    if number % 7 == 0 { message.ack_confirmed().unwrap() } else { _ = message.ack().unwrap() }
                }
            });
        }
    });
    drop(client);
    assert!(broker.destinations().iter().all(|queue| queue.waiting + queue.unacked == 0));
}

#[test]
fn calls_that_need_no_answer_do_not_hold_up_the_input() {
    let (runtime, broker, url) = serve();
    let client = Client::connect(url).unwrap();
    let mut news = client.subscribe_with("/topic/a", |subscribe| subscribe.mode(AckMode::Auto)).unwrap();
    client.send("/topic/a", "first").unwrap();
    let first = news.next().unwrap().unwrap();
    let received = || client.as_async().stats().bytes_received;
    for _ in 0..20 {
        client.send("/topic/b", "").unwrap();
        let before = received();
        runtime.spawn(broker.publish("/topic/a", "next").into_future());
        let deadline = Instant::now() + 20 * SECOND;
        while received() == before {
            first.ack_confirmed().unwrap();
            assert!(Instant::now() < deadline, "nothing is read");
        }
    }
}

#[test]
fn connecting_fails_with_the_cause() {
    let (_socket, port) = closed_port();
    assert_fails(Client::connect(format!("tcp://127.0.0.1:{port}")), ErrorKind::Connect, "refused");
}

#[test]
fn pipelined_sends_keep_their_order_and_an_ended_subscription_says_so() {
    let (_runtime, broker, url) = serve();
    let client = Client::connect(url).unwrap();
    let confirmations = Vec::from_iter((0..50).map(|number| client.pipeline("/queue/a", number.to_string()).unwrap()));
    confirmations.into_iter().for_each(|confirmation| confirmation.wait().unwrap());
    client.subscribe("/queue/a").unwrap().unsubscribe().unwrap();
    assert_eq!(broker.depth("/queue/a"), 50);
    let mut messages = client.subscribe("/queue/a").unwrap();
    for number in 0..50 {
        assert_eq!(text(&messages.next().unwrap().unwrap()), number.to_string());
    }
    client.shutdown().unwrap();
    assert_fails(messages.next_timeout(SECOND).unwrap(), ErrorKind::Ended, "has ended");
    assert!(messages.next().is_none());
}
