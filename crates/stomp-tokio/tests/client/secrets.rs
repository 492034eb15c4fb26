use stomp_broker::Broker;
use stomp_tokio::{Client, Config, Endpoint};

use crate::support::*;

const SECRET: &str = "hunter2";

#[test]
fn a_malformed_url_is_never_quoted() {
    for url in [
        "me:hunter2@host",
        "tcp://me:hunter2 @host",
        "tcp://me:hunter2/x@host",
        "tcp://hunter2:1/x@host",
        "tcp://hunter2:1?x@host",
        "ws://hunter2:1#x@host",
        "tcp://me:hunter2%ff@host",
        "tcp://me:hunter2@host:port",
        "tcp://me:hunter2",
    ] {
        let shown = format!("{:?} {:?}", Endpoint::new(url).unwrap_err(), Client::builder([url]));
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

#[tokio::test]
async fn no_log_error_or_debug_shows_a_passcode_or_a_token() {
    let log = Log::capture();
    let ((listener, port), (_socket, closed)) = (listen().await, closed_port());
    let broker = Broker::anonymous();
    tokio::spawn(broker.serve(listener));
    let mut urls = vec![format!("tcp://me:{SECRET}@127.0.0.1:{closed}"), format!("tcp://me:{SECRET}@127.0.0.1:{port}")];
    if cfg!(feature = "websocket") {
        urls.insert(0, format!("ws://me:{SECRET}@127.0.0.1:{closed}/{SECRET}?token={SECRET}"));
    }
    let builder =
        Client::builder(&urls).config(Config::new().header("authorization", SECRET)).credentials("me", SECRET);
    let builder = builder.before_connect(|attempt| async {
        let attempt = attempt.header("token", SECRET).http_header("authorization", SECRET).credentials("me", SECRET);
        tracing::info!(?attempt);
        Ok(attempt)
    });
    tracing::info!(?builder, endpoint = ?Endpoint::new(&urls[0]), error = ?Client::connect(&urls[0]).await);
    let client = builder.connect().await.unwrap();
    broker.cut_all();
    eventually("it is back", || client.stats().reconnects == 1).await;
    tracing::info!(?client, send = ?client.send("/queue/a", SECRET).header("token", SECRET));

    let text = log.text();
    assert!(
        text.contains("stomp_tokio::frames") && text.contains("passcode") && text.contains("cannot reach"),
        "{text}"
    );
    assert!(!text.contains(SECRET), "{text}");
}
