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
        "tcp://me:p@hunter2#w@host",
        "tcp://me:p@hunter2?w@host",
        "ws://me:p@hunter2/w@host",
        "ws://me:p@hunter2?w@host",
        "ws://hunter2:1?w@host",
        "ws://hunter2:1/?w@host/ws",
        "ws://p@hunter2?w@host",
    ] {
        let shown = format!("{:?} {:?}", Endpoint::new(url).unwrap_err(), Client::builder([url]));
        assert!(!shown.contains(SECRET), "{shown}");
    }
}

#[tokio::test]
async fn a_malformed_list_is_never_dialled_or_quoted() {
    for list in [
        "tcp://me:x,tcp://hunter2@localhost",
        "tcp://me:1,tcp://hunter2,tcp://x@localhost",
        "tcp://me:x,hunter2://y@localhost",
        "tcp://localhost,me:hunter2",
        "tcp://localhost,hunter2",
        "ws://localhost&token=hunter2",
        "ws://localhost/ws?token=x,ws://hunter2",
        "failover:(tcp://me:hunter2@localhost",
        "failover:(tcp://me:1)hunter2@localhost",
        "failover:(tcp://me:1)?hunter2=x@localhost",
        "failover:(tcp://localhost)?hunter2==",
        "failover:(tcp://localhost)?randomize=hunter2",
        "failover:(tcp://localhost)?jms.password=hunter2",
        "failover:(tcp://localhost?password=hunter2)",
    ] {
        let builder = Client::builder([list]);
        let shown = format!("{builder:?}");
        assert!(shown.contains("addresses: []"), "{list}");
        let error = assert_fails(builder.connect_lazily(), stomp_tokio::ErrorKind::Invalid, "");
        assert!(!format!("{shown} {error:?}").contains(SECRET), "{error}");
    }
}

#[test]
fn an_at_sign_is_taken_where_it_cannot_hide_the_host() {
    for url in ["tcp://me:p@ss@host:1", "tcp://me@example.com:p%2F@host:1", "ws://host/ws?user=me@example.com"] {
        let endpoint = Endpoint::new(url).map(|endpoint| endpoint.to_string());
        assert!(
            endpoint.as_ref().is_ok_and(|shown| shown.contains("://host:")) || !cfg!(feature = "websocket"),
            "{url}"
        );
    }
}

#[tokio::test]
#[cfg(any(feature = "tls", feature = "ring"))]
async fn tls_options_are_never_ignored() {
    let ((listener, port), key) = (listen().await, rcgen::generate_simple_self_signed([]).unwrap());
    let (plain, secure) = (format!("tcp://me:{SECRET}@127.0.0.1:{port}"), format!("tls://127.0.0.1:{port}"));
    for builder in [
        Client::builder([&plain]).root_certificates(key.cert.pem()),
        Client::builder([&secure, &plain]).root_certificates(key.cert.pem()),
        scripted().0.root_certificates(key.cert.pem()),
        Client::builder([format!("failover:({plain},{secure})")]).root_certificates(key.cert.pem()),
        Client::builder([&plain]).server_name("broker.test"),
        scripted().0.server_name("broker.test"),
        Client::builder([&plain]).client_key_passphrase(SECRET),
        Client::builder([&secure]).client_key_passphrase(SECRET),
    ] {
        assert_fails(builder.connect_lazily(), stomp_tokio::ErrorKind::Invalid, "would be ignored");
    }
    let builder = Client::builder([&secure]).root_certificates(key.cert.pem());
    let builder = builder.before_connect(move |attempt| std::future::ready(Ok(attempt.url(&plain))));
    assert_fails(builder.connect().await, stomp_tokio::ErrorKind::Invalid, "same transport");
    assert!(tokio::time::timeout(SECOND / 10, listener.accept()).await.is_err());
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
