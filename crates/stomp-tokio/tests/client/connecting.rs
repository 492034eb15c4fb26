use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stomp_broker::{Broker, Login};
use stomp_tokio::proto::Command;
use stomp_tokio::{Client, ClientBuilder, Config, Direction, Endpoint, ErrorKind, Status};

use crate::support::*;

#[test]
fn urls_have_the_usual_spellings_and_default_ports() {
    let mut urls = vec![
        ("tcp://broker", "tcp://broker:61613"),
        ("stomp://user:pass@broker:1/", "stomp://broker:1"),
        ("stomp+nio://broker", "stomp+nio://broker:61613"),
        ("tcp://[::1]", "tcp://[::1]:61613"),
        ("tcp://user:p@ss@[::1]:7", "tcp://[::1]:7"),
    ];
    if cfg!(all(feature = "tls", feature = "websocket")) {
        urls.extend([
            ("tls://broker", "tls://broker:61614"),
            ("ssl://broker", "ssl://broker:61614"),
            ("stomp+ssl://broker", "stomp+ssl://broker:61614"),
            ("stomp+nio+ssl://broker", "stomp+nio+ssl://broker:61614"),
            ("ws://broker/ws?user=a@b", "ws://broker:80"),
            ("wss://user:pass@broker/ws", "wss://broker:443"),
        ]);
    }
    for (url, address) in urls {
        assert_eq!(Endpoint::new(url).unwrap().to_string(), address);
    }
    for url in ["", "broker:61613", "amqp://broker", "tcp://", "tcp://:1", "tcp://broker:99999", "tcp://broker:x"] {
        assert_fails(Endpoint::new(url), ErrorKind::Invalid, "URL");
    }
}

#[tokio::test]
async fn mistakes_in_the_settings_are_found_before_anything_is_dialled() {
    assert_fails(Client::connect("tcp://localhost/vhost").await, ErrorKind::Invalid, "Config::host");
    assert_fails(Client::builder([""; 0]).connect().await, ErrorKind::Invalid, "empty");
    assert_fails(scripted().0.credentials("a\nb", "").connect().await, ErrorKind::Invalid, "");
}

/// A broker on a port, and the logins that it has seen.
pub async fn broker_for(passcode: &'static str) -> (Broker, u16, Arc<Mutex<Vec<String>>>) {
    let names = Arc::<Mutex<Vec<String>>>::default();
    let seen = names.clone();
    let broker = Broker::builder().login(move |login: Login| {
        seen.lock().unwrap().push(login.name());
        async move { login.passcode_matches(passcode).then(|| login.name()) }
    });
    let (listener, port) = listen().await;
    tokio::spawn(broker.serve(listener));
    (broker, port, names)
}

#[tokio::test]
async fn connect_tries_each_url_once_and_tells_every_cause() {
    let ((_socket, closed), (_broker, port, logins)) = (closed_port(), broker_for("right").await);
    let error = assert_fails(Client::connect(format!("tcp://127.0.0.1:{closed}")).await, ErrorKind::Connect, "refused");
    assert!(error.get_ref().unwrap().is::<std::io::Error>());

    let urls = [closed, port].map(|port| format!("tcp://me:wrong@127.0.0.1:{port}"));
    let builder = Client::builder(urls).config(Config::new().max_reconnects(0));
    let error = assert_fails(builder.connect().await, ErrorKind::Refused, "wrong login or passcode");
    assert!(error.to_string().contains(&format!("cannot reach tcp://127.0.0.1:{closed}")), "{error}");
    assert_eq!(*logins.lock().unwrap(), ["me"]);
}

