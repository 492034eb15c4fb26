//! Tells a listener that reconnects what it may have missed.

use std::time::SystemTime;

use humantime::format_rfc3339_millis;
use indicatif::ProgressBar;
use stomp_tokio::{Client, Status};

use crate::terminal;

/// Runs until the client has stopped.
pub fn report(client: &Client, progress: &ProgressBar) {
    let (mut status, progress) = (client.status(), progress.downgrade());
    let say =
        move |text: String| progress.upgrade().unwrap_or_else(ProgressBar::hidden).suspend(|| terminal::report(&text));
    tokio::spawn(async move {
        let mut lost_at = None;
        while status.changed().await.is_ok() {
            let (now, news) = (format_rfc3339_millis(SystemTime::now()), status.borrow_and_update().clone());
            match news {
                Status::Reconnecting(cause) if lost_at.is_none() => {
                    say(format!("the connection was lost at {now}: {cause}; reconnecting"));
                    lost_at = Some(now.to_string());
                }
                Status::Connected { .. } => {
                    // A quick reconnect can be over before its start was seen.
                    let start = lost_at.take().unwrap_or_else(|| "a moment before".into());
                    say(format!(
                        "reconnected, after a gap from {start} to {now}: a topic's messages of that time are missing \
                         unless --durable is set, and others may come twice"
                    ));
                }
                Status::Closed => break,
                _ => {}
            }
        }
    });
}
