//! The two clients behind one face, so that each kind of work is written once.

use std::time::Duration;

use futures_util::StreamExt;
use iridium_stomp::{AckMode, Frame, SubscriptionOptions};
use stomp_tokio::{Client, ClientBuilder};

use crate::work::Load;

pub trait Library: Clone + Send + Sync + 'static {
    const NAME: &str;

    async fn connect(load: &Load) -> Self;

    /// Returns once the broker has confirmed the message.
    fn send(&self, load: &Load) -> impl Future<Output = ()> + Send;

    /// Sends all of the load's messages without confirmations.
    fn flood(&self, load: &Load) -> impl Future<Output = ()> + Send;

    /// Subscribes, and takes and acks the load's messages.
    fn consume(&self, load: &Load) -> impl Future<Output = ()> + Send;

    async fn close(self);
}

#[derive(Clone)]
pub struct Ours(pub Client);

pub fn builder(load: &Load) -> ClientBuilder {
    let builder = Client::builder([&load.url]).credentials("guest", "guest");
    load.roots.iter().fold(builder, |builder, pem| builder.root_certificates(&**pem))
}

impl Library for Ours {
    const NAME: &str = "stomp-tokio";

    async fn connect(load: &Load) -> Self {
        Self(builder(load).connect().await.unwrap())
    }

    async fn send(&self, load: &Load) {
        self.0.send(&load.destination, &load.body[..]).await.unwrap();
    }

    async fn flood(&self, load: &Load) {
        for _ in 0..load.count {
            self.0.send(&load.destination, &load.body[..]).unconfirmed().await.unwrap();
        }
    }

    async fn consume(&self, load: &Load) {
        let mut messages = self.0.subscribe(&load.destination).prefetch(load.prefetch).await.unwrap();
        for _ in 0..load.count {
            let message = messages.next().await.unwrap().unwrap();
            assert_eq!(message.body().len(), load.body.len());
            message.ack().await.unwrap();
        }
    }

    async fn close(self) {
        self.0.shutdown().await.unwrap();
    }
}

#[derive(Clone)]
pub struct Iridium(iridium_stomp::Connection);

impl Library for Iridium {
    const NAME: &str = "iridium-stomp";

    async fn connect(load: &Load) -> Self {
        let address = load.url.trim_start_matches("tcp://");
        Self(iridium_stomp::Connection::connect(address, "guest", "guest", "10000,10000").await.unwrap())
    }

    async fn send(&self, load: &Load) {
        self.0.send_frame_confirmed(frame(load), Duration::from_secs(60)).await.unwrap();
    }

    async fn flood(&self, load: &Load) {
        for _ in 0..load.count {
            self.0.send_frame(frame(load)).await.unwrap();
        }
    }

    async fn consume(&self, load: &Load) {
        // Its default gives up on a subscription that falls 1,024 messages behind.
        let options = SubscriptionOptions::new().channel_capacity(1024).overflow_limit(load.count);
        let options = options.header("prefetch-count", load.prefetch.to_string());
        let options = options
            .header("consumer-window-size", (load.prefetch << 10).to_string())
            .header("subscription-type", "ANYCAST");
        let mut messages =
            self.0.subscribe_with_options(&load.destination, AckMode::ClientIndividual, options).await.unwrap();
        for _ in 0..load.count {
            let frame = messages.next().await.unwrap();
            assert_eq!(frame.body.len(), load.body.len());
            messages.ack_frame(&frame).await.unwrap();
        }
    }

    async fn close(self) {
        self.0.close().await.unwrap();
    }
}

fn frame(load: &Load) -> Frame {
    let frame = Frame::new("SEND").header("destination", &load.destination).set_body(&load.body[..]);
    // The headers that our client adds by itself for a broker with storage.
    if load.is_stored { frame.header("persistent", "true").header("destination-type", "ANYCAST") } else { frame }
}