#[tokio::test]
async fn failover_is_at_once_and_each_url_keeps_its_login() {
    let ((first, first_port, _), (second, second_port, logins)) = (broker_for("p@/ :%").await, broker_for("2").await);
    let urls = [format!("tcp://one:p%40%2F%20%3A%25@127.0.0.1:{first_port}"), format!("tcp://127.0.0.1:{second_port}")];
    let hour = 3600 * SECOND;
    let config = Config::new().credentials("two", "2").reconnect_delay(hour, hour);
    let client = Client::builder(urls).config(config).connect().await.unwrap();
    let mut messages = client.subscribe("/queue/a").await.unwrap();
    first.cut_all();
    let is_moved = |status: &Status| matches!(status, Status::Connected { address, .. } if address.ends_with(&second_port.to_string()));
    tokio::time::timeout(60 * SECOND, client.status().wait_for(is_moved)).await.unwrap().unwrap();
    client.send("/queue/a", "1").await.unwrap();
    assert_eq!((text(&*next(&mut messages).await), second.depth("/queue/a")), ("1", 1));
    assert_eq!(*logins.lock().unwrap(), ["two"]);

    // The round is over, so now it backs off.
    second.cut_all();
    outage(&client).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(first.connections().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_hook_runs_before_each_attempt_and_its_failure_is_only_that_attempts() {
    let count = AtomicU32::new(0);
    let (builder, mut server) = scripted();
    let builder = builder.before_connect(move |attempt| {
        let number = count.fetch_add(1, Ordering::Relaxed);
        async move {
            match number {
                0 => Ok(attempt.credentials("me", "token0").host("first").header("only", "once")),
                1 => Err("the vault is down".into()),
                _ => Ok(attempt.credentials("me", format!("token{number}"))),
            }
        }
    });
    let client = builder.connect_lazily().unwrap();
    let connect = server.next().await.expect(Command::Connect).await;
    assert_eq!(["passcode", "host", "only"].map(|name| header(&connect, name)), ["token0", "first", "once"]);
    let is_named = |status: &Status| matches!(status, Status::Reconnecting(why) if why.to_string().contains("vault"));
    client.status().wait_for(is_named).await.unwrap();
    let connect = server.next().await.expect(Command::Connect).await;
    assert_eq!(["passcode", "host"].map(|name| header(&connect, name)), ["token2", "/"]);
    assert_eq!(connect.header("only"), None);
}

#[tokio::test(start_paused = true)]
async fn every_connect_has_the_client_id_whenever_the_config_is_set() {
    let config = || Config::new().header("client-id", "old").header("region", "eu").without_host();
    for is_config_first in [true, false] {
        let (builder, mut server) = scripted();
        let builder = match is_config_first {
            true => builder.config(config()).client_id("billing"),
            false => builder.client_id("billing").config(config()),
        };
        let _client = builder.connect_lazily().unwrap();
        for _ in 0..2 {
            let connect = server.next().await.expect(Command::Connect).await;
            assert_eq!(["client-id", "region"].map(|name| header(&connect, name)), ["billing", "eu"]);
            assert_eq!(connect.header("host"), None);
        }
    }
    assert_fails(scripted().0.client_id("a\nb").connect_lazily(), ErrorKind::Invalid, "");
}

#[tokio::test]
async fn the_hook_can_name_another_broker_which_does_not_get_the_old_login() {
    let ((_socket, closed), (_broker, port, logins)) = (closed_port(), broker_for("2").await);
    let moved_to = |builder: ClientBuilder, url: String| {
        builder.credentials("two", "2").before_connect(move |attempt| std::future::ready(Ok(attempt.url(&url))))
    };
    let (old, new) =
        (|| Client::builder([format!("tcp://one:1@127.0.0.1:{closed}")]), format!("tcp://127.0.0.1:{port}"));
    let client = moved_to(old(), new.clone()).connect().await.unwrap();
    assert!(matches!(&*client.status().borrow(), Status::Connected { address, .. } if *address == new));
    assert_eq!(*logins.lock().unwrap(), ["two"]);

    assert_fails(moved_to(old(), format!("{new}/vhost")).connect().await, ErrorKind::Invalid, "before_connect");
    assert_fails(moved_to(scripted().0, new).connect().await, ErrorKind::Invalid, "connector");
}

#[tokio::test(start_paused = true)]
async fn giving_up_ends_calls_and_streams_with_the_cause() {
    let two_tries = |builder: ClientBuilder| builder.config(Config::new().max_reconnects(2));
    let (client, mut wire, server) = connected_with(two_tries, "server:test").await;
    let (mut messages, _) = wire.subscribe(client.subscribe("/queue/a")).await;
    drop((wire, server));
    outage(&client).await;
    assert_fails(client.send("/queue/a", "1").await, ErrorKind::NotSent, "gave up");
    assert_fails(messages.next().await.unwrap(), ErrorKind::Connect, "connection refused");
    assert_fails(client.begin().await, ErrorKind::NotSent, "gave up");
}

#[tokio::test(start_paused = true)]
async fn a_silent_peer_is_noticed_and_replaced() {
    let (client, _wire, mut server) = connected_with(|builder| builder, "server:test\nheart-beat:1000,0").await;
    outage(&client).await;
    assert!(format!("{client:?}").contains("heart-beats"), "{client:?}");
    server.accept().await;
}

#[tokio::test(start_paused = true)]
async fn the_observer_sees_both_directions_in_every_session() {
    let seen = Arc::<Mutex<Vec<_>>>::default();
    let shared = seen.clone();
    let observe = |builder: ClientBuilder| {
        builder.observe_frames(move |direction, frame| shared.lock().unwrap().push((direction, frame.command())))
    };
    let (client, wire, mut server) = connected_with(observe, "server:test").await;
    drop(wire);
    let _wire = server.accept().await;
    eventually("it is back", || client.stats().reconnects == 1).await;
    let handshake = [(Direction::Sent, Command::Connect), (Direction::Received, Command::Connected)];
    assert_eq!(*seen.lock().unwrap(), handshake.repeat(2));
}

#[tokio::test(start_paused = true)]
async fn attempts_per_round_in_the_config_is_kept() {
    let config = stomp_tokio::Config::new().attempts_per_round(3);
    let (_client, wire, mut server) = connected_with(|builder| builder.config(config), "server:test").await;
    let started = tokio::time::Instant::now();
    drop(wire);
    let mut is_at_once = Vec::new();
    for _ in 0..3 {
        server.next().await;
        is_at_once.push(started.elapsed().is_zero());
    }
    assert_eq!(is_at_once, [true, true, false]);
}

#[cfg(feature = "websocket")]
#[tokio::test]
async fn a_websocket_without_one_frame_per_buffer_is_refused() {
    let (_listener, port) = listen().await;
    let config = stomp_tokio::Config::new().one_frame_per_buffer(false);
    let result = Client::builder([format!("ws://127.0.0.1:{port}")]).config(config).connect().await;
    assert_fails(result, ErrorKind::Invalid, "one_frame_per_buffer");
}
