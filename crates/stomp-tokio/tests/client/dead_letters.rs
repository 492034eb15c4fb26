//! A worker acks a failed message only when its copy is kept.

use stomp_tokio::ErrorKind::{Invalid, Refused, Unsupported};
use stomp_tokio::proto::Command;
use stomp_tokio::{Client, Error, Frame};
use tokio::time::sleep;

use crate::support::*;

const HEADERS: &str = "destination:/queue/jobs\ncontent-type:text/csv\ncolour:red\nexpires:5\n";

/// A worker whose handler always fails.
struct Failing<F> {
    client: Client,
    wire: Wire,
    server: Server,
    id: String,
    end: F,
}

async fn failing(broker: &str) -> Failing<impl Future<Output = Result<(), Error>>> {
    failing_on(broker, HEADERS).await
}

async fn failing_on(broker: &str, headers: &str) -> Failing<impl Future<Output = Result<(), Error>> + use<>> {
    let (client, mut wire, server) = connected_with(|builder| builder.client_id("me"), broker).await;
    let (messages, id) = wire.subscribe(client.subscribe("/queue/jobs")).await;
    let end =
        start(messages.worker().attempts(1).run(async |_| Err::<(), _>(format!("a\0\n{}", "ż".repeat(9000))))).await;
    wire.deliver_with(&id, "job", headers, "body").await;
    Failing { client, wire, server, id, end }
}

fn names(frame: &Frame) -> String {
    Vec::from_iter(frame.headers().map(|(name, _)| name.to_string())).join(" ")
}

#[tokio::test(start_paused = true)]
async fn the_copy_goes_out_on_a_connection_of_its_own_and_before_the_ack() {
    let mut worker = failing(ACTIVEMQ).await;
    let mut side = worker.server.next().await;
    assert!(side.expect(Command::Connect).await.header("client-id").is_none());
    side.write(format!("CONNECTED\nversion:1.2\n{ACTIVEMQ}\n\n\0")).await;
    let copy = side.expect_send("body").await;
    let own = "dead-letter-origin dead-letter-error dead-letter-attempts";
    assert_eq!(names(&copy), format!("destination receipt persistent {own} content-type colour"));
    assert_eq!(
        [header(&copy, "destination"), header(&copy, "dead-letter-origin")],
        ["/queue/jobs.failed", "/queue/jobs"]
    );
    assert_eq!(header(&copy, "dead-letter-error"), format!("a  {}", "ż".repeat(126)));

    // A slow broker is waited for, and gets no second copy.
    assert_eq!(worker.wire.frame_within(300 * SECOND).await, None);
    side.confirm(&copy).await;
    assert_eq!(header(&worker.wire.expect(Command::Ack).await, "id"), "job");
    side.expect_silence().await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_closes_the_connection_goes_again_with_only_its_type() {
    let mut worker = failing(RABBITMQ).await;
    for _ in 0..5 {
        assert!(worker.server.accept_with(RABBITMQ).await.expect_send("body").await.header("colour").is_some());
    }
    let mut side = worker.server.accept_with(RABBITMQ).await;
    assert_eq!(names(&side.confirm_next(Command::Send).await), "destination receipt persistent content-type");
    worker.wire.expect(Command::Ack).await;
    sleep(SECOND).await;
    assert_eq!((worker.client.stats().reconnects, worker.client.stats().dead_letters), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_cannot_be_stored_ends_the_worker_with_no_ack() {
    let mut worker = failing(ACTIVEMQ).await;
    let mut side = worker.server.accept_with(ACTIVEMQ).await;
    for _ in 0..6 {
        let copy = side.expect_send("body").await;
        side.refuse(&copy, "not allowed").await;
    }
    worker.wire.confirm_next(Command::Unsubscribe).await;
    let error = assert_fails(worker.end.await, Refused, "message job stays in /queue/jobs");
    assert!(error.to_string().ends_with("not allowed"));
}

#[tokio::test(start_paused = true)]
async fn an_outage_neither_strips_the_copy_nor_ends_the_worker() {
    let Failing { mut wire, mut server, .. } = failing(ACTIVEMQ).await;
    for _ in 0..9 {
        let mut side = server.accept_with(ACTIVEMQ).await;
        assert!(side.expect_send("body").await.header("colour").is_some());
        drop((wire, side));
        wire = server.accept_with(ACTIVEMQ).await;
        wire.confirm_next(Command::Subscribe).await;
    }
}

#[tokio::test(start_paused = true)]
async fn on_rabbitmq_each_batch_declares_its_queue_anew() {
    let mut worker = failing(RABBITMQ).await;
    for name in ["job", "later"] {
        let mut side = worker.server.accept_with(RABBITMQ).await;
        side.confirm_next(Command::Send).await;
        assert_eq!(header(&worker.wire.expect(Command::Ack).await, "id"), name);
        side.confirm_next(Command::Disconnect).await;
        sleep(SECOND).await;
        worker.wire.deliver(&worker.id, "later", "").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_may_drop_the_copy_is_refused_before_any_work() {
    for (source, target, kind, words) in [
        ("/topic/a", None, Invalid, "needs `dead_letter`"),
        ("/queue/a.>", None, Invalid, "needs `dead_letter`"),
        ("/queue/a", Some("/queue/a"), Invalid, "its own"),
        ("/queue/a", Some("/topic/failed"), Unsupported, "only a queue"),
        ("/queue/a", Some("/temp-queue/failed"), Unsupported, "only a queue"),
        ("/queue/a", Some("/queue/b,topic://c"), Unsupported, "single queue"),
    ] {
        let (client, mut wire, _server) = connected_to(ACTIVEMQ).await;
        let (messages, id) = wire.subscribe(client.subscribe(source)).await;
        wire.deliver(&id, "job", "").await;
        let worker = target.into_iter().fold(messages.worker(), |worker, target| worker.dead_letter(target));
        assert_fails(worker.run(async |_| Ok::<(), String>(())).await, kind, words);
        wire.expect(Command::Unsubscribe).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_whose_deliveries_climb_is_held_while_its_copy_is_not_taken() {
    let mut worker = failing_on(RABBITMQ, "redelivered:true\nx-delivery-count:5\n").await;
    for _ in 0..6 {
        worker.server.accept_with(RABBITMQ).await.expect_send("body").await;
    }
    let mut side = worker.server.accept_with(RABBITMQ).await;
    assert_eq!(header(&side.confirm_next(Command::Send).await, "dead-letter-attempts"), "1");
    worker.wire.expect(Command::Ack).await;
}

#[tokio::test(start_paused = true)]
async fn a_message_that_its_queue_is_about_to_drop_is_set_aside_untried() {
    for (redelivered, count, attempts) in [(true, 17, "0"), (true, 16, "1"), (false, 20, "1")] {
        let mut worker = failing_on(RABBITMQ, &format!("redelivered:{redelivered}\nx-delivery-count:{count}\n")).await;
        let mut side = worker.server.accept_with(RABBITMQ).await;
        assert_eq!(header(&side.confirm_next(Command::Send).await, "dead-letter-attempts"), attempts);
        worker.wire.expect(Command::Ack).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_covers_its_own_dead_letters_ends_the_worker() {
    let mut worker = failing_on(ACTIVEMQ, "destination:/queue/jobs.failed\n").await;
    worker.wire.confirm_next(Command::Unsubscribe).await;
    assert_fails(worker.end.await, Invalid, "covers it");
}
