//! The examples, run as their users run them.

use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::{Child, Command};

use crate::peer::{Peer, setting};

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command.env("RUST_LOG", "info").env_remove("STOMP_LOGIN").env_remove("STOMP_PASSCODE");
    command
}

pub fn example(name: &str) -> Command {
    command(&format!("{}/debug/{name}", setting("CARGO_TARGET_DIR")))
}

/// Waits for a program, which must succeed and say this.
pub async fn succeeds(child: Child, words: &str) -> Result<()> {
    let output = child.wait_with_output().await?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success() && text.contains(words), "{}: {text}", output.status);
    Ok(())
}

pub async fn hello(peer: Peer) -> Result<()> {
    succeeds(example("examples/hello").arg(format!("127.0.0.1:{}", peer.port())).spawn()?, "gracefully").await
}

pub async fn smol(peer: Peer) -> Result<()> {
    let child = example("stomp-smol").arg(format!("127.0.0.1:{}", peer.port())).spawn()?;
    succeeds(child, "received 1000 messages; disconnected gracefully").await
}
