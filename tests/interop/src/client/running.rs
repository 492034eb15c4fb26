//! A program that runs until it gets a signal.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

pub struct Running {
    child: Child,
    output: UnboundedReceiver<String>,
    log: UnboundedReceiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.spawn()?;
        let (output, log) = (child.stdout.take().context("no stdout")?, child.stderr.take().context("no stderr")?);
        Ok(Self { child, output: lines_of(output), log: lines_of(log) })
    }

    pub async fn line(&mut self) -> Result<String> {
        let line = timeout(Duration::from_secs(60), self.output.recv()).await.ok().flatten();
        line.with_context(|| format!("it prints no more: {}", self.rest_of_log()))
    }

    pub async fn wait_for_log(&mut self, words: &str) -> Result<()> {
        while !self.log.recv().await.with_context(|| format!("it ended without logging {words:?}"))?.contains(words) {}
        Ok(())
    }

    /// Sends SIGTERM, after which it must succeed. Gives the rest of its log.
    pub async fn terminate(mut self) -> Result<Vec<String>> {
        let kill = format!("kill -TERM {}", self.child.id().context("it has ended")?);
        ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success(), "{kill} failed");
        let status = timeout(Duration::from_secs(20), self.child.wait()).await.context("it hangs on SIGTERM")??;
        ensure!(status.success(), "{status}: {}", self.rest_of_log());
        let mut rest = Vec::new();
        while let Some(line) = self.log.recv().await {
            rest.push(line);
        }
        Ok(rest)
    }

    fn rest_of_log(&mut self) -> String {
        let lines = Vec::from_iter(std::iter::from_fn(|| self.log.try_recv().ok()));
        lines[lines.len().saturating_sub(5)..].join(" | ")
    }
}

/// Reads all the time, so that the program never blocks on a full pipe.
fn lines_of(pipe: impl AsyncRead + Unpin + Send + 'static) -> UnboundedReceiver<String> {
    let (sender, receiver) = unbounded_channel();
    tokio::spawn(async move {
        let mut lines = BufReader::new(pipe).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            _ = sender.send(line);
        }
    });
    receiver
}
