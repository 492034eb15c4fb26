use std::time::Duration;

use stomp_broker::{Action, Broker};
use tokio::time::{Instant, sleep};

use crate::harness::{Peer, check_secret};

#[tokio::test(start_paused = true)]
async fn frames_behind_a_connect_wait_for_the_login_hook() {
    let broker = Broker::builder().login(async |login| {
        sleep(Duration::from_secs(2)).await;
        check_secret(login).await
    });
    let [mut member, mut stranger] = [(); 2].map(|()| Peer::new(broker.stream()));
    for (peer, passcode) in [(&mut member, "secret"), (&mut stranger, "guess")] {
        peer.ask_to_enter("ann", passcode).await;
        peer.write("SEND\ndestination:/queue/a\nreceipt:r", "").await;
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!(broker.depth("/queue/a"), 0);
    stranger.expect_refusal("wrong login or passcode").await;
    member.expect("CONNECTED").await;
    member.expect("RECEIPT").await;
    assert_eq!(broker.depth("/queue/a"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_login_hook_that_hangs_ends_with_the_handshakes_time_out() {
    let broker = Broker::builder().login(|_| std::future::pending());
    let (mut peer, start) = (Peer::new(broker.stream()), Instant::now());
    peer.ask_to_enter("ann", "secret").await;
    peer.expect_refusal("handshake").await;
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test]
async fn each_send_and_subscribe_is_checked_for_the_user_that_the_login_hook_named() {
    let broker = Broker::builder()
        .authorize(|request| match request.action() {
            Action::Send => request.user() == Some("ANN") && request.header("urgent").is_none(),
            _ => request.destination() != "/queue/a:b",
        })
        .login(async |login| Some(login.name().to_uppercase()));
    let mut ann = Peer::new(broker.stream()).log_in("ann").await;
    ann.request("SEND\ndestination:/queue/a", "").await;
    ann.request("SUBSCRIBE\nid:s\ndestination:/user/ANN/queue/a", "").await;
    for (name, head, cause) in [
        ("bob", "SEND\ndestination:/queue/a", "not allowed to send to /queue/a"),
        ("bob", "BEGIN\ntransaction:t\n\n\0SEND\ndestination:/queue/a\ntransaction:t", "not allowed to send"),
        ("ann", "SEND\ndestination:/queue/a\nurgent:yes", "not allowed to send"),
        ("ann", "SUBSCRIBE\nid:s\ndestination:/queue/a\\cb", "not allowed to subscribe to /queue/a:b"),
    ] {
        let mut peer = Peer::new(broker.stream()).log_in(name).await;
        peer.write(&format!("{head}\nreceipt:r\n\n\0SEND\ndestination:/queue/a"), "").await;
        assert_eq!(peer.expect_refusal(cause).await.header("receipt-id").unwrap(), "r");
    }
    assert_eq!(broker.depth("/queue/a"), 1);
}

#[tokio::test]
async fn a_claimed_name_opens_no_private_destination_where_anyone_may_enter() {
    let mut peer = Peer::new(Broker::anonymous().stream()).log_in("ann").await;
    peer.write("SUBSCRIBE\nid:s\ndestination:/user/ann/queue/a", "").await;
    peer.expect_refusal("private").await;
}

#[tokio::test]
async fn a_hook_that_panics_ends_only_its_own_connection() {
    let broker = Broker::builder().authorize(|request| request.header("panic").is_none() || panic!("on purpose"));
    let broker = broker.anonymous();
    let mut first = Peer::new(broker.stream()).log_in("").await;
    first.request("SEND\ndestination:/queue/a", "job").await;
    first.write("SUBSCRIBE\nid:s\ndestination:/queue/a\nack:client", "").await;
    first.expect("MESSAGE").await;
    let mut second = Peer::new(broker.stream()).log_in("").await;
    second.request("SUBSCRIBE\nid:s\ndestination:/queue/a", "").await;
    first.write("SEND\ndestination:/queue/a\npanic:now", "").await;
    assert!(first.next().await.is_none());
    assert_eq!(second.expect("MESSAGE").await.body(), b"job");
}
