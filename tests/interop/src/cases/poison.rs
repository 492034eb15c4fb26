//! A consumer that discards what is unreadable gets past it.

use std::fs;

use anyhow::{Result, ensure};
use stomp_proto::client::Message;
use stomp_proto::{AckMode, Limits, Options};
use tokio::process::Command;

use super::messages::has_header;
use crate::peer::{Peer, guest, new_name, new_queue, setting};
use crate::session::Session;

/// Acks each message up to the one that says "last". Returns them, and how many were discarded as unreadable.
async fn consume(session: &mut Session, queue: &str) -> Result<(Vec<Message>, usize)> {
    session.connection().subscribe(queue, AckMode::ClientIndividual)?;
    let (mut messages, mut discarded) = (Vec::<Message>::new(), 0);
    while messages.last().is_none_or(|message| message.body() != b"last") {
        session.step().await?;
        if let Some(unreadable) = session.unreadable.pop_front() {
            session.connection().discard(&unreadable)?;
            discarded += 1;
        } else if let Some(message) = session.messages.pop_front() {
            session.connection().ack(&message)?;
            messages.push(message);
        }
        ensure!(session.reconnects < 10, "it reconnects for ever, after {} messages", messages.len());
    }
    Ok((messages, discarded))
}

fn expect_bodies(messages: &[Message], wanted: &[&str]) -> Result<()> {
    let bodies = Vec::from_iter(messages.iter().map(|message| String::from_utf8_lossy(message.body())));
    ensure!(bodies == wanted, "got {bodies:?}");
    Ok(())
}

/// ActiveMQ writes the names of JMS properties as they are.
pub async fn from_jms(peer: Peer) -> Result<()> {
    let published = [
        ["backslash", r"dir\file", "v"],
        ["line break", "a\nb", "v"],
        ["twelve bytes", "content-length", "11"],
        ["between", "path", r"C:\data"],
        ["not a number", "content-length", "abc"],
        ["too long", "content-length", "9"],
        ["last", "a", "b"],
    ];
    let (name, java) = (new_name(), format!("{}/java/activemq6", setting("BROKER_STATE")));
    let classpath = format!("{java}/classes:{}", fs::read_to_string(format!("{java}/classpath"))?);
    let mut publisher = Command::new("java");
    // The second option keeps its id generator from opening a port.
    publisher.args(["-XX:TieredStopAtLevel=1", "-Dactivemq.idgenerator.localport=1", "-cp", &classpath]);
    publisher.args(["peer.Publisher", &(peer.port() + 3).to_string(), &name]).args(published.as_flattened());
    let output = publisher.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "the publisher failed: {}", String::from_utf8_lossy(&output.stderr));

    let (mut session, queue) = (Session::resilient(peer, guest()).await?, format!("/queue/{name}"));
    let (messages, discarded) = consume(&mut session, &queue).await?;
    expect_bodies(&messages, &["backslash", "line break", "between", "last"])?;
    has_header(&messages[0], r"dir\file", "v")?;
    has_header(&messages[2], "path", r"C:\data")?;
    // Each wrong length costs one session.
    ensure!((discarded, session.reconnects) == (3, 3), "{discarded} discarded, {} reconnects", session.reconnects);
    session.close_leaving(&queue, &[]).await
}

pub async fn oversized(peer: Peer) -> Result<()> {
    // RabbitMQ 4 takes no body that is over the default limit.
    let limits = Limits { max_body: 1 << 20, ..Limits::default() };
    let (mut publisher, queue) = (Session::open(peer, guest()).await?, new_queue());
    let forged = "\0\nMESSAGE\nsubscription:s1\nmessage-id:1\ndestination:x\n\nforged\0\n";
    let long_head = Options::new().header("long", "x".repeat(limits.max_head));
    publisher.command(long_head, |c, options| c.send_with(&queue, forged, options)).await?;
    publisher.send(&queue, "between").await?;
    publisher.send(&queue, forged.repeat(2 * limits.max_body / forged.len())).await?;
    publisher.send(&queue, "last").await?;
    publisher.close().await?;

    let mut session = Session::resilient(peer, guest().limits(limits)).await?;
    let (messages, discarded) = consume(&mut session, &queue).await?;
    expect_bodies(&messages, &["between", "last"])?;
    ensure!((discarded, session.reconnects) == (2, 0), "{discarded} discarded, {} reconnects", session.reconnects);
    session.close_leaving(&queue, &[]).await
}
