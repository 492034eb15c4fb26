//! The worker's order, retries and stop. `dead_letters` has its copies, and the audit its random runs.

use std::cell::RefCell;
use std::future::pending;
use std::time::Duration;

use stomp_broker::Broker;
use stomp_tokio::ErrorKind::{Invalid, Unknown};
use stomp_tokio::proto::Command;
use stomp_tokio::{AckMode, Client, Message, Worker};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// A worker on a queue of these messages, each with its first letter as its key.
async fn worker_on(bodies: impl IntoIterator<Item = impl Into<String>>) -> (Broker, Client, Worker) {
    let (broker, client) = Broker::with_client().await.unwrap();
    for body in bodies.into_iter().map(Into::into) {
        client.send("/queue/jobs", &body).header("key", &body[..1]).await.unwrap();
    }
    let worker = client.subscribe("/queue/jobs").await.unwrap().worker();
    (broker, client, worker)
}

/// When each attempt has started, in whole seconds.
struct Starts(Instant, RefCell<Vec<String>>);

impl Starts {
    fn new() -> Self {
        Self(Instant::now(), RefCell::default())
    }

    fn note(&self, message: &Message) {
        self.1.borrow_mut().push(format!("{}@{}", text(message), self.0.elapsed().as_secs()));
    }

    fn text(&self) -> String {
        self.1.borrow().join(" ")
    }
}

