use std::time::Duration;

use stomp_broker::{Broker, User};
use stomp_tokio::ErrorKind;
use tokio::time::Instant;

#[tokio::test]
async fn a_users_unit_test() -> Result<(), stomp_tokio::Error> {
    let (_broker, client) = Broker::with_client().await?;
    client.send("/queue/jobs", "hello").await?;
    let mut jobs = client.subscribe("/queue/jobs").await?;
    assert_eq!(jobs.next().await.unwrap()?.body(), b"hello");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_hosts_client_passes_no_hook_and_comes_back_after_a_cut() -> Result<(), stomp_tokio::Error> {
    let broker = Broker::builder().authorize(|_| false).login(async |_| None);
    let client = broker.client().await?;
    let mut mail = client.subscribe("/user/ann/queue/mail").await?;
    client.send("/user/ann/queue/mail", "hello").await?;
    mail.next().await.unwrap()?;
    broker.cut_all();
    let again = mail.next().await.unwrap()?;
    assert_eq!(again.header("redelivered").unwrap(), "true");
    assert_eq!(broker.connections()[0].user(), Some(&User::Host));
    again.discard().await?;
    client.shutdown().await?;
    assert_eq!(broker.depth("/user/ann/queue/mail"), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refused_send_of_the_hosts_fails_at_once_and_alone() -> Result<(), stomp_tokio::Error> {
    const FULL: &str = "/user/absent/queue/mail";
    let broker = Broker::builder().queue_limit(100_000).login(async |_| None);
    let (client, start) = (broker.client().await?, Instant::now());
    client.send(FULL, vec![0; 100_000]).await?;
    let connection = format!("{:?}", broker.connections());
    for (destination, len, cause) in
        [(FULL, 0, "is full"), ("/nowhere", 0, "unknown destination"), ("/topic/a", (16 << 20) + 1, "over the limit")]
    {
        let other = || client.send("/user/ann/queue/mail", "hello").into_future();
        let (before, refused, after) = tokio::join!(other(), client.send(destination, vec![0; len]), other());
        let error = refused.unwrap_err();
        assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(cause), "{error}");
        before.and(after)?;
        client.send(destination, vec![0; len]).unconfirmed().await?;
        other().await?;
    }
    assert_eq!(client.subscribe("/nowhere").await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!((broker.depth("/user/ann/queue/mail"), broker.purge(FULL)), (9, 1));
    client.send(FULL, "room again").await?;
    assert!(start.elapsed() < Duration::from_secs(1));
    assert_eq!(format!("{:?}", broker.connections()), connection);
    Ok(())
}
