//! The flags of the `stomp` command that depend on the broker.

use std::process::Output;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::process::Command;
use tokio::time::sleep;

use super::calls::connect;
use super::portable::has_selectors;
use super::relay::Relay;
use super::running::Running;
use super::url_at;
use crate::cases::programs::example;
use crate::peer::{Peer, new_name, new_queue, setting};
use crate::session::expect_stored;

/// The words of `line` are its arguments, with `+` for a space within one.
pub fn stomp(url: &str, line: &str) -> Command {
    let mut command = example("stomp");
    command.env("STOMP_URL", url).args(line.split(' ').map(|word| word.replace('+', " ")));
    command
}

/// It must exit with this code. Gives what it has printed, on standard error if it has failed.
pub async fn run(url: &str, line: &str, code: i32) -> Result<String> {
    let Output { status, stdout, stderr } = stomp(url, line).output().await?;
    ensure!(status.code() == Some(code), "{line}: {status}: {}", String::from_utf8_lossy(&stderr));
    Ok(String::from_utf8(if code == 0 { stdout } else { stderr })?)
}

pub async fn expect_output(url: &str, line: &str, code: i32, words: &str) -> Result<()> {
    let text = run(url, line, code).await?;
    ensure!(if code == 0 { text == words } else { text.contains(words) }, "{line}: {text}");
    Ok(())
}

pub async fn durable(peer: Peer) -> Result<()> {
    let (url, id) = (&url_at(peer, peer.port()), new_name());
    let listen = format!("listen /topic/{id} --durable audit");
    expect_output(url, &listen, 2, "--client-id").await?;
    expect_output(url, &format!("{listen} --client-id {id} --idle 10ms"), 0, "").await?;
    run(url, &format!("send /topic/{id} kept"), 0).await?;
    expect_output(url, &format!("{listen} --connect-header client-id:{id} -n 1"), 0, "kept\n").await?;
    run(url, &format!("send /topic/{id} removed"), 0).await?;
    let remove = format!("remove-durable /topic/{id} audit --client-id {id}");
    run(url, &remove, 0).await?;
    expect_output(url, &format!("{listen} --client-id {id} --idle 1s"), 0, "").await?;
    run(url, &remove, 0).await.map(drop)
}

pub async fn selector_and_ttl(peer: Peer) -> Result<()> {
    let (url, queue, target) = (&url_at(peer, peer.port()), new_queue(), new_queue());
    for message in ["one -H n:1 --ttl 5m", "stale -H n:2 --ttl 2s", "two -H n:2", "three -H n:3"] {
        run(url, &format!("send {queue} {message}"), 0).await?;
    }
    sleep(Duration::from_secs(3)).await;
    let (listen, transfer) =
        (format!("listen {queue} -n 1 --selector n+>+1"), format!("move {queue} {target} -n 1 --selector n=3"));
    if !has_selectors(peer) {
        expect_output(url, &listen, 2, "selectors").await?;
        expect_output(url, &transfer, 2, "selectors").await?;
        return expect_stored(peer, &queue, &["one", "two", "three"]).await;
    }
    expect_output(url, &listen, 0, "two\n").await?;
    expect_output(url, &transfer, 0, "1 message was moved\n").await?;
    expect_stored(peer, &queue, &["one"]).await.and(expect_stored(peer, &target, &["three"]).await)
}

pub async fn handshake(peer: Peer) -> Result<()> {
    let (relay, queue) = (Relay::start(peer).await?, new_queue());
    let (flag, heard) = match peer.scheme {
        "ws" => ("--http-header X-Token:abc", "x-token: abc\r\n"),
        _ => ("--no-host --connect-header app:test", "accept-version:1.0,1.1,1.2\nlogin:guest\n"),
    };
    run(&url_at(peer, relay.port), &format!("send {queue} hello {flag}"), 0).await?;
    let text = relay.heard().to_lowercase();
    ensure!(text.contains(heard) && (peer.is_websocket() || text.contains("\napp:test\n")), "{text}");
    expect_stored(peer, &queue, &["hello"]).await
}

pub async fn server_name(peer: Peer) -> Result<()> {
    let (url, queue) = (url_at(peer, peer.port()).replace("localhost", "127.0.0.1"), new_queue());
    let send = format!("send {queue} hello --ca-file {}", setting("SSL_CERT_FILE").replace(' ', "+"));
    expect_output(&url, &send, 3, "certificate").await?;
    run(&url, &format!("{send} --server-name localhost"), 0).await?;
    expect_stored(peer, &queue, &["hello"]).await
}

pub async fn reconnect(peer: Peer) -> Result<()> {
    let (relay, client, queue) = (Relay::start(peer).await?, connect(peer).await?, new_queue());
    let mut listener = Running::start(&mut stomp(&url_at(peer, relay.port), &format!("listen {queue} --reconnect")))?;
    for body in ["first", "second", "third"] {
        client.send(&queue, body).await?;
        // The last one may come twice.
        while listener.line().await? != body {}
        relay.cut();
        listener.wait_for_log("after a gap from").await?;
    }
    client.send(&queue, "last").await?;
    while listener.line().await? != "last" {}
    listener.terminate().await?;
    expect_stored(peer, &queue, &[]).await
}

pub async fn uncorrelated_reply(peer: Peer) -> Result<()> {
    let (client, url, queue) = (connect(peer).await?, url_at(peer, peer.port()), new_queue());
    let mut requests = client.subscribe(&queue).await?;
    let answer = async {
        let request = super::calls::next(&mut requests).await?;
        client.send(request.header("reply-to").unwrap_or_default().to_string(), "pong").await?;
        Ok(request.ack().await?)
    };
    let request = format!("request {queue} ping --ttl 1m --timeout 60s");
    tokio::try_join!(expect_output(&url, &request, 0, "pong\n"), answer).map(drop)
}