#[tokio::test(start_paused = true)]
async fn one_key_runs_in_order_while_the_others_run_beside_it() {
    let ((broker, client, worker), starts) = (worker_on(["a1", "a2", "b1", "c1", "a3", "b2"]).await, Starts::new());
    let work = async |message: Message| {
        starts.note(&message);
        sleep(if text(&message).starts_with('a') { 3 * SECOND } else { 2 * SECOND }).await;
        Ok::<(), String>(())
    };
    worker.concurrency(2).order_by_header("key").run_until(sleep(60 * SECOND), work).await.unwrap();
    assert_eq!(starts.text(), "a1@0 b1@0 c1@2 b2@3 a2@4 a3@7");
    assert_eq!((broker.depth("/queue/jobs"), client.stats().messages, client.stats().acks), (0, 6, 6));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_waits_for_its_next_attempt_holds_up_only_its_key() {
    let ((broker, client, worker), starts) = (worker_on(["a1", "a2", "b1"]).await, Starts::new());
    let work = async |message: Message| {
        starts.note(&message);
        if text(&message) == "a1" { Err("no") } else { Ok(()) }
    };
    let worker = worker.order_by(|message| message.body()[0]).retry_delay(SECOND, 5 * SECOND);
    worker.run_until(sleep(60 * SECOND), work).await.unwrap();
    assert_eq!(starts.text(), "a1@0 b1@0 a1@1 a1@3 a1@7 a1@12 a2@12");
    let stats = client.stats();
    assert_eq!((stats.acks, stats.failures, stats.dead_letters), (3, 5, 1));
    assert_eq!((broker.depth("/queue/jobs"), broker.depth("/queue/jobs.failed")), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_a_failed_attempt_wherever_it_happens() {
    let (broker, client, worker) = worker_on(["early", "late", "key"]).await;
    let work = |message: Message| {
        assert!(text(&message) != "early", "before the future");
        async move { if text(&message) == "late" { panic!("in the {}", "future") } else { Ok::<(), String>(()) } }
    };
    let worker = worker.attempts(1).order_by(|message| assert!(text(message) != "key"));
    worker.run_until(sleep(SECOND), work).await.unwrap();
    assert_eq!((broker.depth("/queue/jobs"), broker.depth("/queue/jobs.failed")), (0, 2));
    let mut failed = client.subscribe("/queue/jobs.failed").await.unwrap();
    for words in ["before the future", "in the future"] {
        assert_eq!(header(&*next(&mut failed).await, "dead-letter-error"), format!("the handler panicked: {words}"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_clean_stop_finishes_the_jobs_in_hand_and_warns_of_nothing() {
    let ((broker, client, worker), log) = (worker_on((0..300).map(|n| n.to_string())).await, Log::capture());
    let work = async |_| {
        tracing::info!("working");
        sleep(SECOND).await;
        Ok::<(), String>(())
    };
    worker.concurrency(8).run_until(sleep(SECOND * 5 / 2), work).await.unwrap();
    assert_eq!((broker.depth("/queue/jobs"), broker.unacked("/queue/jobs")), (300 - 3 * 8, 0));
    client.shutdown().await.unwrap();
    let log = log.text();
    assert!(!log.contains("WARN"), "{log}");
    assert!(log.lines().any(|line| line.contains("message{destination=/queue/jobs") && line.ends_with("working")));
}

#[tokio::test]
async fn the_signal_is_seen_between_handlers_that_never_wait() {
    let (_broker, client, worker) = worker_on((0..1000).map(|n| n.to_string())).await;
    let stop = tokio::sync::Notify::new();
    let work = async |message: Message| {
        // It uses up the task's budget, as any burst of ready calls does.
        while tokio::task::coop::has_budget_remaining() && text(&message) == "500" {
            tokio::task::coop::consume_budget().await;
            stop.notify_one();
        }
        Ok::<(), String>(())
    };
    worker.run_until(stop.notified(), work).await.unwrap();
    assert_eq!(client.stats().acks, 501);
}

#[tokio::test(start_paused = true)]
async fn after_a_cut_a_key_waits_for_its_running_handler_and_skips_what_comes_again() {
    let ((broker, _client, worker), starts) = (worker_on(["a1", "a2", "a3"]).await, Starts::new());
    let work = async |message: Message| {
        starts.note(&message);
        sleep(10 * SECOND).await;
        Ok::<(), String>(())
    };
    let stop = async {
        sleep(SECOND).await;
        broker.cut_all();
        sleep(100 * SECOND).await;
    };
    worker.concurrency(4).order_by_header("key").run_until(stop, work).await.unwrap();
    assert_eq!((&*starts.text(), broker.depth("/queue/jobs")), ("a1@0 a1@10 a2@20 a3@30", 0));
}

#[tokio::test(start_paused = true)]
async fn a_cut_does_not_cost_the_messages_of_a_topic_that_are_in_hand() {
    let ((broker, client), starts) = (Broker::with_client().await.unwrap(), Starts::new());
    let worker = client.subscribe("/topic/news").await.unwrap().worker().dead_letter("/queue/failed");
    let work = async |message: Message| {
        starts.note(&message);
        sleep(10 * SECOND).await;
        Ok::<(), String>(())
    };
    let stop = async {
        for body in ["a", "b"] {
            client.send("/topic/news", body).await.unwrap();
        }
        sleep(SECOND).await;
        broker.cut_all();
        sleep(5 * SECOND).await;
        client.send("/topic/news", "c").await.unwrap();
        sleep(100 * SECOND).await;
    };
    worker.run_until(stop, work).await.unwrap();
    assert_eq!(starts.text(), "a@0 b@10 c@20");
}

#[tokio::test(start_paused = true)]
async fn a_stop_whose_acks_do_not_arrive_says_so_and_does_not_wait_out_the_outage() {
    for is_cut_before_the_ack in [true, false] {
        let (client, mut wire, server) = connected().await;
        let (messages, id) = wire.subscribe(client.subscribe("/queue/jobs")).await;
        wire.deliver(&id, "job", "").await;
        let began = Instant::now();
        let work = async |_| {
            sleep(2 * SECOND).await;
            Ok::<(), String>(())
        };
        let cut = async move {
            sleep(if is_cut_before_the_ack { SECOND } else { 3 * SECOND }).await;
            drop((wire, server));
        };
        assert_fails(tokio::join!(messages.worker().run_until(sleep(SECOND), work), cut).0, Unknown, "come again");
        assert!(began.elapsed() < 4 * SECOND);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_with_no_prefetch_is_not_drained_into_the_worker() {
    let (client, mut wire, _server) = connected_to(ACTIVEMQ).await;
    let (messages, id) = wire.subscribe(client.subscribe("/topic/news")).await;
    let worker = messages.worker().dead_letter("/queue/failed").run(|_| pending::<Result<(), String>>());
    let _worker = start(worker).await;
    for number in 0..1000 {
        wire.deliver(&id, &number.to_string(), "").await;
    }
    wire.expect_silence().await;
    assert_eq!(client.stats().messages, 100);
}

#[tokio::test(start_paused = true)]
async fn a_mode_in_which_it_would_lose_messages_is_refused() {
    let (client, mut wire, _server) = connected().await;
    for mode in [AckMode::Auto, AckMode::Client] {
        let worker = wire.subscribe(client.subscribe("/queue/jobs").mode(mode)).await.0.worker();
        assert_fails(
            worker.run_until(sleep(Duration::MAX), async |_| Ok::<(), String>(())).await,
            Invalid,
            "Individual",
        );
        wire.expect(Command::Unsubscribe).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_warns_of_the_messages_of_a_topic_that_it_leaves_unfinished() {
    let ((_broker, client), log) = (Broker::with_client().await.unwrap(), Log::capture());
    let worker = client.subscribe("/topic/news").await.unwrap().worker().dead_letter("/queue/failed");
    for body in ["a", "b", "c"] {
        client.send("/topic/news", body).await.unwrap();
    }
    let work = async |_| {
        sleep(2 * SECOND).await;
        Ok::<(), String>(())
    };
    worker.run_until(sleep(SECOND), work).await.unwrap();
    assert!(log.text().lines().any(|line| line.contains("WARN") && line.contains("count=2")), "{}", log.text());
}
