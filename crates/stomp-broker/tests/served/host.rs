use stomp_broker::{Broker, User};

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
